"""The quality of a fit's screens, in numbers and in words."""

import numpy as np
import pandas as pd

from torchdemeter.analysis.verdicts.findings import Finding, Level, Verdict, faults
from torchdemeter.analysis.verdicts.samples import judge_samples
from torchdemeter.analysis.verdicts.zero import judge_zero
from torchdemeter.assays.screens.signs import SIGN_NOTE
from torchdemeter.io.names import counted, some_of
from torchdemeter.library.pools import pool_sizes
from torchdemeter.results.datasets import HIT_FDR
from torchdemeter.results.reader import Results
from torchdemeter.stats.separation import ssmd

CLEAR_SSMD, FAILED_SSMD = -1.0, -0.5
FEWEST_CONTROLS = 5  # of each kind
WEAK_SHARE = 1 / 3  # of the batch's median strength
NOISY_FACTOR = 2  # times the batch's median noise SD
MANY_FILTERED = 0.25


def controls(run: Results, kind: str) -> np.ndarray:
    """[genes]: the positive or negative controls that count, which as for the scale are those that pass the filters."""
    named = run.genes[f"{kind}_control"].to_numpy() & (run.genes["n_lines"].to_numpy() > 0)
    passing = named & ~run.genes["filtered"].to_numpy()
    return passing if passing.sum() >= FEWEST_CONTROLS else named


def separation(run: Results) -> pd.Series:
    """Each line's SSMD of positive against negative controls; NaN without controls.

    It is of the unshrunk effects. Posterior means borrow from the other lines, and so separate even in a failed screen.
    """
    positive, negative = controls(run, "positive"), controls(run, "negative")
    lines, wanted = run.labels("lines"), run.labels("genes")[positive | negative]
    if min(positive.sum(), negative.sum()) < 2:
        return pd.Series(np.nan, lines)
    values = pd.concat(block[block.index.isin(wanted)] for block in run.column_blocks("unshrunk_effect")).to_numpy()
    is_positive = positive[positive | negative]
    found = ssmd(values[is_positive], values[~is_positive], axis=0)
    return pd.Series(np.where(np.isfinite(found), found, np.nan), lines)


def screen_table(run: Results) -> pd.DataFrame:
    """A row for each screen. Its `strength` multiplies its gene effects."""
    screens = run.screens.reset_index()
    signal = run.lines["screen_signal"].reindex(screens["cell_line"]).to_numpy()
    return screens.assign(strength=screens["scale"] * signal, noise_sd=np.sqrt(screens["noise_variance"]))


def judge_fit(run: Results, by_line: pd.Series | None = None) -> Verdict:
    """`by_line` is the `separation`, for a caller who has it already."""
    by_line = separation(run) if by_line is None else by_line
    of_data = [*_of_sign(run), *_of_controls(run, by_line), *judge_samples(run.record), *_of_screens(run)]
    return Verdict([*of_data, *_of_zero(run), _of_training(run), *_of_genes(run), *_of_pools(run), _of_hits(run)])


def _of_pools(run: Results) -> list[Finding]:
    if not run.has("hairpins/sequence"):
        return []
    hairpins, genes = run.array("library/targets").T
    pooled = pool_sizes(run.array("hairpins/sequence"))[hairpins] > 1
    alone = int((run.array("genes/n_hairpins")[genes[pooled]] == 1).sum())
    text = (
        f"One pool of siRNAs is all the evidence on {counted(alone, 'gene')}. Off-target effects that sequences do "
        "not predict cannot be told from such a gene's own, so confirm those hits with single siRNAs."
    )
    return [Finding("caution" if 2 * alone > len(run.genes) else "fact", "single_pools", text)] if alone else []


def _of_sign(run: Results) -> list[Finding]:
    files = [name for note in run.record["notes"] if note["what"] == SIGN_NOTE for name in note["items"]]
    text = "The strongest changes are gains, where a dropout screen has losses, so the sign may be reversed."
    return faults("caution", "sign", text, files)


def separation_in_words(ssmd: float) -> tuple[Level, str]:
    level: Level = "good" if ssmd <= CLEAR_SSMD else "caution" if ssmd <= FAILED_SSMD else "poor"
    return level, {"good": "separate clearly", "caution": "separate only weakly", "poor": "barely separate, if at all"}[
        level
    ]


