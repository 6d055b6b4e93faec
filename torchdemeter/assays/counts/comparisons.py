"""Which groups of samples `contrast` compares, from its options and the sample sheet."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from torchdemeter.assays.counts.designs import MAX_SAMPLES, ROLES, ContrastDesign, coded
from torchdemeter.assays.sample_groups import Sample, grouped, most_alike
from torchdemeter.assays.samples import SampleSheet
from torchdemeter.errors import InputError
from torchdemeter.io.records import some
from torchdemeter.stats.linear import indicators

MAX_COMPARISONS = 500
_SIGNS = dict(zip(ROLES, (1, -1, -1, 1), strict=False))

Group = list[Sample]


@dataclass(frozen=True)
class Comparison:
    case: tuple[str, ...]
    control: tuple[str, ...]
    paired: bool = False  # if so, in order
    case_start: tuple[str, ...] = ()  # each side's own day 0; empty if they share one, which then cancels
    control_start: tuple[str, ...] = ()
    case_label: str = "treatment"
    control_label: str = "control"
    times: tuple[float, ...] = ()  # of the case and control samples, if this is the mean of a comparison at each

    @property
    def name(self) -> str:
        return f"{self.case_label}_vs_{self.control_label}"

    @property
    def samples(self) -> tuple[str, ...]:
        return (*self.case, *self.control, *self.case_start, *self.control_start)

    def design(self, sheet: SampleSheet | None = None) -> ContrastDesign:
        """A mean for each side at each time, a baseline for each pair, and one for each of the sheet's batches."""
        roles = np.array([role for role in _SIGNS for _ in getattr(self, role)], object)
        times = [*self.times, *[None] * (len(roles) - len(self.times))]
        groups = coded(zip(roles, times, strict=True))
        of_group = roles[np.unique(groups, return_index=True)[1]].tolist()
        pairs = np.full(len(roles), -1)
        pairs[: 2 * len(self.case) * self.paired] = [*range(len(self.case) * self.paired)] * 2
        matrix = np.hstack([indicators(groups), indicators(pairs)])
        tested = np.zeros(matrix.shape[1])
        tested[: len(of_group)] = [_SIGNS[role] / of_group.count(role) for role in of_group]
        about = {"case_label": self.case_label, "control_label": self.control_label, "paired": self.paired}
        design = ContrastDesign(self.name, self.samples, roles, matrix, tested, groups, 0 * groups, about)
        design = design.noting(times=sorted(set(self.times))) if self.times else design
        batches = [sheet.named[name].batch for name in self.samples] if sheet else []
        if len(set(batches)) < 2:
            return design
        if adjusted := design.blocked_by(coded(batches)):
            alone = [
                name
                for name, batch in zip(self.samples, adjusted.blocks, strict=True)
                if len(set(roles[adjusted.blocks == batch])) == 1
            ]
            return adjusted.noting(adjusted_for=["batch"], unmatched=alone)
        return design.noting_confounding(batches)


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
    conditions = list(dict.fromkeys(name for sample in sheet.samples for name in _conditions(sample)))
    if unknown := [name for name in (*case, *control) if name not in conditions and name not in sheet.named]:
        raise InputError(
            f"{sheet.source} has no condition or sample {some(unknown)}, or excludes it. Its conditions are "
            f"{some(conditions, 8) or 'blank'}, and its samples {some(sheet.named)}. Correct the name."
        )
    if both := sorted(set(case) & set(control)):
        raise InputError(f"{some(both)} is given as both --case and --control. Keep it in one of them.")
    cases, sides = _cases(sheet, case, control, conditions), []
    for group in cases:
        if control:
            others = [_named_controls(sheet, group, control, anywhere=len(cases) == 1 or bool(case))]
        else:
            others = _implied_controls(sheet, group)
        sides += [(group, other) for other in others if other]
        if len(sides) > MAX_COMPARISONS:
            raise InputError(
                f"{sheet.source} gives more contrasts than the limit of {MAX_COMPARISONS}. Choose some with "
                '--case, or for many cell lines use "torchdemeter lfc" and "torchdemeter fit".'
            )
    if not sides:
        raise InputError(
            f"{sheet.source} does not say what to compare. Fill in its reference column, or name conditions with "
            f"--case and --control, of one line and time. Its conditions are {some(conditions, 8) or 'blank'}."
        )
    with_line = len({sample.cell_line for side in sides for group in side for sample in group} - {""}) > 1
    found = list(dict.fromkeys(_comparison(sheet, group, other, paired, with_line) for group, other in sides))
    return _named_apart(found + _over_all_times(sheet, found, with_line))


