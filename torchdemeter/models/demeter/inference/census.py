"""Counts and plain averages of the data, taken once before training."""

import torch
from torch import Tensor

from torchdemeter.models.demeter.inference.blocks import Block, EachBlock
from torchdemeter.models.demeter.inference.ranks import Ranks
from torchdemeter.models.demeter.module import Demeter2
from torchdemeter.stats.narrow import row_sums
from torchdemeter.stats.terms import Terms
from torchdemeter.stats.threads import add_to

COMMON_HAIRPINS = 100  # in every batch, for the batches to be scaled against each other


class Census(Terms):
    hairpin_values: Tensor
    hairpin_lines: Tensor
    effect_lines: Tensor
    screen_values: Tensor
    screen_mean: Tensor
    screen_sd: Tensor

    def __init__(self, module: Demeter2) -> None:
        super().__init__(module.sizes, module.in_batch.device)
        self.declare("hairpin_values", "batches hairpins")
        self.declare("hairpin_lines", "hairpins")
        self.declare("effect_lines", "effects")  # lines with any value for the gene or seed
        for name in ("screen_values", "screen_mean", "screen_sd"):
            self.declare(name, "batches lines")

    @property
    def screened(self) -> Tensor:
        """[batches, lines]: 1 where the line is in the batch."""
        return self.screen_values.sign()

    def take(self, module: Demeter2, each_block: EachBlock, ranks: Ranks) -> tuple[Tensor, Tensor]:
        """Count and average. Return the paper's first estimate of each screen's scale, and the variance left by it."""
        sums = torch.zeros_like(self.hairpin_values)

        def count_values(block: Block) -> None:
            masks = [part.mask() for part in block.parts]
            for part, mask in zip(block.parts, masks, strict=True):
                place, count = (part.batch, block.lines), part.count
                mean = part.values.sum(0) / count.clamp_min(1)
                self.screen_values[place], self.screen_mean[place] = count, mean
                self.screen_sd[place] = ((part.values - mean).mul_(mask).square_().sum(0) / count.clamp_min(1)).sqrt()
                add_to(self.hairpin_values[part.batch], row_sums(mask), part.hairpins)
                add_to(sums[part.batch], row_sums(part.values), part.hairpins)
            measured = block.combine(masks).sign_()
            add_to(self.hairpin_lines, row_sums(measured), block.design.hairpins)
            add_to(self.effect_lines, row_sums((block.design.counts.transposed() @ measured).sign_()))

        each_block(count_values)
        for counted in (sums, *(tensor for tensor, _ in self.declared().values())):
            ranks.total(counted)
        means = sums / self.hairpin_values.clamp_min(1)
        slope = torch.zeros_like(self.screen_mean)
        variance = torch.zeros_like(slope)

        def regress(block: Block) -> None:
            for part in block.parts:
                place, mean = (part.batch, block.lines), means[part.batch, part.hairpins]
                mean, count = mean - mean.mean(), self.screen_values[place].clamp_min(1)
                first, second = torch.stack([mean, mean**2]) @ part.mask() / count
                covariance = mean @ part.values / count - first * self.screen_mean[place]
                slope[place] = covariance / (second - first**2).clamp_min(1e-30)
                variance[place] = (self.screen_sd[place] ** 2 - slope[place] * covariance).clamp_min(0)

        each_block(regress)
        return ranks.total(slope) * self._batch_factors(means)[:, None], ranks.total(variance)

    def _batch_factors(self, means: Tensor) -> Tensor:
        common = means[:, (self.hairpin_values > 0).all(0)]
        if common.shape[1] > COMMON_HAIRPINS:
            centred = common - common.mean(1, keepdim=True)
            return centred @ centred.mean(0) / centred.mean(0).square().sum().clamp_min(1e-30)
        share = self.screen_values / self.screen_values.sum(1, keepdim=True).clamp_min(1)
        between = self.screen_mean - (share * self.screen_mean).sum(1, keepdim=True)
        sd = (share * (self.screen_sd**2 + between**2)).sum(1).sqrt()
        return sd / sd[sd > 0].mean()
