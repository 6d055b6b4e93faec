"""What a sample sheet's words mean: which samples are replicates, at what time, and where each started."""

import re
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass, replace
from typing import TypeVar

from torchdemeter.io.names import word

# Conditions that say by their name what they are.
PLASMID = re.compile(r"plasmid|pdna", re.IGNORECASE)
START = re.compile(rf"(day|d|t|time)[ _-]?0+|{PLASMID.pattern}|before|start|initial|baseline|reference", re.IGNORECASE)
UNTREATED = re.compile(r"vehicle|veh|dmso|untreated|mock|control|ctrl|ctl", re.IGNORECASE)
_Key = TypeVar("_Key", bound=Hashable)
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


def read_times(cells: list[str]) -> list[float | None] | None:
    """Numbers, in days if their units differ. None if a cell that is not blank is no time."""
    parts = [_TIME.fullmatch(cell) for cell in cells]
    if any(cell and not part for cell, part in zip(cells, parts, strict=True)):
        return None
    units = [(part[1] or part[3] or "d")[0].lower() if part else "" for part in parts]
    numbers = [float(part[2].replace(",", ".")) if part else None for part in parts]
    mixed = len({unit for unit, number in zip(units, numbers, strict=True) if number}) > 1
    return [number * _DAYS[unit] if mixed and number else number for unit, number in zip(units, numbers, strict=True)]


def find_factors(samples: Collection[Sample]) -> tuple[list[str], list[str]]:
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


def with_labels(kept: list[Sample], excluded: list[Sample], factors: list[str]) -> list[Sample]:
    """Fill in each sample's treatment, factors and label, and its time if only the conditions' names give one."""
    named = {sample.condition: _split_time(sample.condition) for sample in (*kept, *excluded)}
    times = dict(zip(named, read_times([time for _, time in named.values()]) or (), strict=True))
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


def with_references(samples: list[Sample]) -> list[Sample]:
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
