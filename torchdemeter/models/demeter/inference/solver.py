"""A cell line's own gene and seed effects, given the terms that all lines share: a sparse ridge regression."""

from dataclasses import dataclass

import torch
from torch import Tensor

from torchdemeter.models.demeter.inference.blocks import Block
from torchdemeter.models.demeter.module import Demeter2
from torchdemeter.stats.ridge import refine_ridge


@dataclass(frozen=True, eq=False)
class Solution:
    """Arrays are [effects, lines], unless noted."""

    deviations: Tensor
    gradient: Tensor  # of the log-likelihood
    curvature: Tensor  # of the log-likelihood, with every other effect held still
    noise_weights: tuple[Tensor, ...]  # for each part, [hairpins, lines]: the precision of a value, 0 if missing
    weight: Tensor  # [hairpins, lines]: the precision of a hairpin's knockdown, over all parts


@dataclass(frozen=True, eq=False)
class Marginals:
    """What a line's data say about each effect once the other effects of its hairpins are integrated out."""

    information: Tensor  # [effects, lines]: the precision of the effect from the data alone
    precision: Tensor  # [hairpins, lines]: of a hairpin's knockdown, predicted from the other hairpins
    gene_leverage: Tensor  # [hairpins, lines]: the share of a hairpin's noise that its genes absorb
    seed_leverage: Tensor


@torch.no_grad()
def solve(module: Demeter2, block: Block, iterations: int, outlier_limit: float | None = None) -> Solution:
    """Improve on the module's stored deviations for the block's lines.

    A value more than `outlier_limit` SDs from its prediction gets the variance that puts it at that limit.
    """
    start = module.deviations.index_select(0, block.lines).T.contiguous()
    noise_weights, weights, scores = [], [], []
    for part in block.parts:
        residual = part.values - module(block.lines, part.batch, start.T).T
        variance = module.noise(block.lines, part.batch).T
        if outlier_limit:
            torch.maximum(variance, residual.square().mul_(outlier_limit**-2), out=variance)
        scale = module.screen_scale[part.batch, block.lines]
        noise_weights.append(part.mask().div_(variance))
        weights.append(noise_weights[-1] * scale**2)
        scores.append(residual.mul_(noise_weights[-1]).mul_(scale))
    # Solving for signal x deviation gives every line the same design.
    signal, weight = module.signal(block.lines), block.combine(weights)
    prior = (signal * module.effect_spreads()[:, None]).square_().reciprocal_()
    raw, gradient, curvature = refine_ridge(
        module.weighted(block.design), weight, block.combine(scores), prior, start.mul_(signal), iterations
    )
    deviations = raw.div_(signal)
    return Solution(
        deviations, gradient.mul_(signal), curvature.mul_(signal).mul_(signal), tuple(noise_weights), weight
    )


@torch.no_grad()
def marginals(module: Demeter2, block: Block, solution: Solution) -> Marginals:
    """Pass variances once from the seeds to the genes and back, as belief propagation does."""
    design, weight = block.design, solution.weight
    genes = design.genes.scaled_rows(module.gene_efficacy[design.hairpins]).squared()
    seeds = design.seeds.scaled_rows(module.seed_efficacy[design.hairpins]).squared()
    spread = module.effect_spreads() ** 2
    signal = module.signal(block.lines).square_()
    prior = (signal * spread[:, None]).reciprocal_()

    # To start, a seed sees each hairpin through noise and half of the typical variance of a hairpin's seeds.
    typical_weight = weight.mean(0) * len(weight) / weight.sign().sum(0).clamp_min(1)
    dilution = 1 / (1 + typical_weight * (seeds @ spread).mean() / 2)
    seed_variance = seeds @ torch.addcmul(prior, solution.curvature, dilution).reciprocal_()
    noise_ratio = seed_variance.mul_(weight)
    noise_ratio /= (noise_ratio * (-dilution / 2)).add_(1).clamp_min_(0.1)  # leaves the hairpin's own evidence out
    for_genes = weight / (noise_ratio + 1)

    # A hairpin with several genes says less about each.
    own = genes.values * spread.index_select(0, genes.columns)
    others = genes.row_totals(own).index_select(0, genes.rows) - own
    genes = genes.scaled(1 / (1 + others / module.noise_variance.median()))
    information = genes.transposed() @ for_genes
    gene_leverage = (genes @ (information + prior).reciprocal_()).mul_(for_genes).clamp_max_(0.98)
    kept = 1 - gene_leverage
    precision = for_genes.mul_(kept)

    for_seeds = precision / kept.mul_(noise_ratio.div_(noise_ratio + 1)).mul_(-0.5).add_(1)
    information += seeds.transposed() @ for_seeds
    seed_leverage = (seeds @ (information + prior).reciprocal_()).mul_(for_seeds)
    return Marginals(information.mul_(signal), precision, gene_leverage, seed_leverage)
