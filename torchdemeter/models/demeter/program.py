"""The model and a guide, for a training loop of one's own."""

from itertools import count

import pyro
from pyro import poutine
from pyro.distributions import Delta, Normal, constraints
from pyro.poutine.runtime import get_plates
from torch import Tensor

from torchdemeter.models.demeter.inference.blocks import Block
from torchdemeter.models.demeter.inference.guide import LineGuide
from torchdemeter.models.demeter.model import lines_plate, model
from torchdemeter.models.demeter.module import EFFICACIES, VARIANCES, Demeter2

MARGIN = 0.01  # keeps an efficacy of exactly 0 or 1 inside its prior's support
_NUMBERS = count(1)


class Program:
    """`model` and `guide` for Pyro's `SVI` and `Predictive`. Both take a block from `Blocks`.

    In training mode the guide has a Gaussian for each gene's mean and a point for each other shared term. It solves
    for a factorised Gaussian of a line's deviations, and leaves their means and the learned variances in the module.
    In evaluation mode, which a finished fit's module is in, it gives the reported posterior and changes nothing.
    """

    def __init__(self, module: Demeter2, iterations: int = 4) -> None:
        """`iterations` of conjugate gradients are taken at each visit, from where the last visit ended."""
        self.module, self.iterations = module, iterations
        self.name = f"demeter2_{next(_NUMBERS)}"  # Pyro's store is global, and would hand over another module's values
        self._on_target: Tensor | None = None

    def model(self, block: Block, observed: bool = True) -> None:
        """Without `observed`, and under `Predictive`, the fold changes are drawn."""
        _refuse_vectorising()
        model(self.module, block, observed=observed and poutine.get_mask() is not False)

    def guide(self, block: Block) -> None:
        module = self.module
        _refuse_vectorising()
        for name, parameter in module.named_parameters():
            if parameter.requires_grad:
                pyro.param(f"{self.name}.{name}", parameter)
        terms = {name: term for name, term in module.terms().items() if name not in module.preset.constant}
        if module.training and module.gene_mean.requires_grad and module.off_target.requires_grad:
            terms["off_target"] = self._draw_gene_means(terms.pop("gene_mean"))
        for name, term in terms.items():
            if term.numel():
                pyro.sample(name, self._point(name, term))
        mean, sd = LineGuide(module, module, 1.0, self.iterations).posterior(block, keep=module.training)
        with lines_plate(module, block):
            pyro.sample("deviations", Normal(mean, sd, validate_args=False).to_event(1))

    def _draw_gene_means(self, mean: Tensor) -> Tensor:
        """Return the off-target effects that go with the draw.

        The data fix a hairpin's total mean far more tightly than its split between gene and off-target effect. So the
        off-target effect gives way to the draw, and to the optimiser's last step in the genes and their efficacies.
        """
        module, on_target = self.module, self.module.hairpin_means()[0].detach()
        if self._on_target is not None:
            module.off_target.data -= on_target - self._on_target
        self._on_target = on_target
        sd = pyro.param(f"{self.name}.gene_mean_sd", module.gene_spread.clone, constraint=constraints.positive)
        drawn = module.with_terms({"gene_mean": pyro.sample("gene_mean", Normal(mean, sd).to_event(1))})
        return module.off_target + on_target - drawn.hairpin_means()[0]

    def _point(self, name: str, value: Tensor) -> Delta:
        module, log_density = self.module, value.new_zeros(())
        if name in EFFICACIES:
            value = MARGIN + (1 - 2 * MARGIN) * value
            if name not in module.preset.flat:  # take the mode of the logit: that of the efficacy is mostly 0 or 1
                log_density = -(value * (1 - value)).log().sum()
        elif name in ("screen_signal", "screen_scale") and module.training and value.requires_grad:
            # The effects' priors would reward an endless growth of what multiplies them, so the mean stays at 1.
            value.data.sub_(value.data.mean() - 1)
            value = value - (value.mean() - 1)
        elif name in VARIANCES and module.training:
            buffer, value = value, pyro.param(f"{self.name}.{name}", value.clone, constraint=constraints.positive)
            buffer.copy_(value.detach())
        return Delta(value, log_density, event_dim=value.ndim)


def _refuse_vectorising() -> None:
    if get_plates():
        raise NotImplementedError("DEMETER2 draws one sample at a time. Leave parallel and vectorize_particles off.")
