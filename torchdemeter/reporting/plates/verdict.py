"""The quality of an arrayed screen, in words."""

import numpy as np
import pandas as pd

from torchdemeter.reporting.page import Finding, Level, counted, faults, listed
from torchdemeter.reporting.plates.charts import has_plates
from torchdemeter.results.plate_hits import PlateHits
from torchdemeter.stats.separation import ssmd

CLEAR_SSMD, FAINT_SSMD = 3.0, 1.0
FAINT_AGREEMENT = 0.2  # correlation of two samples
MANY_MISSING = 0.1
FEWEST_PAIRS = 20


def findings(result: PlateHits) -> list[Finding]:
    found = [*_of_controls(result), *_of_samples(result.wells), *_of_hits(result)]
    return found + _of_plates(result) if has_plates(result) else found


def _of_controls(result: PlateHits) -> list[Finding]:
    controls = result.wells[result.wells["role"].isin(["positive", "negative"])]
    separation = pd.Series(
        abs(float(ssmd(*(wells["normalised"][wells["role"] == role] for role in ("positive", "negative")))))
        for _, wells in controls.groupby("sample")
    ).dropna()
    if separation.empty:
        return [
            Finding("unchecked", "Without positive and negative control wells, nothing shows that the assay worked.")
        ]
    # A control for sensitising differs only in the treated samples, so the screen is judged by its upper quartile.
    typical = separation.clip(upper=99).quantile(0.75)
    level: Level = "good" if typical >= CLEAR_SSMD else "caution" if typical >= FAINT_SSMD else "poor"
    how = {"good": "separate clearly", "caution": "separate, but overlap", "poor": "barely separate, if at all"}[level]
    text = (
        f"Positive and negative control wells {how}: their SSMD is {typical:.1f} in size, and {CLEAR_SSMD:g} is clear."
    )
    return [Finding(level, text)]


def _of_samples(wells: pd.DataFrame) -> list[Finding]:
    values = wells[wells["role"] == "sample"].groupby(["reagent", "sample"], sort=False)["normalised"].mean().unstack()
    agreement = values.corr(min_periods=FEWEST_PAIRS)
    best = agreement.mask(np.eye(len(agreement), dtype=bool)).max().dropna()
    if best.empty:
        return [Finding("unchecked", "There are no replicate samples to compare.")]
    typical = best.median()
    amount = f"the median sample correlates with its closest at r = {typical:.2f}"
    if typical < FAINT_AGREEMENT:
        return [
            Finding("caution", f"Samples hardly agree: {amount}. Few reagents have an effect, or the assay is noisy.")
        ]
    return [
        Finding("good", f"Samples agree: {amount}."),
        *faults("caution", "These samples agree with no other", best.index[best < typical / 2]),
    ]


def _of_plates(result: PlateHits) -> list[Finding]:
    table, wells = result.plate_quality, result.wells
    names = "plate " + table["plate"] + " of sample " + table["sample"]
    spreads = wells["normalised"].where(wells["role"] == "sample").groupby(wells["sample"]).std()
    spread = table["sample"].map(spreads)
    usual = table.groupby("sample")["control_gap"].transform("median")
    narrow = (table["control_gap"] / usual < 0.5) & (usual.abs() > 2 * spread)
    missing = table["n_missing"] / (table["n_wells"] + table["n_missing"])
    problems = {
        "The gap between the controls is under half the usual": narrow,
        "An edge effect larger than the reagents' SD is left": table["edge_effect_left"].abs() > spread,
        "Over a tenth of the wells are flagged or blank": missing > MANY_MISSING,
    }
    found = [
        finding
        for text, bad in problems.items()
        for finding in faults("caution", f"{text} on {bad.sum():,} of {counted(len(table), 'plate')}", names[bad])
    ]
    return found or [Finding("good", f"No plate, of {len(table):,}, stands out by its controls, edges or blanks.")]


def _of_hits(result: PlateHits) -> list[Finding]:
    hits, tested = result.hits[result.hits["call"] != ""], result.hits["lfdr"].count()
    fdr = result.record["settings"]["fdr"]
    text = f"At a Bayesian FDR of {fdr:g}, {len(hits):,} of {counted(tested, 'reagent')} are hits"
    if len(hits):
        text += f", led by {listed(hits['reagent'][:3])}. A hit {hits['call'].iloc[0]}"
    found = [Finding("fact", f"{text}.")]
    if len(hits) > tested / 2:
        found.append(Finding("caution", "Most reagents are hits, so the baseline is in doubt. Try --baseline mode."))
    return found
