"""The scores that an analysis starts from: a run, or a plain matrix."""

from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from torchdemeter.analysis.matrices import Axis, Matrix, read_matrix
from torchdemeter.errors import InputError
from torchdemeter.io.depmap_hdf5 import is_depmap_hdf5
from torchdemeter.io.records import Record, some
from torchdemeter.io.tables import Source
from torchdemeter.results.datasets import HIT_FDR
from torchdemeter.results.lookup import find_gene
from torchdemeter.results.reader import Results
from torchdemeter.stats.correlation import row_blocks
from torchdemeter.stats.spread import total_sd

ScoreSource: TypeAlias = Source | Results


@dataclass(frozen=True, eq=False)
class Scores(Matrix):
    """What follows the matrix is known only for a run. Genes are named by id, so it holds for any part."""

    threshold: float = -0.5
    positive: frozenset[str] = frozenset()
    negative: frozenset[str] = frozenset()
    batches: dict[str, str] = field(default_factory=dict)  # for each line, the names of its batches
    annotations: pd.DataFrame | None = None  # the run's table of cell lines
    targets: pd.DataFrame | None = None  # `hairpin` and `gene`, for hairpins that have several genes


def is_run(source: ScoreSource) -> bool:
    if isinstance(source, str | PathLike):
        path = Path(source)
        return path.is_dir() or (path.suffix.lower() in (".h5", ".hdf5") and not is_depmap_hdf5(path))
    return isinstance(source, Results)


def read_scores(
    source: ScoreSource,
    record: Record,
    *,
    sd: Source | None = None,
    genes_in: Axis | None = None,
    unshrunk: bool = False,
    keep_filtered: bool = False,
    keep: Iterable[str] = (),
    role: str = "scores",
    known_lines: Callable[[np.ndarray], int] | None = None,
) -> Scores:
    """Read a run or a matrix. A run's filtered genes are left out, unless they are named in `keep`.

    With `unshrunk`, a run gives its unshrunk effects, and each SD includes the gene's spread between lines.
    """
    if not (isinstance(source, Results) or is_run(source)):
        matrix = read_matrix(source, role, record, genes_in=genes_in, known_lines=known_lines)
        scores = Scores(**vars(matrix if sd is None else _with_sd(matrix, sd, record)))
    elif sd is not None:
        raise InputError("A run has its own SDs. Give --sd only with a matrix of scores.")
    else:
        with nullcontext(source) if isinstance(source, Results) else Results(source) as run:
            scores = _of_run(run, record, role, unshrunk, keep_filtered, keep)
    if np.isnan(scores.values).all():
        raise InputError(f"{scores.source} has no score that is not blank. Check that it is the right file.")
    return scores


def dependent_lines(source: ScoreSource) -> pd.Series | None:
    """For each gene's id, the lines that depend on it at the FDR of a hit. Only a run gives one."""
    if not is_run(source):
        return None
    with nullcontext(source) if isinstance(source, Results) else Results(source) as run:
        return pd.Series((run.array("dependency_fdr") <= HIT_FDR).sum(axis=0), run.labels("genes"))


def batch_labels(batches: np.ndarray, screened: np.ndarray) -> list[str]:
    """For each line of `screened` [batches, lines], one name for the set of its batches."""
    return ["+".join(batches[members]) for members in screened.T]


def _of_run(
    run: Results, record: Record, role: str, unshrunk: bool, keep_filtered: bool, keep: Iterable[str]
) -> Scores:
    source, (ids, symbols, lines) = str(run.path), map(run.array, ("genes/id", "genes/symbol", "lines/id"))
    record.inputs.append({"name": source, "role": role})
    kept = ~run.array("genes/filtered") | keep_filtered
    kept[[find_gene(name, ids, symbols, source) for name in keep]] = True
    if not kept.any():
        raise InputError(f"{source}: no gene passes the filters on hairpins. Give --keep-filtered to use them all.")
    record.note(f"Genes of {source} that fail the filters are left out; --keep-filtered keeps them.", symbols[~kept])
    names = ("unshrunk_effect", "unshrunk_se") if unshrunk else ("gene_effect", "gene_effect_sd")
    values, sd = (run.array(name).T[kept] for name in names)
    for part in row_blocks(len(sd)):
        sd[part][~(sd[part] > 0)] = 1  # a fit of point estimates has no SDs
        if unshrunk:
            sd[part] = total_sd(values[part], sd[part])
    pairs, batches = run.array("library/targets"), run.array("batches/id")
    hairpins, genes = pairs[run.array("hairpins/n_genes")[pairs[:, 0]] > 1].T
    screened = ~np.isnan(run.array("screens/scale"))
    return Scores(
        source, ids[kept], symbols[kept], lines, values, sd,
        threshold=run.record["settings"]["threshold"],
        positive=frozenset(ids[run.array("genes/positive_control")]),
        negative=frozenset(ids[run.array("genes/negative_control")]),
        batches=dict(zip(lines, batch_labels(batches, screened), strict=True)),
        annotations=run.cell_lines,
        targets=pd.DataFrame({"hairpin": hairpins, "gene": ids[genes]}),
    )  # fmt: skip


def _with_sd(scores: Matrix, source: Source, record: Record) -> Matrix:
    lines = pd.Index(scores.lines)
    given = read_matrix(source, "sd", record, known_lines=lambda names: int(lines.isin(names).sum()))
    places = []
    for own, theirs in ((scores.ids, given.ids), (scores.lines, given.lines)):
        places.append(pd.Index(theirs).get_indexer(own))
        if (absent := places[-1] < 0).any():
            raise InputError(f"{given.source} lacks {some(own[absent])} of {scores.source}. Give an SD for each score.")
    sd = given.take(*places).values
    if (unusable := ~((sd > 1e-9) & (sd < 1e9)) & ~np.isnan(scores.values)).any():
        gene, line = np.argwhere(unusable)[0]
        raise InputError(
            f"{given.source}: the SD of {scores.symbols[gene]} in {scores.lines[line]} is {sd[gene, line]:g}. "
            "Each score needs an SD above 0. Correct it, or leave the score blank."
        )
    return replace(scores, sd=np.where(np.isnan(scores.values), np.nan, sd))
