"""Where zero lies.

Two things can say, and each is sometimes wrong: the library's bulk, in a follow-up library of hits, and non-targeting
controls, which escape what every real reagent does to a cell. Where they disagree, the model is fitted from each, and
the marginal likelihoods are compared. Without controls, the library's least depleted genes stand in for them.
"""

import math
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias, get_args

import torch
from torch import Tensor

from torchdemeter.library.controls import ZeroChoice
from torchdemeter.models.genes.model import GeneModel, Measurements

Source: TypeAlias = Literal["library", "controls", "undecided"]

AGREE_ERRORS, AGREE_SDS = 2.5, 0.2  # a gap within this many standard errors, or SDs of an inert reagent, is none
CONTROL_BIAS, BIAS_DEGREES = 0.5, 10.0  # how far controls lie from inert reagents, as a Student t in those SDs
MOST_BIAS, MANY_CONTROLS = 3.0, 20  # so many control reagents never lie so many SDs above inert ones
DECISIVE = 5.0  # a log Bayes factor
FEW_ENRICHED, MANY_ENRICHED, FEW_INERT = 0.03, 0.1, 0.65  # shares of the genes; the last two cast doubt on the bulk
INERT_CLUSTER, NEAR = 0.9, 1.5  # in an inert bulk, this share of the genes whose effect is under NEAR have none
LEAST_DEPLETED = 0.9  # a quantile of the reagents
TRIAL_GENES, TRIAL_ROUNDS, FREE_ROUNDS = 400, 14, 3


@dataclass(frozen=True)
class Zero:
    """Places are the mean value of an inert reagent."""

    value: float
    source: Source
    library: float  # where its bulk lies
    controls: float | None
    disagree: bool = False  # without controls: the bulk does not look inert

    def numbers(self) -> list[float]:
        controls = math.nan if self.controls is None else self.controls
        return [self.value, get_args(Source).index(self.source), self.library, controls, self.disagree]

    @classmethod
    def of_numbers(cls, numbers: list[float]) -> "Zero":
        value, source, library, controls, disagree = numbers
        return cls(
            value, get_args(Source)[int(source)], library, None if math.isnan(controls) else controls, disagree > 0
        )

    def scaled(self, unit: float, origin: float = 0.0) -> "Zero":
        controls = None if self.controls is None else origin + self.controls * unit
        return replace(self, value=origin + self.value * unit, library=origin + self.library * unit, controls=controls)


def settle_zero(model: GeneModel, data: Measurements, negative: Tensor, choice: ZeroChoice | None) -> Zero:
    """Move `model`, which has had a few rounds from the library's bulk, if the data or `choice` put zero elsewhere.

    `negative` [reagents] marks the controls. An undecided zero stays at the bulk.
    """
    left, variance = data.value - model.inert_mean(data), model.inert_variance(data)
    sd, bulk = float(variance.median().sqrt()), float(model.zero.mean())
    negative = negative & (variance < 100 * sd**2)
    if not negative.any():
        few_inert = bool(model.effects.weights[0] < FEW_INERT)
        if choice or not (few_inert or _enriched(model) > MANY_ENRICHED):
            return Zero(bulk, "library", bulk, None)
        (stays, _), (moves, trial) = (_trial(model, data, negative, at) for at in (0, left.quantile(LEAST_DEPLETED)))
        if moves - stays < DECISIVE:
            return Zero(bulk, "library", bulk, None, disagree=few_inert)
        return Zero(bulk + _adopt(model, trial), "library", bulk, None, disagree=True)

    weight, middle = 1 / variance[negative], left[negative].median()
    gap = float(left[negative].clamp(middle - 3 * sd, middle + 3 * sd) @ weight / weight.sum())
    error, found = float(weight.sum().rsqrt()), Zero(bulk, "library", bulk, bulk + gap)
    if choice != "controls" and abs(gap) < max(AGREE_ERRORS * error, AGREE_SDS * sd):
        return found
    found = replace(found, disagree=True)
    if choice == "library":
        return found
    anchored = choice == "controls" or (gap > MOST_BIAS * sd and int(negative.sum()) >= MANY_CONTROLS)
    for_controls, trial = _trial(model, data, negative, gap, anchored=anchored)
    if not anchored:
        for_library, from_bulk = _trial(model, replace(data, value=data.value - gap * negative), negative, 0.0)
        bias = math.hypot(CONTROL_BIAS * sd, error)
        for_library += math.log(error / bias) - (BIAS_DEGREES + 1) / 2 * math.log1p((gap / bias) ** 2 / BIAS_DEGREES)
        anchored = gap > AGREE_ERRORS * CONTROL_BIAS * sd and _is_middle_of_hits(from_bulk, trial)
        if anchored:  # the library has nothing to say about zero
            _, trial = _trial(model, data, negative, gap, anchored=True)
        elif for_controls - for_library < DECISIVE:
            return found if for_library - for_controls > DECISIVE else replace(found, source="undecided")
    trust_controls(model, negative, anchored=anchored)
    return replace(found, value=bulk + _adopt(model, trial), source="controls")


