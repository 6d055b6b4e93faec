"""What an analysis returns: tables, and the record of how they came about."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from torchdemeter.io.atomic import replacing_files
from torchdemeter.io.csv_output import write_csv
from torchdemeter.io.overwriting import claim_files, spare_inputs
from torchdemeter.io.schemas import Column, TableFormat

GENE_COLUMNS = (
    Column("gene", "text", "The gene's id, or its label in a matrix without ids."),
    Column("symbol", "text", "Its symbol."),
)
TEST_COLUMNS = (
    Column("n_lines", "integer", "Cell lines that have both values."),
    Column("p_value", "float", "Two-sided, from normal scores; with the paper preset, from the correlation."),
    Column("fdr", "float", "Benjamini-Hochberg over all pairs tested, with those not listed counted as p = 1."),
)


def in_format(layout: TableFormat, table: pd.DataFrame) -> pd.DataFrame:
    """A table with a format's columns, in its order."""
    return table[[column.name for column in layout.columns]].reset_index(drop=True)


@dataclass(frozen=True, eq=False, repr=False)
class Findings:
    """A subclass has a DataFrame, or None, for each of its `TABLES`. Each is saved as NAME.csv."""

    NAME: ClassVar[str]
    TABLES: ClassVar[tuple[str, ...]]
    FIGURES: ClassVar[tuple[str, ...]] = ()

    record: dict[str, Any]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} with {', '.join(f'.{name}' for name in self._tables())}>"

    @classmethod
    def claim(cls, out: str | PathLike[str] | None, inputs: Iterable[object], *, overwrite: bool) -> list[Path]:
        """Refuse, before the work, a folder that `save` would refuse. Returns all files that it may write."""
        if out is None:
            return []
        names = [*(f"{name}.csv" for name in cls.TABLES), *cls.FIGURES, f"{cls.NAME}.json"]
        spare_inputs([Path(out) / name for name in names], inputs)
        return claim_files(Path(out), names, overwrite=overwrite)

    def save(self, out: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the tables and the record into the folder `out`. `overwrite` replaces all of an earlier result."""
        paths = self.claim(out, [entry["name"] for entry in self.record["inputs"]], overwrite=overwrite)
        earlier = Path(out) / f"{self.NAME}.json"
        had_result = earlier.exists()
        with replacing_files(Path(out)) as staging:
            self._write(staging)
            written = {path.name for path in staging.iterdir()}
        for path in paths:
            if had_result and path.name not in written:
                path.unlink(missing_ok=True)

    def _write(self, folder: Path) -> None:
        for name, table in self._tables().items():
            write_csv(folder / f"{name}.csv", table, index=False)
        (folder / f"{self.NAME}.json").write_text(json.dumps(self.record, indent=2) + "\n")

    def _tables(self) -> dict[str, pd.DataFrame]:
        return {name: getattr(self, name) for name in self.TABLES if getattr(self, name) is not None}
