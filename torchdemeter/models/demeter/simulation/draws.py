"""Fold changes drawn from DEMETER2's equation 1, given the value of every term. Nothing here imports torch."""

from dataclasses import dataclass, replace

import numpy as np

from torchdemeter.library.reagents import Library
from torchdemeter.results.reader import Results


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

    def members(self, batch: int) -> tuple[np.ndarray, np.ndarray]:
        """The indices of a batch's lines and of its hairpins."""
        return np.flatnonzero(~np.isnan(self.screen_scale[batch])), np.flatnonzero(
            ~np.isnan(self.hairpin_offset[batch])
        )


def draw_batch(truth: Truth, batch: int, rng: np.random.Generator, missing: float) -> np.ndarray:
    """[hairpins, lines] of one batch: the model's mean plus Gaussian noise, with a share `missing` blanked."""
    lines, hairpins = truth.members(batch)
    genes, seeds = truth.library.gene_incidence[hairpins], truth.library.seed_incidence[hairpins]
    gene_efficacy, seed_efficacy, off_target, noise_factor, hairpin_offset = (
        term[hairpins]
        for term in (
            truth.gene_efficacy,
            truth.seed_efficacy,
            truth.off_target,
            truth.noise_factor,
            truth.hairpin_offset[batch],
        )
    )
    values = np.empty((len(lines), len(hairpins)), np.float32)
    for row, line in zip(values, lines, strict=True):
        on_target = truth.screen_signal[line] * gene_efficacy * (genes @ truth.gene_effect[line])
        effects = on_target + seed_efficacy * (seeds @ truth.seed_effect[line]) + off_target
        noise = np.sqrt(truth.noise_variance[batch, line] * noise_factor) * rng.standard_normal(len(row))
        row[:] = truth.screen_offset[batch, line] + hairpin_offset + truth.screen_scale[batch, line] * effects + noise
        row[rng.random(len(row)) < missing] = np.nan
    return values.T


def fitted_truth(run: Results, lines: np.ndarray, genes: np.ndarray) -> Truth:
    """The terms of a run, for some of its `lines` and `genes` (increasing indices).

    Where the run has a blank, the gene or seed takes its mean effect. Leaving out genes leaves out the hairpins
    that target none of the rest.
    """
    pairs = run.array("library/targets")
    pairs = pairs[np.isin(pairs[:, 1], genes)]
    whole = len(genes) == len(run.labels("genes"))
    hairpins = np.arange(len(run.labels("hairpins"))) if whole else np.unique(pairs[:, 0])
    names = run.array("lines/id")[lines]

    def effects(kind: str) -> np.ndarray:
        values = run.unscaled(f"{kind}_effect", names).to_numpy()
        return np.where(np.isnan(values), run.array(f"{kind}s/mean_effect"), values)

    by_hairpin = run.hairpins.iloc[hairpins]
    return Truth(
        library=Library(
            hairpins=run.array("hairpins/id")[hairpins],
            genes=run.array("genes/id")[genes],
            symbols=run.array("genes/symbol")[genes],
            seeds=run.array("seeds/id"),
            targets=np.column_stack([np.searchsorted(hairpins, pairs[:, 0]), np.searchsorted(genes, pairs[:, 1])]),
            windows=run.array("library/windows")[hairpins],
            sequence_kind=run.array("library/sequence_kind"),
            sequences=run.library.sequences[hairpins],
        ),
        lines=names,
        batches=run.array("batches/id"),
        gene_effect=effects("gene")[:, genes],
        seed_effect=effects("seed"),
        gene_efficacy=by_hairpin["gene_efficacy"].to_numpy(),
        seed_efficacy=by_hairpin["seed_efficacy"].to_numpy(),
        off_target=by_hairpin["off_target"].to_numpy(),
        noise_factor=np.asarray(by_hairpin.get("noise_factor", np.ones(len(hairpins)))),
        screen_signal=run.array("lines/screen_signal")[lines],
        screen_scale=run.array("screens/scale")[:, lines],
        screen_offset=run.array("screens/offset")[:, lines],
        noise_variance=run.array("screens/noise_variance")[:, lines],
        hairpin_offset=run.array("hairpin_offsets/mean")[:, hairpins],
        positive=run.array("genes/positive_control")[genes],
        negative=run.array("genes/negative_control")[genes],
    )


def without_gene_effects(truth: Truth) -> Truth:
    """The same screens if no knockdown did anything. There are then no controls."""
    none = np.zeros_like(truth.positive)
    return replace(truth, gene_effect=np.zeros_like(truth.gene_effect), positive=none, negative=none)
