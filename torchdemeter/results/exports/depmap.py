"""The form of DepMap's releases: filtered, on the control scale, with genes labelled `SYMBOL (ENTREZ)`."""

import logging
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np
import pandas as pd

from torchdemeter.errors import InputError
from torchdemeter.io import hdf5
from torchdemeter.io.csv_output import write_csv
from torchdemeter.io.schemas import Column, Dataset, Hdf5Format, TableFormat
from torchdemeter.results.lookup import release_label
from torchdemeter.results.reader import Results

_MATRICES = ("gene_effect", "gene_effect_sd", "dependency_probability")
FILES = tuple(f"{matrix}.{suffix}" for matrix in _MATRICES for suffix in ("csv", "hdf5"))

MATRIX_CSV = TableFormat(
    "export-depmap-csv",
    "gene_effect, gene_effect_sd and dependency_probability, each a .csv with a row per gene that passes the filters.",
    (Column("", "text", "SYMBOL (ENTREZ); A&B (1&2) for a family."),),
    cells="One column per cell line, on the reported scale. Empty is blank.",
)
MATRIX_HDF5 = Hdf5Format(
    "export-depmap-hdf5",
    1,
    "The same three matrices, each a .hdf5 in the layout that Chronos and the DepMap portal read.",
    (
        Dataset("data", "float", ("lines", "genes"), "On the scale that the root attribute `units` names."),
        Dataset("dim_0", "text", ("lines",), "Cell lines."),
        Dataset("dim_1", "text", ("genes",), "Genes that pass the filters, as SYMBOL (ENTREZ)."),
    ),
)


def write(results: Results, folder: Path) -> None:
    kept = results.genes[~results.genes["filtered"]]
    if kept.empty:
        raise InputError(
            f"{results.path}: no gene passes the release's filters (most often: "
            f"{results.genes['filter_reason'].mode()[0]}). The demeter2 and h5ad formats keep every gene."
        )
    if not results.scale.from_controls:
        logging.getLogger(__name__).warning(
            "%s has no scale from controls, so its export is in fold-change units, not on DepMap's scale.",
            results.path,
        )
    labels = pd.Series([release_label(gene, symbol) for gene, symbol in kept["symbol"].items()], kept.index)
    for matrix in _MATRICES:
        write_csv(folder / f"{matrix}.csv", _release_blocks(results, matrix, labels))
        with hdf5.create(folder / f"{matrix}.hdf5", MATRIX_HDF5) as file:
            file.attrs["units"] = "probability" if matrix == "dependency_probability" else results.units
            file.create_dataset("dim_0", data=results.array("lines/id"), dtype=h5py.string_dtype())
            file.create_dataset("dim_1", data=labels.to_numpy(object), dtype=h5py.string_dtype())
            data = file.create_dataset("data", (len(results.lines), len(labels)), np.float32)
            start = 0
            for block in _release_blocks(results, matrix, labels):
                data[:, start : start + len(block)] = block.to_numpy().T
                start += len(block)


def _release_blocks(results: Results, matrix: str, labels: pd.Series) -> Iterator[pd.DataFrame]:
    for block in results.column_blocks(matrix):
        kept = block[block.index.isin(labels.index)]
        yield kept.set_axis(labels[kept.index].to_numpy(object))
