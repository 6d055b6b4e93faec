"""The default priors, all learned from the data. Everything here is in units of the typical screen's SD.

A hairpin's total mean is fitted freely, so lines are compared only with each other. A second regression then
explains those means by genes, seeds and unexplained off-target effects.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from torchdemeter.library.reagents import Library
from torchdemeter.models.demeter.blocks import Block
from torchdemeter.models.demeter.census import Census
from torchdemeter.models.demeter.efficacy import LEAST, Classes, EfficacyPrior
from torchdemeter.models.demeter.evidence import Evidence, deviation_scores
from torchdemeter.models.demeter.gene_levels import GeneLevels
from torchdemeter.models.demeter.gene_prior import GenePrior
from torchdemeter.models.demeter.learned_screens import LearnedScreens
from torchdemeter.models.demeter.module import Demeter2
from torchdemeter.models.demeter.offsets import HairpinOffsets
from torchdemeter.models.demeter.ranks import Ranks
from torchdemeter.models.demeter.solver import Solution, marginals
from torchdemeter.stats.seed_regression import SeedRegression
from torchdemeter.stats.mixtures import likelihood
from torchdemeter.stats.terms import Terms
from torchdemeter.stats.variances import shrink_variances, spread_log_likelihood

OUTLIER_LIMIT = 3.0
STEP = 0.6  # efficacies and spreads explain the same variation, so whole steps in both would overshoot
GENE_SPREAD, SEED_SPREAD, BATCH_VARIANCE = 0.2, 0.4, 0.03  # before any data
SEED_STEP = 0.3  # a hairpin's two seeds often have no other hairpin, so each claims all of its variation
SLOPE_WEIGHT = 0.5  # an off-target effect can follow the screen signal too
ENOUGH_LINES = 8
TRUST_LINES = 12
MEAN_EFFICACY = 0.5


class LearnedPriors(Terms):
    batch_variance: Tensor
    known_precision: Tensor
    by_spread: Tensor
    by_slope: Tensor
    seed_side: Tensor
    unshrunk: Tensor
    efficacy_evidence: Tensor
    off_target_variance: Tensor
    hairpin_offset_variance: Tensor

    def __init__(self, module: Demeter2, census: Census, library: Library, ranks: Ranks) -> None:
        device = module.in_batch.device
        super().__init__(module.sizes, device)
        self.module, self.census, self.ranks = module, census, ranks
        self.learning = True  # false while scoring against a reference, whose priors stay as they are
        self.known = torch.zeros_like(module.in_batch[0])  # hairpins whose efficacies stay as they are
        self.screens = LearnedScreens(module)
        self.gene_prior = GenePrior(device, outliers=False)
        self.gene_classes, self.seed_classes = EfficacyPrior(device), EfficacyPrior(device)
        self.levels = GeneLevels(module, self.gene_prior.levels, self.gene_prior.cells)
        self.sevenmers = torch.as_tensor(library.seed_codes, device=device)
        windows = torch.as_tensor(library.windows.astype(np.int64), device=device)
        self.eightmers = 4 * self.sevenmers[windows[:, 0]] + self.sevenmers[windows[:, 1]] % 4 if windows.numel() else None
        self.group_hairpins(module.in_batch.T)
        self.declare("known_precision", "hairpins")  # of a hairpin's mean, from a reference
        self.declare("batch_variance", "", BATCH_VARIANCE)
        self.declare("by_spread", f"genes {len(self.gene_prior.spreads)}", 1.0)  # likelihoods
        self.declare("by_slope", f"genes {len(self.gene_prior.levels)}")  # logs
        self.declare("seed_side", "3 hairpins")  # as `SeedRegression.left_out` returns it
        self.declare("unshrunk", "2 genes")  # each level without its prior, and the variance of that
        self.declare("efficacy_evidence", "hairpins")
        self.declare("support", "2 hairpins")
        self.declare("off_target_variance", "hairpins")
        self.declare("hairpin_offset_variance", "batches hairpins")
        module.gene_spread.fill_(GENE_SPREAD)
        module.seed_spread.fill_(SEED_SPREAD)
        module.gene_efficacy.data.fill_(0.5)
        module.seed_efficacy.data.fill_(0.5)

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
            evidence.precision[part.batch].index_add_(0, part.hairpins, weight @ module.screen_scale[part.batch, block.lines] ** 2)

    def observe(self, block: Block, solution: Solution, residuals: Sequence[Tensor], evidence: Evidence) -> None:
        module, genes = self.module, self.module.sizes["genes"]
        seen = marginals(module, block, solution)
        scores = [
            (weight * residual).mul_(module.screen_scale[part.batch, block.lines])
            for part, weight, residual in zip(block.parts, solution.noise_weights, residuals, strict=True)
        ]
        weight, score = deviation_scores(module, solution, seen)
        evidence.add_means(module, block, solution, residuals)
        evidence.add_efficacies(module, block, solution, seen, block.combine(scores))
        evidence.add_spreads(module, weight, score)
        self.screens.refit_noise(module, block, solution, seen, residuals, evidence)
        self.screens.refit_scales(module, block, solution.noise_weights)
        self.screens.refit_signal(module, block.lines, weight[:genes], score[:genes], evidence)

    def update(self, evidence: Evidence, rounds: int = 1) -> None:
        self.screens.pool(self.module, self.census, self.ranks, normalise=self.learning)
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
        sums = (squares * free.sign(), weights * free, information * free, at)
        self.by_spread = likelihood(spread_log_likelihood(*(term[:genes] for term in sums), prior.spreads**2))
        slope_information, moment = (evidence.signal_slope * SLOPE_WEIGHT * free[:genes, None].sign()).T[..., None]
        blur = prior.cells**2 / 4  # many lines can pin a level more finely than the grid does
        kept = 1 / (1 + slope_information * blur)
        gain = prior.levels * (2 * moment - slope_information * prior.levels) + blur * moment**2
        self.by_slope = (kept * gain + kept.log()) / 2
        squares, weights, information, at = (term[genes:] for term in sums)
        estimate = at + (squares - weights) / information.clamp_min(1e-12)
        variance = shrink_variances(estimate, information / 2, SEED_SPREAD**2)
        module.seed_spread.lerp_(variance.sqrt(), SEED_STEP)

    def _efficacies(self, sums: Tensor, prior: EfficacyPrior, fitted: Tensor) -> tuple[Classes, Tensor]:
        free = 1 - 1 / self.census.hairpin_lines.clamp_min(1)
        trust = (self.census.hairpin_lines - 1).clamp_min(0) / (self.census.hairpin_lines - 1 + TRUST_LINES)
        information, moment, noise = sums.T
        information, moment = information * trust, (moment - free * noise) * trust
        if self.learning:
            # Only products of efficacies and effects are seen, so the mean efficacy is a convention.
            moment = moment * ((moment / (information + 10)).sum() / MEAN_EFFICACY + 1).reciprocal() * (_saturated(information).sum() + 1)
        classes = prior.given(information, moment)
        kept = Classes(classes.shares, fitted.where(self.known, classes.means), classes.variances * ~self.known)
        return kept, torch.stack([information, moment])

    def _fit_means(self, evidence: Evidence) -> None:
        module, census, prior = self.module, self.census, self.gene_prior
        count, scale, signal, value = evidence.by_batch.permute(2, 0, 1)
        scale2, scale_signal, _, value_scale, _ = evidence.by_hairpin.T
        # In a batch of one screen, hairpin offsets cannot be told from noise.
        has_offsets = (census.screened.sum(1, keepdim=True) > 1).float()
        offsets = HairpinOffsets(count, scale, scale2, 1 / (self.batch_variance * has_offsets), 0.0)
        lines = census.effect_lines.clamp_min(1)
        on_target, _ = module.hairpin_means()
        batch_offset, off_target = offsets(value - signal * on_target, value_scale - scale_signal * on_target)
        mean_signal = scale_signal / scale2.clamp_min(1e-12)
        on_deviation, seed_deviation = module.hairpin_means(evidence.deviation / lines)
        total = off_target + mean_signal * (on_target + on_deviation) + seed_deviation

        gene_classes, by_lines = self._efficacies(evidence.gene_efficacy, self.gene_classes, module.gene_efficacy)
        self.efficacy_evidence = by_lines[0]
        seed_classes, (seed_evidence, _) = self._efficacies(evidence.seed_efficacy, self.seed_classes, module.seed_efficacy)
        intercept, seed, seed_variance = self.seed_side
        potency, doubt = seed_classes.mean(), seed_classes.variance()
        predicted = intercept + potency * seed
        noise = offsets.variance + seed_variance + doubt * (seed**2 + seed_variance / potency.clamp_min(0.1) ** 2)
        known_level = (self.by_spread @ prior.table().T + 1e-30) * likelihood(self.by_slope) + 1e-30
        fit = self.levels.update(total - predicted, noise, mean_signal, gene_classes, known_level, census.hairpin_lines, learn=self.learning)
        # The seeds' own uncertainty is not noise to them.
        weight = fit.curvature / (1 - fit.curvature * seed_variance).clamp_min(0.2)
        self.seeds.update(predicted + fit.score / fit.curvature, weight, potency, learn=self.learning)
        self.seed_side = torch.stack(self.seeds.left_out(weight, potency))

        by_level = self.level_likelihood()
        if self.learning:
            prior.learn(by_level, self.by_spread, iterations=20)
        levels, spreads = prior.posterior(by_level, self.by_spread)
        module.gene_mean.data = levels @ prior.levels
        self.screens.level_variance = (levels @ prior.levels**2 - module.gene_mean**2).clamp_min(0)
        module.gene_spread.lerp_((spreads @ prior.spreads**2).sqrt(), STEP)
        module.seed_mean.data = self.seeds.seed_effects(self.sevenmers)[0]
        for efficacy, fitted in ((module.gene_efficacy, fit.efficacy), (module.seed_efficacy, potency + doubt * seed * fit.score)):
            efficacy.data = efficacy.where(self.known, efficacy.lerp(fitted.clamp(LEAST, 1), STEP))
        genes = module.design().genes
        if self.learning:
            depth = (genes @ module.effect_means()) ** 2 / (noise + self.levels.off_target_variance)
            self.gene_classes.learn(fit.classes, _saturated(self.efficacy_evidence + depth))
            self.seed_classes.learn(seed_classes.shares, _saturated(seed_evidence))
            degrees = (1 - offsets.batch_uncertainty() / self.batch_variance) * has_offsets
            self.batch_variance = (batch_offset.square().sum() + 20 * BATCH_VARIANCE) / (degrees.clamp_min(0).sum() + 20)

        # A hairpin that few of its gene's lines measure has no mean to compare them with, so its prior stands in.
        gene_lines = genes @ census.effect_lines / (genes @ torch.ones_like(lines)).clamp_min(1)
        anchored = (2 * census.hairpin_lines > gene_lines) | (census.hairpin_lines >= ENOUGH_LINES)
        on_target, by_seeds = module.hairpin_means()
        off_target_variance = self.levels.off_target_variance
        module.off_target.data = (total - mean_signal * on_target).where(anchored, predicted) - by_seeds
        module.hairpin_offset.data = batch_offset * anchored
        module.offset_variance = (noise - offsets.variance + off_target_variance + self.batch_variance) * ~anchored
        self.screens.means = torch.stack([on_target, by_seeds + module.off_target])
        marginal = evidence.precision.clamp_min(0)
        if_marginal = HairpinOffsets(marginal, marginal, marginal.sum(0), 1 / (self.batch_variance * has_offsets), self.known_precision)
        self.screens.mean_uncertainty = if_marginal.total_uncertainty().where(census.hairpin_lines > 1, 1e9) * anchored
        self.hairpin_offset_variance = offsets.batch_uncertainty()
        self.off_target_variance = (off_target_variance * (1 - off_target_variance * fit.curvature)).clamp_min(0)

        reach = genes.scaled_rows(gene_classes.mean() * mean_signal)
        weight = 1 / (noise + off_target_variance)
        back = slice(module.sizes["genes"])
        information = (reach.squared().transposed() @ weight)[back].clamp_min(1e-12)
        left = total - predicted - reach @ module.effect_means()
        step = (reach.transposed() @ (weight * left))[back] / information
        self.unshrunk = torch.stack([module.gene_mean + step, 1 / information])
        level = genes @ module.effect_means() * mean_signal
        by_mean = torch.stack([level, total - predicted]) * level * weight / 1.5
        self.support = torch.stack([self.gene_classes.log_bayes_factor(*sums) for sums in (by_lines + by_mean, by_lines)])

    def _fit_noise(self, evidence: Evidence) -> None:
        module = self.module
        squares, degrees = evidence.noise.T
        information = degrees / 2 / module.hairpin_noise**2
        factor = shrink_variances(squares / degrees.clamp_min(1e-6), information.where(degrees > 0.05, 0.0), 1.0)
        module.hairpin_noise.lerp_(factor / factor.mean(), STEP)
        weighted = module.weighted(module.design())
        shared = module.effect_spreads() ** 2 * (weighted.transposed() @ torch.ones_like(factor))
        self.screens.shared_variance = weighted @ shared


def _saturated(information: Tensor) -> Tensor:
    """The share of an efficacy's prior variance, which is about a tenth, that `information` removes."""
    return information / (information + 10)
