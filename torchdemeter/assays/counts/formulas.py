"""The contrasts of `--design FORMULA --test TERM`.

formulaic parses the formula and codes its terms. It would also run any Python in it, so it is never asked to evaluate
the user's text: each variable is looked up here, and handed over as a plain column under a made-up name.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from torchdemeter.assays.counts.comparisons import MAX_COMPARISONS
from torchdemeter.assays.counts.designs import MAX_SAMPLES, ContrastDesign, coded
from torchdemeter.assays.sample_groups import Sample
from torchdemeter.assays.samples import SAMPLE_SHEET, SampleSheet
from torchdemeter.errors import InputError
from torchdemeter.io.headers import matched_columns
from torchdemeter.io.names import word
from torchdemeter.io.records import Record, some
from torchdemeter.stats.linear import LeastSquares

MAX_VARIABLES, MAX_LENGTH, MAX_COEFFICIENTS = 10, 500, 2000
_SCALES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "sqrt": np.sqrt,
    "center": lambda numbers: numbers - numbers.mean(),
}
FUNCTIONS = ("C", "rank", *_SCALES)
_LABELS = ("cell_line", "batch", "replicate", "condition", "treatment")  # levels, even where they are numbers
_BLANK = {True: "start", False: "none"}  # the level of a blank cell, by whether its sample is a start
_NAME = r"`[^`]+`|[^\W\d][\w.]*"
_VARIABLE = re.compile(rf"(?:(\w+)\s*\(\s*({_NAME})\s*\))|({_NAME})")
_OPERATORS = re.compile(r"\s*~?(?:[\s+\-:/()v]|\*(?!\s*\*)|(?<![\dv])1(?![\dv]))+")  # with v for each variable
_BASELINE = re.compile(r"wt|wild[ _-]?type|parental|parent|normal|none|no|false|unsorted|input", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class _Variable:
    text: str  # as the formula spells it
    column: str
    values: np.ndarray  # [samples]: numbers, or codes of `levels`
    levels: tuple[str, ...] = ()  # the baseline first


def formula_designs(
    sheet: SampleSheet, formula: str, tests: Sequence[str], baselines: Sequence[str], record: Record
) -> list[ContrastDesign]:
    """A design for each coefficient of the terms `tests`, on all the sheet's samples. `baselines` name levels."""
    if len(sheet.samples) > MAX_SAMPLES:
        raise InputError(f"{sheet.source} has {len(sheet.samples):,} samples. A formula takes {MAX_SAMPLES:,}.")
    variables: dict[tuple[str, str], _Variable] = {}
    terms = _terms("--design", formula, sheet, baselines, variables)
    listed = list(variables.values())
    if unknown := [name for name in baselines if not any(name in variable.levels for variable in listed)]:
        raise InputError(f"--control {some(unknown)} is no level of a column in --design. Correct the name.")
    spelled = some((":".join(listed[i].text for i in term) for term in terms), 12)
    wanted = [set(term) for test in tests for term in _terms("--test", test, sheet, baselines, variables)]
    if not wanted or any(term not in map(set, terms) for term in wanted):
        raise InputError(f"Name the term of --design to test with --test. Its terms are {spelled}.")
    matrix, coefficients = _model_matrix(terms, listed, sheet)
    fit, designs, undetermined = LeastSquares(matrix), [], []
    for column, parts in enumerate(coefficients):
        if set(parts) in wanted:
            tested, name = np.eye(1, matrix.shape[1], column)[0], _name(parts, listed)
            if (estimator := fit.estimator(tested)) is not None and abs(estimator.sum()) < 1e-6 * abs(estimator).sum():
                about = {"formula": formula, "term": ":".join(listed[i].text for i in parts), **_labels(parts, listed)}
                designs.append(_design(name, sheet, matrix, tested, estimator, [listed[i] for i in parts], about))
            else:
                undetermined.append(name)
    if not designs:
        raise InputError(
            f"{sheet.source}: --test {some(tests)} cannot be told from the other terms of {formula!r}, because it does "
            "not vary among samples that are otherwise alike. Check the sheet, or take a term out of --design."
        )
    if len(designs) > MAX_COMPARISONS:
        raise InputError(f"--test {some(tests)} gives {len(designs):,} contrasts, and the limit is {MAX_COMPARISONS}.")
    record.note("The samples do not determine these coefficients, which are not tested.", undetermined)
    record.note("These variables of the formula are numbers, with a slope.", [v.text for v in listed if not v.levels])
    ignored = _ignored_columns(sheet, matrix, listed)
    record.note("The formula leaves out these columns, in which samples that it takes as alike differ.", ignored)
    return [design.noting(not_in_formula=ignored) for design in designs]


