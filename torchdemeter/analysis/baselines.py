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
        total, count = (
            np.bincount(genes, part, len(library.genes)) for part in (np.where(measured, values, 0), measured)
        )
        np.divide(total, count, out=average[row], where=count > 0)
    return {
        name: Matrix("the screens", library.genes, library.symbols, screens.lines[lines], values.T)
        for name, values in (("gene_average", average), ("rsa", by_rank))
    }


def _z_scores(screens: Screens, line: int) -> np.ndarray:
    found = []
    for batch in screens.batches:
        for row in np.flatnonzero(batch.lines == line):
            values = batch.values[np.array([row])][0].astype(np.float64)
            measured = values[~np.isnan(values)]
            found.append(np.full(len(screens.library.hairpins), np.nan))
            found[-1][batch.hairpins] = (values - measured.mean()) / (measured.std() or 1)
    if len(found) == 1:
        return found[0]
    count = (~np.isnan(found)).sum(axis=0)
    return np.nansum(found, axis=0) / np.where(count > 0, count, np.nan)
