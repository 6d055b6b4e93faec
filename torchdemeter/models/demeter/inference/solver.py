"""A cell line's own gene and seed effects, given the terms that all lines share: a sparse ridge regression."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from torchdemeter.models.demeter.inference.blocks import Block
from torchdemeter.models.demeter.module import Demeter2
from torchdemeter.stats.narrow import column_sums, one_plus
from torchdemeter.stats.ridge import refine_ridge


@dataclass(frozen=True, eq=False)
class Prior:
    """A Gaussian prior of the deviations, other than the usual one. Both are [effects, lines]."""

    precision: Tensor
    mean: Tensor


@dataclass(frozen=True, eq=False)
class Solution:
    """Arrays are [effects, lines], unless noted."""

    deviations: Tensor
    gradient: Tensor  # of the log-likelihood
    curvature: Tensor  # of the log-likelihood, with every other effect held still
    noise_weights: tuple[Tensor, ...]  # for each part, [hairpins, lines]: the precision of a value, 0 if missing
    part_weights: tuple[Tensor, ...]  # the same for a hairpin's knockdown, which the screen's scale multiplies
    weight: Tensor  # [hairpins, lines]: their sum over the parts
    signal: Tensor  # what multiplies each effect
    typical_noise: Tensor  # []: the median variance of all screens
    efficiency: Tensor | None = None  # [lines]: the variance of the scores, as a share of what the weights imply
    prior: Prior | None = None  # the usual one has a mean of zero and the module's spreads

    def prior_precision(self, module: Demeter2) -> Tensor:
        return self.prior.precision if self.prior else module.effect_spreads()[:, None] ** -2


@dataclass(frozen=True, eq=False)
class Marginals:
    """What a line's data say about each effect once the other effects of its hairpins are integrated out."""

    information: Tensor  # [effects, lines]: the precision of the effect from the data alone
    precision: Tensor  # [hairpins, lines]: of a hairpin's knockdown, predicted from the other hairpins
    inflation: Tensor  # [hairpins, lines]: the factor by which the uncertainty of its seeds raises a hairpin's noise
    gene_leverage: Tensor  # [hairpins, lines]: the share of a hairpin's noise that its genes absorb
    seed_leverage: Tensor

    def log_precision(self, module: Demeter2, solution: Solution, by_effect: Tensor, by_hairpin: Tensor) -> Tensor:
        """[lines]: the log determinant of the deviations' joint precision, by the Bethe approximation.

        What the data add to the prior's counts with a weight for each effect, and for each of the block's hairpins.
        """
        overlap = torch.rsub(self.seed_leverage, 1, alpha=0.5).clamp_min_(0.1).square_()  # a hairpin has two seeds
        prior = solution.prior_precision(module)
        gain = by_effect @ (self.information / prior).add_(1).log_() + by_hairpin @ overlap.mul_(self.inflation).log_()
        return gain.double() + column_sums(prior.log())


@torch.no_grad()
def solve(
    module: Demeter2,
    block: Block,
    start: Tensor,
    noise_weights: Sequence[Tensor],
    residuals: Sequence[Tensor],
    prior: Prior | None,
    typical_noise: Tensor,
    iterations: int,
) -> Solution:
    """Improve on the deviations `start`, given each part's precisions and its residuals there."""
    weights, scores = [], []
    for part, weight, residual in zip(block.parts, noise_weights, residuals, strict=True):
        scale = module.screen_scale[part.batch, block.lines]
        weights.append(weight * scale)
        scores.append(weights[-1] * residual)
        weights[-1] *= scale
    # Solving for signal x deviation gives every line the same design.
    signal, weight = module.signal(block.lines), block.combine(weights)
    precision = (prior.precision if prior else module.effect_spreads()[:, None] ** -2) / signal.square()
    start = (start - prior.mean if prior else start) * signal
    raw, gradient, curvature = refine_ridge(
        module.weighted(block.design), weight, block.combine(scores), precision, start, iterations
    )
    deviations = raw.div_(signal).add_(prior.mean) if prior else raw.div_(signal)
    gradient, curvature = gradient.mul_(signal), curvature.mul_(signal).mul_(signal)
    by_part = tuple(noise_weights), tuple(weights)
    return Solution(deviations, gradient, curvature, *by_part, weight, signal, typical_noise, None, prior)


@torch.no_grad()
def marginals(module: Demeter2, block: Block, solution: Solution) -> Marginals:
    """Pass variances once from the seeds to the genes and back, as belief propagation does.

    Further effects count as seeds.
    """
    design, weight = block.design, solution.weight
    genes, seeds = (module.weighted(design, entries).squared() for entries in (design.genes, design.off_targets))
    own_prior = solution.prior_precision(module)
    spread = own_prior.reciprocal().mean(1)
    signal = solution.signal.square()
    prior = own_prior / signal

    # To start, a seed sees each hairpin through noise and half of the typical variance of a hairpin's seeds.
    typical_weight = weight.sum(0) / block.hairpins_measured.clamp_min(1)
    dilution = 1 / (1 + typical_weight * (seeds @ spread).mean() / 2)
    seed_variance = seeds @ torch.addcmul(prior, solution.curvature, dilution).reciprocal_()
    noise_ratio = seed_variance.mul_(weight)
    noise_ratio /= one_plus(noise_ratio, -dilution / 2).clamp_min_(0.1)  # leaves the hairpin's own evidence out
    inflation = noise_ratio + 1
    for_genes = weight / inflation

    # A hairpin with several genes says less about each.
    own = genes.values * spread.index_select(0, genes.columns)
    others = genes.row_totals(own).index_select(0, genes.rows) - own
    genes = genes.scaled(1 / (1 + others / solution.typical_noise))
    information = genes.transposed() @ for_genes
    gene_leverage = (genes @ (information + prior).reciprocal_()).mul_(for_genes).clamp_max_(0.98)
    precision = for_genes.addcmul_(for_genes, gene_leverage, value=-1)

    of_seeds = noise_ratio.div_(inflation).addcmul_(noise_ratio, gene_leverage, value=-1)
    for_seeds = torch.div(precision, of_seeds.mul_(-0.5).add_(1), out=of_seeds)
    information += seeds.transposed() @ for_seeds
    seed_leverage = (seeds @ (information + prior).reciprocal_()).mul_(for_seeds)
    if solution.efficiency is not None:
        information *= solution.efficiency
    return Marginals(information.mul_(signal), precision, inflation, gene_leverage, seed_leverage)