def _terms(
    option: str, text: str, sheet: SampleSheet, baselines: Sequence[str], variables: dict[tuple[str, str], _Variable]
) -> list[tuple[int, ...]]:
    """The terms beside the intercept, as positions in `variables`, to which new ones are added."""
    from formulaic import Formula
    from formulaic.errors import FormulaicError

    def renamed(found: re.Match[str]) -> str:
        variable = _variable(f"{option} {text!r}", found, sheet, baselines)
        key = found[1] or "", variable.column
        variables.setdefault(key, variable)
        return f" v{list(variables).index(key)} "

    fault = InputError(
        f"{option} {text[:MAX_LENGTH]!r} is not a formula of up to {MAX_VARIABLES} columns of the sample sheet, "
        "joined by +, :, * and brackets, such as '~ batch + condition * time'. A column may be inside "
        f"{', '.join(FUNCTIONS)}. Put a name with spaces between backticks."
    )
    if len(text) > MAX_LENGTH or text.count("*") + text.count(":") > 2 * MAX_VARIABLES:
        raise fault
    if not _OPERATORS.fullmatch(_VARIABLE.sub("v", text)):
        raise fault
    plain = _VARIABLE.sub(renamed, text)
    if len(variables) > MAX_VARIABLES:
        raise fault
    try:
        terms = [[factor.expr for factor in term.factors] for term in Formula.from_spec(plain)]
    except (FormulaicError, SyntaxError, TypeError) as error:
        raise fault from error
    if ["1"] not in terms or not all(re.fullmatch(r"v\d+", name) for term in terms if term != ["1"] for name in term):
        raise fault
    return [tuple(int(name[1:]) for name in term) for term in terms if term != ["1"]]


def _columns(sheet: SampleSheet) -> dict[str, list[str]]:
    columns = {name: [getattr(sample, name) for sample in sheet.samples] for name in _LABELS}
    columns["time"] = ["" if sample.time is None else f"{sample.time:.10g}" for sample in sheet.samples]
    for i, (name, _) in enumerate(sheet.samples[0].others):
        columns[name] = [sample.others[i][1] for sample in sheet.samples]
    if all(sample.is_start or sample.treatment == sample.condition for sample in sheet.samples):
        del columns["treatment"]  # it is then another name for the condition
    return {name: cells for name, cells in columns.items() if any(cells)}


def _variable(place: str, found: re.Match[str], sheet: SampleSheet, baselines: Sequence[str]) -> _Variable:
    function, name, columns = found[1], (found[2] or found[3]).strip("`"), _columns(sheet)
    if function not in (None, *FUNCTIONS):
        raise InputError(f"{place}: {function} is not one of the functions {', '.join(FUNCTIONS)}. Correct it.")
    spellings = [
        name,
        *(other for other in columns if word(other) == word(name)),
        *matched_columns([name], SAMPLE_SHEET),
    ]
    if (column := next((other for other in spellings if other in columns), None)) is None:
        raise InputError(f"{place}: {sheet.source} has no filled column {name!r}. It has {some(columns, 12)}.")
    text, cells = f"{function}({name})" if function else name, columns[column]
    numbers = pd.to_numeric(pd.Series([cell.replace(",", ".") or "0" for cell in cells]), "coerce").to_numpy(float)
    numeric = bool(np.isfinite(numbers).all())
    for sample, cell in zip(sheet.samples, cells, strict=True):
        # What has not begun has no time, and what is untreated has no dose.
        if not cell and not sample.is_start and not (sample.is_untreated and column not in (*_LABELS, "time")):
            raise InputError(f"{sample.place}: {sample.name!r} has no {column}, which {place} uses. Fill it in.")
    if (
        not function
        and not numeric
        and column not in _LABELS
        and np.isfinite(numbers[np.array(cells) != ""]).mean() > 0.5
    ):
        row = int(np.argmin(np.isfinite(numbers)))
        raise InputError(
            f"{sheet.samples[row].place}: the {column} {cells[row]!r} is not a number, as most are. Correct it, or "
            f"write C({name}) in the formula to take them all as levels."
        )
    amounts = numeric and column not in _LABELS
    if function == "C" or not (function or amounts):
        if column != "replicate":  # a shared start counts as the first replicate's
            cells = [
                cell or ("0" if amounts else _BLANK[each.is_start])
                for each, cell in zip(sheet.samples, cells, strict=True)
            ]
        timed = any("time" in matched_columns([it[2] or it[3]], SAMPLE_SHEET) for it in found.re.finditer(found.string))
        levels = _levels(sheet.samples, cells, numbers if amounts else None, baselines, timed)
        position = {level: i for i, level in enumerate(levels)}
        return _Variable(text, column, np.array([position.get(cell, 0) for cell in cells]), levels)
    if function == "rank":
        order = np.unique(numbers, return_inverse=True)[1] if numeric else coded(["", *cells])[1:]
        return _Variable(text, column, (order - order.min()).astype(float))
    with np.errstate(all="ignore"):
        values = _SCALES[function](numbers) if function and numeric else numbers
    if not np.isfinite(values).all():
        row = int(np.argmin(np.isfinite(values)))
        raise InputError(
            f"{sheet.samples[row].place}: {text} is no number for {cells[row] or '0'!r}. Use log1p({name}) where there "
            f"are zeros, or rank({name}) for even steps."
        )
    return _Variable(text, column, values)


