"""An arrayed screen, read from whichever files describe it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from torchdemeter.assays.arrayed import maps, readings
from torchdemeter.assays.arrayed.design import Design, Sheet, make_design, read_sheet
from torchdemeter.assays.arrayed.formats import FACTORS, LONG, MATRIX, PLATE_LIST
from torchdemeter.assays.arrayed.normalisation import Method, normalise, plate_quality
from torchdemeter.assays.arrayed.plate_readers import Exports
from torchdemeter.assays.arrayed.wells import NAMES, describe
from torchdemeter.errors import InputError
from torchdemeter.io.grids import header_of, read_grids
from torchdemeter.io.records import Record, some
from torchdemeter.io.tables import Source
from torchdemeter.library.controls import ZeroChoice

MAX_REAGENTS = 500_000
MAX_VALUE = 1e15
_WILD = 1000  # median deviations from the median; the most lethal wells of a quiet screen lie 100 away
_FAR = "is far from all other values. If it stands for a missing one, leave it blank; for raw values, give --log."
_BELOW_BLANK = 0.1  # of the median signal
_LOOKS_RAW = 50  # no log value is typically this large


@dataclass(frozen=True)
class Reading:
    """How to read a screen; see `torchdemeter.plates`."""

    map: Source | None = None
    flags: Source | None = None
    untreated: str | None = None
    nuisance: Sequence[str] = ()
    positive: Sequence[str] = ()
    negative: Sequence[str] = ()
    log: bool | None = None
    normalise: Method | None = None
    value: str | None = None
    zero: ZeroChoice | None = None


@dataclass(frozen=True, eq=False)
class Screen:
    source: str
    design: Design
    wells: pd.DataFrame  # sample, plate, well, `maps.CONTENTS`, reading, flagged, normalised and other
    quality: pd.DataFrame | None  # None for a matrix
    unit: str
    normalisation: str

    def reagents(self, column: str = "normalised") -> tuple[pd.DataFrame, np.ndarray]:
        """The reagents' labels, and their values [reagents, samples]. Wells of one reagent in a sample are averaged."""
        return self._by_sample(self.wells[self.wells["role"] == "sample"], ["reagent"], column)

    def controls(self) -> tuple[pd.DataFrame, np.ndarray]:
        """The same for control wells, one row for each plate and well."""
        return self._by_sample(self.wells[~self.wells["role"].isin(["sample", "empty"])], ["reagent", "plate", "well"])

    def with_wells_as_replicates(self) -> "Screen":
        """If most reagents have several wells in a sample, make a sample of each."""
        wells = self.wells
        repeat = wells.groupby(["sample", "reagent"]).cumcount()
        counts = (repeat + 1)[wells["role"] == "sample"].groupby(wells["reagent"]).max()
        if (times := min(int(counts.median()), 8)) < 2:
            return self
        samples = wells["sample"] + " #" + (repeat % times + 1).astype(str)
        return replace(self, design=self.design.repeated(times), wells=wells.assign(sample=samples))

    def _by_sample(
        self, wells: pd.DataFrame, key: list[str], column: str = "normalised"
    ) -> tuple[pd.DataFrame, np.ndarray]:
        row, width = wells.groupby(key, sort=False).ngroup().to_numpy(), len(self.design.samples)
        labels = wells[[*maps.CONTENTS, "plate", "well"]].iloc[np.unique(row, return_index=True)[1]]
        cell = row * width + pd.Index(self.design.samples).get_indexer(wells["sample"])
        means = wells[column].groupby(cell).mean().reindex(range(len(labels) * width))
        return labels.reset_index(drop=True), means.to_numpy(float).reshape(-1, width)


