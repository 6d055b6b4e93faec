"""Measures of a batch's quality that need no fit."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from torchdemeter.assays.counts.abundance import Abundance
from torchdemeter.io.schemas import Column, TableFormat

_FEWEST_VALUES = 3

SAMPLE_QUALITY = TableFormat(
    "lfc-quality-samples",
    "The depth and evenness of each sample. Measures of counts are blank for log intensities.",
    (
        Column("batch", "text", "The batch."),
        Column("sample", "text", "The sample."),
        Column("screen", "text", "Its column of fold changes; blank for plasmid and day 0."),
        Column("reference", "text", "The samples that it was compared with."),
        Column("reagents", "integer", "Reagents with a value, of those seen anywhere in the batch."),
        Column("reads", "float", "Its total count."),
        Column("reads_per_reagent", "float", "Their mean count."),
        Column("zeros", "float", "How many of them have no read."),
        Column("zero_share", "float", "The share of them with no read."),
        Column("gini", "float", "The Gini index of their counts: 0 is even, and 1 is all in one reagent."),
        Column("log_gini", "float", "The Gini index of log(count + 1), the scale that MAGeCK reports."),
        Column("replicate_correlation", "float", "The mean correlation of its fold changes with its replicates'."),
    ),
)
SCREEN_QUALITY = TableFormat(
    "lfc-quality-screens",
    "The agreement of each screen's replicates. Correlations are Pearson's, and blank without replicates.",
    (
        Column("batch", "text", "The batch."),
        Column("screen", "text", "The column of fold changes."),
        Column("replicates", "integer", "Its samples."),
        Column("reagents", "integer", "Reagents with a fold change."),
        Column("mean_correlation", "float", "The mean correlation of fold changes between two replicates."),
        Column("min_correlation", "float", "The least of those."),
        Column("mrc", "float", "The least correlation of log abundance among its replicates, or its references."),
    ),
)


def gini(values: np.ndarray) -> float:
    """Half the mean absolute difference between two values, over their mean."""
    ordered, n = np.sort(values), len(values)
    return float((2 * np.arange(n) - n + 1) @ ordered / (n * ordered.sum()))


def correlations(values: np.ndarray) -> np.ndarray:
    """Between the rows, each pair over the columns that both have. The diagonal is NaN."""
    matrix = pd.DataFrame(values.T).corr(min_periods=_FEWEST_VALUES).to_numpy(copy=True)
    np.fill_diagonal(matrix, np.nan)
    return matrix


class BatchQuality:
    """Gathers rows of the two tables as a batch's screens go by."""

    def __init__(self, batch: Abundance) -> None:
        self._batch = batch
        self._compared: dict[str, tuple[str, str, float]] = {}
        self._consistency: dict[frozenset[int], float] = {}
        self.screens: list[tuple[Any, ...]] = []

    def add(self, screen: str, changes: np.ndarray) -> None:
        replicates, position = self._batch.design.screens[screen], self._batch.position
        agreement = correlations(changes)
        for replicate, row in zip(replicates, agreement, strict=True):
            reference = ";".join(other.name for other in replicate.references) or "mean day 0"
            self._compared[replicate.sample.name] = screen, reference, _mean(row)
        ends = frozenset(position[replicate.sample] for replicate in replicates)
        starts = frozenset(position[other] for replicate in replicates for other in replicate.references)
        for group in {ends, starts} - self._consistency.keys():
            self._consistency[group] = _least(correlations(self._batch.logs[sorted(group)]))
        mrc = np.fmin(self._consistency[ends], self._consistency[starts])
        n_reagents = int((~np.isnan(changes)).any(axis=0).sum())
        self.screens.append(
            (self._batch.design.name, screen, len(replicates), n_reagents, _mean(agreement), _least(agreement), mrc)
        )

    def samples(self) -> Iterator[tuple[Any, ...]]:
        batch = self._batch
        for sample, i in batch.position.items():
            present = ~np.isnan(batch.logs[i])
            depth: tuple[float, ...] = (np.nan,) * 6
            if batch.counts is not None and (counts := batch.counts[i, present & ~np.isnan(batch.counts[i])]).any():
                zeros = int(np.count_nonzero(counts == 0))
                depth = counts.sum(), counts.mean(), zeros, zeros / len(counts), gini(counts), gini(np.log1p(counts))
            screen, reference, agreement = self._compared.get(sample.name, ("", "", np.nan))
            yield batch.design.name, sample.name, screen, reference, int(present.sum()), *depth, agreement


def _mean(values: np.ndarray) -> float:
    return float(np.nanmean(values)) if np.isfinite(values).any() else np.nan


def _least(values: np.ndarray) -> float:
    return float(np.fmin.reduce(values, axis=None, initial=np.nan))
