"""Each hairpin's fitted fold change, split by its causes."""

from collections.abc import Sequence

import numpy as np

from torchdemeter.results.reader import Results

Parts = dict[str, np.ndarray]  # on_target, seed and other, before a screen's scale and offsets


class HairpinSplit:
    """Every array has an item for each pair of a hairpin and a gene that it targets."""

    def __init__(self, run: Results) -> None:
        self.run = run
        self.hairpin, self.gene = run.array("library/targets").T
        self.windows = run.array("library/windows")[self.hairpin]
        self.gene_efficacy, self.seed_efficacy, self.off_target = (
            run.array(f"hairpins/{term}")[self.hairpin] for term in ("gene_efficacy", "seed_efficacy", "off_target")
        )
        self.gene_means, self.seed_means = run.array("genes/mean_effect"), run.array("seeds/mean_effect")

    def on_average(self) -> Parts:
        """With the genes' average effects, the seeds' means, and a screen signal of 1."""
        return self._parts(self.run.scale.invert(self.run.array("genes/average_effect")), self.seed_means, 1.0)

    def in_lines(self, lines: Sequence[str]) -> list[Parts]:
        genes, seeds = (self.run.unscaled(matrix, lines).to_numpy() for matrix in ("gene_effect", "seed_effect"))
        signals = self.run.array("lines/screen_signal")[self.run.line_indices(lines)]
        return [self._parts(*line) for line in zip(genes, seeds, signals, strict=True)]

    def _parts(self, genes: np.ndarray, seeds: np.ndarray, signal: float) -> Parts:
        """As in `predict`, a blank effect counts as its gene's or seed's mean."""
        on_target = signal * self.gene_efficacy * np.where(np.isnan(genes), self.gene_means, genes)[self.gene]
        other_genes = np.bincount(self.hairpin, on_target)[self.hairpin] - on_target
        return {
            "on_target": on_target,
            "seed": self.seed_efficacy * np.where(np.isnan(seeds), self.seed_means, seeds)[self.windows].sum(1),
            "other": other_genes + self.off_target,
        }
