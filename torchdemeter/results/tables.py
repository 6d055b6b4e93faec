"""The base of every result that is a few tables and a record of how they came about."""

import json
from collections.abc import Collection, Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

import pandas as pd

from torchdemeter.errors import InputError
from torchdemeter.io import hdf5
from torchdemeter.io.csv_output import write_csv
from torchdemeter.io.outputs import Output
from torchdemeter.io.schemas import Dataset, Hdf5Format, TableFormat

_DTYPES = {"text": object, "float": float, "integer": "int64", "flag": bool}


class Tables:
    """A subclass is a dataclass with `record`, and a DataFrame or None for each of `TABLES`, saved as NAME.csv.

    A command asks for `output` before its work, and gives that to `save_to` after it.
    """

    RECORD_FILE: ClassVar[str]
    TABLES: ClassVar[Collection[str]]
    OTHER_FILES: ClassVar[tuple[str, ...]] = ()  # that `write` may add, or that would be out of date after it

    record: dict[str, Any]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} with {', '.join(f'.{name}' for name in self.tables())}>"

    def tables(self) -> dict[str, pd.DataFrame]:
        """The tables that this result has, by name."""
        return {name: getattr(self, name) for name in self.TABLES if getattr(self, name) is not None}

    def save(self, out: str | PathLike[str], *, overwrite: bool = False) -> list[Path]:
        """Write the files that the command writes at `out`. `overwrite` replaces all of an earlier result."""
        return self.save_to(self.output(out, overwrite=overwrite))

    @classmethod
    def output(cls, out: str | PathLike[str], inputs: Iterable[object] = (), *, overwrite: bool) -> Output:
        names = [cls.RECORD_FILE, *(f"{name}.csv" for name in cls.TABLES), *cls.OTHER_FILES]
        return Output(out, names, overwrite=overwrite, inputs=inputs)

    def save_to(self, output: Output, **options: Any) -> list[Path]:
        output.spare(source["name"] for source in self.record["inputs"])
        with output.writing() as staging:
            self.write(staging, **options)
        return output.written

    def write(self, folder: Path) -> None:
        """Fill a staging folder."""
        for name, table in self.tables().items():
            write_csv(folder / f"{name}.csv", table, index=False)
        self._write_record(folder / self.RECORD_FILE)

    def _write_record(self, path: Path) -> None:
        path.write_text(json.dumps(self.record, indent=2) + "\n")


class StoredTables(Tables):
    """Tables that can be loaded again: `RECORD_FILE` is HDF5, and also has a dataset for each column."""

    COMMAND: ClassVar[str]
    TABLES: ClassVar[Mapping[str, TableFormat]]
    STORE: ClassVar[Hdf5Format]

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read the HDF5 file, or that of a folder."""
        path = Path(path)
        source = path / cls.RECORD_FILE if path.is_dir() else path
        if not source.exists():
            cause = f"this folder has no {cls.RECORD_FILE}" if path.is_dir() else "no such file or folder"
            raise InputError(f'{path}: {cause}. Give the folder that "torchdemeter {cls.COMMAND} --out" wrote.')
        with hdf5.open_checked(source, cls.STORE) as file:
            stored = {
                name: pd.DataFrame({column: hdf5.read(file, f"{name}/{column}") for column in file[name]})
                for name in cls.TABLES
                if name in file
            }
            return cls._from_stored(stored, hdf5.read_json(file, "record"), int(file.attrs["format_version"]))

    @classmethod
    def _from_stored(cls, tables: dict[str, pd.DataFrame], record: dict[str, Any], version: int) -> Self:
        """A subclass whose format has changed first brings the tables and record of an older `version` up to date."""
        fields: dict[str, Any] = {name: conformed(tables.get(name), layout) for name, layout in cls.TABLES.items()}
        return cls(**fields | {"record": record})

    def _write_record(self, path: Path) -> None:
        with hdf5.create(path, self.STORE) as file:
            hdf5.write_json(file, "record", self.record)
            for name, table in self.tables().items():
                for column in self.TABLES[name].columns:
                    hdf5.write(file, f"{name}/{column.name}", table[column.name].to_numpy())


def column_datasets(tables: Mapping[str, TableFormat], added: Collection[str] = ()) -> list[Dataset]:
    """`added` are the tables, or columns as TABLE/COLUMN, that files of older versions lack."""
    return [
        Dataset(path, column.kind, (name,), column.meaning, required=name not in added and path not in added)
        for name, layout in tables.items()
        for column in layout.columns
        for path in [f"{name}/{column.name}"]
    ]


def conformed(frame: pd.DataFrame | None, layout: TableFormat) -> pd.DataFrame:
    """The format's columns of `frame`, in their order and kinds. None is a table without rows."""
    dtypes = {column.name: _DTYPES[column.kind] for column in layout.columns}
    chosen = pd.DataFrame(columns=list(dtypes)) if frame is None else frame[list(dtypes)]
    return chosen.astype(dtypes).reset_index(drop=True)
