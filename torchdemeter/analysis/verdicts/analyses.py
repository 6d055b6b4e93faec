"""Whether the results of `biomarkers`, `codependency` and `evaluate` can be believed."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from torchdemeter.analysis.verdicts.findings import Finding, Verdict, faults
from torchdemeter.analysis.verdicts.fits import FAILED_SSMD, separation_in_words
from torchdemeter.io.names import counted, some_of
from torchdemeter.results.datasets import HIT_FDR

CLEARLY_BETTER_AUC = 0.01
_OTHER_SIDE = ("feature_symbol", "partner_symbol")


def judge_tests(tests: list[pd.DataFrame], record: Mapping[str, Any]) -> Verdict:
    """`tests` are tables with a test in each row."""
    if not tests:
        return Verdict([Finding("fact", "tests", "No gene was tested against features or groups.")])
    verdict = Verdict([*_lineage(tests, record), *_calibration(tests, record["settings"])])
    if verdict.level == "good":  # which says nothing of the screens behind the scores
        verdict.headline = "No confounding by lineage was found."
    return verdict


def _lineage(tests: list[pd.DataFrame], record: Mapping[str, Any]) -> Iterator[Finding]:
    adjusted, source = record["settings"]["adjust"], record["lineage"]
    if adjusted:
        yield Finding("fact", "adjustment", f"The tests are adjusted for {some_of(adjusted)}.")
    names = [" with ".join(pair) for table in tests for pair in _confounded(table)]
    significant = counted(sum(int((table.fdr <= HIT_FDR).sum()) for table in tests), "result")
    if not source:
        text = "The lineages of the cell lines are not known, so tissue of origin may lie behind any result."
        yield Finding("unchecked", "lineage", text, advice="Give --cell-lines a table with a column lineage.")
    elif names:
        text = f"Lineage, from {source}, accounts for most of the evidence in {len(names):,} of the {significant}"
        advice = "See the column lineage_p_value, or test within lineages with --adjust lineage."
        yield from faults("caution", "lineage", f"{text} at FDR {HIT_FDR:g}.", names, advice)
    elif any(table.lineage_p_value.notna().any() for table in tests):
        yield Finding("good", "lineage", f"Lineage, from {source}, accounts for none of the {significant}.")
    else:
        yield Finding("good", "lineage", "Lineage is part of the tests, so it cannot confound them.")


def _confounded(table: pd.DataFrame) -> Iterator[tuple[str, ...]]:
    rows = table[table.confounded].sort_values("p_value", kind="stable")
    return rows[["symbol", *(name for name in _OTHER_SIDE if name in rows)]].itertuples(index=False, name=None)


def _calibration(tests: list[pd.DataFrame], settings: Mapping[str, Any]) -> Iterator[Finding]:
    if settings["preset"] == "paper":
        text = "The paper's test ranks well, but one extreme cell line can give it a tiny p-value."
        yield Finding("caution", "test", text, advice="For error rates, leave out --preset paper.")
    for table in tests:
        if "shared_hairpins" in table:
            rows = table[(table.shared_hairpins > 0) & (table.fdr <= HIT_FDR)]
            text = "Some partners share hairpins, which alone correlates them."
            yield from faults("caution", "shared_hairpins", text, rows.symbol + " with " + rows.partner_symbol)


def judge_evaluation(measures: pd.DataFrame, lines: pd.DataFrame, record: Mapping[str, Any]) -> Verdict:
    own = measures.set_index("method").loc["scores"]
    if pd.isna(own.get("ssmd")):
        text = "There are too few control genes to show that essential genes drop out."
        return Verdict([Finding("unchecked", "controls", text, advice="Give --positive and --negative.")])
    ssmd = own.ssmd if pd.isna(own.line_ssmd) else own.line_ssmd
    level, how = separation_in_words(ssmd)
    lines = lines[lines.method == "scores"]
    failed = lines[lines.ssmd > FAILED_SSMD].sort_values("ssmd", ascending=False)
    blank = lines.cell_line[lines.n_positive == 0]
    better = measures.method[measures.auc > own.auc + CLEARLY_BETTER_AUC]
    found = [
        Finding(level, "controls", f"The controls {how}: their gap in standard deviations (SSMD) is {ssmd:.2f}."),
        *faults("caution", "failed_lines", "Controls do not separate in some lines.", failed.cell_line),
        *faults("caution", "blank_lines", "Some lines have no scores to judge, as after a failed screen.", blank),
        *faults("caution", "baselines", "A baseline without a model orders the controls better.", better),
    ]
    if record["held_out"] is False:
        text = "The fit used these controls, so they may flatter it."
        found.append(Finding("fact", "held_out", text, advice="Give other lists as --positive and --negative."))
    return Verdict(found)
