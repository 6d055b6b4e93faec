"""ScreenBEAM's own model, integrated without sampling.

For reagent r of one gene, with x = 0 in control and 1 in case samples, y = (a + a_r) + (B + B_r) x + noise. Given
the ratios of the two reagent variances to the noise variance, a, B and the noise variance integrate in closed form.
That leaves a sum over two dimensions, on a grid placed for each gene.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from scipy import special
from torch import Tensor

REAGENT_SHAPE, REAGENT_RATE = 1.0, 0.02  # inverse-gamma priors of the variances
NOISE_SHAPE, NOISE_RATE = 0.5, 0.01
NODES, REACH = 23, 22.0  # along each axis; the reach is in posterior SDs, since the tails are heavy
BLOCK_CELLS = 2**7
SMALLEST_P = 1e-300


@dataclass(frozen=True, eq=False)
class PaperEstimates:
    """Effects are case minus control, in log2."""

    effect: np.ndarray  # [genes]
    sd: np.ndarray  # [genes]
    z: np.ndarray  # [genes]: standard normal for a gene without an effect
    reagent_effect: np.ndarray  # [reagents]


@dataclass(frozen=True, eq=False)
class Cells:
    """A cell is the reagents of one gene that have the same numbers of values. Sums run over them."""

    gene: Tensor  # [cells], increasing
    sizes: Tensor  # [2, cells]: values per reagent, in control and in case samples
    sums: Tensor  # [6, cells]: of 1, c, t, cc, ct and tt, where c and t are a reagent's control and case means


def fit_paper_model(control: np.ndarray, case: np.ndarray, gene: np.ndarray) -> PaperEstimates:
    """Fit log2 values [reagents, samples], with NaN for missing. `gene` [reagents] uses every code from 0 up.

    Every reagent needs a value in each group.
    """
    arms = (control, case)
    sizes = np.stack([np.isfinite(arm).sum(1) for arm in arms])
    means = np.stack([np.nanmean(arm, axis=1) for arm in arms])
    within = np.bincount(gene, sum(np.nanvar(arm, axis=1) * size for arm, size in zip(arms, sizes, strict=True)))
    reagents, values = np.bincount(gene), np.bincount(gene, sizes.sum(0))
    centres = np.stack([np.bincount(gene, mean) for mean in means]) / reagents
    c, t = means - centres[:, gene]  # a and B have flat priors, so centring changes nothing but the rounding
    bounds = tuple(np.max([gene, *sizes], axis=1) + 1)
    keys, cell = np.unique(np.ravel_multi_index((gene, *sizes), bounds), return_inverse=True)
    labels = torch.as_tensor(np.stack(np.unravel_index(keys, bounds)))
    sums = torch.as_tensor(np.stack([np.bincount(cell, term) for term in (c**0, c, t, c * c, c * t, t * t)]))
    scatter = np.stack([np.bincount(gene, c * c), np.bincount(gene, (t - c) ** 2)])
    by_gene = torch.as_tensor(np.vstack([reagents, values, within, centres[1] - centres[0], scatter]))
    degrees = values - 2 * np.where(reagents > 1, reagents + 1, 1)
    by_tail = torch.as_tensor((degrees < 1) | (values < 4))  # three values leave a posterior with no SD

    cuts = [*labels[0, ::BLOCK_CELLS].unique().tolist(), len(reagents)]
    starts = torch.searchsorted(labels[0], torch.tensor(cuts)).tolist()
    blocks = [
        _integrate(Cells(labels[0, i:j] - a, labels[1:, i:j].double(), sums[:, i:j]), by_gene[:, a:b], by_tail[a:b])
        for (a, b), (i, j) in zip(pairwise(cuts), pairwise(starts), strict=True)
    ]
    effect, sd, tail, gains = (torch.cat(part, dim=-1).numpy() for part in zip(*blocks, strict=True))
    tail = np.where(by_tail.numpy(), tail, special.stdtr(degrees.clip(1), -np.abs(effect / sd)))
    z = -np.sign(effect) * special.ndtri(tail.clip(SMALLEST_P, 0.5))
    return PaperEstimates(effect, sd, z, effect[gene] + (gains[:, cell] * [c**0, c, t]).sum(0))


def _grid(reagents: Tensor, values: Tensor, within: Tensor, scatter: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The two variance ratios [genes, nodes] around their likely values, and each node's log weight [nodes]."""
    spare = values - 2 * reagents + 2 * NOISE_SHAPE
    noise = (within + 2 * NOISE_RATE) / spare
    # What noise alone would give the reagents' means says nothing of their variances.
    excess = (scatter - (reagents - 1) * noise * 2 * reagents / values).maximum(scatter / 10)
    centre = (excess + 2 * REAGENT_RATE) / (reagents + 1) / noise
    width = (2 / (reagents + 1) + 2 / spare).sqrt().clamp_max(0.9)
    steps = torch.linspace(-1, 1, NODES, dtype=torch.float64) * math.asinh(REACH / 2)
    baseline, slope = centre[..., None] * (2 * width[:, None] * steps.sinh()).exp()
    weight = steps.cosh().log()
    return baseline.repeat_interleave(NODES, 1), slope.repeat(1, NODES), (weight[:, None] + weight).flatten()


