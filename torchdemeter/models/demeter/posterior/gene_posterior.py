"""From what each line says about a gene, to its effects, their SDs and the probability of a dependency."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from torchdemeter.models.demeter.default.learned_priors import LearnedPriors
from torchdemeter.models.demeter.default.shape_prior import SPREAD_SCATTER, ShapePrior
from torchdemeter.models.demeter.module import Demeter2
from torchdemeter.models.demeter.posterior.rare_dependencies import DeviationTables
from torchdemeter.models.demeter.posterior.strays import STRAY_ODDS, stray_chance
from torchdemeter.stats.mixtures import likelihood
from torchdemeter.stats.terms import Terms
from torchdemeter.stats.threads import add_to

Genes = Tensor | slice
LOOSE_SCALE_VARIANCE = 2 * SPREAD_SCATTER**2  # of the log of a gene's scale, when no efficacy is known


@dataclass(frozen=True, eq=False)
class LineEffects:
    """Some lines' deviations under the Gaussian prior that training uses. Arrays are [effects, lines]."""

    lines: Tensor
    mean: Tensor
    variance: Tensor
    unshrunk: Tensor  # without the effect's own prior, and with all other effects integrated out
    unshrunk_variance: Tensor  # infinite where nothing is measured
    blank: Tensor
    usual_prior: bool = True  # whether that prior is the Gaussian of the module's spreads

    @classmethod
    def of(cls, arrays: Sequence[Tensor], usual_prior: bool) -> "LineEffects":
        lines, mean, variance, unshrunk, unshrunk_variance, blank = arrays
        return cls(lines, mean, variance, unshrunk, unshrunk_variance, blank, usual_prior)

    def arrays(self) -> tuple[Tensor, ...]:
        return self.lines, self.mean, self.variance, self.unshrunk, self.unshrunk_variance, self.blank

    def rows(self, effects: Genes) -> "LineEffects":
        return self.of([self.lines, *(array[effects] for array in self.arrays()[1:])], self.usual_prior)


Survey = Callable[[Callable[[LineEffects], None]], None]  # shows a function each block of this rank's lines


@dataclass(frozen=True, eq=False)
class Mixture:
    """A posterior of gene effects, as Gaussians [genes, lines] with their probabilities."""

    parts: list[tuple[Tensor | float, Tensor, Tensor]]  # probability, mean, variance

    def mean_and_sd(self) -> tuple[Tensor, Tensor]:
        centre = torch.zeros_like(self.parts[0][1])
        spread = torch.zeros_like(centre)
        for chance, mean, _ in self.parts:
            centre += chance * mean
        for chance, mean, variance in self.parts:
            spread += (centre - mean).square_().add_(variance).mul_(chance)
        return centre, spread.sqrt_()

    def below(self, threshold: float) -> Tensor:
        total = torch.zeros_like(self.parts[0][1])
        for chance, mean, variance in self.parts:
            total += (mean - threshold).mul_((2 * variance).rsqrt_()).clamp_max_(7).erfc_() * chance
        return total.div_(2).clamp_(0, 1)


class GaussianGenes(Terms):
    """The paper's posterior: a gene's mean and its deviations are independent Gaussians."""

    def __init__(self, mean: Tensor, variance: Tensor) -> None:
        super().__init__({}, mean.device)
        self.mean, self.variance = mean, variance

    def effects(self, own: LineEffects, genes: Genes) -> Mixture:
        return Mixture([(1.0, own.mean + self.mean[genes, None], own.variance + self.variance[genes, None])])

    def unshrunk(self, own: LineEffects, genes: Genes) -> tuple[Tensor, Tensor]:
        return own.unshrunk + self.mean[genes, None], own.unshrunk_variance.sqrt()


