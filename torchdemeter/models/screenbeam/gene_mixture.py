"""The default model of a gene: fold change = efficacy x the gene's effect + what any reagent does by chance.

All three have priors that are mixtures, with weights learned across genes. Fold changes and their variances are put
on grids, so that the likelihood is one small table, and a gene's is a sum of its rows.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from torchdemeter.models.screenbeam.grids import Grids
from torchdemeter.models.screenbeam.null_test import NullTest
from torchdemeter.stats.mixtures import likelihood, normalised, reweighted

# Everything here is in units of a typical reagent's SD under the null.
NULL_SHIFTS = (0.25, 0.5, 1.0, 1.5, 2.2, 3.3, 5.0, 7.5, 11.0, 17.0, 25.0)
NULL_SCALES = {0.2: 0.02, 0.4: 0.08, 0.7: 0.47, 1.0: 0.3, 1.7: 0.1, 4.0: 0.03}  # times the variance: starting share
# Effects are zero, or log-normal around these sizes. Components that peak at zero would let the null drift from it.
EFFECT_SIZES, EFFECT_LOG_SD = tuple(0.6 * 1.6**power for power in range(13)), 0.3
# Each family of efficacies has mean 1, so a gene's effect is that of its average reagent. Shares, means and SDs.
EFFICACIES = (
    ((1.0, 1.0, 0.05),),
    ((1.0, 1.0, 0.25),),
    ((0.25, 0.13, 0.12), (0.75, 1.29, 0.33)),
    ((0.5, 0.15, 0.15), (0.5, 1.85, 0.6)),
)
PRIOR_REAGENTS, PRIOR_GENES = 20.0, 10.0
PRIOR_SHARE = 0.02  # of the genes, counted once more as having no effect
FLOOR = 1e-14
INNER_STEPS = 25
WEAK = 1.5  # smaller effects teach the null, and larger ones the efficacies
BLOCK = 2**12


@dataclass(frozen=True, eq=False)
class GeneFit:
    effect: Tensor  # [genes]: posterior mean
    sd: Tensor  # [genes]
    on_target: Tensor  # [reagents]: the posterior mean of efficacy x effect
    null_mean: float


class GeneMixture:
    """Holds the learned weights, so that a fit to revised fold changes starts from them."""

    def __init__(self, gene: Tensor, anchors: Tensor | None) -> None:
        """Both are [reagents]. With `anchors`, the null is learned from the reagents that it marks, and no others."""
        self.gene, self.anchors = gene, anchors
        # A lone reagent's off-target effect cannot be told from its gene's, so it teaches neither null nor efficacy.
        self.teaches = torch.bincount(gene) > 1
        shifts = torch.tensor([*(-shift for shift in NULL_SHIFTS), 0.0, *NULL_SHIFTS])
        self.shifts, self.scales = torch.cartesian_prod(shifts, torch.tensor(list(NULL_SCALES))).T
        by_shift = (1 + (shifts / 0.5) ** 2) ** -2
        self.null_start = normalised(torch.outer(by_shift, torch.tensor(list(NULL_SCALES.values()))).flatten())
        self.null, self.efficacy = self.null_start, torch.full((len(EFFICACIES),), 1 / len(EFFICACIES))
        # The count on "no effect" settles in its favour what the data cannot tell from it.
        no_effect = PRIOR_GENES + PRIOR_SHARE * len(self.teaches)
        self.effect_counts = torch.tensor([no_effect, *[1 / len(EFFECT_SIZES)] * 2 * len(EFFECT_SIZES)])
        self.effects = normalised(self.effect_counts)

    def fit(self, grids: Grids, rounds: int) -> GeneFit:
        """Take `rounds` steps of expectation-maximisation."""
        levels, back = grids.levels, grids.design.transposed()
        standard, sds = self._standardised(grids)
        densities = standard.square_().clamp_max_(50).mul_(-0.5).exp_().div_(sds).flatten(0, 1)
        kernels, components = _knockdowns(grids.points, levels, grids.step), _effect_components(levels)
        weak = levels.abs() < WEAK
        for remaining in reversed(range(rounds + 1)):
            null = densities @ self.null
            shifted, kernel = grids.shifted(null), torch.tensordot(self.efficacy, kernels, 1)
            table = shifted @ kernel + FLOOR  # [cells, levels]: the likelihood
            by_level = likelihood(grids.design @ table.log())
            posterior = by_level.mul_(self._learn_effects(by_level @ components.T) @ components)
            posterior = normalised(posterior)
            if not remaining:
                break
            counts = back @ (self.teaches[:, None] * posterior)
            # What is left when genes' effects are taken away. Strong effects would pass on any misfit of efficacy.
            if self.anchors is None:
                left = null * grids.unshifted((counts / table)[:, weak] @ kernel[:, weak].T)
            else:
                left = torch.bincount(grids.nearest[self.anchors], minlength=len(null)).float()
            self._learn_null(left[left > 1e-3], densities[left > 1e-3])
            self._learn_efficacy(shifted, kernels[..., ~weak], counts[:, ~weak])

        effect = posterior @ levels
        rounding = torch.gradient(levels)[0] ** 2 / 12
        variance = (posterior * ((levels - effect[:, None]) ** 2 + rounding)).sum(1)
        knockdown = shifted @ (kernel * grids.points[:, None]) / table
        blocks = zip(grids.nearest.split(BLOCK), self.gene.split(BLOCK), strict=True)
        on_target = torch.cat([(knockdown[cell] * posterior[gene]).sum(1) for cell, gene in blocks])
        # Where no family fits the efficacies, their fitted mean strays from 1.
        own = effect[self.gene]
        mean_efficacy = (on_target @ own + PRIOR_REAGENTS) / (own @ own + PRIOR_REAGENTS)
        effect, sd = effect * mean_efficacy, variance.sqrt() * mean_efficacy
        return GeneFit(effect, sd, on_target, float(self.null @ self.shifts))

    def null_test(self, grids: Grids, effect: Tensor) -> NullTest:
        standard = self._standardised(grids)[0].double() / math.sqrt(2)
        below, above = (torch.erfc(sign * standard) @ self.null.double() / 2 for sign in (-1, 1))
        scores = ((above - below).sign() * torch.special.ndtri(below.minimum(above).clamp(1e-300, 0.5))).flatten()
        score = scores[grids.cell].lerp(scores[grids.cell + 1], grids.beyond.double())
        lean = float((effect * effect.abs()).sum() / (effect.square().sum() + PRIOR_GENES))
        return NullTest(score, grids.noise_class, grids.variances, lean)

    def _standardised(self, grids: Grids) -> tuple[Tensor, Tensor]:
        """[classes, points, components]: distances from the null's components in their SDs, and those SDs."""
        variance = self.scales * grids.variances[:, None, None] + (0.3 * self.shifts) ** 2
        sds = variance.clamp_min(grids.step**2 / 3).sqrt()
        return (grids.points[:, None] - self.shifts) / sds, sds

    def _learn_effects(self, by_component: Tensor) -> Tensor:
        for _ in range(INNER_STEPS):
            gain = (by_component @ self.effects).reciprocal() @ by_component
            self.effects = reweighted(self.effects, gain, self.effect_counts)
        return self.effects

    def _learn_null(self, histogram: Tensor, densities: Tensor) -> None:
        for _ in range(4 * INNER_STEPS):
            gain = (histogram / (densities @ self.null)) @ densities
            self.null = reweighted(self.null, gain, PRIOR_REAGENTS * self.null_start)

    def _learn_efficacy(self, shifted: Tensor, kernels: Tensor, counts: Tensor) -> None:
        """`counts` [cells, levels] are the expected numbers of reagents."""
        occupied = counts.sum(1) > 1e-3
        seen = counts[occupied] > 1e-3
        by_family, weight = (shifted[occupied] @ kernels)[:, seen] + FLOOR, counts[occupied][seen]
        for _ in range(INNER_STEPS):
            gain = by_family @ (weight / (self.efficacy @ by_family))
            self.efficacy = reweighted(self.efficacy, gain, PRIOR_REAGENTS / len(EFFICACIES))


