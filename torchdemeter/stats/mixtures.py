"""Empirical-Bayes priors that are mixtures of fixed components, whose weights are learned from many items."""

from typing import Any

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


def learned_weights(
    likelihoods: Tensor, start: Tensor, prior_counts: Tensor | float = 0.0, iterations: int = 300
) -> tuple[Tensor, Tensor]:
    """Return the weights that best explain `likelihoods` [items, components], and the log-likelihood at them."""
    weights, by_item = normalised(start), likelihoods.T.contiguous()  # both products are faster along the items
    for _ in range(iterations):
        weights = reweighted(weights, by_item @ (weights @ by_item).reciprocal_(), prior_counts)
    return weights, (weights @ by_item).double().log().sum()


def log_concave_weights(likelihoods: Tensor, centre: float, width: float) -> Tensor:
    """As `learned_weights`, for evenly spaced components whose log weights must be concave.

    The search starts from a bell with this `centre` and `width`, both counted in components. A hundredth of an item is
    spread over the components. Without it, a tail that a long step has emptied has no gradient to bring it back, and
    the search ends wherever rounding has led it.
    """
    from scipy.optimize import minimize  # a third of a second, which other users of this module need not wait

    place = torch.arange(likelihoods.shape[1], dtype=torch.float64) - centre
    knots = place[1:-1, None]
    # A concave function is a slope less hinges. Scaling each by its spread keeps the search well conditioned.
    shapes = torch.cat([place[None], -((place - knots) * torch.where(knots < 0, -1, 1)).clamp_min(0)])
    bell = (-0.5 * (place / width) ** 2).softmax(0) + 1 / len(likelihoods) / len(place)
    scale = (shapes**2 @ bell - (shapes @ bell) ** 2).sqrt()
    shapes = shapes / scale[:, None]
    likelihoods, items, prior_count = likelihoods.double(), len(likelihoods), 0.01 / len(place)

    def loss(terms: Any) -> tuple[float, Any]:
        log_weights = (torch.from_numpy(terms) @ shapes).log_softmax(0)
        weights = log_weights.clamp_min(-200).exp()
        total = likelihoods @ weights
        counts = weights * (total.reciprocal() @ likelihoods) + prior_count
        value = total.log().sum() + prior_count * log_weights.sum()
        return -float(value) / items, (shapes @ (weights * counts.sum() - counts) / items).numpy()

    start = torch.cat([scale[:1] * 0, scale[1:] / width**2]).numpy()
    bounds = [(None, None)] + [(0, None)] * len(knots)
    options = {"ftol": 1e-13, "gtol": 1e-6, "maxcor": 30}
    found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return normalised((torch.from_numpy(found.x) @ shapes).softmax(0))
