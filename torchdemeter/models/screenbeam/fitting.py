"""One contrast, from its reagents' fold changes to its genes."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import numpy as np
from scipy import special

from torchdemeter.library.reagent_labels import ReagentLabels
from torchdemeter.models.genes.fitting import fit_genes
from torchdemeter.models.genes.reagents import Reagents
from torchdemeter.models.screenbeam.null_test import gene_z
from torchdemeter.models.screenbeam.preparation import Prepared
from torchdemeter.models.screenbeam.quadrature import fit_paper_model
from torchdemeter.stats.fdr import benjamini_hochberg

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
    zero: Literal["controls", "library"] | None,
) -> ContrastFit:
    kept, genes = prepared.kept, len(labels.genes)
    value, noise, negative = prepared.changes.value[kept], prepared.changes.noise[kept], labels.negative[kept]
    every = _kept_pairs(labels, kept)
    pairs = every[labels.tested[every[:, 1]]]
    reagent, gene = pairs.T
    own_sequences = None if sequences is None or kind == "none" else sequences[kept]
    reagents = Reagents(value, noise, pairs, genes, own_sequences, kind, negative, prepared.pool[kept])
    found = fit_genes(reagents, zero=zero if negative.any() else None)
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
    by_reagent = {
        "effect": np.where(np.isin(np.arange(len(value)), reagent), found.on_target, np.nan),
        "fold_change": fold_change,
        "fold_change_sd": np.sqrt(noise),
        "seed_effect": by_sequence * (np.nan if kind == "none" else 1),
    }
    checks = {"zero": asdict(found.zero) | {"chosen": zero is not None}, "null_sd": float(np.median(found.null_sd))}
    return ContrastFit(by_gene, _spread(by_reagent, kept), checks | {"control_reagents": int(negative.sum())})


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
    return ContrastFit(by_gene, _spread(by_reagent, kept))


def _kept_pairs(labels: ReagentLabels, kept: np.ndarray) -> np.ndarray:
    """[pairs, 2], with reagents numbered among the kept."""
    reagent, gene = labels.targets[kept[labels.targets[:, 0]]].T
    return np.column_stack([(np.cumsum(kept) - 1)[reagent], gene])


def _means(values: np.ndarray, gene: np.ndarray, genes: int) -> tuple[np.ndarray, np.ndarray]:
    sizes = np.bincount(gene, minlength=genes)
    return np.bincount(gene, values, genes) / np.where(sizes > 0, sizes, np.nan), sizes


def _two_sided(z: np.ndarray) -> np.ndarray:
    return (2 * special.ndtr(-np.abs(z))).clip(np.finfo(float).tiny)


def _spread(columns: dict[str, np.ndarray], kept: np.ndarray) -> dict[str, np.ndarray]:
    every = np.full((len(columns), len(kept)), np.nan)
    every[:, kept] = list(columns.values())
    return dict(zip(columns, every, strict=True))
