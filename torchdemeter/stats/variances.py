"""Empirical Bayes for many variances, each seen through a few noisy values."""

import torch
from torch import Tensor


def shrink_variances(estimate: Tensor, information: Tensor, typical: Tensor | float) -> Tensor:
    """Pull unbiased estimates of variances towards their mean, as far as their scatter is explained by noise.

    `information` is the precision of each estimate. With little of it in all, the mean stays near `typical`.
    """
    guess = 2 / typical**2
    mean = (((information * estimate).sum() + guess * typical) / (information.sum() + guess)).clamp_min(typical / 20)
    # Capping the weights stops a few precise estimates from deciding the scatter alone.
    weight = (information / (1 + information * mean**2 / 10)) ** 2
    excess = (estimate - mean).clamp_max(4 * mean + 4 * information.clamp_min(1e-12).rsqrt()) ** 2
    excess = weight * excess - weight / information.clamp_min(1e-12)
    scatter = ((excess.sum() + 20 / mean**2) / (weight.sum() + 200 / mean**4)).clamp_min(mean**2 / 200)
    shrunk = (information * estimate + mean / scatter) / (information + 1 / scatter)
    return torch.maximum(shrunk, mean / 10)


def spread_log_likelihood(sums: Tensor, grid: Tensor) -> Tensor:
    """Return the log-likelihood [items, grid] of the variance that an item's values share, beyond their noise.

    With w = 1 / (noise + at) for each value x, `sums` [4, items] holds an item's sums of (w x)^2, w and w^2, and then
    `at`. The result is exact when its values are equally noisy, and otherwise has the right slope and expected
    curvature at the variance `at`.
    """
    squares, weights, information, at = sums[..., None]
    typical = weights / information.clamp_min(1e-12)
    total = (typical - at).clamp_min(1e-6) + grid
    return -0.5 * typical * (squares * typical / total + weights * total.log())
