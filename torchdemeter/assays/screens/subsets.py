"""Parts of a set of screens, for quick trials and for held-out evaluation. The results are in memory."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from torchdemeter.assays.screens.batches import Batch, Screens
from torchdemeter.assays.screens.digests import screens_digest, values_digest
from torchdemeter.errors import InputError
from torchdemeter.io.options import Whole, checked
from torchdemeter.io.records import Record, some
from torchdemeter.library.building import narrow_library
from torchdemeter.library.reagents import Library


def subset(screens: Screens, *, lines: Iterable[str] | None = None, genes: Iterable[str] | None = None) -> Screens:
    """Keep these cell lines, and the hairpins that target these genes, with any other gene that they target."""
    kept_lines = _chosen(screens.lines, lines, "cell lines")
    kept_hairpins = np.ones(len(screens.library.hairpins), bool)
    if genes is not None:
        kept_hairpins = screens.library.gene_incidence @ _chosen(screens.library.genes, genes, "genes") > 0
    batches = []
    for batch in screens.batches:
        rows, columns = np.flatnonzero(kept_lines[batch.lines]), kept_hairpins[batch.hairpins]
        values = np.empty((len(rows), columns.sum()), np.float32)
        for i in range(len(rows)):
            values[i] = batch.values[rows[i : i + 1]][0, columns]
        present = ~np.isnan(values)
        if present.any():
            has_line, has_hairpin = present.any(axis=1), present.any(axis=0)
            labels = batch.lines[rows][has_line], batch.hairpins[columns][has_hairpin]
            batches.append(Batch(batch.name, *labels, values[np.ix_(has_line, has_hairpin)]))
    if not batches:
        raise InputError("The chosen cell lines and genes have no values. Choose others.")
    used_lines = np.unique(np.concatenate([batch.lines for batch in batches]))
    used_hairpins = np.unique(np.concatenate([batch.hairpins for batch in batches]))
    library = narrow_library(screens.library, used_hairpins)
    record = Record.joined(screens.record)
    record.note("Cell lines outside the subset are left out.", np.delete(screens.lines, used_lines))
    record.note("Hairpins outside the subset are left out.", np.delete(screens.library.hairpins, used_hairpins))
    renumbered = [
        replace(batch, lines=used_lines.searchsorted(batch.lines), hairpins=used_hairpins.searchsorted(batch.hairpins))
        for batch in batches
    ]
    return _screens_of(library, screens.lines[used_lines], renumbered, record)


def hold_out(screens: Screens, share: float, *, seed: int = 0) -> tuple[Screens, Screens]:
    """Split the values at random, to fit one part and test predictions on the other.

    A hairpin or line that would lose all of its values in a batch keeps one for training.

    Args:
        screens: From `read_screens`.
        share: The share of the values to hold out.
        seed: Decides which.

    Returns:
        The training and the test screens, in memory. Both have the labels and batches of `screens`, and each is
        blank where the other has a value.
    """
    if not 0 <= share < 1:
        raise InputError(f"The share of values to hold out is {share}. It must be at least 0 and under 1.")
    rng = np.random.default_rng(checked("seed", seed, Whole))
    train, test, count = [], [], 0
    for batch in screens.batches:
        values = batch.values[np.arange(len(batch.lines))]
        draws = rng.random(values.shape, np.float32)
        draws[np.isnan(values)] = -1
        held = (draws >= 0) & (draws < share)
        held[draws.argmax(axis=0), np.arange(values.shape[1])] = False
        held[np.arange(len(values)), draws.argmax(axis=1)] = False
        count += int(held.sum())
        train.append(replace(batch, values=np.where(held, np.nan, values)))
        test.append(replace(batch, values=np.where(held, values, np.nan)))
    record = Record.joined(screens.record)
    if count:
        record.note("Values of these batches are held out at random.", [batch.name for batch in train], count)
    training, testing = (_screens_of(screens.library, screens.lines, part, record) for part in (train, test))
    return training, testing


def _chosen(labels: np.ndarray, wanted: Iterable[str] | None, what: str) -> np.ndarray:
    if wanted is None:
        return np.ones(len(labels), bool)
    names = {wanted} if isinstance(wanted, str) else set(wanted)
    if unknown := names - set(labels):
        raise InputError(f"The screens lack the {what} {some(sorted(unknown, key=str))}. They have {some(labels)}.")
    return pd.Index(labels).isin(names)


def _screens_of(library: Library, lines: np.ndarray, batches: list[Batch], record: Record) -> Screens:
    digest = screens_digest(library, lines, batches, [values_digest(batch.values[:]) for batch in batches])
    return Screens(library, lines, tuple(batches), digest, record.as_json())
