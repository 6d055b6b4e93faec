"""Screens that hold nothing but noise.

A screen that worked agrees with the other screens of its hairpins, and within it, hairpins that share a gene or a seed
agree with each other. Each of these is a correlation, whose z-score is standard normal in a failed screen, and in a
working one is near what the other screens lead one to expect. The second kind tells which of two screens has failed.
"""

import numpy as np
from scipy import sparse

from torchdemeter.assays.screens.batches import Screens

WORKS = 3.5  # a z-score that shows a screen to be among those that set the expectation
SCATTER = 0.3  # of working screens' correlations, as a share of the typical one
ODDS_OF_WORKING = 5.0
MOST_VALUES = 2**22  # of the screens together; a larger library is thinned, by whole genes
LIMIT = 3.0  # SDs, at which values are clipped


def failed_screens(screens: Screens) -> np.ndarray:
    """[batches, lines]: true for each screen that has failed."""
    library, failed = screens.library, np.zeros((len(screens.batches), len(screens.lines)), bool)
    places = [(index, line) for index, batch in enumerate(screens.batches) for line in batch.lines]
    if len(places) < 2:
        return failed
    gene = np.arange(len(library.hairpins))
    gene[library.targets[:, 0]] = library.targets[:, 1]
    kept = gene % (1 + len(places) * len(gene) // MOST_VALUES) == 0
    scores = _standard_scores(screens, kept)
    measured = (scores != 0).astype(np.float32)
    others = (scores.sum(0) - scores) / np.sqrt((measured.sum(0) - measured).clip(1)) * measured
    sums = [((scores * others).sum(1), (others != 0).sum(1), np.square(others).sum(1))]
    for incidence in (library.gene_incidence, library.seed_incidence):
        members = sparse.csr_array(incidence[kept] > 0, dtype=np.float32).T
        pairs = _pair_sums(members, measured)
        sums.append((_pair_sums(members, scores), pairs, 2 * pairs))  # hairpins that share one seed often share two
    product, count, variance = np.array(sums).transpose(1, 0, 2)
    z, root = product / np.sqrt(variance.clip(1)), np.sqrt(count.clip(1))
    works = z.max(0) > WORKS
    if works.any():
        expected = np.median((z / root)[:, works], axis=1, keepdims=True).clip(0) * root * (count > 0)
        spread = 1 + (SCATTER * expected) ** 2
        for_failure = (((z - expected) ** 2 / spread + np.log(spread) - z.clip(0) ** 2) / 2).sum(0)
        failed[tuple(np.array(places)[~works & (for_failure > np.log(ODDS_OF_WORKING))].T)] = True
    return failed


def _standard_scores(screens: Screens, kept: np.ndarray) -> np.ndarray:
    """[screens, kept hairpins]; 0 where missing."""
    rows, column = [], np.cumsum(kept) - 1
    for batch in screens.batches:
        own = kept[batch.hairpins]
        for lines in np.array_split(np.arange(len(batch.lines)), 1 + len(batch.lines) // 32):
            values = batch.values[lines].compress(own, axis=1)
            measured = ~np.isnan(values)
            values, count = np.where(measured, values, 0), measured.sum(1, keepdims=True, dtype=np.float32).clip(1)
            for limit in (LIMIT, np.inf):
                values = (values - values.sum(1, keepdims=True) / count) * measured
                sd = np.sqrt(np.square(values).sum(1, keepdims=True) / count)
                values = (values / np.where(sd > 0, sd, 1)).clip(-limit, limit)
            rows.append(np.zeros((len(lines), kept.sum()), np.float32))
            rows[-1][:, column[batch.hairpins[own]]] = values
    return np.concatenate(rows)


def _pair_sums(members: sparse.sparray, values: np.ndarray) -> np.ndarray:
    """[screens]: the sum of products over the pairs of hairpins that are `members` [sets, hairpins] of one set."""
    return (np.square(members @ values.T).sum(0) - np.square(values) @ members.sum(0)) / 2
