"""The figures of docs/analyses.md: p-values under the null, and the recovery of planted complexes and biomarkers.

python -m scripts.study_analyses null|lineages [--scores MATRIX]
python -m scripts.study_analyses planted [--seeds 1 2 3]
"""

import argparse
from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np
import pandas as pd

import torchdemeter as td
from torchdemeter.analysis.baselines import baselines
from torchdemeter.analysis.matrices import Matrix, read_matrix
from torchdemeter.analysis.pair_tests import Side, pair_table
from torchdemeter.io.records import Record
from torchdemeter.library.joining import member_pairs
from torchdemeter.models.demeter.simulation.draws import draw_batch
from torchdemeter.models.demeter.simulation.shapes import SHAPES, invent_truth
from torchdemeter.stats.correlation import correlate, p_value
from torchdemeter.stats.covariates import Covariates

COMPLEX_SIZE = 5
CLASSES = {  # the kind of feature, the sign of its slope, and the kind of gene
    "CYCLOPS": ("copy_number", 1, "essential"),
    "oncogene expression": ("expression", -1, "neutral"),
    "oncogene mutation": ("hotspot", -1, "neutral"),
    "paralog loss": ("damaging", -1, "neutral"),
    "interaction": ("expression", 1, "essential"),
}


@dataclass(frozen=True)
class Planted:
    screens: td.Screens
    controls: dict[str, np.ndarray]
    features: dict[str, pd.DataFrame]  # the arguments of `biomarkers`
    complexes: set[tuple[str, str]]  # each pair of members, both ways round
    biomarkers: pd.DataFrame  # gene, kind, feature and biomarker_class


