"""Packed screens: one HDF5 file, read a few cell lines at a time."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from torchdemeter.assays.screens.batches import Batch, Screens
from torchdemeter.assays.screens.digests import screens_digest
from torchdemeter.io import hdf5
from torchdemeter.io.schemas import Dataset, Hdf5Format
from torchdemeter.library.building import sequences_in_labels
from torchdemeter.library.pools import SEQUENCES_MEANING, WINDOWS_MEANING
from torchdemeter.library.reagents import Library

PACKED_SCREENS = Hdf5Format(
    "torchdemeter-screens",
    2,
    "Checked fold changes with their library. Indices count from 0, and labels are sorted.",
    (
        Dataset("lines", "text", ("lines",), "Cell lines."),
        Dataset("library/hairpins", "text", ("hairpins",), "Sequences or reagent ids."),
        Dataset("library/genes", "text", ("genes",), "Gene ids; a family is 'a&b'."),
        Dataset("library/symbols", "text", ("genes",), "Gene symbols; the id where there is none."),
        Dataset("library/seeds", "text", ("seeds",), "7-mers on the sense strand."),
        Dataset("library/targets", "integer", ("pairs", "pair"), "A hairpin's index and that of a gene it targets."),
        Dataset("library/windows", "integer", ("hairpins", "windows"), WINDOWS_MEANING),
        Dataset("library/sequences", "text", ("hairpins",), SEQUENCES_MEANING, required=False),
        Dataset("library/sequence_kind", "text", (), "The value of --sequences."),
        Dataset("batches/*/name", "text", (), "The batch's name. Groups are numbered from 0, in the order given."),
        Dataset("batches/*/lines", "integer", ("*lines",), "Increasing indices into lines."),
        Dataset("batches/*/hairpins", "integer", ("*hairpins",), "Increasing indices into library/hairpins."),
        Dataset("batches/*/values", "float", ("*lines", "*hairpins"), "Log2 fold changes; NaN is missing."),
        Dataset("batches/*/sha256", "text", (), "The SHA-256 of the values, as little-endian float32."),
        Dataset("digest", "text", (), "The fingerprint of all labels, indices and values."),
        Dataset("record", "text", (), "JSON: the input files, and what was dropped or merged."),
    ),
)
_LIBRARY_PATHS = [dataset.path for dataset in PACKED_SCREENS.datasets if dataset.path.startswith("library/")]


@dataclass(frozen=True, eq=False)
class StoredRows:
    """A batch's values on disk. Each line is one chunk, whose checksum is verified as it is read."""

    dataset: h5py.Dataset
    source: str

    def __getitem__(self, rows: Any, /) -> np.ndarray:
        chosen = np.arange(len(self.dataset))[rows]
        values = np.empty((*chosen.shape, self.dataset.shape[1]), np.float32)
        with hdf5.damage_reported(self.source):
            for index, row in np.ndenumerate(chosen):
                values[index] = self.dataset[row]
        return values


def write_values(file: h5py.File, values: np.ndarray, sha256: str) -> StoredRows:
    """Store the next batch's values."""
    batches = file.require_group("batches")
    group = batches.create_group(str(len(batches)))
    hdf5.write(group, "sha256", sha256)
    dataset = group.create_dataset("values", data=values, chunks=(1, values.shape[1]), fletcher32=True)
    return StoredRows(dataset, file.filename)


def write_labels(file: h5py.File, screens: Screens) -> None:
    """Complete a file that holds the values of every batch."""
    hdf5.write(file, "lines", screens.lines)
    hdf5.write(file, "digest", screens.digest)
    hdf5.write_json(file, "record", screens.record)
    for path in _LIBRARY_PATHS:
        hdf5.write(file, path, getattr(screens.library, path.removeprefix("library/")))
    for number, batch in enumerate(screens.batches):
        for field in ("name", "lines", "hairpins"):
            hdf5.write(file, f"batches/{number}/{field}", getattr(batch, field))


def open_screens(path: Path) -> Screens:
    """Read the labels. The file stays open for as long as the batches' values are in use."""
    file = hdf5.open_checked(path, PACKED_SCREENS)
    with hdf5.damage_reported(path):
        stored = {name.removeprefix("library/"): hdf5.read(file, name) for name in _LIBRARY_PATHS if name in file}
        if "sequences" not in stored:
            stored["sequences"] = sequences_in_labels(stored["hairpins"], stored["sequence_kind"])
        library = Library(**stored)
        lines = hdf5.read(file, "lines")
        groups = [file[f"batches/{number}"] for number in range(len(file["batches"]))]
        batches = tuple(_open_batch(group, path) for group in groups)
        digest = screens_digest(library, lines, batches, [hdf5.read(group, "sha256") for group in groups])
        if digest != hdf5.read(file, "digest"):
            raise ValueError("its labels do not match their fingerprint")
        return Screens(library, lines, batches, digest, hdf5.read_json(file, "record"))


def _open_batch(group: h5py.Group, path: Path) -> Batch:
    name, lines, hairpins = (hdf5.read(group, field) for field in ("name", "lines", "hairpins"))
    return Batch(name, lines, hairpins, StoredRows(group["values"], str(path)))
