"""Learned priors for the effects of further incidence matrices: one for the means of each, and one for its spreads."""

import numpy as np
import torch

from torchdemeter.models.demeter.inference.census import Census
from torchdemeter.models.demeter.inference.evidence import Evidence
from torchdemeter.models.demeter.module import Demeter2
from torchdemeter.stats.ridge import refine_ridge
from torchdemeter.stats.variances import shrink_variances

ITERATIONS = 10


def refit_further(module: Demeter2, census: Census, evidence: Evidence, step: float) -> torch.Tensor:
    """Move what the further effects explain of the hairpins' off-target effects into their means, which changes no
    prediction, and take the share `step` of a step in their spreads. Return the variance of each mean."""
    design, start = module.design().further, module.preset.starts["further_spread"] ** 2
    squares, weights, information, at = module.by_kind(evidence.spread)[2].T
    free = 1 - 1 / module.by_kind(census.effect_lines)[2].clamp_min(1)  # the mean takes one line's worth
    spread = at / information.clamp_min(1e-12) + (squares - weights * free) / (information * free).clamp_min(1e-12)

    left = module.off_target - module.off_target.mean()
    weight = (census.hairpin_lines > 0) / left.square().mean().clamp_min(1e-6)
    curvature = module.by_kind(design.squared().transposed() @ weight)[2].clamp_min(1e-12)
    unshrunk = module.further_mean + module.by_kind(design.transposed() @ (weight * left))[2] / curvature
    prior = torch.ones_like(module.effect_means())
    names, firsts = np.unique(module.further.names, return_index=True)
    for name, first in zip(names, firsts.tolist(), strict=True):
        own = slice(first, first + len(module.labels(name)))
        variance = shrink_variances(spread[own], (information * free)[own] / 2, start)
        module.further_spread[own].lerp_(variance.sqrt(), step)
        trust = (curvature[own] / (1 + curvature[own] * start)) ** 2
        moment = (trust @ (unshrunk[own] ** 2 - 1 / curvature[own]) + 1 / start) / (trust.sum() + 1 / start**2)
        module.by_kind(prior)[2][own] = 1 / moment.clamp_min(start / 100)

    before = torch.cat([0 * module.gene_mean, 0 * module.seed_mean, module.further_mean])
    after = refine_ridge(design, weight, weight * left, prior, before, ITERATIONS)[0]
    module.off_target.data = module.off_target - design @ (after - before)
    module.further_mean.data = module.by_kind(after)[2].clone()
    return 1 / (curvature + module.by_kind(prior)[2])
