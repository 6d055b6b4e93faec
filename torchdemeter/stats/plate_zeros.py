"""Where an inert reagent lies: in the bulk of the library, or at the negative controls. Each is sometimes wrong.

The bulk is wrong on a plate of hits. The controls are wrong if they differ from inert reagents by their sequences or
their wells. Inert reagents are alike and hits are not, which often tells the two cases apart.
"""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from torchdemeter.stats.spread import robust_sd

ZeroSource: TypeAlias = Literal["library", "controls", "undecided"]
CLEAR = 3.0  # standard errors
_MEDIAN_ERROR = 1.25  # of a normal sample's median, in standard errors of its mean
_WIDTH = 2.0  # of each half of a cluster, in SDs


@dataclass(frozen=True)
class ScreenZero:
    source: ZeroSource
    library: float
    controls: float
    differ: bool  # whether the two are further apart than chance, and than one reagent's error


def screen_zero(reagents: np.ndarray, controls: np.ndarray, sd: float) -> ScreenZero:
    """Judge by values that are lower where the signal is. `sd` is that of an inert reagent's value."""
    library, level = float(np.median(reagents)), float(np.median(controls))
    if abs(library - level) <= sd * max(1, CLEAR * _MEDIAN_ERROR / np.sqrt(len(controls))):
        return ScreenZero("library", library, level, False)
    if is_cluster(reagents, level, sd):
        return ScreenZero("controls", library, level, True)
    # Dead wells are alike too, so a tight bulk far below the controls proves nothing.
    is_inert = robust_sd(reagents) < 1.5 * sd and library > level - 3 * _WIDTH * sd
    return ScreenZero("library" if is_inert else "undecided", library, level, True)


def is_cluster(values: np.ndarray, centre: float, sd: float) -> bool:
    """Whether values crowd round `centre`, apart from their bulk: twice as many as in the next such span towards it."""
    bulk = np.median(values) - centre
    distance = (values - centre) * np.sign(bulk) / (_WIDTH * sd)
    near, beside = (np.abs(distance) < 1).sum(), (np.abs(distance - 2) < 1).sum()
    return bool(abs(bulk) > _WIDTH * sd and near > 2 * beside and near - beside > 2 * np.sqrt(near + beside))


@dataclass(frozen=True, eq=False)
class PlateLevels:
    """[physical plates], each of which has reagents and negative controls."""

    library: np.ndarray  # the reagents' median
    spread: np.ndarray  # half the range of their middle 80%, as an SD
    controls: np.ndarray  # the negative controls' median
    n_controls: np.ndarray
    sample: np.ndarray
    condition: np.ndarray
    original: np.ndarray  # the library plate that it is a copy of


def plate_zeros(plates: PlateLevels) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each plate's `ZeroSource`, the zero that its controls imply, and that zero's standard error.

    The controls' usual distance from the library is learned from the other plates. All copies of a library plate get
    one source, since a difference between two of them would pass for an effect of every reagent.
    """
    by_controls, error, spread, gain, gain_sd = np.empty((5, len(plates.library)))
    for sample in np.unique(plates.sample):
        own = np.flatnonzero(plates.sample == sample)
        gaps = (plates.controls - plates.library)[own]
        # The ordinary plates are the cluster of gaps nearest to none.
        ordinary = np.abs(gaps) == np.quantile(np.abs(gaps), 0.25, method="lower")
        for _ in range(4):
            usual, spread[own] = np.median(gaps[ordinary]), np.median(plates.spread[own][ordinary])
            by_chance = _MEDIAN_ERROR * spread[own] / np.sqrt(plates.n_controls[own])
            error[own] = np.maximum(by_chance, robust_sd(gaps[ordinary]))
            ordinary = np.abs(gaps - usual) <= np.maximum(CLEAR * error[own], spread[own])
        by_controls[own] = plates.controls[own] - usual
        gain[own] = np.median(plates.library[own][ordinary])
        gain_sd[own] = np.hypot(robust_sd(by_controls[own]), error[own])

    gap = by_controls - plates.library
    odd = np.sign(gap) * (np.abs(gap) > np.maximum(CLEAR * error, spread))
    # Which of the two zeros is the likelier reading of a plate, as twice the log-odds for the controls'.
    odds = ((plates.library - gain) ** 2 - (by_controls - gain) ** 2) / np.maximum(gain_sd, 1e-9) ** 2
    sources = np.full(len(gap), "library", object)
    for original in np.unique(plates.original[odd != 0]):
        copies = np.flatnonzero(plates.original == original)
        at_odds = copies[odd[copies] != 0]
        evidence, unlike = odds[at_odds].mean(), np.median(plates.spread[at_odds] - 2 * spread[at_odds]) > 0
        # Hits are on every replicate of a plate, and a failed control well is on one.
        conditions = (copies[plates.condition[copies] == condition] for condition in set(plates.condition[copies]))
        repeated = any(abs(odd[group].sum()) == len(group) for group in conditions)
        if evidence > CLEAR**2 or (unlike and evidence > -(CLEAR**2) * repeated):
            sources[copies] = "controls"
        elif repeated and evidence > -(CLEAR**2):
            sources[copies] = "undecided"
    return sources, by_controls, error
