"""Each hairpin's factor on its screens' noise.

An off-target effect differs between lines as a gene's does, in proportion to its size. Were that not counted as the
hairpin's own noise, its gene would be made to explain it, and be called in the lines where it is deepest. So the
noise rises with the hairpin's depth, whatever is thought to cause that: a gene's part in it would confirm itself.
"""

import torch
from torch import Tensor

from torchdemeter.stats.terms import Terms
from torchdemeter.stats.variances import shrink_variances

RISE, RISE_SD = 0.5, 0.5  # of the factor, for each squared unit of depth, before any data


class HairpinNoise(Terms):
    rise: Tensor
    expected: Tensor
    depth: Tensor

    def __init__(self, hairpins: int, device: torch.device) -> None:
        super().__init__({"hairpins": hairpins}, device)
        self.declare("rise", "", RISE)
        self.declare("expected", "hairpins", 1.0)  # the factor that its depth leads one to expect
        self.declare("depth", "hairpins")  # of its mean below a harmless hairpin's, one SD of chance above zero

    def factors(self, squares: Tensor, degrees: Tensor, current: Tensor) -> Tensor:
        """From each hairpin's squared residuals over its screens' noise, and their degrees of freedom."""
        information = (degrees / 2 / current**2).where(degrees > 0.05, 0.0)
        estimate, size = squares / degrees.clamp_min(1e-6), self.depth**2
        # A regression on 1 and size, in which no hairpin counts for more than its own scatter allows.
        weight = 1 / (1 / information + current**2 / 4)
        terms = torch.stack([torch.ones_like(size), size])
        start, pull = size.new_tensor([1.0, RISE]), RISE_SD**-2
        gram = terms * weight @ terms.T + pull * torch.eye(2, device=size.device)
        base, slope = torch.linalg.solve_ex(gram, terms @ (weight * estimate) + pull * start).result
        self.rise = slope.clamp_min(0) / base.clamp_min(0.1)
        self.expected = 1 + self.rise * size
        own = shrink_variances(estimate / self.expected, information * self.expected**2, 1.0)
        return self.expected * own / own.mean()
