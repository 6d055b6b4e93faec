"""One contrast, from a table's values to each reagent's fold change: pools, normalising and filtering."""

from dataclasses import dataclass

import numpy as np

from torchdemeter.assays.counts.designs import ContrastDesign
from torchdemeter.assays.counts.sublibraries import find_pools, fullest_samples
from torchdemeter.assays.counts.table import Counts
from torchdemeter.errors import InputError
from torchdemeter.library.reagent_labels import ReagentLabels
from torchdemeter.models.screenbeam.bottlenecks import changes_of_mean_counts
from torchdemeter.models.screenbeam.noise import ReagentChanges, group_means, reagent_changes
from torchdemeter.models.screenbeam.normalisation import PSEUDOCOUNT, normalised
from torchdemeter.results.contrasts import LOW_COUNT, MISSING
from torchdemeter.stats.spread import column_medians


@dataclass(frozen=True, eq=False)
class Prepared:
    design: ContrastDesign  # with a baseline for each pool, and in each a copy of any reference that they share
    reason: np.ndarray  # [reagents]: why each is left out, or ""
    logs: np.ndarray  # [reagents, samples], in log2; NaN where a value is missing or not used
    changes: ReagentChanges  # [reagents]
    pool: np.ndarray  # [reagents]: the first pool that has each
    offsets: np.ndarray  # [samples]: the median log2 amount that normalising took from each

    @property
    def kept(self) -> np.ndarray:
        return self.reason == ""


def prepare(
    table: Counts, design: ContrastDesign, labels: ReagentLabels, *, paper: bool, normalise: str, min_count: float
) -> Prepared:
    """Normalise the design's own samples, so that no other column of the table changes its result.

    Each batch and pool is normalised and filtered by itself, since it may hold only part of the library.
    """
    column = {name: i for i, name in enumerate(table.samples)}
    raw, counted = table.values[[column[name] for name in design.samples]].T, table.kind == "counts"
    pool = np.zeros(len(raw), int)
    if not paper:
        design, raw, pool = _in_pools(design, raw, counted)
    logs, offsets, low = np.full(raw.shape, np.nan), np.full(raw.shape[1], np.nan), np.zeros(len(raw), bool)
    for block in np.unique(design.blocks):
        samples = np.flatnonzero(design.blocks == block)
        rows = np.flatnonzero(np.isfinite(raw[:, samples]).any(1) | paper)
        before = raw[np.ix_(rows, samples)]
        after = normalised(before, labels.negative[rows], counted=counted, paper=paper, normalise=normalise)
        offsets[samples] = _taken(before, after, counted, paper)
        if counted:
            few = _reads(after, design.roles[samples], design.groups[samples], paper) < min_count
            after[few], low[rows[few]] = np.nan, True
        logs[np.ix_(rows, samples)] = after
    changes = reagent_changes(logs, design, weighted=not paper)
    reason = np.select([np.isfinite(changes.value), low], ["", LOW_COUNT], MISSING).astype(object)
    if not (reason == "").any():
        raise InputError(
            f"{table.source}: no reagent has {f'{min_count:g} reads and ' if counted else ''}a value on both sides of "
            f"{design.name}. Check the samples{', or lower --min-count' if counted else ''}."
        )
    tested = labels.targets[labels.tested[labels.targets[:, 1]]]
    if counted and not paper and (of_counts := changes_of_mean_counts(logs, design, changes, tested)):
        design, changes = design.noting(averaged="counts"), of_counts
    return Prepared(design, reason, logs, changes, pool, offsets)


def _in_pools(design: ContrastDesign, raw: np.ndarray, counted: bool) -> tuple[ContrastDesign, np.ndarray, np.ndarray]:
    """If the samples are of several pools that each show the effect, blank every reagent outside its own."""
    amounts = list(raw.T if counted else np.isfinite(raw.T))
    pools, whole = find_pools(amounts, fullest_samples(amounts)), (design, raw, np.zeros(len(raw), int))
    if pools is None or not all({"case", "control"} <= set(design.roles[flags]) for flags in pools.samples):
        return whole
    samples, pool = np.nonzero(pools.samples.T)
    if (blocked := design.of_rows(samples).blocked_by(pool)) is None:
        return whole
    names = np.array(design.samples, object)
    blocked = blocked.noting(pools=[names[flags].tolist() for flags in pools.samples])
    own = pools.reagents | (counted & ~(raw > 0).any(1))  # one with no read at all has too few, and is not missing
    return blocked, np.where(own[pool].T, raw[:, samples], np.nan), own.argmax(0)


def _reads(logs: np.ndarray, roles: np.ndarray, groups: np.ndarray, paper: bool) -> np.ndarray:
    """[reagents]: the normalised count that --min-count applies to. NaN where there is none to judge by."""
    if paper:
        control = np.ma.masked_invalid(np.round(2 ** logs[:, roles == "control"], 6))
        return np.ma.median(control, axis=1).filled(np.nan)
    means = group_means(2**logs, groups) - PSEUDOCOUNT
    start = np.isin(roles[np.unique(groups, return_index=True)[1]], ("case_start", "control_start"))
    reads = np.fmax.reduce(means[:, ~start], axis=1, initial=np.nan)
    # A reagent that one side began without has no fold change there.
    return np.fmin(reads, np.fmin.reduce(means[:, start], axis=1, initial=np.nan))


def _taken(raw: np.ndarray, logs: np.ndarray, counted: bool, paper: bool) -> np.ndarray:
    before = np.log2(np.where(raw > 0, raw, np.nan)) if counted else raw
    after = np.log2((2**logs - PSEUDOCOUNT).clip(1e-12)) if counted and not paper else logs
    return column_medians(before - after, np.nan)
