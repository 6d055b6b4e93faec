"""The quality of a contrast, in words."""

from typing import Any

import numpy as np
import pandas as pd

from torchdemeter.reporting.contrasts.charts import FDR
from torchdemeter.reporting.page import Finding, Level, counted, faults, listed

MANY_LOST, MOST_LOST = 0.2, 0.5  # shares of the reagents
LOW_WEIGHT = 1 / 3
SHALLOW = 2.0  # log2 below the median sample
CLEAR_SHARE, FAINT_SHARE = 0.3, 0.1  # of the fold changes' variance that is not noise


def findings(
    genes: pd.DataFrame, reagents: pd.DataFrame, samples: pd.DataFrame, design: dict[str, Any]
) -> list[Finding]:
    """The tables have one contrast's rows, and `design` is its entry in the record."""
    hits = genes[genes["fdr"] <= FDR]
    offset = samples["offset"]
    return [
        _of_replicates(reagents, design),
        _of_losses(reagents),
        *faults(
            "caution", "These samples disagree with their replicates", samples["sample"][samples["weight"] < LOW_WEIGHT]
        ),
        *faults(
            "caution",
            "These samples have under a quarter of the median sample's reads or intensity",
            samples["sample"][offset < offset.quantile() - SHALLOW],
        ),
        *_of_null(len(hits) / max(genes["fdr"].count(), 1), design),
        _of_hits(hits, genes["fdr"].count()),
    ]


def _of_replicates(reagents: pd.DataFrame, design: dict[str, Any]) -> Finding:
    if len(design["case"]) == len(design["control"]) == 1:
        return Finding("unchecked", "There are no replicates, so a failed sample cannot be told from a real change.")
    variance, noise = reagents["fold_change"].var(), (reagents["fold_change_sd"] ** 2).mean()
    share = float(np.clip(1 - noise / variance, 0, 0.99)) if variance > 0 else 0.0
    amount = f"{share:.0%} of the variance of the fold changes is more than noise"
    if share >= CLEAR_SHARE:
        return Finding("good", f"Replicates agree: {amount}.")
    how = "little" if share >= FAINT_SHARE else "hardly"
    return Finding(
        "caution",
        f"The two sides differ {how} more than replicates do: {amount}. "
        "Few genes have an effect, or the screen is noisy.",
    )


def _of_losses(reagents: pd.DataFrame) -> Finding:
    lost = reagents["reason"][reagents["reason"] != ""].value_counts()
    share = lost.sum() / len(reagents)
    level: Level = "poor" if share > MOST_LOST else "caution" if share > MANY_LOST else "good"
    causes = listed(f"{count:,} have {reason}" for reason, count in lost.items())
    used = f"{len(reagents) - lost.sum():,} of {counted(len(reagents), 'reagent')} are used"
    return Finding(level, f"{used}; {causes}." if causes else f"{used}.")


def _of_null(share_of_hits: float, design: dict[str, Any]) -> list[Finding]:
    found = []
    if design.get("null_widened_by", 1) > 1:
        text = (
            f"The negative controls vary more than the fitted null, so z is divided by {design['null_widened_by']:.2f}."
        )
        found.append(Finding("caution", text))
    elif "control_sets" in design:
        how = "set the zero, and vary as" if design["centred_on_controls"] else "behave as"
        found.append(Finding("good", f"The negative controls {how} the fitted null says that they should."))
    elif share_of_hits > 0.3:
        text = f"{share_of_hits:.0%} of the genes are hits, which may have moved the zero. Check it with --negative."
        found.append(Finding("caution", text))
    return found


def _of_hits(hits: pd.DataFrame, tested: int) -> Finding:
    hits = hits.sort_values("p_value", kind="stable")
    sides = {"depleted": hits["gene"][hits["z"] < 0], "enriched": hits["gene"][hits["z"] > 0]}
    words = (
        f"{len(names):,} {side}" + (f" (led by {listed(names[:3])})" if len(names) else "")
        for side, names in sides.items()
    )
    return Finding("fact", f"At an FDR of {FDR:g}, {counted(tested, 'gene')} tested give {' and '.join(words)}.")
