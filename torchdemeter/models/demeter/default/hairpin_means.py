"""Each hairpin's total mean over the lines, fitted freely, beside its offset in each batch."""

import math

from torch import Tensor

from torchdemeter.models.demeter.inference.census import Census
from torchdemeter.models.demeter.inference.evidence import Evidence
from torchdemeter.models.demeter.inference.offsets import HairpinOffsets
from torchdemeter.models.demeter.module import Demeter2

BATCH_VARIANCE, PRIOR_OFFSETS = 0.03, 20.0  # of the hairpin offsets before any data, and the weight of that


class HairpinMeans:
    """`total` [hairpins] is the knockdown in a screen of scale 1, at the mean `signal` of the hairpin's screens."""

    def __init__(self, module: Demeter2, census: Census, evidence: Evidence, batch_variance: Tensor) -> None:
        count, scale, signal, value = evidence.by_batch.permute(2, 0, 1)
        scale2, scale_signal, _, value_scale, _ = evidence.by_hairpin.T
        # In a batch of one screen, hairpin offsets cannot be told from noise.
        self.several = census.screened.sum(1, keepdim=True) > 1
        has_offset = self.several & (count > 0)
        self.compared = has_offset & (has_offset.sum(0) > 1)
        self.batch_precision = 1 / (batch_variance * self.several)
        self.offsets = HairpinOffsets(count, scale, scale2, self.batch_precision, 0.0)
        on_target, _ = module.hairpin_means()
        self.batch_offset, off_target = self.offsets(value - signal * on_target, value_scale - scale_signal * on_target)
        self.signal = scale_signal / scale2.clamp_min(1e-12)
        on_deviation, seed_deviation = module.hairpin_means(evidence.deviation / census.effect_lines.clamp_min(1))
        self.total = off_target + self.signal * (on_target + on_deviation) + seed_deviation

    def batch_variance(self) -> Tensor:
        """A new estimate of the variance of the hairpin offsets, from hairpins that have several.

        Within one batch only the screens' scales tell an offset from an off-target effect, and a few screens would be
        fitted perfectly by the two.
        """
        degrees = (1 - self.offsets.batch_uncertainty() * self.batch_precision).where(self.compared, 0.0).clamp_min(0)
        return ((self.batch_offset.square() * self.compared).sum() + PRIOR_OFFSETS * BATCH_VARIANCE) / (
            degrees.sum() + PRIOR_OFFSETS
        )

    def log_volume(self) -> Tensor:
        """What integrating out the means and offsets adds to the loss, besides the density of the means."""
        offsets, precision = self.offsets, self.batch_precision
        of_batches = (self.batch_offset**2 * precision - (offsets.batch_variance * precision).log()).where(
            self.several, 0
        )
        return (of_batches.sum() - (2 * math.pi * offsets.variance).log().sum()) / 2
