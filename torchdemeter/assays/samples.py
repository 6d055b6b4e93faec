"""The one sample sheet of `count`, `lfc` and `contrast`."""

import re
import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from torchdemeter.errors import InputError
from torchdemeter.io.problems import Problems
from torchdemeter.io.records import Record, some
from torchdemeter.io.schemas import Column, TableFormat
from torchdemeter.io.tables import Source, Table, read_table

MAX_SAMPLES = 19_000
# Conditions that are a starting point by their name.
PLASMID = re.compile(r"plasmid|pdna", re.IGNORECASE)
DAY_ZERO = re.compile(r"(day|d|t|time)[ _-]?0+", re.IGNORECASE)

SAMPLE_SHEET = TableFormat(
    "sample_sheet",
    "One row for each sequenced sample, or for each of its lanes.",
    (
        Column("sample", "text", "The sample's column in the count table.", aliases=("sample name", "sample id")),
        Column("cell_line", "text", "Blank for plasmid.", required=False, aliases=("line", "CCLE name", "CCLE ID")),
        Column("batch", "text", "Samples of one library and one sequencing batch.", required=False),
        Column("replicate", "text", "Samples with the same label are paired.", required=False, aliases=("rep",)),
        Column("condition", "text", "Such as plasmid, day0, vehicle or drug.", required=False, aliases=("treatment",)),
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
        Column("exclude", "flag", "Yes to leave the row out.", required=False, aliases=("excluded",)),
    ),
)
_DESCRIBING = ("cell_line", "batch", "replicate", "condition", "reference")
_NOT_GIVEN = ("NA", "N/A", "#N/A")  # as R and spreadsheets write a blank
_NO_LINE = ("-", "none", "plasmid", "pdna")
_NO_REFERENCE = ("-", "none")  # unless a sample or a condition has that name


@dataclass(frozen=True)
class Sample:
    """Text that the sheet does not give is ""."""

    name: str
    place: str  # its first row, for a message
    cell_line: str
    batch: str
    replicate: str
    condition: str
    reference: str  # as written; see SampleSheet.references
    fastq: tuple[tuple[str, str], ...]  # of all its rows: each file or pattern, with its row's place


@dataclass(frozen=True, eq=False)
class SampleSheet:
    source: str
    folder: Path  # where relative FASTQ paths start
    samples: tuple[Sample, ...]  # in the sheet's order, without the excluded
    excluded: tuple[Sample, ...]

    @cached_property
    def named(self) -> dict[str, Sample]:
        return {sample.name: sample for sample in self.samples}

    def references(self, sample: Sample) -> tuple[Sample, ...]:
        """The samples that a sample's `reference` stands for: none if it is blank, or if they are all excluded.

        A name is a sample's, or else a condition's. A condition stands for its samples in the same batch and cell
        line, or else for those of the batch that have no cell line, or else for those with no batch. All its
        replicates are returned. Raises InputError for a name that stands for nothing.
        """
        found: dict[str, Sample] = {}
        for name in [sample.reference] if sample.reference in self._every else _parts(sample.reference):
            found |= {other.name: other for other in self._standing_for(name, sample) if other.name in self.named}
        if sample.name in found:  # a filled-down column: day 0 is the reference of day 0
            return ()
        return tuple(found.values())

    def _standing_for(self, name: str, sample: Sample) -> list[Sample]:
        if name in self._every:
            return [self._every[name]]
        for batch in (sample.batch, ""):
            for line in (sample.cell_line, ""):
                if group := self._groups.get((name, batch, line)):
                    return group
        if name.casefold() in _NO_REFERENCE and all(name != condition for condition, _, _ in self._groups):
            return []
        raise InputError(
            f"{sample.place}: the reference {name!r} of {sample.name!r} is neither a sample nor a condition of its "
            f"batch and cell line. The samples are {some(self._every)}. Correct it, or add the reference's row."
        )

    @cached_property
    def _every(self) -> dict[str, Sample]:
        return {sample.name: sample for sample in (*self.samples, *self.excluded)}

    @cached_property
    def _groups(self) -> dict[tuple[str, str, str], list[Sample]]:
        groups: dict[tuple[str, str, str], list[Sample]] = {}
        for sample in self._every.values():
            groups.setdefault((sample.condition, sample.batch, sample.cell_line), []).append(sample)
        return groups


def read_sample_sheet(source: Source, record: Record | None = None, problems: Problems | None = None) -> SampleSheet:
    """Read a sheet from a file or a DataFrame. Rows of one sample are its lanes.

    Faulty rows are refused all at once, or added to `problems` if the caller has more to check.
    """
    table = read_table(source, SAMPLE_SHEET)
    found = Problems() if problems is None else problems
    kept: dict[str, Sample] = {}
    excluded: dict[str, Sample] = {}
    for row in range(len(table.rows)):
        sample = _sample(table, row)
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
    found += _respellings(kept.values())
    if problems is None:
        found.refuse()
    left_out = tuple(sample for name, sample in excluded.items() if name and name not in kept)
    if record is not None:
        record.read(table.source, "sample_sheet", table.sha256)
        record.note(f"Columns of {table.source} that a sample sheet does not have are ignored.", table.ignored)
        record.note(f"Samples that {table.source} excludes are left out.", [sample.name for sample in left_out])
    folder = Path() if isinstance(source, pd.DataFrame) else Path(source).parent
    return SampleSheet(table.source, folder, tuple(kept.values()), left_out)


def _sample(table: Table, row: int) -> Sample:
    def cell(name: str) -> str:
        text = table.columns[name][row] if name in table.columns else ""
        if text in _NOT_GIVEN or (name == "cell_line" and text.casefold() in _NO_LINE):
            return ""
        return re.sub(r"^(\d+)\.0$", r"\1", text)  # pandas' 1.0, beside a blank

    place = table.place(row)
    files = tuple((name, place) for name in _parts(cell("fastq")))
    return Sample(table.columns["sample"][row], place, fastq=files, **{name: cell(name) for name in _DESCRIBING})


def _respellings(samples: Collection[Sample]) -> Iterator[str]:
    """A slip in a label would silently split a screen or a batch in two."""
    for column in ("cell_line", "batch", "replicate", "condition"):
        first: dict[str, Sample] = {}
        for sample in samples:
            label = getattr(sample, column)
            other = first.setdefault(unicodedata.normalize("NFKC", label).casefold().rstrip("."), sample)
            if (earlier := getattr(other, column)) != label:
                yield (
                    f"{sample.place}: the {column} {label!r} is nearly the {earlier!r} of {other.place}. "
                    "Spell them alike, or make them differ by more than case."
                )


def _with_lane(first: Sample, lane: Sample) -> Sample:
    differing = [name for name in _DESCRIBING if getattr(lane, name) not in ("", getattr(first, name))]
    if differing or not lane.fastq:
        cause = f"with another {differing[0]}" if differing else "with no further FASTQ file"
        raise InputError(
            f"{lane.place}: the sample {lane.name!r} is repeated from {first.place} {cause}. "
            "Give each sample its own name; only its lanes may share one."
        )
    return replace(first, fastq=first.fastq + lane.fastq)


def _parts(cell: str) -> list[str]:
    return [part.strip() for part in re.split("[;,]", cell) if part.strip()]
