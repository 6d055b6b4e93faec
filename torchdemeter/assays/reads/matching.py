"""Assigns reads to reagents and samples."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from torchdemeter.assays.reads.barcodes import NO_SAMPLE, BarcodePlace, Barcodes
from torchdemeter.assays.reads.lanes import Lane
from torchdemeter.assays.reads.layout import Layout, learn_layouts
from torchdemeter.library.search import WORD, Search, Text, ranges
from torchdemeter.library.seeds import reverse_complement

UNMAPPED, AMBIGUOUS = -1, -2
STRANDS = ("forward", "reverse")
KEPT_UNMAPPED = 20_000
_ENOUGH_REAGENTS = 200  # to be sure of the layout
_LEARNING_READS = 5_000
_RETRIES = 8  # after so many blocks in a row, only every such block is learned from
_BLOCKS_AT_ONCE = 64
_POOR_FLANKS = 3  # mismatches
_SHOWN_BASES = 150
_Places: TypeAlias = tuple[np.ndarray, np.ndarray]  # each one's read, and where it is in the text


@dataclass(eq=False)
class Tally:
    """What the reads of one file came to, for each of its samples."""

    counts: np.ndarray  # [samples, reagents]
    reads: np.ndarray
    inexact: np.ndarray
    ambiguous: np.ndarray
    no_barcode: int = 0
    unmapped: Counter[tuple[int, str]] = field(default_factory=Counter)  # the commonest; lower bounds in a large file
    layouts: list[Layout] = field(default_factory=lambda: [Layout(), Layout()])  # by strand
    barcode_places: list[BarcodePlace | None] = field(default_factory=lambda: [None, None])  # likewise
    _waiting: list[tuple[np.ndarray, pa.Array]] = field(default_factory=list)  # unmapped reads, after their samples

    def add(self, reads: pa.Array, samples: np.ndarray, reagents: np.ndarray, inexact: np.ndarray) -> None:
        known = samples != NO_SAMPLE
        self.no_barcode += len(known) - int(np.count_nonzero(known))
        for total, chosen in ((self.reads, True), (self.inexact, inexact), (self.ambiguous, reagents == AMBIGUOUS)):
            total += np.bincount(samples[known & chosen], minlength=len(total))
        np.add.at(self.counts.ravel(), (samples * self.counts.shape[1] + reagents)[known & (reagents >= 0)], 1)
        left = np.flatnonzero(known & (reagents == UNMAPPED))
        self._waiting.append((samples[left], reads.take(left)))
        if len(self._waiting) == _BLOCKS_AT_ONCE:
            self.count_unmapped()

    def count_unmapped(self) -> None:
        """Take in the reads that are waiting. Only the commonest of them become Python objects."""
        if not self._waiting:
            return
        samples, reads = zip(*self._waiting, strict=True)
        coded = pc.utf8_slice_codeunits(pa.concat_arrays(reads), 0, _SHOWN_BASES).dictionary_encode()
        keys, seen = np.unique(np.concatenate(samples) << 32 | coded.indices.to_numpy(), return_counts=True)
        commonest = np.argsort(-seen, kind="stable")[:KEPT_UNMAPPED]
        shown = coded.dictionary.take(keys[commonest] & 0xFFFFFFFF).to_pylist()
        pairs = zip((keys[commonest] >> 32).tolist(), shown, strict=True)
        self.unmapped.update(dict(zip(pairs, seen[commonest].tolist(), strict=True)))
        self._waiting.clear()
        if len(self.unmapped) > 10 * KEPT_UNMAPPED:
            self.unmapped = Counter(dict(self.unmapped.most_common(KEPT_UNMAPPED)))


@dataclass(frozen=True, eq=False)
class _Assigned:
    """For each read of a block, its reagent; and where it has one, the match's strand and start."""

    reagents: np.ndarray
    strands: np.ndarray
    starts: np.ndarray


