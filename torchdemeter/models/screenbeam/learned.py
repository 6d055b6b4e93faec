"""The default fit: learned priors, seed effects, and a null that is checked against negative controls."""

from dataclasses import replace

import numpy as np
import torch
from scipy import special
from scipy.optimize import nnls

from torchdemeter.models.screenbeam.estimates import Estimates
from torchdemeter.models.screenbeam.gene_mixture import GeneMixture
from torchdemeter.models.screenbeam.noise import FoldChanges, robust_sd
from torchdemeter.models.screenbeam.seed_effects import SeedEffects

SEED_ROUNDS, ROUNDS, LAST_ROUNDS = 4, 2, 8
FEWEST_CONTROL_SETS = 5
MOST_SHIFT, MOST_INFLATION = 3.0, 1.645  # in standard errors, before the controls overrule the fitted null
WINSOR, WINSOR_VARIANCE = 2.5, 0.9776  # a standard normal clipped there keeps this much variance
FARTHEST = 250.0  # in null SDs


def fit_learned_model(
    changes: FoldChanges, gene: np.ndarray, eightmers: np.ndarray | None, negative: np.ndarray
) -> Estimates:
    """`gene` [reagents] uses every code from 0 up, and `negative` marks the reagents that should do nothing."""
    estimates, score, weight = _fit(changes, gene, eightmers, None)
    sets = _control_sets(gene, negative)
    if sets.max() + 1 < FEWEST_CONTROL_SETS:
        return estimates
    z = _combined(score[negative], weight[negative], sets)
    shift = float(np.median(z))
    anchored = abs(shift) > MOST_SHIFT * max(robust_sd(z), 1) * np.sqrt(np.pi / 2 / len(z))
    if anchored:
        estimates, score, weight = _fit(changes, gene, eightmers, negative)
        z = _combined(score[negative], weight[negative], sets)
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
    changes: FoldChanges, gene: np.ndarray, eightmers: np.ndarray | None, anchors: np.ndarray | None
) -> tuple[Estimates, np.ndarray, np.ndarray]:
    """Also returns each reagent's normal score and its weight. With `anchors`, only they teach the null."""
    value, sizes = changes.value, np.bincount(gene)
    means = np.bincount(gene, value) / sizes
    several = sizes[gene] > 1
    # A lone reagent's off-target effect cannot be told from its gene's, so it does not teach the null.
    about_gene = ((value - means[gene]) * np.sqrt(sizes / (sizes - 1).clip(1))[gene])[several]
    centre = _mode(means) if anchors is None else float(np.median(value[anchors]))
    spread = robust_sd(about_gene if several.mean() > 0.2 else value)
    unit = max(spread, float(np.sqrt(np.median(changes.noise))) / 2)
    value, noise = ((value - centre) / unit).clip(-FARTHEST, FARTHEST), changes.noise / unit**2
    if anchors is None:
        mixture = GeneMixture(torch.as_tensor(gene), torch.as_tensor(sizes > 1), anchored=False)
    else:  # the anchors also count as one more gene, which is held at zero
        extra = np.full(anchors.sum(), len(sizes))
        mixture = GeneMixture(
            torch.as_tensor(np.r_[gene, extra]), torch.arange(len(sizes) + 1) == len(sizes), anchored=True
        )
    rows = np.r_[np.arange(len(gene)), np.flatnonzero(anchors) if anchors is not None else []].astype(int)
    seeds = None if eightmers is None else SeedEffects(eightmers, gene)

    variance, by_seeds, scale = noise + max(1 - np.median(noise), 0), np.zeros(len(gene)), 1.0
    for rounds in [*[ROUNDS] * (SEED_ROUNDS if seeds else 2), LAST_ROUNDS]:
        scale = float(np.sqrt(np.median(variance)))
        given = torch.as_tensor(np.stack([(value - by_seeds) / scale, variance / scale**2])[:, rows]).float()
        fit = mixture.fit(given[0], given[1], rounds)
        on_target = fit.on_target[: len(gene)].numpy() * scale
        if rounds == LAST_ROUNDS:
            break
        left = value - on_target - fit.null_mean * scale
        if seeds:
            seeds.update(left, variance)
            by_seeds = seeds.effect
        if several.sum() > 50:
            variance = _null_variance(left - by_seeds, noise, by_seeds, variance, several)

    score, weight = fit.score[: len(gene)].numpy(), variance**-0.5
    effect, sd = (part[: len(sizes)].double().numpy() * scale * unit for part in (fit.effect, fit.sd))
    estimates = Estimates(
        effect,
        sd,
        _combined(score, weight, gene),
        on_target.astype(float) * unit,
        by_seeds * unit if seeds else None,
        centre + fit.null_mean * scale * unit,
        {"null_sd": scale * unit} | ({"seed_sd": float(by_seeds.std() * unit)} if seeds else {}),
    )
    return estimates, score, weight


def _combined(score: np.ndarray, weight: np.ndarray, group: np.ndarray) -> np.ndarray:
    """Stouffer's weighted sum, which is standard normal if the scores are."""
    return np.bincount(group, weight * score) / np.sqrt(np.bincount(group, weight**2))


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
