"""A hairpin's offsets are its own, so they can be solved for exactly, one hairpin at a time."""

from torch import Tensor


class HairpinOffsets:
    """Solves for the offset in each batch and the off-target effect, which the screen's scale multiplies.

    `count` and `scale` [batches, hairpins] are weighted sums over screens of 1 and of the scale, and `square`
    [hairpins] is that of its square. The precisions are those of the two priors.
    """

    def __init__(
        self, count: Tensor, scale: Tensor, square: Tensor, batch_precision: Tensor | float, precision: Tensor | float
    ) -> None:
        self.batch_variance = 1 / (count + batch_precision)
        self.coupling = scale * self.batch_variance
        self.variance = 1 / (square + precision - (scale * self.coupling).sum(0)).clamp_min(1e-6)

    def __call__(self, by_batch: Tensor, by_scale: Tensor) -> tuple[Tensor, Tensor]:
        """Return both offsets, given the weighted sums of a response, and of the response times the scale."""
        off_target = (by_scale - (self.coupling * by_batch).sum(0)) * self.variance
        return by_batch * self.batch_variance - self.coupling * off_target, off_target

    def batch_uncertainty(self) -> Tensor:
        return self.batch_variance + self.coupling**2 * self.variance

    def total_uncertainty(self) -> Tensor:
        """[batches, hairpins]: the variance of both offsets together, in a screen of scale 1."""
        return self.batch_variance + (1 - self.coupling) ** 2 * self.variance
