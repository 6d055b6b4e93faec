"""Seed effects that share strength through their sequence, with honest predictions for each reagent."""

import torch
from torch import Tensor

from torchdemeter.stats.ridge import refine_ridge
from torchdemeter.stats.sparse import SparseMatrix, segment_sums
from torchdemeter.stats.terms import Terms

# A family is a vocabulary of words of one length, read at some places of the 8-mer that holds both seeds.
# Those read at places p and p + 1 are properties of a seed; the others belong to the 8-mer as a whole.
FAMILIES: tuple[tuple[int, tuple[int, ...], float], ...] = (  # length, places, starting variance
    (7, (0, 1), 0.02),
    (6, (0, 1), 0.01),
    (6, (1, 2), 0.01),
    (5, (1, 2), 0.003),
    (8, (0,), 0.01),
    (7, (0,), 0.01),
    (6, (1,), 0.01),
    *((3, (place,), 0.001) for place in range(6)),
)
FOLDS, PROBES = 13, 2
INTERCEPT_VARIANCE = 4.0
PRIOR_DEGREES = 10.0


class SeedRegression(Terms):
    """A ridge regression of one value per reagent on the words of its seeds, and on an intercept for its group.

    Values should have a variance near 1. The coefficients have several columns: the fit to all reagents; fits that
    each leave out a fold of the genes, so that a gene's own effect never returns as its reagents' seed effect; and
    random probes that count the degrees of freedom, from which each family's variance is learned.
    """

    codes: Tensor
    coefficients: Tensor
    variances: Tensor
    curvature: Tensor

    def __init__(self, eightmers: Tensor | None, groups: Tensor, folds: Tensor) -> None:
        """Each argument is [reagents]: sense-strand 8-mers in base 4, if there are seeds, and labels from 0."""
        device, reagents = groups.device, len(groups)
        self.families = FAMILIES if eightmers is not None else ()
        widths = torch.tensor([0, *(4**length for length, _, _ in self.families), int(groups.max()) + 1], device=device)
        firsts = widths.cumsum(0)
        columns = [firsts[-2] + groups]
        if eightmers is not None:
            columns += [
                first + eightmers // 4 ** (8 - length - place) % 4**length
                for first, (length, places, _) in zip(firsts, self.families, strict=False)
                for place in places
            ]
        codes, entries = torch.stack(columns, dim=1).flatten().unique(return_inverse=True)
        super().__init__({"words": len(codes)}, device)
        self.family_starts = torch.searchsorted(codes, firsts, out_int32=True)
        self.family, self.n_words = torch.repeat_interleave(self.family_starts.diff()), int(self.family_starts[-2])
        self.declare("codes", "words", codes)  # of the words that occur, and then of the groups
        rows = torch.arange(reagents, device=device).repeat_interleave(len(columns))
        self.design = SparseMatrix.build(rows, entries, torch.ones_like(rows).float(), (reagents, len(self.family)))
        self.groups, self.firsts = groups, firsts
        self.own_fold = (1 + folds % FOLDS)[:, None]
        self.included = (torch.arange(1 + FOLDS + PROBES, device=device) != self.own_fold).float()
        signs = torch.randint(2, (reagents, PROBES), generator=torch.Generator().manual_seed(0), device="cpu")
        self.probes = (2.0 * signs - 1).to(device)
        self.start = torch.tensor([*(start for _, _, start in self.families), INTERCEPT_VARIANCE], device=device)
        self.declare("coefficients", f"words {1 + FOLDS + PROBES}")
        self.declare("variances", f"{len(self.start)}", self.start)
        self.declare("curvature", "words")

    def update(
        self, value: Tensor, weight: Tensor, efficacy: Tensor, *, iterations: int = 6, learn: bool = True
    ) -> None:
        """Step towards the fit of `value`, whose precision is `weight`. `efficacy` multiplies the seed terms."""
        design = self._design(efficacy)
        target = torch.cat([value[:, None].expand(-1, 1 + FOLDS), self.probes * weight.rsqrt()[:, None]], dim=1)
        weights = weight[:, None] * self.included
        score = target.sub_(design @ self.coefficients).mul_(weights)
        prior = self.variances[self.family].reciprocal()[:, None]
        self.coefficients, _, _ = refine_ridge(design, weights, score, prior, self.coefficients, iterations)
        if learn:
            probed = design.transposed() @ (self.probes * weight.sqrt()[:, None])
            degrees = segment_sums((probed * self.coefficients[:, -PROBES:]).mean(1), self.family_starts).clamp_min(0)
            squares = segment_sums(self.coefficients[:, 0] ** 2, self.family_starts)
            self.variances[:-1] = ((squares + PRIOR_DEGREES * self.start) / (degrees + PRIOR_DEGREES))[:-1]
        spread = self._left_out_variance(design, weight)
        self.curvature = design.squared().transposed() @ (1 / (1 / weight + spread / 2))

    def left_out(self, weight: Tensor, efficacy: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Predict each reagent without its gene: the intercept, the seed effect at full efficacy, and the variance
        of the prediction at `efficacy`."""
        total = (self.design @ self.coefficients).gather(1, self.own_fold)[:, 0]
        intercept = self.coefficients[self.n_words + self.groups].gather(1, self.own_fold)[:, 0]
        return intercept, total - intercept, self._left_out_variance(self._design(efficacy), weight)

    def seed_effects(self, sevenmers: Tensor) -> tuple[Tensor, Tensor]:
        """Return the mean and variance of the effect of each of the reagents' seeds, given in base 4."""
        mean, variance = torch.zeros(2, len(sevenmers), device=sevenmers.device)
        uncertainty = 1 / (1 / self.variances[self.family] + self.curvature)
        for first, (length, places, _) in zip(self.firsts, self.families, strict=False):
            if len(places) == 2:
                word = self._places(first + sevenmers // 4 ** (7 - length - places[0]) % 4**length)
                mean += self.coefficients[word, 0]
                variance += uncertainty[word]
        return mean, variance

    def start_from(self, codes: Tensor, coefficients: Tensor) -> None:
        """Take the words' coefficients from a regression on some of these reagents."""
        words = codes < self.firsts[-2]
        self.coefficients[self._places(codes[words])] = coefficients.view(len(codes), -1)[words]

    def _places(self, codes: Tensor) -> Tensor:
        return torch.searchsorted(self.codes, codes.float())

    def _design(self, efficacy: Tensor) -> SparseMatrix:
        design = self.design
        return design.scaled(efficacy.index_select(0, design.rows).where(design.columns < self.n_words, 1.0))

    def _left_out_variance(self, design: SparseMatrix, weight: Tensor) -> Tensor:
        squares, prior = design.values**2, 1 / self.variances[self.family]
        others = self.curvature.index_select(0, design.columns) - squares * weight.index_select(0, design.rows) / 2
        return design.row_totals(squares / (prior.index_select(0, design.columns) + others.clamp_min(0)))
