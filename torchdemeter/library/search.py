"""Finds many short sequences in a text at once, eight bases to a machine word."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from torchdemeter.errors import InputError

WORD = 8
GAP = "\0" * WORD  # stands between reads or transcripts, so that nothing matches across them
MAX_LENGTH = 128
MAX_SHARING = 500

_LOW_BITS = np.uint64(0x0101010101010101)
_SEVEN_BITS = np.uint64(0x7F7F7F7F7F7F7F7F)
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_PLACES_AT_ONCE = 1 << 15  # so that the temporary arrays stay in the cache


@dataclass(frozen=True, eq=False)
class Text:
    """ASCII sequences end to end."""

    words: np.ndarray  # the eight bytes from each place
    starts: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(cls, sequences: Sequence[str]) -> "Text":
        data = GAP.join(["", *sequences, "\0" * MAX_LENGTH + GAP]).encode("ascii").upper()
        lengths = np.fromiter(map(len, sequences), np.int64, len(sequences))
        words: np.ndarray = np.ndarray((len(data) - WORD + 1,), "<u8", data, strides=(1,))
        return cls(words, np.cumsum(lengths + WORD) - lengths, lengths)


def filled_bytes(words: np.ndarray) -> np.ndarray:
    """1 in each byte that is not zero. Bytes are ASCII, so the sum never carries."""
    return ((words + _SEVEN_BITS) >> np.uint64(7)) & _LOW_BITS


def byte_sum(words: np.ndarray) -> np.ndarray:
    return ((words * _LOW_BITS) >> np.uint64(56)).view(np.int64)


def ranges(starts: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every number of every range, after the index of its range."""
    which = np.repeat(np.arange(len(sizes)), sizes)
    return which, (starts - np.cumsum(sizes) + sizes)[which] + np.arange(len(which))


class Search:
    """An index of distinct sequences, for exact matches or for those with one mismatch."""

    def __init__(self, sequences: Sequence[str], mismatches: int = 0) -> None:
        own = Text.of(sequences)
        self.lengths, self.shortest, self._mismatches = own.lengths, int(own.lengths.min()), mismatches
        steps = range(0, int(own.lengths.max()), WORD)
        self._masks = [_first_bytes(own.lengths - step) for step in steps]
        self._words = [own.words[own.starts + step] & mask for step, mask in zip(steps, self._masks, strict=True)]
        # One mismatch leaves one of two halves whole.
        cuts = [self.shortest * part // (mismatches + 1) for part in range(mismatches + 2)]
        self._parts = [_Part(own, cuts[part], cuts[part + 1]) for part in range(mismatches + 1)]

    def find(self, text: Text, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return, for each match that starts at one of `places`, the index of the place and of the sequence."""
        found = [np.empty((2, 0), np.int64)]
        for first in range(0, len(places), _PLACES_AT_ONCE):
            block = places[first : first + _PLACES_AT_ONCE]
            for part in self._parts:
                place, sequence = part.candidates(text, block)
                at, wrong = block[place], np.zeros(len(place), np.uint64)
                for step, (words, masks) in enumerate(zip(self._words, self._masks, strict=True)):
                    wrong += filled_bytes((text.words[at + step * WORD] & masks[sequence]) ^ words[sequence])
                close = byte_sum(wrong) == self._mismatches
                found.append(np.stack([place[close] + first, sequence[close]]))
        place, sequence = np.concatenate(found, axis=1)
        return place, sequence


class _Part:
    """A hash table of the sequences' bases from `start` to `stop`."""

    def __init__(self, own: Text, start: int, stop: int) -> None:
        self._steps = [(step, _first_bytes(np.array(stop - step))) for step in range(start, stop, WORD)]
        bits = min(len(own.starts).bit_length() + 5, 24)
        self._shift = np.uint64(64 - bits)
        slots = self._slots(own, own.starts)
        self._order = np.argsort(slots, kind="stable")
        used, firsts, self._sizes = np.unique(slots[self._order], return_index=True, return_counts=True)
        if self._sizes.max() > MAX_SHARING:
            raise InputError(
                f"{self._sizes.max():,} of the library's sequences share bases {start + 1} to {stop}, and the limit "
                f"is {MAX_SHARING}. Remove the vector's constant bases from them."
            )
        self._firsts = firsts
        self._occupied, self._bucket = np.zeros(1 << bits, bool), np.zeros(1 << bits, np.int32)
        self._occupied[used], self._bucket[used] = True, np.arange(len(used))

    def candidates(self, text: Text, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        slots = self._slots(text, places)
        hit = np.flatnonzero(self._occupied.take(slots))
        buckets = self._bucket.take(slots[hit])
        which, entries = ranges(self._firsts.take(buckets), self._sizes.take(buckets))
        return hit[which], self._order[entries]

    def _slots(self, text: Text, places: np.ndarray) -> np.ndarray:
        mixed = np.zeros(len(places), np.uint64)
        for step, mask in self._steps:
            mixed ^= mixed >> np.uint64(29)
            mixed += text.words[step:][places] & mask
            mixed *= _MIXER
        return (mixed >> self._shift).view(np.int64)


def _first_bytes(counts: np.ndarray) -> np.ndarray:
    return np.array([(1 << 8 * count) - 1 for count in range(WORD + 1)], np.uint64)[np.clip(counts, 0, WORD)]
