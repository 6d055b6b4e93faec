"""The learned prior of how a gene's effect varies between lines: its spread, and its rare outlying lines.

Effects are in units of the typical screen's SD.
"""

import torch
from torch import Tensor

from torchdemeter.models.genes.effect_prior import LEVELS
from torchdemeter.stats.mixtures import likelihood, normalised, reweighted
from torchdemeter.stats.terms import Terms
from torchdemeter.stats.threads import chunk_length

SPREADS = [0.025 * 1.5**step for step in range(11)]
# A gene's spread is near base + rise x the size of its effect. Each gene has its own base, and all share one rise.
BASES, RISES = (0.03, 0.06, 0.1, 0.17, 0.3, 0.6), (0.0, 0.06, 0.12, 0.18, 0.25, 0.33, 0.45)
USUAL_RISE, RISE_SD = 0.15, 0.2
ONE_SPREAD = (0.2, 0.0)  # the base and rise for all genes, when their spreads are not learned
SPREAD_SCATTER = 0.3  # SD of the log spread about its rule
# A kind of outlier: the share of lines that have one, and its depth. The first kind has none.
OUTLIERS = [(0.0, 0.0)] + [
    (share, depth) for share in (0.006, 0.02, 0.05, 0.1, 0.17, 0.3) for depth in (-3.6, -2.2, -1.35, -0.8, 1.3)
]
OUTLIER_SCATTER = 0.27  # SD of an outlier, as a share of its depth
PRIOR_GENES = 4.0  # the weight of the starting prior


class ShapePrior(Terms):
    """A mixture over shapes, where a shape is a spread and a kind of outlier.

    The bulk of a gene's lines is centred on a value from the prior of gene effects, which the methods take as
    `bulk` [levels]. Its spread may grow with the size of that value. The gene's level is its mean over all lines.
    """

    base_weights: Tensor
    rise_weights: Tensor
    outlier_weights: Tensor

    def __init__(self, device: torch.device, *, outliers: bool, one_spread: bool = False) -> None:
        super().__init__({}, device)
        self.levels, self.spreads, bases, rises, kinds = (
            torch.tensor(values, device=device)
            for values in (LEVELS, SPREADS, BASES, RISES, OUTLIERS if outliers else OUTLIERS[:1])
        )
        bases, rises = bases.new_tensor(ONE_SPREAD)[:, None] if one_spread else (bases, rises)
        self.share, self.depth = kinds.T
        centre = (bases[:, None] + rises[:, None, None] * self.levels.abs()).clamp_max(SPREADS[-1])
        self.rule_basis = normalised((-0.5 * ((self.spreads / centre[..., None]).log() / SPREAD_SCATTER) ** 2).exp())
        moved = _interpolation(self.levels, self.levels + (self.share * self.depth)[:, None])
        self.shifts = moved.permute(2, 0, 1).contiguous()  # [levels, kinds, levels of the bulk]
        base_start = (-((bases / 0.1).log() ** 2)).exp()
        self.rise_start = (-0.5 * ((rises - USUAL_RISE) / RISE_SD) ** 2).log_softmax(0)
        self.declare("rise_weights", str(len(rises)), self.rise_start.exp())
        outlier_start = torch.where(self.share > 0, torch.where(self.depth < 0, 0.003, 0.001), 1.0)
        self.starts = [normalised(start) for start in (base_start, outlier_start)]
        for name, start in zip(("base_weights", "outlier_weights"), self.starts, strict=True):
            self.declare(name, str(len(start)), start)

    def restart(self) -> None:
        self.base_weights, self.outlier_weights = map(torch.clone, self.starts)

    def spreads_by_level(self) -> Tensor:
        """[levels of the bulk, spreads]"""
        return torch.tensordot(self.base_weights, self._by_base(), 1)

    def table(self, bulk: Tensor, spreads: Tensor | None = None) -> Tensor:
        """[levels, shapes], with the shapes ordered by kind of outlier and then by spread."""
        by_kind = self._by_kind(bulk, self.spreads_by_level() if spreads is None else spreads)
        return (by_kind * self.outlier_weights[:, None]).flatten(1)

    def posterior(self, bulk: Tensor, by_level: Tensor, by_shape: Tensor) -> tuple[Tensor, Tensor]:
        """Turn the likelihoods [genes, levels] and [genes, shapes] into posterior probabilities."""
        table = self.table(bulk)
        return normalised(by_level * (by_shape @ table.T) + 1e-36), normalised(by_shape * (by_level @ table) + 1e-36)

    def learn(self, bulk: Tensor, by_level: Tensor, by_shape: Tensor, iterations: int) -> None:
        """Raise the marginal likelihood of all genes, by expectation-maximisation."""
        self._learn_weights(bulk, by_level, by_shape, iterations // 2)
        self._learn_rise(bulk, by_level, by_shape)
        self._learn_weights(bulk, by_level, by_shape, iterations // 2)

    def _learn_weights(self, bulk: Tensor, by_level: Tensor, by_shape: Tensor, iterations: int) -> None:
        tables = torch.stack([self._by_kind(bulk, spreads) for spreads in self._by_base()]).permute(0, 2, 3, 1)
        tables, kinds = tables.contiguous(), len(self.share)  # [bases, kinds, spreads, levels]

        def likelihoods(levels: Tensor, shapes: Tensor) -> Tensor:
            """[bases x kinds, genes]"""
            return (tables @ levels.T).mul_(shapes.T.contiguous().view(kinds, -1, len(shapes))).sum(2).flatten(0, 1)

        size = chunk_length(tables[..., 0].numel(), bulk.device)
        by_pair = torch.cat([*map(likelihoods, by_level.split(size), by_shape.split(size))], dim=1)
        weights = self.base_weights, self.outlier_weights
        for _ in range(iterations):
            total = (torch.outer(*weights).flatten() @ by_pair).clamp_min_(1e-30)
            gain = (by_pair @ total.reciprocal_()).view(-1, kinds)
            for weight, ratio, start in zip(weights, (gain @ weights[1], weights[0] @ gain), self.starts, strict=True):
                weight.copy_(reweighted(weight, ratio, PRIOR_GENES * start))

    def _learn_rise(self, bulk: Tensor, by_level: Tensor, by_shape: Tensor) -> None:
        tables = (self.table(bulk, torch.tensordot(self.base_weights, basis, 1)) for basis in self.rule_basis)
        logs = torch.stack([((by_shape @ table.T) * by_level).sum(1).add(1e-36).log() for table in tables])
        self.rise_weights = normalised(likelihood((logs - logs[0]).sum(1) + self.rise_start))

    def _by_kind(self, bulk: Tensor, spreads: Tensor) -> Tensor:
        """[levels, kinds, spreads]: the prior of a level and a spread, given each kind of outlier."""
        return self.shifts @ (bulk[:, None] * spreads + 1e-20)  # not subnormal

    def _by_base(self) -> Tensor:
        return torch.tensordot(self.rise_weights, self.rule_basis, 1)


def _interpolation(grid: Tensor, points: Tensor) -> Tensor:
    """[..., grid]: the weights of the two grid points around each of `points`."""
    above = torch.searchsorted(grid, points.contiguous()).clamp(1, len(grid) - 1)
    upper = ((points - grid[above - 1]) / (grid[above] - grid[above - 1])).clamp(0, 1)
    weights = points.new_zeros(*points.shape, len(grid))
    return weights.scatter_(-1, torch.stack([above - 1, above], -1), torch.stack([1 - upper, upper], -1))