def read_screen(table: Source, design: Source | None, how: Reading, default: Method, record: Record) -> Screen:
    """`default` is the normalisation of raw wells, unless `how` names one."""
    for name, source in ("table", table), ("design", design), ("map", how.map), ("flags", how.flags):
        if not isinstance(source, str | os.PathLike | pd.DataFrame) and (source is not None or name == "table"):
            raise InputError(f"The {name} must be a path or a DataFrame, not {type(source).__name__}.")
    sheet = None if design is None else read_sheet(design, how.nuisance, record)
    path = None if isinstance(table, pd.DataFrame) else Path(table)
    if path and path.is_dir():
        if not (path := _beside(path, "platelist*")):
            raise InputError(f"{table} is a folder without a Platelist.txt. Give the file of readings.")
        table = path
    found, others = header_of(table, replace(LONG, columns=(*LONG.columns, PLATE_LIST.columns[0])))
    has_wells = "well" in found or {"row", "column"} <= found
    by_column = (
        sheet is not None and sheet.rows["sample"].str.casefold().isin([name.casefold() for name in others]).any()
    )
    exports = Exports(how.value)
    configuration, flags = None, [] if how.flags is None else [how.flags]
    if path and {"filename", "plate"} <= found and not has_wells:
        rows = readings.read_listed(path, sheet, how.nuisance, exports, record)
        configuration = _beside(path.parent, "plateconf*")
        flags += filter(None, [_beside(path.parent, "screenlog*")])
        if how.map is None:
            how = replace(how, map=_beside(path.parent, "geneids*") or _beside(path.parent, "annotation*"))
    elif has_wells and not by_column and (how.value or found & {"value", "sample", "treatment", *FACTORS}):
        rows = readings.read_long(table, sheet, how.nuisance, exports, record)
    elif sheet is None:
        raise InputError(f"{path or 'The table'} needs a design, which says what its samples are. Give --design.")
    elif has_wells:
        _refuse_value(how, path)
        rows = readings.read_wide(table, sheet, record, has_well="well" in found)
    elif path and (grids := read_grids(path)) and not sheet.rows["sample"].isin(grids[0].wells).all():
        rows = readings.titled_grids(path, grids, sheet, exports, record)
    else:
        _refuse_value(how, path)
        return _read_matrix(table, sheet, how, record)

    name = str(path or "the table")
    exports.note(record)
    rows, sheet = readings.assign_samples(rows, sheet, how.nuisance, record)
    if how.map is not None:
        rows = maps.apply_map(rows, how.map, record)
    if configuration:
        rows = maps.apply_configuration(rows, configuration, record)
    rows = maps.name_wells(rows, how.positive, how.negative, record)
    rows = rows.assign(flagged=maps.flagged_wells(rows, flags, record), reading=rows["value"])
    rows["value"] = rows["value"].where(~rows["flagged"] & (rows["role"] != "empty"))
    log, method = how.log is not False, how.normalise or default
    if (wrong := _is_unfit(rows["value"].to_numpy(), log)).any():
        first = rows[wrong].iloc[0]
        raise InputError(f"{describe(first)}: {_complaint(first['value'])}")
    if not log and (wild := _is_wild(rows["value"].to_numpy())).any():
        raise InputError(f"{describe(rows[wild].iloc[0])}: {rows['value'][wild].iloc[0]:g} {_FAR}")
    checked = make_design(sheet, how.nuisance, how.untreated)
    _check_reagents(rows, name if how.map is None else f"{name}, with its map,")
    if log:
        rows["value"] = _logged(rows["value"].where(~_on_dark_plates(rows, record)).to_numpy(), record)
    rows["treated"] = rows["sample"].isin(checked.samples[checked.treated])
    rows = rows.join(normalise(rows, method, how.zero, record))
    unit = "B-score" if method == "bscore" else "log2" if log else "the table's units"
    return Screen(name, checked, rows.assign(well=NAMES[rows["well"]]), plate_quality(rows), unit, method)


def _refuse_value(how: Reading, path: Path | None) -> None:
    if how.value is not None:
        raise InputError(f"{path or 'The table'} has a column for each sample, so --value cannot apply. Leave it out.")


def _read_matrix(source: Source, sheet: Sheet, how: Reading, record: Record) -> Screen:
    table = readings.read_by_sample(source, MATRIX, sheet, record)
    if how.map is not None or how.flags is not None or how.normalise not in (None, "none"):
        raise InputError(
            f"{table.source} has no column 'well', so --map, --flags and --normalise cannot apply. "
            "Add it, or leave them out."
        )
    if (wrong := _is_unfit(table.cells, bool(how.log))).any():
        column, row = np.argwhere(wrong)[0]
        raise InputError(f"{table.place(row, column)}: {_complaint(table.cells[column, row])}")
    known = table.cells[~np.isnan(table.cells)]
    if how.log is None and len(known) and known.min() >= 0 and np.median(known) > _LOOKS_RAW:
        raise InputError(
            f"{table.source} has no wells, and its values do not look like logarithms. "
            "Give --log to take them, or --no-log."
        )
    if not how.log and (wild := _is_wild(table.cells)).any():
        column, row = np.argwhere(wild)[0]
        raise InputError(f"{table.place(row, column)}: {table.cells[column, row]:g} {_FAR}")
    rows = maps.name_wells(pd.DataFrame(table.columns), how.positive, how.negative, record)
    if (blank := (rows["reagent"] == "") & ~np.isnan(table.cells).all(0)).any():
        raise InputError(f"{table.place(blank.argmax())} has values but no reagent. Name it, or remove the row.")
    if (twice := rows["reagent"].duplicated() & (rows["role"] == "sample")).any():
        raise InputError(
            f"{table.place(twice.argmax())}: {rows['reagent'][twice.argmax()]!r} is given twice. "
            "Give each reagent one row."
        )
    rows = rows.assign(plate="", well=np.where(rows["role"] == "sample", "", [f"row {row}" for row in table.rows]))
    _check_reagents(rows, table.source)
    columns = zip(table.cell_names, table.cells, _logged(table.cells, record) if how.log else table.cells, strict=True)
    wells = pd.concat(
        [
            rows.assign(sample=name, reading=raw, flagged=False, normalised=values, other=values)
            for name, raw, values in columns
        ],
        ignore_index=True,
    )
    design = make_design(sheet, how.nuisance, how.untreated)
    return Screen(table.source, design, wells, None, "log2" if how.log else "the table's units", "none")


