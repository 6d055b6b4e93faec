"""One contrast, from its reagents' fold changes to its genes."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
from scipy import special

from torchdemeter.library.controls import ZeroChoice
from torchdemeter.library.reagent_labels import ReagentLabels
from torchdemeter.models.genes.fitting import fit_genes
from torchdemeter.models.genes.reagents import GeneEffects, Reagents
from torchdemeter.models.screenbeam.null_test import gene_z
from torchdemeter.models.screenbeam.preparation import Prepared
from torchdemeter.models.screenbeam.quadrature import fit_paper_model
from torchdemeter.stats.fdr import benjamini_hochberg
from torchdemeter.stats.spread import robust_sd

# Chance can only add to the noise. The rest of it is left for chance to learn, so that too high an estimate is mended.
NOISE_SHARE = 0.8
CLEAR_SKEW = 2.0  # in standard errors
FEWEST_CONTROL_GENES = 5
WINSOR, WINSOR_VARIANCE = 2.5, 0.9776  # a standard normal clipped there keeps this much variance
LEAN_GENES = 10.0  # the weight of the prior that hits are as often enriched as depleted


@dataclass(frozen=True, eq=False)
class ContrastFit:
    """Columns of the result's tables, with NaN for what has no estimate."""

    genes: dict[str, np.ndarray]  # [genes]
    reagents: dict[str, np.ndarray]  # [reagents]
    checks: dict[str, Any] = field(default_factory=dict)  # for the record


def fit_default(
    prepared: Prepared,
    labels: ReagentLabels,
    sequences: np.ndarray | None,
    kind: str,
    zero: ZeroChoice | None,
) -> ContrastFit:
    kept, genes = prepared.kept, len(labels.genes)
    value, noise, negative = prepared.changes.value[kept], prepared.changes.noise[kept], labels.negative[kept]
    every = _kept_pairs(labels, kept)
    pairs = every[labels.tested[every[:, 1]]]
    reagent, gene = pairs.T
    own_sequences = None if sequences is None or kind == "none" else sequences[kept]
    reagents = Reagents(value, NOISE_SHARE * noise, pairs, genes, own_sequences, kind, negative, prepared.pool[kept])
    choice = zero if negative.any() else None
    if _tails_upwards(value[reagent], gene):
        found = _turned_over(fit_genes(replace(reagents, value=-value), zero=choice))
    else:
        found = fit_genes(reagents, zero=choice)
    effect, by_sequence, null_variance = found.effect, found.by_sequence, found.null_sd**2
    fold_change = value - found.zero.value
    lean = np.nansum(effect * np.abs(effect)) / (np.nansum(effect**2) + LEAN_GENES * np.median(null_variance))
    z = np.full(genes, np.nan)
    if len(pairs):
        z = gene_z(found.null_score[reagent], null_variance[reagent], gene, genes, lean)
    plain, sizes = _means((fold_change - by_sequence)[every[:, 0]], every[:, 1], genes)
    plain_se = np.sqrt(_means(null_variance[every[:, 0]], every[:, 1], genes)[0] / sizes.clip(1))
    tested = np.isfinite(z)
    by_gene = {
        "effect": np.where(tested, effect, np.nan),
        "sd": np.where(tested, found.sd, np.nan),
        "z": z,
        "p_value": _two_sided(z),
        "fdr": np.where(tested, found.fdr, np.nan),
        "unshrunk_effect": np.where(tested, found.unshrunk_effect, plain),
        "unshrunk_se": np.where(tested, found.unshrunk_se, plain_se),
        "fold_change": plain,
    }
    widening = _controls_scatter(z[labels.control & tested])
    if widening > 1:
        by_gene = _widened(by_gene, widening)
    by_reagent = {
        "effect": np.where(np.isin(np.arange(len(value)), reagent), found.on_target, np.nan),
        "fold_change": fold_change,
        "fold_change_sd": np.sqrt(noise),
        "seed_effect": by_sequence * (np.nan if kind == "none" else 1),
    }
    checks = {"zero": asdict(found.zero) | {"chosen": zero is not None}, "null_sd": float(np.median(found.null_sd))}
    checks |= {"control_reagents": int(negative.sum()), "null_widened_by": widening}
    return ContrastFit(by_gene, _for_all_reagents(by_reagent, kept), checks)


