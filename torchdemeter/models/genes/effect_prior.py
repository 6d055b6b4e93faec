"""The learned prior of gene effects, on a grid of levels in units of the reagents' SD."""

import math

import torch
from torch import Tensor

from torchdemeter.stats.mixtures import half_normals, learned_weights, likelihood, normalised
from torchdemeter.stats.terms import Terms

LEVELS = [0.25 * math.sinh(0.2 * step) for step in range(-24, 23)]  # finest near 0; -15 to 10
INERT_WIDTH = 0.045
WEAK_WIDTHS, WEAK_GROWTH = (0.2, 0.4, 0.8), 0.8  # of weak depletion, and the size of weak enrichment
SIZES, SIZE_SCATTER = (1.5, 2.4, 3.6, 5.5, 9.0), 0.3  # of hits, and the SD of their logs
INERT_GENES, ACTIVE_GENES, ENRICHED_SHARE = 7.0, 1.0, 0.1  # the weight of the starting prior, and its lean
# Weak effects in many genes look almost like chance, in a library of any size. So a part of the prior grows with the
# library: these shares of its genes count once more, as inert and as weakly enriched, and since few knockdowns make
# cells grow, the evidence for more enrichment than that is discounted.
INERT_SHARE, GROWTH_SHARE, ENRICHED_DISCOUNT = 0.01, 0.01, 0.5
ITERATIONS = 30


class EffectPrior(Terms):
    """A mixture of inert genes, in a narrow peak at zero; weak effects; and hits of several sizes, of either sign."""

    counts: Tensor
    weights: Tensor

    def __init__(self, device: torch.device) -> None:
        super().__init__({}, device)
        self.levels, inert, weak, sizes = (
            torch.tensor(values, device=device) for values in (LEVELS, [INERT_WIDTH], WEAK_WIDTHS, SIZES)
        )
        self.cells = torch.gradient(self.levels)[0]
        ratio = (self.levels / torch.cat([-sizes, sizes, sizes.new_tensor([WEAK_GROWTH])])[:, None]).clamp_min(1e-3)
        hits = normalised(likelihood(-0.5 * (ratio.log() / SIZE_SCATTER) ** 2 - ratio.log()) * self.cells)
        active = torch.cat([half_normals(self.levels, weak)[: len(weak)], hits])
        self.basis = torch.cat([half_normals(self.levels, inert).mean(0, keepdim=True), active])
        self.enriched = self.basis @ self.levels > INERT_WIDTH
        shares = normalised(torch.where(self.enriched[1:], ENRICHED_SHARE, 1 - ENRICHED_SHARE))
        counts = torch.cat([torch.full_like(inert, INERT_GENES), ACTIVE_GENES * shares])
        self.declare("counts", str(len(counts)), counts)
        self.declare("weights", str(len(counts)), normalised(counts))

    def probabilities(self) -> Tensor:
        """[levels]"""
        return self.weights @ self.basis

    def expect_hits(self) -> None:
        """Start from a library in which most genes act."""
        self.counts = self.counts.clamp_max(self.counts[1:].max())
        self.weights = normalised(self.counts)

    def learn(self, by_level: Tensor) -> None:
        """Step towards the weights that best explain the likelihoods [genes, levels]."""
        by_component = by_level @ self.basis.T * torch.where(self.enriched, ENRICHED_DISCOUNT, 1.0)
        counts = self.counts.clone()
        counts[0] += INERT_SHARE * len(by_level)
        counts[-1] += GROWTH_SHARE * len(by_level)
        self.weights = learned_weights(by_component, self.weights, counts, ITERATIONS)[0]