def _integrate(cells: Cells, by_gene: Tensor, by_tail: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return B's posterior mean, SD and smaller tail [genes], and B_r's coefficients on 1, c and t [3, cells]."""
    reagents, values, within, difference = by_gene[:4, :, None]
    baseline, slope, log_weight = _grid(reagents[:, 0], values[:, 0], within[:, 0], by_gene[4:])
    several = (reagents > 1).double()  # one reagent has no terms of its own
    rate = NOISE_RATE + within / 2 + several * REAGENT_RATE * (1 / baseline + 1 / slope)
    shape = NOISE_SHAPE + several * 2 * REAGENT_SHAPE + (values - 2) / 2
    log_weight = log_weight - several * REAGENT_SHAPE * (baseline * slope).log()

    def totals(by_cell: Tensor) -> Tensor:
        return by_cell if len(by_cell) == len(rate) else torch.zeros_like(rate).index_add_(0, cells.gene, by_cell)

    # The precision of a reagent's (c, t - c), in units of the noise's, is [[p, q], [q, r]].
    baseline, slope = (several * baseline)[cells.gene], (several * slope)[cells.gene]
    of_control, of_case = 1 / cells.sizes[..., None]
    determinant = (baseline + of_control) * (slope + of_case) + baseline * of_control
    p, q, r = (
        (slope + of_control + of_case) / determinant,
        of_control / determinant,
        (baseline + of_control) / determinant,
    )
    n, c, t, cc, ct, tt = cells.sums[..., None]
    d, cd, dd = t - c, ct - cc, tt - 2 * ct + cc
    sum_p, sum_q, sum_r = totals(n * p), totals(n * q), totals(n * r)
    score_a, score_b = totals(p * c + q * d), totals(q * c + r * d)
    information = sum_p * sum_r - sum_q**2
    a, b = (sum_r * score_a - sum_q * score_b) / information, (sum_p * score_b - sum_q * score_a) / information
    rate = rate + (totals(p * cc + 2 * q * cd + r * dd) - a * score_a - b * score_b).clamp_min(0) / 2
    weight = (log_weight - (totals(n * determinant.log()) + information.log()) / 2 - shape * rate.log()).softmax(1)

    mean = (weight * b).sum(1, keepdim=True)
    scale = rate * sum_p / information
    variance = (weight * ((b - mean) ** 2 + scale / (shape - 1))).sum(1).where(shape[:, 0] > 1, torch.nan)
    tail = torch.zeros_like(variance)
    if by_tail.any():  # at each node, B has a t distribution
        rows, nodes = ((weight > 1e-7) & by_tail[:, None]).nonzero().T
        ratio = ((difference + b) * (difference + mean).sign() / (scale / shape).sqrt())[rows, nodes]
        beyond = torch.as_tensor(special.stdtr(2 * shape[rows, 0].numpy(), -ratio.numpy()))
        tail.index_add_(0, rows, weight[rows, nodes] * beyond)
    reach = weight[cells.gene] * slope
    on_c, on_d = reach * q, reach * r
    constant = -(on_c * a[cells.gene] + on_d * b[cells.gene]).sum(1)
    gains = torch.stack([constant, (on_c - on_d).sum(1), on_d.sum(1)])
    return (difference + mean)[:, 0], variance.sqrt(), tail, gains
