"""Labels one contrast's estimates, with a row for every gene, reagent and sample."""

import numpy as np
import pandas as pd
from scipy import special

from torchdemeter.assays.counts.comparisons import Comparison
from torchdemeter.models.screenbeam.estimates import ContrastEstimates
from torchdemeter.models.screenbeam.fitting import LOW_COUNT, MISSING, Prepared
from torchdemeter.stats.fdr import benjamini_hochberg


def reagent_table(reagents: np.ndarray, genes: np.ndarray, prepared: Prepared, fit: ContrastEstimates) -> pd.DataFrame:
    fitted = {
        "effect": np.where(genes[prepared.kept] == "", np.nan, fit.reagent_effect),
        "fold_change": prepared.changes.value - fit.centre,
        "fold_change_sd": np.sqrt(prepared.changes.noise),
        "seed_effect": np.nan if fit.seed_effect is None else fit.seed_effect,
    }
    table = pd.DataFrame(fitted, index=np.flatnonzero(prepared.kept)).reindex(range(len(reagents)))
    return pd.DataFrame({"reagent": reagents, "gene": genes, **table, "reason": prepared.reason})


def gene_table(labels: np.ndarray, gene: np.ndarray, reagents: pd.DataFrame, fit: ContrastEstimates) -> pd.DataFrame:
    """`gene` [reagents] indexes `labels`; codes beyond them are reagents without a gene, which get no row."""
    kept, low, missing = (
        np.bincount(gene, reagents.reason == reason).astype(int) for reason in ("", LOW_COUNT, MISSING)
    )
    table = pd.DataFrame({"effect": fit.effect, "sd": fit.sd, "z": fit.z}, index=np.flatnonzero(kept))
    table = table.reindex(range(len(labels)))
    table["p_value"] = (2 * special.ndtr(-table.z.abs())).clip(lower=np.finfo(float).tiny)
    tested = table.p_value.dropna()
    table["fdr"] = pd.Series(benjamini_hochberg(tested.to_numpy()), tested.index)
    table["fold_change"] = (reagents.fold_change - reagents.seed_effect.fillna(0)).groupby(gene).mean()
    table["n_reagents_total"] = (kept + low + missing)[: len(labels)]
    reason = np.select([kept > 0, missing == 0, low == 0], ["", LOW_COUNT, MISSING], f"{LOW_COUNT} or {MISSING}")
    table = pd.DataFrame({"gene": labels, "n_reagents": kept[: len(labels)], **table, "reason": reason[: len(labels)]})
    return table.sort_values("z", kind="stable", ignore_index=True)


def sample_table(comparison: Comparison, prepared: Prepared) -> pd.DataFrame:
    roles = [role for role in ("case", "control", "case_start", "control_start") for _ in getattr(comparison, role)]
    weights = prepared.changes.sample_weights
    if sum(map(len, weights)) < len(roles):  # the samples of a pair share its weight
        weights = [weights[0], *weights]
    columns = {"sample": comparison.samples, "role": roles, "offset": prepared.offsets}
    return pd.DataFrame(columns).assign(weight=np.concatenate(weights))