def _of_controls(run: Results, by_line: pd.Series) -> list[Finding]:
    sizes = [int(controls(run, kind).sum()) for kind in ("positive", "negative")]
    about = f"{sizes[0]:,} positive and {sizes[1]:,} negative control genes"
    if min(sizes) < FEWEST_CONTROLS or by_line.isna().all():
        lack = f"{about} are too few" if any(sizes) else "There are no control genes"
        advice = f"Give --positive and --negative, with {FEWEST_CONTROLS} genes or more in each."
        return [Finding("unchecked", "controls", f"{lack} to show that essential genes drop out.", advice=advice)]
    median = by_line.median()
    level, how = separation_in_words(median)
    gap = f"in the median line their gap in standard deviations (SSMD) is {median:.2f}; below {CLEAR_SSMD:g} is clear"
    failed = by_line[by_line > FAILED_SSMD].sort_values(ascending=False).index
    return [
        Finding(level, "controls", f"The {about} {how}: {gap}."),
        *faults("caution", "unseparated_lines", f"Controls do not separate in {counted(len(failed), 'line')}.", failed),
    ]


def _of_screens(run: Results) -> list[Finding]:
    screens, floored = screen_table(run), run.lines.index[run.lines["signal_floored"]]
    relative = screens[["strength", "noise_sd"]] / screens.groupby("batch")[["strength", "noise_sd"]].transform(
        "median"
    )
    batches, lines = (pd.factorize(screens[axis])[0] for axis in ("batch", "cell_line"))
    names = screens["cell_line"] + (" in " + screens["batch"] if batches.any() else "")
    weak = (relative["strength"] < WEAK_SHARE) & ~screens["cell_line"].isin(floored)
    noisy = relative["noise_sd"] > NOISY_FACTOR
    found = [
        *faults(
            "poor" if 2 * len(floored) > len(run.lines) else "caution",
            "failed_lines",
            f"The screen has failed in {counted(len(floored), 'line')}, where gene effects are absent.",
            floored,
        ),
        *faults(
            "caution",
            "faint_screens",
            f"Gene effects are faint in {counted(weak.sum(), 'screen')}, whose results are unreliable.",
            names[relative["strength"][weak].sort_values().index],
        ),
        *faults(
            "caution",
            "noisy_screens",
            f"Noise is over twice the batch's usual in {counted(noisy.sum(), 'screen')}.",
            names[relative["noise_sd"][noisy].sort_values(ascending=False).index],
        ),
    ]
    if not found and len(screens) > 2:
        found.append(Finding("good", "screens", f"None of the {len(screens):,} screens stands out as faint or noisy."))
    member = np.zeros((batches.max() + 1, lines.max() + 1), bool)
    member[batches, lines] = True
    if not np.linalg.matrix_power(member @ member.T, len(member)).all():
        text = "No shared cell line links the batches, so real differences between them may pass for batch effects."
        found.append(Finding("fact", "batches", text))
    return found


def _of_zero(run: Results) -> list[Finding]:
    if not (zero := run.record.get("zero")) or (zero["controls"] is None and not zero["disagree"]):
        return []
    return [judge_zero(zero, chosen=run.record["settings"].get("zero") is not None)]


def _of_training(run: Results) -> Finding:
    if run.record["training"]["converged"]:
        return Finding("good", "convergence", "The fit ran until its estimates stopped changing.")
    text = "The fit stopped while its estimates were still changing."
    return Finding("caution", "convergence", text, advice="Raise max_epochs.")


def _of_genes(run: Results) -> list[Finding]:
    reasons = run.genes.loc[run.genes["filtered"], "filter_reason"].value_counts()
    if reasons.empty:
        return []
    level: Level = "caution" if reasons.sum() > MANY_FILTERED * len(run.genes) else "fact"
    causes = some_of(f"{count:,} with {reason}" for reason, count in reasons.items())
    text = f"{reasons.sum():,} of {counted(len(run.genes), 'gene')} are flagged as poorly measured: {causes}."
    return [Finding(level, "filtered_genes", text)]


def _of_hits(run: Results) -> Finding:
    by_gene, by_line = [], np.zeros(len(run.lines), int)
    for block in run.column_blocks("dependency_fdr"):
        called = block.to_numpy() <= HIT_FDR
        by_gene.append(called.sum(1))
        by_line += called.sum(0)
    genes = f"{np.count_nonzero(np.concatenate(by_gene)):,} of {counted(len(run.genes), 'gene')}"
    text = f"At an FDR of {HIT_FDR:g}, {genes} are hits."
    if len(by_line) > 1:
        where = f"{genes}, in {np.count_nonzero(by_line):,} of {len(by_line):,} cell lines"
        text = f"At an FDR of {HIT_FDR:g} there are {counted(by_line.sum(), 'hit')}: {where}."
    return Finding("fact", "hits", text)
