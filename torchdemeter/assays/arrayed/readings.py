"""Raw readings in any layout, as one row for each well of each physical plate.

The rows have `source`, `row`, `well` and `value`, and whichever of a long table's other columns the layout holds.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from torchdemeter.assays.arrayed.design import Sheet, check_one_condition, sample_names, with_factors
from torchdemeter.assays.arrayed.formats import FACTORS, LONG, PLATE_FILE, PLATE_LIST, WIDE
from torchdemeter.assays.arrayed.plate_readers import Exports
from torchdemeter.assays.arrayed.wells import ONLY_PLATE, describe, each, plate_name, well_numbers, wells_in
from torchdemeter.errors import InputError
from torchdemeter.io.grids import Grid, read_grids
from torchdemeter.io.names import counted, word
from torchdemeter.io.records import Record, some
from torchdemeter.io.schemas import TableFormat
from torchdemeter.io.streams import file_sha256
from torchdemeter.io.tables import Source, Table, read_table

MAX_READINGS = 5_000_000


def read_by_sample(source: Source, layout: TableFormat, sheet: Sheet, record: Record) -> Table:
    """Read a table with a column for each of the design's samples."""
    samples = sheet.rows["sample"].tolist()
    table = read_table(source, layout, name="the table", only=samples)
    record.read(table.source, "values", table.sha256)
    if missing := [name for name in samples if name not in table.cell_names]:
        raise InputError(
            f"{table.source} has no column for {some(missing)} of {sheet.source}. Its other columns are "
            f"{some(table.ignored, 8) or 'none'}. Make the names agree; a long table needs a column 'value'."
        )
    record.note(f"Columns of {table.source} are not in the design, and are left out.", table.ignored)
    return table


def read_wide(source: Source, sheet: Sheet, record: Record, *, has_well: bool) -> pd.DataFrame:
    # The reader takes a table's first column for the format's first, unless a header names that.
    table = read_by_sample(source, WIDE if has_well else replace(WIDE, columns=WIDE.columns[1:]), sheet, record)
    _check_count(table.cells.size, table.source)
    wells = _rows(table)
    samples = zip(table.cell_names, table.cells, strict=True)
    return pd.concat([wells.assign(sample=name, value=values) for name, values in samples], ignore_index=True)


def read_long(
    source: Source, sheet: Sheet | None, nuisance: Sequence[str], exports: Exports, record: Record
) -> pd.DataFrame:
    layout = with_factors(LONG, nuisance)
    table = exports.table(source, layout)
    record.read(table.source, "values", table.sha256)
    if sheet is None:
        check_one_condition(table)
    return _rows(table)


def read_listed(
    path: Path, sheet: Sheet | None, nuisance: Sequence[str], exports: Exports, record: Record
) -> pd.DataFrame:
    """Read the files of a plate list."""
    listed = read_table(path, with_factors(PLATE_LIST, nuisance))
    record.read(listed.source, "plate list", listed.sha256)
    if sheet is None:
        check_one_condition(listed)
    files = pd.DataFrame({"read": ""} | listed.columns)
    if "channel" in files and "treatment" not in files:
        files["treatment"] = each(plate_name, files["channel"])
    if (blank := files["plate"] == "").any():
        raise InputError(f"{listed.place(blank.argmax())}: the plate is missing. Fill it in.")
    if sheet is not None and files["filename"].isin(sheet.rows["sample"]).any():
        files["sample"] = files["filename"]
    plates, rows, names, split, count = [], [], [], [], 0
    for (name, read), numbers in files.groupby(["filename", "read"], sort=False).groups.items():
        file = path.parent / name.replace("\\", "/")
        if not file.is_file():
            place = listed.place(numbers[0])
            raise InputError(f"{place}: there is no file {file}. Correct the name, or remove the row.")
        record.read(str(file), "values", file_sha256(file))
        if grids := read_grids(file):
            found = [_grid_rows(*plate) for plate in exports.plates(exports.without_layouts(grids), read)]
        else:
            found = [_rows(exports.table(file, PLATE_FILE, read))]
        labels = files["plate"][numbers].tolist()
        if len(numbers) == 1 < len(found):
            labels = [f"{labels[0]}-{number + 1}" for number in range(len(found))]
            split.append(f"{file}: {', '.join(labels)}")
        elif len(numbers) != len(found):
            raise InputError(
                f"{listed.place(numbers[1])}: this file is listed {len(numbers)} times, and holds "
                f"{counted(len(found), 'plate')}. Give each plate one row."
            )
        plates += found
        names += labels
        rows += np.resize(numbers, len(found)).tolist()
        _check_count(count := count + sum(map(len, found)), listed.source)
    record.note("Files hold several plates, which are numbered. To name them, list a file once for each.", split)
    about = files.drop(columns=["filename", "read"]).iloc[rows].assign(plate=names)
    about = about.iloc[np.repeat(np.arange(len(rows)), [len(plate) for plate in plates])]
    return pd.concat([pd.concat(plates, ignore_index=True), about.reset_index(drop=True)], axis=1)


