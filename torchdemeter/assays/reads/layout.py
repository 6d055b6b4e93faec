"""Where reads carry their reagent: the offsets, and the vector's constant bases on either side."""

from dataclasses import dataclass

import numpy as np

from torchdemeter.library.search import WORD, Text, byte_sum, filled_bytes, ranges
from torchdemeter.library.seeds import reverse_complement

_USUAL_OFFSET = 0.05  # of the commonest offset's matches
_AGREEMENT = 0.8
_FEWEST_REAGENTS = 8  # to tell the vector's bases from chance
_SHORTEST_ANCHOR = 5


@dataclass(frozen=True)
class Flank:
    """Eight bases beside a reagent. `.` is any base, and `$` is beyond the end of the read."""

    bases: str = "." * WORD

    @classmethod
    def shared_by(cls, words: np.ndarray) -> "Flank":
        columns = np.ascontiguousarray(words).view(np.uint8).reshape(-1, WORD).T
        return cls("".join(map(_consensus, columns)))

    @property
    def n_bases(self) -> int:
        return sum(base in "ACGT" for base in self.bases)

    def mismatches(self, words: np.ndarray, *, seen_only: bool = True) -> np.ndarray:
        """How many bases contradict the flank. With `seen_only`, those that the read does not reach do not."""
        spelled = self.bases.replace("$", "\0")
        wanted = np.frombuffer(spelled.encode(), "<u8")
        known = np.frombuffer(bytes(base != "." for base in spelled), "<u8")
        wrong = filled_bytes(words ^ wanted) & known
        return byte_sum(wrong & filled_bytes(words) if seen_only else wrong)


@dataclass(frozen=True)
class Layout:
    """Of the reads of one strand."""

    offsets: range = range(0)
    before: Flank = Flank()
    after: Flank = Flank()

    def mirrored(self, offsets: range) -> "Layout":
        """What a read of the other strand would show."""
        return Layout(offsets, *(Flank(reverse_complement(flank.bases)) for flank in (self.after, self.before)))

    def mismatches(self, text: Text, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        return self.before.mismatches(text.words[starts - WORD]) + self.after.mismatches(text.words[stops])

    def places(self, text: Text, reads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Every usual offset of `reads`, as the read and the place in the text."""
        which, places = ranges(text.starts[reads] + self.offsets.start, self._room(text, reads))
        return reads[which], places

    def flanked(self, text: Text, reads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those of `places` that follow all eight bases of the vector; all of them, if fewer are known."""
        if self.before.n_bases < WORD:
            return self.places(text, reads)
        wanted, room = np.frombuffer(self.before.bases.encode(), "<u8"), self._room(text, reads)
        found, firsts = [np.empty((2, 0), np.int64)], text.starts[reads] + self.offsets.start
        for step in range(room.max(initial=0)):
            hits = np.flatnonzero(text.words[np.minimum(firsts + (step - WORD), len(text.words) - 1)] == wanted)
            hits = hits[room[hits] > step]
            found.append(np.stack([reads[hits], firsts[hits] + step]))
        which, places = np.concatenate(found, axis=1)
        return which, places

    def _room(self, text: Text, reads: np.ndarray) -> np.ndarray:
        return np.maximum(np.minimum(text.lengths[reads], self.offsets.stop) - self.offsets.start, 0)

    def anchored_elsewhere(self, text: Text, reads: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """Whether each read has the longer flank whole, but not beside this match."""
        anchor, own = (self.before, starts - WORD)
        if self.after.n_bases > anchor.n_bases:
            anchor, own = self.after, stops
        if anchor.n_bases < _SHORTEST_ANCHOR:
            return np.zeros(len(reads), bool)
        distinct, inverse = np.unique(reads, return_inverse=True)
        which, places = ranges(text.starts[distinct] - WORD, text.lengths[distinct] + WORD)
        whole = which[anchor.mismatches(text.words[places], seen_only=False) == 0]
        return np.isin(inverse, whole) & (anchor.mismatches(text.words[own], seen_only=False) > 0)


def learn_layouts(text: Text, matches: list[np.ndarray]) -> list[Layout]:
    """The layout of each strand, from its exact matches: rows of read, reagent, start and stop.

    A reagent counts once at an offset, so that one that has taken over a sample does not decide.
    """
    distinct = []
    for found in matches:
        offsets = found[2] - text.starts[found[0]]
        first = np.unique(found[1] << 32 | offsets, return_index=True)[1]
        distinct.append((found[:, first], np.bincount(offsets[first], minlength=1)))
    most = max(tally.max() for _, tally in distinct)
    layouts, known = [], []
    for (_, reagents, starts, stops), tally in distinct:
        usual = np.flatnonzero(tally > _USUAL_OFFSET * most)
        flanks = [Flank.shared_by(text.words[places]) for places in (starts - WORD, stops)]
        known.append(len(usual) > 0 and len(np.unique(reagents)) >= _FEWEST_REAGENTS)
        layouts.append(Layout(range(usual[0], usual[-1] + 1), *flanks * known[-1]) if len(usual) else Layout())
    # With no flanks, a strand's chance matches would fit as well as any true one.
    return [own if known[i] else layouts[1 - i].mirrored(own.offsets) for i, own in enumerate(layouts)]


def _consensus(column: np.ndarray) -> str:
    tally = np.bincount(column, minlength=256)
    seen = len(column) - tally[0]
    if len(column) and not seen:
        return "$"
    base = max("ACGT", key=lambda base: tally[ord(base)])
    return base if seen >= _FEWEST_REAGENTS and tally[ord(base)] >= _AGREEMENT * seen else "."
