"""Results that are a few tables and a record, in one HDF5 file with a dataset for each column."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from torchdemeter.errors import InputError
from torchdemeter.io import hdf5
from torchdemeter.io.schemas import Dataset, Hdf5Format, TableFormat


def column_datasets(tables: Mapping[str, TableFormat]) -> list[Dataset]:
    return [
        Dataset(f"{name}/{column.name}", column.kind, (name,), column.meaning)
        for name, layout in tables.items()
        for column in layout.columns
    ]


@dataclass(frozen=True)
class TableSet:
    command: str
    file_name: str
    store: Hdf5Format
    tables: Mapping[str, TableFormat]

    def write(self, folder: Path, results: Any) -> None:
        """`results` has `record` and each table as attributes."""
        with hdf5.create(folder / self.file_name, self.store) as file:
            hdf5.write_json(file, "record", results.record)
            for name, layout in self.tables.items():
                for column in layout.columns:
                    hdf5.write(file, f"{name}/{column.name}", getattr(results, name)[column.name].to_numpy())

    def read(self, path: str | PathLike[str]) -> tuple[dict[str, pd.DataFrame], dict[str, Any]]:
        """The tables and the record, from the file or its folder."""
        path = Path(path)
        source = path / self.file_name if path.is_dir() else path
        if not source.exists():
            cause = f"this folder has no {self.file_name}" if path.is_dir() else "no such file or folder"
            raise InputError(f'{path}: {cause}. Give the folder that "torchdemeter {self.command} --out" wrote.')
        with hdf5.open_checked(source, self.store) as file:
            tables = {
                name: pd.DataFrame({column.name: hdf5.read(file, f"{name}/{column.name}") for column in layout.columns})
                for name, layout in self.tables.items()
            }
            return tables, hdf5.read_json(file, "record")
