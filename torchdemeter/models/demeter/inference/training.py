"""A fit in progress: its state, and the steps that advance it."""

import math
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyro
import torch
from pyro.infer import SVI
from torch import Tensor

from torchdemeter.assays.screens.batches import Screens
from torchdemeter.errors import InputError
from torchdemeter.library.controls import Controls
from torchdemeter.models.demeter.default.learned_priors import OUTLIER_LIMIT, LearnedPriors
from torchdemeter.models.demeter.inference.blocks import Block, Blocks, build_module
from torchdemeter.models.demeter.inference.census import Census
from torchdemeter.models.demeter.inference.evidence import Evidence, evidence_length
from torchdemeter.models.demeter.inference.ranks import Ranks
from torchdemeter.models.demeter.inference.starting import start_screens
from torchdemeter.models.demeter.inference.svi import AnalyticELBO, NaturalGradient
from torchdemeter.models.demeter.model import Program
from torchdemeter.models.demeter.module import Demeter2
from torchdemeter.models.demeter.paper.first_stage import STOP_BELOW, FirstStage
from torchdemeter.models.demeter.paper.fixed_priors import FixedPriors
from torchdemeter.models.demeter.posterior.gene_posterior import MixtureGenes
from torchdemeter.models.demeter.presets import Settings
from torchdemeter.stats.terms import Terms

TOLERANCES = {"default": 0.03, "paper": 0.003}
LEAST_EPOCHS = 5  # the priors go on improving for a while after the effects seem still
MOST_MINIBATCHES = 32
ROUND_SWEEPS, FIRST_SWEEPS = 2, 6
_PYRO = threading.Lock()  # its handlers and parameters are global
Figures = dict[str, Any]


@dataclass
class Progress:
    """The part of the state that is not tensors."""

    stage: str = "start"  # then "first" under the paper preset, "svi" and "done"
    step: int = 0
    unit: float = 1.0  # the fold change that the module calls 1
    converged: bool = False
    epoch_loss: float = 0.0
    epochs: list[Figures] = field(default_factory=list)

    def losses(self, stage: str) -> list[float]:
        return [epoch["loss"] for epoch in self.epochs if epoch["stage"] == stage]

    def end_epoch(self, loss: float, change: float | None) -> Figures:
        if not math.isfinite(loss):
            raise FloatingPointError(f"the loss is {loss} after {len(self.epochs)} epochs")
        self.epochs.append(
            {"stage": self.stage, "epoch": len(self.losses(self.stage)) + 1, "loss": loss, "change": change}
        )
        return self.epochs[-1]


class Earlier(Terms):
    """What the lines of a reference add to the evidence and the census."""

    evidence: Tensor
    hairpin_lines: Tensor
    effect_lines: Tensor

    def __init__(self, module: Demeter2) -> None:
        super().__init__(module.sizes | {"evidence": evidence_length(module.sizes)}, module.in_batch.device)
        self.declare("evidence", "evidence")
        self.declare("hairpin_lines", "hairpins")
        self.declare("effect_lines", "effects")


