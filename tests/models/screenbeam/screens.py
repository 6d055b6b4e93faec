"""Small screens with a known truth. Counts are negative binomial, which is not what either model assumes."""

import numpy as np
import pandas as pd

SAMPLES = {"case": ["t0", "t1", "t2"], "control": ["c0", "c1", "c2"]}


def screen(genes=400, per_gene=5, hits=0.0, size=-2.0, *, off_target=0.0, depth=300, skew=1.2, seeds=False, seed=0):
    """The table, and each gene's true effect. The first `hits` of the genes have the effect `size`."""
    rng = np.random.default_rng(seed)
    truth = pd.Series(np.where(np.arange(genes) < hits * genes, size, 0.0), [f"g{i:04}" for i in range(genes)])
    n = genes * per_gene
    table = pd.DataFrame({"reagent": [f"r{i}" for i in range(n)], "gene": truth.index.repeat(per_gene)})
    change = truth.to_numpy().repeat(per_gene) + off_target * (1 - rng.exponential(1, n))
    if seeds:  # few letters in the seed, so that a small library shares its seeds as a large one does
        bases = rng.integers(0, 4, (n, 21))
        bases[:, 10:18] %= 2
        table["sequence"] = ["".join(row) for row in np.array(list("ACGT"))[bases]]
        change += rng.normal(0, 1, 2**7)[bases[:, 10:17] @ 2 ** np.arange(7)]
    start = depth * 2 ** rng.normal(0, skew, n)
    for names, mean in ((SAMPLES["control"], start), (SAMPLES["case"], start * 2**change)):
        for name in names:
            table[name] = rng.poisson(mean * rng.gamma(20, 1 / 20, n) * rng.lognormal(0, 0.2))
    return table, truth