def plant(seed: int, genes: int = 2_000, lines: int = 150) -> Planted:
    """Screens in two batches, with 5% of genes in complexes of essentials and 0.75% in each class of biomarker."""
    rng = np.random.default_rng(seed)
    truth, kinds = invent_truth(replace(SHAPES["medium"], genes=genes, lines=lines), rng)
    ids, effect = truth.library.genes, truth.gene_effect
    free = {kind: list(rng.permutation(np.flatnonzero(kinds == kind))) for kind in ("essential", "neutral")}
    complexes: set[tuple[str, str]] = set()
    for _ in range(genes // 100):
        members = [free["essential"].pop() for _ in range(COMPLEX_SIZE)]
        effect[:, members] += 1.5 * effect[:, members].std(axis=0) * rng.standard_normal((lines, 1))
        complexes.update(permutations(ids[members], 2))
    values = {
        "expression": rng.gamma(2, 1.5, effect.shape),
        "copy_number": rng.normal(1, 0.2, effect.shape),
        **{kind: 1.0 * (rng.random(effect.shape) < rng.beta(1, 30, genes)) for kind in ("damaging", "hotspot")},
    }
    rows = []
    for name, (kind, sign, among) in CLASSES.items():
        for _ in range(genes * 3 // 400):
            gene = free[among].pop()
            feature = free["neutral"].pop() if name in ("paralog loss", "interaction") else gene
            if kind in ("damaging", "hotspot"):  # in 5% to 15% of lines, at a depth of 2 in fold-change units
                values[kind][:, feature] = rng.permutation(lines) < rng.uniform(0.05, 0.15) * lines
                slope = 2.0
            else:
                slope = 0.5 / values[kind][:, feature].std()
            level = values[kind][:, feature]
            effect[:, gene] += sign * slope * (level - np.median(level))
            rows.append((ids[gene], kind, ids[feature], name))
    biomarkers = pd.DataFrame(rows, columns=["gene", "kind", "feature", "biomarker_class"])
    features = {kind: pd.DataFrame(matrix, truth.lines, ids) for kind, matrix in values.items()}
    for option, name in (("paralogs", "paralog loss"), ("interactions", "interaction")):
        features[option] = biomarkers.loc[biomarkers.biomarker_class == name, ["gene", "feature"]]
    batches = []
    for batch in range(len(truth.batches)):
        columns, hairpins = truth.members(batch)
        drawn = draw_batch(truth, batch, rng, 0.01)
        batches.append(pd.DataFrame(drawn, truth.library.hairpins[hairpins], truth.lines[columns]))
    targets = member_pairs(truth.library).set_axis(["Barcode Sequence", "Gene Symbol", "Gene ID"], axis=1)
    marked = np.isin(ids, biomarkers.gene)
    controls = {"positive": ids[truth.positive], "negative": ids[truth.negative & ~marked]}
    return Planted(td.read_screens(batches, targets=targets), controls, features, complexes, biomarkers)


def recovery(planted: Planted, scores: object, preset: str | None = None) -> dict[str, float]:
    """Shares of what was planted that are found, and of the calls at FDR 0.1 that were not planted."""
    partners = td.codependency(scores, preset=preset, keep_filtered=True).partners
    real = pd.Series([pair in planted.complexes for pair in zip(partners.gene, partners.partner, strict=True)])
    found = td.biomarkers(scores, preset=preset, keep_filtered=True, **planted.features).associations
    found = found.merge(planted.biomarkers, "left", on=["gene", "kind", "feature"], suffixes=("", "_planted"))
    true, called = found.biomarker_class_planted.notna(), found.fdr <= 0.1
    return {
        "members in the top 4": (real & (partners["rank"] < COMPLEX_SIZE)).sum() / len(planted.complexes),
        "members at FDR 0.1": (real & (partners.fdr <= 0.1)).sum() / len(planted.complexes),
        "false partners": (~real)[partners.fdr <= 0.1].mean(),
        "first, in its class": (found.biomarker_class == found.biomarker_class_planted).sum() / len(planted.biomarkers),
        "biomarkers at FDR 0.1": (true & called).sum() / len(planted.biomarkers),
        "false biomarkers": (~true[called]).mean(),
    }


def gene_average(screens: td.Screens) -> pd.DataFrame:
    average = baselines(screens, np.arange(len(screens.lines)))["gene_average"]
    return pd.DataFrame(average.values, pd.Index(average.ids, name="gene"), average.lines)


def study_planted(seeds: list[int]) -> pd.DataFrame:
    rows = {}
    for seed in seeds:
        planted = plant(seed)
        default, paper = (
            td.fit(planted.screens, **planted.controls, preset=name, threads=1) for name in (None, "paper")
        )
        average = gene_average(planted.screens)
        rows["default", seed] = recovery(planted, default)
        rows["paper fit", seed] = recovery(planted, paper)
        rows["paper fit and test", seed] = recovery(planted, paper, "paper")
        rows["gene average", seed] = recovery(planted, average)
    return pd.DataFrame(rows).T.groupby(level=0, sort=False).mean()


def null_scores(rng: np.random.Generator, genes: int, lines: int) -> Matrix:
    """Independent genes with heavy tails, rare dependencies and a tenth missing, whose SDs are only roughly right."""
    sd = rng.lognormal(-1.7, 0.3, lines) * rng.lognormal(0, 0.2, (genes, lines))
    values = sd * rng.standard_t(5, sd.shape) + rng.normal(0, 0.1, sd.shape)
    values -= 1.5 * (rng.random(sd.shape) < 0.02) * (rng.random((genes, 1)) < 0.2)
    values[rng.random(sd.shape) < 0.1] = np.nan
    ids = np.arange(genes).astype(str)
    return Matrix("null", ids, ids, np.arange(lines).astype(str), values.astype(np.float32), sd.astype(np.float32))


def with_lineages(scores: Matrix, rng: np.random.Generator) -> tuple[Matrix, np.ndarray]:
    """Add an effect of each of 20 lineages, of very unequal sizes, to every gene. Also returns the lines' lineages."""
    lineages = rng.choice(20, len(scores.lines), p=(shares := 1 / np.arange(1, 21)) / shares.sum())
    effects = rng.normal(0, np.nanmedian(np.nanstd(scores.values, axis=1)), (len(scores.ids), 20))
    return replace(scores, values=scores.values + effects[:, lineages].astype(np.float32)), lineages


def lineage_p_values(
    scores: Matrix, lineages: np.ndarray, adjust: bool, pairs: int, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Random pairs of genes, and of a gene and a feature whose level or frequency differs between lineages."""
    half, covariates = len(scores.ids) // 2, Covariates.of(len(lineages), [lineages]) if adjust else None
    first, second = scores.take(slice(half)), scores.take(slice(half, None))
    left, levels = Side.against_features(first, False, covariates), rng.gamma(2, 0.5, (half, 20))[:, lineages]
    sides = {
        "gene": [Side.against_genes(part, False, covariates) for part in (first, second)],
        "expression": (left, Side(rng.gamma(0.5, levels))),
        "mutation": (left, Side(1.0 * (rng.random(levels.shape) < 0.1 * levels))),
    }
    chosen = np.divmod(rng.choice(half * half, pairs, replace=False), half)
    return {name: pair_table(*both, *chosen, 20).p_value.to_numpy() for name, both in sides.items()}


def study_lineages(path: str | None) -> pd.DataFrame:
    rng = np.random.default_rng(1)
    scores, lineages = with_lineages(null_scores(rng, 4_000, 500) if path is None else _shuffled(path, rng), rng)
    rows = {
        (test, against): {level: (p < level).mean() / level for level in (0.05, 1e-3, 1e-4)}
        for test in ("unadjusted", "adjusted")
        for against, p in lineage_p_values(scores, lineages, test == "adjusted", 500_000, rng).items()
    }
    return pd.DataFrame(rows).T


def _shuffled(path: str, rng: np.random.Generator) -> Matrix:
    real = read_matrix(path, "scores", Record())
    real = real.take(rng.permutation(len(real.ids))[:6_000])
    return replace(real, values=rng.permuted(real.values, axis=1))


def null_p_values(scores: Matrix, paper: bool, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Half of the genes against the other half, and against features drawn at random."""
    half, lines = len(scores.ids) // 2, len(scores.lines)
    first, second = scores.take(slice(half)), scores.take(slice(half, None))
    genes = [Side.against_genes(part, paper) for part in (first, second)]
    left = Side.against_features(first, paper)
    carriers = rng.random((half, lines)).argsort(axis=1) < rng.integers(3, max(4, lines // 10), (half, 1))
    sides = {
        "gene": genes,
        "expression": (left, Side(rng.gamma(0.5, 1, (half, lines)))),
        "mutation": (left, Side(1.0 * carriers)),
    }
    found = {}
    for name, (one, other) in sides.items():
        correlation, count = correlate(one.tested, other.tested)
        tested = (count >= 20) & ~np.isnan(correlation)
        found[name] = p_value(correlation[tested].astype(float), count[tested])
    return found


def study_null(path: str | None) -> pd.DataFrame:
    """The share of p-values under each level, as a multiple of that level."""
    rng = np.random.default_rng(0)
    if path is None:
        made = null_scores(rng, 6_000, 712)
        matrices = {"with SDs": made, "without": replace(made, sd=None)}
    else:
        matrices = {"shuffled": _shuffled(path, rng)}
    rows = {
        (test, name, against): {level: (p < level).mean() / level for level in (0.5, 0.05, 1e-3, 1e-5)}
        for test in ("default", "paper")
        for name, scores in matrices.items()
        for against, p in null_p_values(scores, test == "paper", rng).items()
    }
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("study", choices=["null", "lineages", "planted"])
    parser.add_argument("--scores", help="a real matrix to shuffle, in place of simulated scores")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    arguments = parser.parse_args()
    nulls = {"null": study_null, "lineages": study_lineages}
    table = nulls[arguments.study](arguments.scores) if arguments.study in nulls else study_planted(arguments.seeds)
    print(table.to_string(float_format="{:.2f}".format))
