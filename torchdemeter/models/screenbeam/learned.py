"""The default fit: learned priors, seed effects, and a null that is checked against negative controls."""

from dataclasses import replace

import numpy as np
import torch
from scipy import special
from scipy.optimize import nnls

from torchdemeter.models.screenbeam.estimates import ContrastEstimates
from torchdemeter.models.screenbeam.gene_mixture import GeneFit, GeneMixture
from torchdemeter.models.screenbeam.grids import Grids
from torchdemeter.models.screenbeam.noise import ReagentChanges
from torchdemeter.models.screenbeam.null_test import NullTest
from torchdemeter.models.screenbeam.seed_effects import SeedEffects
from torchdemeter.stats.spread import robust_sd

PASSES, PASSES_WITH_SEEDS = 2, 3
ROUNDS, LAST_ROUNDS = 2, 8  # of expectation-maximisation, in each pass and at the end
FEWEST_RESIDUALS = 50
FEWEST_CONTROL_SETS = 5
MOST_SHIFT, MOST_INFLATION = 3.0, 1.645  # in standard errors, before the controls overrule the fitted null
WINSOR, WINSOR_VARIANCE = 2.5, 0.9776  # a standard normal clipped there keeps this much variance
FARTHEST = 250.0  # in null SDs


def fit_learned_model(
    changes: ReagentChanges, gene: np.ndarray, eightmers: np.ndarray | None, negative: np.ndarray
) -> ContrastEstimates:
    """`gene` [reagents] uses every code from 0 up, and `negative` marks the reagents that should do nothing."""
    estimates, test = _fit(changes, gene, eightmers, None)
    sets = _control_sets(gene, negative)
    if sets.max() + 1 < FEWEST_CONTROL_SETS:
        return estimates
    z = test.z(sets, negative)
    shift = float(np.median(z))
    anchored = abs(shift) > MOST_SHIFT * max(robust_sd(z), 1) * np.sqrt(np.pi / 2 / len(z))
    if anchored:
        estimates, test = _fit(changes, gene, eightmers, negative)
        z = test.z(sets, negative)
    limit = WINSOR * max(robust_sd(z), 1)  # lists of controls hold a few true hits
    variance = float(np.mean(z.clip(-limit, limit) ** 2)) / WINSOR_VARIANCE
    inflation = np.sqrt(variance) if variance > 1 + MOST_INFLATION * np.sqrt(2 / len(z)) else 1.0
    checks = {
        "control_sets": len(z),
        "control_z_median": shift,
        "control_z_sd": float(np.sqrt(variance)),
        "centred_on_controls": bool(anchored),
        "null_widened_by": float(inflation),
    }
    return replace(estimates, z=estimates.z / inflation, sd=estimates.sd * inflation, checks=estimates.checks | checks)


def _fit(
    changes: ReagentChanges, gene: np.ndarray, eightmers: np.ndarray | None, anchors: np.ndarray | None
) -> tuple[ContrastEstimates, NullTest]:
    """Alternate between genes and seeds. With `anchors`, only those reagents teach the null."""
    value, sizes = changes.value, np.bincount(gene)
    means, several = np.bincount(gene, value) / sizes, sizes[gene] > 1
    about_gene = ((value - means[gene]) * np.sqrt(sizes / (sizes - 1).clip(1))[gene])[several]
    centre = _mode(means) if anchors is None else float(np.median(value[anchors]))
    spread = robust_sd(about_gene if several.mean() > 0.2 else value)
    unit = max(spread, float(np.sqrt(np.median(changes.noise))) / 2)
    value, noise = (value - centre) / unit, changes.noise / unit**2
    variance, by_seeds = noise + max(1 - np.median(noise), 0), np.zeros(len(gene))
    mixture = GeneMixture(torch.as_tensor(gene), None if anchors is None else torch.as_tensor(anchors))
    seeds = None if eightmers is None else SeedEffects(eightmers, gene)

    def fit_genes(rounds: int) -> tuple[GeneFit, Grids, float]:
        scale = float(max(np.sqrt(np.median(variance)), np.quantile(np.abs(value), 0.999) / FARTHEST))
        scaled = np.stack([((value - by_seeds) / scale).clip(-FARTHEST, FARTHEST), variance / scale**2])
        grids = Grids(mixture.gene, *torch.as_tensor(scaled, dtype=torch.float32))
        return mixture.fit(grids, rounds), grids, scale

    for _ in range(PASSES_WITH_SEEDS if seeds else PASSES):
        fit, _, scale = fit_genes(ROUNDS)
        left = value - (fit.on_target.numpy() + fit.null_mean) * scale
        if seeds:
            seeds.update(left, variance)
            by_seeds = seeds.effect
        if several.sum() >= FEWEST_RESIDUALS:
            variance = _null_variance(left - by_seeds, noise, by_seeds, variance, several)
    fit, grids, scale = fit_genes(LAST_ROUNDS)

    test, null_sd = mixture.null_test(grids, fit.effect), scale * unit
    effect, sd, on_target = (part.double().numpy() * null_sd for part in (fit.effect, fit.sd, fit.on_target))
    seed_effect = by_seeds * unit if seeds else None
    checks = {"null_sd": null_sd} | ({} if seed_effect is None else {"seed_sd": float(seed_effect.std())})
    z = test.z(gene, slice(None))
    return ContrastEstimates(effect, sd, z, on_target, seed_effect, centre + fit.null_mean * null_sd, checks), test


def _null_variance(
    left: np.ndarray, noise: np.ndarray, by_seeds: np.ndarray, before: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """Explain squared residuals by noise, a constant, and the seed effect: reagents load their seeds unequally."""
    terms = np.stack([noise, noise**0, by_seeds.clip(max=0) ** 2, by_seeds.clip(min=0) ** 2, np.abs(by_seeds)], axis=1)
    squares = (left**2 / before).clip(max=12)
    variance = terms @ nnls((terms / before[:, None])[rows], squares[rows])[0]
    return variance.clip(noise / 4)


def _mode(values: np.ndarray) -> float:
    """The peak of a kernel density, which stays with the inactive genes when many others move one way."""
    places = np.quantile(values, np.linspace(0.02, 0.98, 97))
    sample = np.quantile(values, np.linspace(0, 1, min(len(values), 2000)))
    quarter = np.min(places[25:] - places[:-25])
    width = max(quarter * max(1.0, 4 * len(values) ** -0.2), 1e-6)
    density = special.softmax(-0.5 * ((places[:, None] - sample) / width) ** 2, axis=None).sum(1)
    return float(places[density >= density.max() * (1 - 1e-9)].mean())


def _control_sets(gene: np.ndarray, negative: np.ndarray) -> np.ndarray:
    """Label the negative reagents with sets that are like genes: their own genes, or runs of the usual size where
    they are listed singly or under one name. With none, the one label is -1."""
    if not negative.any():
        return np.array([-1])
    sizes = np.bincount(gene)
    usual = int(np.median(sizes[np.unique(gene[~negative])])) if not negative.all() else 1
    own = gene[negative]
    count = np.bincount(own)[own]
    pooled = (count == 1) | (count > 3 * usual)
    return np.unique(np.where(pooled, len(sizes) + (np.cumsum(pooled) - 1) // usual, own), return_inverse=True)[1]
