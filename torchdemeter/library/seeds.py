"""Where each kind of reagent carries its seed."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

SequenceKind: TypeAlias = Literal["trc", "sirna", "mir30", "guide"]  # the keys of `KINDS`
KindOrNone: TypeAlias = Literal[SequenceKind, "none"]

SEED_LENGTH = 7
DEFAULT_KIND = "trc"
TRC_BARCODE = 20  # the bases of a 21-mer that sequencing often reports
_RARE = 0.001  # the TRC library itself has a 24-mer


@dataclass(frozen=True)
class _Design:
    meaning: str
    lengths: range
    starts: tuple[int, int]  # of the windows of guide bases 2-8 and 1-7
    antisense: bool = False
    query_start: int = 0  # of the 19 bases that a target must hold


KINDS = {
    "trc": _Design("TRC 21-mers or their first 20 bases", range(20, 22), (10, 11)),
    "sirna": _Design("19-mer sense strands, with any overhang", range(19, 24), (11, 12)),
    "mir30": _Design("22-mer sense strands of miR-30 or miR-E", range(22, 23), (14, 15), query_start=2),
    "guide": _Design("antisense strands, 5' to 3'", range(15, 31), (1, 0), antisense=True),
}
CHOICES = ", ".join(f"{name} ({kind.meaning})" for name, kind in KINDS.items()) + ", or none to do without seeds"

_SPELLED = re.compile(r"([ACGTU]{15,})(?:\[?d[ACGTU]\]?){0,2}", re.IGNORECASE)
_PLKO_OLIGO = re.compile(r"CCGG([ACGT]{21})CTCGAG[ACGT]{21}T{4,6}G?")  # as vendors list TRC clones
# The sense strand, the loop and the guide, as in the 97-mers of miR-30 and miR-E, whatever is added for cloning.
MIR30_OLIGO = re.compile(r"[ACGT]*GAGCG([ACGT]{22})TAGTGAAGCCACAGATGTA[ACGT]{22}TGCC[ACGT]*")
_SHORTEST_OLIGO = 56
_BASES = re.compile("[ACGT]+")
_COMPLEMENT = str.maketrans("ACGT", "TGCA")


def as_dna(labels: Iterable[str]) -> np.ndarray:
    """Spell sequences in upper case, with T for U and without a `dTdT` overhang. Other labels stay as they are.

    A whole pLKO oligo becomes its sense 21-mer, and a miR-30 or miR-E oligo its sense 22-mer.
    """
    return np.array([_bases(found[1]) if (found := _SPELLED.fullmatch(label)) else label for label in labels], object)


def _bases(sequence: str) -> str:
    bases = sequence.upper().replace("U", "T")
    found = len(bases) >= _SHORTEST_OLIGO and (_PLKO_OLIGO.fullmatch(bases) or MIR30_OLIGO.fullmatch(bases))
    return found[1] if found else bases


def is_sequence(label: str) -> bool:
    return bool(_SPELLED.fullmatch(label))


def reverse_complement(sequence: str) -> str:
    return sequence[::-1].translate(_COMPLEMENT)


def unfit_sequence(sequences: Collection[str], kind: str) -> tuple[int, str] | None:
    """Return the index of the first sequence that cannot be of this kind, and the reason."""
    if kind == "none":
        return None
    lengths = KINDS[kind].lengths
    if kind == DEFAULT_KIND and sum(len(sequence) >= lengths.stop for sequence in sequences) <= _RARE * len(sequences):
        lengths = range(lengths.start, 31)  # the seed is counted from the start, so a longer stem does not move it
    for index, sequence in enumerate(sequences):
        if not _BASES.fullmatch(sequence):
            return index, "is not a sequence of A, C, G and T or U"
        if len(sequence) not in lengths:
            return index, f"has {len(sequence)} bases, which does not fit {kind} ({KINDS[kind].meaning})"
    return None


def seed_windows(sequences: np.ndarray, kind: str) -> np.ndarray:
    """Return [sequences, 2] sense-strand 7-mers that pair with guide bases 2-8 and 1-7; [sequences, 0] for `none`."""
    if kind == "none":
        return np.empty((len(sequences), 0), object)
    windows = [sequence[start : start + SEED_LENGTH] for sequence in sequences for start in KINDS[kind].starts]
    if KINDS[kind].antisense:
        windows = list(map(reverse_complement, windows))
    return np.array(windows, object).reshape(-1, 2)
