"""Samples that look more like another screen than like their own replicates."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from torchdemeter.assays.counts.abundance import Abundance, median
from torchdemeter.io.schemas import Column, TableFormat

_MOST_REAGENTS = 20_000
_FEWEST_REAGENTS = 50
_MARGIN = 0.1  # in correlation, beyond three standard errors
_AS_GOOD = 0.8  # of how well the other sample matches anything else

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


def likely_swaps(batch: Abundance) -> Iterator[tuple[Any, ...]]:
    """Rows of SWAPS. Fold changes are not used, since samples that share a reference share its noise."""
    samples, starts = batch.design.samples, set(batch.design.starts)
    measured = np.flatnonzero(2 * np.isnan(batch.logs).sum(axis=0) < len(samples))
    if len(measured) < _FEWEST_REAGENTS:
        return
    measured = measured[:: len(measured) // _MOST_REAGENTS + 1]
    profiles, margin = _profiles(batch.logs[:, measured]), _MARGIN + 3 / np.sqrt(len(measured))
    likeness = profiles @ profiles.T
    np.fill_diagonal(likeness, -np.inf)
    screens = {each.sample: name for name, replicates in batch.design.screens.items() for each in replicates}
    labels = [screens.get(each) or f"{each.cell_line} {each.condition}".strip() or "reference" for each in samples]
    start = np.array([sample in starts for sample in samples])
    group = np.where(start, -1, pd.factorize(np.array(labels, object))[0])  # all starting samples look alike
    # Arms of one infection share its chance losses.
    infection = pd.factorize(
        np.array([f"{each.cell_line}\n{each.replicate}" if each.replicate else each.name for each in samples], object)
    )[0]
    for i, sample in enumerate(samples):
        others = np.where((group == group[i]) | (infection == infection[i]), -np.inf, likeness[i])
        closest, own = int(others.argmax()), likeness[i, group == group[i]].max()
        fellows = likeness[closest, (group == group[closest]) & (np.arange(len(samples)) != closest)]
        # A lone plasmid has no replicate to lose to, so it must fit better than one of the other's replicates does.
        rival = fellows.min() if own == -np.inf and start[i] and len(fellows) else own
        if rival > -np.inf and others[closest] > max(max(rival, 0) + margin, _AS_GOOD * likeness[closest].max()):
            shown = float(own) if own > -np.inf else np.nan
            resembled = samples[closest].name, labels[closest], float(others[closest])
            yield batch.design.name, sample.name, labels[i], shown, *resembled


def _profiles(logs: np.ndarray) -> np.ndarray:
    """What sets each sample apart from the batch, as a vector of length 1."""
    values = logs.astype(np.float32)
    values -= np.nan_to_num(median(values.T))[:, None]
    values -= median(values)
    present = ~np.isnan(values)
    values[~present] = 0
    values -= present * (values.sum(axis=1) / np.maximum(present.sum(axis=1), 1)).astype(np.float32)[:, None]
    return values / np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-12)
