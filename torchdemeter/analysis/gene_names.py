"""Matching genes between tables that name them differently."""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from torchdemeter.library.genes import FAMILY_JOINER, gene_ids, spellings


def split_labels(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Ids and symbols. `SYMBOL (id)` is taken apart, unless its id is another gene's too; other labels are both."""
    labels = gene_ids(labels)
    parts = [spellings(label)[1:3] if label.endswith(")") else [] for label in labels]
    parts = [found if len(found) == 2 else [label, label] for label, found in zip(labels, parts, strict=True)]
    uses = Counter(gene for gene, _ in parts)
    ids = [gene if uses[gene] == 1 else label for label, (gene, _) in zip(labels, parts, strict=True)]
    return np.array(ids, object), np.array([symbol for _, symbol in parts], object)


class GeneIndex:
    """Finds genes by id, then by symbol, then by either in any case. A family answers to each member's names."""

    def __init__(self, ids: np.ndarray, symbols: np.ndarray) -> None:
        self._exact: dict[str, list[int]] = {}
        self._folded: dict[str, list[int]] = {}
        for labels in (symbols, ids):
            level: dict[str, list[int]] = {}
            for index, label in enumerate(labels):
                for name in {label, *label.split(FAMILY_JOINER)}:
                    level.setdefault(name, []).append(index)
            self._exact |= level
        for name, found in self._exact.items():
            self._folded.setdefault(name.casefold(), found)

    def find(self, *labels: str) -> list[int]:
        """The genes that the first known one of a gene's `labels` names."""
        names = [name for label in labels if label for name in spellings(label)]
        found = next((self._exact[name] for name in names if name in self._exact), None)
        return found or next((self._folded[key] for name in names if (key := name.casefold()) in self._folded), [])

    def pairs(self, ids: Iterable[str], symbols: Iterable[str]) -> np.ndarray:
        """[2, matches]: an index among these genes, and one among those given."""
        return np.array(list(self._pairs(ids, symbols)), np.intp).reshape(-1, 2).T

    def _pairs(self, ids: Iterable[str], symbols: Iterable[str]) -> Iterator[tuple[int, int]]:
        for place, labels in enumerate(zip(ids, symbols, strict=True)):
            for index in self.find(*labels):
                yield index, place
