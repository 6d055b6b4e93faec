"""Numbers in a matrix of fold changes that are not measurements: codes for a missing value, and wild values."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from torchdemeter.stats.spread import MAD_TO_SD

MAX_FOLD_CHANGE = 100.0  # in log2, far beyond any sequencing depth
EXTREME = 10.0  # both in log2, which is a thousandfold, and in robust SDs of the line
_SUPPORT = 0.15  # the share of a true extreme that related values show on average, at the least
_FOR_SPREAD = 2000  # hairpins
_SAMPLE = 2**20  # values that are searched for codes
_FEWEST_DISTINCT = 50  # with fewer, the values are grades, and any of them may be common
_SPIKE = 10  # times as common as the values next to it


def find_codes(cells: np.ndarray) -> np.ndarray:
    """The round numbers, such as -99, -9 or 0, that are repeated as no measurement is.

    A floor or ceiling at which the values were clipped is no code: the values just inside it are common too.
    """
    sample = cells[:, :: max(1, cells.size // _SAMPLE)]
    sample = sample[np.fmin.reduce(sample, axis=1) < np.fmax.reduce(sample, axis=1)]  # a constant line is dropped whole
    values, counts = np.unique(sample[np.isfinite(sample)], return_counts=True)
    if len(values) < _FEWEST_DISTINCT:
        return values[:0]
    is_round = values == np.round(values.astype(np.float64), 2).astype(values.dtype)
    candidates = np.flatnonzero(is_round & (counts >= _SPIKE))
    nearby = np.median(sliding_window_view(np.pad(counts, 3, constant_values=1), 7)[candidates], axis=1)
    spikes = candidates[counts[candidates] >= _SPIKE * nearby]
    rest, rest_counts = np.delete(values, spikes), np.delete(counts, spikes)
    share_below = np.cumsum(rest_counts) / rest_counts.sum()
    # Ratios of small counts, and quantile normalisation, repeat numbers that are not round just as often.
    ordinary = counts[~is_round].max(initial=0)

    def is_code(value: float, count: int) -> bool:
        if not rest[0] < value < rest[-1]:
            return bool(count > _SPIKE * rest_counts[np.abs(rest - value) <= 1].sum())
        # Centring on the median of each plate leaves a few zeros, which are measurements.
        central = 0.05 < share_below[rest.searchsorted(value)] < 0.95
        return bool(count > 5 * ordinary and (not central or count > 0.02 * counts.sum()))

    return values[[spike for spike in spikes if is_code(values[spike], counts[spike])]]


def wild_limit(cells: np.ndarray) -> float:
    """The size past which values are cut off from all smaller ones by a twofold gap, or are impossible."""
    sizes = np.unique(np.concatenate([[EXTREME], *(np.abs(line[np.abs(line) > EXTREME]) for line in cells)]))
    gaps = np.flatnonzero(sizes[1:] > 2 * sizes[:-1])
    return min(float(sizes[gaps[0]]), MAX_FOLD_CHANGE) if len(gaps) else MAX_FOLD_CHANGE


def lone_extremes(cells: np.ndarray, genes: np.ndarray) -> dict[int, np.ndarray]:
    """For lines of `cells` [lines, hairpins], the hairpins whose extreme value nothing else bears out.

    A true one shows in the gene's other hairpins, or in the hairpin's other lines. With neither to ask, it stays.
    `genes` has a number for each hairpin's gene, or -1.
    """
    lines = np.flatnonzero(np.fmax(-np.fmin.reduce(cells, axis=1), np.fmax.reduce(cells, axis=1)) > EXTREME)
    if not len(lines):
        return {}
    sample = np.ma.masked_invalid(cells[:, :: max(1, cells.shape[1] // _FOR_SPREAD)])
    centre = np.ma.median(sample, axis=1, keepdims=True)
    spread = MAD_TO_SD * np.ma.median(np.abs(sample - centre), axis=1, keepdims=True)
    centre, spread = centre.filled(np.nan), np.ma.masked_equal(spread, 0).filled(np.nan)
    groups = np.where(genes < 0, genes.max() + 1 + np.arange(len(genes)), genes)
    found = {}
    for line in lines.tolist():
        score = (cells[line] - centre[line]) / spread[line]
        own = score.clip(-EXTREME, EXTREME)
        far = np.flatnonzero((np.abs(own) == EXTREME) & (np.abs(cells[line]) > EXTREME))
        across = ((cells[:, far] - centre) / spread).clip(-EXTREME, EXTREME)
        by_gene = (np.bincount(groups, part)[groups[far]] for part in (np.nan_to_num(own), ~np.isnan(own)))
        needed = np.minimum(_SUPPORT * np.abs(score[far]), EXTREME / 2)
        lone, asked = np.ones(len(far), bool), np.zeros(len(far), bool)
        for total, count in (by_gene, (np.nansum(across, axis=0), (~np.isnan(across)).sum(axis=0))):
            lone &= (total - own[far]) * np.sign(own[far]) <= needed * (count - 1)
            asked |= count > 1
        found[line] = far[lone & asked]
    return found
