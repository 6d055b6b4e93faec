"""What the whole of a reagent's sequence predicts beyond its seeds: its bases at each place, and its short words."""

import torch
from torch import Tensor

from torchdemeter.library.strands import Strands
from torchdemeter.models.genes.words import Family, first_codes, word_codes
from torchdemeter.stats.ridge import conjugate_gradients
from torchdemeter.stats.sparse import LongBags, bag_sums, segment_sums, starts
from torchdemeter.stats.terms import Terms

# The variance of a word's effect by its length, relative to one learned factor.
AT_A_PLACE, ANYWHERE = {1: 1.0, 2: 0.2}, {1: 1.0, 2: 0.5, 4: 0.2}
FACTORS = [1e-6 * 1.6**power for power in range(22)]
SAMPLE = 8192  # reagents, which give the principal axes
ITERATIONS = 2


class CompositionRegression(Terms):
    """A ridge regression on a few hundred words that many reagents share. It is solved along their principal axes,
    where it falls apart into one regression for each."""

    coefficients: Tensor
    factor: Tensor

    def __init__(self, strands: Strands, reagents: int, device: torch.device) -> None:
        width = strands.bases.shape[1]
        self.families = (
            *(Family(n, (p,), variance) for n, variance in AT_A_PLACE.items() for p in range(width - n + 1)),
            *(Family(n, tuple(range(width - n + 1)), variance) for n, variance in ANYWHERE.items()),
        )
        sizes = first_codes(self.families, device).diff()
        super().__init__({}, device)
        self.sds = torch.tensor([family.variance for family in self.families], device=device).sqrt()
        self.sds = self.sds.repeat_interleave(sizes)
        self.words = word_codes(strands, self.families, device).contiguous()
        self.reagent = torch.as_tensor(strands.reagent, device=device)
        self.count = torch.bincount(self.reagent, minlength=reagents)
        self.share, self.reagent_starts = 1 / self.count[self.reagent], starts(self.reagent, reagents)
        order = self.words.flatten().short().sort(stable=True)
        firsts = starts(order.values, len(self.sds))
        self.holders = LongBags((order.indices // self.words.shape[1]).int(), firsts)
        self.centre = firsts.diff() / len(self.words)
        sample = self.words[:: 1 + len(self.words) // SAMPLE].long()
        dense = self.sds.new_zeros(len(sample), len(self.sds)).scatter_add_(1, sample, self.sds[sample])
        dense -= self.centre * self.sds
        # In single precision this does not converge for a handful of sequences, where most eigenvalues are zero.
        spreads, axes = (part.to(dense.dtype) for part in torch.linalg.eigh((dense.T @ dense / len(dense)).double()))
        kept = spreads > 1e-5 * spreads[-1].clamp_min(1e-3)
        self.spreads, self.directions = spreads[kept], axes[:, kept]
        self.factors = torch.tensor(FACTORS, device=device)[:, None]
        self.declare("coefficients", str(len(self.sds)))  # of the words
        self.declare("factor", "", FACTORS[0])

    def update(self, value: Tensor, weight: Tensor) -> Tensor:
        """Step towards the fit of `value`, whose precision is `weight`, and predict each reagent from the others."""
        along, exposure = (
            (self.coefficients / self.sds) @ self.directions,
            weight / self.count.clamp_min(1) * (self.count > 0),
        )
        information, gradient = exposure.sum() * self.spreads, self._back(weight * (value - self._forward(along)))
        kept = 1 / (1 + information * self.factors)
        evidence = (self.factors * kept * (gradient + information * along) ** 2 + kept.log()).sum(1) / 2
        self.factor = evidence.softmax(0) @ self.factors[:, 0]
        along += conjugate_gradients(
            lambda direction: self._back(weight * self._forward(direction)) + direction / self.factor,
            gradient - along / self.factor,
            information + 1 / self.factor,
            ITERATIONS,
        )[0]
        self.coefficients = self.directions @ along * self.sds
        fitted, leverage = self._forward(along), exposure * (self.spreads / (information + 1 / self.factor)).sum()
        return fitted - (value - fitted) * leverage / (1 - leverage).clamp_min(0.5)

    def predict(self, strands: Strands) -> Tensor:
        """[strands]: for sequences that need not have been screened."""
        return self._sums(word_codes(strands, self.families, self.sds.device).contiguous(), self.coefficients)

    def _sums(self, words: Tensor, coefficients: Tensor) -> Tensor:
        bags = torch.arange(len(words) + 1, device=words.device, dtype=words.dtype) * words.shape[1]
        return bag_sums(coefficients, words.flatten(), bags) - self.centre @ coefficients

    def _forward(self, along: Tensor) -> Tensor:
        by_strand = self._sums(self.words, self.directions @ along * self.sds) * self.share
        return segment_sums(by_strand, self.reagent_starts)

    def _back(self, by_reagent: Tensor) -> Tensor:
        by_strand = by_reagent[self.reagent] * self.share
        by_word = self.holders.sums(by_strand) - self.centre * by_strand.sum()
        return (by_word * self.sds) @ self.directions
