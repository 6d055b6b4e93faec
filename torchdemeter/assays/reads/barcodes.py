"""Tells the samples of a multiplexed file apart, by the barcode inside each read."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Literal, get_args

import numpy as np

from torchdemeter.library.search import Search, Text, ranges
from torchdemeter.library.seeds import reverse_complement

NO_SAMPLE = -1
Anchor = Literal["from the start", "from the end", "before the reagent", "after the reagent"]
_BESIDE: tuple[Anchor, ...] = ("before the reagent", "after the reagent")
_CONSTANT = 0.9  # a barcode that this share of reads have at one place may be just the vector's bases
_BEYOND_VECTOR = 8  # bases, for a mistyped barcode to be unlikely to occur in the vector
_LEAST_SHARE = 0.005  # of the mapped reads
_ABOVE_CHANCE, _LEAST_EVIDENCE = 4, 10  # a ratio, and the logarithm of a likelihood ratio


@dataclass(frozen=True)
class BarcodePlace:
    anchor: Anchor
    gap: int  # the bases between the anchor and the barcode
    reverse: bool  # whether reads show its reverse complement
    constant: bool = False  # whether nearly all reads had the same one

    @property
    def follows_reagent(self) -> bool:
        return self.anchor in _BESIDE

    def may_be_vector(self, length: int) -> bool:
        """Whether a barcode of this length may have matched bases that every sample's reads have."""
        return self.constant and length < _BEYOND_VECTOR and (self.follows_reagent or self.gap > 0)

    def __str__(self) -> str:
        return f"{self.gap} {self.anchor}" + ", reverse complement" * self.reverse


class Barcodes:
    """Those of one file. Reagents' matches are given as rows of read, reagent, start and stop."""

    def __init__(self, samples: Mapping[str, int]) -> None:
        """`samples` numbers each barcode's sample."""
        self._searches = [Search(list(samples)), Search(list(map(reverse_complement, samples)))]
        self._samples, self._lengths = np.array(list(samples.values())), self._searches[0].lengths
        self._chance = (0.25**self._lengths).sum()

    def locate(self, text: Text, matches: np.ndarray) -> BarcodePlace | None:
        """The place that has a barcode with the most reagents, if that is far more than chance would give."""
        reads, reagents, starts, stops = matches
        which, places = ranges(text.starts[reads], text.lengths[reads])
        outside = (places < starts[which]) | (places >= stops[which])
        which, places, n_reagents = which[outside], places[outside], len(np.unique(reagents))
        best: tuple[tuple[bool, int], BarcodePlace | None] = (False, 0), None
        hits = [search.find(text, places) for search in self._searches]
        for anchor, reverse in product(get_args(Anchor), (False, True)):
            found, barcode = hits[reverse]
            match, first = which[found], places[found]
            origins = {
                name: _nearest(name, text, matches[:, match], self._lengths[barcode]) for name in (anchor, *_BESIDE)
            }
            gaps = {name: (first - nearest) * direction for name, (nearest, direction) in origins.items()}
            before, after = (gaps[name] for name in _BESIDE)
            # The vector's bases lie at one distance from the reagent, wherever a staggered primer puts them.
            beside = np.where(after >= 0, 2 * after, 2 * before + 1) * len(self._lengths) + barcode
            _, kinds, sizes = np.unique(beside, return_inverse=True, return_counts=True)
            constant = sizes[kinds] >= _CONSTANT * len(reads)
            for is_constant in (False, True):
                kept = (constant == is_constant) & (np.maximum(before, after) >= 0) & (gaps[anchor] >= 0)
                # A reagent counts once with a barcode, so that one that has taken over a sample does not decide.
                distinct = np.unique(np.stack([gaps[anchor], barcode, reagents[match]])[:, kept], axis=1)
                tally = np.bincount(distinct[0], minlength=1)
                gap, most = int(tally.argmax()), int(tally.max())
                enough = np.count_nonzero(gaps[anchor][kept] == gap) >= _LEAST_SHARE * len(reads)
                if enough and self._beyond_chance(most, n_reagents) and (not is_constant, most) > best[0]:
                    best = (not is_constant, most), BarcodePlace(anchor, gap, reverse, is_constant)
        return best[1]

    def _beyond_chance(self, found: int, n_reagents: int) -> bool:
        """Whether so many pairs of reagent and barcode are too many for random bases, taken as a Poisson count."""
        expected = n_reagents * self._chance
        if found <= _ABOVE_CHANCE * expected:
            return False
        return bool(found * np.log(found / expected) - found + expected >= _LEAST_EVIDENCE)

    def read(self, text: Text, matches: np.ndarray, place: BarcodePlace) -> np.ndarray:
        """For each match, the sample whose barcode is exactly in its place."""
        reads = matches[0]
        samples, origins = np.full(len(reads), NO_SAMPLE), text.starts[reads]
        for length in np.unique(self._lengths):
            nearest, direction = _nearest(place.anchor, text, matches, length)
            first = nearest + direction * place.gap
            within = np.flatnonzero((first >= origins) & (first + length <= origins + text.lengths[reads]))
            found, barcode = self._searches[place.reverse].find(text, first[within])
            whole = self._lengths[barcode] == length
            samples[within[found[whole]]] = self._samples[barcode[whole]]
        return samples


def _nearest(anchor: Anchor, text: Text, matches: np.ndarray, length: np.ndarray | int) -> tuple[np.ndarray, int]:
    """Where a barcode would start if it touched the anchor, and the direction in which a gap moves it."""
    reads, _, starts, stops = matches
    if anchor in _BESIDE:
        return (starts - length, -1) if anchor == "before the reagent" else (stops, 1)
    origins = text.starts[reads]
    return (origins, 1) if anchor == "from the start" else (origins + text.lengths[reads] - length, -1)
