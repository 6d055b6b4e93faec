"""The Pyro model and guide. Both work with any of Pyro's ELBOs and optimisers."""

from dataclasses import dataclass

import pyro
import torch
from pyro.distributions import Normal

from torchdemeter.models.demeter.inference.blocks import Block
from torchdemeter.models.demeter.inference.solver import Solution, solve
from torchdemeter.models.demeter.module import Demeter2


@dataclass(eq=False)
class Program:
    """A line's deviations are its latent variables. The shared terms are the module's parameters."""

    module: Demeter2
    iterations: int = 4  # of conjugate gradients at each visit, from where the last visit ended
    outlier_limit: float | None = None

    def model(self, block: Block) -> None:
        module = pyro.module("demeter2", self.module)
        with self._lines(block):
            deviations = pyro.sample("deviations", _normal(0.0, module.effect_spreads()).to_event(1))
            for part in block.parts:
                noise = _normal(
                    module(block.lines, part.batch, deviations), module.noise(block.lines, part.batch).sqrt_()
                )
                pyro.sample(f"fold_change_{part.batch}", noise.mask(part.observed.T).to_event(1), obs=part.values.T)

    def guide(self, block: Block) -> Solution:
        """The best factorised Gaussian given the shared terms, found by a solver instead of being learned."""
        solution = solve(self.module, block, self.iterations, self.outlier_limit)
        self.module.deviations.index_copy_(0, block.lines, solution.deviations.T)  # where the next visit starts
        sd = (solution.curvature + self.module.effect_spreads()[:, None] ** -2).rsqrt_()
        with self._lines(block):
            pyro.sample("deviations", _normal(solution.deviations.T, sd.T).to_event(1))
        return solution

    def _lines(self, block: Block) -> pyro.plate:
        return pyro.plate("lines", self.module.sizes["lines"], subsample=block.lines, device=block.lines.device)


def _normal(mean: torch.Tensor | float, sd: torch.Tensor) -> Normal:
    return Normal(mean, sd, validate_args=False)  # validating would read every value, and wait for a GPU
