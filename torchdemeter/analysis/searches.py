"""Checks on the options that the analyses share, and their record."""

from collections.abc import Iterable
from typing import Annotated, Any, TypeAlias

import numpy as np
import pandas as pd
from msgspec import Meta

from torchdemeter import __version__
from torchdemeter.analysis.matrices import Matrix
from torchdemeter.errors import InputError
from torchdemeter.io.names import listed
from torchdemeter.io.records import Record
from torchdemeter.results.lookup import find_gene

Names: TypeAlias = str | int | Iterable[str | int]

MIN_LINES = 20  # with fewer, ranks are too coarse for the p-values that a genome of tests needs
MAX_PAIRS = 5_000_000
_FEWEST_LINES = 4
MinLines: TypeAlias = Annotated[int, Meta(ge=_FEWEST_LINES)]


def gene_names(genes: Names | None) -> list[str]:
    """Empty for all genes."""
    if not (names := listed(genes)) and genes is not None:
        raise InputError("--genes is empty. Name some, or leave it out to take all.")
    return names


def chosen_genes(scores: Matrix, names: list[str]) -> np.ndarray:
    found = [find_gene(name, scores.ids, scores.symbols, scores.source) for name in names]
    return pd.unique(np.array(found)) if names else np.arange(len(scores.ids))


def check_search(scores: Matrix, pairs_per_rank: int, top: int, min_lines: int) -> None:
    """Refuse a search for `top` pairs that cannot succeed, or whose table would be too long."""
    if len(scores.lines) < min_lines:
        lower = ", or lower --min-lines, whose smallest p-values are then rough" * (len(scores.lines) >= _FEWEST_LINES)
        raise InputError(
            f"{scores.source} has {len(scores.lines)} cell lines, and a correlation across lines needs {min_lines}. "
            f"Add lines{lower}."
        )
    if pairs_per_rank * top > MAX_PAIRS:
        raise InputError(
            f"--top {top} would list {pairs_per_rank * top:,} pairs, and the limit is {MAX_PAIRS:,}. Lower it."
        )


def analysis_record(record: Record, **settings: Any) -> dict[str, Any]:
    return {"version": __version__, "settings": settings, **record.as_json()}
