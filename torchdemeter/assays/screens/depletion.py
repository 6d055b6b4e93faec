"""A quick look at how far each hairpin drops out, for checks that come before any fit."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from torchdemeter.assays.screens.batches import Batch, Screens
from torchdemeter.library.controls import Controls
from torchdemeter.stats.separation import auc

_LINES_PER_BATCH = 32
_SWAPPED_Z = 3.1  # chance gives this once in a thousand


def hairpin_depletion(screens: Screens, batches: Sequence[Batch] | None = None) -> np.ndarray:
    """Each hairpin's mean centred fold change in a spread of lines; NaN where those do not measure it."""
    total, count = np.zeros((2, len(screens.library.hairpins)))
    for batch in batches or screens.batches:
        rows = np.linspace(0, len(batch.lines) - 1, min(len(batch.lines), _LINES_PER_BATCH)).astype(np.int64)
        for values in batch.values[rows]:
            present = ~np.isnan(values)
            total[batch.hairpins[present]] += values[present] - values[present].mean()
            count[batch.hairpins[present]] += 1
    return np.divide(total, count, out=np.full_like(total, np.nan), where=count > 0)


def look_swapped(controls: Controls, screens: Screens) -> bool:
    """Whether the negative controls clearly drop out more than the positive ones. Failing to separate is not that."""
    hairpins, genes = screens.library.targets.T
    lone = -1 - controls.negative_hairpins  # each counts as a gene of its own
    hairpins, genes = np.append(hairpins, controls.negative_hairpins), np.append(genes, lone)
    depletion = pd.Series(hairpin_depletion(screens)[hairpins], genes).dropna()
    positive, negative = (
        depletion[depletion.index.isin(listed)] for listed in (controls.positive, [*controls.negative, *lone])
    )
    positive_genes, negative_genes = (listed.groupby(level=0).mean() for listed in (positive, negative))
    # A few genes cannot be significant, so if every one is on the wrong side their hairpins are the evidence.
    if positive_genes.min() > negative_genes.max() and _rank_sum_z(positive, negative) > _SWAPPED_Z:
        return True
    return _rank_sum_z(positive_genes, negative_genes) > _SWAPPED_Z


def _rank_sum_z(first: pd.Series, second: pd.Series) -> float:
    m, n = len(first), len(second)
    if not m or not n:
        return 0.0
    return float((0.5 - auc(first, second)) * np.sqrt(12 * m * n / (m + n + 1)))
