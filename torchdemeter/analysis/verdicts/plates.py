"""The quality of an arrayed screen, in words."""

import numpy as np
import pandas as pd

from torchdemeter.analysis.verdicts.findings import Finding, Level, Verdict, faults
from torchdemeter.analysis.verdicts.samples import FAINT_AGREEMENT
from torchdemeter.io.names import counted, some_of
from torchdemeter.results.plate_hits import PlateHits
from torchdemeter.stats.separation import ssmd
from torchdemeter.stats.spread import robust_sd

CLEAR_SSMD, FAINT_SSMD = 3.0, 1.0
MANY_MISSING = 0.1
FAR, MANY_FAR = 5.0, 0.05  # robust SDs from the sample's median, and a share of a plate's wells
FEWEST_PAIRS = 20
# check: the problem in a table, and in a sentence
PLATE_FAULTS = {
    "control_gaps": ("weak controls", "The gap between the controls is under half the usual"),
    "edges": ("edge effect", "The edge differs from the middle by more than the reagents' SD"),
    "wild_wells": ("wild wells", "Many wells are extreme, unlike those of the plate's other copies,"),
    "lost_wells": ("wells lost", "Over a tenth of the wells are flagged or blank"),
}
_ZEROS: dict[str, tuple[Level, str]] = {
    "library": ("fact", "Most reagents are alike, as inert ones are, so they count as no effect."),
    "controls": ("fact", "A separate group of reagents matches the controls, so these count as no effect."),
    "undecided": ("caution", "The data cannot tell which has no effect, so a hit must pass both."),
}


def judge_plates(result: PlateHits) -> Verdict:
    of_assay = [*_of_controls(result), *_of_samples(result.wells), *_of_plates(result)]
    return Verdict([*of_assay, *_of_zeros(result), *_of_hits(result), *_of_genes(result)])


def plate_table(result: PlateHits) -> pd.DataFrame:
    """`plate_quality`, worst first, with a column for each of `PLATE_FAULTS`, which is over 1 for a plate at fault."""
    table, wells = result.plate_quality, result.wells[result.wells["role"] == "sample"].dropna(subset="normalised")
    by_sample = wells.groupby("sample")["normalised"]
    spreads = by_sample.agg(robust_sd)
    spread = table["sample"].map(spreads)
    far = (wells["normalised"] - by_sample.transform("median")).abs() > FAR * wells["sample"].map(spreads)
    shares = far.groupby([wells["plate"], wells["sample"]]).mean()
    # Hits recur on a plate's other copies, so only what it has beyond the next copy counts.
    excess = shares - shares.groupby("plate").transform(lambda own: own.nlargest(2).iloc[-1])
    usual = table.groupby("sample")["control_gap"].transform("median")
    filled = table["n_wells"] > table["n_wells"].median() / 2  # a mostly empty plate has too few wells to judge by
    table = table.assign(
        control_gaps=(2 * (1 - table["control_gap"] / usual)).where(usual.abs() > 2 * spread),
        edges=(table["edge_effect_left"].abs() / spread).where(filled),
        wild_wells=table.join(excess.rename("excess"), on=["plate", "sample"])["excess"].where(filled) / MANY_FAR,
        lost_wells=table["n_missing"] / (table["n_wells"] + table["n_missing"]) / MANY_MISSING,
    )
    return table.loc[table[list(PLATE_FAULTS)].max(axis=1).sort_values(ascending=False, kind="stable").index]


def _of_controls(result: PlateHits) -> list[Finding]:
    controls = result.wells[result.wells["role"].isin(["positive", "negative"])]
    separation = pd.Series(
        abs(float(ssmd(*(wells["normalised"][wells["role"] == role] for role in ("positive", "negative")))))
        for _, wells in controls.groupby("sample")
    ).dropna()
    if separation.empty:
        text = "Without positive and negative control wells, nothing shows that the assay worked."
        return [Finding("unchecked", "controls", text, advice="Name them with --positive and --negative.")]
    # A control for sensitising differs only in the treated samples, so the screen is judged by its upper quartile.
    typical = separation.clip(upper=99).quantile(0.75)
    level: Level = "good" if typical >= CLEAR_SSMD else "caution" if typical >= FAINT_SSMD else "poor"
    how = {"good": "separate clearly", "caution": "separate, but overlap", "poor": "barely separate, if at all"}[level]
    gap = f"their gap in standard deviations (SSMD) is {typical:.1f}; over {CLEAR_SSMD:g} is clear"
    return [Finding(level, "controls", f"Positive and negative control wells {how}: {gap}.")]


