"""The three ways to come by the shared terms: under learned priors, under fixed ones, or from a trained module."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import torch
from pyro import poutine
from torch import Tensor

from torchdemeter.models.demeter.default.declared_priors import as_mixtures
from torchdemeter.models.demeter.default.failed_screens import failed_screens
from torchdemeter.models.demeter.default.learned_priors import LearnedPriors
from torchdemeter.models.demeter.inference.blocks import Block
from torchdemeter.models.demeter.inference.evidence import Evidence
from torchdemeter.models.demeter.inference.further import refit_further
from torchdemeter.models.demeter.inference.guide import isolated
from torchdemeter.models.demeter.inference.solver import Marginals, Solution, marginals
from torchdemeter.models.demeter.inference.starting import start_screens
from torchdemeter.models.demeter.model import shared_model
from torchdemeter.models.demeter.module import TERMS
from torchdemeter.models.demeter.paper.first_stage import STOP_BELOW, FirstStage
from torchdemeter.models.demeter.paper.fixed_priors import FixedPriors
from torchdemeter.models.demeter.posterior.gene_posterior import GaussianGenes, LineEffects, MixtureGenes, Survey
from torchdemeter.models.genes.zero import Zero
from torchdemeter.stats.distributions import elementwise
from torchdemeter.stats.narrow import column_sums
from torchdemeter.stats.threads import add_to, for_each, side_by_side

if TYPE_CHECKING:
    from torchdemeter.models.demeter.inference.training import Figures, Training

# A round of the first stage need not solve exactly: the next one starts from where it ends.
START_ROUNDS = 3  # of the gene model, before the first epoch
ROUND_SWEEPS, FIRST_SWEEPS, ROUND_ITERATIONS = 2, 6, 3


class Method:
    """What all three have in common. Tensors are in multiples of the training's unit."""

    mixture: MixtureGenes | None = None

    def __init__(self, training: "Training") -> None:
        self.training, self.module, self.census = training, training.guide.module, training.census
        self.module.start(training.model.preset, 1.0)

    def start(self, slope: Tensor, variance: Tensor) -> str:
        """Set the first values, given each screen's regression on its batch's hairpin means. Return the next stage."""
        raise NotImplementedError

    def first_stage_round(self) -> "Figures":
        raise NotImplementedError

    def pace(self, epoch: int, *, ends_epoch: bool) -> None:
        """Called before each step of SVI. Epochs count from 0."""

    def observe(
        self, block: Block, solution: Solution, residuals: Sequence[Tensor], evidence: Evidence
    ) -> Marginals | None:
        raise NotImplementedError

    def update(self, evidence: Evidence) -> None:
        raise NotImplementedError

    def log_precision(self, block: Block, solution: Solution, seen: Marginals | None) -> Tensor:
        """Each mean is fitted to the same lines, and takes one line's worth, as in restricted maximum likelihood."""
        lines = self.census.effect_lines, self.census.hairpin_lines[block.design.hairpins]
        seen = seen or marginals(self.module, block, solution)
        return seen.log_precision(self.module, solution, *(1 - 1 / count.clamp_min(1) for count in lines))

    def shared_loss(self) -> float:
        """What the shared terms add to the negative ELBO."""
        return 0.0

    def learned_priors(self) -> dict[str, Tensor]:
        """As `Demeter2.set_priors` takes them."""
        return {}

    def watched(self) -> Tensor:
        """What the stopping rule looks at. Efficacies and effects trade a common factor, which changes no result."""
        return torch.nn.functional.normalize(torch.cat([self.module.gene_mean, self.module.gene_spread]), dim=0)

    def by_line(self) -> dict[str, Tensor]:
        """State of its own that is [lines, effects]."""
        return {}

    def line_effects(self, block: Block) -> LineEffects:
        solution = self.training.guide.visit(block).solution
        information = marginals(self.module, block, solution).information
        variance = (self._known(solution, information) + solution.prior_precision(self.module)).reciprocal_()
        unshrunk = torch.addcdiv(solution.deviations, solution.gradient, information.clamp_min(1e-6))
        found = solution.deviations, variance, unshrunk, information.reciprocal_(), block.blanks()
        return LineEffects(block.lines, *found, usual_prior=solution.prior is None)

    def genes(self, survey: Survey) -> GaussianGenes | MixtureGenes:
        """Return the posterior of the genes, having taken the `survey` if that needs it."""
        return GaussianGenes(self.module.gene_mean.data, self.module.by_kind(self.variances()["effect_means"])[0])

    def variances(self) -> dict[str, Tensor]:
        """Of `effect_means`, `off_target`, `hairpin_offset` and `screen_offset`."""
        raise NotImplementedError

    def first_stage_terms(self) -> dict[str, Tensor]:
        return {}

    def zero(self) -> Zero | None:
        """Where zero was found to lie, if that is a part of the method."""
        return None

    def _known(self, solution: Solution, information: Tensor) -> Tensor:
        return information


