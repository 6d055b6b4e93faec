"""DEMETER2's processing: from counts or log intensities to one fold change for each hairpin and screen."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from torchdemeter.assays.counts.references import BatchDesign, by_references
from torchdemeter.assays.sample_groups import Sample
from torchdemeter.io.records import Record

PRIOR_COUNT = 10.0
MIN_PLASMID_LOG_CPM = 1.0
MIN_PLASMID_READS = 20e6
_FOREIGN_SHARE = 0.1  # a plasmid with more of its reads outside the virtual library is another pool
_UNCLONED, _SCARCE, _LOW = 0.01, 0.1, 0.2  # shares of the mean reagent's reads


@dataclass(frozen=True, eq=False)
class Abundance:
    """A batch's samples. Arrays are [samples, reagents], in the order of `design.samples`."""

    design: BatchDesign
    position: dict[Sample, int]
    counts: np.ndarray | None  # as given
    reads: np.ndarray | None  # the same, with the virtual library for poor plasmids
    logs: np.ndarray  # log-CPM, or log intensities; NaN is missing

    def rows(self, samples: Sequence[Sample]) -> list[int]:
        return [self.position[sample] for sample in samples]


def log_cpm(counts: np.ndarray) -> np.ndarray:
    """edgeR's `cpm(log=TRUE, prior.count=10)` of [samples, reagents]."""
    totals = np.nansum(counts, axis=1, keepdims=True)
    prior = PRIOR_COUNT * totals / totals.mean()
    values = counts + prior
    values *= 1e6 / (totals + 2 * prior)
    return np.log2(values, out=values)


def virtual_library(good: np.ndarray) -> np.ndarray:
    """The rounded mean of the [samples, reagents] counts of good plasmid samples, each scaled to their mean size."""
    totals = np.nansum(good, axis=1, keepdims=True)
    return np.round(_mean(good * (totals.mean() / totals)))


def median(values: np.ndarray) -> np.ndarray:
    """Over the first axis, of what is not NaN. On short axes this is several times faster than `np.nanmedian`."""
    ordered, n = np.sort(values, axis=0), np.count_nonzero(~np.isnan(values), axis=0)
    low, high = (np.take_along_axis(ordered, index[None], axis=0)[0] for index in (np.maximum(n - 1, 0) // 2, n // 2))
    return (low + high) / 2


def batch_abundance(
    design: BatchDesign, values: np.ndarray, logs: bool, min_plasmid_reads: float, record: Record
) -> Abundance:
    position = {sample: i for i, sample in enumerate(design.samples)}
    if logs:
        return Abundance(design, position, None, None, values)
    counts, totals = values, np.nansum(values, axis=1)
    poor = [position[sample] for sample in design.plasmids if totals[position[sample]] < min_plasmid_reads]
    if poor and (good := [position[sample] for sample in design.plasmids if position[sample] not in poor]):
        counts, virtual = values.copy(), virtual_library(values[good])
        poor = [i for i in poor if np.nansum(values[i, ~(virtual > 0)]) <= _FOREIGN_SHARE * totals[i]]
        counts[poor] = virtual
        record.note(
            f"Plasmid samples with under {min_plasmid_reads:,.0f} reads are replaced by their batch's virtual library.",
            [design.samples[i].name for i in poor],
        )
    abundance = log_cpm(counts)
    abundance[:, ~(counts > 0).any(axis=0)] = np.nan  # of another pool: the prior alone would read as no effect
    return Abundance(design, position, values, counts, abundance)


def represented(reads: np.ndarray, level: np.ndarray) -> np.ndarray:
    """Which reagents a reference has enough of to show a loss, from their reads and their log-CPM.

    The paper's floor in CPM suits its own depth and library. With fewer reads the prior count alone passes it, and in
    a larger library ordinary hairpins do not, so each bound is also tied to the mean reagent.
    """
    mean = _mean(reads[~np.isnan(level)])
    fewest = np.clip(PRIOR_COUNT, _UNCLONED * mean, _SCARCE * mean)
    return (reads >= fewest) & ((level >= MIN_PLASMID_LOG_CPM) | (reads >= _LOW * mean))


def replicate_changes(batch: Abundance, floor: float | None) -> Iterator[tuple[str, np.ndarray]]:
    """Each screen's name and [replicates, reagents] fold changes.

    They are blank where the reference is under `floor`, or with none, where its reads are too few.
    """
    starts = set(batch.design.starts)
    mean_start = _mean(batch.logs[batch.rows(batch.design.starts)]) if batch.reads is None else np.nan

    def baseline(references: tuple[Sample, ...]) -> np.ndarray:
        rows = batch.rows(references)
        level = median(batch.logs[rows]) if references else np.full(batch.logs.shape[1], np.nan)
        if starts.issuperset(references):
            level = np.where(np.isnan(level), mean_start, level)
        if floor is not None:
            return np.where(level >= floor, level, np.nan)
        return level if batch.reads is None else np.where(represented(median(batch.reads[rows]), level), level, np.nan)

    known: dict[tuple[Sample, ...], np.ndarray] = {}
    for name, replicates in batch.design.screens.items():
        changes, baselines = batch.logs[batch.rows([each.sample for each in replicates])], {}
        for rows in by_references(replicates):
            references = replicates[rows[0]].references
            baselines[references] = known[references] if references in known else baseline(references)
            changes[rows] -= baselines[references]
        known = baselines  # a shared plasmid is collapsed once, and matched references are not kept
        yield name, changes


class Hairpins:
    """The distinct labels of a table's rows, in the order of their first rows."""

    def __init__(self, labels: np.ndarray) -> None:
        codes, self.labels = pd.factorize(labels)
        order, sizes = np.argsort(codes, kind="stable"), np.bincount(codes)
        firsts = np.cumsum(sizes) - sizes
        self.repeated = self.labels[sizes > 1]
        self._groups = [
            (sizes == size, order[firsts[sizes == size] + np.arange(size)[:, None]]) for size in np.unique(sizes)
        ]

    def collapse(self, changes: np.ndarray) -> np.ndarray:
        """The median of [replicates, rows] over the replicates and the rows of each hairpin."""
        collapsed = np.empty(len(self.labels))
        for chosen, rows in self._groups:
            collapsed[chosen] = median(changes[:, rows].reshape(-1, rows.shape[1]))
        return collapsed


def _mean(values: np.ndarray) -> np.ndarray:
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # a reagent that no sample measures
        return np.nanmean(values, axis=0)
