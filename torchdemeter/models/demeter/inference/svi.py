"""The ELBO and the optimiser that `pyro.infer.SVI` is given: analytic expectations and natural gradients.

In stochastic variational inference (Hoffman et al. 2013), the natural gradient for the shared terms is the
minibatch's sufficient statistics, less the natural parameters that the guide holds for those lines.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

import pyro
import torch
from pyro import poutine
from pyro.infer import ELBO
from pyro.optim import PyroOptim
from pyro.poutine.messenger import Messenger
from torch import Tensor
from torch.distributions import kl_divergence

from torchdemeter.models.demeter.inference.blocks import Block
from torchdemeter.models.demeter.inference.evidence import Evidence
from torchdemeter.models.demeter.inference.ranks import Ranks
from torchdemeter.models.demeter.inference.solver import Solution
from torchdemeter.models.demeter.module import Demeter2


class Priors(Protocol):
    """The part of a fit that a preset chooses."""

    def observe(self, block: Block, solution: Solution, residuals: Sequence[Tensor], evidence: Evidence) -> None:
        """Add a block's sums to `evidence`, and refit the terms of its own screens."""

    def update(self, evidence: Evidence) -> None:
        """Set the module's shared terms to their posterior, given the evidence of all lines."""


class AnalyticELBO(ELBO):
    """The ELBO of a minibatch's lines, in closed form. Its blocks are visited in turn, to bound the memory."""

    def __init__(self, module: Demeter2, priors: Priors, ranks: Ranks) -> None:
        super().__init__(max_plate_nesting=1)
        self.module, self.priors, self.ranks = module, priors, ranks

    def _get_trace(self, model: Callable, guide: Callable, args: Any, kwargs: Any) -> tuple[Any, Any]:
        with poutine.block():
            guide_trace = poutine.trace(_AtMean()(guide)).get_trace(*args, **kwargs)
            return poutine.trace(poutine.replay(model, trace=guide_trace)).get_trace(*args, **kwargs), guide_trace

    @torch.no_grad()
    def loss(self, model: Callable, guide: Callable, blocks: Iterable[Block], held: Tensor) -> Tensor:
        return self._visit(model, guide, blocks, None)

    @torch.no_grad()
    def loss_and_grads(self, model: Callable, guide: Callable, blocks: Iterable[Block], held: Tensor) -> Tensor:
        """`held` is the minibatch's part of the natural parameters. Its gradient is the natural one."""
        evidence = Evidence(self.module)
        loss = self._visit(model, guide, blocks, evidence)
        pyro.get_param_store().clear()
        natural = pyro.param("evidence", held).unconstrained()
        natural.grad = natural - self.ranks.total(evidence.flat)
        return loss

    def _visit(self, model: Callable, guide: Callable, blocks: Iterable[Block], evidence: Evidence | None) -> Tensor:
        loss = self.module.off_target.new_zeros((), dtype=torch.float64)  # float32 moves in steps of 4 near 5e7
        for block in blocks:
            model_sites, guide_sites = (trace.nodes for trace in self._get_trace(model, guide, (block,), {}))
            solution, posterior = guide_sites["_RETURN"]["value"], guide_sites["deviations"]["fn"].base_dist
            by_line = kl_divergence(posterior, model_sites["deviations"]["fn"].base_dist).T.sum(0).double()
            by_line += (posterior.scale.T.square() * solution.curvature).sum(0) / 2
            residuals = []
            for part, weight in zip(block.parts, solution.noise_weights, strict=True):
                site = model_sites[f"fold_change_{part.batch}"]
                residuals.append(site["value"].T - site["fn"].base_dist.base_dist.loc.T)
                log_weight = torch.xlogy(part.mask(), weight / (2 * math.pi))
                by_line += residuals[-1].square().mul_(weight).sub_(log_weight).sum(0) / 2
            loss += by_line.sum()
            if evidence is not None:
                self.priors.observe(block, solution, residuals, evidence)
        return self.ranks.total(loss)


class NaturalGradient(PyroOptim):
    """Takes a whole natural-gradient step on one minibatch's evidence, and keeps the latest from the others.

    Keeping it removes the noise of subsampling: no step size has to decay, and a minibatched fit ends where a
    full-batch fit does.
    """

    def __init__(self, module: Demeter2, priors: Priors, held: Tensor, earlier: Tensor | float = 0.0) -> None:
        super().__init__(torch.optim.SGD, {"lr": 1.0})
        self.module, self.priors, self.held, self.earlier = module, priors, held, earlier
        self.paused = False  # until every minibatch has been heard once

    @torch.no_grad()
    def __call__(self, params: Iterable[Tensor], *args: Any, **kwargs: Any) -> None:
        for natural in params:
            assert natural.grad is not None
            natural -= natural.grad
        if not self.paused:
            self.priors.update(Evidence(self.module, self.held.sum(0).add_(self.earlier)))


class _AtMean(Messenger):
    """Runs a guide at its mean. The ELBO adds the terms for its variance."""

    def _pyro_sample(self, message: Any) -> None:
        if message["value"] is None:
            message["value"] = message["fn"].mean