class Learned(Method):
    """Empirical Bayes: the priors are fitted with the terms."""

    def __init__(self, training: "Training") -> None:
        super().__init__(training)
        with ThreadPoolExecutor() as meanwhile:
            failed = (
                meanwhile.submit(failed_screens, training.screens) if self.module.preset.has("failed-screens") else None
            )
            given = training.screens.library, training.ranks, training.controls, training.settings.zero
            self.priors = LearnedPriors(self.module, self.census, *given)
        if failed:
            training.blocks.left_out = failed.result()
        self.mixture = MixtureGenes(self.module)

    def start(self, slope: Tensor, variance: Tensor) -> str:
        training, priors, census = self.training, self.priors, self.census
        earlier = training.earlier
        unit = training.progress.unit if earlier else float(census.screen_sd[census.screened > 0].mean())
        training.set_unit(unit)
        start_screens(priors, slope, variance / unit**2, unit, training.each_equation_block)
        evidence = Evidence(self.module)
        training.each_equation_block(lambda block: priors.observe_means(block, evidence))
        training.ranks.total(evidence.completed(self.module))
        if earlier:
            evidence.flat += earlier.evidence
            census.hairpin_lines += earlier.hairpin_lines
            census.effect_lines += earlier.effect_lines
        priors.update(evidence, priors.genes.rounds(START_ROUNDS))
        return "parameters" if training.own and not training.progress.epochs else "svi"

    def pace(self, epoch: int, *, ends_epoch: bool) -> None:
        self.priors.set_pace(epoch + 1, len(self.training.minibatches) if epoch else 1)
        self.rounds = int(ends_epoch)

    def observe(self, block: Block, solution: Solution, residuals: Sequence[Tensor], evidence: Evidence) -> Marginals:
        return self.priors.observe(block, solution, residuals, evidence)

    def shared_loss(self) -> float:
        return float(self.priors.means_loss)

    def learned_priors(self) -> dict[str, Tensor]:
        return as_mixtures(self.priors)

    def update(self, evidence: Evidence) -> None:
        self.priors.update(evidence, self.rounds)
        if self.module.sizes["further"]:
            self.priors.further_variance = refit_further(self.module, self.census, evidence, self.priors.step)

    def zero(self) -> Zero | None:
        return self.priors.found_zero()

    def genes(self, survey: Survey) -> MixtureGenes:
        assert self.mixture is not None
        self.mixture.fit(self.priors, survey)
        return self.mixture

    def variances(self) -> dict[str, Tensor]:
        priors = self.priors
        of_seeds = priors.seed_effects()[1]
        return {
            "effect_means": torch.cat([priors.screens.level_variance, of_seeds, priors.further_variance]),
            "off_target": priors.off_target_variance,
            "hairpin_offset": priors.hairpin_offset_variance,
            "screen_offset": priors.screens.offset_uncertainty,
        }


class Fixed(Method):
    """The paper's two stages, under the Gaussian priors that the model declares."""

    def __init__(self, training: "Training") -> None:
        super().__init__(training)
        sites = self._sites()
        precisions = {
            name: float(elementwise(site["fn"]).scale.flatten()[0]) ** -2
            for name, site in sites.items()
            if name in FixedPriors.GAUSSIAN
        }
        self.priors = FixedPriors(self.module, self.census, precisions, training.ranks)

    def start(self, slope: Tensor, variance: Tensor) -> str:
        self.module.screen_scale.data = slope.where((self.census.screened > 0) & (slope != 0), 1.0)
        self.module.screen_offset.data = self.census.screen_mean.clone()
        return "first"

    def first_stage_round(self) -> "Figures":
        training, settings, progress = self.training, self.training.settings, self.training.progress
        self.priors.variational, self.priors.fit_noise = False, settings.first_stage_noise
        training.guide.iterations = ROUND_ITERATIONS
        stage = FirstStage(self.priors, training.each_equation_block, training.controls, settings)
        losses, steps = progress.losses("first"), len(training.minibatches)
        if losses:
            stage.fit_point_terms()
        for _ in range(ROUND_SWEEPS if losses else FIRST_SWEEPS):
            for index in range(steps):
                training.svi_step(index, update=index == steps - 1, scored=False)
            for line in np.concatenate(training.minibatches).tolist():
                self.module.deviations[line] += self.priors.deviation_shift
        training.publish()
        with training.guide.efficacies_held():
            errors = side_by_side(
                partial(stage.solve_lines, training.guide), training.own_blocks(), training.blocks.device
            )
            loss = stage.loss(errors)
        training.step_own_parameters()
        fall = (losses[-1] - loss) / abs(losses[-1]) if losses else None
        figures = progress.end_epoch(loss, fall)
        if len(losses) >= settings.rounds or (fall is not None and fall < STOP_BELOW and training.own_settled()):
            self.priors.end_first_stage(training.own_blocks())
            progress.stage = "svi"
        return figures

    def pace(self, epoch: int, *, ends_epoch: bool) -> None:
        self.priors.variational = self.priors.fit_noise = True
        self.training.guide.iterations = self.module.preset.iterations

    def observe(self, block: Block, solution: Solution, residuals: Sequence[Tensor], evidence: Evidence) -> None:
        self.priors.observe(block, solution, residuals, evidence)

    def update(self, evidence: Evidence) -> None:
        self.priors.update(evidence)

    def log_precision(self, block: Block, solution: Solution, seen: Marginals | None) -> Tensor:
        return column_sums((solution.curvature + solution.prior_precision(self.module)).log_())

    def shared_loss(self) -> float:
        """The Gaussian terms' log density, and what their variances cost."""
        self.training.publish()
        log_density = sum(site["fn"].log_prob(site["value"]).double() for site in self._sites().values())
        variances = torch.cat([variance.flatten() for variance in self.variances().values()])
        return float(-log_density - (2 * torch.pi * variances[variances > 0]).log().double().sum() / 2)

    def watched(self) -> Tensor:
        module = self.module
        weight = len(module.gene_mean) / module.noise_variance.numel()  # so that noise counts as much as genes
        return torch.cat([module.gene_mean, (weight * module.noise_variance.flatten()).sqrt()])

    def by_line(self) -> dict[str, Tensor]:
        return {"first_effects": self.priors.first_effects}

    def variances(self) -> dict[str, Tensor]:
        offsets = {name: getattr(self.priors, f"{name}_variance") for name in FixedPriors.KEPT}
        return {"effect_means": self.priors.mean_variance, **offsets}

    def first_stage_terms(self) -> dict[str, Tensor]:
        return {name: getattr(self.priors, f"first_{name}") for name in FixedPriors.KEPT}

    def _known(self, solution: Solution, information: Tensor) -> Tensor:
        return solution.curvature  # the paper's posterior is factorised

    def _sites(self) -> dict[str, dict]:
        model = self.training.model
        with isolated():
            nodes = poutine.trace(poutine.condition(shared_model, model.terms())).get_trace(model).nodes
        return {name: node for name, node in nodes.items() if name in TERMS}


