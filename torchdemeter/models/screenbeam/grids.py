"""Grids of fold changes, variances and gene effects, in units of a typical reagent's SD under the null."""

import math

import torch
from torch import Tensor

from torchdemeter.stats.sparse import SparseMatrix

STEP, MOST_STEPS = 0.15, 300  # of the grid of fold changes, on each side of zero
CLASS_RATIO, CLASSES = 1.3, (-10, 16)  # variances are rounded to these powers of the ratio
LEVEL_STEP = 0.06  # between gene effects: absolute below 1, and relative above


class Grids:
    """Where reagents and genes are looked up. A cell is a class of variance and a point of the grid."""

    def __init__(self, gene: Tensor, value: Tensor, variance: Tensor) -> None:
        reach = max(float(value.abs().max()) * 1.05, 8.0)
        self.step = max(STEP, reach / MOST_STEPS)
        self.side = math.ceil(reach / self.step)
        self.points = torch.arange(-self.side, self.side + 1) * self.step
        levels = int(math.asinh(reach) / LEVEL_STEP)
        self.levels = (torch.arange(-levels, levels + 1) * LEVEL_STEP).sinh()
        power = (variance.log() / math.log(CLASS_RATIO)).round().clamp(*CLASSES).long()
        self.noise_class = power - power.min()
        self.variances = CLASS_RATIO ** torch.arange(int(power.min()), int(power.max()) + 1)
        place = value / self.step + self.side
        self.cell, self.beyond = self.noise_class * len(self.points) + place.long(), place.frac()
        self.nearest = self.cell + (self.beyond > 0.5)
        self.design = SparseMatrix.build(  # [genes, cells]: a reagent is shared between the points beside it
            gene.repeat_interleave(2),
            torch.stack([self.cell, self.cell + 1], dim=1).flatten(),
            torch.stack([1 - self.beyond, self.beyond], dim=1).flatten(),
            (int(gene.max()) + 1, len(self.variances) * len(self.points)),
        )

    def shifted(self, by_cell: Tensor) -> Tensor:
        """[cells, points]: the values at each cell's fold change less each point."""
        padded = torch.nn.functional.pad(by_cell.view(len(self.variances), -1), (self.side, self.side))
        return padded.unfold(1, len(self.points), 1).flip(2).flatten(0, 1)

    def unshifted(self, by_point: Tensor) -> Tensor:
        """The transpose of `shifted`."""
        size = len(self.points)
        lag = (torch.arange(size)[:, None] - torch.arange(size) + size - 1).flatten()
        sums = torch.zeros(len(self.variances), 2 * size - 1).index_add_(1, lag, by_point.view(-1, size**2))
        return sums[:, self.side : self.side + size].flatten()
