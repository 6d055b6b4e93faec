"""Reading screens and their control genes, from matrices or a packed file."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import h5py
import numpy as np
import pandas as pd

from torchdemeter.assays.screens.assembly import assemble_screens, library_of
from torchdemeter.assays.screens.batches import Screens
from torchdemeter.assays.screens.depletion import look_swapped
from torchdemeter.assays.screens.store import open_screens
from torchdemeter.errors import InputError
from torchdemeter.io.options import checked
from torchdemeter.io.records import Record
from torchdemeter.io.tables import Source
from torchdemeter.library.control_lists import GeneList, match_controls
from torchdemeter.library.controls import Controls
from torchdemeter.library.seeds import KindOrNone
from torchdemeter.library.targets import read_targets

Inputs: TypeAlias = Source | Sequence[Source] | Iterable[Source] | Mapping[str, Source]


def read_screens(inputs: Inputs, *, targets: Source | None = None, sequences: KindOrNone | None = None) -> Screens:
    """Read one matrix of log2 fold changes for each batch, or open one packed file.

    Args:
        inputs: Paths or DataFrames with hairpins in rows and cell lines in columns; a dict names its batches.
        targets: The table of hairpins and their genes. A packed file has its own.
        sequences: What the reagents' sequences are, which places the seed. By default trc; none does without seeds.
    """
    checked("--sequences", sequences, KindOrNone | None)
    matrices = named_matrices(inputs)
    if packed := packed_among(matrices):
        if len(matrices) > 1:
            raise InputError(f"{packed} is packed, and cannot be joined with other inputs. Pack all matrices together.")
        return _open_packed(packed, targets, sequences)
    return assemble_screens(matrices, required_targets(targets), sequences)


def read_controls(
    positive: GeneList | None, negative: GeneList | None, screens: Screens
) -> tuple[Controls | None, dict[str, Any]]:
    """Match essential and non-essential genes to the screens' library. Also returns a record like the screens'."""
    record = Record()
    if positive is None and negative is None:
        return None, record.as_json()
    if negative is None:
        raise InputError("--positive sets the scale only together with --negative. Give both, or --negative alone.")
    controls = match_controls(positive, negative, screens.library, record)
    if len(controls.positive) and look_swapped(controls, screens):
        first, second = (entry["name"] for entry in record.inputs)
        raise InputError(
            f"The control lists look swapped: the genes of {second} drop out more than those of {first}. "
            "Give essential genes as --positive and non-essential ones as --negative. "
            "If they are, check that the fold changes are negative for hairpins that drop out."
        )
    return controls, record.as_json()


def named_matrices(inputs: Inputs) -> dict[str, Source]:
    if isinstance(inputs, Mapping):
        matrices = {str(name): source for name, source in inputs.items()}
    else:
        single = isinstance(inputs, str | os.PathLike | pd.DataFrame | np.ndarray) or not isinstance(inputs, Iterable)
        sources: Any = [inputs] if single else inputs
        matrices = {}
        for number, source in enumerate(sources, 1):
            name = f"batch_{number}"
            if isinstance(source, str | os.PathLike):
                name = re.sub(r"\.\w+(\.gz)?$", "", Path(source).name)
            while name in matrices:
                name += f"_{number}"
            matrices[name] = source
    if not matrices:
        raise InputError("No screens are given. Give at least one matrix of fold changes.")
    return matrices


def packed_among(matrices: Mapping[str, Source]) -> Path | None:
    paths = (Path(source) for source in matrices.values() if isinstance(source, str | os.PathLike))
    return next((path for path in paths if path.suffix.lower() in (".h5", ".hdf5") or _is_hdf5(path)), None)


def _is_hdf5(path: Path) -> bool:
    return os.access(path, os.R_OK) and h5py.is_hdf5(path)


def required_targets(targets: Source | None) -> Source:
    if targets is None:
        raise InputError("Matrices of fold changes need --targets, the table of hairpins and their genes.")
    return targets


def _open_packed(path: Path, targets: Source | None, sequences: str | None) -> Screens:
    screens = open_screens(path)
    library = screens.library
    if sequences not in (None, library.sequence_kind):
        raise InputError(f"{path} is packed with --sequences {library.sequence_kind}. Pack it again for {sequences}.")
    if targets is not None:
        mapping = read_targets(targets, Record()).with_pools(library.hairpins)
        given = library_of(library.hairpins, mapping, "none")
        if not (np.array_equal(given.genes, library.genes) and np.array_equal(given.targets, library.targets)):
            raise InputError(f"{path} is packed with other targets than {mapping.source}. Omit them, or pack it again.")
    return screens