def _conditions(sample: Sample) -> list[str]:
    """The names by which --case and --control may mean a sample's group."""
    return [name for name in (sample.label, sample.condition, sample.treatment) if name]


def _members(sheet: SampleSheet, name: str) -> Group:
    """A treatment takes in the conditions that add a time to it, but only where no sample or condition has its name."""
    exact = [sample for sample in sheet.samples if name in (sample.name, sample.label, sample.condition)]
    return exact or [sample for sample in sheet.samples if name == sample.treatment]


def _cases(sheet: SampleSheet, case: Sequence[str], control: Sequence[str], conditions: list[str]) -> list[Group]:
    def key(sample: Sample) -> tuple[str, str, bool]:
        later = not sample.label and bool(_references(sheet, [sample]))  # all that tells unnamed conditions apart
        return sample.cell_line, sample.label, later

    if case:
        named = [sample for name in case for sample in _members(sheet, name)]
        if not set(case) <= set(conditions):
            return [named]
        groups = [group for group in grouped(sheet.samples, key).values() if group[0] in named]
        return [group for group in groups if group[0].time != 0 or group[0].label in case] or groups
    chosen = {sample for name in control for sample in _members(sheet, name)}
    groups = list(grouped((sample for sample in sheet.samples if sample not in chosen), key).values())
    referred = set() if sheet.implied or not control else set(_references(sheet, sheet.samples))
    starts = {
        first for first, *_ in groups if first.is_start or (first in referred and not _references(sheet, [first]))
    }
    return [group for group in groups if not (control and group[0] in starts)] or groups


def _named_controls(sheet: SampleSheet, group: Group, control: Sequence[str], *, anywhere: bool) -> Group:
    """Of each named condition, the one group that goes with `group`. Times and factors are never merged."""
    found = []
    of_line = _of_line([each for name in control for each in _members(sheet, name)], group[0].cell_line, anywhere)
    for name in control:
        members = most_alike([sample for sample in _members(sheet, name) if sample in of_line], group[0])
        found += members if len({sample.label for sample in members}) == 1 else []
    return found


def _implied_controls(sheet: SampleSheet, group: Group) -> list[Group]:
    """A group's references, and the untreated samples of its time that also have one."""
    first, references = group[0], _references(sheet, group)
    if first.is_start and not references:
        return []
    untreated = [
        sample
        for sample in sheet.samples
        if sample.is_untreated and not sample.is_start and (first.time is None or sample.time in (first.time, None))
    ]
    untreated = most_alike(_of_line(untreated, first.cell_line), first)
    if first.is_untreated or set(untreated) & set(references) or len({sample.label for sample in untreated}) > 1:
        untreated = []
    if sheet.implied:
        at_another_time = any(not other.is_start and other.time not in (first.time, None) for other in references)
        return [[] if at_another_time and first.time is not None else references, untreated]
    return [references, untreated if references and _references(sheet, untreated) else []]


def _references(sheet: SampleSheet, group: Iterable[Sample]) -> Group:
    found: dict[Sample, None] = {}
    for sample in group:
        try:
            found |= dict.fromkeys(sheet.references(sample, any_batch=True))
        except InputError:
            if not sheet.implied:  # a line without the start that the others have is in no contrast
                raise
    return list(found)