class Given(Method):
    """The terms of a module that was trained elsewhere. Only their variances are worked out."""

    def start(self, slope: Tensor, variance: Tensor) -> str:
        training, module = self.training, self.module
        for name, term in training.model.terms().items():
            getattr(module, name).data.copy_(term)
        for lines in map(torch.from_numpy, training.minibatches):
            module.deviations[lines] = training.model.deviations[lines]
        self.by_batch, self.by_screen = torch.zeros_like(module.hairpin_offset), torch.zeros_like(module.screen_offset)
        loss = module.off_target.new_zeros((), dtype=torch.float64)

        def weigh(block: Block) -> None:
            visit = training.guide.visit(block, scored=True)
            add_to(loss, training.elbo().block_loss(visit))
            for part, weight in zip(block.parts, visit.solution.noise_weights, strict=True):
                add_to(self.by_batch[part.batch], weight.sum(1), part.hairpins)
                self.by_screen[part.batch, block.lines] = weight.sum(0)

        for_each(weigh, training.own_blocks(), training.blocks.device)
        for sums in (self.by_batch, self.by_screen, loss):
            training.ranks.total(sums)
        training.progress.stage, training.progress.converged = "svi", True
        training.progress.end_epoch(float(loss), None)
        return "done"

    def line_effects(self, block: Block) -> LineEffects:
        """Lines that have a reported posterior keep it, as they do in `Program.guide`."""
        own, model = super().line_effects(block), self.training.model
        sd = model.effect_sd[block.lines].T
        variance = sd**2 - self.variances()["effect_means"][:, None]  # which is added back
        own.mean.copy_(model.deviations[block.lines].T.where(sd > 0, own.mean))
        own.variance.copy_(variance.where(sd > 0, own.variance))
        return own

    def variances(self) -> dict[str, Tensor]:
        """Each from its prior's variance and the Gaussian likelihood, with the hairpins' own offsets integrated out."""
        module, design = self.module, self.module.design()
        prior = {name: mixture_variance(mixture) for name, mixture in self.training.model.priors.items()}
        of_offsets = 1 / (self.by_batch + 1 / prior["hairpin_offset"])
        by_hairpin = (self.by_batch * of_offsets / prior["hairpin_offset"]).sum(0)
        kinds = (("gene_mean", "genes"), ("seed_mean", "seeds"), ("further_mean", "further"))
        of_means = torch.cat([prior[name].expand(module.sizes[axis]) for name, axis in kinds])
        noise = 1 / by_hairpin + prior["off_target"] + module.weighted(design, design.off_targets).squared() @ of_means
        information = module.weighted(design).squared().transposed() @ (1 / noise)
        between_lines = module.effect_spreads() ** 2 / self.census.effect_lines.clamp_min(1)
        return {
            "effect_means": 1 / (1 / of_means + information / (1 + information * between_lines)),
            "off_target": 1 / (by_hairpin + 1 / prior["off_target"]),
            "hairpin_offset": of_offsets,
            "screen_offset": 1 / (self.by_screen + 1 / prior["screen_offset"]),
        }


def mixture_variance(components: Tensor) -> Tensor:
    weights, means, sds = components
    return weights @ (sds**2 + (means - weights @ means) ** 2)
