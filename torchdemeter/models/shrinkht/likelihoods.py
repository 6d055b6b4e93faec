"""What a reagent's values say about its effect, once its other terms are integrated out.

Given the noise precision, all is Gaussian and the integrals have closed forms. The precision itself is integrated by
the trapezoid rule in its logarithm, whose error falls exponentially with the number of nodes.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import gammainccinv, gammaincinv, gammaln, softmax

from torchdemeter.models.shrinkht.linear_terms import LinearTerms

INTERCEPT_VARIANCE = 1000.0  # R-INLA's, for values of about 1
MAX_NODES = 160
POSITION = "well position"  # a term that all replicates share, as they do the effect; it is a gain, and so not scaled
_TAIL = 1e-6


@dataclass(frozen=True)
class NoisePrior:
    """A gamma distribution of the precision."""

    shape: float
    rate: float

    def log_weights(self, nodes: np.ndarray) -> np.ndarray:
        """The quadrature's, at precisions that are evenly spaced in their logarithm."""
        scaled = self.rate * nodes
        return self.shape * np.log(scaled) - scaled - gammaln(self.shape) + np.log(np.log(nodes[1] / nodes[0]))

    @property
    def typical_sd(self) -> float:
        return float(np.sqrt(self.rate / self.shape))


@dataclass(frozen=True, eq=False)
class ReagentEvidence:
    """[reagents, nodes]: the log-likelihood of an effect b is `height` + log N(`estimate`; b, `variance`)."""

    nodes: np.ndarray
    estimate: np.ndarray
    variance: np.ndarray
    height: np.ndarray

    def __getitem__(self, rows: np.ndarray | slice) -> "ReagentEvidence":
        return ReagentEvidence(self.nodes, self.estimate[rows], self.variance[rows], self.height[rows])

    def __len__(self) -> int:
        return len(self.estimate)

    def at(self, noise: NoisePrior) -> tuple[np.ndarray, np.ndarray]:
        """Each reagent's estimate and its standard error at the typical noise."""
        relative = self.nodes * noise.typical_sd**2
        node = np.abs(np.log(relative)).argmin()
        return self.estimate[:, node], np.sqrt(self.variance[:, node] * relative[node])

    def unshrunk(self, noise: NoisePrior) -> tuple[np.ndarray, np.ndarray]:
        """Each reagent's estimate and its variance, at the noise that its own replicates and the prior suggest."""
        precision = softmax(self.height + noise.log_weights(self.nodes), axis=1) / self.variance
        return (precision * self.estimate).sum(1) / precision.sum(1), 1 / precision.sum(1)


def spanning(estimates: np.ndarray, most: int) -> np.ndarray:
    """The indices of enough reagents for a search, at even steps through the order of their estimates."""
    order = np.argsort(estimates, kind="stable")
    size = min(len(order), most)
    return order[((np.arange(size) + 0.5) * len(order) / size).astype(int)]


class ReagentValues:
    """Values [reagents, samples], grouped by which are missing, since a group shares its covariance.

    A reagent's noise and nuisance terms are `scale` times the usual.
    """

    def __init__(self, values: np.ndarray, terms: LinearTerms, scale: np.ndarray | None = None) -> None:
        self.values, self.terms = values, terms
        self.scale = np.ones(len(values)) if scale is None else scale
        self.scaled = values / self.scale[:, None]
        present = ~np.isnan(values)
        _, first, pattern = np.unique(np.packbits(present, axis=1), return_index=True, return_inverse=True, axis=0)
        self.rows = np.split(np.argsort(pattern.ravel(), kind="stable"), np.cumsum(np.bincount(pattern.ravel()))[:-1])
        self._present = present[first]
        self._blocks = [self.scaled[rows][:, present[rows[0]]] for rows in self.rows]
        # In other units it stays vague, but not so vague that rounding hides the other variances.
        size = np.nanmean(values**2)
        self._intercept = terms.has_intercept * INTERCEPT_VARIANCE * np.clip(1.0, size, 100 * size)

    def __getitem__(self, rows: np.ndarray) -> "ReagentValues":
        return ReagentValues(self.values[rows], self.terms, self.scale[rows])

    def nodes(self, noise: NoisePrior, effect: float) -> np.ndarray:
        """Precisions that span every reagent's posterior, even if its effect is held near `effect`."""
        residuals = (self.values - effect * self.terms.contrast) / self.scale[:, None]
        residuals = residuals - self.terms.has_intercept * np.nanmean(residuals, axis=1, keepdims=True)
        most = noise.shape + self.values.shape[1] / 2
        low = gammaincinv(noise.shape + 0.5, _TAIL) / (noise.rate + np.nansum(residuals**2, axis=1).max() / 2)
        high = gammainccinv(most, _TAIL) / noise.rate
        count = min(int(np.log(high / low) * np.sqrt(most) / 1.2) + 3, MAX_NODES)
        return np.geomspace(low, high, count)

    def evidence(self, nuisance_sd: Mapping[str, float], nodes: np.ndarray) -> ReagentEvidence:
        estimate, variance, height = np.empty((3, len(self.values), len(nodes)))
        for (rows, axes, contrast, weights), block in zip(self._rotated(nuisance_sd, nodes), self._blocks, strict=True):
            rotated = block @ axes
            information = contrast**2 @ weights
            estimate[rows] = fitted = rotated @ (contrast[:, None] * weights / information)
            variance[rows] = 1 / information
            constant = np.log(weights / (2 * np.pi)).sum(0) - np.log(information / (2 * np.pi))
            height[rows] = (constant + fitted**2 * information - rotated**2 @ weights) / 2
        scale = self.scale[:, None]
        height -= np.log(scale) * ((~np.isnan(self.values)).sum(1, keepdims=True) - 1)
        return ReagentEvidence(nodes, estimate * scale, variance * scale**2 + nuisance_sd.get(POSITION, 0) ** 2, height)

    def parameters(self, nuisance_sd: Mapping[str, float], nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[reagents, nodes]: the effective parameters number the first, plus the second x the effect's variance."""
        others, leverage = np.empty((2, len(self.values), len(nodes)))
        for rows, _, contrast, weights in self._rotated(nuisance_sd, nodes):
            squared, position = self.scale[rows, None] ** 2, nuisance_sd.get(POSITION, 0) ** 2
            left = 1 / (1 + position * (contrast**2 @ weights) / squared)  # the noise's share of the estimate's error
            per_variance = contrast**2 @ weights**2 / nodes / squared
            others[rows] = (1 - weights / nodes).sum(0) + position * left * per_variance
            leverage[rows] = per_variance * left**2
        return others, leverage

    def _rotated(self, nuisance_sd: Mapping[str, float], nodes: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
        """For each group: its rows, axes along which its values are independent, and their contrast and precisions."""
        covariance = np.full((self.values.shape[1],) * 2, self._intercept)
        for name, levels in self.terms.factors.items():
            covariance += nuisance_sd[name] ** 2 * levels @ levels.T
        for rows, present in zip(self.rows, self._present, strict=True):
            spreads, axes = np.linalg.eigh(covariance[present][:, present])
            spreads[spreads < 1e-14 * spreads[-1]] = 0
            yield rows, axes, self.terms.contrast[present] @ axes, 1 / (spreads[:, None] + 1 / nodes)
