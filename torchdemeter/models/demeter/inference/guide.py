"""The guide for a line's deviations. It reads the likelihood and the prior from the model's trace, replaces each by
a Gaussian near the current deviations, and solves the ridge regression that results (Khan and Lin 2017).
"""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

import pyro
import torch
from pyro import poutine
from torch import Tensor

from torchdemeter.errors import InputError
from torchdemeter.models.demeter.inference.blocks import Block
from torchdemeter.models.demeter.inference.solver import Prior, Solution, solve
from torchdemeter.models.demeter.model import lines_model
from torchdemeter.models.demeter.module import Demeter2
from torchdemeter.stats.distributions import HeavyTailedNormal, elementwise, gaussian_near
from torchdemeter.stats.narrow import column_sums

LEVERAGE = 0.25  # the share of a value's noise variance by which its fitted mean is uncertain, roughly
NUDGE = 0.01  # of the screens' offsets, in units, to measure how a subclass's mean follows equation 1
_PYRO = ContextVar("lock", default=threading.Lock())  # noqa: B039  (one lock, as its handlers and settings are global)


@contextmanager
def isolated() -> Iterator[None]:
    """Hide what Pyro does inside from other threads and from the caller's handlers."""
    # Validating reads every value, and waits for a GPU.
    with _PYRO.get(), pyro.validation_enabled(False), poutine.block():
        outer = _PYRO.set(threading.Lock())  # work that is started inside takes turns at a lock of its own
        try:
            yield
        finally:
            _PYRO.reset(outer)


@dataclass(frozen=True, eq=False)
class Site:
    """One sample statement of the model. Arrays are [lines, hairpins or effects], in log2 fold changes."""

    distribution: Any
    value: Tensor
    centre: Tensor
    sd: Tensor  # what the model gave the method that made the distribution
    centred: bool  # whether the distribution's centre is what the model gave that method

    @classmethod
    def of(cls, node: Any) -> "Site":
        distribution, mean = elementwise(node["fn"]), node["infer"].get("mean")
        centre = getattr(distribution, "loc", torch.zeros_like(node["infer"]["sd"]) if mean is None else mean)
        return cls(distribution, node["value"], centre, node["infer"]["sd"], mean is not None and _same(centre, mean))


@dataclass(frozen=True, eq=False)
class Sites:
    """The model's trace for a block, at some deviations."""

    deviations: Tensor  # [effects, lines], in the guide's unit
    prior: Site
    likelihoods: list[Site]  # one for each part


@dataclass(frozen=True, eq=False)
class Visit:
    """The Gaussian stand-in for a block, and its solution. Arrays are [hairpins, lines], one for each part."""

    block: Block  # whose values are what equation 1 has to explain
    start: Tensor  # [effects, lines]: the deviations that it began with
    residuals: list[Tensor]  # at those
    log_joint: Tensor | None  # [lines]: the log density of the fold changes and of those deviations, if asked for
    solution: Solution


