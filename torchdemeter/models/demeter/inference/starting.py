"""First values of each screen's offset, scale and noise under the default priors."""

import torch
from torch import Tensor

from torchdemeter.models.demeter.default.learned_priors import LearnedPriors
from torchdemeter.models.demeter.inference.blocks import Block, EachBlock


def start_screens(priors: LearnedPriors, slope: Tensor, variance: Tensor, unit: float, each_block: EachBlock) -> None:
    """`slope` and `variance` [batches, lines] are from each screen's regression on its batch's hairpin means."""
    module, census = priors.module, priors.census
    screened = census.screened > 0
    size = census.screen_sd[screened].mean() / unit
    module.screen_scale.data = (slope / slope[screened].mean()).clamp_min(0.2).where(screened, 1.0) * size
    module.screen_offset.data = census.screen_mean / unit
    alone = screened.sum(1, keepdim=True) == 1
    module.noise_variance = (0.6 * variance).clamp_min(0.01 * size**2).where(screened & ~alone, 0.1 * size**2)
    priors.screens.pool(module, census, priors.ranks, priors.earlier_lines)
    if priors.learning:
        return
    # A follow-up screen may hold nothing but hits, so its own mean and spread say little. The reference's means do.
    on_target, by_seeds = module.hairpin_means()
    off_target = module.off_target.where(priors.known, module.off_target @ priors.known.float() / priors.known.sum())
    priors.screens.means = torch.stack([on_target, by_seeds + off_target])

    def refit(block: Block) -> None:
        priors.screens.refit_scales(module, block, [part.mask() / size**2 for part in block.parts], step=1.0)

    for _ in range(2):
        each_block(refit)
        priors.screens.pool(module, census, priors.ranks, priors.earlier_lines)
