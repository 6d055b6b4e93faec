"""The default priors, all learned from the data. Everything here is in units of the typical screen's SD.

A hairpin's total mean is fitted freely, so lines are compared only with each other. A second regression then
explains those means by genes, seeds and unexplained off-target effects.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from torchdemeter.library.reagents import Library
from torchdemeter.models.demeter.default.efficacy import (
    LEAST,
    MEAN_EFFICACY,
    Classes,
    EfficacyPrior,
    conventional_factor,
    saturated,
)
from torchdemeter.models.demeter.default.gene_levels import GeneLevels
from torchdemeter.models.demeter.default.gene_prior import GenePrior
from torchdemeter.models.demeter.default.hairpin_means import BATCH_VARIANCE, HairpinMeans
from torchdemeter.models.demeter.default.learned_screens import LearnedScreens
from torchdemeter.models.demeter.inference.blocks import Block
from torchdemeter.models.demeter.inference.census import Census
from torchdemeter.models.demeter.inference.evidence import Evidence, deviation_scores
from torchdemeter.models.demeter.inference.offsets import HairpinOffsets
from torchdemeter.models.demeter.inference.ranks import Ranks
from torchdemeter.models.demeter.inference.solver import Solution, marginals
from torchdemeter.models.demeter.module import Demeter2
from torchdemeter.stats.mixtures import likelihood
from torchdemeter.stats.seed_regression import SeedRegression
from torchdemeter.stats.terms import Terms
from torchdemeter.stats.variances import shrink_variances, spread_log_likelihood

GENE_SPREAD, SEED_SPREAD = 0.2, 0.4  # before any data
# The share of a whole step that an epoch takes. Efficacies, spreads and noise explain the same variation, so whole
# steps in all would overshoot; and a hairpin's two seeds, if they have no other hairpin, each claim all of it.
STEP, SEED_STEP, LEVEL_STEP = 0.6, 0.3, 0.7
STEADY_EPOCHS = 6  # after which the steps shrink
PRIOR_ITERATIONS = 20  # of expectation-maximisation in an epoch
SLOPE_WEIGHT = 0.5  # of the evidence from screen signal, which an off-target effect can follow too
TRUST_LINES = 12  # the lines at which the evidence on an efficacy counts half; with few, it mostly fits their noise
TAIL_VARIANCE = 1.5  # of a Student-t residual, over its squared scale
ENOUGH_LINES = 8  # to fit a hairpin's mean freely


class LearnedPriors(Terms):
    batch_variance: Tensor
    known_precision: Tensor
    by_spread: Tensor
    by_slope: Tensor
    seed_side: Tensor
    unshrunk: Tensor
    efficacy_evidence: Tensor
    support: Tensor
    off_target_variance: Tensor
    hairpin_offset_variance: Tensor

    def __init__(self, module: Demeter2, census: Census, library: Library, ranks: Ranks) -> None:
        device = module.in_batch.device
        super().__init__(module.sizes, device)
        self.module, self.census, self.ranks = module, census, ranks
        self.set_pace(0, 1)
        self.earlier_lines: Tensor | None = None  # how many a reference has
        self.known = torch.zeros_like(module.in_batch[0])  # hairpins whose efficacies stay as they are
        self.screens = LearnedScreens(module)
        self.gene_prior = GenePrior(device, outliers=False)
        self.gene_classes, self.seed_classes = EfficacyPrior(device), EfficacyPrior(device)
        self.levels = GeneLevels(module, self.gene_prior.levels, self.gene_prior.cells)
        self.sevenmers = torch.as_tensor(library.seed_codes, device=device)
        windows = torch.as_tensor(library.windows.astype(np.int64), device=device)
        self.eightmers = (
            4 * self.sevenmers[windows[:, 0]] + self.sevenmers[windows[:, 1]] % 4 if windows.numel() else None
        )
        self.group_hairpins(module.in_batch.T)
        self.declare("known_precision", "hairpins")  # of a hairpin's mean, from a reference
        self.declare("batch_variance", "", BATCH_VARIANCE)
        self.declare("by_spread", f"genes {len(self.gene_prior.spreads)}", 1.0)  # likelihoods
        self.declare("by_slope", f"genes {len(self.gene_prior.levels)}")  # logs
        self.declare("seed_side", "3 hairpins")  # as `SeedRegression.left_out` returns it
        self.declare("unshrunk", "2 genes")  # each level without its prior, and the variance of that
        self.declare("efficacy_evidence", "hairpins")
        self.declare("support", "2 hairpins")  # as `stray_chance` takes it
        self.declare("off_target_variance", "hairpins")
        self.declare("hairpin_offset_variance", "batches hairpins")
        module.gene_spread.fill_(GENE_SPREAD)
        module.seed_spread.fill_(SEED_SPREAD)
        module.gene_efficacy.data.fill_(MEAN_EFFICACY)
        module.seed_efficacy.data.fill_(MEAN_EFFICACY)

    @property
    def learning(self) -> bool:
        """False while scoring against a reference, whose priors stay as they are."""
        return self.earlier_lines is None

    def set_pace(self, epoch: int, minibatches: int) -> None:
        """Share out an epoch's step, so that the course of a fit does not depend on its minibatches. Epoch 0 is the
        start."""
        decay = min(1, STEADY_EPOCHS / max(epoch, 1))
        steps = (STEP, SEED_STEP, LEVEL_STEP if epoch > 1 else 1.0)
        self.step, self.seed_step, self.level_step = (1 - (1 - step * decay) ** (1 / minibatches) for step in steps)
        self.prior_iterations = math.ceil(PRIOR_ITERATIONS / minibatches)

    def group_hairpins(self, in_batch: Tensor) -> None:
        """Hairpins that are in the same batches [hairpins, batches] share an intercept."""
        groups = torch.zeros_like(in_batch[:, 0], dtype=torch.long)
        for column in in_batch.T:
            groups = (2 * groups + column).unique(return_inverse=True)[1]
        pairs = self.levels.pairs
        self.seeds = SeedRegression(self.eightmers, groups, pairs.column_rows[pairs.column_starts[:-1]].long())

    def observe_means(self, block: Block, evidence: Evidence) -> None:
        """Add a block's plain averages, to start from."""
        module, zeros = self.module, self.by_slope.new_zeros(self.sizes["effects"], 1)
        weights = tuple(part.mask().div_(module.noise(block.lines, part.batch).T) for part in block.parts)
        residuals = [part.values - module(block.lines, part.batch).T for part in block.parts]
        evidence.add_means(module, block, Solution(zeros, zeros, zeros, weights, zeros), residuals)
        for part, weight in zip(block.parts, weights, strict=True):
            evidence.precision[part.batch].index_add_(
                0, part.hairpins, weight @ module.screen_scale[part.batch, block.lines] ** 2
            )

    def observe(self, block: Block, solution: Solution, residuals: Sequence[Tensor], evidence: Evidence) -> None:
        module, genes = self.module, self.module.sizes["genes"]
        seen = marginals(module, block, solution)
        scores = [
            (weight * residual).mul_(module.screen_scale[part.batch, block.lines])
            for part, weight, residual in zip(block.parts, solution.noise_weights, residuals, strict=True)
        ]
        by_hairpin = block.combine(scores)
        weight, score = deviation_scores(module, solution, seen)
        evidence.add_means(module, block, solution, residuals)
        evidence.add_efficacies(module, block, solution, seen, by_hairpin)
        evidence.add_spreads(module, weight, score)
        self.screens.refit_noise(module, block, solution, seen, residuals, by_hairpin, evidence)
        self.screens.refit_scales(module, block, solution.noise_weights)
        self.screens.refit_signal(module, block.lines, weight[:genes], score[:genes], evidence)

    def update(self, evidence: Evidence, rounds: int = 1) -> None:
        self.screens.pool(self.module, self.census, self.ranks, self.earlier_lines)
        self._weigh_spreads(evidence)
        for _ in range(rounds):
            self._fit_means(evidence)
        self._fit_noise(evidence)

    def level_likelihood(self) -> Tensor:
        return likelihood(self.levels.log_likelihood + self.by_slope)

    def _weigh_spreads(self, evidence: Evidence) -> None:
        module, prior, genes = self.module, self.gene_prior, self.module.sizes["genes"]
        squares, weights, information, at = evidence.spread.T
        at = at / information.clamp_min(1e-12)
        free = 1 - 1 / self.census.effect_lines.clamp_min(1)  # the mean takes one line's worth
        sums = torch.stack([squares * free.sign(), weights * free, information * free, at])
        self.by_spread = likelihood(spread_log_likelihood(sums[:, :genes], prior.spreads**2))
        slope_information, moment = (evidence.signal_slope * SLOPE_WEIGHT * free[:genes, None].sign()).T[..., None]
        blur = prior.cells**2 / 4  # many lines can pin a level more finely than the grid does
        kept = 1 / (1 + slope_information * blur)
        gain = prior.levels * (2 * moment - slope_information * prior.levels) + blur * moment**2
        self.by_slope = (kept * gain + kept.log()) / 2
        squares, weights, information, at = sums[:, genes : genes + module.sizes["seeds"]]
        estimate = at + (squares - weights) / information.clamp_min(1e-12)
        variance = shrink_variances(estimate, information / 2, SEED_SPREAD**2)
        module.seed_spread.lerp_(variance.sqrt(), self.seed_step)

    def _efficacies(self, sums: Tensor, prior: EfficacyPrior, fitted: Tensor) -> tuple[Classes, Tensor]:
        """Return each hairpin's efficacy given the differences between lines, and the likelihood behind it."""
        others = (self.census.hairpin_lines - 1).clamp_min(0)
        trust = others / (others + TRUST_LINES)
        information, moment, noise = sums.T
        information, moment = information * trust, (moment - noise * others / (others + 1)) * trust
        if self.learning:
            moment = moment * conventional_factor(information, moment, trust)
        classes = prior.given(information, moment)
        kept = Classes(classes.shares, fitted.where(self.known, classes.means), classes.variances * ~self.known)
        return kept, torch.stack([information, moment])

    def _fit_means(self, evidence: Evidence) -> None:
        """Explain each hairpin's total mean by its genes and its seeds, each given the other."""
        module, means = self.module, HairpinMeans(self.module, self.census, evidence, self.batch_variance)
        gene_classes, by_lines = self._efficacies(evidence.gene_efficacy, self.gene_classes, module.gene_efficacy)
        seed_classes, (of_seeds, _) = self._efficacies(evidence.seed_efficacy, self.seed_classes, module.seed_efficacy)
        intercept, seed, seed_variance = self.seed_side
        potency, doubt = seed_classes.mean(), seed_classes.variance()
        further = module.design().further @ module.effect_means()
        predicted = intercept + potency * seed + further
        unsure = seed_variance + doubt * (seed**2 + seed_variance / potency.clamp_min(0.1) ** 2)
        value, noise = means.total - predicted, means.offsets.variance + unsure

        known = (self.by_spread @ self.gene_prior.table().T + 1e-30) * likelihood(self.by_slope) + 1e-30
        lines = self.census.hairpin_lines
        fit = self.levels.update(value, noise, means.signal, gene_classes, known, lines, learn=self.learning)
        weight = fit.curvature / (1 - fit.curvature * seed_variance).clamp_min(0.2)  # not counting the seeds' own doubt
        self.seeds.update(predicted - further + fit.score / fit.curvature, weight, potency, learn=self.learning)
        self.seed_side = torch.stack(self.seeds.left_out(weight, potency))
        self._set_effects(fit.efficacy, potency + doubt * seed * fit.score)

        unexplained = self.levels.off_target_variance
        weight, level = 1 / (noise + unexplained), module.design().genes @ module.effect_means()
        if self.learning:
            self.gene_classes.learn(fit.classes, saturated(by_lines[0] + level**2 * weight))
            self.seed_classes.learn(seed_classes.shares, saturated(of_seeds))
            self.batch_variance = means.batch_variance()
        self._set_offsets(means, predicted, unsure + unexplained, evidence.precision.clamp_min(0))
        self.off_target_variance = (unexplained * (1 - unexplained * fit.curvature)).clamp_min(0)
        self.efficacy_evidence = by_lines[0]
        self._set_unshrunk(value, weight, gene_classes.mean() * means.signal)
        by_mean = torch.stack([level * means.signal, value]) * (level * means.signal * weight / TAIL_VARIANCE)
        self.support = torch.stack([self.gene_classes.log_bayes_factor(*of) for of in (by_lines + by_mean, by_lines)])

    def _set_effects(self, gene_efficacy: Tensor, seed_efficacy: Tensor) -> None:
        module, prior, by_level = self.module, self.gene_prior, self.level_likelihood()
        if self.learning:
            prior.learn(by_level, self.by_spread, iterations=self.prior_iterations)
        levels, spreads = prior.posterior(by_level, self.by_spread)
        mean = levels @ prior.levels
        module.gene_mean.data.lerp_(mean, self.level_step)
        self.screens.level_variance = (levels @ prior.levels**2 - mean**2).clamp_min(0)
        module.gene_spread.lerp_((spreads @ prior.spreads**2).sqrt(), self.step)
        module.seed_mean.data = self.seeds.seed_effects(self.sevenmers)[0]
        for efficacy, fitted in ((module.gene_efficacy, gene_efficacy), (module.seed_efficacy, seed_efficacy)):
            efficacy.data = efficacy.where(self.known, efficacy.lerp(fitted.clamp(LEAST, 1), self.step))

    def _set_offsets(self, means: HairpinMeans, predicted: Tensor, variance: Tensor, precision: Tensor) -> None:
        """A hairpin that few of its gene's lines measure has no mean to compare them with. For it, the off-target
        effect that its seeds predict stands in, with its `variance`."""
        module, census, genes = self.module, self.census, self.module.design().genes
        gene_lines = genes @ census.effect_lines / (genes @ torch.ones_like(census.effect_lines)).clamp_min(1)
        anchored = (2 * census.hairpin_lines > gene_lines) | (census.hairpin_lines >= ENOUGH_LINES)
        on_target, by_seeds = module.hairpin_means()
        module.off_target.data = (means.total - means.signal * on_target).where(anchored, predicted) - by_seeds
        module.hairpin_offset.data = means.batch_offset * anchored
        module.offset_variance = (variance + self.batch_variance) * ~anchored
        self.hairpin_offset_variance = means.offsets.batch_uncertainty()
        self.screens.means = torch.stack([on_target, by_seeds + module.off_target])
        marginal = HairpinOffsets(precision, precision, precision.sum(0), means.batch_precision, self.known_precision)
        self.screens.mean_uncertainty = marginal.total_uncertainty().where(census.hairpin_lines > 1, 1e9) * anchored

    def _set_unshrunk(self, value: Tensor, weight: Tensor, exposure: Tensor) -> None:
        """Each gene's least-squares level, with the other genes of its hairpins held at their posterior means."""
        module = self.module
        reach, genes = module.design().genes.scaled_rows(exposure), slice(module.sizes["genes"])
        information = (reach.squared().transposed() @ weight)[genes].clamp_min(1e-12)
        score = (reach.transposed() @ (weight * (value - reach @ module.effect_means())))[genes]
        self.unshrunk = torch.stack([module.gene_mean + score / information, 1 / information])

    def _fit_noise(self, evidence: Evidence) -> None:
        module = self.module
        factor = shrink_noise(evidence.noise[:, 0], evidence.noise[:, 1], module.hairpin_noise)
        module.hairpin_noise.lerp_(factor / factor.mean(), self.step)
        weighted = module.weighted(module.design())
        shared = module.effect_spreads() ** 2 * (weighted.transposed() @ torch.ones_like(factor))
        self.screens.shared_variance = weighted @ shared


def shrink_noise(squares: Tensor, degrees: Tensor, current: Tensor) -> Tensor:
    """Each hairpin's noise factor, from its squared residuals and their degrees of freedom."""
    information = (degrees / 2 / current**2).where(degrees > 0.05, 0.0)
    return shrink_variances(squares / degrees.clamp_min(1e-6), information, 1.0)
