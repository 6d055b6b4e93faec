"""Packing screens into one file."""

import os
from functools import partial
from pathlib import Path

from torchdemeter.assays.screens.assembly import assemble_screens
from torchdemeter.assays.screens.batches import Screens
from torchdemeter.assays.screens.reading import Inputs, named_matrices, packed_among, required_targets
from torchdemeter.assays.screens.store import PACKED_SCREENS, open_screens, write_labels, write_values
from torchdemeter.errors import InputError
from torchdemeter.io import hdf5
from torchdemeter.io.outputs import Output
from torchdemeter.io.tables import Source
from torchdemeter.library.seeds import KindOrNone
from torchdemeter.workflows.options import command


@command
def pack(
    inputs: Inputs,
    *,
    targets: Source,
    out: str | os.PathLike[str],
    sequences: KindOrNone | None = None,
    overwrite: bool = False,
) -> Screens:
    """Check fold changes and store them in one HDF5 file.

    The checks are those of `read_screens`. One batch is in memory at a time.

    Args:
        inputs: A matrix of log2 fold changes for each batch, with hairpins in rows.
        targets: The table of hairpins and their genes.
        sequences: What the reagents' sequences are, which places the seed. By default trc; none does without seeds.
        out: The packed file, such as screens.h5.
        overwrite: Replace a file of other screens.
    """
    matrices, path = named_matrices(inputs), Path(out)
    if packed := packed_among(matrices):
        raise InputError(f"{packed} is already packed. Give the fold-change matrices.")
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a file. Give --out a file name, such as screens.h5.")
    output = Output.of_file(path, overwrite=True, inputs=[*matrices.values(), targets])
    earlier = _earlier_digest(path) if path.exists() and not overwrite else None
    with output.writing() as staging, hdf5.create(staging / path.name, PACKED_SCREENS) as file:
        screens = assemble_screens(matrices, required_targets(targets), sequences, partial(write_values, file))
        if earlier not in (None, screens.digest):
            raise InputError(f"{path} holds other screens. Choose another --out, or add --overwrite.")
        write_labels(file, screens)
    return open_screens(path)


def _earlier_digest(path: Path) -> str:
    try:
        return open_screens(path).digest
    except InputError as error:
        raise InputError(f"{path} already exists. Choose another --out, or add --overwrite.") from error