def trust_controls(model: GeneModel, negative: Tensor, *, anchored: bool) -> None:
    """Take the genes of these reagents to do nothing, and if `anchored`, let no others move zero."""
    pairs = model.levels.pairs
    model.inert = ((pairs @ (~negative).float()) == 0)[: len(model.inert)].float()
    if anchored:
        model.anchors = negative.float()


def _enriched(model: GeneModel) -> float:
    return float(model.effects.weights @ model.effects.enriched.float())


def _is_middle_of_hits(from_bulk: GeneModel, from_controls: GeneModel) -> bool:
    """Inert genes form a cluster with no variance between them, and hits do not.

    A library of hits is fitted about as well from either zero, so the likelihoods cannot tell.
    """
    prior = from_bulk.effects
    near = prior.probabilities() @ (prior.levels.abs() < NEAR).float()
    return bool(prior.weights[0] < INERT_CLUSTER * near) and _enriched(from_controls) < FEW_ENRICHED


def _trial(
    model: GeneModel, data: Measurements, negative: Tensor, start: Tensor | float, *, anchored: bool = False
) -> tuple[float, GeneModel]:
    """Fit some of the genes and controls from a zero at `start`, counted from the model's. Return the log evidence."""
    pairs, genes = model.levels.pairs, model.sizes["genes"]
    first, kept = model.levels.first_genes(), torch.zeros_like(negative)
    for members in (negative, ~negative):
        chosen = first[members].unique()
        kept |= members & torch.isin(first, chosen[:: 1 + len(chosen) // TRIAL_GENES])
    within = kept[pairs.columns] & (pairs.rows < genes)
    present, gene = pairs.rows[within].unique(return_inverse=True)
    targets = torch.stack([(kept.cumsum(0) - 1)[pairs.columns[within]], gene])
    some = Measurements(
        (data.value - model.inert_mean(data))[kept],
        data.variance[kept],
        data.exposure[kept] if isinstance(data.exposure, Tensor) else data.exposure,
        None if data.efficacy is None else data.efficacy[:, kept],
        by_level=data.by_level[present] if isinstance(data.by_level, Tensor) else data.by_level,
    )
    trial = GeneModel(targets, len(present), None, torch.zeros_like(first[kept]))
    trust_controls(trial, negative[kept], anchored=bool(start))
    trial.zero += start
    if start:
        trial.effects.expect_hits()
    for remaining in reversed(range(TRIAL_ROUNDS)):
        if remaining == FREE_ROUNDS and not anchored:
            trial.anchors.fill_(1.0)
        trial.update(some)
    return float(trial.log_evidence(some)), trial


def _adopt(model: GeneModel, trial: GeneModel) -> float:
    """Return how far zero has moved."""
    model.zero += trial.zero[0]
    model.chance.weights, model.effects.weights = trial.chance.weights, trial.effects.weights
    model.effects.counts = trial.effects.counts
    model.efficacies.shares = trial.efficacies.shares
    return float(trial.zero[0])
