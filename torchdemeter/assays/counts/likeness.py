"""How alike samples are: how they cluster, and which look more like another screen than like their replicates."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from torchdemeter.assays.counts.abundance import median
from torchdemeter.assays.sample_groups import Sample
from torchdemeter.io.schemas import Column, TableFormat

MOST_COMPARED = 50  # of a screen's replicates, so that time grows in step with their number
_MOST_REAGENTS = 20_000
_FEWEST_REAGENTS = 50
_MARGIN = 0.1  # in correlation, beyond three standard errors
_AS_GOOD = 0.8  # of how well the other sample matches anything else
_DIRECTIONS, _ROUNDS = 12, 8

SWAPS = TableFormat(
    "lfc-quality-swaps",
    "Samples that may be mislabelled. Correlations are of log abundance, less each reagent's median in the batch.",
    (
        Column("batch", "text", "The batch."),
        Column("sample", "text", "The sample."),
        Column("labelled", "text", "Its screen, or its line and condition if it is only a reference."),
        Column("own_correlation", "float", "With the closest of its replicates."),
        Column("resembles", "text", "The closest sample of another screen."),
        Column("resembles_screen", "text", "That sample's screen."),
        Column("correlation", "float", "With that sample."),
    ),
)


def compared(n: int) -> np.ndarray:
    """The replicates that all `n` are compared with: every one, or some at even steps."""
    return np.arange(0, n, (n - 1) // MOST_COMPARED + 1)


class Likeness:
    """What sets each sample apart from its batch. Fold changes are not used, since they share a reference's noise."""

    def __init__(self, logs: np.ndarray) -> None:
        """`logs` is [samples, reagents]."""
        measured = np.flatnonzero(2 * np.isnan(logs).sum(axis=0) < len(logs))
        values = logs[:, measured[:: len(measured) // _MOST_REAGENTS + 1]].astype(np.float32)
        if values.size:
            values -= np.nan_to_num(median(values.T))[:, None]
            values -= median(values)
        present = ~np.isnan(values)
        values[~present] = 0
        values -= present * (values.sum(axis=1) / np.maximum(present.sum(axis=1), 1)).astype(np.float32)[:, None]
        self._profiles = values

    def components(self) -> np.ndarray:
        """[samples, 4]: the first two principal components, in log2 for each reagent, and their shares of variance."""
        centred = self._profiles - self._profiles.mean(axis=0)
        if min(centred.shape) < 3 or not centred.any():
            return np.full((len(centred), 4), np.nan)
        basis = np.random.default_rng(0).standard_normal((len(centred), _DIRECTIONS), np.float32)
        for _ in range(_ROUNDS):  # subspace iteration, whose time is linear in the samples
            basis = np.linalg.qr(centred @ (centred.T @ basis))[0]
        reduced = (basis.T @ centred).astype(float)
        squares, turn = (part[..., :-3:-1] for part in np.linalg.eigh(reduced @ reduced.T))
        scores = basis @ turn * np.sqrt(np.maximum(squares, 0) / centred.shape[1])
        scores *= np.sign(scores[np.abs(scores).argmax(axis=0), [0, 1]])
        return np.hstack([scores, np.tile(squares / np.square(centred).sum(dtype=float), (len(scores), 1))])

    def swaps(self, samples: Sequence[Sample], labels: Sequence[str], start: np.ndarray) -> Iterator[tuple[Any, ...]]:
        """Rows of SWAPS, less the batch. Samples with one label are replicates, and so are all that are a `start`."""
        if self._profiles.shape[1] < _FEWEST_REAGENTS:
            return
        margin = _MARGIN + 3 / np.sqrt(self._profiles.shape[1])
        group = np.where(start, -1, pd.factorize(np.array(labels, object))[0])
        # Arms of one infection share its chance losses.
        infections = [f"{each.cell_line}\n{each.replicate}" if each.replicate else each.name for each in samples]
        infection = pd.factorize(np.array(infections, object))[0]
        members = pd.Series(group).groupby(group).indices.values()
        panel = np.sort(np.concatenate([own[compared(len(own))] for own in members]))
        profiles = self._profiles / np.maximum(np.linalg.norm(self._profiles, axis=1, keepdims=True), 1e-12)
        likeness = profiles @ profiles[panel].T
        likeness[panel, np.arange(len(panel))] = -np.inf
        for i, sample in enumerate(samples):
            alike = group[panel] == group[i]
            others = np.where(alike | (infection[panel] == infection[i]), -np.inf, likeness[i])
            closest, best, own = panel[others.argmax()], others.max(), likeness[i, alike].max()
            fellows = likeness[closest, (group[panel] == group[closest]) & (panel != closest)]
            # A lone plasmid has no replicate to lose to, so it must fit better than one of the other's replicates does.
            rival = fellows.min() if own == -np.inf and start[i] and len(fellows) else own
            if rival > -np.inf and best > max(max(rival, 0) + margin, _AS_GOOD * likeness[closest].max()):
                shown = float(own) if own > -np.inf else np.nan
                yield sample.name, labels[i], shown, samples[closest].name, labels[closest], float(best)
