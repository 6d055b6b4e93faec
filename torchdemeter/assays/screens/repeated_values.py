"""Pools in disguise: a matrix that gives each siRNA of a well that well's value."""

import numpy as np
import pandas as pd

from torchdemeter.errors import InputError
from torchdemeter.library.pools import MAX_POOL, pool_of, pool_sizes
from torchdemeter.library.targets import Targets

_OVER_CHANCE = 5  # times the ties that rounding gives reagents of different genes
_LEAST_TIED_SHARE, _FEWEST_TIES = 0.02, 5
_HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)


def pool_labels(
    hairpins: np.ndarray, genes: np.ndarray, values: np.ndarray, targets: Targets, source: str
) -> np.ndarray:
    """Each hairpin's label, or that of its pool where a gene's reagents have equal `values` [lines, hairpins].

    Taken one by one, such copies would look like independent reagents that agree perfectly. `genes` has a number
    for each hairpin's gene, or -1.
    """
    rows = pd.DataFrame({"gene": genes, "values": _fingerprints(values)})
    rows = rows[rows.gene >= 0]
    # The hairpins of an essential gene may all lie on a floor at which the values were clipped.
    above_floor = np.zeros(len(hairpins), bool)
    for line in values:
        above_floor |= line > np.fmin.reduce(line)
    if not _tied_beyond_chance(rows[above_floor[rows.index]]):
        return hairpins
    labels = hairpins.copy()
    for places in rows.groupby(["gene", "values"]).indices.values():
        labels[rows.index[places]] = pool_of(hairpins[rows.index[places]])
    unfit = (pool_sizes(labels) > MAX_POOL) | ~targets.with_pools(labels).knows(labels)
    if len(wrong := hairpins[unfit & (labels != hairpins)]):
        raise InputError(
            f"{source}: the reagents of a gene, such as {wrong[0]!r}, have equal values, so they were not measured "
            "one by one. Give each pool one row, and list its sequences under that row's id in the targets file."
        )
    return labels


def _fingerprints(values: np.ndarray) -> np.ndarray:
    found = np.zeros(values.shape[1], np.uint64)
    for line in values:
        found *= _HASH_FACTOR
        found += np.where(np.isnan(line), np.float32("nan"), line + np.float32(0)).view(np.uint32)
    return found


def _tied_beyond_chance(rows: pd.DataFrame) -> bool:
    def pairs(*columns: str) -> float:
        sizes = rows.groupby(list(columns), sort=False).size().to_numpy()
        return float((sizes * (sizes - 1.0)).sum() / 2)

    within, tied = pairs("gene"), pairs("gene", "values")
    chance = (pairs("values") - tied) / max(len(rows) * (len(rows) - 1) / 2 - within, 1)
    return tied >= max(_FEWEST_TIES, within * max(_LEAST_TIED_SHARE, _OVER_CHANCE * chance))
