"""Equation 1 of McFarland et al. (2018) as a torch module."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from torchdemeter.stats.sparse import SparseMatrix
from torchdemeter.stats.terms import Terms

IN_MEMORY_BYTES = 2**30  # larger arrays of deviations are paged to a temporary file


@dataclass(frozen=True, eq=False)
class Incidence:
    """The incidence of the hairpins of some batches. Its columns are the effects: all genes, then all seeds."""

    hairpins: Tensor
    effects: SparseMatrix
    genes: SparseMatrix  # the entries of genes alone
    seeds: SparseMatrix
    efficacy_index: Tensor  # for each entry of `effects`, its place among the gene, then the seed efficacies


class Demeter2(Terms):
    """Predicts the log fold change of each hairpin in each screen:

        screen_offset + hairpin_offset + screen_scale * (
            screen_signal * gene_efficacy * gene_incidence @ (gene_mean + gene deviation)
            + seed_efficacy * seed_incidence @ (seed_mean + seed deviation)
            + off_target)

    `deviations` [lines, genes + seeds] is a buffer and not a parameter: the guide solves for it.
    """

    gene_incidence: Tensor
    seed_incidence: Tensor
    in_batch: Tensor
    deviations: Tensor
    gene_mean: Tensor
    seed_mean: Tensor
    gene_spread: Tensor
    seed_spread: Tensor
    gene_efficacy: Tensor
    seed_efficacy: Tensor
    off_target: Tensor
    hairpin_offset: Tensor
    hairpin_noise: Tensor
    offset_variance: Tensor
    screen_signal: Tensor
    screen_scale: Tensor
    screen_offset: Tensor
    noise_variance: Tensor

    def __init__(self, gene_incidence: Tensor, seed_incidence: Tensor, in_batch: Tensor, lines: int) -> None:
        """The incidences are sparse, [hairpins, genes] and [hairpins, seeds]; `in_batch` is [batches, hairpins]."""
        (hairpins, genes), seeds, device = gene_incidence.shape, seed_incidence.shape[1], in_batch.device
        sizes = {"hairpins": hairpins, "genes": genes, "seeds": seeds, "batches": len(in_batch), "lines": lines}
        super().__init__(sizes | {"effects": genes + seeds}, device)
        self.register_buffer("gene_incidence", gene_incidence.coalesce())
        self.register_buffer("seed_incidence", seed_incidence.coalesce())
        self.register_buffer("in_batch", in_batch)
        self.register_buffer("deviations", untouched_zeros((lines, genes + seeds), device))
        self.declare("gene_mean", "genes", parameter=True)
        self.declare("seed_mean", "seeds", parameter=True)
        self.declare("gene_efficacy", "hairpins", 1.0, parameter=True)
        self.declare("seed_efficacy", "hairpins", 1.0, parameter=True)
        self.declare("off_target", "hairpins", parameter=True)
        self.declare("hairpin_offset", "batches hairpins", parameter=True)
        self.declare("screen_signal", "lines", 1.0, parameter=True)
        self.declare("screen_scale", "batches lines", 1.0, parameter=True)
        self.declare("screen_offset", "batches lines", parameter=True)
        self.declare("gene_spread", "genes", 1.0)  # prior SD of the deviations
        self.declare("seed_spread", "seeds", 1.0)
        self.declare("noise_variance", "batches lines", 1.0)
        self.declare("hairpin_noise", "hairpins", 1.0)  # multiplies noise_variance
        self.declare("offset_variance", "hairpins")  # of off_target, where too few lines measure it to fit it
        self._designs: dict[tuple[int, ...], Incidence] = {}

    def forward(self, lines: Tensor | Sequence[int], batch: int = 0, deviations: Tensor | None = None) -> Tensor:
        """Return fold changes [lines, hairpins of the batch], from the stored `deviations` unless others are given."""
        design = self.design(batch)
        effects = (self.deviations[lines] if deviations is None else deviations).T + self.effect_means()[:, None]
        knockdown = self.weighted(design) @ (effects * self.signal(lines))
        scale, offset = self.screen_scale[batch, lines], self.screen_offset[batch, lines]
        by_hairpin = torch.stack([self.off_target, self.hairpin_offset[batch], torch.ones_like(self.off_target)], dim=1)
        by_screen = torch.stack([scale, torch.ones_like(scale), offset])
        return (by_hairpin.index_select(0, design.hairpins) @ by_screen).addcmul_(knockdown, scale).T

    def noise(self, lines: Tensor | Sequence[int], batch: int = 0) -> Tensor:
        """Return the variance [lines, hairpins of the batch] of the fold changes about the prediction."""
        by_hairpin = torch.stack([self.hairpin_noise, self.offset_variance], dim=1)
        by_screen = torch.stack([self.noise_variance[batch, lines], self.screen_scale[batch, lines].detach() ** 2])
        return (by_hairpin.index_select(0, self.design(batch).hairpins) @ by_screen).T

    def effect_means(self) -> Tensor:
        return torch.cat([self.gene_mean, self.seed_mean])

    def effect_spreads(self) -> Tensor:
        return torch.cat([self.gene_spread, self.seed_spread])

    def signal(self, lines: Tensor | Sequence[int]) -> Tensor:
        """[effects, lines]: what multiplies each effect in each line, which is the screen signal for a gene."""
        signal = self.screen_signal[lines]
        return torch.cat([signal.expand(len(self.gene_mean), -1), signal.new_ones(len(self.seed_mean), len(signal))])

    def weighted(self, design: Incidence) -> SparseMatrix:
        """The incidence, times the efficacies."""
        efficacies = torch.cat([self.gene_efficacy, self.seed_efficacy])
        return design.effects.scaled(efficacies.index_select(0, design.efficacy_index))

    def hairpin_means(self, effects: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return what the mean effects, or other `effects`, add to each hairpin through its genes and its seeds."""
        design, effects = self.design(), self.effect_means() if effects is None else effects
        return self.gene_efficacy * (design.genes @ effects), self.seed_efficacy * (design.seeds @ effects)

    def design(self, *batches: int) -> Incidence:
        """Return the design of the hairpins in any of `batches`, or of all hairpins."""
        if batches not in self._designs:
            wanted = self.in_batch[list(batches)].any(0) if batches else torch.ones_like(self.in_batch[0])
            hairpins = wanted.nonzero()[:, 0]
            same = (design for design in self._designs.values() if torch.equal(design.hairpins, hairpins))
            self._designs[batches] = next(same, None) or self._build_design(wanted, hairpins)
        return self._designs[batches]

    def _build_design(self, wanted: Tensor, hairpins: Tensor) -> Incidence:
        shape, place = (len(hairpins), self.sizes["effects"]), wanted.cumsum(0) - 1
        parts = []
        for incidence, first in ((self.gene_incidence, 0), (self.seed_incidence, self.sizes["genes"])):
            rows, columns = incidence.indices()
            kept = wanted[rows]
            parts.append((place[rows[kept]], columns[kept] + first, incidence.values()[kept]))
        rows, columns, values = map(torch.cat, zip(*parts, strict=True))
        effects = SparseMatrix.build(rows, columns, values, shape)
        efficacy = hairpins[effects.rows] + len(wanted) * (effects.columns >= self.sizes["genes"])
        genes, seeds = (SparseMatrix.build(*part, shape) for part in parts)
        return Incidence(hairpins, effects, genes, seeds, efficacy.int())

    def _apply(self, fn: Callable[[Tensor], Tensor], *args: Any, **kwargs: Any) -> Self:
        self._designs = {}  # they are rebuilt on the new device
        return super()._apply(fn, *args, **kwargs)


def sparse_incidence(incidence: sparse.csr_array, device: torch.device) -> Tensor:
    """Return a library's incidence matrix as a tensor."""
    entries = incidence.tocoo()
    indices = torch.as_tensor(np.stack([entries.row, entries.col]).astype(np.int64), device=device)
    values = torch.as_tensor(entries.data, device=device)
    with torch.sparse.check_sparse_tensor_invariants():
        return torch.sparse_coo_tensor(indices, values, incidence.shape, device=device)


def untouched_zeros(shape: tuple[int, ...], device: torch.device) -> Tensor:
    """Zeros that take no memory until written, so that a rank pays only for its own lines."""
    if device.type != "cpu":
        return torch.zeros(shape, dtype=torch.float32, device=device)
    if 4 * shape[0] * shape[1] <= IN_MEMORY_BYTES:
        return torch.from_numpy(np.zeros(shape, np.float32))
    with tempfile.TemporaryFile() as file:
        return torch.from_numpy(np.memmap(file, np.float32, "w+", shape=shape))
