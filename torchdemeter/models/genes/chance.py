"""What any reagent does by chance: off-target effects that its sequence does not predict.

Real inert reagents have a long tail towards depletion. Were it taken to be light or symmetric, genes would be made to
explain it. So it is a mixture of Gaussians with learned weights, in units of the reagents' SD.
"""

import math

import torch
from torch import Tensor

from torchdemeter.stats.mixtures import learned_weights, normalised
from torchdemeter.stats.terms import Terms

# The mean, SD and starting weight of each component.
COMPONENTS = (
    (0.0, 0.1, 0.04), (0.0, 0.22, 0.1), (0.0, 0.4, 0.25), (0.0, 0.8, 0.05), (0.0, 2.0, 0.002),
    (-0.3, 0.25, 0.08), (-0.6, 0.35, 0.15), (-1.0, 0.45, 0.1), (-1.5, 0.55, 0.025),
    (-2.3, 0.7, 0.006), (-3.6, 1.0, 0.002), (-5.5, 1.4, 0.0005), (-8.0, 2.0, 0.0002),
    (-13.0, 4.0, 0.0002),
    (0.3, 0.25, 0.05), (0.6, 0.35, 0.03), (1.1, 0.6, 0.01), (2.2, 1.0, 0.004), (5.0, 2.5, 0.001),
)  # fmt: skip
LIGHT_TAILED = tuple((0.0, min(sd, 0.6), weight) for _, sd, weight in COMPONENTS)  # to measure what the tails are worth
PRIOR_REAGENTS = 20.0  # the weight of the starting mixture
CORE = 0.3  # the SD that chance adds to a residual's width
SHARES, POINTS, REACH = 32, 1024, 36.0  # of the table: rows for chance's share of the width, and residuals to REACH
LEAST_DENSITY = 1e-9
ITERATIONS = 20


class Chance(Terms):
    """A residual is chance plus Gaussian noise. Divided by a width, the root of (CORE x size)^2 plus the noise
    variance, its density depends only on chance's share of that width, and so is read from one table."""

    weights: Tensor

    def __init__(self, device: torch.device, components: tuple[tuple[float, float, float], ...] = COMPONENTS) -> None:
        super().__init__({}, device)
        self.means, self.sds, start = torch.tensor(components, device=device).T
        self.start = normalised(start)
        self.declare("weights", str(len(start)), self.start)
        share = torch.linspace(0, 1, SHARES, device=device)[:, None, None]
        points = (torch.arange(POINTS, device=device)[:, None] - POINTS // 2) * (2 * REACH / POINTS)
        sd = ((share * self.sds / CORE) ** 2 + (1 - share**2).clamp_min(1 / SHARES)).sqrt()
        z = (points - share * self.means / CORE) / sd
        self.densities = ((-0.5 * z**2).clamp_min(-40).exp() / (sd * math.sqrt(2 * math.pi))).flatten(0, 1)
        self.slopes = self.densities * (z / sd).flatten(0, 1)
        self.densities += LEAST_DENSITY

    def mean(self) -> Tensor:
        return self.weights @ self.means

    def variance(self) -> Tensor:
        return self.weights @ (self.sds**2 + (self.means - self.mean()) ** 2)

    def tables(self) -> tuple[Tensor, Tensor]:
        """[cells]: the density of a residual in widths, and how fast its log falls."""
        density = self.densities @ self.weights
        return density, self.slopes @ self.weights / density

    @staticmethod
    def cells(residual: Tensor, share: Tensor) -> Tensor:
        """Where residuals in widths lie in the tables. Both arguments are overwritten."""
        column = residual.mul_(POINTS / (2 * REACH)).add_(POINTS // 2 + 0.5).clamp_(0, POINTS - 1)
        return column.add_(share.mul_(SHARES - 1).round_(), alpha=POINTS).int()

    def learn(self, by_component: Tensor) -> None:
        """Step towards the weights that best explain the likelihoods [reagents, components]."""
        self.weights = learned_weights(by_component, self.weights, PRIOR_REAGENTS * self.start, ITERATIONS)[0]

    def normal_scores(self, residual: Tensor, noise: Tensor, size: Tensor) -> Tensor:
        """Standard normal for residuals that are `size` x chance, plus noise of that variance."""
        residual, noise, size = (array.double()[:, None] for array in (residual, noise, size))
        z = (residual - size * self.means) / (noise + (size * self.sds) ** 2).sqrt()
        below, above = (torch.erfc(sign * z / math.sqrt(2)) @ self.weights.double() / 2 for sign in (-1, 1))
        return (above - below).sign() * torch.special.ndtri(below.minimum(above).clamp(1e-300, 0.5))
