"""Finds the pools of a count table: sets of samples that were screened with different parts of the library.

Against a reference of the whole library, the other pools' reagents would all read as lethal. A bottleneck also leaves a
sample with few reagents, but those overlap other samples' by chance, where pools divide the reference between them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

STRAY = 0.05  # of a reagent's usual share of the reads. Index hopping gives other pools' reagents less
_MOST_READS = 0.5
# Shares of the reference's reads. Chance cannot both cover so much of it and put so much of that in one pool only.
_LEAST_COVERED, _LEAST_APART = 0.6, 0.85
_MOST_DROPPED = 0.1  # if the samples lack more of it than this, a whole pool may not have been screened
_MOST_POOLS = 100


@dataclass(frozen=True, eq=False)
class Pools:
    samples: np.ndarray  # [pools, samples]: flags. A reference of the whole library is in every pool
    reagents: np.ndarray  # [pools, reagents]: flags


def find_pools(counts: Sequence[np.ndarray], references: np.ndarray) -> Pools | None:
    """None unless there are several. `counts` has each sample's, and `references` flags those that serve all pools."""
    pools = _sample_pools(counts, np.flatnonzero(~references))
    if len(pools) < 2:
        return None
    levels = np.stack([_mean_shares(counts, pool) for pool in pools])
    reagents: np.ndarray | None = levels > STRAY * levels.max(axis=0)
    if references.any():
        reagents = _divided(_mean_shares(counts, np.flatnonzero(references)), levels)
    samples = np.stack([np.isin(np.arange(len(counts)), pool) | references for pool in pools])
    return None if reagents is None else Pools(samples, reagents)


def fullest_samples(counts: Sequence[np.ndarray]) -> np.ndarray:
    """[samples]: flags for what may be references. They are the fullest, down to one that lacks another's reagents."""
    shares = np.stack([read_shares(sample).astype(np.float32) for sample in counts])
    present = _present(shares)
    order = np.argsort(-present.sum(axis=1), kind="stable")
    lacks = (present.astype(np.float32) @ shares.T <= _MOST_READS)[np.ix_(order, order)]
    return ~np.logical_or.accumulate(np.triu(lacks).any(axis=1))[np.argsort(order)]


def read_shares(counts: np.ndarray) -> np.ndarray:
    filled = np.fmax(counts, 0)  # a blank is no read
    return filled / (filled.sum() or 1)


def _mean_shares(counts: Sequence[np.ndarray], samples: np.ndarray) -> np.ndarray:
    return np.divide(sum(read_shares(counts[sample]) for sample in samples), len(samples))


def _present(shares: np.ndarray) -> np.ndarray:
    return shares > STRAY / shares.shape[-1]


def _sample_pools(counts: Sequence[np.ndarray], samples: np.ndarray) -> list[np.ndarray]:
    """From the fullest sample down, each joins the first one whose reagents have most of its reads."""
    present = {sample: _present(read_shares(counts[sample])) for sample in samples}
    pools: list[list[int]] = []
    for sample in sorted(samples, key=lambda sample: -np.count_nonzero(present[sample])):
        shares = read_shares(counts[sample])
        if own := next((pool for pool in pools if shares[present[pool[0]]].sum() > _MOST_READS), None):
            own.append(sample)
        elif len(pools) == _MOST_POOLS:
            return []
        elif shares.any():
            pools.append([sample])
    return [np.array(pool) for pool in sorted(map(sorted, pools))]


def _divided(start: np.ndarray, levels: np.ndarray) -> np.ndarray | None:
    """The members of each pool of `levels` [pools, reagents], if they divide the reference's shares between them."""
    highest = levels.max(axis=0)
    clear = highest > STRAY * start
    within = clear & (levels > STRAY * highest)
    covered = start @ clear
    if covered < _LEAST_COVERED or start @ (within.sum(axis=0) == 1) < _LEAST_APART * covered:
        return None
    if covered > 1 - _MOST_DROPPED:  # the rest dropped out, each in the pool that has its last reads
        return within | ((levels == highest) & (highest > 0))
    return within & (levels * (within @ start)[:, None] > STRAY * start)
