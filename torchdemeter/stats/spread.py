"""Where values lie, and how far they spread."""

import numpy as np

MAD_TO_SD = 1.4826  # for a normal distribution


def robust_sd(values: np.ndarray) -> float:
    return MAD_TO_SD * float(np.median(np.abs(values - np.median(values))))


def total_sd(values: np.ndarray, error: np.ndarray) -> np.ndarray:
    """[genes, lines]: each standard error, with its gene's variance between lines added (DerSimonian and Laird)."""
    present = ~np.isnan(values)
    variance = np.square(error)
    weight, filled = np.where(present, 1 / variance, 0), np.where(present, values, 0)
    total = weight.sum(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        filled -= (np.einsum("gl,gl->g", weight, filled) / total)[:, None]
        excess = np.einsum("gl,gl,gl->g", weight, filled, filled) - (present.sum(axis=1, dtype=np.float32) - 1)
        between = excess / (total - np.einsum("gl,gl->g", weight, weight) / total)
    variance += np.where((between > 0) & (present.sum(axis=1) > 1), between, 0)[:, None]
    return np.sqrt(variance, out=variance)
