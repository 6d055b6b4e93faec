"""Where values lie, and how far they spread."""

import numpy as np

MAD_TO_SD = 1.4826  # for a normal distribution


def column_medians(values: np.ndarray, otherwise: float = 0.0) -> np.ndarray:
    """[columns]: of the finite `values` [rows, columns], and `otherwise` for a column that has none."""
    return np.array([np.median(seen) if len(seen := column[np.isfinite(column)]) else otherwise for column in values.T])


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


class ExplainedVariance:
    """The share of the variance of some values that their predictions explain, gathered a block at a time."""

    def __init__(self) -> None:
        self._sums = np.zeros(4)

    def add(self, values: np.ndarray, predicted: np.ndarray) -> None:
        values = values.astype(float)
        self._sums += len(values), values.sum(), np.square(values).sum(), np.square(values - predicted).sum()

    @property
    def value(self) -> float | None:
        """None with fewer than two values."""
        count, total, squares, errors = self._sums
        return 1 - errors / (squares - total**2 / count) if count > 1 else None
