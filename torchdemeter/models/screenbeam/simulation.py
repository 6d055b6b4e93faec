"""Read counts for a screen whose reagents' true fold changes are given."""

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
