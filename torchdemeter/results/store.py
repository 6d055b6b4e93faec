"""Writing `results.h5`, a block of cell lines at a time."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np

from torchdemeter.io import hdf5
from torchdemeter.results.datasets import CHUNK, HIT_FDR, INDEX_NAMES, MATRICES, RESULTS, TERMS
from torchdemeter.results.filters import filter_reasons, hairpin_counts
from torchdemeter.results.scaling import Scale, WeightedAverage
from torchdemeter.stats.fdr import call_fdr

if TYPE_CHECKING:
    import pandas as pd

    from torchdemeter.assays.screens.batches import Batch, Screens
    from torchdemeter.library.controls import Controls


def write_results(
    path: Path,
    *,
    screens: "Screens",
    controls: "Controls | None",
    terms: dict[str, np.ndarray],
    scale: Scale,
    blocks: Iterable[dict[str, np.ndarray]],
    record: dict[str, Any],
    of_module: dict[str, Any] | None = None,
    measured: bool = True,
) -> None:
    """Write the results of a fit, which replace `path` only once they are whole.

    `terms` is keyed by the paths of `datasets.TERMS`. `blocks` yields consecutive runs of `screens.lines`, each keyed
    by the paths of `datasets.MATRICES`, or all but `dependency_fdr`. Both are in fold-change units, with NaN for
    blanks. Blocks of a multiple of 16 lines are the fastest to write. `measured` keeps the screens' values too.
    """
    kinds = {term.path: term.kind for term in TERMS}
    arrays = {name: np.asarray(values, bool if kinds[name] == "flag" else np.float32) for name, values in terms.items()}
    arrays |= {f"scale/{name}": value for name, value in asdict(scale).items()}
    arrays |= _annotations(screens, controls, terms) | (of_module or {})

    def write_the_rest() -> None:
        hdf5.write_json(file, "record", record)
        for name, values in arrays.items():
            hdf5.write(file, name, values)
        for number, batch in enumerate(screens.batches if measured else ()):
            _write_measured(file.create_group(f"measured/{number}"), batch)
        if screens.cell_lines is not None:
            _write_cell_lines(file, screens.cell_lines)
        # Dimension scales, as netCDF has them: at the root, and of variable length, which xarray reads as text.
        for axis, name in INDEX_NAMES.items():
            labels = np.array([*map(str, arrays[f"{axis}/id"])], object)
            file.create_dataset(name, data=labels, dtype=h5py.string_dtype()).make_scale(name)

    # One thread writes, in a fixed order, while the caller's works out the next block.
    with hdf5.create(Path(path), RESULTS) as file, ThreadPoolExecutor(1) as writer:
        matrices = _Matrices(file, len(screens.lines), len(screens.library.genes))
        writing = writer.submit(write_the_rest)
        for block in blocks:
            writing.result()
            writing = writer.submit(matrices.add, block, scale)
        writing.result()
        matrices.finish()
        _attach_labels(file)


def _annotations(screens: "Screens", controls: "Controls | None", terms: dict[str, np.ndarray]) -> dict[str, Any]:
    library = screens.library
    genes = np.arange(len(library.genes))
    reasons = filter_reasons(library, terms)
    return {
        "genes/id": library.genes.astype(object),
        "genes/symbol": library.symbols.astype(object),
        "genes/n_hairpins": hairpin_counts(library).astype(np.int32),
        "genes/positive_control": np.isin(genes, controls.positive if controls else []),
        "genes/negative_control": np.isin(genes, controls.negative if controls else []),
        "genes/filtered": reasons != "",
        "genes/filter_reason": reasons,
        "seeds/id": library.seeds.astype(object),
        "seeds/n_hairpins": (library.seed_incidence > 0).sum(axis=0).astype(np.int32),
        "hairpins/id": library.hairpins.astype(object),
        "hairpins/sequence": library.sequences,
        "hairpins/n_genes": np.bincount(library.targets[:, 0], minlength=len(library.hairpins)).astype(np.int32),
        "lines/id": screens.lines.astype(object),
        "batches/id": [batch.name for batch in screens.batches],
        "library/targets": library.targets.astype(np.int32),
        "library/windows": library.windows.astype(np.int32),
        "library/sequence_kind": library.sequence_kind,
    }


def _reported(block: dict[str, np.ndarray], scale: Scale) -> dict[str, np.ndarray]:
    reported = {name: scale.for_matrix(name).apply(values) for name, values in block.items()}
    if "dependency_fdr" not in reported:
        reported["dependency_fdr"] = call_fdr(1 - block["dependency_probability"])
    return reported


class _Matrices:
    """The matrices [lines, genes or seeds] as they are filled, and each gene's summary over the lines."""

    def __init__(self, file: h5py.File, lines: int, genes: int) -> None:
        self.file, self.lines, self.done = file, lines, 0
        self.average = WeightedAverage(genes)
        self.n_lines, self.n_dependent = np.zeros((2, genes), np.int32)
        self.matrices: dict[str, h5py.Dataset] = {}

    def add(self, unscaled: dict[str, np.ndarray], scale: Scale) -> None:
        block = _reported(unscaled, scale)
        self.matrices = self.matrices or {
            name: _create_matrix(self.file, name, _shape(self.file, name)) for name in block
        }
        start, stop = self.done, self.done + len(block["gene_effect"])
        for name, matrix in self.matrices.items():
            # h5py would broadcast a block that is too small.
            if block[name].shape != (stop - start, matrix.shape[1]) or stop > self.lines:
                raise ValueError(f"{name}: a block of {block[name].shape} at line {start} does not fit {matrix.shape}")
            matrix[start:stop] = block[name]
        self.average.add(block["gene_effect"], block["gene_effect_sd"])
        self.n_lines += (~np.isnan(block["gene_effect"])).sum(axis=0)
        self.n_dependent += (block["dependency_fdr"].astype(np.float32) <= HIT_FDR).sum(axis=0)
        self.done = stop

    def finish(self) -> None:
        if self.done != self.lines:
            raise ValueError(f"the blocks hold {self.done} of {self.lines} lines")
        hdf5.write(self.file, "genes/average_effect", self.average.value.astype(np.float32))
        hdf5.write(self.file, "genes/n_lines", self.n_lines)
        hdf5.write(self.file, "genes/n_dependent", self.n_dependent)


