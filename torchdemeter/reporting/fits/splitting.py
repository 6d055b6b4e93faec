"""Each hairpin's fitted fold change, split by its causes."""

import numpy as np

from torchdemeter.results.reader import Results


class HairpinSplit:
    """Every array has an item for each pair of a hairpin and a gene that it targets."""

    def __init__(self, run: Results) -> None:
        self.run = run
        self.hairpin, self.gene = run.array("library/targets").T
        self.windows = run.array("library/windows")[self.hairpin]
        self.gene_efficacy, self.seed_efficacy, self.off_target = (
            run.array(f"hairpins/{term}")[self.hairpin] for term in ("gene_efficacy", "seed_efficacy", "off_target")
        )

    def parts(self, line: int | None) -> dict[str, np.ndarray]:
        """The `on_target`, `seed` and `other` parts in one line, or on average, before a screen's scale and offsets.

        As in `predict`, a blank effect counts as its gene's or seed's mean.
        """
        run = self.run
        gene_means, seeds = run.array("genes/mean_effect"), run.array("seeds/mean_effect")
        if line is None:
            genes, signal = run.array("genes/average_effect"), 1.0
        else:
            genes, signal = run.array("gene_effect", line), run.array("lines/screen_signal", line)
            seeds = _filled(run.array("seed_effect", line), seeds) if len(seeds) else seeds
        on_target = signal * self.gene_efficacy * _filled(run.scale.invert(genes), gene_means)[self.gene]
        other_genes = np.bincount(self.hairpin, on_target)[self.hairpin] - on_target
        return {
            "on_target": on_target,
            "seed": self.seed_efficacy * seeds[self.windows].sum(1),
            "other": other_genes + self.off_target,
        }


def _filled(effects: np.ndarray, means: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(effects), means, effects)