@dataclass(eq=False)
class LineGuide:
    """`module` has the shared terms of equation 1 and the stored deviations, in multiples of `unit`. `model` has the
    same terms in log2 fold changes, and may be of a subclass."""

    model: Demeter2
    module: Demeter2
    unit: float
    iterations: int

    def __call__(self, block: Block) -> None:
        """Solve for the block's lines, and store their deviations."""
        self.store(block, self.visit(block).solution)

    @contextmanager
    def efficacies_held(self) -> Iterator[None]:
        with self.model.efficacies_held(), self.module.efficacies_held():
            yield

    def sites(self, block: Block, deviations: Tensor, model: Demeter2 | None = None) -> Sites:
        with isolated():
            given = poutine.condition(lines_model, {"deviations": (deviations * self.unit).T})
            nodes = poutine.trace(given).get_trace(model or self.model, block).nodes
        names = ["deviations", *(f"fold_change_{part.batch}" for part in block.parts)]
        if others := [
            name for name, node in nodes.items() if node["type"] == "sample" and name not in ["lines", *names]
        ]:
            raise InputError(f"The model samples {others[0]!r}, which the guide lacks. Make it a torch.nn.Parameter.")
        prior, *likelihoods = (Site.of(nodes[name]) for name in names)
        return Sites(deviations, prior, likelihoods)

    @torch.no_grad()
    def visit(self, block: Block, *, scored: bool = False) -> Visit:
        """Improve on the stored deviations of the block's lines, without storing the result."""
        sites = self.sites(block, self.module.deviations.index_select(0, block.lines).T.contiguous())
        weights, residuals = [], []
        for part, site in zip(block.parts, sites.likelihoods, strict=True):
            precision, residual = (array.T.contiguous() for array in likelihood_near(site))
            weights.append(precision.new_zeros(len(block.lines)).addcmul(part.mask(), precision, value=self.unit**2))
            residuals.append(residual.div_(self.unit))
        log_joint = self._log_joint(block, sites) if scored else None
        if self.model.overrides("forward") or not all(site.centred for site in sites.likelihoods):
            block = self._explained_by_equation(block, sites, weights, residuals)
        start, prior = sites.deviations, self._prior(sites, block, weights)
        usual = isinstance(sites.likelihoods[0].distribution, torch.distributions.Normal | HeavyTailedNormal)
        del sites, site, precision  # several arrays as large as the block
        noise = self.model.noise_variance.median() / self.unit**2  # the module's changes during a step
        solution = solve(self.module, block, start, weights, residuals, prior, noise, self.iterations)
        if not usual:
            solution = replace(solution, efficiency=_efficiency(block, weights, residuals))
        return Visit(block, start, residuals, log_joint, solution)

    @torch.no_grad()
    def equation_block(self, block: Block) -> Block:
        """Return the block less what a subclass adds to equation 1, at the stored deviations."""
        if not self.model.overrides("forward"):
            return block
        parts, deviations = [], self.module.deviations[block.lines]
        for part, site in zip(block.parts, self.sites(block, deviations.T).likelihoods, strict=True):
            added = site.centre / self.unit - self.module(block.lines, part.batch, deviations)
            parts.append(replace(part, values=(part.values - added.T).mul_(part.mask())))
        return replace(block, parts=tuple(parts))

    @torch.no_grad()
    def uses_noise(self, block: Block) -> bool:
        """Whether the likelihood follows the module's noise variance, which cannot be learned otherwise."""
        deviations = self.module.deviations.index_select(0, block.lines).T
        doubled = self.model.with_terms({"noise_variance": 2 * self.model.noise_variance})
        first, second = (self.sites(block, deviations, model).likelihoods[0] for model in (self.model, doubled))
        return not torch.equal(*(site.distribution.log_prob(site.value) for site in (first, second)))

    def store(self, block: Block, solution: Solution) -> None:
        self.module.deviations.index_copy_(0, block.lines, solution.deviations.T.contiguous())

    def residuals(self, visit: Visit) -> list[Tensor]:
        """Return the residuals at the visit's solution. It uses up the visit's own."""
        module, block = self.module, visit.block
        step = (visit.solution.deviations - visit.start).mul_(visit.solution.signal)
        change = module.weighted(block.design) @ step
        return [
            residual.addcmul_(part.narrow(change), module.screen_scale[part.batch, block.lines], value=-1)
            for part, residual in zip(block.parts, visit.residuals, strict=True)
        ]

    @torch.no_grad()
    def posterior(self, block: Block, *, keep: bool) -> tuple[Tensor, Tensor]:
        """Return the mean and SD [lines, effects] of the deviations: those that a fit reported, if they are not to be
        replaced and kept, and otherwise those of the best factorised Gaussian."""
        reported = self.module.effect_sd[block.lines]
        if not keep and reported.all():
            return self.module.deviations[block.lines], reported
        solution = self.visit(block).solution
        if keep:
            self.store(block, solution)
            self.module.effect_sd[block.lines] = 0
        return solution.deviations.T, (solution.curvature + solution.prior_precision(self.module)).rsqrt_().T

    def _log_joint(self, block: Block, sites: Sites) -> Tensor:
        total = column_sums(sites.prior.distribution.log_prob(sites.prior.value).T)
        for part, site in zip(block.parts, sites.likelihoods, strict=True):
            total += site.distribution.log_prob(site.value).T.mul_(part.mask()).sum(0)
        return total + len(sites.deviations) * math.log(self.unit)

    def _prior(self, sites: Sites, block: Block, weights: list[Tensor]) -> Prior | None:
        site = sites.prior
        if isinstance(site.distribution, torch.distributions.Normal):
            if _same(site.distribution.scale, site.sd) and not self.model.overrides("deviation_prior"):
                return None
            return Prior((self.unit / site.distribution.scale.T) ** 2, site.centre.T / self.unit)
        module = self.module
        scales = (module.screen_scale[part.batch, block.lines] ** 2 for part in block.parts)
        weight = block.combine([weight * scale for weight, scale in zip(weights, scales, strict=True)])
        curvature = module.weighted(block.design).squared().transposed() @ weight
        curvature = curvature.mul_((module.signal(block.lines) / self.unit) ** 2).T
        precision = getattr(site.distribution, "scale", site.sd) ** -2
        for _ in range(2):
            variance = (curvature + precision).reciprocal
            precision, residual = gaussian_near(site.distribution, site.value, site.centre, variance)
        return Prior(precision.T * self.unit**2, (site.value - residual).T / self.unit)

    def _explained_by_equation(
        self, block: Block, sites: Sites, weights: list[Tensor], residuals: list[Tensor]
    ) -> Block:
        """Take a subclass's own terms out of the values, and allow for a mean that is not linear in equation 1."""
        nudged = self.model.with_terms({"screen_offset": self.model.screen_offset + NUDGE * self.unit})
        moved, parts = self.sites(block, sites.deviations, nudged).likelihoods, []
        for part, site, after, weight, residual in zip(
            block.parts, sites.likelihoods, moved, weights, residuals, strict=True
        ):
            slope = (after.centre - site.centre).T.div_(NUDGE * self.unit)
            slope = slope.abs().clamp_min_(NUDGE).copysign_(slope)
            weight.mul_(slope).mul_(slope)
            values = self.module(block.lines, part.batch, sites.deviations.T).T.add_(residual.div_(slope))
            parts.append(replace(part, values=values.mul_(part.mask())))
        return replace(block, parts=tuple(parts))


def likelihood_near(site: Site) -> tuple[Tensor, Tensor]:
    """The precision and residual [lines, hairpins] of the Gaussian that stands in for a likelihood."""
    return gaussian_near(site.distribution, site.value, site.centre, lambda: site.sd.square().mul_(LEVERAGE))


def _efficiency(block: Block, weights: list[Tensor], residuals: list[Tensor]) -> Tensor:
    """Weights that fall with the residual overstate what the values say: by (df + 3) / (df + 1) for a Student-t."""
    sums = []
    for part, weight, residual in zip(block.parts, weights, residuals, strict=True):
        score = weight * residual
        sums.append(torch.stack([part.count, score.square().sum(0), weight.sum(0), (score * residual).sum(0)]))
    count, scores, precision, squares = torch.stack(sums).sum(0)
    return (count * scores / (precision * squares)).nan_to_num(1.0).clamp(0.1, 1)


def _same(first: Tensor, second: Tensor) -> bool:
    """Whether one is the other, or a broadcast of it."""
    return first.data_ptr() == second.data_ptr()
