"""Which samples make each screen of each batch, and what each is compared with."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from torchdemeter.assays.sample_groups import PLASMID, Sample, grouped
from torchdemeter.assays.samples import SampleSheet
from torchdemeter.assays.screens.fold_changes import FOLD_CHANGES
from torchdemeter.errors import InputError
from torchdemeter.io.headers import is_reserved
from torchdemeter.io.problems import Problems
from torchdemeter.io.records import Record

_MEND = "Name its plasmid or day-0 sample in the column 'reference', or exclude it."
_SHARE = "A reference that serves several batches has one row, with a blank batch."


@dataclass(frozen=True)
class Replicate:
    sample: Sample
    references: tuple[Sample, ...]  # none where the batch's mean day 0 stands in


@dataclass(frozen=True, eq=False)
class BatchDesign:
    name: str
    screens: dict[str, list[Replicate]]  # by the name of their column
    plasmids: list[Sample]
    starts: list[Sample]  # the references that have none themselves: plasmid and day 0
    samples: list[Sample]  # all that are used, in the sheet's order


def by_references(replicates: list[Replicate]) -> list[list[int]]:
    """The positions of replicates, grouped by the tuple of references that they share."""
    positions = defaultdict(list)
    for i, replicate in enumerate(replicates):
        positions[id(replicate.references)].append(i)
    return list(positions.values())


@dataclass(frozen=True, eq=False)
class _References:
    """What a sample's `reference` stands for. Its replicates share this, since it may be thousands of samples."""

    samples: tuple[Sample, ...]

    def matched(self, sample: Sample, logs: bool) -> tuple[Sample, ...]:
        """Those of the same line and replicate, if the references are the line's own and are labelled."""
        if not sample.replicate or self._paired_line != sample.cell_line:
            return self.samples
        paired = self._by_replicate.get(sample.replicate, ())
        return paired if logs and self._conditions == {sample.reference} else paired or self.samples

    @cached_property
    def names(self) -> set[str]:
        return {other.name for other in self.samples}

    @cached_property
    def _paired_line(self) -> str | None:
        lines = {
            other.cell_line if other.replicate and not PLASMID.fullmatch(other.condition) else None
            for other in self.samples
        }
        return lines.pop() if len(lines) == 1 else None

    @cached_property
    def _by_replicate(self) -> dict[str, tuple[Sample, ...]]:
        return {label: tuple(group) for label, group in grouped(self.samples, lambda other: other.replicate).items()}

    @cached_property
    def _conditions(self) -> set[str | None]:
        """None stands for one that is not a start."""
        return {other.condition if other.reference in ("", other.condition) else None for other in self.samples}


def design_batches(sheet: SampleSheet, logs: bool, record: Record, problems: Problems) -> list[BatchDesign]:
    """Group a sheet's samples. With `logs` the values are log intensities, whose day 0 may be missing."""
    replicates, unused = _replicates(sheet, logs, problems)
    record.note("Samples that have no reference and are not one give no fold changes.", [each.name for each in unused])
    record.note(
        "Samples with no day 0 of their own are compared with their batch's mean day 0.",
        [replicate.sample.name for replicate in replicates if not replicate.references],
    )
    names = _screen_names([replicate.sample for replicate in replicates], record, problems)
    batches: dict[str, dict[str, list[Replicate]]] = defaultdict(lambda: defaultdict(list))
    for replicate, name in zip(replicates, names, strict=True):
        batches[replicate.sample.batch][name].append(replicate)
    if len(batches) > 1 and "" in batches:
        problems += [
            f"{each.sample.place}: {each.sample.name!r} has no batch, and other samples have one. Fill it in."
            for each in replicates
            if not each.sample.batch
        ]
    if not replicates and not problems:
        problems.append(f"{sheet.source}: no sample has a reference. Name each one's plasmid or day 0 in 'reference'.")
    return [_batch(name, screens, unused, sheet, problems) for name, screens in batches.items()]


