"""Finding genes by any of their names."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TypeAlias

import numpy as np

from torchdemeter.library.gene_labels import FAMILY_JOINER, spellings

Member: TypeAlias = tuple[int, int]  # a gene's index, and a place in its family


class GeneIndex:
    """Finds genes by id, then by symbol, then by either in any case.

    A family answers to each member's names, and a gene labelled `SYMBOL (id)` to both parts.
    """

    def __init__(self, ids: np.ndarray, symbols: np.ndarray) -> None:
        self._exact: dict[str, list[Member]] = {}
        self._folded: dict[str, list[Member]] = {}
        for labels in (symbols, ids):
            exact: dict[str, list[Member]] = {}
            folded: dict[str, list[Member]] = {}
            for name, member in _names(labels):
                exact.setdefault(name, []).append(member)
                folded.setdefault(name.casefold(), []).append(member)
            self._exact |= exact
            self._folded |= folded

    def names(self) -> Iterable[str]:
        return self._exact.keys()

    def named(self, name: str) -> list[int]:
        """The genes that have the whole of `name` as one of their names."""
        return _genes(self._first([name]))

    def members(self, *labels: str) -> list[Member]:
        """The family members that the first known one of a gene's `labels` names, whole or by a part."""
        return self._first([name for label in labels if label for name in spellings(label)])

    def find(self, *labels: str) -> list[int]:
        """The genes of `members`."""
        return _genes(self.members(*labels))

    def pairs(self, ids: Iterable[str], symbols: Iterable[str]) -> np.ndarray:
        """[2, matches]: an index among these genes, and one among those given."""
        return np.array(list(self._pairs(ids, symbols)), np.intp).reshape(-1, 2).T

    def _pairs(self, ids: Iterable[str], symbols: Iterable[str]) -> Iterator[tuple[int, int]]:
        for place, labels in enumerate(zip(ids, symbols, strict=True)):
            for index in self.find(*labels):
                yield index, place

    def _first(self, names: list[str]) -> list[Member]:
        found = next((self._exact[name] for name in names if name in self._exact), None)
        return found or next((self._folded[key] for name in names if (key := name.casefold()) in self._folded), [])


def _names(labels: np.ndarray) -> Iterator[tuple[str, Member]]:
    """What several labels have in brackets, as in `SYMBOL (nan)`, is no id, and names none of them."""
    parts = [
        (label, spellings(part), (gene, place))
        for gene, label in enumerate(labels)
        for place, part in enumerate(label.split(FAMILY_JOINER))
    ]
    bracketed = Counter(names[1] for _, names, _ in parts if len(names) > 1)
    for label, (part, *others), member in parts:
        yield label, member
        if part != label:
            yield part, member
        yield from ((name, member) for name in others if bracketed[name] < 2)


def _genes(members: list[Member]) -> list[int]:
    return list(dict.fromkeys(gene for gene, _ in members))
