"""Fold changes drawn from DEMETER2's equation 1, given the value of every term. Nothing here imports torch."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from torchdemeter.library.reagents import Library
from torchdemeter.models.demeter.equation import fold_change, hairpin_effect


@dataclass(frozen=True, eq=False)
class Truth:
    """Every term of equation 1, in fold-change units."""

    library: Library
    lines: np.ndarray
    batches: np.ndarray
    gene_effect: np.ndarray  # [lines, genes]
    seed_effect: np.ndarray  # [lines, seeds]
    gene_efficacy: np.ndarray  # [hairpins]
    seed_efficacy: np.ndarray  # [hairpins]
    off_target: np.ndarray  # [hairpins]
    noise_factor: np.ndarray  # [hairpins]: multiplies a screen's noise variance
    screen_signal: np.ndarray  # [lines]
    screen_scale: np.ndarray  # [batches, lines]; NaN where the batch lacks the line
    screen_offset: np.ndarray  # [batches, lines]
    noise_variance: np.ndarray  # [batches, lines]
    hairpin_offset: np.ndarray  # [batches, hairpins]; NaN where the batch lacks the hairpin
    positive: np.ndarray  # [genes]: flags
    negative: np.ndarray  # [genes]: flags
    further: tuple[sparse.csr_array, np.ndarray] | None = None  # [hairpins, further effects], and [lines, those]

    def members(self, batch: int) -> tuple[np.ndarray, np.ndarray]:
        """The indices of a batch's lines and of its hairpins."""
        return np.flatnonzero(~np.isnan(self.screen_scale[batch])), np.flatnonzero(
            ~np.isnan(self.hairpin_offset[batch])
        )

    def off_target_in(self, line: int) -> np.ndarray:
        """[hairpins]: what each does in a line through neither its genes nor its seeds."""
        if self.further is None:
            return self.off_target
        incidence, effects = self.further
        return self.off_target + incidence @ effects[line]


def draw_batch(truth: Truth, batch: int, rng: np.random.Generator, missing: float) -> np.ndarray:
    """[hairpins, lines] of one batch: the model's mean plus Gaussian noise, with a share `missing` blanked."""
    lines, hairpins = truth.members(batch)
    genes, seeds = truth.library.gene_incidence[hairpins], truth.library.seed_incidence[hairpins]
    own = {name: getattr(truth, name)[hairpins] for name in ("gene_efficacy", "seed_efficacy")}
    noise_factor, hairpin_offset = truth.noise_factor[hairpins], truth.hairpin_offset[batch, hairpins]
    values = np.empty((len(lines), len(hairpins)), np.float32)
    for row, line in zip(values, lines, strict=True):
        by_genes, by_seeds = genes @ truth.gene_effect[line], seeds @ truth.seed_effect[line]
        other = truth.off_target_in(line)[hairpins]
        signal = truth.screen_signal[line]
        effect = hairpin_effect(genes=by_genes, seeds=by_seeds, off_target=other, screen_signal=signal, **own)
        scale, offset = truth.screen_scale[batch, line], truth.screen_offset[batch, line]
        mean = fold_change(effect, screen_scale=scale, screen_offset=offset, hairpin_offset=hairpin_offset)
        row[:] = mean + np.sqrt(truth.noise_variance[batch, line] * noise_factor) * rng.standard_normal(len(row))
        row[rng.random(len(row)) < missing] = np.nan
    return values.T


def without_gene_effects(truth: Truth) -> Truth:
    """The same screens if no knockdown did anything. There are then no controls."""
    none = np.zeros_like(truth.positive)
    return replace(truth, gene_effect=np.zeros_like(truth.gene_effect), positive=none, negative=none)
