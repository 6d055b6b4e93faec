"""The scale on which gene effects are reported."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from torchdemeter.errors import InputError
from torchdemeter.results.filters import filter_reasons

if TYPE_CHECKING:
    from torchdemeter.library.controls import Controls
    from torchdemeter.library.reagents import Library

Effect = TypeVar("Effect", float, np.ndarray)

LEAST_GAP = 0.3  # between the two kinds of control, in SDs of one effect

# The matrices that are stored on the reported scale.
_EFFECTS = ("gene_effect", "unshrunk_effect")
_SPREADS = ("gene_effect_sd", "unshrunk_se")


@dataclass(frozen=True)
class Scale:
    """Reported effect = (effect - shift) / unit. The default leaves effects in fold-change units."""

    shift: float = 0.0
    unit: float = 1.0
    from_controls: bool = False

    @property
    def units(self) -> str:
        if self.from_controls:
            return "control scale (0 = median negative control, -1 = median positive control)"
        return "log2 fold-change units (not scaled by controls)"

    def apply(self, effect: Effect) -> Effect:
        """From fold-change units to the reported scale."""
        return (effect - self.shift) / self.unit

    def invert(self, effect: Effect) -> Effect:
        """From the reported scale to fold-change units."""
        return effect * self.unit + self.shift

    def for_matrix(self, name: str) -> "Scale":
        """The scale of one matrix of the results: an SD has no shift, and seeds and probabilities no scale."""
        if name in _EFFECTS:
            return self
        return replace(self, shift=0.0) if name in _SPREADS else Scale()


class WeightedAverage:
    """Each gene's mean effect over lines with weights 1 / SD^2, gathered a block of lines at a time."""

    def __init__(self, genes: int) -> None:
        self._total = np.zeros(genes)
        self._weight = np.zeros(genes)

    def add(self, effect: np.ndarray, sd: np.ndarray) -> None:
        """Both are [lines, genes]. An effect without an SD, as from a fit of point estimates, has weight 1."""
        measured = ~np.isnan(effect)
        weight = measured / np.square(np.where(sd > 0, sd, 1))
        self._total += (weight * np.where(measured, effect, 0)).sum(axis=0, dtype=np.float64)
        self._weight += weight.sum(axis=0, dtype=np.float64)

    @property
    def value(self) -> np.ndarray:
        """[genes]; NaN for a gene that is blank in every line."""
        return self._total / np.where(self._weight > 0, self._weight, np.nan)


def control_scale(
    library: "Library", controls: "Controls", *, terms: Mapping[str, np.ndarray], effect: np.ndarray, sd: np.ndarray
) -> Scale:
    """Put the median negative control at 0 and the median positive control at -1, as the DEMETER2 release does.

    `effect` and `sd` are [lines, controls] in fold-change units, with the columns
    of `controls.positive` and then those of `controls.negative`. The release filters genes before it scales, so
    filtered controls do not count, unless a list has no others, as in a library of two hairpins a gene.
    Controls that do not separate leave the effects in fold-change units.
    """
    average = WeightedAverage(effect.shape[1])
    average.add(effect, sd)
    passes = filter_reasons(library, terms) == ""
    of_positive, of_negative = np.split(average.value, [len(controls.positive)])
    positive = _median("positive", of_positive, passes[controls.positive])
    # Hairpins without a target have no gene effect, so as negative controls they leave zero where it is.
    negative = _median("negative", of_negative, passes[controls.negative]) if len(of_negative) else 0.0
    if abs(negative - positive) < LEAST_GAP * np.ma.median(np.ma.masked_invalid(sd)):
        return Scale()
    if not positive < negative:
        raise InputError(
            f"The positive controls (median effect {positive:.3g}) are not more depleted than the negative controls "
            f"({negative:.3g}). Give essential genes as positive and non-essential genes as negative, check that "
            "depletion is a negative fold change, or fit without controls."
        )
    return Scale(shift=negative, unit=negative - positive, from_controls=True)


def _median(kind: str, averages: np.ndarray, passes: np.ndarray) -> float:
    measured = ~np.isnan(averages)
    if not measured.any():
        raise InputError(
            f"No {kind} control has two measured values in any cell line, so the controls cannot set the scale. "
            "Give a longer list, or fit without controls."
        )
    trusted = measured & passes
    return float(np.median(averages[trusted if trusted.any() else measured]))
