"""The one reading of a sample sheet, for `count`, `lfc` and `contrast`: what each sample is, and where it started."""

import re
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import pandas as pd

from torchdemeter.errors import InputError
from torchdemeter.io.problems import Problems
from torchdemeter.io.records import Record, some
from torchdemeter.io.schemas import Column, TableFormat
from torchdemeter.io.tables import Source, Table, read_table
from torchdemeter.io.words import plain, word

MAX_SAMPLES, MAX_COLUMNS = 19_000, 500
# Conditions that say by their name what they are.
PLASMID = re.compile(r"plasmid|pdna", re.IGNORECASE)
START = re.compile(rf"(day|d|t|time)[ _-]?0+|{PLASMID.pattern}|before|start|initial|baseline|reference", re.IGNORECASE)
UNTREATED = re.compile(r"vehicle|veh|dmso|untreated|mock|control|ctrl|ctl", re.IGNORECASE)

_Key = TypeVar("_Key", bound=Hashable)


class _SheetFormat(TableFormat):
    keeps_others = True
    max_columns = MAX_COLUMNS


SAMPLE_SHEET = _SheetFormat(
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
)
DESCRIBING = ("cell_line", "batch", "replicate", "condition", "reference")
_NOT_GIVEN = ("NA", "N/A", "#N/A", "n/a", "NaN")  # as R, pandas and spreadsheets write a blank
_NO_LINE = ("-", "none", "plasmid", "pdna")
_NO_REFERENCE = ("-", "none")  # unless a sample or a condition has that name
# Further columns whose values are never replicates of each other, by their `word`.
_DOSE = re.compile(r"(dose|conc|concentration)([mμunp]?m)?")
_FACTOR = re.compile(rf"time|{_DOSE.pattern}|genotype|drug|compound|celltype|tissue|bin|fraction")
_UNIT = r"days?|d|hours?|hrs?|h|weeks?|wk|w"
_TIME = re.compile(rf"(?:({_UNIT})|time|t)?[ _]?(\d{{1,9}}(?:[.,]\d+)?) ?({_UNIT})?", re.IGNORECASE)
_DAYS = {"h": 1 / 24, "d": 1.0, "w": 7.0}


@dataclass(frozen=True)
class Sample:
    """Text that the sheet does not give is ""."""

    name: str
    place: str  # its first row, for a message
    cell_line: str
    batch: str
    replicate: str
    condition: str
    reference: str  # as written, or as the sheet implies; see SampleSheet.references
    fastq: tuple[tuple[str, str], ...]  # of all its rows: each file or pattern, with its row's place
    barcodes: tuple[tuple[str, str], ...] = ()  # likewise, in upper case; a barcode belongs to its own row's files
    others: tuple[tuple[str, str], ...] = ()  # each further column's header, with its text
    time: float | None = None  # from the column, or from a condition such as drug_d14
    treatment: str = ""  # the condition, less any time in its name
    factors: tuple[tuple[str, str], ...] = ()  # those of `others` that keep samples from being replicates
    label: str = ""  # the condition, with the factors and time that tell its samples apart
    arm: str = ""  # the label less the time

    @property
    def is_start(self) -> bool:
        return self.time == 0 or bool(START.fullmatch(self.condition))

    @property
    def is_untreated(self) -> bool:
        undosed = any(_DOSE.fullmatch(word(name)) and re.fullmatch(r"0+[.,]?0* ?\D*", it) for name, it in self.factors)
        return undosed or bool(UNTREATED.fullmatch(self.treatment))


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


def grouped(samples: Iterable[Sample], key: Callable[[Sample], _Key]) -> dict[_Key, list[Sample]]:
    groups: dict[_Key, list[Sample]] = {}
    for sample in samples:
        groups.setdefault(key(sample), []).append(sample)
    return groups


def most_alike(candidates: list[Sample], sample: Sample) -> list[Sample]:
    """Narrow the candidates by each of the sample's factors, and by its time or else time 0, where any would remain."""
    for factor in sample.factors:
        candidates = [other for other in candidates if factor in other.factors] or candidates
    for time in () if sample.time is None else (sample.time, 0):
        if (timely := [other for other in candidates if other.time == time]) and (sample not in timely or not time):
            return timely
    return candidates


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
    factors, varying = _factors(kept.values())
    left_out = [sample for name, sample in excluded.items() if name and name not in kept]
    every = _labelled(list(kept.values()), left_out, factors)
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
        samples = _with_references(samples)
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


def _read_times(cells: list[str]) -> list[float | None] | None:
    """Numbers, in days if their units differ. None if a cell that is not blank is no time."""
    parts = [_TIME.fullmatch(cell) for cell in cells]
    if any(cell and not part for cell, part in zip(cells, parts, strict=True)):
        return None
    units = [(part[1] or part[3] or "d")[0].lower() if part else "" for part in parts]
    numbers = [float(part[2].replace(",", ".")) if part else None for part in parts]
    mixed = len({unit for unit, number in zip(units, numbers, strict=True) if number}) > 1
    return [number * _DAYS[unit] if mixed and number else number for unit, number in zip(units, numbers, strict=True)]


