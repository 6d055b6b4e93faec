"""The one reading of a sample sheet, for `count`, `lfc` and `contrast`: what each sample is, and where it started."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from torchdemeter.assays.sample_groups import (
    PLASMID,
    Sample,
    find_factors,
    grouped,
    most_alike,
    read_times,
    with_labels,
    with_references,
)
from torchdemeter.errors import InputError
from torchdemeter.io.names import plain, word
from torchdemeter.io.problems import Problems
from torchdemeter.io.records import Record, some
from torchdemeter.io.schemas import Column, TableFormat
from torchdemeter.io.tables import Source, Table, read_table

MAX_SAMPLES, MAX_COLUMNS = 19_000, 500


SAMPLE_SHEET = TableFormat(
    "sample_sheet",
    "One row for each sequenced sample, or for each of its lanes. A design formula may use any further column.",
    (
        Column(
            "sample",
            "text",
            "The sample's column in the count table.",
            aliases=("sample name", "sample id", "sequence id"),
        ),
        Column(
            "cell_line",
            "text",
            "Blank for plasmid.",
            required=False,
            aliases=("line", "CCLE name", "CCLE ID", "cell line name", "cell type"),
        ),
        Column(
            "batch", "text", "Samples of one library and one sequencing batch.", required=False, aliases=("pDNA batch",)
        ),
        Column("replicate", "text", "Samples with the same label are paired.", required=False, aliases=("rep",)),
        Column("condition", "text", "Such as plasmid, day0, vehicle or drug.", required=False, aliases=("treatment",)),
        Column(
            "time",
            "text",
            "A number, such as 14, day14 or 48h. Time 0 is the start.",
            required=False,
            aliases=("time point", "day", "days"),
        ),
        Column(
            "reference",
            "text",
            "What the sample is compared with: samples, separated by semicolons, or a condition.",
            required=False,
            aliases=("references", "reference sample"),
        ),
        Column(
            "fastq",
            "text",
            "Files or patterns, separated by semicolons, and relative to the sheet.",
            required=False,
            aliases=("fastqs", "fastq file", "fastq files", "fastq_1"),
        ),
        Column(
            "barcode",
            "text",
            "Bases inside the read that name the sample; several are separated by semicolons.",
            required=False,
            aliases=("barcodes", "sample barcode"),
        ),
        Column("exclude", "flag", "Yes to leave the row out.", required=False, aliases=("excluded",)),
    ),
    keeps_others=True,
    max_columns=MAX_COLUMNS,
)
DESCRIBING = ("cell_line", "batch", "replicate", "condition", "reference")
_NOT_GIVEN = ("NA", "N/A", "#N/A", "n/a", "NaN")  # as R, pandas and spreadsheets write a blank
_NO_LINE = ("-", "none", "plasmid", "pdna")
_NO_REFERENCE = ("-", "none")  # unless a sample or a condition has that name


@dataclass(frozen=True, eq=False)
class SampleSheet:
    """Samples of one cell line, label and batch are replicates."""

    source: str
    folder: Path  # where relative FASTQ paths start
    samples: tuple[Sample, ...]  # in the sheet's order, without the excluded
    excluded: tuple[Sample, ...]
    implied: bool = False  # whether the references follow from the conditions, since the sheet names none

    @cached_property
    def named(self) -> dict[str, Sample]:
        return {sample.name: sample for sample in self.samples}

    def references(self, sample: Sample, *, any_batch: bool = False) -> tuple[Sample, ...]:
        """The samples that a sample's `reference` stands for: none if it is blank, or if they are all excluded.

        A name is a sample's, or else a condition's. A condition stands for its samples in the same batch and cell
        line, or else for those of the batch that have no cell line, or else for those with no batch, or last for those
        of `any_batch`. Of these, all that share the sample's factors and time are returned, or all if none does.
        Raises InputError for a name that stands for nothing.
        """
        found: dict[str, Sample] = {}
        for name in [sample.reference] if sample.reference in self._names else _parts(sample.reference):
            standing = self._standing_for(name, sample, any_batch)
            found |= {other.name: other for other in standing if other.name in self.named}
        if sample.name in found:  # a filled-down column: day 0 is the reference of day 0
            return ()
        return tuple(found.values())

    def _standing_for(self, name: str, sample: Sample, any_batch: bool) -> list[Sample]:
        if name in self._every and not self.implied:
            return [self._every[name]]
        for batch in (sample.batch, "", *[None] * any_batch):
            for line in (sample.cell_line, ""):
                if group := self._groups.get((name, batch, line)):
                    return most_alike(group, sample)
        if name.casefold() in _NO_REFERENCE and name not in self._names:
            return []
        raise InputError(
            f"{sample.place}: the reference {name!r} of {sample.name!r} is neither a sample nor a condition of its "
            f"batch and cell line. The samples are {some(self._every)}. Correct it, or add the reference's row."
        )

    @cached_property
    def _every(self) -> dict[str, Sample]:
        return {sample.name: sample for sample in (*self.samples, *self.excluded)}

    @cached_property
    def _names(self) -> set[str]:
        return {name for each in self._every.values() for name in (each.name, each.condition, each.label)} - {""}

    @cached_property
    def _groups(self) -> dict[tuple[str, str | None, str], list[Sample]]:
        groups: dict[tuple[str, str | None, str], list[Sample]] = {}
        for sample in self._every.values():
            for name in {sample.condition, sample.label}:
                for batch in (sample.batch, None):
                    groups.setdefault((name, batch, sample.cell_line), []).append(sample)
        return groups


def read_sample_sheet(source: Source, record: Record | None = None, problems: Problems | None = None) -> SampleSheet:
    """Read a sheet from a file or a DataFrame. Rows of one sample are its lanes.

    Faulty rows are refused all at once, or added to `problems` if the caller has more to check.
    """
    record = record or Record()
    table = _from_replicate_map(read_table(source, SAMPLE_SHEET), record)
    table, times = _with_times(table)
    found = Problems() if problems is None else problems
    kept: dict[str, Sample] = {}
    excluded: dict[str, Sample] = {}
    for row in range(len(table.rows)):
        sample = _sample(table, row, times[row])
        if "exclude" in table.columns and table.columns["exclude"][row]:
            excluded.setdefault(sample.name, sample)
        elif not sample.name:
            found.append(f"{sample.place} has no sample name. Fill it in, or remove the row.")
        elif (first := kept.setdefault(sample.name, sample)) is not sample:
            with found.gathering():
                kept[sample.name] = _with_lane(first, sample)
    if not kept or len(kept) > MAX_SAMPLES:
        found.append(f"{table.source} has {len(kept):,} samples that are not excluded. Give 1 to {MAX_SAMPLES:,}.")
        found.refuse()
    factors, varying = find_factors(kept.values())
    left_out = [sample for name, sample in excluded.items() if name and name not in kept]
    every = with_labels(list(kept.values()), left_out, factors)
    samples = every[: len(kept)]
    found += _respellings(samples)
    found += _untimed(samples)
    if problems is None:
        found.refuse()
    record.read(table.source, "sample_sheet", table.sha256)
    record.note(f"Samples that differ in these columns of {table.source} are not replicates.", factors)
    record.note(f"Replicates differ in these columns of {table.source}, which only a design formula uses.", varying)
    idle = [name for name in table.others if name not in (*factors, *varying)]
    record.note(f"Columns of {table.source} that a sample sheet does not have are ignored.", idle)
    record.note(f"Samples that {table.source} excludes are left out.", [sample.name for sample in left_out])
    implied = not any(sample.reference for sample in samples)
    if implied:
        samples = with_references(samples)
        references = dict.fromkeys(sample.reference for sample in samples if sample.reference)
        record.note(f"{table.source} names no references, so its starting condition is the reference.", references)
    folder = Path() if isinstance(source, pd.DataFrame) else Path(source).parent
    return SampleSheet(table.source, folder, tuple(samples), tuple(every[len(kept) :]), implied)


def _from_replicate_map(table: Table, record: Record) -> Table:
    """In JACKS' map, `Replicate` names the count table's column, `Sample` its group, and `Control` its reference."""
    columns = table.columns
    if not {"sample", "replicate"} <= columns.keys() <= {"sample", "replicate", "batch", "exclude"}:
        return table
    names, groups = columns["replicate"], columns["sample"]
    control = next((name for name in table.others if word(name) in ("control", "ctrl")), "")
    plain = len(set(groups)) == len(groups) and table.others.keys() - {control}
    if plain or len(set(names) - {""}) < len(names) or all(name.isdigit() for name in names):
        return table
    record.note(f"{table.source} is read as JACKS' replicate map, with each replicate a column of counts.", names)
    columns = {name: cells for name, cells in columns.items() if name != "replicate"}
    columns |= {"sample": names, "condition": groups} | ({"reference": table.others[control]} if control else {})
    return replace(table, columns=columns, others={name: it for name, it in table.others.items() if name != control})


def _with_times(table: Table) -> tuple[Table, list[float | None]]:
    """Times that are words, such as early and late, become a further column."""
    cells = table.columns.get("time", [""] * len(table.rows))
    times = read_times(["" if cell in (*_NOT_GIVEN, "-") or PLASMID.fullmatch(cell) else cell for cell in cells])
    if times is None:
        return replace(table, others=table.others | {"time": table.columns["time"]}), [None] * len(cells)
    return table, times


def _sample(table: Table, row: int, time: float | None) -> Sample:
    def cleaned(text: str) -> str:
        return "" if text in _NOT_GIVEN else re.sub(r"^(\d+)\.0$", r"\1", text)  # pandas' 1.0, beside a blank

    cells = {
        name: cleaned(table.columns[name][row]) if name in table.columns else ""
        for name in (*DESCRIBING, "fastq", "barcode")
    }
    if PLASMID.fullmatch(cells["cell_line"]):  # as Chronos marks it
        cells["condition"] = cells["condition"] or cells["cell_line"]
    if cells["cell_line"].casefold() in _NO_LINE:
        cells["cell_line"] = ""
    place = table.place(row)
    return Sample(
        table.columns["sample"][row],
        place,
        fastq=tuple((name, place) for name in _parts(cells["fastq"])),
        barcodes=tuple((bases.upper(), place) for bases in _parts(cells["barcode"])),
        others=tuple((name, cleaned(column[row])) for name, column in table.others.items()),
        time=0.0 if time is not None and PLASMID.fullmatch(cells["condition"]) else time,
        cell_line=cells["cell_line"],
        batch=cells["batch"],
        replicate=cells["replicate"],
        condition=cells["condition"],
        reference=cells["reference"],
    )


def _respellings(samples: Collection[Sample]) -> Iterator[str]:
    """A slip in a label would silently split a screen or a batch in two."""
    first: dict[tuple[str, str], tuple[str, Sample]] = {}
    for sample in samples:
        for column, label in (*((name, getattr(sample, name)) for name in DESCRIBING[:-1]), *sample.factors):
            earlier, other = first.setdefault((column, plain(label)), (label, sample))
            if earlier != label:
                yield (
                    f"{sample.place}: the {column} {label!r} is nearly the {earlier!r} of {other.place}. "
                    "Spell them alike, or make them differ by more than case."
                )


def _untimed(samples: Collection[Sample]) -> Iterator[str]:
    for group in grouped(samples, lambda each: (each.cell_line, each.condition)).values():
        if any(sample.time for sample in group):
            for sample in group:
                if sample.time is None:
                    yield f"{sample.place}: {sample.name!r} has no time, and others of its condition do. Fill it in."


def _with_lane(first: Sample, lane: Sample) -> Sample:
    differing = [name for name in (*DESCRIBING, "time") if getattr(lane, name) not in ("", None, getattr(first, name))]
    if differing or not (lane.fastq or lane.barcodes):
        cause = f"with another {differing[0]}" if differing else "with no further FASTQ file"
        raise InputError(
            f"{lane.place}: the sample {lane.name!r} is repeated from {first.place} {cause}. "
            "Give each sample its own name; only its lanes may share one."
        )
    return replace(first, fastq=first.fastq + lane.fastq, barcodes=first.barcodes + lane.barcodes)


def _parts(cell: str) -> list[str]:
    return [part.strip() for part in re.split("[;,]", cell) if part.strip()]
