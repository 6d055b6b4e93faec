"""Molecular features that go with each dependency."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from torchdemeter.analysis.adjustment import Adjustment
from torchdemeter.analysis.columns import GENE_COLUMNS, LINEAGE_COLUMNS, TEST_COLUMNS, in_format
from torchdemeter.analysis.matrices import Matrix
from torchdemeter.analysis.pair_tests import Side, candidates, is_confounded, pair_table, ranked, within_lineages
from torchdemeter.analysis.relations import RELATIONS, GenePairs, biomarker_class
from torchdemeter.errors import InputError
from torchdemeter.io.records import Record
from torchdemeter.io.schemas import Column, TableFormat
from torchdemeter.stats.correlation import strongest
from torchdemeter.stats.fdr import benjamini_hochberg

MUTATIONS = ("damaging", "hotspot")
LEAST_CARRIERS = 3

ASSOCIATIONS = TableFormat(
    "biomarkers-associations",
    "For each gene, its top features of each kind and its own, the most significant first.",
    (
        *GENE_COLUMNS,
        Column("kind", "text", "expression, copy_number, damaging or hotspot."),
        Column("feature", "text", "The feature's gene."),
        Column("feature_symbol", "text", "Its symbol."),
        Column(
            "correlation",
            "float",
            "Pearson's, weighted by precision, after --adjust. Negative goes with dependency.",
        ),
        Column("slope", "float", "The change in score for one unit of the feature, or for a mutation."),
        *TEST_COLUMNS,
        Column("rank", "integer", "Among the gene's rows, from 1."),
        Column("relation", "text", "self, paralog or interaction; blank for none that is known."),
        Column(
            "biomarker_class",
            "text",
            "At rank 1: CYCLOPS, oncogene mutation, oncogene expression, paralog loss, interaction, or blank.",
        ),
        *LINEAGE_COLUMNS,
    ),
)


def associate(
    scores: Matrix,
    matrices: Iterable[tuple[str, np.ndarray, Matrix]],
    related: dict[str, GenePairs],
    adjustment: Adjustment,
    record: Record,
    *,
    top: int,
    min_lines: int,
    paper: bool,
) -> pd.DataFrame:
    """Test every gene against every feature. Each of `matrices` is a kind, its lines' places, and its values."""
    tables, tested = [], 0
    for kind, lines, features in matrices:
        features = _as_carriers(features, record) if kind in MUTATIONS else features
        shared = adjustment.take(lines)
        left = Side.against_features(scores.take(lines=lines), paper, shared.covariates)
        right = Side(features.values, shared.covariates)
        rows, columns, count = strongest(left.searched, right.searched, candidates(top, left), min_lines)
        if shared.covariates:
            best = ranked(pair_table(left, right, rows, columns, min_lines))
            rows, columns = best.loc[best["rank"] <= top, ["row", "column"]].to_numpy(np.intp).T
        if not count:
            record.note("These matrices have no feature that varies over enough lines to test.", [features.source])
        known = {name: pairs.between(features) for name, pairs in related.items()}
        own = scores.index.pairs(features.ids, features.symbols)
        known["self"] = pd.DataFrame(own.T, columns=["row", "column"])
        tied = _tied(np.stack([rows, columns]), pd.concat(known.values()), features)
        rows, columns = np.unique(np.concatenate([[rows, columns], own, tied], axis=1), axis=1)
        table = pair_table(left, right, rows, columns, min_lines).reset_index(drop=True)
        table["lineage_p_value"] = within_lineages(left, right, table, shared.with_lineage)
        for name in RELATIONS:
            table[name] = np.isin(_keys(table, features), _keys(known[name], features) if name in known else [])
        labels = features.labels(table.column.to_numpy(), ("feature", "feature_symbol"))
        tables.append(table.join(labels).assign(kind=kind))
        tested += count
    table = pd.concat(tables, ignore_index=True)
    flags = [table[name] for name in RELATIONS]
    # Neighbours on a chromosome often have the same copy number. Of equals, a related gene goes first.
    table = table.assign(distance=np.select(flags, range(len(flags)), len(flags)))
    table = ranked(table.assign(relation=np.select(flags, RELATIONS, "").astype(object)), ("distance", "column"))
    table["fdr"] = benjamini_hochberg(table.p_value.to_numpy(), tested)
    table["confounded"] = is_confounded(table)
    table["biomarker_class"] = np.where(table["rank"] == 1, biomarker_class(table), "")
    return in_format(ASSOCIATIONS, table.join(scores.labels(table.row.to_numpy())))


def _tied(found: np.ndarray, related: pd.DataFrame, features: Matrix) -> np.ndarray:
    """[2, pairs]: the `related` features that equal one that was `found`, and so may have lost to it by chance."""
    kinds = pd.factorize(np.array([hash(row.tobytes()) for row in features.values], np.int64))[0]
    rows, columns = pairs = related[["row", "column"]].to_numpy(np.intp).T
    return pairs[:, np.isin(rows * len(kinds) + kinds[columns], found[0] * len(kinds) + kinds[found[1]])]


def _keys(pairs: pd.DataFrame, features: Matrix) -> np.ndarray:
    return pairs.row.to_numpy() * len(features.ids) + pairs.column.to_numpy()


def _as_carriers(mutations: Matrix, record: Record) -> Matrix:
    """1 for any mutation, and only the genes that are mutated often enough to test."""
    if (negative := mutations.values < 0).any():
        gene, line = np.argwhere(negative)[0]
        raise InputError(
            f"{mutations.source}: {mutations.symbols[gene]} in {mutations.lines[line]} is negative, so this is not a "
            "matrix of mutations. Give 0 for none, and a positive number for a mutation."
        )
    carriers = np.sign(mutations.values)
    common = (carriers == 1).sum(axis=1) >= LEAST_CARRIERS
    what = f"Genes of {mutations.source} that are mutated in fewer than {LEAST_CARRIERS} of the lines are not tested."
    record.note(what, mutations.symbols[~common])
    return Matrix(mutations.source, mutations.ids, mutations.symbols, mutations.lines, carriers).take(common)
