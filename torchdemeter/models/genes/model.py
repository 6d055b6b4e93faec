"""Each reagent has a value and a variance: which genes act?

    value = zero + efficacy x the gene's effect + what its sequence predicts + what any reagent does by chance

Everything here is in units of the reagents' SD. Priors are learned by empirical Bayes, one round at a time.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from torchdemeter.library.strands import Strands
from torchdemeter.models.genes.chance import Chance
from torchdemeter.models.genes.composition import CompositionRegression
from torchdemeter.models.genes.effect_prior import EffectPrior
from torchdemeter.models.genes.efficacy import Classes, EfficacyPrior
from torchdemeter.models.genes.levels import Levels, ReagentFit
from torchdemeter.models.genes.seeds import SeedRegression
from torchdemeter.stats.mixtures import likelihood, normalised
from torchdemeter.stats.terms import Terms

GROUP_SD = 0.3  # of a sub-library's zero about the others'
WIDENING_SD = 0.5
ACTIVE_CONTROLS = 0.02
QUICK_REAGENTS = 30_000
FEWEST_GENES = 20  # for a group to start from its own zero


@dataclass(frozen=True, eq=False)
class Measurements:
    """[reagents], unless noted. Those after `variance` are what else is known, as from differences between lines."""

    value: Tensor
    variance: Tensor
    exposure: Tensor | float = 1.0  # multiplies the gene's effect
    efficacy: Tensor | None = None  # [2, reagents]: a Gaussian likelihood's precision, and that times its mean
    seed_efficacy: Tensor | float = 1.0
    by_level: Tensor | float = 1.0  # [genes, levels]: a likelihood of each gene's effect


class GeneModel(Terms):
    zero: Tensor
    inert: Tensor
    anchors: Tensor
    seed_effect: Tensor
    seed_variance: Tensor
    composition_effect: Tensor
    widening: Tensor

    def __init__(self, targets: Tensor, genes: int, strands: Strands | None, groups: Tensor) -> None:
        """`targets` [2, pairs] are reagents and their genes. `groups` [reagents] are sub-libraries, from 0."""
        device, reagents = groups.device, len(groups)
        super().__init__({"hairpins": reagents, "genes": genes}, device)
        self.set_groups(groups)
        self.chance, self.effects, self.efficacies = Chance(device), EffectPrior(device), EfficacyPrior(device)
        self.levels = Levels(targets, reagents, genes, len(self.effects.levels))
        self.seeds = SeedRegression(strands, self.levels.first_genes()) if strands else None
        self.composition = CompositionRegression(strands, reagents, device) if strands else None
        self.declare("zero", "hairpins")  # the mean of an inert reagent, which moves with those of its group
        self.declare("inert", "genes")  # 1 for those that are taken to do nothing
        self.declare("anchors", "hairpins", 1.0)  # 1 for the reagents that have a say in where zero lies
        # What the sequences of other genes' reagents predict. The seeds' part is at full efficacy.
        for name in ("seed_effect", "seed_variance", "composition_effect"):
            self.declare(name, "hairpins")
        self.declare("widening", "")  # the slope of the log of chance's size in the predicted toxicity

    def set_groups(self, groups: Tensor) -> None:
        self.groups = groups.unique(return_inverse=True)[1]
        self.group_count = int(self.groups.max()) + 1

    def rounds(self, least: int) -> int:
        """Chance and weak genes trade a tail slowly, and most slowly in a small library, whose rounds cost little."""
        return round(least * min(max(QUICK_REAGENTS / len(self.zero), 1), 3))

    def start(self, data: Measurements) -> None:
        """Put zero where the genes of each group lie densest."""
        self._find_bulk(data)
        if self.seeds:
            self._fit_sequences(data, data.value, 1 / (data.variance + 1))
            self._find_bulk(data)

    def update(self, data: Measurements) -> ReagentFit:
        """One round."""
        residual, size = self.residuals(data)
        prior, exposure = self.prior(data), data.exposure * torch.ones_like(size)
        fit = self.levels.update(
            residual, data.variance, size, exposure, self.classes(data), self.chance, self.effects, prior
        )
        self._move_zero(fit.score * self.anchors, data.value - self.inert_mean(data) - fit.on_target)
        self.effects.learn((self.by_level() * data.by_level + 1e-30).where(self.inert[:, None] == 0, 1.0))
        self.chance.learn(fit.by_component)
        self.efficacies.learn(fit.classes.T)
        # Weights that followed the predictions would shrink toxic seeds most, and so feed on themselves.
        weight = 1 / (data.variance + self.chance.variance() + fit.expected_variance)
        self._fit_sequences(data, data.value - fit.expected, weight)
        self._learn_widening(data, fit)
        return fit

    def classes(self, data: Measurements) -> Classes:
        """Each reagent's efficacy, before its value is seen."""
        known = data.value.new_zeros(2, len(data.value)) if data.efficacy is None else data.efficacy
        return self.efficacies.given(*known)

    def by_sequence(self, data: Measurements) -> Tensor:
        return data.seed_efficacy * self.seed_effect + self.composition_effect

    def inert_mean(self, data: Measurements) -> Tensor:
        """[reagents]: the expected value of each, if its genes do nothing."""
        return self.zero + self.by_sequence(data)

    def inert_variance(self, data: Measurements) -> Tensor:
        return data.variance + self._chance_size(self.by_sequence(data)) ** 2 * self.chance.variance()

    def residuals(self, data: Measurements) -> tuple[Tensor, Tensor]:
        """Return what is left for genes, chance and noise to explain, and the size of chance."""
        size = self._chance_size(self.by_sequence(data))
        return data.value - self.inert_mean(data) + size * self.chance.mean(), size

    def predict(self, strands: Strands | None, reagents: int) -> tuple[Tensor, Tensor]:
        """[reagents]: the mean and variance of the true value of new, inert reagents."""
        by_sequence = self.zero.new_zeros(reagents)
        if strands and self.seeds and self.composition:
            owner = torch.as_tensor(strands.reagent, device=self.zero.device)
            by_strand = self.seeds.predict(strands)[0] + self.composition.predict(strands)
            by_sequence.index_add_(0, owner, by_strand / torch.bincount(owner)[owner])
        return self.zero.mean() + by_sequence, self._chance_size(by_sequence) ** 2 * self.chance.variance()

    def by_level(self) -> Tensor:
        """[genes, levels]: the likelihood of each gene's effect."""
        return likelihood(self.levels.log_likelihood)

    def prior(self, data: Measurements) -> Tensor:
        """[genes, levels]: all that is known of each gene's effect besides its reagents' values."""
        return self.effects.probabilities() * self.as_control() * data.by_level + 1e-30

    def as_control(self) -> Tensor:
        """[genes, levels]: what being a trusted control multiplies the prior by. Such lists hold a few true hits."""
        ratio = self.effects.basis[0] / self.effects.probabilities().clamp_min(1e-12)
        return 1 + (1 - ACTIVE_CONTROLS) * self.inert[:, None] * (ratio - 1)

    def posterior(self, data: Measurements) -> Tensor:
        """[genes, levels]"""
        return normalised(self.by_level() * self.prior(data) + 1e-36)

    def log_evidence(self, data: Measurements) -> Tensor:
        """The log marginal likelihood at the last round."""
        joint = self.levels.log_likelihood + self.prior(data).log()
        return joint.logsumexp(1).double().sum() + self.levels.of_loose

    def least_squares(self, data: Measurements, effect: Tensor) -> tuple[Tensor, Tensor]:
        """Return each gene's unshrunk effect, with the other genes of its reagents held at `effect`, and its variance
        [2, genes]: a constant, and what the scatter of efficacies adds for each unit of squared effect."""
        classes, pairs = self.classes(data), self.levels.pairs
        reach = pairs.scaled((classes.mean() * data.exposure).index_select(0, pairs.columns))
        weight, genes = 1 / self.inert_variance(data), len(effect)
        effects = torch.cat([effect, effect.new_zeros(len(pairs.row_starts) - 1 - genes)])
        left = data.value - self.inert_mean(data) - reach.transposed() @ effects
        information = (reach.squared() @ weight).clamp_min(1e-12)
        estimate = effects + reach @ (weight * left) / information
        scatter = reach.squared() @ (weight**2 * classes.variance() * data.exposure**2) / information**2
        return estimate[:genes], torch.stack([1 / information, scatter])[:, :genes]

    def _find_bulk(self, data: Measurements) -> None:
        pairs, weight = self.levels.pairs, 1 / (data.variance + 1)
        left, reagent = data.value - self.by_sequence(data), pairs.columns.long()
        total = pairs.row_totals(weight[reagent])
        means = pairs.row_totals((left * weight)[reagent]) / total
        measured = total[pairs.rows] > total.max() / 1e4
        self.zero[:] = _densest(means[pairs.rows[measured].unique()])
        for group in self.groups.unique():
            genes = pairs.rows[(self.groups[reagent] == group) & measured].unique()
            if len(genes) >= FEWEST_GENES:
                self.zero[self.groups == group] = _densest(means[genes])

    def _move_zero(self, score: Tensor, left: Tensor) -> None:
        """A scoring step, in which the squared scores stand for the information.

        They understate it where values are more precise than any part of chance, so no step passes the usual `left`.
        """
        weight, sums, reach = score**2 + 1e-9, score.new_zeros(self.group_count, 3), left.abs().median()
        gradient, information, moment = sums.index_add_(
            0, self.groups, torch.stack([score, weight, weight * self.zero], 1)
        ).T
        pull = (moment.sum() / information.sum() - moment / information) / GROUP_SD**2
        self.zero += ((gradient + pull) / (information + 1 / GROUP_SD**2)).clamp(-reach, reach)[self.groups]

    def _chance_size(self, predicted: Tensor) -> Tensor:
        """A toxic sequence widens chance. A benign one does not narrow it, or its long tail would pass for genes."""
        return (-self.widening * predicted.clamp_max(0).tanh()).exp()

    def _learn_widening(self, data: Measurements, fit: ReagentFit) -> None:
        """One scoring step, on the absolute residuals."""
        predicted, variance = self.by_sequence(data), self.inert_variance(data) + fit.expected_variance
        distance = (data.value - self.inert_mean(data) - fit.expected).abs() * variance.rsqrt()
        slope = -predicted.clamp_max(0).tanh() * self._chance_size(predicted) ** 2 * self.chance.variance() / variance
        slope -= slope.mean()
        gradient = slope @ distance / distance.mean().clamp_min(1e-6) - self.widening / WIDENING_SD**2
        self.widening += gradient / (slope @ slope + WIDENING_SD**-2)

    def _fit_sequences(self, data: Measurements, value: Tensor, weight: Tensor) -> None:
        if self.seeds is None or self.composition is None:
            return
        value = value - self.zero
        value -= value @ weight / weight.sum()
        efficacy = data.seed_efficacy
        self.composition_effect = self.composition.update(value - efficacy * self.seed_effect, weight)
        self.seed_effect, self.seed_variance = self.seeds.update(
            (value - self.composition_effect) / efficacy, weight * efficacy**2
        )


def _densest(values: Tensor) -> Tensor:
    """The middle of the shortest range that holds half of `values`."""
    ordered, half = values.sort().values, len(values) // 2
    first = int((ordered[half:] - ordered[: len(ordered) - half]).argmin())
    return ordered[first : first + half + 1].mean()