class Training(Terms):
    held: Tensor
    watched: Tensor

    def __init__(self, screens: Screens, controls: Controls | None, settings: Settings, device: torch.device) -> None:
        lines, self.ranks = len(screens.lines), Ranks.current()
        if self.ranks.size > lines:
            raise InputError(f"{self.ranks.size} ranks cannot share {lines} cell lines. Start at most {lines}.")
        module = build_module(screens.library, [batch.hairpins for batch in screens.batches], lines, device)
        size = settings.batch_size or max(32, math.ceil(lines / 2))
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
        self.earlier: Earlier | None = None
        self.sizes |= {"evidence": evidence_length(module.sizes), "watched": len(self._watched())}
        self.declare("held", "minibatches evidence")
        self.declare("watched", "watched")

    @property
    def module(self) -> Demeter2:
        return self.priors.module

    def by_line(self) -> dict[str, Tensor]:
        """The state that is [lines, effects], of which a rank holds only its own rows."""
        first = {"first_effects": self.priors.first_effects} if isinstance(self.priors, FixedPriors) else {}
        return {"deviations": self.module.deviations, **first}

    def own_blocks(self) -> Iterator[Block]:
        for lines in self.minibatches:
            yield from self.blocks(lines)

    @torch.no_grad()
    def advance(self) -> Figures | None:
        """Take one step, and return the figures of an epoch that it ends. The state can be saved between any two."""
        if isinstance(self.priors, FixedPriors):
            self.priors.variational = self.progress.stage == "svi"
            self.priors.fit_noise = self.priors.variational or self.settings.first_stage_noise
        if self.progress.stage == "start":
            self._start()
            return None
        return self._round() if self.progress.stage == "first" else self._step()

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
        self.progress.unit = unit = self.progress.unit if self.earlier else float(census.screen_sd[screened].mean())
        self.blocks.rescale(unit)
        start_screens(priors, slope, variance / unit**2, unit, self.own_blocks)
        evidence = Evidence(module)
        for block in self.own_blocks():
            priors.observe_means(block, evidence)
        self.ranks.total(evidence.flat)
        if self.earlier:
            evidence.flat += self.earlier.evidence
            census.hairpin_lines += self.earlier.hairpin_lines
            census.effect_lines += self.earlier.effect_lines
        priors.update(evidence, rounds=3)
        self.progress.stage = "svi"

    def _round(self) -> Figures:
        assert isinstance(self.priors, FixedPriors)
        stage, losses = (
            FirstStage(self.priors, self.own_blocks, self.controls, self.settings),
            self.progress.losses("first"),
        )
        if losses:
            stage.fit_point_terms()
        for sweep in range(ROUND_SWEEPS if losses else FIRST_SWEEPS):
            for index in range(len(self.minibatches)):
                self._svi_step(index, update=sweep > 0 or index == len(self.minibatches) - 1)
        for block in self.own_blocks():
            self.program.guide(block)
        loss = stage.loss()
        fall = (losses[-1] - loss) / abs(losses[-1]) if losses else None
        figures = self.progress.end_epoch(loss, fall)
        if len(losses) >= self.settings.rounds or (fall is not None and fall < STOP_BELOW):
            self.priors.end_first_stage(self.own_blocks())
            self.progress.stage = "svi"
        return figures

    def _step(self) -> Figures | None:
        progress = self.progress
        epoch, index = divmod(progress.step, len(self.minibatches))
        last = index == len(self.minibatches) - 1
        if isinstance(self.priors, LearnedPriors):
            self.priors.set_pace(epoch + 1, len(self.minibatches) if epoch else 1)
        progress.epoch_loss += self._svi_step(index, update=epoch > 0 or last)
        progress.step += 1
        if not last:
            return None
        watched = self._watched()
        change = float((watched - self.watched).norm() / watched.norm())
        figures = progress.end_epoch(progress.epoch_loss, change)
        self.watched, progress.epoch_loss = watched, 0.0
        progress.converged = change < (self.settings.tolerance or TOLERANCES[self.settings.preset])
        if (progress.converged and epoch + 1 >= LEAST_EPOCHS) or epoch + 1 >= self.settings.max_epochs:
            progress.stage = "done"
        return figures

    def _svi_step(self, index: int, *, update: bool) -> float:
        module = self.priors.module
        optimiser = NaturalGradient(module, self.priors, self.held, self.earlier.evidence if self.earlier else 0.0)
        optimiser.paused = not update
        svi = SVI(self.program.model, self.program.guide, optimiser, AnalyticELBO(module, self.priors, self.ranks))
        with _PYRO, pyro.get_param_store().scope():
            return svi.step(self.blocks(self.minibatches[index]), self.held[index])

    def _watched(self) -> Tensor:
        """What the stopping rule looks at."""
        module = self.priors.module
        if isinstance(self.priors, FixedPriors):
            weight = len(module.gene_mean) / module.noise_variance.numel()  # so that noise counts as much as genes
            return torch.cat([module.gene_mean, (weight * module.noise_variance.flatten()).sqrt()])
        # Efficacies and effects trade a common factor, which changes no result.
        return torch.nn.functional.normalize(torch.cat([module.gene_mean, module.gene_spread]), dim=0)
