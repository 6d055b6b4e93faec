"""The quality of a contrast, in words."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from torchdemeter.analysis.verdicts.findings import Finding, Level, Verdict, faults
from torchdemeter.analysis.verdicts.samples import judge_samples
from torchdemeter.analysis.verdicts.zero import judge_zero
from torchdemeter.io.names import counted, some_of
from torchdemeter.results.contrasts import Contrasts

FDR = 0.1
MANY_LOST, MOST_LOST = 0.2, 0.5  # shares of the reagents
LOW_WEIGHT = 1 / 3
STEEP = 3.0  # log2
SHALLOW = 2.0  # log2 below the median sample
CLEAR_SHARE, FAINT_SHARE = 0.3, 0.1  # of the fold changes' variance that is not noise


def judge_contrasts(result: Contrasts) -> Verdict:
    designs = result.record["contrasts"]
    genes, reagents, samples = (
        dict(list(table.groupby("contrast", sort=False))) for table in (result.genes, result.reagents, result.samples)
    )
    of_contrasts = (
        replace(finding, contrast=name if len(designs) > 1 else "")
        for name, design in designs.items()
        for finding in _of_contrast(genes[name], reagents[name], samples[name], design)
    )
    return Verdict([*of_contrasts, *judge_samples(result.record, agreement=False)])


def _of_contrast(
    genes: pd.DataFrame, reagents: pd.DataFrame, samples: pd.DataFrame, design: dict[str, Any]
) -> list[Finding]:
    """The tables have one contrast's rows, and `design` is its entry in the record."""
    hits = genes[genes["fdr"] <= FDR]
    shallow = samples[samples["offset"] < samples["offset"].quantile() - SHALLOW].sort_values("offset")
    return [
        *_of_design(design),
        *_of_replicates(reagents, samples, design),
        _of_losses(reagents),
        *faults(
            "caution",
            "shallow_samples",
            "These samples have under a quarter of the median sample's reads or intensity.",
            shallow["sample"],
        ),
        *_of_null(len(hits) / max(genes["fdr"].count(), 1), design),
        *_of_near_misses(genes, design),
        _of_hits(hits, genes["fdr"].count()),
    ]


def _of_design(design: dict[str, Any]) -> list[Finding]:
    found = []
    if "confounded_with" in design:
        text = "The two sides are in different batches, so what a batch does cannot be told from a hit."
        found.append(Finding("caution", "batches", text))
    elif "adjusted_for" in design:
        found.append(Finding("fact", "batches", "Samples are compared within their own batch."))
    if "pools" in design:
        found.append(Finding("fact", "pools", f"The library was screened in {len(design['pools'])} pools."))
    if "averaged" in design:
        text = "Replicates differ as after a bottleneck, so their counts are averaged, and not their logs."
        found.append(Finding("fact", "bottleneck", text))
    if columns := design.get("not_in_formula"):
        text = f"Samples that differ in {some_of(columns)} are taken for replicates."
        found.append(Finding("caution", "formula", text, advice="Add that to --design."))
    return found


def _of_replicates(reagents: pd.DataFrame, samples: pd.DataFrame, design: dict[str, Any]) -> list[Finding]:
    if design.get("degrees_of_freedom") == 0 or len(design["case"]) == len(design["control"]) == 1:
        text = "There are no replicates, so a failed sample cannot be told from a real change."
        return [Finding("unchecked", "replicates", text)]
    odd = samples[samples["weight"] < LOW_WEIGHT].sort_values("weight")["sample"]
    found = faults("caution", "odd_samples", "These samples count for less, as they differ from their replicates.", odd)
    variance, noise = reagents["fold_change"].var(), (reagents["fold_change_sd"] ** 2).mean()
    share = float(np.clip(1 - noise / variance, 0, 0.99)) if variance > 0 else 0.0
    amount = f"{share:.0%} of the variance of the fold changes is more than noise"
    if share >= CLEAR_SHARE:
        return [*found, Finding("good", "replicates", f"{'The other r' if found else 'R'}eplicates agree: {amount}.")]
    how = "little" if share >= FAINT_SHARE else "hardly"
    text = f"The two sides differ {how} more than replicates do: {amount}."
    return [*found, Finding("caution", "replicates", f"{text} Few genes have an effect, or the screen is noisy.")]


def _of_losses(reagents: pd.DataFrame) -> Finding:
    lost = reagents["reason"][reagents["reason"] != ""].value_counts()
    share = lost.sum() / len(reagents)
    level: Level = "poor" if share > MOST_LOST else "caution" if share > MANY_LOST else "good"
    causes = some_of(f"{count:,} have {reason}" for reason, count in lost.items())
    used = f"{len(reagents) - lost.sum():,} of {counted(len(reagents), 'reagent')} are used"
    return Finding(level, "reagents", f"{used}; {causes}." if causes else f"{used}.")


def _of_null(share_of_hits: float, design: dict[str, Any]) -> list[Finding]:
    zero = design.get("zero")
    found = [judge_zero(zero, chosen=zero["chosen"])] if zero and zero["controls"] is not None else []
    if (factor := design.get("null_widened_by", 1)) > 1:
        text = f"The negative controls vary {factor:.2f} times as much as expected, so the test was made stricter."
        return [*found, Finding("caution", "null", text)]
    if "control_sets" in design:
        how = "set the zero, and vary as" if design["centred_on_controls"] else "behave as"
        return [Finding("good", "null", f"The negative controls {how} reagents without an effect should.")]
    if share_of_hits > 0.3 and not found:
        text = f"{share_of_hits:.0%} of the genes are hits, which may have moved the zero."
        return [Finding("caution", "zero", text, advice="Check it with --negative.")]
    return found


def _of_near_misses(genes: pd.DataFrame, design: dict[str, Any]) -> list[Finding]:
    """Genes that fall or rise steeply, in a screen where single reagents also do so by chance."""
    steep = genes[(genes["unshrunk_effect"].abs() > STEEP) & (genes["p_value"] < 0.05) & (genes["fdr"] > FDR)]
    if design.get("null_sd", 0) < STEEP / 2 or design.get("per_unit_of"):
        return []
    text = (
        f"These genes change over {2**STEEP:g}-fold and are still no hits, since reagents scatter by "
        f"{design['null_sd']:.1f} log2 whatever their gene. They are the ones to retest."
    )
    advice = "Rank by z, and read unshrunk_effect for their size."
    return faults(
        "caution", "wide_null", text, steep.sort_values("unshrunk_effect", key=lambda size: -size.abs())["gene"], advice
    )


def _of_hits(hits: pd.DataFrame, tested: int) -> Finding:
    hits = hits.sort_values("p_value", kind="stable")
    sides = {"depleted": hits["gene"][hits["effect"] < 0], "enriched": hits["gene"][hits["effect"] > 0]}
    words = " and ".join(
        f"{len(names):,} {side}" + (f" (led by {some_of(names[:3])})" if len(names) else "")
        for side, names in sides.items()
    )
    return Finding("fact", "hits", f"At an FDR of {FDR:g}, {counted(tested, 'gene')} tested give {words}.")
