"""A fit in progress: its state, and the steps that advance it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyro
import torch
from pyro.infer import SVI
from torch import Tensor

from torchdemeter.assays.screens import Screens
from torchdemeter.errors import InputError
from torchdemeter.library.controls import Controls
from torchdemeter.models.demeter.blocks import Block, Blocks, build_module
from torchdemeter.models.demeter.census import Census
from torchdemeter.models.demeter.evidence import Evidence
from torchdemeter.models.demeter.first_stage import STOP_BELOW, FirstStage
from torchdemeter.models.demeter.fixed_priors import FixedPriors
from torchdemeter.models.demeter.gene_posterior import MixtureGenes
from torchdemeter.models.demeter.learned_priors import OUTLIER_LIMIT, LearnedPriors
from torchdemeter.models.demeter.program import Program
from torchdemeter.models.demeter.ranks import Ranks
from torchdemeter.models.demeter.settings import Settings
from torchdemeter.models.demeter.svi import AnalyticELBO, NaturalGradient
from torchdemeter.stats.terms import Terms

MOST_MINIBATCHES = 32
ROUND_SWEEPS, FIRST_SWEEPS = 2, 6


@dataclass
class Progress:
    """The part of the state that is not tensors."""

    stage: str = "start"  # then "first" under the paper preset, "svi" and "done"
    step: int = 0
    unit: float = 1.0  # the fold change that the module calls 1
    converged: bool = False
    epoch_loss: float = 0.0
    losses: list[float] = field(default_factory=list)
    changes: list[float] = field(default_factory=list)
    first_stage_losses: list[float] = field(default_factory=list)


class Training(Terms):
    held: Tensor
    watched: Tensor

    def __init__(self, screens: Screens, controls: Controls | None, settings: Settings, device: torch.device) -> None:
        lines, self.ranks = len(screens.lines), Ranks.current()
        if self.ranks.size > lines:
            raise InputError(f"{self.ranks.size} ranks cannot share {lines} cell lines. Start at most {lines}.")
        module = build_module(screens.library, [batch.hairpins for batch in screens.batches], lines, device)
        size = settings.batch_size or max(32, math.ceil(lines / 4))
        count = min(math.ceil(lines / size), MOST_MINIBATCHES)
        super().__init__(module.sizes | {"minibatches": count}, device)
        self.screens, self.controls, self.settings, self.progress = screens, controls, settings, Progress()
        order = np.random.default_rng(settings.seed).permutation(lines)
        self.minibatches = [self.ranks.own(members) for members in np.array_split(order, count)]
        self.blocks = Blocks(screens, module)
        self.priors: FixedPriors | LearnedPriors
        if settings.preset == "paper":
            self.priors = FixedPriors(module, Census(module), settings.precisions, self.ranks)
            self.program = Program(module, iterations=8)
        else:
            self.priors = LearnedPriors(module, Census(module), screens.library, self.ranks)
            self.program = Program(module, iterations=3, outlier_limit=OUTLIER_LIMIT)
        self.mixture = None if settings.preset == "paper" else MixtureGenes(device, module.sizes["genes"])
        self.declare("held", f"minibatches {len(Evidence(module).flat)}")
        self.declare("watched", f"{len(self._watched())}")

    def own_blocks(self) -> Iterator[Block]:
        for lines in self.minibatches:
            yield from self.blocks(lines)

    @torch.no_grad()
    def advance(self) -> None:
        """Take one step. The state can be saved between any two."""
        if isinstance(self.priors, FixedPriors):
            self.priors.variational = self.progress.stage == "svi"
            self.priors.fit_noise = self.priors.variational or self.settings.first_stage_noise
        {"start": self._start, "first": self._round, "svi": self._step}[self.progress.stage]()

    def _start(self) -> None:
        priors, module = self.priors, self.priors.module
        census = priors.census
        slope, variance = census.take(module, self.own_blocks, self.ranks)
        screened = census.screened > 0
        if isinstance(priors, FixedPriors):
            module.screen_scale.data = slope.where(screened & (slope != 0), 1.0)
            module.screen_offset.data = census.screen_mean.clone()
            self.progress.stage = "first"
            return
        self.progress.unit = unit = float(census.screen_sd[screened].mean())
        self.blocks.rescale(unit)
        module.screen_scale.data = (slope / slope[screened].mean()).clamp_min(0.2).where(screened, 1.0)
        module.screen_offset.data = census.screen_mean / unit
        alone = screened.sum(1, keepdim=True) == 1
        module.noise_variance = (0.6 * variance / unit**2).clamp_min(0.01).where(screened & ~alone, 0.1)
        priors.screens.pool(module, census, self.ranks, normalise=True)
        evidence = Evidence(module)
        for block in self.own_blocks():
            priors.observe_means(block, evidence)
        self.ranks.total(evidence.flat)
        priors.update(evidence, rounds=3)
        self.progress.stage = "svi"

    def _round(self) -> None:
        assert isinstance(self.priors, FixedPriors)
        stage, losses = FirstStage(self.priors, self.own_blocks, self.controls, self.settings), self.progress.first_stage_losses
        if losses:
            stage.fit_point_terms()
        for sweep in range(ROUND_SWEEPS if losses else FIRST_SWEEPS):
            for index in range(len(self.minibatches)):
                self._svi_step(index, update=sweep > 0 or index == len(self.minibatches) - 1)
        for block in self.own_blocks():
            self.program.guide(block)
        losses.append(stage.loss())
        if len(losses) > self.settings.rounds or (len(losses) > 1 and losses[-2] - losses[-1] < STOP_BELOW * abs(losses[-2])):
            self.priors.end_first_stage(self.own_blocks())
            self.progress.stage = "svi"

    def _step(self) -> None:
        progress = self.progress
        epoch, index = divmod(progress.step, len(self.minibatches))
        last = index == len(self.minibatches) - 1
        progress.epoch_loss += self._svi_step(index, update=epoch > 0 or last)
        progress.step += 1
        if last:
            watched = self._watched()
            change = float((watched - self.watched).norm() / watched.norm())
            self.watched = watched
            progress.losses.append(progress.epoch_loss)
            progress.changes.append(change)
            progress.epoch_loss = 0.0
            progress.converged = change < self.settings.tolerance
            if progress.converged or epoch + 1 >= self.settings.max_epochs:
                progress.stage = "done"

    def _svi_step(self, index: int, *, update: bool) -> float:
        module = self.priors.module
        optimiser = NaturalGradient(module, self.priors, self.held)
        optimiser.paused = not update
        svi = SVI(self.program.model, self.program.guide, optimiser, AnalyticELBO(module, self.priors, self.ranks))
        with pyro.get_param_store().scope():
            return svi.step(self.blocks(self.minibatches[index]), self.held[index])

    def _watched(self) -> Tensor:
        module = self.priors.module
        if isinstance(self.priors, FixedPriors):
            return torch.cat([module.gene_mean, module.noise_variance.flatten().sqrt() * (len(module.gene_mean) / module.noise_variance.numel()) ** 0.5])
        return torch.cat([module.gene_mean, module.gene_spread])
