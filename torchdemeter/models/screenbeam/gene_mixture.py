"""The default model of a gene: fold change = efficacy x the gene's effect + what any reagent does by chance.

All three have priors that are mixtures, with weights learned across genes. Fold changes and their variances are put
on grids, so that the likelihood is one small table, and a gene's is a sum of its rows.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from torchdemeter.stats.mixtures import half_normals, likelihood, normalised, reweighted
from torchdemeter.stats.sparse import SparseMatrix

# Everything here is in units of a typical reagent's SD under the null.
STEP, MOST_STEPS = 0.15, 300  # of the grid of fold changes, on each side of zero
CLASS_RATIO, CLASSES = 1.3, (-10, 16)  # variances are rounded to these powers of the ratio
LEVELS = 45  # of the grid of gene effects, on each side of zero
NULL_SHIFTS = (0.25, 0.5, 1.0, 1.5, 2.2, 3.3, 5.0, 7.5, 11.0, 17.0, 25.0)
NULL_SCALES = {0.2: 0.02, 0.4: 0.08, 0.7: 0.3, 1.0: 0.35, 1.7: 0.2, 4.0: 0.05}  # times the variance: starting share
EFFECT_WIDTHS = (0.7, 1.4, 2.8, 5.6, 11.0, 22.0, 45.0)
# Each family of efficacies has mean 1, so a gene's effect is that of its average reagent. Shares, means and SDs.
EFFICACIES = (
    ((1.0, 1.0, 0.05),),
    ((1.0, 1.0, 0.25),),
    ((0.25, 0.13, 0.12), (0.75, 1.29, 0.33)),
    ((0.5, 0.15, 0.15), (0.5, 1.85, 0.6)),
)
PRIOR_REAGENTS, PRIOR_GENES = 20.0, 10.0
FLOOR = 1e-14
INNER_STEPS = 25


@dataclass(frozen=True, eq=False)
class GeneFit:
    effect: Tensor  # [genes]: posterior mean
    sd: Tensor  # [genes]
    on_target: Tensor  # [reagents]: the posterior mean of efficacy x effect
    score: Tensor  # [reagents]: the normal quantile of the fold change under the null
    null_mean: float


class GeneMixture:
    """Holds the learned weights, so that a fit to revised fold changes starts from them."""

    def __init__(self, gene: Tensor, teaches: Tensor, *, anchored: bool) -> None:
        """`gene` is [reagents]. The null is learned from the genes marked in `teaches`, which `anchored` holds at 0."""
        self.gene, self.teaches, self.anchored = gene, teaches, anchored
        shifts = torch.tensor([*(-shift for shift in NULL_SHIFTS), 0.0, *NULL_SHIFTS])
        self.shifts, self.scales = torch.cartesian_prod(shifts, torch.tensor(list(NULL_SCALES))).T
        by_shift = (1 + (shifts / 0.5) ** 2) ** -2
        self.null_start = normalised(torch.outer(by_shift, torch.tensor(list(NULL_SCALES.values()))).flatten())
        self.null, self.efficacy = self.null_start, torch.full((len(EFFICACIES),), 1 / len(EFFICACIES))
        # The count on "no effect" settles in its favour what the data cannot tell from it.
        self.effect_counts = torch.tensor([PRIOR_GENES, *[1 / len(EFFECT_WIDTHS)] * 2 * len(EFFECT_WIDTHS)])
        self.effects = normalised(self.effect_counts)

    def fit(self, value: Tensor, variance: Tensor, rounds: int) -> GeneFit:
        """Take `rounds` steps of expectation-maximisation on fold changes and their null variances [reagents]."""
        reach = max(float(value.abs().max()) * 1.05, 8.0)
        step = max(STEP, reach / MOST_STEPS)
        side = math.ceil(reach / step)
        grid = torch.arange(-side, side + 1) * step
        levels = 0.6 * (torch.linspace(-1, 1, 2 * LEVELS + 1) * math.asinh(reach / 0.6)).sinh()
        powers, noise_class = (
            (variance.log() / math.log(CLASS_RATIO)).round().clamp(*CLASSES).unique(return_inverse=True)
        )
        place = value / step + side
        cell, beyond = noise_class * len(grid) + place.long(), place.frac()
        shape = (len(self.teaches), len(powers) * len(grid))
        design = SparseMatrix.build(
            self.gene.repeat(2), torch.cat([cell, cell + 1]), torch.cat([1 - beyond, beyond]), shape
        )
        back = design.transposed()
        spread = (
            (self.scales * CLASS_RATIO ** powers[:, None, None] + (0.3 * self.shifts) ** 2)
            .clamp_min(step**2 / 3)
            .sqrt()
        )
        standard = (grid[:, None] - self.shifts) / spread  # [classes, grid, components]
        densities = standard.square().clamp_max_(70).mul_(-0.5).exp_().div_(spread).flatten(0, 1)
        kernels = _knockdowns(grid, levels, step)  # [families, grid, levels]
        at_zero = (torch.arange(len(levels)) == LEVELS).float()
        levels[LEVELS] = 0
        by_level = torch.cat([at_zero[None], half_normals(levels, torch.tensor(EFFECT_WIDTHS))])
        lag = torch.arange(len(grid))[:, None] - torch.arange(len(grid)) + 2 * side

        for remaining in reversed(range(rounds + 1)):
            null = (densities @ self.null).requires_grad_()
            with torch.enable_grad():
                shifted = torch.nn.functional.pad(null.view(len(powers), -1), (side, side))[:, lag].flatten(0, 1)
                kernel = torch.tensordot(self.efficacy, kernels, 1)
                table = shifted @ kernel + FLOOR  # [cells, levels]
            by_gene = likelihood(design @ table.detach().log())
            by_width = by_gene @ by_level.T
            for _ in range(INNER_STEPS):
                self.effects = reweighted(
                    self.effects, (by_width @ self.effects).reciprocal() @ by_width, self.effect_counts
                )
            posterior = normalised(by_gene * (self.effects @ by_level))
            if not remaining:
                break
            taught = self.teaches[:, None] * (at_zero if self.anchored else posterior)
            (null_gain,) = torch.autograd.grad(table, null, (back @ taught) / table.detach())
            chance = null.detach() * null_gain  # the histogram of what is left when genes' effects are taken away
            for _ in range(INNER_STEPS):
                gain = (chance / (densities @ self.null)) @ densities
                self.null = reweighted(self.null, gain, PRIOR_REAGENTS * self.null_start)
            if not self.anchored:
                self._learn_efficacy(shifted.detach(), kernels, levels, back @ posterior)

        effect = posterior @ levels
        cell_variance = torch.gradient(levels)[0] ** 2 / 12
        sd = ((posterior @ (levels**2 + cell_variance)).double() - effect.double() ** 2).clamp_min(1e-12).sqrt()
        knockdown = (shifted @ (kernel * grid[:, None]) / table).detach()
        on_target = (knockdown[cell + (beyond > 0.5)] * posterior[self.gene]).sum(1)
        below, above = (torch.special.log_ndtr(sign * standard.double()).exp() @ self.null.double() for sign in (1, -1))
        scores = ((below - above).sign() * -torch.special.ndtri(below.minimum(above).clamp_min(1e-300))).flatten()
        score = scores[cell].lerp(scores[cell + 1], beyond.double())
        return GeneFit(effect, sd, on_target, score, float(self.null @ self.shifts))

    def _learn_efficacy(self, shifted: Tensor, kernels: Tensor, levels: Tensor, counts: Tensor) -> None:
        """Only reagents of genes with a clear effect say anything of efficacy. `counts` is [cells, levels]."""
        clear = levels.abs() > 1
        cells, columns = (counts[:, clear] > 1e-3).nonzero().T
        by_family, weight = (shifted @ kernels[..., clear])[:, cells, columns] + FLOOR, counts[:, clear][cells, columns]
        for _ in range(INNER_STEPS):
            gain = by_family @ (weight / (self.efficacy @ by_family))
            self.efficacy = reweighted(self.efficacy, gain, PRIOR_REAGENTS / len(EFFICACIES))


def _knockdowns(grid: Tensor, levels: Tensor, step: float) -> Tensor:
    """[families, grid, levels]: the distribution of efficacy x level. Points near a level share it linearly."""
    families = []
    for family in EFFICACIES:
        share, mean, sd = torch.tensor(family, dtype=torch.float64).T[..., None, None]
        width = (sd * levels.abs()).clamp_min(1e-6)
        edges = torch.cat([grid[:1] - step, grid, grid[-1:] + step])[:, None]
        z = (edges - mean * levels) / width
        ramp = width * (z * torch.special.ndtr(z) + (-0.5 * z**2).exp() / math.sqrt(2 * math.pi))
        mass = (share * ramp.diff(n=2, dim=1)).sum(0) / step
        families.append(mass.where(mass > 1e-6, 0.0))
    return torch.stack(families).float()
