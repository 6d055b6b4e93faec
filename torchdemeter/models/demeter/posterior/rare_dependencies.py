"""The posterior of a gene's deviations under a prior with a bulk and rare, deep outliers.

One Gaussian for each gene would shrink a dependency of a few lines to a fraction of its depth. Every quantity here
depends on a line only through its unshrunk deviation and the SD of that, so it is tabulated once and interpolated.
"""

import math

import torch
from torch import Tensor

from torchdemeter.models.demeter.default.shape_prior import OUTLIER_SCATTER, ShapePrior
from torchdemeter.stats.sparse import bag_sums
from torchdemeter.stats.threads import chunk_length

Z_POINTS, Z_STEP = 61, 0.125  # of asinh(z / 2), which reaches z = 42
SD_POINTS, SD_STEP, LEAST_SD = 15, 0.4, 0.03  # of the log SD


class DeviationTables:
    """Shapes are those of `ShapePrior`. Each has mean zero, as deviations from a gene's own mean do."""

    def __init__(self, prior: ShapePrior) -> None:
        device = prior.levels.device
        sd = LEAST_SD * (SD_STEP * torch.arange(SD_POINTS, device=device)).exp()[:, None]
        z = 2 * (Z_STEP * (torch.arange(Z_POINTS, device=device) - Z_POINTS // 2)).sinh()
        value, noise = (sd * z).reshape(-1, 1), sd.expand(-1, Z_POINTS).reshape(-1, 1) ** 2
        share, depth = (term.repeat_interleave(len(prior.spreads)) for term in (prior.share, prior.depth))
        bulk = prior.spreads.repeat(len(prior.share)) ** 2
        # Axes: bulk or outlier, grid point, shape.
        centre = torch.stack([-share * depth, (1 - share) * depth])[:, None]
        variance = torch.stack([bulk, bulk + (OUTLIER_SCATTER * depth) ** 2])[:, None]
        total = variance + noise
        log_joint = torch.stack([1 - share, share]).log()[:, None] - (total.log() + (value - centre) ** 2 / total) / 2
        log_density = log_joint.logsumexp(0)
        self.log_density = (log_density - log_density.amax(1, keepdim=True)).clamp_min(-40)
        chance = log_joint.softmax(0)
        chance = chance.where(chance > 1e-12, 0.0)
        mean = centre + variance / total * (value - centre)
        square = mean**2 + variance * noise / total
        moments = torch.stack([chance[1], *(chance * mean), *(chance * square)], dim=1)  # [grid points, 5, shapes]
        self.moments = moments.flatten(0, 1).T.contiguous()

    def log_likelihood(self, value: Tensor, sd: Tensor) -> Tensor:
        """[genes, shapes], from unshrunk deviations and their SDs [genes, lines]. An infinite SD adds nothing."""
        points, weights = _corners(value, sd)
        starts = torch.arange(len(value) + 1, device=value.device, dtype=points.dtype) * points[0].numel()
        return bag_sums(self.log_density, points.flatten(), starts, (weights * sd.isfinite()[..., None]).flatten())

    def posterior(self, shapes: Tensor, value: Tensor, sd: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the probability, mean and variance [2, genes, lines] of the bulk and of the outlier, given each
        gene's posterior over shapes."""
        # A gene's own table needs only the rows of its SDs, so genes with like SDs are taken together. Where nothing is
        # measured the result is a blank, and any row will do.
        widest = sd.nan_to_num(posinf=0.0).amax(1, keepdim=True)
        sd, moments = torch.minimum(sd, widest), value.new_empty(5, *value.shape)
        for genes in widest[:, 0].argsort().split(chunk_length(self.moments.shape[1] // 2, value.device)):
            points, weights = _corners(value[genes], sd[genes])
            first, last = int(points.min()), int(points.max()) + 1
            tables = (shapes[genes] @ self.moments[:, 5 * first : 5 * last]).view(-1, 5)
            rows = torch.arange(len(genes), device=value.device, dtype=points.dtype)
            points += ((last - first) * rows - first)[:, None, None]
            starts = torch.arange(0, points.numel() + 1, 4, device=value.device, dtype=points.dtype)
            moments[:, genes] = bag_sums(tables, points.flatten(), starts, weights.flatten()).T.view(5, len(genes), -1)
        chance = torch.stack([1 - moments[0], moments[0]]).clamp_min_(1e-6)
        mean = moments[1:3] / chance
        return chance, mean, (moments[3:] / chance).addcmul_(mean, mean, value=-1).clamp_min_(0)


def _corners(value: Tensor, sd: Tensor) -> tuple[Tensor, Tensor]:
    """[genes, lines, 4]: the grid points around each value, and their weights."""
    row = sd.log().sub_(math.log(LEAST_SD)).div_(SD_STEP).clamp_(0, SD_POINTS - 1.001)
    half_z = value / sd.clamp_min(LEAST_SD) / 2
    asinh = (half_z.abs() + (half_z.square() + 1).sqrt_()).log_().copysign_(half_z)  # torch.asinh is not vectorised
    column = asinh.div_(Z_STEP).add_(Z_POINTS // 2).clamp_(0, Z_POINTS - 1.001)
    first = (row.floor() * Z_POINTS + column.floor()).int()
    down, right = row.frac_(), column.frac_()
    points = torch.stack([first, first + 1, first + Z_POINTS, first + (Z_POINTS + 1)], dim=-1)
    return points, torch.stack([(1 - down) * (1 - right), (1 - down) * right, down * (1 - right), down * right], dim=-1)
