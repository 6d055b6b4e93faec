"""The folder that `lfc` writes."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from torchdemeter.assays.counts.quality import QUALITY_FOLDER, batch_file
from torchdemeter.errors import InputError
from torchdemeter.io.csv_output import write_csv
from torchdemeter.io.outputs import Output
from torchdemeter.io.schemas import Column, TableFormat
from torchdemeter.results.tables import Tables

TARGETS_FILE = "library/targets.csv"

LOG_CPM = TableFormat(
    "lfc-log-cpm",
    "The normalised abundances of one batch.",
    (Column("reagent", "text", "The row of the count table."),),
    cells="a column of log2 counts per million for each sample",
)


@dataclass(frozen=True, eq=False, repr=False)
class Processed(Tables):
    """Fold changes and their quality. `td.read_screens(x.batches, targets=x.targets)` takes them as they are."""

    RECORD_FILE = "quality/record.json"
    TABLES = ("samples", "screens", "swaps")

    batches: dict[str, pd.DataFrame]  # hairpins by screens; the name is "" if the sheet has no batches
    targets: pd.DataFrame | None  # None if no genes were given
    log_cpm: dict[str, pd.DataFrame]  # reagents by samples, for each batch, if asked for
    samples: pd.DataFrame
    screens: pd.DataFrame
    swaps: pd.DataFrame
    record: dict[str, Any]

    @classmethod
    def output(cls, out: str | PathLike[str], inputs: Iterable[object] = (), *, overwrite: bool) -> Output:
        return Output(out, [cls.RECORD_FILE, *_earlier_files(Path(out))], overwrite=overwrite, inputs=inputs)

    def write(self, folder: Path) -> None:
        """Only the matrices lie in `folder` itself, so that `folder/*.csv` is the input of a fit."""
        tables = {batch_file(name): matrix.reset_index() for name, matrix in self.batches.items()}
        if len({name.casefold() for name in tables}) < len(self.batches):
            raise InputError(f"Two batches would share a file name: {', '.join(self.batches)}. Rename one.")
        tables |= {f"quality/{batch_file(name, 'log_cpm')}": logs.reset_index() for name, logs in self.log_cpm.items()}
        tables |= {f"{QUALITY_FOLDER}/{name}.csv": table for name, table in self.tables().items()}
        if self.targets is not None:
            tables[TARGETS_FILE] = self.targets
        for name, table in tables.items():
            write_csv(folder / name, table, index=False)
        (folder / self.RECORD_FILE).write_text(json.dumps({**self.record, "files": list(tables)}, indent=1))


def _earlier_files(folder: Path) -> list[str]:
    """What an earlier run wrote here. Left in place, a batch that is gone would be fitted with the new ones."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        listed = set(json.loads((folder / Processed.RECORD_FILE).read_text())["files"])
        found = (
            path for pattern in ("lfc*.csv", "quality/log_cpm*.csv", TARGETS_FILE) for path in folder.glob(pattern)
        )
        return [name for path in found if (name := path.relative_to(folder).as_posix()) in listed]
    return []