def _levels(
    samples: Sequence[Sample], cells: list[str], numbers: np.ndarray | None, baselines: Sequence[str], timed: bool
) -> tuple[str, ...]:
    """The first is the baseline: as named, or the lowest number, the untreated, the wild type, or the start.

    In a `timed` formula the start comes last, since it has no course of its own to compare others with.
    """
    rows = [row for row, cell in enumerate(cells) if cell]
    members: dict[str, list[Sample]] = {}
    for row in rows if numbers is None else sorted(rows, key=numbers.__getitem__):
        members.setdefault(cells[row], []).append(samples[row])

    def rank(level: str) -> tuple[bool, ...]:
        later = [sample for sample in members[level] if not sample.is_start]
        untreated = bool(later) and all(each.is_untreated for each in later)
        usual = untreated, bool(_BASELINE.fullmatch(level)), bool(later) == (timed or level == _BLANK[True])
        return (level in baselines, *(usual if numbers is None else ()))

    first = max(members, key=rank)
    return (first, *(level for level in members if level != first))


def _model_matrix(
    terms: list[tuple[int, ...]], variables: list[_Variable], sheet: SampleSheet
) -> tuple[np.ndarray, list[dict[int, tuple[int, bool] | None]]]:
    """For each column, its variables, with each one's level and whether that is measured from the baseline."""
    from formulaic import model_matrix

    if sum(np.prod([float(len(variables[i].levels) or 1) for i in term]) for term in terms) > MAX_COEFFICIENTS:
        raise InputError(f"--design has over {MAX_COEFFICIENTS:,} coefficients on {sheet.source}. Take terms out.")
    data = {
        f"v{i}": pd.Categorical(variable.values, range(len(variable.levels))) if variable.levels else variable.values
        for i, variable in enumerate(variables)
    }
    plain = " + ".join(["1", *(":".join(f"v{i}" for i in term) for term in terms)])
    matrix = model_matrix(plain, pd.DataFrame(data), context={})
    parts = [re.findall(r"v(\d+)(?:\[(T\.)?(\d+)\])?", name) for name in matrix.columns]
    return matrix.to_numpy(float), [
        {int(i): (int(level), bool(relative)) if level else None for i, relative, level in found} for found in parts
    ]


def _name(parts: dict[int, tuple[int, bool] | None], variables: list[_Variable]) -> str:
    names = []
    for i, part in parts.items():
        levels, column = variables[i].levels, variables[i].column
        prefix = f"{column}_" if part and levels[part[0]][:1].isdigit() and column not in _LABELS[-2:] else ""
        names.append(prefix + levels[part[0]] + f"_vs_{levels[0]}" * part[1] if part else variables[i].text)
    return ":".join(names)


def _labels(parts: dict[int, tuple[int, bool] | None], variables: list[_Variable]) -> dict[str, object]:
    case, _, control = _name(parts, variables).partition("_vs_")
    slopes = [variables[i].text for i, part in parts.items() if part is None]
    return {"case_label": case, "control_label": control or "0", "paired": False, "per_unit_of": slopes}


def _design(
    name: str,
    sheet: SampleSheet,
    matrix: np.ndarray,
    tested: np.ndarray,
    estimator: np.ndarray,
    variables: list[_Variable],
    about: dict[str, object],
) -> ContrastDesign:
    """A sample is a case if more reads in it raise the effect, and a control if they lower it."""
    side = np.round(estimator / np.abs(estimator).max(), 6)
    roles = np.select([side > 0, side < 0], ["case", "control"], "other").astype(object)
    described = [(sample.cell_line, sample.label) for sample in sheet.samples]
    groups = coded(zip(described, *(variable.values for variable in variables), strict=True))
    design = ContrastDesign(name, tuple(sheet.named), roles, matrix, tested, groups, 0 * groups, about)
    batches = [sample.batch for sample in sheet.samples]
    if len(set(batches)) < 2 or any(variable.column == "batch" for variable in variables):
        return design
    if (blocked := design.blocked_by(coded(batches))) is None:
        return design.noting_confounding(batches)
    return blocked.noting(adjusted_for=["batch"]) if _explains(matrix, coded(batches)) else design


def _explains(matrix: np.ndarray, codes: np.ndarray) -> bool:
    """Whether the formula gives each of `codes` [samples] a baseline of its own."""
    return bool(np.allclose(LeastSquares(matrix).residuals(np.eye(codes.max() + 1)[:, codes]), 0, atol=1e-6))


def _ignored_columns(sheet: SampleSheet, matrix: np.ndarray, variables: list[_Variable]) -> list[str]:
    columns, alike = _columns(sheet), coded(map(tuple, matrix))
    used = {variable.column for variable in variables}
    describing = ["cell_line", "batch", "condition", "time", *(name for name, _ in sheet.samples[0].factors)]
    later = [not sample.is_start for sample in sheet.samples]
    return [
        name
        for name in dict.fromkeys(describing)
        if name in columns and name not in used
        if len(set(zip(alike[later], np.array(columns[name])[later], strict=True))) > len(set(alike[later]))
    ]
