"""Which samples `contrast` compares, from its options and the sample sheet."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from torchdemeter.assays.samples import START, UNTREATED, Sample, SampleSheet
from torchdemeter.errors import InputError
from torchdemeter.io.records import some

MAX_COMPARISONS = 500


@dataclass(frozen=True)
class Comparison:
    case: tuple[str, ...]
    control: tuple[str, ...]
    paired: bool = False  # if so, in order
    case_start: tuple[str, ...] = ()  # each side's own day 0; empty if they share one, which then cancels
    control_start: tuple[str, ...] = ()
    case_label: str = "treatment"
    control_label: str = "control"

    @property
    def name(self) -> str:
        return f"{self.case_label}_vs_{self.control_label}"

    @property
    def samples(self) -> tuple[str, ...]:
        return (*self.case, *self.control, *self.case_start, *self.control_start)


def named_comparison(case: Sequence[str], control: Sequence[str], paired: bool | None) -> Comparison:
    if not case or not control:
        raise InputError("Name the samples with both --case and --control, or give a sample sheet with --samples.")
    if paired and len(case) != len(control):
        raise InputError(
            f"--paired matches samples in order, but --case has {len(case)} and --control has {len(control)}. "
            "Give as many of each, or leave out --paired."
        )
    return _checked(Comparison(tuple(case), tuple(control), bool(paired)))


def sheet_comparisons(
    sheet: SampleSheet, case: Sequence[str], control: Sequence[str], paired: bool | None
) -> list[Comparison]:
    """Compare what `case` and `control` name, which are conditions or samples, or else what the sheet implies."""
    groups: dict[tuple[str, str, bool], list[Sample]] = {}
    for sample in sheet.samples:
        later = not sample.condition and bool(sheet.references(sample))  # all that tells unnamed conditions apart
        groups.setdefault((sample.cell_line, sample.condition, later), []).append(sample)
    conditions = list(dict.fromkeys(sample.condition for sample in sheet.samples if sample.condition))
    if unknown := [name for name in (*case, *control) if name not in conditions and name not in sheet.named]:
        raise InputError(
            f"{sheet.source} has no condition or sample {some(unknown)}, or excludes it. Its conditions are "
            f"{some(conditions, 8) or 'blank'}, and its samples {some(sheet.named)}. Correct the name."
        )
    if both := sorted(set(case) & set(control)):
        raise InputError(f"{some(both)} is given as both --case and --control. Keep it in one of them.")

    def members(names: Sequence[str]) -> list[Sample]:
        return [sample for name in names for sample in sheet.samples if name in (sample.name, sample.condition)]

    if not case:
        chosen = members(control)
        cases = [rest for group in groups.values() if (rest := [sample for sample in group if sample not in chosen])]
        cases = [group for group in cases if not (control and _is_start(sheet, group))] or cases
    elif set(case) <= set(conditions):
        cases = [group for group in groups.values() if group[0].condition in case]
    else:
        cases = [members(case)]
    sides = []
    for group in cases:
        if control:
            others = [_of_line(members(control), group[0].cell_line, anywhere=len(cases) == 1 or bool(case))]
        else:
            others = _implied_controls(sheet, group)
        sides += [(group, other) for other in others if other]
    if not sides:
        raise InputError(
            f"{sheet.source} does not say what to compare. Fill in its reference column, or name conditions with "
            f"--case and --control. Its conditions are {some(conditions, 8) or 'blank'}."
        )
    if len(sides) > MAX_COMPARISONS:
        raise InputError(
            f"{sheet.source} gives {len(sides):,} contrasts, and the limit is {MAX_COMPARISONS}. Choose some with "
            '--case, or for many cell lines use "torchdemeter lfc" and "torchdemeter fit".'
        )
    with_line = len({sample.cell_line for side in sides for group in side for sample in group} - {""}) > 1
    found = [_comparison(sheet, group, other, paired, with_line) for group, other in sides]
    return _named_apart(list(dict.fromkeys(found)))


def _named_apart(comparisons: list[Comparison]) -> list[Comparison]:
    """Where conditions would give two comparisons one name, their samples name them."""
    uses = Counter(item.name for item in comparisons)
    return [
        replace(item, case_label="+".join(item.case), control_label="+".join(item.control))
        if uses[item.name] > 1
        else item
        for item in comparisons
    ]


def _references(sheet: SampleSheet, group: Iterable[Sample]) -> list[Sample]:
    return list(dict.fromkeys(reference for sample in group for reference in sheet.references(sample)))


def _is_start(sheet: SampleSheet, group: list[Sample]) -> bool:
    named = bool(START.fullmatch(group[0].condition))
    return named or (not _references(sheet, group) and group[0] in _references(sheet, sheet.samples))


def _of_line(samples: list[Sample], line: str, *, anywhere: bool = False) -> list[Sample]:
    """Those of this cell line, or else of none. `anywhere` allows another line's, if there is only one."""
    for wanted in (line, ""):
        if found := [sample for sample in samples if sample.cell_line == wanted]:
            return found
    return samples if anywhere and len({sample.cell_line for sample in samples}) == 1 else []


