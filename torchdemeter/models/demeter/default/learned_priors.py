"""The default priors, all learned from the data. Everything here is in units of the typical screen's SD.

A hairpin's total mean is fitted freely, so lines are compared only with each other. The gene model then
explains those means by genes, sequences and chance.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from torchdemeter.library.controls import Controls
from torchdemeter.library.reagents import Library
from torchdemeter.library.strands import library_strands
from torchdemeter.models.demeter.default.hairpin_means import BATCH_VARIANCE, HairpinMeans
from torchdemeter.models.demeter.default.hairpin_noise import HairpinNoise
from torchdemeter.models.demeter.default.learned_screens import LearnedScreens
from torchdemeter.models.demeter.default.shape_prior import ShapePrior
from torchdemeter.models.demeter.inference.blocks import Block
from torchdemeter.models.demeter.inference.census import Census
from torchdemeter.models.demeter.inference.evidence import Evidence, deviation_scores, noise_share
from torchdemeter.models.demeter.inference.offsets import HairpinOffsets
from torchdemeter.models.demeter.inference.ranks import Ranks
from torchdemeter.models.demeter.inference.solver import Marginals, Solution, marginals
from torchdemeter.models.demeter.module import Demeter2
from torchdemeter.models.genes.chance import LIGHT_TAILED, Chance
from torchdemeter.models.genes.efficacy import (
    LEAST,
    Classes,
    EfficacyPrior,
    conventional_factor,
)
from torchdemeter.models.genes.model import GeneModel, Measurements
from torchdemeter.models.genes.zero import Zero, ZeroChoice, settle_zero
from torchdemeter.stats.mixtures import likelihood
from torchdemeter.stats.terms import Terms
from torchdemeter.stats.threads import add_to
from torchdemeter.stats.variances import shrink_variances, spread_log_likelihood

# The share of a whole step that an epoch takes. Efficacies, spreads and noise explain the same variation, so whole
# steps in all would overshoot; and a hairpin's two seeds, if they have no other hairpin, each claim all of it.
STEP, SEED_STEP, LEVEL_STEP = 0.6, 0.3, 0.7
STEADY_EPOCHS = 6  # after which the steps shrink
PRIOR_ITERATIONS = 12  # of expectation-maximisation in an epoch
SLOPE_WEIGHT = 0.5  # of the evidence from screen signal, which an off-target effect can follow too
TRUST_LINES = 12  # the lines at which the evidence on an efficacy counts half; with few, it mostly fits their noise
ENOUGH_LINES = 8  # to fit a hairpin's mean freely


class LearnedPriors(Terms):
    batch_variance: Tensor
    known_precision: Tensor
    means_loss: Tensor
    further_variance: Tensor
    by_spread: Tensor
    by_slope: Tensor
    zero: Tensor
    unshrunk: Tensor
    efficacy_evidence: Tensor
    support: Tensor
    off_target_variance: Tensor
    hairpin_offset_variance: Tensor

    def __init__(
        self,
        module: Demeter2,
        census: Census,
        library: Library,
        ranks: Ranks,
        controls: Controls | None = None,
        zero: ZeroChoice | None = None,
    ) -> None:
        device = module.in_batch.device
        super().__init__(module.sizes, device)
        self.module, self.census, self.ranks = module, census, ranks
        self.set_pace(0, 1)
        self.earlier_lines: Tensor | None = None  # how many a reference has
        self.known = torch.zeros_like(module.in_batch[0])  # hairpins whose efficacies stay as they are
        self.screens, self.noise = LearnedScreens(module), HairpinNoise(module.sizes["hairpins"], device)
        preset = module.preset
        self.shapes = ShapePrior(device, outliers=False, one_spread=not preset.has("gene-spreads"))
        self.seed_classes = EfficacyPrior(device, alike=not preset.has("efficacies"))
        # A screen's offset is known only from the hairpins that it shares with others, so each batch has its own zero.
        largest = (module.in_batch * module.in_batch.sum(1, keepdim=True)).argmax(0).unique(return_inverse=True)[1]
        strands = library_strands(library) if preset.has("sequences") else None
        self.genes = GeneModel(module.gene_incidence.indices(), len(library.genes), strands, largest)
        if not preset.has("efficacies"):
            self.genes.efficacies = EfficacyPrior(device, alike=True)
        if not preset.has("outlying-hairpins"):
            self.genes.chance = Chance(device, LIGHT_TAILED)
        self.negative = torch.as_tensor(_negative_hairpins(library, controls), device=device)
        self.settled = False
        self.zero_choice, self.sevenmers = zero, torch.as_tensor(library.seed_codes, device=device)
        self.declare("zero", "5", torch.nan)  # as `Zero.numbers` gives it, once it is settled
        self.declare("means_loss", "")
        self.declare("further_variance", "further")
        self.declare("known_precision", "hairpins")  # of a hairpin's mean, from a reference
        self.declare("batch_variance", "", BATCH_VARIANCE)
        self.declare("by_spread", f"genes {len(self.shapes.spreads)}", 1.0)  # likelihoods
        self.declare("by_slope", f"genes {len(self.shapes.levels)}")  # logs
        self.declare("unshrunk", "2 genes")  # each level without its prior, and the variance of that
        self.declare("efficacy_evidence", "hairpins")
        self.declare("support", "2 hairpins")  # as `stray_chance` takes it
        self.declare("off_target_variance", "hairpins")
        self.declare("hairpin_offset_variance", "batches hairpins")

    @property
    def learning(self) -> bool:
        """False while scoring against a reference, whose priors stay as they are."""
        return self.earlier_lines is None

    def set_pace(self, epoch: int, minibatches: int) -> None:
        """Share out an epoch's step, so that the course of a fit does not depend on its minibatches. Epoch 0 is the
        start."""
        decay = min(1, STEADY_EPOCHS / max(epoch, 1))
        self.step, self.seed_step = (1 - (1 - step * decay) ** (1 / minibatches) for step in (STEP, SEED_STEP))
        # The gene model has one round in an epoch.
        self.epoch, self.gene_step, self.level_step = epoch, STEP * decay, LEVEL_STEP * decay if epoch > 1 else 1.0

    def observe_means(self, block: Block, evidence: Evidence) -> None:
        """Add a block's plain averages, to start from."""
        module, weights, scores = self.module, [], []
        for part in block.parts:
            weight, scale = part.mask(), module.screen_scale[part.batch, block.lines]
            weight /= module.noise(block.lines, part.batch).T
            add_to(evidence.precision[part.batch], weight @ scale**2, part.hairpins)
            weights.append(weight.div_(noise_share(module, part, weight * scale**2)))
            scores.append((part.values - module(block.lines, part.batch).T).mul_(weight))
        evidence.add_means(module, block, weights, scores)

    def observe(self, block: Block, solution: Solution, residuals: Sequence[Tensor], evidence: Evidence) -> Marginals:
        module, genes = self.module, self.module.sizes["genes"]
        seen = marginals(module, block, solution)
        scores = [weight * residual for weight, residual in zip(solution.noise_weights, residuals, strict=True)]
        # The weights count offset_variance as noise. For the means, the prior of the offsets will count it instead.
        shares = [noise_share(module, *pair) for pair in zip(block.parts, solution.part_weights, strict=True)]
        evidence.add_means(
            module, block, [*map(torch.div, solution.noise_weights, shares)], [*map(torch.div, scores, shares)]
        )
        for part, score in zip(block.parts, scores, strict=True):
            score *= module.screen_scale[part.batch, block.lines]
        by_hairpin = block.combine(scores)
        weight, score = deviation_scores(module, solution, seen)
        evidence.add_deviations(solution)
        evidence.add_efficacies(module, block, solution, seen, by_hairpin)
        evidence.add_spreads(module, weight, score)
        self.screens.refit_noise(module, block, solution, seen, residuals, shares, by_hairpin, evidence)
        self.screens.refit_scales(module, block, solution.noise_weights)
        self.screens.refit_signal(module, block.lines, weight[:genes], score[:genes], evidence)
        return seen

    def update(self, evidence: Evidence, rounds: int) -> None:
        """Refit the shared terms, with so many `rounds` of the gene model."""
        self.screens.pool(self.module, self.census, self.ranks, self.earlier_lines)
        self._weigh_spreads(evidence)
        means = HairpinMeans(self.module, self.census, evidence, self.batch_variance)
        for _ in range(rounds):
            self._fit_genes(means, self._measurements(means, evidence), evidence)
        self._set_offsets(means, self._measurements(means, evidence), evidence.precision.clamp_min(0))
        self._fit_noise(evidence)

    def level_likelihood(self) -> Tensor:
        """[genes, levels]: from the hairpins' means, the screens' signal, and being a trusted control."""
        return likelihood(self.genes.levels.log_likelihood + self.by_slope) * self.genes.as_control()

    def seed_effects(self) -> tuple[Tensor, Tensor]:
        """The mean and variance of each seed's effect."""
        seeds = self.genes.seeds
        return seeds.seed_effects(self.sevenmers) if seeds else (0.0 * self.sevenmers, 0.0 * self.sevenmers)

    def found_zero(self) -> Zero | None:
        return None if self.zero[0].isnan() else Zero.of_numbers(self.zero.tolist())

    def _weigh_spreads(self, evidence: Evidence) -> None:
        module, prior, genes = self.module, self.shapes, self.module.sizes["genes"]
        squares, weights, information, at = evidence.spread.T
        at = at / information.clamp_min(1e-12)
        free = 1 - 1 / self.census.effect_lines.clamp_min(1)  # the mean takes one line's worth
        sums = torch.stack([squares * free.sign(), weights * free, information * free, at])
        self.by_spread = likelihood(spread_log_likelihood(sums[:, :genes], prior.spreads**2))
        weight = SLOPE_WEIGHT * module.preset.has("signal-slopes") * free[:genes, None].sign()
        slope_information, moment = (evidence.signal_slope * weight).T[..., None]
        blur = self.genes.effects.cells**2 / 4  # many lines can pin a level more finely than the grid does
        kept = 1 / (1 + slope_information * blur)
        gain = prior.levels * (2 * moment - slope_information * prior.levels) + blur * moment**2
        self.by_slope = (kept * gain + kept.log()) / 2
        squares, weights, information, at = sums[:, genes : genes + module.sizes["seeds"]]
        estimate = at + (squares - weights) / information.clamp_min(1e-12)
        variance = shrink_variances(estimate, information / 2, module.preset.starts["seed_spread"] ** 2)
        if module.preset.has("seed-spreads"):
            module.seed_spread.lerp_(variance.sqrt(), self.seed_step)

    def _efficacy_likelihood(self, sums: Tensor) -> Tensor:
        """[2, hairpins]: what the differences between lines say of each efficacy: a precision, and that x the mean."""
        others = (self.census.hairpin_lines - 1).clamp_min(0)
        trust = others / (others + TRUST_LINES)
        information, moment, noise = sums.T
        information, moment = information * trust, (moment - noise * others / (others + 1)) * trust
        factor = conventional_factor(information, moment, trust) if self.learning else 1.0
        return torch.stack([information / factor**2, moment / factor])

    def _seed_efficacies(self, evidence: Evidence) -> Classes:
        return self.seed_classes.given(*self._efficacy_likelihood(evidence.seed_efficacy))

    def _measurements(self, means: HairpinMeans, evidence: Evidence) -> Measurements:
        return Measurements(
            means.total - self.module.design().further @ self.module.effect_means(),
            means.offsets.variance / self.noise.expected,  # the rest is a part of chance
            means.signal,
            self._efficacy_likelihood(evidence.gene_efficacy),
            self._seed_efficacies(evidence).mean().clamp_min(LEAST),
            (self.by_spread @ self.shapes.spreads_by_level().T + 1e-30) * likelihood(self.by_slope) + 1e-30,
        )

    def _fit_genes(self, means: HairpinMeans, data: Measurements, evidence: Evidence) -> None:
        """Explain each hairpin's total mean by one round of the gene model."""
        module, genes, seed_classes, by_lines = self.module, self.genes, self._seed_efficacies(evidence), data.efficacy
        assert by_lines is not None
        if not self.settled:  # a GPU has to report back until then
            self._settle_zero(data)
        fit = genes.update(data)
        self.means_loss = means.log_volume() - genes.log_evidence(data).float()
        self._set_effects(fit.efficacy, data.seed_efficacy + seed_classes.variance() * genes.seed_effect * fit.score)
        if self.learning:
            self.seed_classes.learn(seed_classes.shares)
            self.batch_variance = means.batch_variance()

        inert, variance = genes.inert_mean(data), genes.inert_variance(data)
        self.off_target_variance = 1 / (1 / (variance - data.variance) + 1 / (data.variance + fit.expected_variance))
        self.noise.depth = genes.zero + genes.chance.variance().sqrt() - data.value
        self.efficacy_evidence = by_lines[0]
        level, (level_variance, _) = genes.least_squares(data, module.gene_mean.data)
        self.unshrunk = torch.stack([level, level_variance])
        reach = means.signal * (module.design().genes @ module.effect_means())
        by_mean = torch.stack([reach, data.value - inert]) * reach / variance
        self.support = torch.stack([genes.efficacies.log_bayes_factor(*of) for of in (by_lines + by_mean, by_lines)])

    def _settle_zero(self, data: Measurements) -> None:
        """Start the gene model, and after an epoch has said something of the efficacies, decide where zero lies."""
        if not self.genes.levels.log_likelihood.any():
            self.genes.start(data)
            return
        self.settled = self.epoch > 0
        if not self.settled or self.found_zero():
            return
        found = settle_zero(self.genes, data, self.negative, self.zero_choice)
        # A dependency under the lower of two zeros is one under both.
        if found.source == "undecided" and found.controls is not None and found.controls < found.library:
            found = replace(settle_zero(self.genes, data, self.negative, "controls"), source="undecided")
        self.zero = self.zero.new_tensor(found.numbers())

    def _set_effects(self, gene_efficacy: Tensor, seed_efficacy: Tensor) -> None:
        module, prior, by_level = self.module, self.shapes, self.level_likelihood()
        bulk = self.genes.effects.probabilities()
        if self.learning:
            prior.learn(bulk, by_level, self.by_spread, iterations=PRIOR_ITERATIONS)
        levels, spreads = prior.posterior(bulk, by_level, self.by_spread)
        mean = levels @ prior.levels
        module.gene_mean.data.lerp_(mean, self.level_step)
        self.screens.level_variance = (levels @ prior.levels**2 - mean**2).clamp_min(0)
        module.gene_spread.lerp_((spreads @ prior.spreads**2).sqrt(), self.gene_step)
        module.seed_mean.data = self.seed_effects()[0]
        for efficacy, fitted in ((module.gene_efficacy, gene_efficacy), (module.seed_efficacy, seed_efficacy)):
            efficacy.data = efficacy.where(self.known, efficacy.lerp(fitted.clamp(LEAST, 1), self.gene_step))

    def _set_offsets(self, means: HairpinMeans, data: Measurements, precision: Tensor) -> None:
        """A hairpin that few of its gene's lines measure has no mean to compare them with. For it, the off-target
        effect that its sequence predicts stands in, with the variance of chance."""
        predicted = self.genes.inert_mean(data) + means.total - data.value
        variance = self.genes.inert_variance(data) - data.variance
        module, census, genes = self.module, self.census, self.module.design().genes
        gene_lines = genes @ census.effect_lines / (genes @ torch.ones_like(census.effect_lines)).clamp_min(1)
        anchored = (2 * census.hairpin_lines > gene_lines) | (census.hairpin_lines >= ENOUGH_LINES)
        on_target, by_seeds = module.hairpin_means()
        off_target = means.total - means.signal * on_target
        module.off_target.data = off_target.where(anchored, predicted) - by_seeds
        module.hairpin_offset.data = means.batch_offset * anchored
        module.offset_variance = (variance + self.batch_variance) * ~anchored
        self.hairpin_offset_variance = means.offsets.batch_uncertainty()
        # Screens are scaled to the measured means. Predicted ones follow zero, which follows the screens, without end.
        self.screens.means = torch.stack([on_target, off_target])
        marginal = HairpinOffsets(precision, precision, precision.sum(0), means.batch_precision, self.known_precision)
        self.screens.mean_uncertainty = marginal.total_uncertainty().where(census.hairpin_lines > 1, 1e9) * anchored

    def _fit_noise(self, evidence: Evidence) -> None:
        module = self.module
        if module.preset.has("hairpin-noise"):
            factor = self.noise.factors(evidence.noise[:, 0], evidence.noise[:, 1], module.hairpin_noise)
            module.hairpin_noise.lerp_(factor, self.step if self.epoch else 1.0)
        weighted = module.weighted(module.design())
        weighted = weighted.scaled(weighted.values.sign())  # a further incidence may have negative weights
        shared = module.effect_spreads() ** 2 * (weighted.transposed() @ torch.ones_like(module.hairpin_noise))
        self.screens.shared_variance = weighted @ shared


def _negative_hairpins(library: Library, controls: Controls | None) -> np.ndarray:
    """Those of the negative controls, or without a list, those that have no target."""
    genes = library.gene_incidence.sum(axis=1)
    if controls is None:
        return genes == 0
    negative = (library.gene_incidence[:, controls.negative].sum(axis=1) == genes) & (genes > 0)
    negative[controls.negative_hairpins] = True
    return negative
