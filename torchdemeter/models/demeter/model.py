"""DEMETER2 as a Pyro model: every term, with its prior and its support. docs/demeter2.md has the equations."""

import pyro
from pyro.distributions import Independent, LogNormal, MaskedDistribution, TorchDistribution
from torch import Tensor

from torchdemeter.models.demeter.inference.blocks import Block
from torchdemeter.models.demeter.module import Demeter2
from torchdemeter.stats.distributions import beta_mixture, elementwise, normal_mixture

SPREAD_RISE = 2.0  # a gene whose mean is as large as its prior's SD varies this much more between lines


def model(module: Demeter2, block: Block, *, observed: bool = True) -> None:
    """Draw the shared terms, and then the block's lines. Without `observed`, the fold changes are drawn too."""
    lines_model(module.with_terms(shared_model(module)), block, observed=observed)


def shared_model(module: Demeter2) -> dict[str, Tensor]:
    """The terms that all lines share. `module.priors` holds each prior's weights, means and SDs."""
    priors, terms = module.priors, {}

    def draw(name: str, prior: TorchDistribution) -> None:
        shape = getattr(module, name).shape
        if shape.numel() and name not in module.preset.constant:
            prior = prior.expand(shape).mask(name not in module.preset.flat).to_event()
            terms[name] = pyro.sample(name, prior).reshape(shape)  # Predictive adds an axis

    def log_normal(name: str, factor: Tensor | None = None) -> TorchDistribution:
        _, mean, sd = priors[name][:, 0]
        return LogNormal(mean if factor is None else mean + factor.log(), sd)

    # Each gene, seed and further effect has a mean over the lines, and a spread between them.
    draw("gene_mean", normal_mixture(priors["gene_mean"]))
    draw("seed_mean", normal_mixture(priors["seed_mean"]))
    draw("further_mean", normal_mixture(priors["further_mean"]))
    size = terms["gene_mean"].abs() / normal_mixture(priors["gene_mean"]).stddev
    draw("gene_spread", log_normal("gene_spread", 1 + (SPREAD_RISE - 1) * size))
    draw("seed_spread", log_normal("seed_spread"))
    draw("further_spread", log_normal("further_spread"))

    # Each hairpin.
    draw("gene_efficacy", beta_mixture(priors["gene_efficacy"]))
    draw("seed_efficacy", beta_mixture(priors["seed_efficacy"]))
    draw("off_target", normal_mixture(priors["off_target"]))
    draw("hairpin_offset", normal_mixture(priors["hairpin_offset"]))
    draw("hairpin_noise", log_normal("hairpin_noise"))

    # Each line, and each of its screens.
    draw("screen_signal", normal_mixture(priors["screen_signal"]))
    draw("screen_scale", normal_mixture(priors["screen_scale"]))
    draw("screen_offset", normal_mixture(priors["screen_offset"]))
    draw("noise_variance", log_normal("noise_variance"))
    return terms


def lines_model(module: Demeter2, block: Block, *, observed: bool = True) -> None:
    """The block's lines, given the module's shared terms. Sites are [lines, effects] and [lines, hairpins]."""
    with lines_plate(module, block):
        spread = module.effect_spreads()
        prior = elementwise(module.deviation_prior(spread))
        deviations = pyro.sample("deviations", Independent(prior.expand(spread.shape), 1), infer={"sd": spread})
        for part in block.parts:
            mean, sd = module(block.lines, part.batch, deviations), module.noise(block.lines, part.batch).sqrt()
            pyro.sample(
                f"fold_change_{part.batch}",
                Independent(MaskedDistribution(elementwise(module.likelihood(mean, sd)), part.observed.T), 1),
                obs=block.fold_changes(part) if observed else None,
                infer={"mean": mean, "sd": sd},
            )


def lines_plate(module: Demeter2, block: Block) -> pyro.plate:
    return pyro.plate("lines", module.sizes["lines"], subsample=block.lines, dim=-1, device=block.lines.device)
