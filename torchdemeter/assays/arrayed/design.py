"""The design: each sample's condition and nuisance factors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from torchdemeter.assays.arrayed.formats import DESIGN, FACTORS
from torchdemeter.errors import InputError
from torchdemeter.io.names import word
from torchdemeter.io.records import Record, some
from torchdemeter.io.schemas import Column, TableFormat
from torchdemeter.io.tables import Source, Table, read_table

MAX_SAMPLES = 96
MAX_CONDITIONS = 24  # a column with more distinct values is some measure, or a label of wells
_UNTREATED = {
    "untreated",
    "notreatment",
    "control",
    "ctrl",
    "vehicle",
    "dmso",
    "mock",
    "none",
    "no",
    "false",
    "0",
    "wt",
    "wildtype",
    "parental",
    "nodrug",
}
_TREATED = {"treated", "treatment", "drug", "ko", "knockout", "mutant"}
_REMARKS = {"note", "notes", "comment", "comments", "description", "date"}


@dataclass(frozen=True, eq=False)
class Design:
    source: str
    samples: np.ndarray
    treated: np.ndarray  # all False with one condition
    conditions: tuple[str, ...]  # the labels of the untreated and the treated samples; empty with one condition
    factors: dict[str, np.ndarray]  # each sample's level
    offsets: np.ndarray | None

    def repeated(self, times: int) -> "Design":
        """With `times` samples in place of each, for wells that serve as replicates."""
        index = np.repeat(np.arange(len(self.samples)), times)
        samples = np.array([f"{name} #{i + 1}" for name in self.samples for i in range(times)], object)
        factors = {name: levels[index] for name, levels in self.factors.items()}
        offsets = None if self.offsets is None else self.offsets[index]
        return Design(self.source, samples, self.treated[index], self.conditions, factors, offsets)


@dataclass(frozen=True, eq=False)
class Sheet:
    """A design as it was written, with a row for each sample or each physical plate."""

    source: str
    rows: pd.DataFrame


def with_factors(layout: TableFormat, nuisance: Sequence[str]) -> TableFormat:
    """The format, with a column for each further nuisance factor."""
    taken = {word(name) for column in layout.columns for name in (column.name, *column.aliases)}
    extra = (Column(name, "text", "", required=False) for name in nuisance if word(name) not in taken)
    return replace(layout, columns=(*layout.columns, *extra))


def check_one_condition(table: Table) -> None:
    """A table without a treatment column has one condition, unless some other column may hold the conditions."""
    if table.columns.keys() & {"treatment", "channel"}:
        return
    others = {name: cells for name, cells in table.others.items() if word(name) not in _REMARKS}
    if unknown := [name for name, cells in others.items() if 1 < len(set(cells)) <= MAX_CONDITIONS]:
        raise InputError(
            f"{table.source} has no column 'treatment', but has {some(unknown)}. Name the column of conditions "
            "'treatment'; for a screen with one condition, add that column with one value throughout."
        )


def read_sheet(source: Source, nuisance: Sequence[str], record: Record) -> Sheet:
    table = read_table(source, with_factors(DESIGN, nuisance), name="the design")
    record.read(table.source, "design", table.sha256)
    check_one_condition(table)
    unused = [name for name in table.others if word(name) not in _REMARKS]
    record.note(f"Columns of {table.source} are not used; --nuisance names further factors.", unused)
    rows = pd.DataFrame(table.columns)
    for name, column in table.columns.items():
        blank = ~np.isfinite(column) if name == "offset" else column == ""
        if blank.all() and name != "sample":
            del rows[name]
        elif blank.any():
            raise InputError(f"{table.place(blank.argmax())}: the {name} is missing. Fill it in.")
    if "treatment" not in rows:
        record.note("No treatment is given, so all samples are taken for one condition.", [table.source])
    if (twice := rows["sample"].duplicated()).any():
        index = twice.argmax()
        raise InputError(f"{table.place(index)}: sample {rows['sample'][index]!r} is given twice. Give each one row.")
    return Sheet(table.source, rows)


def sample_names(rows: pd.DataFrame, nuisance: Sequence[str]) -> np.ndarray:
    """Name each row after its condition and levels."""
    parts = [rows[name].to_numpy(object) for name in dict.fromkeys(("treatment", *FACTORS, *nuisance)) if name in rows]
    names = parts[0] if parts else np.full(len(rows), "1", object)
    for part in parts[1:]:
        names = names + " " + part
    return names


def make_design(sheet: Sheet, nuisance: Sequence[str], untreated: str | None) -> Design:
    """Check a sheet that has one row for each sample."""
    rows, source = sheet.rows, sheet.source
    if len(rows) > MAX_SAMPLES:
        raise InputError(
            f"{source} has {len(rows):,} samples, and the limit is {MAX_SAMPLES}. A sample is one copy of the whole "
            "library; if these are single plates, add a 'plate' column that names each one's plate in the map."
        )
    if missing := [name for name in nuisance if name not in rows and name.lower() not in rows]:
        raise InputError(f"{source} has no column {some(missing)}, which --nuisance names. Add it, or leave it out.")
    labels = rows["treatment"].to_numpy(object) if "treatment" in rows else np.full(len(rows), "", object)
    conditions = _conditions(list(dict.fromkeys(labels)), untreated, source)
    treated = labels == conditions[1] if conditions else np.zeros(len(rows), bool)
    factors: dict[str, np.ndarray] = {}
    for name in (name for name in dict.fromkeys((*FACTORS, *nuisance)) if name in rows):
        codes, levels = pd.factorize(rows[name])
        repeats = any(np.array_equal(codes, pd.factorize(other)[0]) for other in factors.values())
        if repeats or len(levels) in (1, len(rows)):  # it adds nothing to the intercept, the noise or another factor
            continue
        if conditions and not set(codes[treated]) & set(codes[~treated]):
            raise InputError(
                f"{source}: the treatment's effect cannot be estimated, since no {name} has both {conditions[0]!r} and "
                f"{conditions[1]!r} samples. Correct the column {name!r}, or remove it if it has no effect."
            )
        factors[name] = rows[name].to_numpy(object)
    offsets = rows["offset"].to_numpy(float) if "offset" in rows else None
    return Design(source, rows["sample"].to_numpy(object), treated, conditions, factors, offsets)


def _conditions(labels: list[str], untreated: str | None, source: str) -> tuple[str, ...]:
    if len(labels) > 2:
        raise InputError(
            f"{source} has {len(labels)} conditions: {some(labels)}. Give a design that lists the samples of two."
        )
    if untreated is not None and (untreated not in labels or len(labels) == 1):
        raise InputError(
            f"--untreated is {untreated!r}, and the conditions in {source} are {some(labels)}. Name one of two."
        )
    if len(labels) == 1:
        return ()
    leaning = [
        label == untreated if untreated else (word(label) in _UNTREATED) - (word(label) in _TREATED) for label in labels
    ]
    if leaning[0] == leaning[1]:
        raise InputError(f"{source} has the conditions {some(labels)}. Say which is the reference with --untreated.")
    return tuple(labels if leaning[0] > leaning[1] else labels[::-1])
