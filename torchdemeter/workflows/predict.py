"""A run's predicted fold changes, with their labels."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd
import torch

from torchdemeter.errors import InputError
from torchdemeter.io.records import Record, some
from torchdemeter.io.tables import Source
from torchdemeter.library.building import build_library
from torchdemeter.library.pools import members, pool_windows, unfit_reagent
from torchdemeter.library.reagents import Library
from torchdemeter.library.seeds import is_sequence
from torchdemeter.library.targets import read_targets
from torchdemeter.models.demeter.equation import fold_change
from torchdemeter.models.demeter.module import Demeter2
from torchdemeter.models.demeter.prediction import Effects, HairpinTerms, Moments, over_batches, unseen_offsets
from torchdemeter.results.datasets import TERMS
from torchdemeter.results.reader import Results

_VALUES_AT_ONCE = 2**21


class Predictor:
    """Predicts the run's own hairpins in the batches that have them, or any in `targets` in every batch."""

    def __init__(self, run: Results, module: Demeter2, targets: Source | None) -> None:
        self.run, self.module, self.library, self.anywhere = run, module, run.library, targets is not None
        self.offsets, self.scales = run.array("hairpin_offsets/mean"), run.array("screens/scale")
        self.labels, new = (self.library.hairpins, None) if targets is None else _read_hairpins(targets, self.library)
        self.unscreened = None if new is None else self._describe(new)
        self.places = run.labels("hairpins").get_indexer(self.labels)

    def __call__(self, lines: Sequence[str] | None, batch: str | None, *, sd: bool) -> list[pd.DataFrame]:
        """The mean, and with `sd` also the SD, of a fold change in one of each line's batches, or in `batch`."""
        screened = ~np.isnan(self.scales)
        if batch is not None:
            screened &= (np.arange(len(screened)) == self.run.batch_index(batch))[:, None]
        wanted = np.flatnonzero(screened.any(0)) if lines is None else self.run.line_indices(lines)
        rows, order = np.unique(wanted, return_inverse=True)
        if self.anywhere:
            self._require_known_terms(screened[:, rows].any(1), sd=sd)
        found = np.empty((1 + sd, len(rows), len(self.labels)), np.float32)
        step = max(1, _VALUES_AT_ONCE // max(len(self.labels), len(self.library.hairpins)))
        for part in (slice(start, start + step) for start in range(0, len(rows), step)):
            found[:, part] = self._over_batches(rows[part], screened[:, rows[part]], sd=sd)
        index, columns = self.run.labels("lines")[wanted], pd.Index(self.labels, name="hairpin")
        return [
            pd.DataFrame(matrix if lines is None else matrix[order], index, columns, copy=False) for matrix in found
        ]

    def _require_known_terms(self, batches: np.ndarray, *, sd: bool) -> None:
        """A subclass's methods serve only a batch's own hairpins. `batches` flags those to predict."""
        own = [method for method in ("forward", "noise")[: 1 + sd] if self.module.overrides(method)]
        for batch in np.flatnonzero(batches) if own else ():
            if len(outside := self.labels[(self.places < 0) | np.isnan(self.offsets[batch, self.places])]):
                raise InputError(
                    f"The batch {self.run.array('batches/id')[batch]} lacks the hairpins {some(outside)}, so the "
                    f"{own[0]} of {type(self.module).__name__} cannot predict them. Leave them out of `hairpins`."
                )

    def _over_batches(self, rows: np.ndarray, screened: np.ndarray, *, sd: bool) -> list[np.ndarray]:
        knockdown = self._knockdown(rows) if sd or self.anywhere else None
        batches = (
            (own, self._in_batch(rows[own], batch, None if knockdown is None else knockdown[own]))
            for batch, own in enumerate(screened)
            if own.any()
        )
        return over_batches(batches, (len(rows), len(self.labels)), sd=sd)

    @torch.no_grad()
    def _in_batch(self, rows: np.ndarray, batch: int, knockdown: Moments | None) -> Moments:
        """The module predicts the batch's own hairpins, so that a subclass's terms count."""
        held = ~np.isnan(self.offsets[batch])
        columns = np.append(np.where(held, held.cumsum() - 1, -1), -1)[self.places]
        mean = self.module(rows.tolist(), batch).cpu().numpy()
        if knockdown is None:
            return Moments(np.where(columns < 0, np.nan, mean[:, columns]), np.zeros(()))
        offset, noise = (self.run.array(f"screens/{name}")[batch, rows, None] for name in ("offset", "noise_variance"))
        scale = self.scales[batch, rows, None]
        unfitted = np.append(self.module.offset_variance.cpu().numpy(), 0)[self.places]  # as `noise` has it
        elsewhere = fold_change(
            Moments(knockdown.mean, unfitted),  # its own variance is added below, for the batch's hairpins too
            screen_scale=scale,
            screen_offset=Moments(offset, noise),
            hairpin_offset=self._unseen_offsets[batch],
        )
        own = Moments(mean, self.module.noise(rows.tolist(), batch).cpu().numpy())
        found = own.at(columns, elsewhere if self.anywhere else Moments(np.array(np.nan), np.array(np.nan)))
        return Moments(found.mean, found.variance + (knockdown * scale).variance)

    def _knockdown(self, rows: np.ndarray) -> Moments:
        genes, seeds = (self._effects(kind, rows) for kind in ("gene", "seed"))
        signal = self.run.array("lines/screen_signal")[rows]
        found = self._screened.knockdown(genes, seeds, signal)
        if self.module.sizes["further"]:
            found += self._effects("further", rows).totals().summed(self.module.further.incidence)
        found = found.at(self.places, Moments(np.zeros(()), np.zeros(())))
        if self.unscreened is not None:
            new = self.unscreened.knockdown(genes, seeds, signal)
            found = new.at(pd.Index(self.unscreened.library.hairpins).get_indexer(self.labels), found)
        return found

    def _effects(self, kind: str, rows: np.ndarray) -> Effects:
        run, group, names = self.run, kind if kind == "further" else f"{kind}s", (f"{kind}_effect", f"{kind}_effect_sd")
        mean, sd = (run.scale.for_matrix(name).invert(run.array(name, rows)) for name in names)
        shared = Moments(run.array(f"{group}/mean_effect"), run.array(f"{group}/mean_effect_sd") ** 2)
        return Effects(Moments(mean, sd**2), shared, getattr(self.module, f"{kind}_spread").cpu().numpy())

    @cached_property
    def _unseen_offsets(self) -> list[Moments]:
        return unseen_offsets(self.offsets)

    @cached_property
    def _terms(self) -> dict[str, np.ndarray]:
        return {term.path: self.run.array(term.path) for term in TERMS if self.run.has(term.path)}

    @cached_property
    def _screened(self) -> HairpinTerms:
        return HairpinTerms.of_screened(self.library, self._terms)

    def _describe(self, new: Library) -> HairpinTerms:
        if self.module.sizes["further"]:
            raise InputError(
                f"{self.run.path} lacks the hairpins {some(new.hairpins)}, so it does not know which effects of "
                f"{some(dict.fromkeys(self.module.further.names))} they have. Leave them out of `hairpins`."
            )
        seeds, spread = self.run.labels("seeds").get_indexer(new.seeds), self.module.gene_spread.cpu().numpy()
        return self._screened.of_unscreened(new, seeds, self._terms, spread)


def _read_hairpins(source: Source, fitted: Library) -> tuple[np.ndarray, Library | None]:
    """The table's reagents, labelled by id or by sequence as the run's are, and the library of those it lacks."""
    targets, kind = read_targets(source, Record()), fitted.sequence_kind
    labels = targets.sequences.index.to_numpy(object)
    alike = (labels == targets.known_sequences(labels)) == all(map(is_sequence, members(fitted.hairpins)[1]))
    labels = labels[alike] if alike.any() else labels
    new = np.sort(labels[~pd.Index(labels).isin(fitted.hairpins)])
    if not len(new):
        return labels, None
    sequences = np.full(len(new), "", object) if kind == "none" else targets.sequences_of(new)
    if unfit := unfit_reagent(sequences, kind):
        raise InputError(f"{targets.source}: {unfit[1]}. Give each new hairpin a sequence of the run's kind, {kind}.")
    return labels, build_library(new, targets.pairs, targets.symbols, pool_windows(sequences, kind), kind, sequences)