def _with_times(table: Table) -> tuple[Table, list[float | None]]:
    """Times that are words, such as early and late, become a further column."""
    cells = table.columns.get("time", [""] * len(table.rows))
    times = _read_times(["" if cell in (*_NOT_GIVEN, "-") or PLASMID.fullmatch(cell) else cell for cell in cells])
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
        **{name: cells[name] for name in DESCRIBING},
    )


def _factors(samples: Collection[Sample]) -> tuple[list[str], list[str]]:
    """The further columns that divide would-be replicates into groups, and those in which they merely differ.

    A column divides them if its header says so, if it tells apart samples with one replicate label, or, where there
    are no such labels, if each of its values has replicates of its own.
    """
    groups = list(grouped(samples, lambda each: (each.cell_line, each.condition, each.time, each.batch)).values())
    factors, varying = [], []
    headers = [name for name, _ in next(iter(samples)).others]
    for i, name in sorted(enumerate(headers), key=lambda item: not _FACTOR.fullmatch(word(item[1]))):

        def value(sample: Sample, i: int = i) -> str:
            return sample.others[i][1]

        divided = [parts for group in groups if len(parts := list(grouped(group, value).values())) > 1]
        if not divided:
            continue
        labels = [[{each.replicate for each in part} - {""} for part in parts] for parts in divided]
        if any(map(any, labels)):
            shared = all(len(same) > 1 for same in grouped(samples, value).values() if not same[0].is_start)
            divides = shared and any(len(set().union(*parts)) < sum(map(len, parts)) for parts in labels)
        else:
            divides = all(len(part) > 1 for parts in divided for part in parts if not part[0].is_start)
        if divides or _FACTOR.fullmatch(word(name)):
            factors.append(name)
            groups = [part for group in groups for part in grouped(group, value).values()]
        else:
            varying.append(name)
    return factors, varying


def _labelled(kept: list[Sample], excluded: list[Sample], factors: list[str]) -> list[Sample]:
    """Fill in each sample's treatment, factors and label, and its time if only the conditions' names give one."""
    named = {sample.condition: _split_time(sample.condition) for sample in (*kept, *excluded)}
    times = dict(zip(named, _read_times([time for _, time in named.values()]) or (), strict=True))
    untimed = all(sample.time is None for sample in kept)
    every = [
        replace(
            sample,
            time=times[sample.condition] if untimed else sample.time,
            treatment=named[sample.condition][0],
            factors=tuple(item for item in sample.others if item[0] in factors),
        )
        for sample in (*kept, *excluded)
    ]
    differing = {
        (condition, name)
        for (condition, _), group in grouped(every[: len(kept)], lambda each: (each.condition, each.cell_line)).items()
        for name, values in _spelled(group).items()
        if len(values) > 1 or (name is None and not condition and values == {"t0"})
    }

    def labelled(sample: Sample) -> Sample:
        parts = {name: min(it) for name, it in _spelled([sample]).items() if (sample.condition, name) in differing}
        label, arm = [sample.condition, *parts.values()], [sample.treatment, *(parts[name] for name in parts if name)]
        return replace(sample, label="_".join(filter(None, label)), arm="_".join(filter(None, arm)))

    return list(map(labelled, every))


def _spelled(samples: list[Sample]) -> dict[str | None, set[str]]:
    """The samples' factors as they stand in a label, and under None their times."""
    found: dict[str | None, set[str]] = {}
    for sample in samples:
        for name, value in sample.factors:
            found.setdefault(name, set()).add(f"{word(name)}{value}" if value[:1].isdigit() else value)
        found.setdefault(None, set()).add("" if sample.time is None else f"t{sample.time:g}")
    return found


def _split_time(condition: str) -> tuple[str, str]:
    """The treatment and the time in a name such as drug_d14, `Day 7 DMSO` or 48h."""
    time = rf"(?:day|week)[ _-]?\d{{1,4}}|(?:d|t|wk)\d{{1,4}}|\d{{1,4}} ?(?:{_UNIT})"
    found = re.search(rf"(?:^|[ _-])({time})(?=$|[ _-])", condition, re.IGNORECASE)
    if not found:
        return condition, ""
    return (condition[: found.start()] + condition[found.end() :]).strip(" _"), found[1].replace("-", "")


def _with_references(samples: list[Sample]) -> list[Sample]:
    """Refer each sample to the start that is most like it. In a sheet without a start, the untreated stand in."""
    starts = [sample for sample in samples if sample.is_start]
    by_line = grouped(starts or [sample for sample in samples if sample.is_untreated], lambda each: each.cell_line)
    every = [sample for group in by_line.values() for sample in group]
    known: dict[tuple[str, str, str], str] = {}

    def reference(sample: Sample) -> str:
        if sample.is_start or (sample.is_untreated and not starts):
            return ""
        near = by_line.get(sample.cell_line) or by_line.get("") or every
        near = [other for other in near if other.batch == sample.batch] or near
        near = [other for other in near if other.treatment == sample.treatment] or near
        near = [other for other in near if not PLASMID.fullmatch(other.condition)] or near
        labels = {other.label for other in most_alike(near, sample)}
        return min(labels) if len(labels) == 1 else ""

    for key, group in grouped(samples, lambda each: (each.cell_line, each.label, each.batch)).items():
        known[key] = reference(group[0])
    return [replace(sample, reference=known[sample.cell_line, sample.label, sample.batch]) for sample in samples]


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
