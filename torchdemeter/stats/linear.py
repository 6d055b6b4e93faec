"""Weighted least squares for many rows of values that share one design, which need not have full rank."""

import numpy as np

_TOLERANCE = 1e-8


class LeastSquares:
    """A fit is linear in the values, so these few small arrays serve every row."""

    def __init__(self, matrix: np.ndarray, weights: np.ndarray | None = None) -> None:
        """`matrix` is [samples, coefficients], and `weights` [samples] are precisions."""
        self._root = np.ones(len(matrix)) if weights is None else np.sqrt(weights)
        scaled = matrix * self._root[:, None]
        lengths = np.linalg.norm(scaled, axis=0)
        self._lengths = np.where(lengths > 0, lengths, 1)
        left, values, right = np.linalg.svd(scaled / self._lengths, full_matrices=False)
        kept = values > _TOLERANCE
        self._left, self._values, self._right = left[:, kept], values[kept], right[kept]

    def estimator(self, tested: np.ndarray) -> np.ndarray | None:
        """[samples]: what to multiply the values by for `tested` @ coefficients. None if they do not determine it."""
        tested = tested / self._lengths
        within = self._right @ tested
        if np.linalg.norm(tested - within @ self._right) > _TOLERANCE**0.5 * np.linalg.norm(tested):
            return None
        return self._left @ (within / self._values) * self._root

    def residuals(self, values: np.ndarray) -> np.ndarray:
        """[rows, samples], times the roots of the weights."""
        scaled = values * self._root
        return scaled - scaled @ self._left @ self._left.T

    def degrees(self) -> np.ndarray:
        """[samples]: each one's share of the residual degrees of freedom, which is 1 less its leverage."""
        degrees = 1 - (self._left**2).sum(1)
        return np.where(degrees > _TOLERANCE, degrees, 0.0)


def indicators(codes: np.ndarray) -> np.ndarray:
    """[samples, levels] for `codes` [samples]. A negative code belongs to no level."""
    return (codes[:, None] == np.unique(codes[codes >= 0])).astype(float)
