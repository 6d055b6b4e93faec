"""Seed effects that share strength through their sequence, with honest predictions for each reagent."""

import torch
from torch import Tensor

from torchdemeter.library.strands import Strands
from torchdemeter.models.genes.words import Family, first_codes, word_codes, word_matrix
from torchdemeter.stats.ridge import conjugate_gradients
from torchdemeter.stats.sparse import run_sums
from torchdemeter.stats.terms import Terms

# Places count from the 8-mer that holds both seeds. Words that are read at places p and p + 1 belong to a seed.
OF_SEED = (Family(7, (0, 1), 0.02), Family(6, (0, 1), 0.01), Family(6, (1, 2), 0.01), Family(5, (1, 2), 0.003))
OF_EIGHTMER = (Family(8, (0,), 0.01), Family(7, (0,), 0.01), Family(6, (1,), 0.01))
NEIGHBOURS = (Family(6, (-1,), 0.002), Family(6, (-2,), 0.002))  # Dicer does not always cut in one place
PASSENGER = Family(6, (1,), 0.002)  # the seed of the sense strand itself, counted from its start
FOLDS, PROBES = 13, 2
PRIOR_DEGREES = 10.0
ITERATIONS = 4


class SeedRegression(Terms):
    """A ridge regression of one value per reagent on the words of its seeds.

    The coefficients have several columns: the fit to all reagents; fits that each leave out a fold of the genes, so
    that a gene's own effect never returns as its reagents' seed effect; and random probes that count the degrees of
    freedom, from which each family's variance is learned.
    """

    codes: Tensor
    coefficients: Tensor
    variances: Tensor
    curvature: Tensor

    def __init__(self, strands: Strands, genes: Tensor) -> None:
        """`genes` [reagents] has one gene of each."""
        device, reagents, start = genes.device, len(genes), strands.seed_start
        near = (*OF_SEED, *OF_EIGHTMER, *NEIGHBOURS)
        self.families = (*(Family(f.length, tuple(start + p for p in f.places), f.variance) for f in near), PASSENGER)
        self.firsts = first_codes(self.families, device)
        words = word_codes(strands, self.families, device)
        occurs = torch.bincount(words.flatten(), minlength=int(self.firsts[-1])) > 0
        codes = occurs.nonzero()[:, 0]
        super().__init__({"words": len(codes)}, device)
        self.design = word_matrix(strands, (occurs.cumsum(0) - 1)[words], (reagents, len(codes)))
        self.back, self.squares = self.design.transposed(), self.design.squared()
        self.squares_back = self.squares.transposed()
        self.family_starts = torch.searchsorted(codes, self.firsts, out_int32=True)
        self.family = torch.repeat_interleave(self.family_starts.diff())
        self.own_fold = (1 + genes % FOLDS)[:, None]
        self.included = (torch.arange(1 + FOLDS + PROBES, device=device) != self.own_fold).float()
        signs = torch.randint(2, (reagents, PROBES), generator=torch.Generator().manual_seed(0), device="cpu")
        self.probes = (2.0 * signs - 1).to(device)
        self.start = torch.tensor([family.variance for family in self.families], device=device)
        self.declare("codes", "words", codes)
        self.declare("coefficients", f"words {1 + FOLDS + PROBES}")
        self.declare("variances", f"{len(self.start)}", self.start)
        self.declare("curvature", "words")

    def update(self, value: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
        """Step towards the fit of `value`, whose precision is `weight`. Return the mean and variance of each
        reagent's seed effect, as the reagents of other genes predict it."""
        design, back, root = self.design, self.back, weight.sqrt()[:, None]
        weights, prior = weight[:, None] * self.included, self.variances[self.family].reciprocal()[:, None]
        target = torch.cat([weights[:, : 1 + FOLDS] * value[:, None], self.probes * root], dim=1)
        score = target.addcmul_(design @ self.coefficients, weights, value=-1)
        step, _ = conjugate_gradients(
            lambda direction: (back @ (design @ direction).mul_(weights)).addcmul_(prior, direction),
            (back @ score).addcmul_(prior, self.coefficients, value=-1),
            (self.squares_back @ weight)[:, None] + prior,
            ITERATIONS,
        )
        self.coefficients += step
        probed = (back @ (self.probes * root)) * self.coefficients[:, -PROBES:]
        degrees = run_sums(probed.mean(1), self.family_starts).clamp_min(0)
        squares = run_sums(self.coefficients[:, 0] ** 2, self.family_starts)
        self.variances = (squares + PRIOR_DEGREES * self.start) / (degrees + PRIOR_DEGREES)
        variance = self.squares @ self._uncertainty()
        own = 1 / (1 / weight + variance / 2)
        self.curvature = self.squares_back @ own
        uncertainty = self._uncertainty()
        variance, echo = (self.squares @ torch.stack([uncertainty, uncertainty**2], dim=1)).T
        return (design @ self.coefficients).gather(1, self.own_fold)[:, 0], variance + own * echo

    def seed_effects(self, sevenmers: Tensor) -> tuple[Tensor, Tensor]:
        """Return the mean and variance of the effect of each seed, given as a number in base 4."""
        words = [
            first + sevenmers // 4 ** (7 - family.length - family.places[0]) % 4**family.length
            for first, family in zip(self.firsts, OF_SEED, strict=False)
        ]
        return self._sums(torch.stack(words, dim=1))

    def predict(self, strands: Strands) -> tuple[Tensor, Tensor]:
        """[strands]: the mean and variance of the seed effect of sequences that need not have been screened."""
        return self._sums(word_codes(strands, self.families, self.codes.device))

    def start_from(self, codes: Tensor, coefficients: Tensor) -> None:
        """Take the words' coefficients from a regression on some of these reagents."""
        self.coefficients[torch.searchsorted(self.codes, codes)] = coefficients.view(len(codes), -1)

    def _sums(self, words: Tensor) -> tuple[Tensor, Tensor]:
        words = words.contiguous()
        place = torch.searchsorted(self.codes, words.float()).clamp_max(len(self.codes) - 1)
        seen, prior = self.codes[place] == words, self.variances[torch.bucketize(words, self.firsts, right=True) - 1]
        return (self.coefficients[place, 0] * seen).sum(1), self._uncertainty()[place].where(seen, prior).sum(1)

    def _uncertainty(self) -> Tensor:
        return 1 / (1 / self.variances[self.family] + self.curvature)
