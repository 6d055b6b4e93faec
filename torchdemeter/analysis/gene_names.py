"""The ids and symbols in a matrix's gene labels."""

from collections import Counter

import numpy as np

from torchdemeter.library.genes import gene_ids, spellings


def split_labels(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Ids and symbols. `SYMBOL (id)` is taken apart, unless its id is another gene's too; other labels are both."""
    labels = gene_ids(labels)
    parts = [spellings(label)[1:3] if label.endswith(")") else [] for label in labels]
    parts = [found if len(found) == 2 else [label, label] for label, found in zip(labels, parts, strict=True)]
    uses = Counter(gene for gene, _ in parts)
    ids = [gene if uses[gene] == 1 else label for label, (gene, _) in zip(labels, parts, strict=True)]
    return np.array(ids, object), np.array([symbol for _, symbol in parts], object)
