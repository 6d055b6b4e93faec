"""AnnData: cell lines as observations, and every gene as a variable."""

import json
from dataclasses import asdict
from pathlib import Path

from torchdemeter.errors import InputError
from torchdemeter.io import hdf5
from torchdemeter.results.datasets import GENE_MATRICES
from torchdemeter.results.reader import Results

FILES = ("results.h5ad",)


def write(results: Results, folder: Path) -> None:
    try:
        import anndata
    except ImportError as error:
        raise InputError('The h5ad format needs anndata. Install it with "pip install anndata".') from error
    layers = {matrix.path: results.array(matrix.path) for matrix in GENE_MATRICES}
    data = anndata.AnnData(
        X=layers.pop("gene_effect"),
        obs=results.lines.join(results.cell_lines, rsuffix="_given"),
        var=results.genes.copy(),
        layers=layers,
        uns={"units": results.units, "scale": asdict(results.scale), "record": json.dumps(results.record)},
    )
    with hdf5.create(folder / FILES[0]) as file:
        anndata.io.write_elem(file, "/", data)
