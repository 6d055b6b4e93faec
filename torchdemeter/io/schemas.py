"""Definitions of file formats. The code validates with them, and `data_schemas/` is generated from them."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["text", "float", "integer", "flag"]


@dataclass(frozen=True)
class Dataset:
    """One array in an HDF5 file.

    A `*` in `path` stands for a group's name. Axes of one name have one length throughout the file, or within
    that group if their name starts with `*`.
    """

    path: str
    kind: Kind
    axes: tuple[str, ...]
    meaning: str
    required: bool = True


@dataclass(frozen=True)
class Hdf5Format:
    """An HDF5 file, whose root attributes `format` and `format_version` hold `name` and `version`."""

    name: str
    version: int
    meaning: str
    datasets: tuple[Dataset, ...]


@dataclass(frozen=True)
class Column:
    """One column of a table. Its header matches `name` or an alias, whatever the case and punctuation."""

    name: str
    kind: Kind
    meaning: str
    required: bool = True
    aliases: tuple[str, ...] = ()


@dataclass(frozen=True)
class TableFormat:
    """A table of named columns. In a matrix, `cells` says what the columns after them hold."""

    name: str
    meaning: str
    columns: tuple[Column, ...]
    cells: str | None = None
    headerless: tuple[str, ...] = ()  # the columns of a file that has as many and no header
    keeps_others: bool = False  # whether the text of the columns that it does not name is read too
    max_columns: int | None = None  # if not the reader's own limit