def fit_paper(prepared: Prepared, labels: ReagentLabels) -> ContrastFit:
    """Each reagent has one gene at most, and one without stands alone."""
    kept, genes, roles = prepared.kept, len(labels.genes), prepared.design.roles
    reagent, gene = _kept_pairs(labels, kept).T
    own = genes + np.arange(kept.sum())
    own[reagent] = gene
    present, own = np.unique(own, return_inverse=True)
    logs, value = prepared.logs[kept], prepared.changes.value[kept]
    fit = fit_paper_model(logs[:, roles == "control"], logs[:, roles == "case"], own)
    effect, sd, z, fdr = np.full((4, genes), np.nan)
    named = present < genes
    effect[present[named]], sd[present[named]], z[present[named]] = fit.effect[named], fit.sd[named], fit.z[named]
    fdr[present[named]] = benjamini_hochberg(_two_sided(fit.z[named]))
    by_gene = {"effect": effect, "sd": sd, "z": z, "p_value": _two_sided(z), "fdr": fdr}
    by_gene |= {"unshrunk_effect": effect, "unshrunk_se": sd, "fold_change": _means(value[reagent], gene, genes)[0]}
    by_reagent = {
        "effect": np.where(named[own], fit.reagent_effect, np.nan),
        "fold_change": value,
        "fold_change_sd": np.sqrt(prepared.changes.noise[kept]),
        "seed_effect": np.full(len(value), np.nan),
    }
    return ContrastFit(by_gene, _for_all_reagents(by_reagent, kept))


def _tails_upwards(value: np.ndarray, gene: np.ndarray) -> bool:
    """Whether the long tail is of enrichment, both in the library and within genes. Both arrays are [pairs].

    The gene model expects it on the negative side, as in a dropout screen, so such a contrast is turned over for it.
    """
    if not len(value):
        return False
    within = value - _means(value, gene, gene.max() + 1)[0][gene]
    cubes = [part.clip(-5 * part.std(), 5 * part.std()) ** 3 for part in (value - value.mean(), within)]
    return all(part.mean() * np.sqrt(len(part)) > CLEAR_SKEW * part.std() for part in cubes)


def _turned_over(found: GeneEffects) -> GeneEffects:
    signed = ("effect", "unshrunk_effect", "on_target", "by_sequence", "null_score")
    turned = {name: -getattr(found, name) for name in signed}
    return replace(found, **turned, below=found.above, above=found.below, zero=found.zero.scaled(-1.0))


def _controls_scatter(z: np.ndarray) -> float:
    """The SD of the control genes' z, if it is clearly over 1: their reagents then share what the null lacks."""
    if len(z) < FEWEST_CONTROL_GENES:
        return 1.0
    limit = WINSOR * max(robust_sd(z), 1)  # lists of controls hold a few true hits
    variance = float(np.var((z - np.median(z)).clip(-limit, limit), ddof=1)) / WINSOR_VARIANCE
    return variance**0.5 if variance > special.chdtri(len(z) - 1, 0.05) / (len(z) - 1) else 1.0


def _widened(by_gene: dict[str, np.ndarray], factor: float) -> dict[str, np.ndarray]:
    """A gene must then also stand out from the control genes."""
    z, fdr = by_gene["z"] / factor, by_gene["fdr"].copy()
    tested = np.isfinite(z)
    fdr[tested] = np.maximum(fdr[tested], benjamini_hochberg(_two_sided(z[tested])))
    errors = {name: by_gene[name] * factor for name in ("sd", "unshrunk_se")}
    return by_gene | errors | {"z": z, "p_value": _two_sided(z), "fdr": fdr}


def _kept_pairs(labels: ReagentLabels, kept: np.ndarray) -> np.ndarray:
    """[pairs, 2], with reagents numbered among the kept."""
    reagent, gene = labels.targets[kept[labels.targets[:, 0]]].T
    return np.column_stack([(np.cumsum(kept) - 1)[reagent], gene])


def _means(values: np.ndarray, gene: np.ndarray, genes: int) -> tuple[np.ndarray, np.ndarray]:
    sizes = np.bincount(gene, minlength=genes)
    return np.bincount(gene, values, genes) / np.where(sizes > 0, sizes, np.nan), sizes


def _two_sided(z: np.ndarray) -> np.ndarray:
    return (2 * special.ndtr(-np.abs(z))).clip(np.finfo(float).tiny)


def _for_all_reagents(columns: dict[str, np.ndarray], kept: np.ndarray) -> dict[str, np.ndarray]:
    every = np.full((len(columns), len(kept)), np.nan)
    every[:, kept] = list(columns.values())
    return dict(zip(columns, every, strict=True))
