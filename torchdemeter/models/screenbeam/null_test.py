"""Tests a gene by a weighted sum of its reagents' normal scores under the learned null."""

import numpy as np
import torch

from torchdemeter.stats.saddlepoint import normal_quantiles

LIMIT, POINTS = 6.0, 121  # of normal scores
MOST_BEND = 0.25
CLASS_RATIO, CLASSES = 1.3, (-10, 16)  # variances over their median are rounded to these powers of the ratio


def gene_z(score: np.ndarray, variance: np.ndarray, gene: np.ndarray, genes: int, lean: float) -> np.ndarray:
    """[genes]: standard normal for a gene whose reagents' scores are. NaN for a gene without reagents.

    The arrays are [pairs] of a reagent and a gene, with the `variance` of the reagent's value under the null. Only some
    of a gene's reagents work, so scores count for more on the side where the screen has its hits: `lean` runs from -1
    where all are depleted to 1 where all are enriched. That bend changes the test's power, and not its null
    distribution, which is worked out for each gene.
    """
    z, (present, member) = np.full(genes, np.nan), np.unique(gene, return_inverse=True)
    power = (np.log(variance / np.median(variance)) / np.log(CLASS_RATIO)).round().clip(*CLASSES)
    powers, kind = np.unique(power, return_inverse=True)
    counts = np.zeros((len(present), len(powers)))
    np.add.at(counts, (member, kind), 1)
    weight, grid = CLASS_RATIO ** (-powers / 2), np.linspace(-LIMIT, LIMIT, POINTS)
    total = np.bincount(member, weight[kind] * _bent(score, lean))
    parts = total, counts, weight[:, None] * _bent(grid, lean), np.exp(-0.5 * grid**2)[None]
    z[present] = normal_quantiles(*map(torch.as_tensor, parts)).numpy()
    alone = counts.sum(1)[member] == 1
    z[gene[alone]] = score[alone]
    return z


def _bent(score: np.ndarray, lean: float) -> np.ndarray:
    score = LIMIT * score / (LIMIT**16 + score**16) ** (1 / 16)  # bounded, but without ties
    bend = MOST_BEND * lean
    return np.expm1(bend * score) / bend if abs(bend) > 1e-6 else score