def _of_samples(wells: pd.DataFrame) -> list[Finding]:
    values = wells[wells["role"] == "sample"].groupby(["reagent", "sample"], sort=False)["normalised"].mean().unstack()
    agreement = values.rank().corr(min_periods=FEWEST_PAIRS)  # by ranks, which a few failed wells hardly move
    best = agreement.mask(np.eye(len(agreement), dtype=bool)).max().dropna()
    if best.empty:
        return [Finding("unchecked", "replicates", "There are no replicate samples to compare.")]
    typical = best.median()
    amount = f"the median sample correlates with its closest at r = {typical:.2f}"
    if typical < FAINT_AGREEMENT:
        text = f"Samples hardly agree: {amount}. Few reagents have an effect, or the assay is noisy."
        return [Finding("caution", "replicates", text)]
    odd = faults(
        "caution", "odd_samples", "These samples agree with no other.", best[best < typical / 2].sort_values().index
    )
    return [*odd, Finding("good", "replicates", f"{'The other s' if odd else 'S'}amples agree: {amount}.")]


def _of_plates(result: PlateHits) -> list[Finding]:
    if result.plate_quality.empty:
        return []
    table, found = plate_table(result), []
    for check, (_, text) in PLATE_FAULTS.items():
        bad = table[table[check] > 1].sort_values(check, ascending=False, kind="stable")
        names = "plate " + bad["plate"] + " of sample " + bad["sample"]
        found += faults("caution", check, f"{text} on {len(bad):,} of {counted(len(table), 'plate')}.", names)
    text = f"No plate, of {len(table):,}, stands out by its controls, edges or wells."
    return found or [Finding("good", "plates", text)]


def _of_hits(result: PlateHits) -> list[Finding]:
    hits, tested = result.hits[result.hits["call"] != ""], result.hits["lfdr"].count()
    text = f"At an FDR of {result.record['settings']['fdr']:g}, {len(hits):,} of {counted(tested, 'reagent')} are hits"
    if len(hits):
        names = hits["gene"].where(hits["gene"] != "", hits["reagent"]).unique()
        text += f", led by {some_of(names[:3])}. A hit {hits['call'].iloc[0]}"
    found = [Finding("fact", "hits", f"{text}.")]
    if len(hits) > tested / 2:
        text = "Most reagents are hits, which is true only of a library of hits."
        found.append(Finding("caution", "most_are_hits", text, advice="--threshold asks for larger effects."))
    return found


def _of_zeros(result: PlateHits) -> list[Finding]:
    zero, table, found = result.record["zero"], result.plate_quality, []
    advice = "--zero controls or --zero library settles it."
    if zero and zero["differ"] and not zero["chosen"]:
        level, outcome = _ZEROS[zero["source"]]
        gap = f"The negative controls lie {abs(zero['controls'] - zero['library']):.2g} from the typical reagent."
        found.append(Finding(level, "zero", f"{gap} {outcome}", advice=advice * (level == "caution")))
    if (table["zero"] != "controls").any():
        plates = {source: "plate " + table["plate"][table["zero"] == source].unique() for source in _ZEROS}
        text = "These plates hold mostly hits or few reagents, so their controls set their level."
        found += faults("fact", "plate_zeros", text, plates["controls"])
        text = "On these plates the reagents and the controls disagree about no effect, and a hit must pass both."
        found += faults("caution", "plate_zeros", text, plates["undecided"], advice)
    return found


def _of_genes(result: PlateHits) -> list[Finding]:
    if not (about := result.record["genes"]):
        return []
    hits = result.genes[result.genes["call"] != ""]
    text = f"Taking each gene's reagents together, {len(hits):,} of {counted(len(result.genes), 'gene')} are hits"
    found = [Finding("fact", "hits", text + f", led by {some_of(hits['gene'][:3])}" * bool(len(hits)) + ".")]
    if about["sequences"] == "none":
        text = "Without sequences, the effects of seeds on other genes are not corrected."
        found.append(Finding("fact", "seeds", text, advice="Give the vendor's sheet with --library."))
    if about["single_share"] > 0.5:
        text = (
            f"{about['single_share']:.0%} of the genes have one reagent or pool. For those, the gene's effect cannot "
            "be told from an off-target effect that no seed predicts, so confirm each hit with another siRNA."
        )
        found.append(Finding("caution", "single_reagents", text))
    return found
