"""One value for each reagent, to gene effects and calls."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from torchdemeter.library.strands import sense_strands
from torchdemeter.models.genes.model import GeneModel, Measurements
from torchdemeter.models.genes.reagents import GeneEffects, Reagents
from torchdemeter.models.genes.zero import Zero, ZeroChoice, settle_zero, trust_controls
from torchdemeter.stats.fdr import call_fdr

FIRST_ROUNDS, LATER_ROUNDS = 4, 6  # before and after zero is settled
FARTHEST = 9.0  # the units that the grid of effects must span
LEAST_EFFECT = 0.15  # in those units; a smaller one counts as none


@torch.no_grad()
def fit_genes(reagents: Reagents, zero: ZeroChoice | None = None) -> GeneEffects:
    """Where the data cannot tell which zero is right, only what holds under both is called."""
    origin, unit = _units(reagents)
    data = Measurements(*(
        torch.as_tensor(array, dtype=torch.float32)
        for array in ((reagents.value - origin) / unit, reagents.variance / unit**2)
    ))  # fmt: skip
    none = np.zeros(len(reagents.value), bool)
    groups = np.unique(none if reagents.groups is None else reagents.groups, return_inverse=True)[1]
    negative = torch.as_tensor(none if reagents.negative is None else np.asarray(reagents.negative, bool))
    targets = torch.as_tensor(reagents.targets.T.astype(np.int64))
    strands = sense_strands(reagents.sequences, reagents.kind)
    model = GeneModel(targets, reagents.genes, strands, torch.as_tensor(groups))
    model.start(data)
    for _ in range(FIRST_ROUNDS):
        model.update(data)
    found = settle_zero(model, data, negative, zero)
    if found.disagree and found.source != "controls":
        trust_controls(model, negative, anchored=False)
    other = deepcopy(model) if found.source == "undecided" else None
    effects = _finish(model, data, unit, found.scaled(unit, origin))
    if other is None:
        return effects
    settle_zero(other, data, negative, "controls")
    return _under_both(effects, _finish(other, data, unit, effects.zero))


def _units(reagents: Reagents) -> tuple[float, float]:
    """Return the origin and unit of the model."""
    value, origin = reagents.value, float(np.median(reagents.value))
    distance = np.sort(np.abs(value - origin))
    farthest = distance[-1 - len(value) // 2000]
    # Reagents differ from their gene's mean, or else from the origin. Many hits must not coarsen the unit.
    reagent, gene = reagents.targets.T
    sizes = np.bincount(gene)[gene]
    within = (value[reagent] - np.bincount(gene, value[reagent])[gene] / sizes) * np.sqrt(sizes / (sizes - 1).clip(1))
    distance = value - origin
    distance[reagent[sizes > 1]] = within[sizes > 1]
    spread = float(np.sqrt(np.mean(np.abs(distance).clip(max=farthest) ** 2)))
    unit = max(spread, float(np.sqrt(np.median(reagents.variance))), farthest / FARTHEST) or 1.0
    return origin, unit


def _finish(model: GeneModel, data: Measurements, unit: float, zero: Zero) -> GeneEffects:
    for _ in range(model.rounds(LATER_ROUNDS)):
        fit = model.update(data)
    levels, cells, posterior = model.effects.levels, model.effects.cells, model.posterior(data)
    mean = posterior @ levels
    below, above = (
        (posterior @ (sign * levels > LEAST_EFFECT).float()).double().numpy().clip(0, 1) for sign in (-1, 1)
    )
    unshrunk, (constant, scatter) = model.least_squares(data, mean)
    error = (constant + scatter * mean**2).sqrt().where(constant < 1e11, torch.nan)
    residual, size = model.residuals(data)
    scale, pairs = unit * float(model.efficacies.moments()[0]), model.levels.pairs
    total, sizes = (pairs.row_totals(part)[: len(mean)] for part in (fit.by_pair, pairs.values))
    variance = _own_variance(posterior, levels, scatter[:, None] * levels**2 + cells**2 / 12, unshrunk, constant)
    return GeneEffects(
        effect=_array(torch.where(sizes > 0, total / sizes * unit, mean * scale)),
        sd=_array(variance.sqrt()) * scale,
        below=below,
        above=above,
        fdr=call_fdr(1 - np.maximum(below, above)),
        unshrunk_effect=_array(unshrunk.where(error.isfinite(), torch.nan)) * scale,
        unshrunk_se=_array(error) * scale,
        on_target=_array(fit.on_target) * unit,
        by_sequence=_array(model.by_sequence(data)) * unit,
        null_score=_array(model.chance.normal_scores(residual, data.variance, size)),
        null_sd=_array(model.inert_variance(data).sqrt()) * unit,
        zero=zero,
    )


def _own_variance(posterior: Tensor, levels: Tensor, spread: Tensor, estimate: Tensor, error: Tensor) -> Tensor:
    """[genes]: of the mean effect of a gene's own reagents, which may work better or worse than the library's.

    At each level that mean has a normal prior of variance `spread` [genes, levels]. `error` is the `estimate`'s.
    """
    share = spread / (spread + error[:, None])
    means = levels.lerp(estimate[:, None], share)
    return (posterior * ((means - (posterior * means).sum(1, keepdim=True)) ** 2 + (1 - share) * spread)).sum(1)


def _under_both(first: GeneEffects, second: GeneEffects) -> GeneEffects:
    below, above = np.minimum(first.below, second.below), np.minimum(first.above, second.above)
    score = np.median([first.null_score, second.null_score, 0 * first.null_score], axis=0)
    return replace(first, below=below, above=above, fdr=call_fdr(1 - np.maximum(below, above)), null_score=score)


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.double().numpy()
