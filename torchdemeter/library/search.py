"""Finds many short sequences in a text at once, eight bases to a machine word."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from torchdemeter.errors import InputError

WORD = 8
GAP = "\0" * WORD  # stands between reads or transcripts, so that nothing matches across them
MAX_LENGTH = 128
MAX_SHARING = 500

_LOW_BITS = np.uint64(0x0101010101010101)
_SEVEN_BITS = np.uint64(0x7F7F7F7F7F7F7F7F)
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_UPPER_CASE = 0x5F
_PLACES_AT_ONCE = 1 << 15  # so that the temporary arrays stay in the cache


@dataclass(frozen=True, eq=False)
class Text:
    """ASCII sequences end to end."""

    words: np.ndarray  # the eight bytes from each place
    packed: np.ndarray  # the 32 bases from each place, in two bits each: byte i has bases i, i + 8, i + 16 and i + 24
    starts: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(cls, sequences: Sequence[str] | pa.Array) -> "Text":
        listed = sequences if isinstance(sequences, pa.Array) else pa.array(sequences, pa.string())
        _, bounds, joined = pc.binary_join_element_wise(GAP, listed, "").buffers()
        ends = np.frombuffer(bounds, np.int32, len(listed) + 1).astype(np.int64)
        data = np.zeros(ends[-1] + MAX_LENGTH + 2 * WORD, np.uint8)
        np.bitwise_and(np.frombuffer(joined, np.uint8, ends[-1]), _UPPER_CASE, out=data[: ends[-1]])
        codes = data >> 1  # bits 1 and 2 tell A, C, G and T apart
        codes &= 3
        for step, factor in ((WORD, 4), (2 * WORD, 16)):
            codes[:-step] |= codes[step:] * np.uint8(factor)
        return cls(_words(data), _words(codes), ends[:-1] + WORD, np.diff(ends) - WORD)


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
        self._masks = [_first_bytes(np.arange(MAX_LENGTH + 1) - step) for step in steps]  # by length
        self._words = np.stack(
            [own.words[own.starts + step] & mask[own.lengths] for step, mask in zip(steps, self._masks, strict=True)], 1
        )
        # One mismatch leaves one of two halves whole.
        cuts = [self.shortest * part // (mismatches + 1) for part in range(mismatches + 2)]
        self._tables = [_HashTable(own, cuts[part], cuts[part + 1]) for part in range(mismatches + 1)]

    def find(self, text: Text, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return, for each match that starts at one of `places`, the index of the place and of the sequence."""
        found = [np.empty((2, 0), np.int64)]
        for first in range(0, len(places), _PLACES_AT_ONCE):
            block = places[first : first + _PLACES_AT_ONCE]
            for table in self._tables:
                place, sequence = table.candidates(text, block)
                at, wrong = block[place], np.zeros(len(place), np.uint64)
                words, lengths = self._words.take(sequence, axis=0), self.lengths.take(sequence)
                for step, masks in enumerate(self._masks):
                    differing = (text.words[step * WORD :][at] & masks.take(lengths)) ^ words[:, step]
                    wrong = wrong + filled_bytes(differing) if self._mismatches else wrong | differing
                close = np.flatnonzero((byte_sum(wrong) if self._mismatches else wrong) == self._mismatches)
                found.append(np.stack([place[close] + first, sequence[close]]))
        place, sequence = np.concatenate(found, axis=1)
        return place, sequence


class _HashTable:
    """A hash table of the sequences' bases from `start` to `stop`."""

    def __init__(self, own: Text, start: int, stop: int) -> None:
        stop = min(stop, start + 4 * WORD)
        self._start = start
        self._mask = np.uint64(sum(3 << 8 * (base % WORD) + 2 * (base // WORD) for base in range(stop - start)))
        bits = min(len(own.starts).bit_length() + 4, 24)
        self._shift = np.uint64(64 - bits)
        slots = self._slots(own, own.starts)
        order = np.argsort(slots)
        used, firsts, sizes = np.unique(slots[order], return_index=True, return_counts=True)
        if sizes.max() > MAX_SHARING:
            raise InputError(
                f"{sizes.max():,} of the library's sequences share bases {start + 1} to {stop}, and the limit "
                f"is {MAX_SHARING}. Remove the vector's constant bases from them."
            )
        # The flags fit in the cache, which the table of each slot's first sequence does not.
        self._occupied, self._first = np.zeros(1 << bits, bool), np.zeros(1 << bits, np.int32)
        self._occupied[used], self._first[used] = True, order[firsts]
        self._next = np.empty(len(order), np.int32)
        self._next[order] = np.roll(order, -1)
        self._next[order[firsts + sizes - 1]] = -1

    def candidates(self, text: Text, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        slots = self._slots(text, places)
        hits = [np.flatnonzero(self._occupied.take(slots))]
        sequences = [self._first.take(slots.take(hits[0])).astype(np.int64)]
        while len(more := np.flatnonzero((following := self._next.take(sequences[-1])) >= 0)):
            hits.append(hits[-1][more])
            sequences.append(following[more].astype(np.int64))
        return np.concatenate(hits), np.concatenate(sequences)

    def _slots(self, text: Text, places: np.ndarray) -> np.ndarray:
        mixed = text.packed[self._start :][places]
        mixed &= self._mask
        mixed *= _MIXER
        mixed >>= self._shift
        return mixed.view(np.int64)


def _words(data: np.ndarray) -> np.ndarray:
    return np.ndarray((len(data) - WORD + 1,), "<u8", data, strides=(1,))


def _first_bytes(counts: np.ndarray) -> np.ndarray:
    return np.array([(1 << 8 * count) - 1 for count in range(WORD + 1)], np.uint64)[np.clip(counts, 0, WORD)]