def check_samples(screen: Screen, values: np.ndarray, fewest: int) -> None:
    """Refuse a sample that cannot be a measurement, if it has `fewest` of the `values` [reagents, samples]."""
    seen: dict[bytes, str] = {}
    for name, column in zip(screen.design.samples, values.T, strict=True):
        present = column[~np.isnan(column)]
        if len(present) < fewest:
            continue
        if np.ptp(present) < 1e-12:
            raise InputError(
                f"{screen.source}: all reagents have the same value in sample {name!r}. Remove the sample."
            )
        if (first := seen.setdefault(np.round(column - present[0], 10).tobytes(), name)) != name:
            raise InputError(
                f"{screen.source}: samples {first!r} and {name!r} have the same values, which would pass for a "
                "noiseless replicate. Correct or remove one."
            )


def _check_reagents(rows: pd.DataFrame, source: str) -> None:
    count = rows["reagent"][rows["role"] == "sample"].nunique()
    if not count:
        cause = "their ids are blank" if (rows["role"] == "empty").mean() > 0.5 else "their roles are those of controls"
        raise InputError(
            f"{source} has no wells of reagents, since {cause}. Give them an id, and the role 'sample' or none."
        )
    if count > MAX_REAGENTS:
        raise InputError(f"{source} has {count:,} reagents, and the limit is {MAX_REAGENTS:,}. Split the screen.")


def _is_unfit(values: np.ndarray, log: bool) -> np.ndarray:
    """A blank's subtraction can leave a dead well a little below 0, but no further."""
    positive = values[values > 0]
    lowest = -_BELOW_BLANK * np.median(positive) if len(positive) else np.inf
    return (np.abs(values) > MAX_VALUE) | (log & (values < lowest))


def _logged(values: np.ndarray, record: Record) -> np.ndarray:
    """No signal is a measurement, and counts as less than any other."""
    positive = values[values > 0]
    floor = min(positive.min() / 2, np.median(positive) / 1000) if len(positive) else 1.0
    if count := int((values <= 0).sum()):
        record.note("Readings of 0 or just below count as this signal, for their logarithm.", [f"{floor:.3g}"], count)
    return np.log2(np.maximum(values, floor))


def _on_dark_plates(rows: pd.DataFrame, record: Record) -> pd.Series:
    """Without a signal in most reagent wells or in most negative ones, a plate has no level to be normalised to."""
    plate = rows.groupby(["sample", "plate"], sort=False).ngroup()
    medians = [rows["value"].where(rows["role"] == role).groupby(plate).median() for role in ("sample", "negative")]
    dark = plate.map(np.fmax(*medians) <= 0)
    names = ("plate " + rows["plate"][dark] + " of sample " + rows["sample"][dark]).unique()
    record.note("Plates whose reagents and negative controls mostly have no signal are left out.", names)
    return dark


def _is_wild(values: np.ndarray) -> np.ndarray:
    """Codes such as -9999, and slips of the decimal point."""
    if not len(distinct := np.unique(values[~np.isnan(values)])):
        return np.zeros(values.shape, bool)
    middle = np.median(distinct)
    return np.abs(values - middle) > _WILD * np.median(np.abs(distinct - middle))


def _complaint(value: float) -> str:
    if abs(value) > MAX_VALUE:
        return f"{value:g} is too large for a reading. Correct it, or leave it blank."
    return f"{value:g} has no logarithm. Flag it or leave it blank, or give --no-log if the values are logarithms."


def _beside(folder: Path, pattern: str) -> Path | None:
    """One of cellHTS2's files, by its usual name in any case."""
    found = sorted(path for path in folder.iterdir() if Path(path.name.lower()).match(f"{pattern}.[tc][xs][tv]"))
    if len(found) > 1:
        raise InputError(f"{folder} has {some(path.name for path in found)}. Keep only the one to use there.")
    return found[0] if found else None