class MixtureGenes(Terms):
    """The default posterior, with rare dependencies, and with the uncertainty of the shared terms."""

    stray_odds: Tensor
    shape_evidence: Tensor
    earlier_shape_evidence: Tensor

    def __init__(self, module: Demeter2) -> None:
        device, has = module.in_batch.device, module.preset.has
        super().__init__(module.sizes, device)
        self.prior = ShapePrior(device, outliers=has("rare-dependencies"), one_spread=not has("gene-spreads"))
        self.tables = DeviationTables(self.prior)
        self.declare("stray_odds", "", STRAY_ODDS)
        for name in ("shape_evidence", "earlier_shape_evidence"):  # the second is a reference's
            self.declare(name, f"genes {self.tables.log_density.shape[1]}")

    def fit(self, priors: LearnedPriors, survey: Survey) -> None:
        """Weigh each gene's shapes on all of this rank's lines, and learn their prior across genes."""
        module, prior, genes = priors.module, self.prior, slice(self.sizes["genes"])
        self.free = (1 - 1 / priors.census.effect_lines[genes].clamp_min(1))[:, None]  # the mean takes one line's worth
        evidence = torch.zeros_like(self.shape_evidence)
        survey(lambda own: add_to(evidence.view(-1), self._shape_evidence(own.rows(genes), genes).view(-1)))
        self.shape_evidence = self.earlier_shape_evidence + priors.ranks.total(evidence) * self.free
        by_level, by_shape = priors.level_likelihood(), likelihood(self.shape_evidence)
        bulk, cells = priors.genes.effects.probabilities(), priors.genes.effects.cells
        if priors.learning:
            prior.restart()
            prior.learn(bulk, by_level, by_shape, iterations=40)
        levels, self.shapes = prior.posterior(bulk, by_level, by_shape)
        self.mean = levels @ prior.levels
        # Three Gaussians keep the two peaks of a gene that may not act, and the skew of the one away from zero.
        sign = torch.where(self.mean < 0, -1.0, 1.0)[:, None]
        acts = levels * ((prior.levels - self.mean[:, None] / 2) * sign / cells + 0.5).clamp(0, 1)
        size = (acts @ prior.levels / acts.sum(1).clamp_min(1e-9))[:, None]
        far = acts * ((prior.levels - size) * sign / cells + 0.5).clamp(0, 1)
        thirds = torch.stack([far, acts - far, levels - acts])
        self.chance = thirds.sum(2).clamp_min(1e-9)
        self.means = thirds @ prior.levels / self.chance
        self.variances = (thirds @ (prior.levels**2 + cells**2 / 12) / self.chance - self.means**2).clamp_min(1e-6)

        # Multiplying a gene's efficacies by s, and dividing its effects by s, changes no prediction. So the variance
        # of log s is set by priors alone: those of each efficacy that the lines pin down, and of the gene's spread.
        _, variance = priors.genes.efficacies.moments()
        pinned = priors.efficacy_evidence * variance / (1 + priors.efficacy_evidence * variance)
        by_gene = module.design().genes.transposed() @ (
            module.gene_efficacy[:, None] ** 2 * torch.stack([pinned, pinned**0], 1)
        )
        held, total = by_gene[genes].T
        self.scale_variance = module.preset.has("efficacy-uncertainty") / (held / variance + 1 / LOOSE_SCALE_VARIANCE)
        self.pinned = held / total.clamp_min(1e-12)  # for the rest, the level's own variance already counts efficacy
        self.variance = (self.chance * (self.variances + (self.means - self.mean) ** 2)).sum(0)
        self.variance += self.scale_variance * (self.pinned * self.mean) ** 2
        self.signal_variance = priors.screens.signal_uncertainty / module.screen_signal**2
        self.unshrunk_level = priors.unshrunk

        # Without its stray hairpin, a gene is like the typical one.
        if priors.learning:
            self.stray_odds.fill_(STRAY_ODDS)
        self.stray = stray_chance(module, priors.support, self.stray_odds, learn=priors.learning)
        self.stray *= module.preset.has("lone-hairpins")
        self.typical = self.mean.median(), (self.variance + module.gene_spread**2).median()
        self.chance *= 1 - self.stray
        gap = self.typical[0] - self.mean
        self.variance = self.variance.lerp(self.typical[1], self.stray) + self.stray * (1 - self.stray) * gap**2
        self.mean = self.mean + self.stray * gap

    def effects(self, own: LineEffects, genes: Genes) -> Mixture:
        free, parts = self.free[genes], []
        if own.usual_prior:
            chances, means, variances = self.tables.posterior(self.shapes[genes], *self._centred(own, genes))
            means *= free.sqrt()
        else:  # a subclass's prior has the last word
            chances, means, variances = torch.ones_like(own.mean)[None], own.mean[None], own.variance[None].clone()
        followed = (own.variance / own.unshrunk_variance).square_().mul_(self.signal_variance[own.lines])
        for chance, deviation, variance in zip(chances, means, variances.mul_(free), strict=True):
            for share, level, doubt in zip(
                *(term[:, genes, None] for term in (self.chance, self.means, self.variances)), strict=True
            ):
                mean = deviation + level
                scaling = (
                    (deviation + level * self.pinned[genes, None]).square_().mul_(self.scale_variance[genes, None])
                )
                parts.append(
                    (chance * share, mean, scaling.add_(variance).add_(doubt).addcmul_(followed, mean.square()))
                )
        return Mixture([*parts, (self.stray[genes, None], *(term[None, None] for term in self.typical))])

    def unshrunk(self, own: LineEffects, genes: Genes) -> tuple[Tensor, Tensor]:
        (level, variance), free = self.unshrunk_level[:, genes, None], self.free[genes]
        return own.unshrunk * free.sign() + level, (own.unshrunk_variance * free + variance).sqrt_()

    def _shape_evidence(self, own: LineEffects, genes: Genes) -> Tensor:
        return self.tables.log_likelihood(*self._centred(own, genes))

    def _centred(self, own: LineEffects, genes: Genes) -> tuple[Tensor, Tensor]:
        return own.unshrunk * self.free[genes].clamp_min(0.5).rsqrt(), own.unshrunk_variance.sqrt()
