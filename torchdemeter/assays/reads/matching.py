"""Assigns reads to reagents."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from torchdemeter.assays.reads.layout import Layout, learn_layouts
from torchdemeter.library.search import Search, Text, ranges
from torchdemeter.library.seeds import reverse_complement

UNMAPPED, AMBIGUOUS = -1, -2
STRANDS = ("forward", "reverse")
KEPT_UNMAPPED = 20_000
_ENOUGH_REAGENTS = 200  # to be sure of the layout
_LEARNING_READS = 5_000
_RETRIES = 8  # after so many blocks in a row, only every such block is learned from
_POOR_FLANKS = 3  # mismatches
_SHOWN_BASES = 150


@dataclass(eq=False)
class Tally:
    """What the reads of one file came to."""

    counts: np.ndarray
    reads: int = 0
    inexact: int = 0
    ambiguous: int = 0
    unmapped: Counter[str] = field(default_factory=Counter)  # the commonest; lower bounds in a large file
    layouts: list[Layout] = field(default_factory=lambda: [Layout(), Layout()])  # by strand


class Matcher:
    """A library's distinct sequences, indexed on both strands."""

    def __init__(self, sequences: Sequence[str], mismatches: int) -> None:
        strands = (sequences, list(map(reverse_complement, sequences)))
        self._size = len(sequences)
        self._exact = [Search(strand) for strand in strands]
        self._inexact = [Search(strand, 1) for strand in strands] if mismatches else []

    def tally(self, blocks: Iterable[list[str]]) -> Tally:
        tally, evidence = Tally(np.zeros(self._size, np.int64)), 0
        for number, reads in enumerate(blocks):
            text = Text.of(reads)
            # The first tiles of a run may be all noise.
            if evidence < min(_ENOUGH_REAGENTS, self._size / 2) and (number < _RETRIES or number % _RETRIES == 0):
                some = np.arange(0, len(reads), len(reads) // _LEARNING_READS + 1)
                matches = [_matches(search, text, some, None) for search in self._exact]
                if (n_reagents := max(len(np.unique(found[1])) for found in matches)) > evidence:
                    tally.layouts, evidence = learn_layouts(text, matches), n_reagents
            assigned, inexact = self._assign(text, tally.layouts)
            np.add.at(tally.counts, assigned[assigned >= 0], 1)
            tally.reads += len(reads)
            tally.inexact += inexact
            tally.ambiguous += int(np.count_nonzero(assigned == AMBIGUOUS))
            tally.unmapped.update([reads[i][:_SHOWN_BASES] for i in np.flatnonzero(assigned == UNMAPPED).tolist()])
            if len(tally.unmapped) > 10 * KEPT_UNMAPPED:
                tally.unmapped = Counter(dict(tally.unmapped.most_common(KEPT_UNMAPPED)))
        return tally

    def _assign(self, text: Text, layouts: list[Layout]) -> tuple[np.ndarray, int]:
        """Each read's reagent, and how many of them needed a mismatch."""
        assigned = np.full(len(text.starts), UNMAPPED)
        usual = [layout.offsets for layout in layouts]
        _place(assigned, text, np.arange(len(assigned)), self._exact, layouts, usual)
        # Most of the rest hold a misread or unknown hairpin in its usual place, and need no search of their length.
        astray = assigned == UNMAPPED
        for layout in layouts:
            astray[layout.in_place(text, np.flatnonzero(astray))] = False
        if astray.any():
            _place(assigned, text, np.flatnonzero(astray), self._exact, layouts, [None, None])
        n_exact = np.count_nonzero(assigned >= 0)
        if self._inexact:
            _place(assigned, text, np.flatnonzero(assigned == UNMAPPED), self._inexact, layouts, usual)
        return assigned, int(np.count_nonzero(assigned >= 0) - n_exact)


def _place(
    assigned: np.ndarray,
    text: Text,
    left: np.ndarray,
    searches: list[Search],
    layouts: list[Layout],
    offsets: Sequence[range | None],
) -> None:
    """Give each of the reads `left` the one reagent whose match fits the flanks best."""
    found = []
    for search, layout, searched in zip(searches, layouts, offsets, strict=True):
        reads, reagents, starts, stops = _matches(search, text, left, searched)
        misfit = layout.mismatches(text, starts, stops)
        # A misread hairpin may match a neighbour that overlaps it, and a control hairpin may match the vector.
        poor = np.flatnonzero(misfit >= _POOR_FLANKS)
        misplaced = poor[layout.anchored_elsewhere(text, reads[poor], starts[poor], stops[poor])]
        found.append(np.stack([reads, reagents, misfit]).take(np.delete(np.arange(len(reads)), misplaced), axis=1))
    reads, reagents, misfit = np.concatenate(found, axis=1)
    least = np.full(len(assigned), np.iinfo(np.int64).max)
    np.minimum.at(least, reads, misfit)
    best = misfit == least[reads]
    reads, reagents = reads[best], reagents[best]
    assigned[reads] = reagents
    assigned[reads[assigned[reads] != reagents]] = AMBIGUOUS


def _matches(search: Search, text: Text, reads: np.ndarray, offsets: range | None) -> np.ndarray:
    """Rows of read, reagent, start and stop, for matches at these offsets, or anywhere."""
    first, room = 0, text.lengths[reads] - search.shortest + 1
    if offsets is not None:
        first, room = offsets.start, np.minimum(room, offsets.stop) - offsets.start
    which, places = ranges(text.starts[reads] + first, np.maximum(room, 0))
    place, reagents = search.find(text, places)
    reads, starts = reads[which[place]], places[place]
    stops = starts + search.lengths[reagents]
    within = stops <= text.starts[reads] + text.lengths[reads]
    return np.stack([reads, reagents, starts, stops]).compress(within, axis=1)
