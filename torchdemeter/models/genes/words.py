"""Short words of a reagent's sequence, as the columns of a sparse matrix."""

from dataclasses import dataclass

import torch
from torch import Tensor

from torchdemeter.library.strands import Strands
from torchdemeter.stats.sparse import SparseMatrix


@dataclass(frozen=True)
class Family:
    """A vocabulary of words of one length, which mean the same at each of their places in the sense strand."""

    length: int
    places: tuple[int, ...]
    variance: float  # of a word's effect, before any data


def first_codes(families: tuple[Family, ...], device: torch.device) -> Tensor:
    """[families + 1]: a word's code is its family's first code, plus the word as a number in base 4."""
    return torch.tensor([0, *(4**family.length for family in families)], device=device).cumsum(0)


def word_codes(strands: Strands, families: tuple[Family, ...], device: torch.device) -> Tensor:
    """[strands, words]"""
    bases = torch.tensor(strands.bases, device=device).T.int().contiguous()
    words = {1: bases}
    for length in range(2, max(family.length for family in families) + 1):
        words[length] = 4 * words[length - 1][:-1] + bases[length - 1 :]
    firsts = first_codes(families, device).tolist()
    return torch.cat([words[f.length][list(f.places)] + first for f, first in zip(families, firsts, strict=False)]).T


def word_matrix(strands: Strands, columns: Tensor, shape: tuple[int, int]) -> SparseMatrix:
    """[reagents, words], from the `columns` [strands, words] that each holds. A pool has the mean of its strands."""
    reagent = torch.as_tensor(strands.reagent, device=columns.device)
    share = 1 / torch.bincount(reagent)[reagent]
    rows, values = (array.repeat_interleave(columns.shape[1]) for array in (reagent.int(), share))
    return SparseMatrix.of_sorted(rows, columns.flatten().int(), values, shape)
