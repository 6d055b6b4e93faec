"""Genes whose dependencies rise and fall together across cell lines."""

import numpy as np
import pandas as pd

from torchdemeter.analysis.adjustment import Adjustment
from torchdemeter.analysis.columns import GENE_COLUMNS, LINEAGE_COLUMNS, TEST_COLUMNS, in_format
from torchdemeter.analysis.pair_tests import Side, candidates, is_confounded, pair_table, ranked, within_lineages
from torchdemeter.analysis.scores import Scores
from torchdemeter.io.schemas import Column, TableFormat
from torchdemeter.stats.correlation import correlate, strongest
from torchdemeter.stats.fdr import benjamini_hochberg

NETWORK_SIZE = 25
NETWORK_Z = 4
_BACKGROUND_GENES = 1_000

_PARTNER = ("partner", "partner_symbol")
_PAIR_COLUMNS = (
    *GENE_COLUMNS,
    Column("partner", "text", "The other gene."),
    Column("partner_symbol", "text", "Its symbol."),
    Column(
        "correlation",
        "float",
        "Pearson's, with each line weighted by 1 / (the product of the two SDs); partial with --adjust.",
    ),
)
_SHARED = Column("shared_hairpins", "float", "Hairpins that target both, which alone correlate them. For a run only.")
PARTNERS = TableFormat(
    "codependency-partners",
    "Each gene's top partners, the most significant first.",
    (
        *_PAIR_COLUMNS,
        *TEST_COLUMNS,
        Column("rank", "integer", "Among the gene's partners, from 1."),
        _SHARED,
        *LINEAGE_COLUMNS,
    ),
)
EDGES = TableFormat(
    "codependency-edges",
    "The edges of the network around one gene.",
    (
        *_PAIR_COLUMNS,
        *TEST_COLUMNS[:2],
        Column("z", "float", "The strength of the tested correlation, in SDs above the mean of all pairs."),
        _SHARED,
    ),
)
NODES = TableFormat(
    "codependency-nodes",
    "The genes of the network. The first is the one that it is built around.",
    (*GENE_COLUMNS, Column("average_effect", "float", "Over lines, weighted by precision.")),
)


class PartnerSearch:
    def __init__(self, scores: Scores, adjustment: Adjustment, min_lines: int, paper: bool) -> None:
        self._scores, self._min_lines, self._with_lineage = scores, min_lines, adjustment.with_lineage
        self._side = Side.against_genes(scores, paper, adjustment.covariates)

    def partners(self, genes: np.ndarray, top: int) -> pd.DataFrame:
        """The `top` partners of each of `genes`, given by index."""
        table = self._top(genes, top)
        table["row"] = genes[table.row]
        table["lineage_p_value"] = within_lineages(self._side, self._side, table, self._with_lineage)
        return in_format(PARTNERS, self._labelled(table.assign(confounded=is_confounded(table))))

    def network(self, gene: int) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The paper's nodes and edges: a gene and its top partners, joined where they correlate far more than most."""
        genes = np.array([gene, *self._top(np.array([gene]), NETWORK_SIZE).column], np.intp)
        first, second = np.triu_indices(len(genes), 1)
        edges = pair_table(self._side, self._side, genes[first], genes[second], self._min_lines)
        centre, spread = self._background()
        edges = edges.assign(z=(_strength(edges.tested, edges.n_lines) - centre) / spread)
        edges = edges[edges.z > NETWORK_Z].reset_index(drop=True)
        genes = genes[np.isin(genes, [gene, *edges.row, *edges.column])]
        nodes = self._scores.labels(genes).assign(average_effect=self._scores.take(genes).means())
        return in_format(NODES, nodes), in_format(EDGES, self._labelled(edges))

    def _top(self, genes: np.ndarray, top: int) -> pd.DataFrame:
        """`row` counts among `genes`."""
        side = self._side
        rows, columns, tested = strongest(
            side.searched[genes], side.searched, candidates(top, side), self._min_lines, own=genes
        )
        table = pair_table(side, side, genes[rows], columns, self._min_lines)
        table = ranked(table.assign(row=rows[table.index]))
        table = table[table["rank"] <= top].reset_index(drop=True)
        return table.assign(fdr=benjamini_hochberg(table.p_value.to_numpy(), tested))

    def _background(self) -> tuple[float, float]:
        """The mean and SD of the strength of all pairs, from a fixed sample of genes."""
        sample = self._side.searched[np.random.default_rng(0).permutation(len(self._scores.ids))[:_BACKGROUND_GENES]]
        correlation, count = correlate(sample, sample)
        values = pd.Series(_strength(correlation, count)[np.triu(count >= self._min_lines, 1)], dtype=float)
        return values.mean(), values.std()

    def _labelled(self, table: pd.DataFrame) -> pd.DataFrame:
        scores = self._scores
        labels = scores.labels(table.row.to_numpy()), scores.labels(table.column.to_numpy(), _PARTNER)
        table = pd.concat([*labels, table], axis=1)
        if scores.targets is None:
            return table.assign(shared_hairpins=np.nan)
        both = scores.targets.merge(scores.targets.rename(columns={"gene": "partner"}))
        shared = both.groupby(["gene", "partner"]).size().rename("shared_hairpins").astype(float)
        return table.join(shared, on=["gene", "partner"]).fillna({"shared_hairpins": 0})


def _strength(correlation: np.ndarray, count: np.ndarray) -> np.ndarray:
    """The paper's magnitude of a correlation, scaled so that pairs with few shared lines do not stand out."""
    return np.abs(correlation) * np.sqrt(count)