def _of_line(samples: Group, line: str, anywhere: bool = False) -> Group:
    """Those of this cell line, or else of none. `anywhere` allows another line's, if there is only one."""
    for wanted in (line, ""):
        if found := [sample for sample in samples if sample.cell_line == wanted]:
            return found
    return samples if anywhere and len({sample.cell_line for sample in samples}) == 1 else []


def _comparison(sheet: SampleSheet, case: Group, control: Group, paired: bool | None, with_line: bool) -> Comparison:
    partners = None if paired is False else _partners(sheet, case, control)
    if paired and partners is None:
        raise InputError(
            f"{sheet.source}: --paired needs {some(_names(case))} and {some(_names(control))} to have the same "
            "replicate labels, once each. Correct the labels, or leave out --paired."
        )
    labels = ["+".join(dict.fromkeys(sample.label for sample in side)).strip("+") for side in (case, control)]
    named = _with_lines(labels[0] or "treatment", labels[1] or "control", case[0], control[0], with_line)
    found = Comparison(_names(case), _names(partners or control), bool(partners), (), (), *named)
    starts = [
        _names(each for each in _references(sheet, side) if each.is_start or not sheet.implied)
        for side in (case, control)
    ]
    if all(starts) and len({*found.samples, *starts[0], *starts[1]}) == len(found.samples) + sum(map(len, starts)):
        found = replace(found, case_start=starts[0], control_start=starts[1])
    return _checked(found)


def _with_lines(case: str, control: str, of_case: Sample, of_control: Sample, with_line: bool) -> tuple[str, str]:
    if with_line and of_control.cell_line not in ("", of_case.cell_line):
        control = f"{of_control.cell_line}_{control}"
    return f"{of_case.cell_line}_{case}".strip("_") if with_line else case, control


def _over_all_times(sheet: SampleSheet, comparisons: list[Comparison], with_line: bool) -> list[Comparison]:
    """Where two treatments are compared at several times, the mean of those comparisons."""
    series: dict[tuple[object, ...], dict[float, Comparison]] = {}
    for item in comparisons:
        sides = [{sheet.named[name].arm for name in side} for side in (item.case, item.control)]
        time, *others = {sheet.named[name].time for name in (*item.case, *item.control)}
        if time and not others and len(sides[0]) == len(sides[1]) == 1:
            lines = [sheet.named[side[0]].cell_line for side in (item.case, item.control)]
            series.setdefault((*sides[0], *sides[1], *lines, item.case_start, item.control_start), {})[time] = item
    found = []
    for by_time in series.values():
        if len(parts := list(by_time.values())) > 1:
            case, control = (tuple(name for part in parts for name in getattr(part, side)) for side in ROLES[:2])
            one, other = sheet.named[case[0]], sheet.named[control[0]]
            labels = _with_lines(one.arm or "treatment", other.arm or "control", one, other, with_line)
            times = tuple(sheet.named[name].time or 0.0 for name in (*case, *control))
            starts = parts[0].case_start, parts[0].control_start
            found.append(_checked(Comparison(case, control, all(p.paired for p in parts), *starts, *labels, times)))
    return found


def _named_apart(comparisons: list[Comparison]) -> list[Comparison]:
    """Where conditions would give two comparisons one name, their samples name them."""
    uses = Counter(item.name for item in comparisons)
    return [
        replace(item, case_label="+".join(item.case), control_label="+".join(item.control))
        if uses[item.name] > 1
        else item
        for item in comparisons
    ]


def _partners(sheet: SampleSheet, case: Group, control: Group) -> Group | None:
    """The control samples in the order of their partners, if replicate labels or references match one to one."""

    def origin(sample: Sample) -> tuple[str, ...]:
        return _names(_references(sheet, [sample]))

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
    if len(comparison.samples) > MAX_SAMPLES:
        raise InputError(f"{comparison.name} has {len(comparison.samples):,} samples. The limit is {MAX_SAMPLES:,}.")
    return comparison