def _write_cell_lines(file: h5py.File, table: "pd.DataFrame") -> None:
    table = table.drop(columns=INDEX_NAMES["lines"], errors="ignore")  # the labels are that column
    if table.size:
        hdf5.write(file, "cell_lines/columns", table.columns.to_numpy(object))
        hdf5.write(file, "cell_lines/values", table.to_numpy(object))


def _attach_labels(file: h5py.File) -> None:
    for dataset in RESULTS.datasets:
        if dataset.path in file and not file[dataset.path].is_scale and INDEX_NAMES.keys() >= set(dataset.axes):
            for dimension, axis in enumerate(dataset.axes):
                file[dataset.path].dims[dimension].attach_scale(file[INDEX_NAMES[axis]])


def _write_measured(group: h5py.Group, batch: "Batch") -> None:
    hdf5.write(group, "lines", batch.lines.astype(np.int32))
    hdf5.write(group, "hairpins", batch.hairpins.astype(np.int32))
    values = _create_matrix(group, "values", (len(batch.lines), len(batch.hairpins)))
    for start in range(0, len(values), CHUNK[0]):
        stop = min(start + CHUNK[0], len(values))
        values[start:stop] = batch.values[np.arange(start, stop)]


def _shape(file: h5py.File, name: str) -> tuple[int, ...]:
    axes = {matrix.path: matrix.axes for matrix in MATRICES}[name]
    return tuple(len(file[f"{axis}/id"]) for axis in axes)


def _create_matrix(file: h5py.Group, name: str, shape: tuple[int, ...]) -> h5py.Dataset:
    if 0 in shape:
        return file.create_dataset(name, shape, np.float32)
    return file.create_dataset(
        name, shape, np.float32, chunks=tuple(map(min, CHUNK, shape)), fletcher32=True, fillvalue=np.nan
    )