class Matcher:
    """A library's distinct sequences, indexed on both strands."""

    def __init__(self, sequences: Sequence[str], mismatches: int) -> None:
        strands = (sequences, list(map(reverse_complement, sequences)))
        self._size = len(sequences)
        self._exact = [Search(strand) for strand in strands]
        self._inexact = [Search(strand, 1) for strand in strands] if mismatches else []

    def tally(self, blocks: Iterable[pa.Array], lane: Lane) -> Tally:
        size = len(lane.samples)
        tally, evidence = Tally(np.zeros((size, self._size), np.int64), *np.zeros((3, size), np.int64)), 0
        barcodes = Barcodes(lane.barcodes) if lane.barcodes else None
        for number, reads in enumerate(blocks):
            text = Text.of(reads)
            # The first tiles of a run may be all noise, and a file that was joined by hand starts with one sample.
            unplaced = barcodes and all(place is None or place.constant for place in tally.barcode_places)
            unsure = evidence < min(_ENOUGH_REAGENTS, self._size / 2)
            if (unsure or unplaced) and (number < _RETRIES or number % _RETRIES == 0):
                some = np.arange(0, len(reads), len(reads) // _LEARNING_READS + 1)
                matches = [_matches(search, text, _anywhere(text, some, search)) for search in self._exact]
                if better := (n_reagents := max(len(np.unique(found[1])) for found in matches)) > evidence:
                    tally.layouts, evidence = learn_layouts(text, matches), n_reagents
                if barcodes and (better or unplaced):
                    tally.barcode_places = [
                        (barcodes.locate(text, found) or place) if layout.offsets else None
                        for found, layout, place in zip(matches, tally.layouts, tally.barcode_places, strict=True)
                    ]
            assigned, inexact = self._assign(text, tally.layouts)
            samples = self._samples(text, assigned, barcodes, tally) if barcodes else np.zeros(len(reads), np.int64)
            tally.add(reads, samples, assigned.reagents, inexact)
        tally.count_unmapped()
        return tally

    def _assign(self, text: Text, layouts: list[Layout]) -> tuple[_Assigned, np.ndarray]:
        """Each read's reagent, and whether it needed a mismatch."""
        reagents = np.full(len(text.starts), UNMAPPED)
        assigned, every = _Assigned(reagents, *np.zeros((2, len(reagents)), np.int64)), np.arange(len(reagents))
        flanked = [layout.flanked(text, every) for layout in layouts]
        _place(assigned, text, self._exact, layouts, flanked)
        # Most of the rest hold a misread or unknown hairpin in its usual place, and need no search of their length.
        astray = reagents == UNMAPPED
        for layout, (reads, _) in zip(layouts, flanked, strict=True):
            if layout.before.n_bases == WORD:
                astray[reads] = False
        _place(assigned, text, self._exact, layouts, [_anywhere(text, every[astray], self._exact[0])] * 2)
        left = reagents == UNMAPPED
        if self._inexact:
            _place(assigned, text, self._inexact, layouts, [layout.places(text, every[left]) for layout in layouts])
        return assigned, left & (reagents >= 0)

    def _samples(self, text: Text, assigned: _Assigned, barcodes: Barcodes, tally: Tally) -> np.ndarray:
        """Each read's sample. One with no reagent is tried at each usual offset, and needs a single answer."""
        samples, lengths = np.full(len(text.starts), NO_SAMPLE), self._exact[0].lengths
        unmapped, found = np.flatnonzero(assigned.reagents < 0), [np.empty((2, 0), np.int64)]
        for strand, (layout, place) in enumerate(zip(tally.layouts, tally.barcode_places, strict=True)):
            if place is None:
                continue
            mapped = np.flatnonzero((assigned.reagents >= 0) & (assigned.strands == strand))
            offsets = np.array(layout.offsets if place.follows_reagent else layout.offsets[:1])
            reads = np.concatenate([mapped, np.repeat(unmapped, len(offsets))])
            starts = np.concatenate([assigned.starts[mapped], (text.starts[unmapped, None] + offsets).ravel()])
            reagents = np.maximum(assigned.reagents[reads], 0)
            own = barcodes.read(text, np.stack([reads, reagents, starts, starts + lengths[reagents]]), place)
            found.append(np.stack([reads, own])[:, own != NO_SAMPLE])
        reads, own = np.concatenate(found, axis=1)
        samples[reads] = own
        samples[reads[samples[reads] != own]] = NO_SAMPLE
        return samples


def _place(
    assigned: _Assigned, text: Text, searches: list[Search], layouts: list[Layout], places: list[_Places]
) -> None:
    """Give each read the one reagent whose match, at one of its strand's `places`, fits the flanks best."""
    found = [np.empty((5, 0), np.int64)]
    for strand, (search, layout, searched) in enumerate(zip(searches, layouts, places, strict=True)):
        if not len(searched[0]):
            continue
        reads, reagents, starts, stops = _matches(search, text, searched)
        misfit = layout.mismatches(text, starts, stops)
        # A misread hairpin may match a neighbour that overlaps it, and a control hairpin may match the vector.
        poor = np.flatnonzero(misfit >= _POOR_FLANKS)
        misplaced = poor[layout.anchored_elsewhere(text, reads[poor], starts[poor], stops[poor])]
        rows = np.stack([reads, reagents, misfit, starts, np.full(len(reads), strand)])
        found.append(np.delete(rows, misplaced, axis=1) if len(misplaced) else rows)
    reads, reagents, misfit, starts, strands = np.concatenate(found, axis=1)
    least = np.full(len(assigned.reagents), np.iinfo(np.int64).max)
    np.minimum.at(least, reads, misfit)
    best = misfit == least[reads]
    reads, reagents = reads[best], reagents[best]
    assigned.reagents[reads], assigned.starts[reads], assigned.strands[reads] = reagents, starts[best], strands[best]
    assigned.reagents[reads[assigned.reagents[reads] != reagents]] = AMBIGUOUS


def _anywhere(text: Text, reads: np.ndarray, search: Search) -> _Places:
    which, places = ranges(text.starts[reads], np.maximum(text.lengths[reads] - search.shortest + 1, 0))
    return reads[which], places


def _matches(search: Search, text: Text, places: _Places) -> np.ndarray:
    """Rows of read, reagent, start and stop."""
    place, reagents = search.find(text, places[1])
    reads, starts = (column[place] for column in places)
    stops = starts + search.lengths[reagents]
    within = stops <= text.starts[reads] + text.lengths[reads]
    return np.stack([reads, reagents, starts, stops]).compress(within, axis=1)
