"""A run's predicted fold changes, with their labels."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd
import torch

from torchdemeter.errors import InputError
from torchdemeter.io.records import Record
from torchdemeter.io.tables import Source
from torchdemeter.library.building import build_library, narrow_library
from torchdemeter.library.joining import gene_places
from torchdemeter.library.pools import members, pool_windows, unfit_reagent
from torchdemeter.library.reagents import Library
from torchdemeter.library.seeds import is_sequence
from torchdemeter.library.targets import read_targets
from torchdemeter.models.demeter.module import Demeter2
from torchdemeter.models.demeter.prediction import Effects, HairpinTerms, Moments, off_target_by_sequence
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
        found = np.empty((1 + sd, len(rows), len(self.labels)), np.float32)
        step = max(1, _VALUES_AT_ONCE // max(len(self.labels), len(self.library.hairpins)))
        for part in (slice(start, start + step) for start in range(0, len(rows), step)):
            found[:, part] = self._over_batches(rows[part], screened[:, rows[part]], sd=sd)
        index, columns = self.run.labels("lines")[wanted], pd.Index(self.labels, name="hairpin")
        return [
            pd.DataFrame(matrix if lines is None else matrix[order], index, columns, copy=False) for matrix in found
        ]

    def _over_batches(self, rows: np.ndarray, screened: np.ndarray, *, sd: bool) -> list[np.ndarray]:
        shape = (len(rows), len(self.labels))
        knockdown = self._knockdown(rows) if sd or self.anywhere else None
        count, total, squares = np.zeros((3, *shape), np.float32)
        for batch in np.flatnonzero(screened.any(1)).tolist():
            some = screened[batch]
            own = self._in_batch(rows[some], batch, None if knockdown is None else knockdown[some])
            count[some] += ~np.isnan(own.mean)
            total[some] += np.nan_to_num(own.mean)
            if sd:
                squares[some] += np.nan_to_num(own.mean**2 + own.variance)
        count[count == 0] = np.nan
        mean = total / count
        return [mean, np.sqrt(squares / count - mean**2)] if sd else [mean]

    @torch.no_grad()
    def _in_batch(self, rows: np.ndarray, batch: int, knockdown: Moments | None) -> Moments:
        """The module predicts the batch's own hairpins, so that a subclass's terms count."""
        held = ~np.isnan(self.offsets[batch])
        columns = np.append(np.where(held, held.cumsum() - 1, -1), -1)[self.places]
        mean = self.module(rows.tolist(), batch).cpu().numpy()
        if knockdown is None:
            return Moments(np.where(columns < 0, np.nan, mean[:, columns]), np.zeros(()))
        offset, noise = (self.run.array(f"screens/{name}")[batch, rows, None] for name in ("offset", "noise_variance"))
        effects = knockdown * self.scales[batch, rows, None]
        elsewhere = Moments(effects.mean + offset, noise) + Moments.over(
            (self.offsets[batch] - self._mean_offset)[held]
        )
        own = Moments(mean, self.module.noise(rows.tolist(), batch).cpu().numpy())
        found = own.at(columns, elsewhere if self.anywhere else Moments(np.array(np.nan), np.array(np.nan)))
        return Moments(found.mean, found.variance + effects.variance)

    def _knockdown(self, rows: np.ndarray) -> Moments:
        genes, seeds = (self._effects(kind, rows) for kind in ("gene", "seed"))
        signal = self.run.array("lines/screen_signal")[rows]
        found = self._screened.knockdown(genes, seeds, signal).at(self.places, Moments(np.zeros(()), np.zeros(())))
        if self.unscreened is not None:
            new = self.unscreened.knockdown(genes, seeds, signal)
            found = new.at(pd.Index(self.unscreened.library.hairpins).get_indexer(self.labels), found)
        return found

    def _effects(self, kind: str, rows: np.ndarray) -> Effects:
        run, names = self.run, self.run.array("lines/id")[rows]
        mean, sd = (run.unscaled(f"{kind}_effect{part}", names).to_numpy() for part in ("", "_sd"))
        shared = Moments(run.array(f"{kind}s/mean_effect"), run.array(f"{kind}s/mean_effect_sd") ** 2)
        return Effects(Moments(mean, sd**2), shared, getattr(self.module, f"{kind}_spread").cpu().numpy())

    @cached_property
    def _mean_offset(self) -> np.ndarray:
        """[hairpins]: over their batches."""
        return np.ma.masked_invalid(self.offsets).mean(axis=0).filled(0)

    @cached_property
    def _screened(self) -> HairpinTerms:
        run, library = self.run, self.library
        gene_efficacy, seed_efficacy, other, other_sd = (
            run.array(f"hairpins/{name}") for name in ("gene_efficacy", "seed_efficacy", "off_target", "off_target_sd")
        )
        by_seeds = seed_efficacy * (library.seed_incidence @ run.array("seeds/mean_effect"))
        # Each screen that has a hairpin measures its average, however uncertain its split into causes remains.
        precision = np.nansum(self.scales**2 / run.array("screens/noise_variance"), axis=1) @ ~np.isnan(self.offsets)
        variance = other_sd**2 / (1 + other_sd**2 * precision)
        off_target = Moments(other + by_seeds + self._mean_offset / np.nanmean(self.scales), variance)
        genes, seeds = np.arange(len(library.genes)), np.arange(len(library.seeds))
        on_genes, on_seeds = (Moments(efficacy, 0 * efficacy) for efficacy in (gene_efficacy, seed_efficacy))
        return HairpinTerms(library, True, genes, seeds, on_genes, on_seeds, off_target)

    def _describe(self, new: Library) -> HairpinTerms:
        run, library, known = self.run, self.library, self._screened
        measured = np.flatnonzero(~np.isnan(self.offsets).all(axis=0))
        off_target = off_target_by_sequence(
            narrow_library(library, measured), known.off_target.mean[measured], new.sequences
        )
        unsure = Moments(np.zeros(()), np.mean(run.array("hairpins/off_target_sd")[measured] ** 2))
        # Efficacies show only where effects are large.
        size = run.array("genes/mean_effect") ** 2 + self.module.gene_spread.cpu().numpy() ** 2
        gene_efficacy = Moments.over(known.gene_efficacy.mean, library.gene_incidence @ size)
        genes, seeds = gene_places(new.genes, library.genes), run.labels("seeds").get_indexer(new.seeds)
        seed_efficacy = Moments.over(known.seed_efficacy.mean)
        return HairpinTerms(new, False, genes, seeds, gene_efficacy, seed_efficacy, off_target + unsure)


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
