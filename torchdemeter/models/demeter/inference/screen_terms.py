"""Sums for the regression of a screen on its hairpins' means, with its line's deviations set to zero."""

import torch
from torch import Tensor

from torchdemeter.models.demeter.inference.blocks import Part
from torchdemeter.models.demeter.module import Demeter2

SLOPE_FLOOR = 0.01  # of a screen's scale or signal: a negative one would flip the line's effects


def regression_sums(module: Demeter2, part: Part, weight: Tensor, means: Tensor) -> Tensor:
    """[lines, 3, 4]: weighted sums over hairpins of (1, on-target mean, off-target mean) times the same three,
    and times the value less its hairpin offset. `means` is [2, hairpins]."""
    terms = (
        module.design(part.batch).of_hairpins(torch.ones_like(means[0]), *means, module.hairpin_offset[part.batch]).T
    )
    sums = ((terms[:3, None] * terms).flatten(0, 1) @ weight).view(3, 4, -1)
    sums[:, 3] = terms[:3] @ (weight * part.values) - sums[:, 3]
    return sums.permute(2, 0, 1).double()


def line_sums(sums: Tensor, regressor: Tensor, known: Tensor) -> Tensor:
    """[5, lines]: the sums of 1, x, x^2, y and x y.

    x mixes the on-target and off-target means with the weights `regressor` [2, lines]. y is the value less another
    such mix, `known`.
    """
    zero = torch.zeros_like(known[:1])
    x, y = torch.cat([zero, regressor]).T.double(), torch.cat([zero, -known, zero + 1]).T.double()
    with_x, with_y = (sums[:, :, :3] * x[:, None]).sum(2), (sums * y[:, None]).sum(2)
    return torch.stack([sums[:, 0, 0], with_x[:, 0], (with_x * x).sum(1), with_y[:, 0], (with_y * x).sum(1)])
