"""Measures of a batch's quality that need no fit."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from torchdemeter.assays.counts.abundance import Abundance
from torchdemeter.assays.counts.likeness import Likeness, compared
from torchdemeter.assays.counts.references import Replicate, by_references
from torchdemeter.io.schemas import Column, TableFormat

_FEWEST_VALUES = 3
_MOST_NAMED = 50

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
        Column("group", "text", "Its screen, or its line and condition if it is only a reference.", required=False),
        Column("mapped_share", "float", "The share of its reads that `count` mapped, if known.", required=False),
        Column("pc1", "float", "The first principal component of the batch's log abundances.", required=False),
        Column("pc2", "float", "The second.", required=False),
        Column("pc1_share", "float", "The share of variance between samples in the first.", required=False),
        Column("pc2_share", "float", "That in the second.", required=False),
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


def depth(counts: np.ndarray) -> tuple[float, ...]:
    """SAMPLE_QUALITY's measures of one sample's counts, from `reads` to `log_gini`."""
    if not (counts := counts[~np.isnan(counts)]).any():
        return (np.nan,) * 6
    zeros = int(np.count_nonzero(counts == 0))
    return counts.sum(), counts.mean(), zeros, zeros / len(counts), gini(counts), gini(np.log1p(counts))


def correlations(values: np.ndarray) -> np.ndarray:
    """Of each row with the `compared` rows, each pair over the columns that both have. NaN for a row with itself."""
    panel, present = compared(len(values)), ~np.isnan(values)
    filled, ones = np.where(present, values, 0), present.astype(float)
    filled -= ones * (filled.sum(axis=1) / np.maximum(ones.sum(axis=1), 1))[:, None]
    squares = filled * filled
    n = ones @ ones[panel].T
    own, other = filled @ ones[panel].T, ones @ filled[panel].T
    with np.errstate(invalid="ignore", divide="ignore"):
        spread = (n * (squares @ ones[panel].T) - own**2) * (n * (ones @ squares[panel].T) - other**2)
        matrix = np.clip((n * (filled @ filled[panel].T) - own * other) / np.sqrt(spread), -1, 1)
    matrix[(n < _FEWEST_VALUES) | ~(spread > 0)] = np.nan
    matrix[panel, np.arange(len(panel))] = np.nan
    return matrix


def agreement(values: np.ndarray) -> list[float]:
    """Each row's mean correlation with the others."""
    return list(map(_mean, correlations(values)))


class BatchQuality:
    """Gathers rows of the quality tables as a batch's screens go by."""

    def __init__(self, batch: Abundance) -> None:
        self._batch, self._likeness = batch, Likeness(batch.logs)
        self._compared: dict[str, tuple[str, str, float]] = {}
        self._consistency: dict[frozenset[int], float] = {}
        self.screens: list[tuple[Any, ...]] = []
        self._groups = [f"{each.cell_line} {each.condition}".strip() or "reference" for each in batch.design.samples]

    def add(self, screen: str, changes: np.ndarray) -> None:
        replicates, position = self._batch.design.screens[screen], self._batch.position
        pairs, shared = correlations(changes), by_references(replicates)
        for rows in shared:
            reference = _named(replicates[rows[0]])
            for row in rows:
                self._compared[replicates[row].sample.name] = screen, reference, _mean(pairs[row])
                self._groups[position[replicates[row].sample]] = screen
        ends = frozenset(position[replicate.sample] for replicate in replicates)
        starts = frozenset(position[other] for rows in shared for other in replicates[rows[0]].references)
        for group in {ends, starts} - self._consistency.keys():
            self._consistency[group] = _least(correlations(self._batch.logs[sorted(group)])) if group else np.nan
        mrc = np.fmin(self._consistency[ends], self._consistency[starts])
        n_reagents = int((~np.isnan(changes)).any(axis=0).sum())
        self.screens.append(
            (self._batch.design.name, screen, len(replicates), n_reagents, _mean(pairs), _least(pairs), mrc)
        )

    def samples(self, mapped_shares: Mapping[str, float]) -> Iterator[tuple[Any, ...]]:
        batch, components = self._batch, self._likeness.components()
        for sample, i in batch.position.items():
            present = ~np.isnan(batch.logs[i])
            measures = depth(np.empty(0) if batch.counts is None else batch.counts[i, present])
            screen, reference, correlation = self._compared.get(sample.name, ("", "", np.nan))
            described = batch.design.name, sample.name, screen, reference, int(present.sum())
            mapped = mapped_shares.get(sample.name, np.nan)
            yield *described, *measures, correlation, self._groups[i], mapped, *components[i]

    def swaps(self) -> Iterator[tuple[Any, ...]]:
        design = self._batch.design
        start = np.array([sample.name not in self._compared for sample in design.samples])
        return ((design.name, *row) for row in self._likeness.swaps(design.samples, self._groups, start))


def _named(replicate: Replicate) -> str:
    names = [other.name for other in replicate.references]
    more = [f"and {len(names) - _MOST_NAMED:,} more"] * (len(names) > _MOST_NAMED)
    return ";".join(names[:_MOST_NAMED] + more) or "mean day 0"


def _mean(values: np.ndarray) -> float:
    return float(np.nanmean(values)) if np.isfinite(values).any() else np.nan


def _least(values: np.ndarray) -> float:
    return float(np.fmin.reduce(values, axis=None, initial=np.nan))
