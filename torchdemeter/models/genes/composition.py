"""What the whole of a reagent's sequence predicts beyond its seeds: its bases at each place, and its short words."""

import torch
from torch import Tensor

from torchdemeter.library.strands import Strands
from torchdemeter.models.genes.words import Family, first_codes, word_codes, word_matrix
from torchdemeter.stats.ridge import conjugate_gradients
from torchdemeter.stats.sparse import bag_sums
from torchdemeter.stats.terms import Terms

# The variance of a word's effect by its length, relative to one learned factor.
AT_A_PLACE, ANYWHERE = {1: 1.0, 2: 0.2}, {1: 1.0, 2: 0.5, 4: 0.2}
STRETCH = 4  # the longest of those
FACTORS = [1e-6 * 1.6**power for power in range(22)]
SAMPLE = 8192  # reagents, which give the principal axes
ITERATIONS = 2


class CompositionRegression(Terms):
    """A ridge regression on a few hundred words that many reagents share. It is solved along their principal axes,
    where it falls apart into one regression for each.

    Every word lies within a stretch of four bases. So a sequence is held as its stretches, which are a fifth as many.
    """

    coefficients: Tensor
    factor: Tensor

    def __init__(self, strands: Strands, reagents: int, device: torch.device) -> None:
        width = strands.bases.shape[1]
        super().__init__({}, device)
        self.stretches = tuple(Family(STRETCH, (place,), 0.0) for place in range(width - STRETCH + 1))
        self.words, self.sds = _words_of_stretches(width, device)
        codes = word_codes(strands, self.stretches, device)
        self.design = word_matrix(strands, codes, (reagents, len(self.words)))
        self.count = torch.bincount(torch.as_tensor(strands.reagent, device=device), minlength=reagents)
        self.words -= torch.bincount(codes.flatten(), minlength=len(self.words)) / codes.numel() @ self.words
        dense = _sums(codes[:: 1 + len(codes) // SAMPLE], self.words) * self.sds
        # Without the identity and double precision, this may not converge where most eigenvalues are zero.
        gram = (dense.T @ dense / len(dense)).double() + torch.eye(len(self.sds), device=device)
        spreads, axes = torch.linalg.eigh(gram)
        spreads, axes = (spreads - 1).to(dense.dtype), axes.to(dense.dtype)
        kept = spreads > 1e-5 * spreads[-1].clamp_min(1e-3)
        self.spreads, self.directions = spreads[kept], axes[:, kept]
        self.axes_of_stretches = self.words * self.sds @ self.directions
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
        return _sums(word_codes(strands, self.stretches, self.sds.device), self.words @ self.coefficients)

    def _forward(self, along: Tensor) -> Tensor:
        return self.design @ (self.axes_of_stretches @ along)

    def _back(self, by_reagent: Tensor) -> Tensor:
        return (self.design.transposed() @ by_reagent) @ self.axes_of_stretches


def _words_of_stretches(width: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the words that each stretch begins, or the last holds [stretches, words], and their prior SDs."""
    families = (
        *(Family(n, (p,), variance) for n, variance in AT_A_PLACE.items() for p in range(width - n + 1)),
        *(Family(n, tuple(range(width - n + 1)), variance) for n, variance in ANYWHERE.items()),
    )
    firsts, bases, last = first_codes(families, device), torch.arange(4**STRETCH, device=device), width - STRETCH
    counts = torch.zeros(last + 1, len(bases), int(firsts[-1]), device=device)
    for family, first in zip(families, firsts, strict=False):
        for place in family.places:
            after = STRETCH - family.length - max(place - last, 0)
            counts[min(place, last), bases, first + bases // 4**after % 4**family.length] += 1
    variances = torch.tensor([family.variance for family in families], device=device)
    return counts.flatten(0, 1), variances.sqrt().repeat_interleave(firsts.diff())


def _sums(codes: Tensor, by_stretch: Tensor) -> Tensor:
    """Add up the rows of `by_stretch` for each strand's `codes` [strands, places]."""
    bags = torch.arange(len(codes) + 1, device=codes.device, dtype=codes.dtype) * codes.shape[1]
    return bag_sums(by_stretch, codes.flatten(), bags)
