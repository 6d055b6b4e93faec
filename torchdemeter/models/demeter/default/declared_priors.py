"""The priors that a default fit has learned, in the form in which `model.py` declares them."""

import torch
from torch import Tensor

from torchdemeter.models.demeter.default.learned_priors import LearnedPriors
from torchdemeter.models.genes.efficacy import EfficacyPrior


def as_mixtures(priors: LearnedPriors) -> dict[str, Tensor]:
    """The weights, means and SDs [3, components] of each. A component on a grid is given by its mean and SD.

    The coefficients of a sequence's words are summed into the terms that they explain: a seed's mean, and the part of
    a hairpin's off-target effect that is not chance.
    """
    module, genes, screened = priors.module, priors.genes, priors.census.screened
    effects, chance = genes.effects, genes.chance
    mean, square = (effects.basis @ effects.levels**power for power in (1, 2))
    seed_mean, seed_variance = priors.seed_effects()
    rest = genes.zero + genes.composition_effect + module.seed_efficacy * genes.seed_effect - module.hairpin_means()[1]
    rest += module.design().further @ module.effect_means()
    centres = chance.means - chance.mean() + rest.mean()
    found = {
        "gene_mean": torch.stack([effects.weights, mean, (square - mean**2).sqrt()]),
        "gene_efficacy": _classes(genes.efficacies),
        "seed_efficacy": _classes(priors.seed_classes),
        "off_target": torch.stack([chance.weights, centres, (chance.sds**2 + rest.var(correction=0)).sqrt()]),
        "hairpin_offset": _normal(0 * priors.batch_variance, priors.batch_variance),
    }
    if genes.seeds:
        found["seed_mean"] = _normal(seed_mean.new_zeros(()), (seed_mean**2 + seed_variance).mean())
    shares = screened.sum(1) / screened.sum()
    offset, offset_variance, scale, scale_variance, _ = priors.screens.batch_priors.T
    found["screen_offset"] = torch.stack([shares, offset, offset_variance.sqrt()])
    found["screen_scale"] = torch.stack([shares, scale, scale_variance.sqrt()])
    return found


def _classes(prior: EfficacyPrior) -> Tensor:
    return torch.cat([prior.shares, prior.means, prior.variances.sqrt()], dim=1).T


def _normal(mean: Tensor, variance: Tensor) -> Tensor:
    return torch.stack([torch.ones_like(mean), mean, variance.sqrt()])[:, None]
