"""Finds the pools of a count table: sets of samples that were screened with different parts of the library."""

import numpy as np
from scipy.sparse.csgraph import connected_components

HOPPED = 0.05  # of an even share of a sample's reads. Index hopping gives other pools' reagents less
OVERLAP = 0.5


def find_pools(counts: np.ndarray) -> np.ndarray:
    """A code for each sample of `counts` [reagents, samples].

    Two samples are of one pool if either has most of its reads in reagents that the other has too. A bottleneck or
    strong selection leaves few reagents, but its start has them all.
    """
    shares = _shares(counts)
    overlap = shares.T @ (shares > HOPPED / len(shares)).astype(np.float32)
    return connected_components(overlap > OVERLAP, directed=False)[1]


def pool_shares(counts: np.ndarray, pools: np.ndarray) -> np.ndarray:
    """[reagents, pools]: a reagent's largest share of a sample's reads in each pool, or 0 if index hopping gave it."""
    shares = _shares(counts)
    largest = np.stack([shares[:, pools == pool].max(1) for pool in range(pools.max() + 1)], axis=1)
    return largest * (largest > HOPPED * largest.max(1, keepdims=True))


def _shares(counts: np.ndarray) -> np.ndarray:
    filled = np.nan_to_num(counts).astype(np.float32)
    return filled / filled.sum(0).clip(1e-30)
