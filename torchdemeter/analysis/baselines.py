"""Gene scores without a model, as the DEMETER2 paper computes them: the gene average, and RSA."""

import numpy as np

from torchdemeter.analysis.matrices import Matrix
from torchdemeter.assays.screens.batches import Screens
from torchdemeter.stats.rsa import Rsa


def baselines(screens: Screens, lines: np.ndarray) -> dict[str, Matrix]:
    """Both, for `lines` of the screens. A hairpin's value is its z-score in its screen, averaged over batches."""
    library = screens.library
    hairpins, genes = library.targets.T
    average, by_rank = np.full((2, len(lines), len(library.genes)), np.nan, np.float32)
    rsa = Rsa(genes, len(library.genes))
    for row, line in enumerate(lines):
        values = _z_scores(screens, line)[hairpins]
        by_rank[row] = rsa(values)
        measured = ~np.isnan(values)
        values, owners = values[measured], genes[measured]
        count = np.bincount(owners, minlength=len(library.genes))
        np.divide(np.bincount(owners, values, len(count)), count, out=average[row], where=count > 0)
    return {
        name: Matrix("the screens", library.genes, library.symbols, screens.lines[lines], values.T)
        for name, values in (("gene_average", average), ("rsa", by_rank))
    }


def _z_scores(screens: Screens, line: int) -> np.ndarray:
    total, count = np.zeros((2, len(screens.library.hairpins)))
    for batch in screens.batches:
        for row in np.flatnonzero(batch.lines == line):
            values = batch.values[np.array([row])][0].astype(np.float64)
            measured = ~np.isnan(values)
            values = values[measured]
            total[batch.hairpins[measured]] += (values - values.mean()) / (values.std() or 1)
            count[batch.hairpins[measured]] += 1
    return total / np.where(count > 0, count, np.nan)
