"""Distributions that Pyro lacks, and the Gaussian that stands in for any distribution near a value."""

import math
from collections.abc import Callable
from functools import singledispatch
from typing import Any, ClassVar

import torch
from pyro.distributions import (
    Beta,
    Categorical,
    ExpandedDistribution,
    MaskedDistribution,
    MixtureSameFamily,
    Normal,
    TorchDistribution,
    constraints,
)
from torch import Tensor
from torch.distributions import Distribution
from torch.distributions.utils import broadcast_all

Variance = Callable[[], Tensor]  # worked out only for the distributions that need it


class HeavyTailedNormal(TorchDistribution):
    """Gaussian up to `limit` scales from `loc`, and from there a power law of exponent `limit` squared.

    A value beyond the limit has the weight of a Gaussian that is wide enough to put it at the limit.
    """

    arg_constraints: ClassVar[dict[str, Any]] = {"loc": constraints.real, "scale": constraints.positive}
    support = constraints.real

    def __init__(self, loc: Tensor, scale: Tensor, limit: float) -> None:
        (self.loc, self.scale), self.limit = broadcast_all(loc, scale), limit
        self._core = math.sqrt(2 * math.pi) * math.erf(limit / math.sqrt(2))
        self._tails = 2 * math.exp(-(limit**2) / 2) * limit / (limit**2 - 1)
        super().__init__(self.loc.shape, validate_args=False)

    def log_prob(self, value: Tensor) -> Tensor:
        z = (value - self.loc).div_(self.scale).abs()
        beyond = (z / self.limit).clamp_min(1).log()
        log_scale = self.scale.log().add_(math.log(self._core + self._tails))
        core = z.clamp_max(self.limit)
        return torch.add(log_scale, beyond, alpha=self.limit**2).addcmul_(core, core, value=0.5).neg_()

    @torch.no_grad()
    def sample(self, sample_shape: Any = ()) -> Tensor:
        uniform = torch.rand(self._extended_shape(sample_shape), dtype=torch.float64, device=self.loc.device) - 0.5
        mass = 2 * uniform.abs() * (self._core + self._tails)  # between -z and z
        core = (mass / math.sqrt(2 * math.pi)).erfinv() * math.sqrt(2)
        tail = self.limit * (1 - (mass - self._core) / self._tails).clamp_min(1e-30) ** (-1 / (self.limit**2 - 1))
        return self.loc + self.scale * core.where(mass < self._core, tail).copysign(uniform).to(self.loc.dtype)


def normal_mixture(components: Tensor) -> TorchDistribution:
    """`components` [3, n] holds the weights, means and SDs."""
    weights, means, sds = components
    return (
        Normal(means[0], sds[0]) if len(weights) == 1 else MixtureSameFamily(Categorical(weights), Normal(means, sds))
    )


def beta_mixture(components: Tensor) -> TorchDistribution:
    """`components` [3, n] holds the weights, means and SDs."""
    weights, means, sds = components
    size = means * (1 - means) / sds**2 - 1
    return MixtureSameFamily(Categorical(weights), Beta(means * size, (1 - means) * size))


def elementwise(distribution: Distribution) -> Any:
    """Return the distribution of single values, without masks and event axes."""
    while isinstance(distribution, torch.distributions.Independent | MaskedDistribution | ExpandedDistribution):
        distribution = distribution.base_dist
    return distribution


@singledispatch
def gaussian_near(distribution: Any, value: Tensor, centre: Tensor, variance: Variance) -> tuple[Tensor, Tensor]:
    """Return the precision and the residual of the Gaussian that pulls on `value` as `distribution` does.

    `value - centre` is uncertain by `variance`. The Gaussian has the distribution's slopes at that difference's root
    mean square, on both sides of the centre. For a Student-t, a Laplace or any other scale mixture of Gaussians, it
    is the tightest variational bound. This general case takes the slopes from autograd.
    """
    residual = value - centre
    reach = (residual.square() + variance()).sqrt_()
    with torch.enable_grad():
        sides = [(centre.detach() + sign * reach).requires_grad_() for sign in (-1, 1)]
        below, above = (torch.autograd.grad(distribution.log_prob(side).sum(), side)[0] for side in sides)
    precision = ((below - above) / (2 * reach)).clamp_min_(1e-12)
    return precision, residual.addcdiv_(below + above, precision, value=-0.5)


@gaussian_near.register
def _(distribution: torch.distributions.Normal, value: Tensor, centre: Tensor, variance: Variance) -> Any:
    return distribution.scale**-2, value - centre


@gaussian_near.register
def _(distribution: HeavyTailedNormal, value: Tensor, centre: Tensor, variance: Variance) -> Any:
    residual = value - centre
    widened = residual.abs().div_(distribution.limit)
    return torch.maximum(widened, distribution.scale, out=widened).pow_(-2), residual


@gaussian_near.register
def _(distribution: torch.distributions.StudentT, value: Tensor, centre: Tensor, variance: Variance) -> Any:
    residual = value - centre
    squares = residual.square().add_(variance()).addcmul_(distribution.df, distribution.scale.square())
    return squares.reciprocal_().mul_(distribution.df + 1), residual
