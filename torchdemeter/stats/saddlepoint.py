"""Tail probabilities of sums of independent terms, by the saddlepoint approximation."""

import math

import torch
from torch import Tensor

TILTS, LEAST_TILT, MOST_TILT = 60, 0.02, 12.0  # on each side of zero, in reciprocal SDs of the widest term


def normal_quantiles(total: Tensor, counts: Tensor, terms: Tensor, chances: Tensor) -> Tensor:
    """The standard normal quantile of each `total` [sums] in its own distribution (Barndorff-Nielsen's r*).

    A sum has `counts` [sums, kinds] terms of each kind, which take the values `terms` with the probabilities
    `chances`, both [kinds, values]. The approximation keeps its relative error small far into the tails.
    """
    total, counts, terms, chances = (part.double() for part in (total, counts, terms, chances))
    chances = chances / chances.sum(1, keepdim=True)
    means = (chances * terms).sum(1)
    terms, total = terms - means[:, None], total - counts @ means
    variances = (chances * terms**2).sum(1)
    side = torch.logspace(math.log10(LEAST_TILT), math.log10(MOST_TILT), TILTS, dtype=torch.float64)
    typical = (counts.sum(0) @ variances / counts.sum()).sqrt()
    tilts = torch.cat([-side.flip(0), side]) / typical
    logs = chances.log()[..., None] + terms[..., None] * tilts
    tilted = logs.softmax(1)
    first = (tilted * terms[..., None]).sum(1)
    second = (tilted * (terms[..., None] - first[:, None]) ** 2).sum(1)
    slopes = counts @ first  # of each sum's cumulant generating function: the totals whose tails the tilts give
    upper = torch.searchsorted(slopes, total[:, None]).clamp(1, len(tilts) - 1)
    near = torch.cat([upper - 1, upper], dim=1)
    at, tilt = slopes.gather(1, near), tilts[near]
    level, curvature = ((counts[:, None] * table.T[near]).sum(2) for table in (logs.logsumexp(1), second))
    root = tilt.sign() * (2 * (tilt * at - level)).clamp_min(1e-30).sqrt()
    quantile = root + ((tilt * curvature.sqrt() / root).log() / root).clamp(-1, 1)
    share = ((total - at[:, 0]) / (at[:, 1] - at[:, 0]).clamp_min(1e-300)).clamp(0, 1)
    return quantile[:, 0].lerp(quantile[:, 1], share)
