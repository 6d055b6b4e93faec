"""The ELBO and the optimiser that `pyro.infer.SVI` is given: analytic expectations and natural gradients.

In stochastic variational inference (Hoffman et al. 2013), the natural gradient for the shared terms is the
minibatch's sufficient statistics, less the natural parameters that the guide holds for those lines.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

import pyro
import torch
from pyro.infer import ELBO
from pyro.optim import PyroOptim
from torch import Tensor

from torchdemeter.models.demeter.inference.blocks import Block
from torchdemeter.models.demeter.inference.evidence import Evidence
from torchdemeter.models.demeter.inference.guide import LineGuide, Visit
from torchdemeter.models.demeter.inference.own_parameters import OwnParameters
from torchdemeter.models.demeter.inference.ranks import Ranks
from torchdemeter.models.demeter.inference.solver import Marginals, Solution
from torchdemeter.stats.threads import add_to, for_each


class SharedTerms(Protocol):
    """How a preset fits the terms that all lines share."""

    def observe(
        self, block: Block, solution: Solution, residuals: Sequence[Tensor], evidence: Evidence
    ) -> Marginals | None:
        """Add a block's sums to `evidence`, and refit the terms of its own screens. Return any marginals it took."""

    def update(self, evidence: Evidence) -> None:
        """Set the module's shared terms to their posterior, given the evidence of all lines."""

    def log_precision(self, block: Block, solution: Solution, seen: Marginals | None) -> Tensor:
        """[lines]: the log determinant of the guide's precision of each line's deviations."""


class AnalyticELBO(ELBO):
    """The ELBO of a minibatch's lines, with no sampling. Its blocks are visited in turn, to bound the memory.

    The guide holds the model, whose trace it solves for.
    """

    def __init__(self, shared: SharedTerms, own: OwnParameters | None, ranks: Ranks, *, scored: bool = True) -> None:
        """Unless it is `scored`, a step takes its gradients alone, and gives a loss of zero."""
        super().__init__(max_plate_nesting=1)
        self.shared, self.own, self.ranks, self.scored = shared, own, ranks, scored

    def _get_trace(self, model: Callable, guide: Callable, args: Any, kwargs: Any) -> Any:
        raise NotImplementedError("The guide traces the model, one block at a time.")

    @torch.no_grad()
    def loss(self, model: Callable, guide: LineGuide, blocks: Iterable[Block], held: Tensor) -> Tensor:
        losses = (self.block_loss(guide.visit(block, scored=True)) for block in blocks)
        return self.ranks.total(sum(losses, held.new_zeros((), dtype=torch.float64)))

    @torch.no_grad()
    def loss_and_grads(self, model: Callable, guide: LineGuide, blocks: Iterable[Block], held: Tensor) -> Tensor:
        """`held` is the minibatch's part of the natural parameters. Its gradient is the natural one."""
        evidence, loss = Evidence(guide.module), held.new_zeros((), dtype=torch.float64)
        sums = self.own.new_sums() if self.own else loss

        def hear(block: Block) -> None:
            visit = guide.visit(block, scored=self.scored)
            guide.store(block, visit.solution)
            if self.own:
                self.own.observe(guide, block, visit.solution, sums)
            seen = self.shared.observe(visit.block, visit.solution, guide.residuals(visit), evidence)
            if self.scored:
                add_to(loss, self.block_loss(visit, seen))

        with guide.efficacies_held():
            for_each(hear, blocks, held.device)
        if self.own:
            self.own.add_sums(sums)
        pyro.get_param_store().clear()
        natural = pyro.param("evidence", held).unconstrained()
        natural.grad = natural - self.ranks.total(evidence.completed(guide.module))
        return self.ranks.total(loss)

    def block_loss(self, visit: Visit, seen: Marginals | None = None) -> Tensor:
        """Under the Gaussian stand-in, the guide's variance costs the log joint just what it adds to the entropy."""
        assert visit.log_joint is not None
        volume = self.shared.log_precision(visit.block, visit.solution, seen)
        volume -= len(visit.solution.deviations) * math.log(2 * math.pi)
        return (volume / 2 - visit.log_joint).sum()


class NaturalGradient(PyroOptim):
    """Takes a whole natural-gradient step on one minibatch's evidence, and keeps the latest from the others.

    Keeping it removes the noise of subsampling: no step size has to decay, and a minibatched fit ends where a
    full-batch fit does.
    """

    def __init__(self, update: Callable[[], None]) -> None:
        """`update` sets the shared terms from the evidence that is held."""
        super().__init__(torch.optim.SGD, {"lr": 1.0})
        self.update = update

    @torch.no_grad()
    def __call__(self, params: Iterable[Tensor], *args: Any, **kwargs: Any) -> None:
        for natural in params:
            assert natural.grad is not None
            natural -= natural.grad
        self.update()
