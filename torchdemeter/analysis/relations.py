"""How a feature's gene is related to a dependency's, and the paper's five classes of biomarker."""

import numpy as np
import pandas as pd

from torchdemeter.analysis.matrices import Matrix
from torchdemeter.errors import InputError
from torchdemeter.io.records import Record, some
from torchdemeter.io.schemas import Column, TableFormat
from torchdemeter.io.tables import Source, read_table
from torchdemeter.library.gene_index import GeneIndex
from torchdemeter.library.gene_labels import gene_ids

RELATIONS = ("self", "paralog", "interaction")

GENE_PAIRS = TableFormat(
    "gene-pairs",
    "Paralogs or interacting genes, a pair in each row, in either order. Two bare columns also do.",
    tuple(
        Column(f"gene_{side}", "text", "An id, a symbol or 'SYMBOL (id)'.", aliases=(f"gene_{number}", *aliases))
        for side, number, aliases in (
            ("a", 1, ("gene", "Gene name", "Official Symbol Interactor A")),
            ("b", 2, ("partner", "paralog", "Human paralogue associated gene name", "Official Symbol Interactor B")),
        )
    ),
    headerless=("gene_a", "gene_b"),
)


class GenePairs:
    """A list of related genes, of which at least one is among the scores."""

    def __init__(self, source: Source, role: str, scores: Matrix, record: Record) -> None:
        if isinstance(source, pd.DataFrame) and source.shape[1] == 2:
            source = source.set_axis(GENE_PAIRS.headerless, axis=1)
        table = read_table(source, GENE_PAIRS, name=f"the {role} DataFrame")
        record.read(table.source, role, table.sha256)
        codes, self._names = pd.factorize(gene_ids(np.concatenate(list(table.columns.values()))))
        first, second = np.split(codes, 2)
        pairs = pd.DataFrame({"name": np.r_[first, second], "other": np.r_[second, first]}).drop_duplicates()
        self._pairs = pairs.merge(self._places(scores.index, "row", "name"))[["row", "other"]]
        if self._pairs.empty:
            raise InputError(
                f"{table.source}: no gene is in {scores.source}. It lists {some(self._names, 3)}, and the scores have "
                f"{some(scores.symbols, 3)}. Use their ids or symbols."
            )

    def between(self, features: Matrix) -> pd.DataFrame:
        """`row` among the scores and `column` among the features, for each related pair."""
        return self._pairs.merge(self._places(features.index, "column", "other"))[["row", "column"]]

    def _places(self, index: GeneIndex, *columns: str) -> pd.DataFrame:
        return pd.DataFrame(index.pairs(self._names, self._names).T, columns=columns)


def biomarker_class(table: pd.DataFrame) -> np.ndarray:
    """The class of each association, or blank, from its `kind`, `correlation` and a flag for each relation.

    A score is low where a line depends on the gene. So the loss of a paralog correlates positively as expression or
    copy number, and negatively as a damaging mutation.
    """
    dosage, positive = table.kind.isin(["expression", "copy_number"]), table.correlation > 0
    classes = {
        "CYCLOPS": table["self"] & dosage & positive,
        "oncogene mutation": table["self"] & (table.kind == "hotspot") & ~positive,
        "oncogene expression": table["self"] & (table.kind == "expression") & ~positive,
        "paralog loss": table.paralog & ((dosage & positive) | ((table.kind == "damaging") & ~positive)),
        "interaction": table.interaction,
    }
    return np.select(list(classes.values()), list(classes), "").astype(object)
