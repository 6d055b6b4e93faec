"""The learned prior of a gene: its mean effect, the spread of its deviations, and its rare outlying lines.

Effects are in units of the typical screen's SD.
"""

import torch
from torch import Tensor

from torchdemeter.stats.mixtures import half_normals, normalised, reweighted
from torchdemeter.stats.terms import Terms

LEVELS = [0.25 * float(torch.tensor(0.2 * step).sinh()) for step in range(-24, 21)]  # finest near 0; -15 to 7
SPREADS = [0.025 * 1.5**step for step in range(11)]
WIDTHS = [0.1 * 2**step for step in range(7)]  # of the half-normals that make up each side of the prior of levels
ONE_SIDED = 0.25
SPREAD_RULES = [(base, rise) for base in (0.03, 0.06, 0.1, 0.17, 0.3, 0.6) for rise in (0.0, 0.12, 0.25, 0.45)]
SPREAD_SCATTER = 0.3  # SD of the log spread about its rule
# A kind of outlier: the share of lines that have one, and its depth. The first kind has none.
OUTLIERS = [(0.0, 0.0)] + [
    (share, depth) for share in (0.006, 0.02, 0.05, 0.1, 0.17, 0.3) for depth in (-3.6, -2.2, -1.35, -0.8, 1.3)
]
OUTLIER_SCATTER = 0.27  # SD of an outlier, as a share of its depth
PRIOR_GENES = 4.0  # the weight of the starting prior


class GenePrior(Terms):
    """A mixture over (level, shape), where a shape is a spread and a kind of outlier.

    The bulk of a gene's lines is centred on a value whose prior has its peak at zero, which is what fixes the zero
    of all gene effects, and has two tails of any weight. Its spread may grow with the size of that value.
    """

    level_weights: Tensor
    rule_weights: Tensor
    outlier_weights: Tensor

    def __init__(self, device: torch.device, *, outliers: bool) -> None:
        super().__init__({}, device)
        self.levels, self.spreads, widths, rules, kinds = (
            torch.tensor(values, device=device)
            for values in (LEVELS, SPREADS, WIDTHS, SPREAD_RULES, OUTLIERS if outliers else OUTLIERS[:1])
        )
        self.share, self.depth = kinds.T
        self.cells = torch.gradient(self.levels)[0]
        below, above = half_normals(self.levels, widths).chunk(2)
        wide = widths > ONE_SIDED
        self.level_basis = torch.cat([((below + above) / 2)[~wide], below[wide], above[wide]])
        centre = (rules[:, :1] + rules[:, 1:] * self.levels.abs()).clamp_max(SPREADS[-1])
        self.rule_basis = normalised((-0.5 * ((self.spreads / centre[..., None]).log() / SPREAD_SCATTER) ** 2).exp())
        self.shifts = _interpolation(self.levels, self.levels + (self.share * self.depth)[:, None])
        level_start = torch.cat(
            [
                2 * (widths[~wide] / widths[1]).clamp_min(1) ** -2,
                (widths[wide] < 3) + 0.05,
                1 / (1 + (widths[wide] / 0.2) ** 2),
            ]
        )
        rule_start = (-((rules[:, 0] / 0.1).log() ** 2) - ((rules[:, 1] - 0.2) / 0.2) ** 2).exp()
        outlier_start = torch.where(self.share > 0, torch.where(self.depth < 0, 0.003, 0.001), 1.0)
        self.starts = [normalised(start) for start in (level_start, rule_start, outlier_start)]
        for name, start in zip(("level_weights", "rule_weights", "outlier_weights"), self.starts, strict=True):
            self.declare(name, str(len(start)), start)

    def restart(self, level_weights: Tensor) -> None:
        self.level_weights, self.rule_weights, self.outlier_weights = map(
            torch.clone, (level_weights, *self.starts[1:])
        )

    def table(self) -> Tensor:
        """[levels, shapes], with the shapes ordered by kind of outlier and then by spread."""
        bulk = (self.level_weights @ self.level_basis)[:, None] * torch.tensordot(self.rule_weights, self.rule_basis, 1)
        return torch.einsum("kbl,bs,k->lks", self.shifts, bulk, self.outlier_weights).flatten(1)

    def posterior(self, by_level: Tensor, by_shape: Tensor) -> tuple[Tensor, Tensor]:
        """Turn the likelihoods [genes, levels] and [genes, shapes] into posterior probabilities."""
        table = self.table()
        return normalised(by_level * (by_shape @ table.T)), normalised(by_shape * (by_level @ table))

    def learn(self, by_level: Tensor, by_shape: Tensor, iterations: int) -> None:
        """Raise the marginal likelihood of all genes, by expectation-maximisation."""
        for _ in range(iterations):
            total = ((by_shape @ self.table().T) * by_level).sum(1, keepdim=True).clamp_min(1e-30)
            gain = ((by_level / total).T @ by_shape).view(len(self.levels), len(self.share), -1)
            gain = torch.einsum("kbl,lks->kbs", self.shifts, gain)
            levels, spreads = (
                self.level_weights @ self.level_basis,
                torch.tensordot(self.rule_weights, self.rule_basis, 1),
            )
            by_bulk = torch.tensordot(self.outlier_weights, gain, 1)
            gains = (
                self.level_basis @ (by_bulk * spreads).sum(1),
                self.rule_basis.flatten(1) @ (by_bulk * levels[:, None]).flatten(),
                gain.flatten(1) @ (levels[:, None] * spreads).flatten(),
            )
            weights = (self.level_weights, self.rule_weights, self.outlier_weights)
            for weight, ratio, start in zip(weights, gains, self.starts, strict=True):
                weight.copy_(reweighted(weight, ratio, PRIOR_GENES * start))


def _interpolation(grid: Tensor, points: Tensor) -> Tensor:
    """[..., grid]: the weights of the two grid points around each of `points`."""
    above = torch.searchsorted(grid, points.contiguous()).clamp(1, len(grid) - 1)
    upper = ((points - grid[above - 1]) / (grid[above] - grid[above - 1])).clamp(0, 1)
    weights = points.new_zeros(*points.shape, len(grid))
    return weights.scatter_(-1, torch.stack([above - 1, above], -1), torch.stack([1 - upper, upper], -1))
