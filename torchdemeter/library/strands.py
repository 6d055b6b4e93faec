"""Reagents' sense strands as numbers, aligned by their seeds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from torchdemeter.library.pools import members
from torchdemeter.library.reagents import Library
from torchdemeter.library.seeds import KINDS, SEED_LENGTH, reverse_complement

GUIDE_LENGTH = 19
_DIGITS = bytes.maketrans(b"ACGT", bytes(range(4)))


@dataclass(frozen=True, eq=False)
class Strands:
    bases: np.ndarray  # [strands, places]: 0 to 3 for A, C, G and T
    reagent: np.ndarray  # [strands], increasing: a pool has several strands, and a reagent of unknown sequence none
    seed_start: int  # the place of the 8-mer that holds both seeds


def sense_strands(sequences: Sequence[str] | np.ndarray | None, kind: str) -> Strands | None:
    """A pool's sequences are joined by "+", and an unknown one is empty. None if there are no sequences."""
    if sequences is None or kind == "none":
        return None
    reagent, strands = members(np.asarray(sequences, object))
    reagent, strands = reagent[strands != ""], strands[strands != ""].tolist()
    if not strands:
        return None
    if KINDS[kind].antisense:
        width, start = GUIDE_LENGTH, GUIDE_LENGTH - SEED_LENGTH - 1
        text = "".join(reverse_complement(strand[:width]).rjust(width, "A") for strand in strands)
    else:
        width, start = KINDS[kind].lengths.start, min(KINDS[kind].starts)
        text = "".join(strand[:width] for strand in strands)
    return Strands(np.frombuffer(text.encode().translate(_DIGITS), np.uint8).reshape(-1, width), reagent, start)


def library_strands(library: Library) -> Strands | None:
    """Files of format 1 keep only the seeds of reagents that are named by ids. Their other bases count as A."""
    sequences, kind = library.sequences.copy(), KINDS.get(library.sequence_kind)
    for index in np.flatnonzero(sequences == "") if kind and library.windows.size else ():
        first, second = library.seeds[library.windows[index, :2]]
        seeds = reverse_complement(first + second[-1]) if kind and kind.antisense else first + second[-1]
        sequences[index] = ("A" * min(KINDS[library.sequence_kind].starts) + seeds).ljust(2 * GUIDE_LENGTH, "A")
    return sense_strands(sequences, library.sequence_kind)
