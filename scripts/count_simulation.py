"""Simulated read counts, for the studies and benchmarks of `contrast`."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

ABUNDANCE_SD = 1.2  # of a library's reagents, in log2


def draw_counts(
    fold_changes: pd.Series, *, replicates: int = 3, consistency: float = 0.9, depth: float = 300, seed: int = 0
) -> pd.DataFrame:
    """Return the columns control_1, ... and case_1, ..., with the index of the log2 `fold_changes`.

    `consistency` is the correlation of replicates' log abundances, in each condition. Counts are Poisson around
    them, and `depth` is about the mean count.
    """
    rng = np.random.default_rng(seed)
    start = rng.normal(0, ABUNDANCE_SD, len(fold_changes))
    columns = {}
    for name, logs in (("control", start), ("case", start + fold_changes.to_numpy())):
        noise = logs.std() * np.sqrt(1 / consistency - 1)
        for replicate in range(1, replicates + 1):
            shares = 2 ** rng.normal(logs, noise)
            columns[f"{name}_{replicate}"] = rng.poisson(shares / shares.mean() * depth * rng.lognormal(0, 0.2))
    return pd.DataFrame(columns, index=fold_changes.index)


@dataclass(frozen=True, eq=False)
class Experiment:
    counts: pd.DataFrame
    sheet: pd.DataFrame
    formula: str
    term: str
    truth: pd.Series  # each gene's coefficient of the term, for its average reagent


def draw_experiment(
    design: str, *, genes: int = 4000, hits: float = 0.1, seed: int = 0, real: pd.Series | None = None
) -> Experiment:
    """A "time course", "2 x 2" or "dose series", with five hairpins a gene and three cultures of each kind.

    Every term of the design has its own hits, and its own off-target effects with a long tail towards depletion, half
    of whose variance comes from seeds. Efficacies are uneven, and dropout levels off. Counts are negative binomial.
    `real` fold changes, by sequence, are dealt at random to the hairpins as the tested term's off-target effects.
    """
    rng, gene = np.random.default_rng(seed), np.arange(genes).repeat(5)
    bases = rng.integers(0, 4, (len(gene), 21))
    hexamer, efficacy = bases[:, 11:17] @ 4 ** np.arange(6), rng.beta(1.2, 1.2, len(gene))

    sequences = ["".join(row) for row in np.array(list("ACGT"))[bases]]
    if real is not None:
        real = real.sample(len(gene), random_state=seed)
        sequences = list(real.index)

    def term(size: float, given: pd.Series | None = None) -> tuple[np.ndarray, np.ndarray]:
        effect = -size * rng.gamma(6, 0.5, genes) * (rng.random(genes) < hits)
        off_target = 1 - rng.gamma(0.5, 1, 4**6)[hexamer] - rng.gamma(0.5, 1, len(gene))
        off_target = off_target if given is None else given.to_numpy()
        return effect[gene] * efficacy + size * off_target, effect * efficacy.reshape(genes, -1).mean(1)

    growth, (tested, truth) = term(1.0)[0], term(1.0 if design == "time course" else 0.6, real)
    if design == "time course":
        sheet = pd.DataFrame(product((0, 7, 14, 21), "ABC"), columns=["time", "replicate"])
        changes, formula, name, truth = np.outer(tested, sheet.time / 21), "~ time", "time", truth / 21
    elif design == "2 x 2":
        sheet = pd.DataFrame(
            product(("WT", "KO"), ("DMSO", "drug"), "ABC"), columns=["genotype", "condition", "replicate"]
        )
        knockout, drug = sheet.genotype == "KO", sheet.condition == "drug"
        changes = growth[:, None] + np.outer(term(0.4)[0], knockout) + np.outer(term(0.4)[0], drug)
        changes, formula, name = (
            changes + np.outer(tested, knockout & drug),
            "~ genotype * condition",
            "genotype:condition",
        )
    else:
        sheet = pd.DataFrame(product((0, 1, 2, 3), "ABC"), columns=["dose", "replicate"])
        changes, formula, name, truth = growth[:, None] + np.outer(tested, sheet.dose / 3), "~ dose", "dose", truth / 3
    shares = 2 ** rng.normal(0, ABUNDANCE_SD, (len(gene), 1)) * (0.005 + 2**changes)
    depth = 300 * rng.lognormal(0, 0.2, len(sheet))
    reads = rng.poisson(shares / shares.mean(0) * depth * rng.gamma(12, 1 / 12, shares.shape))
    sheet.insert(0, "sample", [f"s{i}" for i in range(len(sheet))])
    counts = pd.DataFrame(reads, columns=list(sheet["sample"])).rename(index="sh{}".format).rename_axis("reagent")
    counts.insert(0, "gene", [f"GENE{i}" for i in gene])
    counts.insert(1, "sequence", sequences)
    return Experiment(counts.reset_index(), sheet, formula, name, pd.Series(truth, counts.gene.unique()))