def titled_grids(path: Path, grids: list[Grid], sheet: Sheet, exports: Exports, record: Record) -> pd.DataFrame:
    """Each grid's title is a sample of the design, with the plate's name before or after it if there are several."""
    record.read(str(path), "values", file_sha256(path))
    _check_count(sum(len(grid.wells) for grid in grids), str(path))
    known = set(sheet.rows["sample"])
    names = "|".join(map(re.escape, sorted(known, key=len, reverse=True)))
    patterns = [rf"(?P<plate>.+?)[ _:,;/-]+(?P<sample>{names})", rf"(?P<sample>{names})[ _:,;/-]+(?P<plate>.+)"]
    by_plate: dict[tuple[str, str], list[Grid]] = {}
    labels: dict[str, str] = {}
    for grid in exports.without_layouts(grids):
        readings = (
            {"sample": title} if title in known else found and found.groupdict()
            for title in grid.titles
            for found in (re.fullmatch(pattern, title) for pattern in patterns)
        )
        # A grid without such a title may be another read of the plate above it, if one is to be chosen.
        if not (labels := next(filter(None, readings), labels if exports.value else {})):
            raise InputError(
                f"{grid.place}, row {grid.rows[0] - 1}: this grid's title ({some(grid.titles[:2])}) names no sample of "
                f"{sheet.source}. Put the plate and the sample above it, as in 'P1 {sheet.rows['sample'][0]}'. "
                "If it is another read of the plate above, choose one with --value."
            )
        by_plate.setdefault((labels.get("plate", ONLY_PLATE), labels["sample"]), []).append(grid)
    plates = [
        _grid_rows(*found).assign(plate=plate, sample=sample)
        for (plate, sample), reads in by_plate.items()
        for found in exports.plates(reads)
    ]
    return pd.concat(plates, ignore_index=True)


def assign_samples(
    readings: pd.DataFrame, sheet: Sheet | None, nuisance: Sequence[str], record: Record
) -> tuple[pd.DataFrame, Sheet]:
    """Give every reading a `sample` and a `plate`, and return a sheet with one row for each sample.

    `written` keeps the name that a reading came with.
    """
    source = readings["source"].iloc[0]
    if "sample" not in readings:
        readings = _without_plate_batches(readings, nuisance)
    described = [name for name in dict.fromkeys(("treatment", *FACTORS, *nuisance)) if name in readings]
    if "sample" not in readings:
        if sheet and "plate" in readings and ("plate" in sheet.rows or not described):
            readings = readings.assign(sample=readings["plate"])  # barcodes
        else:
            readings = readings.assign(sample=sample_names(readings, nuisance))
    readings = readings.assign(written=readings["sample"], plate=readings.get("plate", ONLY_PLATE))
    for name in "sample", "plate", *([] if sheet else described):
        if (blank := readings[name] == "").any():
            raise InputError(f"{describe(readings[blank].iloc[0])}: the {name} is missing. Fill it in.")
    if sheet is None:
        if not described:
            raise InputError(f"{source} does not say which readings are treated, or replicates. Give --design.")
        sheet = Sheet(source, readings[["sample", *described]].drop_duplicates(ignore_index=True))
    rows = sheet.rows
    known = readings["sample"].isin(rows["sample"])
    if missing := rows["sample"][~rows["sample"].isin(readings["sample"])].tolist():
        raise InputError(
            f"{source} has no readings for {some(missing)} of {sheet.source}. Its samples are "
            f"{some(readings['sample'].unique())}. Make the names agree."
        )
    record.note("Samples that are not in the design are left out.", readings["sample"][~known].unique())
    readings = readings[known].reset_index(drop=True)
    if "plate" in rows:  # physical plates, which make up samples
        rows = _without_plate_batches(rows, nuisance).set_index("sample")
        rows["sample"] = sample_names(rows, nuisance)
        readings = readings.assign(**{name: readings["written"].map(rows[name]) for name in ("plate", "sample")})
        rows = rows.drop(columns="plate").drop_duplicates(ignore_index=True)
    if (twice := rows["sample"].duplicated()).any():
        raise InputError(
            f"{sheet.source}: sample {rows['sample'][twice].iloc[0]!r} has more than one treatment, level or offset. "
            "Give each sample one."
        )
    readings["plate"] = each(plate_name, readings["plate"])
    _check_unique(readings)
    lacking = readings.groupby(["sample", "plate"]).size().unstack().isna().stack()
    record.note(
        "Plates that other samples have are missing.",
        (f"plate {plate} of sample {sample}" for sample, plate in lacking.index[lacking]),
    )
    return readings, Sheet(sheet.source, rows)


def _without_plate_batches(rows: pd.DataFrame, nuisance: Sequence[str]) -> pd.DataFrame:
    """A batch that holds all replicates of its plates, as cellHTS2's do, goes out with those plates' levels."""
    replicates = [name for name in FACTORS if name in rows and name != "batch"]
    if "batch" in map(word, nuisance) or not replicates or not {"batch", "plate"} <= set(rows):
        return rows
    return rows.drop(columns="batch") if rows.groupby("plate")["batch"].nunique().max() == 1 else rows


def _check_unique(readings: pd.DataFrame) -> None:
    key = ["sample", "plate", "well"]
    if (twice := readings.duplicated(key)).any():
        second = readings[twice].iloc[0]
        first = readings[(readings[key] == second[key]).all(axis=1)].iloc[0]
        raise InputError(
            f"{describe(second)}: this well is given twice, first in {first['source']}, row {first['row']}. "
            "Remove one, or tell their plates or samples apart."
        )


def _check_count(count: int, source: str) -> None:
    if count > MAX_READINGS:
        raise InputError(f"{source} is past the limit of {MAX_READINGS:,} readings. Split the screen.")


def _rows(table: Table) -> pd.DataFrame:
    columns = {name: values for name, values in table.columns.items() if name != "column"}
    return pd.DataFrame(columns | {"source": table.source, "row": table.rows, "well": wells_in(table)})


def _grid_rows(grid: Grid, values: np.ndarray) -> pd.DataFrame:
    wells = well_numbers(grid.wells, lambda index: f"{grid.place}, row {grid.rows[index]}")
    return pd.DataFrame({"source": grid.place, "row": grid.rows, "well": wells, "value": values})
