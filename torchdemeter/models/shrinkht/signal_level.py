"""Noise that follows the signal's level.

On the log scale, a well's noise SD goes as its signal to the power -`power`: 0 for a constant coefficient of variation,
a half for counting noise, 1 for a constant background. It is even on the Box-Cox scale of that power. A reagent's
values are taken there, and come back along the straight line through its two levels. So its effect is in log2, while
its distance from no effect, in noise SDs, is that on the even scale.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from torchdemeter.models.shrinkht.linear_terms import LinearTerms

_PRIOR_MEAN, _PRIOR_SD = 0.5, 0.25  # of the power, which matters where no wells are low enough to show it
_TAIL_SHAPE = 2.0  # of the gamma that lets a few sets of replicates be far noisier than their level says
_LN2 = np.log(2)


@dataclass(frozen=True, eq=False)
class Evened:
    """Rows of values whose noise is `scale` times that of an inert reagent."""

    values: np.ndarray  # [rows, samples]
    scale: np.ndarray  # [rows]
    upper_level: np.ndarray  # [rows]: the higher of the two levels, on the even scale
    power: float = 0.0

    def unbent(self, effects: np.ndarray, own: np.ndarray) -> np.ndarray:
        """Effects on the straight line, as they are on the curve. The two meet at 0 and at the row's `own` effect."""
        if not self.power:
            return effects
        lower, fitted = (self.upper_level - np.abs(part) / self.scale for part in (effects, own))
        # The even scale ends at no signal, which has no logarithm. Stop halfway there from the row's own level.
        lower = np.maximum(lower, (fitted - 1 / (self.power * _LN2)) / 2)
        return np.sign(effects) * (_logged(self.upper_level, self.power) - _logged(lower, self.power))


def box_cox(logs: np.ndarray, power: float) -> np.ndarray:
    """From log2 of a relative signal, with a slope of 1 at 0."""
    return np.expm1(power * _LN2 * logs) / (power * _LN2) if power else logs


def evened(values: np.ndarray, terms: LinearTerms, inert: np.ndarray, power: float) -> Evened:
    """`values` [rows, samples] are log2, and `inert` [samples] is an inert reagent's."""
    if not power:
        return Evened(values, np.ones(len(values)), np.zeros(len(values)))
    even = box_cox(values - inert, power)
    levels, fitted = np.zeros((2, len(values))), np.empty_like(even)  # with one condition, the other level is inert
    for level, group in zip(levels, terms.conditions, strict=False):
        level[:] = np.nansum(even[:, group], 1) / (~np.isnan(even[:, group])).sum(1).clip(1)
        fitted[:, group] = level[:, None]
    high, low = levels.max(0), levels.min(0)
    low = np.minimum(low, high - 1e-9 * (high + 1 / (power * _LN2)))  # between equal levels, the line is the tangent
    scale = (_logged(high, power) - _logged(low, power)) / (high - low)
    return Evened(inert + _logged(fitted, power) + scale[:, None] * (even - fitted), scale, high, power)


def learn_power(replicates: list[np.ndarray]) -> float:
    """Each array is [sets, wells] of log2 relative signals, where the wells of a set differ by noise alone."""
    levels, squares, spare = [], [], []
    for wells in replicates:
        wells = wells[np.fmax.reduce(wells, 1) > np.fmin.reduce(wells, 1)]  # ties come from a floor, not from quiet
        levels.append(np.log(np.nanmean(2**wells, axis=1)))
        squares.append(np.nansum((wells - np.nanmean(wells, axis=1, keepdims=True)) ** 2, axis=1))
        spare.append((~np.isnan(wells)).sum(1) - 1)
    level, square, half = np.concatenate(levels), np.concatenate(squares), np.concatenate(spare) / 2
    if not len(level):
        return _PRIOR_MEAN

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        log_variance, distance = point[0] - 2 * point[1] * level, (point[1] - _PRIOR_MEAN) / _PRIOR_SD
        ratio = square / (2 * _TAIL_SHAPE) * np.exp(-log_variance)
        value = half @ log_variance + (half + _TAIL_SHAPE) @ np.log1p(ratio) + distance**2 / 2
        slope = half - (half + _TAIL_SHAPE) * ratio / (1 + ratio)
        return value, np.array([slope.sum(), distance / _PRIOR_SD - 2 * slope @ level])

    start = [np.log(np.median(square / half)), _PRIOR_MEAN]
    power = float(minimize(loss, start, jac=True, method="L-BFGS-B", bounds=[(-100, 100), (0, 1)]).x[1])
    return round(power, 3)


def _logged(even: np.ndarray, power: float) -> np.ndarray:
    return np.log1p(power * _LN2 * even) / (power * _LN2)
