"""The folder that `lfc` writes."""

import json
import re
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from torchdemeter.errors import InputError
from torchdemeter.io.atomic import replacing_files
from torchdemeter.io.csv_output import write_csv
from torchdemeter.io.overwriting import claim_files, spare_inputs
from torchdemeter.io.schemas import Column, TableFormat

TARGETS_FILE = "library/targets.csv"
RECORD_FILE = "quality/record.json"

LOG_CPM = TableFormat(
    "lfc-log-cpm",
    "The normalised abundances of one batch.",
    (Column("reagent", "text", "The row of the count table."),),
    cells="a column of log2 counts per million for each sample",
)


@dataclass(frozen=True, eq=False)
class Processed:
    """Fold changes and their quality. `td.read_screens(x.batches, targets=x.targets)` takes them as they are."""

    batches: dict[str, pd.DataFrame]  # hairpins by screens; the name is "" if the sheet has no batches
    targets: pd.DataFrame | None  # None if no genes were given
    log_cpm: dict[str, pd.DataFrame]  # reagents by samples, for each batch, if asked for
    samples: pd.DataFrame
    screens: pd.DataFrame
    swaps: pd.DataFrame
    record: dict[str, Any]


def batch_file(batch: str, stem: str = "lfc") -> str:
    safe = re.sub(r"[^\w.+-]+", "_", batch)[:50]
    return f"{stem}_{safe}.csv" if batch else f"{stem}.csv"


def write_processed(processed: Processed, folder: Path, inputs: Iterable[object], *, overwrite: bool) -> None:
    """Only the matrices lie in `folder` itself, so that `folder/*.csv` is the input of a fit."""
    tables = {batch_file(name): matrix.reset_index() for name, matrix in processed.batches.items()}
    if len({name.casefold() for name in tables}) < len(processed.batches):
        raise InputError(f"Two batches would share a file name: {', '.join(processed.batches)}. Rename one.")
    tables |= {f"quality/{batch_file(name, 'log_cpm')}": logs.reset_index() for name, logs in processed.log_cpm.items()}
    tables |= {f"quality/{name}.csv": getattr(processed, name) for name in ("samples", "screens", "swaps")}
    if processed.targets is not None:
        tables[TARGETS_FILE] = processed.targets
    stale = [path for path in _earlier_files(folder) if path.relative_to(folder).as_posix() not in tables]
    paths = [folder / name for name in (*tables, RECORD_FILE)]
    folders = sorted({path.parent for path in paths})
    for parent in folders:
        claim_files(parent, [path.name for path in paths if path.parent == parent], overwrite=overwrite)
    spare_inputs([*paths, *stale], inputs)
    with ExitStack() as stack:
        staging = {parent: stack.enter_context(replacing_files(parent)) for parent in folders}
        *staged, record = (staging[path.parent] / path.name for path in paths)
        for path, table in zip(staged, tables.values(), strict=True):
            write_csv(path, table, index=False)
        record.write_text(json.dumps({**processed.record, "files": list(tables)}, indent=1))
    for path in stale:
        path.unlink()


def _earlier_files(folder: Path) -> list[Path]:
    """What an earlier run wrote here. Left in place, a batch that is gone would be fitted with the new ones."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        listed = set(json.loads((folder / RECORD_FILE).read_text())["files"])
        found = (
            path for pattern in ("lfc*.csv", "quality/log_cpm*.csv", TARGETS_FILE) for path in folder.glob(pattern)
        )
        return [path for path in found if path.relative_to(folder).as_posix() in listed]
    return []
