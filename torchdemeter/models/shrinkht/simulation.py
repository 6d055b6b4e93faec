"""Arrayed screens with known effects, drawn from the model."""

import numpy as np
import pandas as pd


def simulate_matrix(
    effects: np.ndarray,
    rng: np.random.Generator,
    *,
    replicates: int = 3,
    noise_sd: np.ndarray | None = None,
    assay_sd: float = 0.1,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a normalised matrix and its design. By default, each reagent's noise is like the paper's screen's."""
    count = len(effects)
    noise_sd = rng.gamma(3.2, 1 / 0.11, count) ** -0.5 if noise_sd is None else noise_sd
    assay, untreated = np.repeat(np.arange(replicates), 2), np.tile([True, False], replicates)
    by_assay = rng.normal(0, assay_sd, (count, replicates)) * (np.arange(replicates) > 0)
    values = rng.normal(0, 0.5, (count, 1)) + np.outer(effects, untreated) + by_assay[:, assay]
    values += noise_sd[:, None] * rng.standard_normal(values.shape)
    samples = [f"s{i + 1}" for i in range(len(assay))]
    treatment = np.where(untreated, "untreated", "treated")
    design = pd.DataFrame({"sample": samples, "treatment": treatment, "assay": assay + 1})
    return pd.DataFrame(values, pd.Index([f"siRNA{i + 1}" for i in range(count)], name="reagent"), samples), design