def _implied_controls(sheet: SampleSheet, group: list[Sample]) -> list[list[Sample]]:
    """A group's references, and the untreated samples that start where it does."""
    line, condition = group[0].cell_line, group[0].condition
    references = _references(sheet, group)
    if not references and _is_start(sheet, group):
        return []
    untreated, start = (
        _of_line([sample for sample in sheet.samples if words.fullmatch(sample.condition)], line)
        for words in (UNTREATED, START)
    )
    if UNTREATED.fullmatch(condition) or set(untreated) & set(references):
        untreated = []
    if references:
        return [references, untreated if _references(sheet, untreated) else []]
    if any(sample.reference for sample in sheet.samples):
        return []
    implied = untreated or start
    return [implied] if len({sample.condition for sample in implied}) == 1 else []


def _comparison(
    sheet: SampleSheet, case: list[Sample], control: list[Sample], paired: bool | None, with_line: bool
) -> Comparison:
    partners = None if paired is False else _partners(sheet, case, control)
    if paired and partners is None:
        raise InputError(
            f"{sheet.source}: --paired needs {some(_names(case))} and {some(_names(control))} to have the same "
            "replicate labels, once each. Correct the labels, or leave out --paired."
        )
    labels = ["+".join(dict.fromkeys(sample.condition for sample in side)) for side in (case, control)]
    labels = [label.strip("+") or plain for label, plain in zip(labels, ("treatment", "control"), strict=True)]
    if with_line:
        labels[0] = f"{case[0].cell_line}_{labels[0]}".strip("_")
        if control[0].cell_line not in ("", case[0].cell_line):
            labels[1] = f"{control[0].cell_line}_{labels[1]}"
    found = Comparison(_names(case), _names(partners or control), bool(partners), (), (), *labels)
    starts = [_names(_references(sheet, side)) for side in (case, control)]
    if all(starts) and len({*found.samples, *starts[0], *starts[1]}) == len(found.samples) + sum(map(len, starts)):
        found = replace(found, case_start=starts[0], control_start=starts[1])
    return _checked(found)


def _partners(sheet: SampleSheet, case: list[Sample], control: list[Sample]) -> list[Sample] | None:
    """The control samples in the order of their partners, if replicate labels or references match one to one."""

    def origin(sample: Sample) -> tuple[str, ...]:
        return _names(sheet.references(sample))

    keys: tuple[Callable[[Sample], tuple[str, ...]], ...] = (
        lambda sample: (sample.replicate,),
        lambda sample: (sample.batch, sample.replicate),
        origin,
    )
    for of_case, of_control in [(origin, lambda sample: (sample.name,)), *((key, key) for key in keys)]:
        case_keys, control_keys = list(map(of_case, case)), list(map(of_control, control))
        labelled = all(key and key[-1] for key in case_keys)
        if labelled and len(set(case_keys)) == len(case) > 1 and sorted(case_keys) == sorted(control_keys):
            return [control[control_keys.index(key)] for key in case_keys]
    return None


def _names(samples: Iterable[Sample]) -> tuple[str, ...]:
    return tuple(sample.name for sample in samples)


def _checked(comparison: Comparison) -> Comparison:
    if both := sorted(set(comparison.case) & set(comparison.control)):
        raise InputError(f"The sample {some(both)} is both a case and a control. Keep it in one of the groups.")
    if repeated := [name for name, count in Counter(comparison.samples).items() if count > 1]:
        raise InputError(
            f"The sample {some(repeated)} is given twice, and would count as two replicates. Give it once."
        )
    return comparison
