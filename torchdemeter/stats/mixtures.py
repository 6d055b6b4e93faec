"""Empirical-Bayes priors that are mixtures of fixed components, whose weights are learned from many items."""

import torch
from torch import Tensor


def likelihood(log_likelihood: Tensor) -> Tensor:
    """Scale each row to a peak of 1. The floor keeps products of these clear of slow, subnormal numbers."""
    return (log_likelihood - log_likelihood.amax(-1, keepdim=True)).clamp_min_(-30).exp_()


def normalised(weights: Tensor) -> Tensor:
    """Make each row a probability distribution, with no subnormal numbers."""
    shares = weights / weights.sum(-1, keepdim=True)
    return shares.where(shares > 1e-12, 0.0)


def reweighted(weights: Tensor, gain: Tensor, prior_counts: Tensor | float) -> Tensor:
    """One step of expectation-maximisation. `gain` is the gradient of the marginal log-likelihood in `weights`."""
    return normalised(weights * gain + prior_counts)


def half_normals(grid: Tensor, widths: Tensor) -> Tensor:
    """[2 x widths, grid]: the mass near each grid point of half-normals below zero, and then above it.

    Their mixtures have one peak, at zero, and two tails of any weight.
    """
    signed = torch.cat([-widths, widths])[:, None]
    side = (1 + (grid * signed).sign()) / 2
    return normalised(side * torch.gradient(grid)[0] * (-0.5 * (grid / signed) ** 2).exp())
