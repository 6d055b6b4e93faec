"""A fit in progress: its state, and the steps that advance it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyro
import torch
from pyro.infer import SVI
from torch import Tensor

from torchdemeter.assays.screens.batches import Screens
from torchdemeter.errors import InputError
from torchdemeter.library.controls import Controls
from torchdemeter.models.demeter.inference.blocks import Block, Blocks
from torchdemeter.models.demeter.inference.census import Census
from torchdemeter.models.demeter.inference.evidence import Evidence, evidence_length
from torchdemeter.models.demeter.inference.guide import LineGuide, isolated
from torchdemeter.models.demeter.inference.methods import START_ROUNDS, Fixed, Given, Learned, Method
from torchdemeter.models.demeter.inference.own_parameters import OwnParameters
from torchdemeter.models.demeter.inference.ranks import Ranks
from torchdemeter.models.demeter.inference.svi import AnalyticELBO, NaturalGradient
from torchdemeter.models.demeter.model import lines_model
from torchdemeter.models.demeter.module import TERMS, Demeter2
from torchdemeter.models.demeter.presets import Settings, model_preset
from torchdemeter.stats.terms import Terms
from torchdemeter.stats.threads import for_each

LEAST_EPOCHS = 5  # the priors go on improving for a while after the effects seem still
MOST_MINIBATCHES = 32
MOST_PARAMETER_EPOCHS = 20
GIVEN_ITERATIONS = 30  # of conjugate gradients, for lines that are visited once
NOISES = ("noise_variance", "hairpin_noise")
Figures = dict[str, Any]


@dataclass
class Progress:
    """The part of the state that is not tensors."""

    stage: str = "start"  # then "first" under the paper preset or "parameters" for a subclass's, "svi" and "done"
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
    """Fits `model`, which stays in log2 fold changes. The steps work on `module`, which has the terms of equation 1
    in multiples of `progress.unit`, and `publish` copies them over."""

    blocks: Blocks
    census: Census
    held: Tensor
    watched: Tensor

    def __init__(
        self,
        screens: Screens,
        controls: Controls | None,
        settings: Settings,
        device: torch.device,
        model: Demeter2 | None = None,
        *,
        trained: bool = False,
    ) -> None:
        """A `model` that is already `trained` is left as it is."""
        lines, self.ranks = len(screens.lines), Ranks() if trained else Ranks.current()
        if self.ranks.size > lines:
            raise InputError(f"{self.ranks.size} ranks cannot share {lines} cell lines. Start at most {lines}.")
        if model is None:
            batches = {batch.name: batch.hairpins for batch in screens.batches}
            model = Demeter2.from_library(screens.library, screens.lines, batches)
        if not trained:
            model.to(device, torch.float32).eval()
            model.start(model_preset(settings.preset, precisions=settings.precisions, without=model.preset.without), 1)
        size = settings.batch_size or max(32, math.ceil(lines / 2))
        count = min(math.ceil(lines / size), MOST_MINIBATCHES)
        super().__init__(model.sizes | {"minibatches": count}, device)
        self.trained = trained
        self.screens, self.controls, self.settings, self.progress = screens, controls, settings, Progress()
        order = np.random.default_rng(settings.seed).permutation(lines)
        self.minibatches = [self.ranks.own(members) for members in np.array_split(order, count)]
        self.guide = LineGuide(model, model.plain(), 1.0, GIVEN_ITERATIONS if trained else model.preset.iterations)
        self._begin()
        self.own = OwnParameters(model, self.ranks) if model.own_parameters() and not trained else None
        self.earlier: Earlier | None = None
        self.sizes |= {"evidence": evidence_length(model.sizes), "watched": len(self.method.watched())}
        self.declare("held", "minibatches evidence")
        self.declare("watched", "watched")

    @property
    def model(self) -> Demeter2:
        return self.guide.model

    @property
    def module(self) -> Demeter2:
        return self.guide.module

    def by_line(self) -> dict[str, Tensor]:
        """The state that is [lines, effects], of which a rank holds only its own rows."""
        return {"deviations": self.module.deviations, **self.method.by_line()}

    def own_blocks(self) -> Iterator[Block]:
        for lines in self.minibatches:
            yield from self.blocks(lines)

    def each_equation_block(self, work: Callable[[Block], object]) -> None:
        """Do `work` on this rank's blocks, side by side, less what a subclass adds to equation 1."""
        self.publish()
        for_each(work, map(self.guide.equation_block, self.own_blocks()), self.blocks.device)

    def set_unit(self, unit: float) -> None:
        self.progress.unit = self.guide.unit = unit
        self.blocks.rescale(unit)
        if self.model.preset.learned:
            self.model.set_priors(self.model.preset.priors, unit)

    @torch.no_grad()
    def publish(self, *, deviations: bool = False) -> None:
        """Give the model the newest shared terms, and if asked this rank's deviations."""
        if self.trained:
            return
        for name, term in self.module.terms().items():
            torch.mul(term, self.progress.unit ** TERMS[name].power, out=getattr(self.model, name).data)
        if self.own:
            self.own.publish()
        for block in self.own_blocks() if deviations else ():
            self.model.deviations[block.lines] = self.module.deviations[block.lines] * self.progress.unit

    @torch.no_grad()
    def advance(self) -> Figures | None:
        """Take one step, and return the figures of an epoch that it ends. The state can be saved between any two."""
        if self.progress.stage != "start":
            return self.method.first_stage_round() if self.progress.stage == "first" else self._step()
        self.progress.stage = self.method.start(*self.census.take(self.module, self.each_equation_block, self.ranks))
        if self.own and not self.progress.epochs:
            self.publish()
            self.own.start(self.guide, self.own_blocks())
        return None

    def elbo(self, *, scored: bool = True) -> AnalyticELBO:
        return AnalyticELBO(self.method, self.own, self.ranks, scored=scored)

    def svi_step(self, index: int, *, update: bool, scored: bool = True) -> float:
        """Visit one minibatch. The shared terms wait for an `update` until every minibatch has been heard once."""
        self.publish()
        if self.own and index == 0:
            self.own.forget_sums()
        optimiser = NaturalGradient(self._update if update else lambda: None)
        svi = SVI(partial(lines_model, self.model), self.guide, optimiser, self.elbo(scored=scored))
        fixed = {} if self._learns_noise else {name: getattr(self.module, name).clone() for name in NOISES}
        with isolated(), pyro.get_param_store().scope():
            loss = svi.step(self.blocks(self.minibatches[index]), self.held[index])
        for name, noise in fixed.items():
            setattr(self.module, name, noise)
        return loss

    def relearn(self) -> None:
        """Fit anew, to the evidence that is held, the priors that a checkpoint of format 1 lacks."""
        epoch = self.progress.step // len(self.minibatches)
        self.method.pace(max(epoch - 1, 0), ends_epoch=True)
        if not (epoch and self.model.preset.learned):
            return
        for _ in range(self.priors.genes.rounds(START_ROUNDS) + 1):
            self._update()
        if self.progress.stage != "done":  # spreads that the old priors inflated would confirm themselves
            self.module.gene_spread.fill_(self.model.preset.starts["gene_spread"])

    def step_own_parameters(self) -> None:
        if self.own:
            self.publish()
            self.own.step(self.guide, self.own_blocks())

    def own_settled(self) -> bool:
        return self.own is None or self.own.settled

    @cached_property
    def _learns_noise(self) -> bool:
        changed = self.model.overrides("likelihood") or self.model.overrides("noise")
        return not changed or self.guide.uses_noise(next(self.own_blocks()))

    def _update(self) -> None:
        self.method.update(Evidence(self.module, self.held.sum(0).add_(self.earlier.evidence if self.earlier else 0)))

    def _step(self) -> Figures | None:
        progress = self.progress
        epoch, index = divmod(progress.step, len(self.minibatches))
        last = index == len(self.minibatches) - 1
        self.method.pace(epoch, ends_epoch=last)
        progress.epoch_loss += self.svi_step(index, update=epoch > 0 or last)
        progress.step += 1
        if not last:
            return None
        watched = self.method.watched()
        change = float((watched - self.watched).norm() / watched.norm())
        figures = progress.end_epoch(progress.epoch_loss + self.method.shared_loss(), change)
        self.watched, progress.epoch_loss = watched, 0.0
        progress.converged = change < (self.settings.tolerance or self.model.preset.tolerance) and self.own_settled()
        spent = epoch + 1 >= self.settings.max_epochs
        if progress.stage == "svi" and (spent or (progress.converged and epoch + 1 >= LEAST_EPOCHS)):
            progress.stage = "done"
            return figures
        self.step_own_parameters()
        if progress.stage == "parameters" and (spent or self.own_settled() or epoch + 1 >= MOST_PARAMETER_EPOCHS):
            # The priors have learned the errors of the parameters' early values, so all else starts again.
            self._begin()
            self.set_unit(1.0)
            self.held.zero_()
            self.watched.zero_()
            progress.stage, progress.step = "start", 0
        return figures

    def _begin(self) -> None:
        self.blocks = Blocks(self.screens, self.module)
        vars(self)["census"] = Census(self.module)  # saved as a part of the priors
        self.method: Method = (Given if self.trained else Learned if self.model.preset.learned else Fixed)(self)
        self.priors: Any = getattr(self.method, "priors", None)
        self.mixture = self.method.mixture
