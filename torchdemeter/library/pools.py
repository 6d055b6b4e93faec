"""Reagents that are pools of several siRNAs. A pool is spelled as its members, sorted and joined by "+"."""

import re
from collections.abc import Iterable

import numpy as np

from torchdemeter.library.seeds import as_dna, is_sequence, seed_windows, unfit_sequence

POOL_JOINER = "+"
MAX_POOL = 32  # the largest pools on sale have 30 siRNAs
_BETWEEN_MEMBERS = re.compile(r"[+;,|/\s]+")

# As the formats that store a library describe it.
WINDOWS_MEANING = "The seeds of guide bases 2-8 and 1-7, from 0, for each siRNA of a pool in turn; -1 after the last."
SEQUENCES_MEANING = "The reagent's sequence; empty if unknown. A pool's are joined by '+'. Absent in format 1."


def pool_of(parts: Iterable[str]) -> str:
    return POOL_JOINER.join(sorted(set(parts) - {""}))


def as_reagents(labels: Iterable[str]) -> np.ndarray:
    """Spell sequences as `as_dna` does, and several in one cell as a pool. Other labels stay as they are."""
    spelled = as_dna(labels)
    for index, label in enumerate(spelled if _BETWEEN_MEMBERS.search("".join(spelled)) else ()):
        if _BETWEEN_MEMBERS.search(label) and all(map(is_sequence, parts := _BETWEEN_MEMBERS.split(label))):
            spelled[index] = pool_of(as_dna(parts))
    return spelled


def pool_sizes(sequences: np.ndarray) -> np.ndarray:
    if POOL_JOINER not in "".join(sequences):
        return np.ones(len(sequences), np.int64)
    return np.array([sequence.count(POOL_JOINER) + 1 for sequence in sequences], np.int64)


def members(sequences: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Take pools apart: for each single sequence, the index of its reagent, and the sequence. A blank stays one."""
    singles = POOL_JOINER.join(sequences).split(POOL_JOINER) if len(sequences) else []
    return np.repeat(np.arange(len(sequences)), pool_sizes(sequences)), np.array(singles, object)


def unfit_reagent(sequences: np.ndarray, kind: str) -> tuple[int, str] | None:
    """The index of the first reagent with a sequence that cannot be of this kind, and the complaint."""
    owners, singles = members(sequences)
    if unfit := unfit_sequence(singles, kind):
        index, reason = unfit
        return int(owners[index]), f"{singles[index][:40]!r} {reason}"
    return None


def pool_windows(sequences: np.ndarray, kind: str) -> np.ndarray:
    """[reagents, 2 x the largest pool]: `seed_windows` of each member in turn, then "". No columns for `none`."""
    owners, singles = members(sequences)
    of_singles = seed_windows(singles, kind)
    places = np.arange(len(owners)) - np.searchsorted(owners, owners)
    windows = np.full((len(sequences), places.max(initial=0) + 1, of_singles.shape[1]), "", object)
    windows[owners, places] = of_singles
    return windows.reshape(len(sequences), windows.shape[1] * windows.shape[2])