def _replicates(sheet: SampleSheet, logs: bool, problems: Problems) -> tuple[list[Replicate], list[Sample]]:
    conditions = {name for each in (*sheet.samples, *sheet.excluded) for name in (each.condition, each.label)} - {""}
    found: dict[Sample, _References | None] = {}
    known: dict[tuple[object, ...], _References] = {}
    for sample in sheet.samples:
        key = sample.reference, sample.batch, sample.cell_line, sample.condition, sample.factors, sample.time
        try:
            # A sample that is among its references has none. It does not speak for others with the same key.
            if key not in known and (listed := sheet.references(sample)):
                known[key] = _References(listed)
            found[sample] = known[key] if key in known and sample.name not in known[key].names else None
        except InputError as error:
            if logs and sample.reference in conditions:
                found[sample] = None
            else:
                elsewhere = sample.batch and sample.reference in conditions
                problems.append(f"{error} {_SHARE}" if elsewhere else str(error))
    referred = {reference for references in known.values() for reference in references.samples}
    named = {sample.reference for sample in sheet.samples}
    starting = ({sample.label for sample in referred if not found.get(sample)} | named) - {""}
    replicates, unused = [], []
    for sample, references in found.items():
        if references:
            replicates.append(Replicate(sample, references.matched(sample, logs)))
        elif sample in referred:
            continue
        elif sample.label in starting or sample.is_start:
            unused.append(sample)
        elif logs and referred and (sample.reference or sample.condition):
            replicates.append(Replicate(sample, ()))
        elif sample.reference:
            problems.append(f"{sample.place}: the reference of {sample.name!r} is excluded, or is itself. {_MEND}")
        elif any(named) and len(found) == len(sheet.samples):  # a mistyped reference leaves the right one unused
            problems.append(f"{sample.place}: {sample.name!r} has no reference, and is not one. {_MEND}")
    return replicates, unused


def _screen_names(samples: list[Sample], record: Record, problems: Problems) -> list[str]:
    conditions = defaultdict(set)
    for sample in samples:
        conditions[sample.cell_line].add(sample.label)
    split = [line for line, seen in conditions.items() if line and len(seen) > 1]
    record.note("Cell lines with several conditions have a column LINE_CONDITION for each.", split)
    names: list[str] = []
    first: dict[str, Sample] = {}
    for sample in samples:
        parts = [sample.cell_line] + [sample.label] * (not sample.cell_line or sample.cell_line in split)
        name = "_".join(filter(None, parts)) or ("screen" if sample.replicate else sample.name)
        other = first.setdefault(name, sample)
        if (other.cell_line, other.label) != (sample.cell_line, sample.label):
            problems.append(f"{sample.place} and {other.place} would both be the screen {name!r}. Rename one.")
        if is_reserved(name, FOLD_CHANGES):
            problems.append(f"{sample.place}: the screen {name!r} would be read as a column of labels. Rename it.")
        if not sample.cell_line and len(conditions) > 1:
            problems.append(f"{sample.place}: {sample.name!r} has no cell line, and others have one. Fill it in.")
        names.append(name)
    return names


def _batch(
    name: str, screens: dict[str, list[Replicate]], unused: list[Sample], sheet: SampleSheet, problems: Problems
) -> BatchDesign:
    replicates = [replicate for screen in screens.values() for replicate in screen]
    ends = {replicate.sample for replicate in replicates}
    references = {other for rows in by_references(replicates) for other in replicates[rows[0]].references}
    references |= {sample for sample in unused if sample.batch == name}
    samples = [sample for sample in sheet.samples if sample in ends or sample in references]
    starts = [sample for sample in samples if sample not in ends]
    if not starts:
        problems.append(f"{samples[0].place}: the batch of {samples[0].name!r} has no plasmid or day 0. {_MEND}")
    lined = any(sample.cell_line for sample in ends)
    plasmids = [
        sample
        for sample in starts
        if PLASMID.fullmatch(sample.condition) or (lined and not sample.cell_line and not sample.is_start)
    ]
    return BatchDesign(name, dict(screens), plasmids, starts, samples)
