"""The parameters that a subclass adds. Autograd gives their gradient, and a Pyro optimiser steps once an epoch.

The terms of equation 1 are refitted after each step, and would take up most of it: a covariate's mean in a screen
goes into that screen's offset, and its mean in a hairpin into that hairpin's off-target effect. So the gradient is
taken with both means out of the residuals, and what the hairpins' means say comes through the off-target effects.
"""

from collections.abc import Iterable

import pyro
import torch
from torch import Tensor

from torchdemeter.models.demeter.inference.blocks import Block
from torchdemeter.models.demeter.inference.guide import LEVERAGE, LineGuide, Site, isolated, likelihood_near
from torchdemeter.models.demeter.inference.ranks import Ranks
from torchdemeter.models.demeter.inference.solver import Solution, marginals
from torchdemeter.models.demeter.module import Demeter2
from torchdemeter.stats.narrow import row_sums
from torchdemeter.stats.terms import Terms
from torchdemeter.stats.threads import add_to

FIRST_MOVE = 0.15  # of the predictions by a parameter's first step, in units of the typical screen's SD
PROBE = 1e-3
SETTLED = 0.1  # the share of their first length at which the steps are short enough to stop


class OwnParameters(Terms):
    """Rprop needs no learning rate: each step follows the gradient's sign, and shortens when that turns."""

    values: Tensor
    gradient: Tensor
    last_gradient: Tensor
    step_size: Tensor
    first_step_size: Tensor
    hairpin_scores: Tensor

    def __init__(self, model: Demeter2, ranks: Ranks) -> None:
        self.own = list(model.own_parameters().values())
        values = torch.nn.utils.parameters_to_vector(self.own).detach().float()
        super().__init__({"hairpins": model.sizes["hairpins"], "parameters": len(values)}, values.device)
        self.ranks = ranks
        self.declare("values", "parameters", values)
        for name in ("gradient", "last_gradient", "step_size", "first_step_size"):
            self.declare(name, "parameters")
        self.declare("hairpin_scores", "2 hairpins")  # the sum of each one's scores in this epoch, and their number

    @property
    def settled(self) -> bool:
        moved = self.step_size != self.first_step_size
        if not moved.any():
            return not self.last_gradient.any()
        return bool((self.step_size / self.first_step_size)[moved].clamp_max(1).mean() < SETTLED)

    def publish(self) -> None:
        for parameter, value in zip(self.own, self._split(self.values), strict=True):
            parameter.data.copy_(value.view_as(parameter))

    def start(self, guide: LineGuide, blocks: Iterable[Block]) -> None:
        """Size each parameter's first step by how far it moves the predictions."""
        squares = self.values.new_zeros(2, len(self.own))
        generator = torch.Generator().manual_seed(0)
        signs = [2.0 * torch.randint(2, own.shape, generator=generator, device="cpu") - 1 for own in self.own]
        for block in blocks:
            before = [site.centre for site in self._stored_sites(guide, block)]
            for index, (parameter, sign) in enumerate(zip(self.own, signs, strict=True)):
                parameter.data += PROBE * sign.to(parameter)
                for site, centre in zip(self._stored_sites(guide, block), before, strict=True):
                    squares[0, index] += (site.centre - centre).square().sum()
                    squares[1, index] += centre.numel()
                self.publish()
        total, count = self.ranks.total(squares)
        sizes = (FIRST_MOVE * guide.unit * PROBE * (count / total).sqrt()).where(total > 0, FIRST_MOVE)
        for first, size in zip(self._split(self.first_step_size), sizes, strict=True):
            first += size
        self.step_size.copy_(self.first_step_size)

    def forget_sums(self) -> None:
        self.gradient.zero_()
        self.hairpin_scores.zero_()

    def new_sums(self) -> Tensor:
        return self.values.new_zeros(len(self.values) + self.hairpin_scores.numel())

    def add_sums(self, sums: Tensor) -> None:
        gradient, scores = self.ranks.total(sums).split([len(self.values), self.hairpin_scores.numel()])
        self.gradient += gradient
        self.hairpin_scores += scores.view(2, -1)

    def observe(self, guide: LineGuide, block: Block, solution: Solution, sums: Tensor) -> None:
        """Add the block's gradient of the loss, and its hairpins' scores, to `sums`."""
        model, by_hairpin = guide.model, sums[len(self.values) :].view(2, -1)
        with torch.enable_grad():
            sites, gains = guide.sites(block, solution.deviations, _held(model)), []
        for part, site in zip(block.parts, sites.likelihoods, strict=True):
            mask, (precision, residual) = part.mask(), likelihood_near(site)
            score = (precision * residual).T.mul_(mask)
            score.addcmul_(mask, score.sum(0) / mask.sum(0), value=-1)
            add_to(by_hairpin, [row_sums(score), row_sums(mask)], part.hairpins)
            with torch.enable_grad():
                gains.append((site.centre.T * score).sum())
                if model.overrides("likelihood") or model.overrides("noise"):
                    at = site.centre + _reach(site, LEVERAGE * site.sd**2)
                    gains.append((site.distribution.log_prob(at).T * mask).sum())
        if model.overrides("deviation_prior"):
            information = marginals(guide.module, block, solution).information
            site, variance = sites.prior, guide.unit**2 / (information + solution.prior_precision(guide.module))
            with torch.enable_grad():
                at = site.centre.detach() + _reach(site, variance.T)
                gains.append((site.distribution.log_prob(at).T * solution.curvature.sign()).sum())
        add_to(sums[: len(self.values)], -self._gradient(gains))

    def step(self, guide: LineGuide, blocks: Iterable[Block]) -> None:
        """After an epoch, when the model has the newest shared terms."""
        model, (score, count) = guide.model, self.hairpin_scores
        if model.overrides("forward"):
            measured = count.sign()
            off_target = (model.off_target - model.off_target @ measured / measured.sum()) * measured
            pull = off_target * measured.sum() / off_target.square().sum().clamp_min(1e-12)
            shift, through_means = (pull - score) / count.clamp_min(1), torch.zeros_like(self.gradient)
            for block in blocks:
                with torch.enable_grad():
                    sites = zip(block.parts, self._stored_sites(guide, block), strict=True)
                    gains = [shift[part.hairpins] @ row_sums(site.centre.T * part.mask()) for part, site in sites]
                through_means -= self._gradient(gains)
            self.gradient += self.ranks.total(through_means)
        values = self.values.detach().requires_grad_()
        with isolated():
            optimiser = pyro.optim.Rprop({"step_sizes": (0.0, float(10 * self.first_step_size.max()))})
            values.grad = torch.zeros_like(values)
            optimiser([values])  # moves nothing, and makes the state that is replaced here
            optimiser.optim_objs[values].state[values].update(prev=self.last_gradient, step_size=self.step_size)
            turned, values.grad = self.gradient * self.last_gradient < 0, self.gradient.clone()
            optimiser([values])
            # Where the sign has turned, Rprop only shortens its step. Taking that step now spares an epoch.
            values.grad = self.gradient * turned
            optimiser([values])
        self.last_gradient.copy_(self.gradient)

    def _stored_sites(self, guide: LineGuide, block: Block) -> list[Site]:
        deviations = guide.module.deviations.index_select(0, block.lines).T
        return guide.sites(block, deviations, _held(guide.model)).likelihoods

    @torch.enable_grad()
    def _gradient(self, gains: list[Tensor]) -> Tensor:
        gain = torch.stack(gains).sum()
        if not gain.requires_grad:
            return torch.zeros_like(self.values)
        found = torch.autograd.grad(gain, self.own, materialize_grads=True)
        return torch.cat([gradient.flatten().float() for gradient in found])

    def _split(self, flat: Tensor) -> tuple[Tensor, ...]:
        return flat.split([parameter.numel() for parameter in self.own])


def _held(model: Demeter2) -> Demeter2:
    return model.with_terms({name: term.detach() for name, term in model.terms().items()})


@torch.no_grad()
def _reach(site: Site, variance: Tensor) -> Tensor:
    """The signed root mean square of a site's distance from its centre."""
    distance = site.value - site.centre
    return (distance.square() + variance).sqrt_().copysign_(distance)
