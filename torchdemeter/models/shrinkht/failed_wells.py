"""Wells that have failed, by a blocked tip or a bubble, and so disagree with their replicates by more than noise.

Wells fail one by one. Left to the noise prior, they would give it a tail so heavy that replicates which agree on a dead
well could pass for noise too.
"""

import numpy as np
from scipy.special import chdtri

from torchdemeter.models.shrinkht.linear_terms import LinearTerms
from torchdemeter.models.shrinkht.signal_level import box_cox

_FAILED = 4.0  # times the usual SD between replicates
_NEAR = 1 / 6  # of the gap between two replicates


def failed_wells(
    values: np.ndarray, terms: LinearTerms, inert: np.ndarray, power: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return which `values` [rows, samples] have failed, and the rows that disagree although no one well is to blame.

    A well has failed if its row's replicates disagree, and agree without it. If that is true of either of two, the one
    with the weaker effect stays, unless they point opposite ways and neither is near no effect.
    """
    even = box_cox(values - inert, power)
    even = even - terms.sample_shifts(even)
    squares, spare = terms.between_replicates(even)
    limit = _FAILED**2 * np.median((squares / chdtri(spare.clip(1), 0.5))[spare > 0])
    disagree = (squares > limit * spare) & (limit > 0) & terms.estimable(values)
    rows = np.flatnonzero(disagree)
    effects = np.full((len(rows), values.shape[1]), np.nan)  # without each sample, where the others agree
    for sample in range(values.shape[1]):
        others = np.where(np.arange(values.shape[1]) == sample, np.nan, even[rows])
        squares, spare = terms.between_replicates(others)
        agree = terms.estimable(others) & (squares <= limit * spare)
        effects[agree, sample] = terms.differences(others[agree])
    low, high, sizes = (
        np.fmin.reduce(effects, 1),
        np.fmax.reduce(effects, 1),
        np.nan_to_num(np.abs(effects), nan=np.inf),
    )
    blamed = (low * high >= 0) | (sizes.min(1) < _NEAR * (high - low))
    failed = np.zeros(values.shape, bool)
    failed[rows[blamed], sizes[blamed].argmin(1)] = True
    return failed, disagree & ~failed.any(1)