def _effect_components(levels: Tensor) -> Tensor:
    """[1 + 2 x sizes, levels]: no effect, and the mass of each log-normal below zero and then above it."""
    above = levels[levels > 0]
    distance = (above / torch.tensor(EFFECT_SIZES)[:, None]).log() / EFFECT_LOG_SD
    mass = normalised(likelihood(-0.5 * distance**2) * torch.gradient(above)[0] / above)
    positive = torch.nn.functional.pad(mass, (len(above) + 1, 0))
    return torch.cat([(levels == 0).float()[None], positive.flip(1), positive])


def _knockdowns(grid: Tensor, levels: Tensor, step: float) -> Tensor:
    """[families, grid, levels]: the distribution of efficacy x level. Points near a level share it linearly."""
    families = []
    for family in EFFICACIES:
        share, mean, sd = torch.tensor(family, dtype=torch.float64).T[..., None, None]
        width = (sd * levels.abs()).clamp_min(1e-6)
        edges = torch.cat([grid[:1] - step, grid, grid[-1:] + step])[:, None]
        z = (edges - mean * levels) / width
        ramp = width * (z * torch.special.ndtr(z) + (-0.5 * z**2).exp() / math.sqrt(2 * math.pi))
        mass = (share * ramp.diff(n=2, dim=1)).sum(0) / step
        families.append(mass.where(mass > 1e-6, 0.0))
    return torch.stack(families).float()
