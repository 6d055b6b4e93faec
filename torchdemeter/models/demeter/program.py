"""The model and a guide, for a training loop of one's own."""

from itertools import count

import pyro
import torch
from pyro import poutine
from pyro.distributions import Delta, Normal, constraints
from torch import Tensor

from torchdemeter.models.demeter.inference.blocks import Block
from torchdemeter.models.demeter.inference.guide import LineGuide
from torchdemeter.models.demeter.model import lines_plate, model
from torchdemeter.models.demeter.module import EFFICACIES, VARIANCES, Demeter2

MARGIN = 1e-4  # keeps an efficacy of exactly 0 or 1 inside its prior's support
_NUMBERS = count(1)


class Program:
    """`model` and `guide` for Pyro's `SVI` and `Predictive`. Both take a block from `Blocks`.

    The guide is a point at each shared term, and a factorised Gaussian for a line's deviations. In training mode it
    solves for those, and leaves them and the learned variances in the module. In evaluation mode, which a finished
    fit's module is in, it gives the reported posterior and changes nothing.
    """

    def __init__(self, module: Demeter2, iterations: int = 4) -> None:
        """`iterations` of conjugate gradients are taken at each visit, from where the last visit ended."""
        self.module, self.iterations = module, iterations
        self.name = f"demeter2_{next(_NUMBERS)}"  # Pyro's store is global, and would hand over another module's values

    def model(self, block: Block, observed: bool = True) -> None:
        """Without `observed`, and under `Predictive`, the fold changes are drawn."""
        model(self.module, block, observed=observed and poutine.get_mask() is not False)

    def guide(self, block: Block) -> None:
        module = self.module
        for name, parameter in module.named_parameters():
            if parameter.requires_grad:
                pyro.param(f"{self.name}.{name}", parameter)
        for name, value in module.terms().items():
            if name not in module.preset.constant and value.numel():
                pyro.sample(name, Delta(self._point(name, value), event_dim=value.ndim))
        mean, sd = LineGuide(module, module, 1.0, self.iterations).posterior(block, keep=module.training)
        with lines_plate(module, block):
            pyro.sample("deviations", Normal(mean, sd, validate_args=False).to_event(1))

    def _point(self, name: str, value: Tensor) -> Tensor:
        if name in EFFICACIES:
            return MARGIN + (1 - 2 * MARGIN) * value
        if name not in VARIANCES or not self.module.training:
            return value
        learned = pyro.param(f"{self.name}.{name}", value.clone, constraint=constraints.positive)
        with torch.no_grad():
            value.copy_(learned)
        return learned
