"""From a screen's normalised values to each reagent's and control well's posterior."""

from dataclasses import dataclass, replace

import numpy as np

from torchdemeter.errors import InputError
from torchdemeter.models.shrinkht.failed_wells import failed_wells
from torchdemeter.models.shrinkht.gaussian_priors import scatter
from torchdemeter.models.shrinkht.inference import Fit, fit_priors, noise_from_controls
from torchdemeter.models.shrinkht.likelihoods import ReagentValues
from torchdemeter.models.shrinkht.linear_terms import LinearTerms
from torchdemeter.models.shrinkht.settings import Baseline, PlateSettings
from torchdemeter.models.shrinkht.signal_level import Evened, box_cox, evened, learn_power
from torchdemeter.stats.fdr import bayesian_fdr
from torchdemeter.stats.plate_zeros import ScreenZero, ZeroSource, screen_zero
from torchdemeter.stats.spread import robust_sd

FEWEST_REAGENTS = 20  # to learn priors from
FEWEST_CONTROL_WELLS = 8  # to learn the noise from
_ZERO_OF: dict[str | None, ZeroSource] = {"negative": "controls", "mode": "library", "mean": "library"}


@dataclass(frozen=True, eq=False)
class PlateValues:
    source: str  # for messages
    terms: LinearTerms
    values: np.ndarray  # [reagents, samples]
    controls: np.ndarray  # [control wells, samples]
    roles: np.ndarray  # [control wells]: positive, negative or other
    kinds: np.ndarray  # [control wells]: equal for wells of one reagent
    offsets: np.ndarray | None  # [samples], if the design gives them
    inert: np.ndarray | None  # [samples]: an inert reagent's values, if values are known to be log2 of a signal

    def of_role(self, role: str) -> np.ndarray:
        """Which control wells have this role, and a value in every condition."""
        return (self.roles == role) & self.terms.estimable(self.controls)


@dataclass(frozen=True, eq=False)
class PlateScores:
    reagents: dict[str, np.ndarray]
    controls: dict[str, np.ndarray]
    fit: Fit
    settings: PlateSettings  # with the baseline, and any noise prior from the controls
    offsets: np.ndarray
    zero: ScreenZero | None  # signed as effects are, and counted from the baseline
    power: float
    stuck: np.ndarray  # [reagents] that count towards no prior
    failed: np.ndarray  # [reagents, samples]: values that were left out

    @property
    def edge(self) -> float:
        """The effect that a hit must pass."""
        return self.fit.hypothesis.edge - self.fit.baseline + 0.0


def score(data: PlateValues, settings: PlateSettings, usual_baseline: Baseline) -> PlateScores:
    """`usual_baseline` holds unless `settings` has one, or the library and the controls disagree about zero."""
    terms, known = data.terms, data.terms.estimable(data.values)
    # Values at a reader's floor or ceiling would pass for a reagent without noise.
    stuck = known & terms.has_intercept & (np.fmax.reduce(data.values, 1) == np.fmin.reduce(data.values, 1))
    stuck &= (known & ~stuck).sum() >= FEWEST_REAGENTS
    used = known & ~stuck
    replicated = (terms.spare_values(data.values[known]) > 0).sum() >= FEWEST_REAGENTS / 2

    inert = np.zeros(len(terms.contrast)) if data.inert is None else data.inert
    follows_level = settings.noise_follows_level and data.inert is not None and not settings.noise_prior
    power = _power(data, inert) if follows_level else 0.0
    measured = data
    if replicated and settings.drops_failed_wells and not settings.noise_prior:
        wells = np.concatenate([data.values, data.controls])
        of_wells, disagree = failed_wells(wells, terms, inert, power)
        wells[of_wells], used = np.nan, used & ~disagree[: len(known)]
        data = replace(data, values=wells[: len(known)], controls=wells[len(known) :])
    failed = np.isnan(data.values) & ~np.isnan(measured.values)
    reagents, controls = (evened(values, terms, inert, power) for values in (data.values, data.controls))

    zero = None
    if settings.weighs_zeros and (negative := data.of_role("negative")).any():
        zero = _zero(ReagentValues(reagents.values[used], terms, reagents.scale[used]), controls.values[negative])
    baseline, disputed = _baseline(settings, usual_baseline, zero)
    offsets, error = _offsets(data, controls.values, baseline)
    if settings.centre_samples and not settings.noise_prior:  # a fixed prior describes the values as they are
        offsets = offsets + terms.sample_shifts(reagents.values[~stuck] - offsets)
    if not settings.noise_prior and not replicated:
        settings = replace(settings, noise_prior=_control_noise(data, box_cox(data.controls - inert, power)))
    chosen = settings.zero or _ZERO_OF.get(settings.baseline)
    settings = replace(settings, baseline=baseline)

    shift = float(terms.differences(offsets[None])[0])
    also_past = zero.controls - shift if zero and disputed else None
    learned_from = ReagentValues(reagents.values[used] - offsets, terms, reagents.scale[used])
    fit = fit_priors(learned_from, settings, error, also_past)
    if zero:
        origin = shift + fit.baseline
        zero = replace(zero, library=zero.library - origin, controls=zero.controls - origin)
        zero = replace(zero, source=chosen or zero.source)
    of_reagents = _posterior(fit, reagents, measured.values, offsets, inert)
    of_reagents["bfdr"] = bayesian_fdr(of_reagents["lfdr"])
    of_controls = _posterior(fit, controls, measured.controls, offsets, inert)
    below = np.searchsorted(np.sort(of_reagents["effect"][known]), of_controls["effect"])
    of_controls["percentile"] = np.where(np.isnan(of_controls["effect"]), np.nan, 100 * below / known.sum())
    return PlateScores(of_reagents, of_controls, fit, settings, offsets, zero, power, stuck, failed)


def _power(data: PlateValues, inert: np.ndarray) -> float:
    """From the replicates of each reagent, and the wells of each control in a sample."""
    replicates = [(data.values - inert)[:, group] for group in data.terms.conditions]
    return learn_power(replicates + [(data.controls - inert)[data.kinds == kind].T for kind in np.unique(data.kinds)])


def _zero(reagents: ReagentValues, negative: np.ndarray) -> ScreenZero:
    terms = reagents.terms
    effects, controls = terms.differences(reagents.values), terms.differences(negative)
    sd = robust_sd(controls)
    if terms.spare_values(reagents.values).any():
        sd = max(sd, scatter(reagents) * np.sqrt((1 / np.unique(terms.contrast, return_counts=True)[1]).sum()))
    found = screen_zero(-effects, -controls, sd or robust_sd(effects))
    return replace(found, library=-found.library, controls=-found.controls)


def _baseline(settings: PlateSettings, usual: Baseline, zero: ScreenZero | None) -> tuple[Baseline, bool]:
    """Also whether a hit must pass the negative controls too."""
    if settings.baseline or usual == "positive" or (usual == "zero" and not settings.zero):
        return settings.baseline or usual, False
    source = settings.zero or (zero.source if zero and zero.differ else None)
    if source in (None, "controls"):
        return "negative" if source else usual, False
    return "mode" if settings.prior == "spike" else "mean", source == "undecided"


def _offsets(data: PlateValues, controls: np.ndarray, baseline: Baseline) -> tuple[np.ndarray, float]:
    """Each sample's offset, and the standard error of their effect."""
    contrast = data.terms.contrast
    if baseline not in ("positive", "negative"):
        return np.zeros(len(contrast)) if data.offsets is None else data.offsets, 0.0
    wells = controls[data.roles == baseline]
    present = ~np.isnan(wells)
    if len(set(contrast[present.any(0)])) < len(set(contrast)):
        raise InputError(
            f"{data.source} has no {baseline} control wells with a value in every condition. Mark them in the map, "
            f"name them with --{baseline}, or choose another --baseline."
        )
    return data.terms.control_offsets(np.nonzero(present)[1], wells[present])


def _control_noise(data: PlateValues, even: np.ndarray) -> tuple[float, float]:
    usable = data.of_role("positive") | data.of_role("negative")
    groups = [even[usable & (data.kinds == kind)] for kind in np.unique(data.kinds[usable])]
    groups = [wells for wells in groups if np.ptp(data.terms.differences(wells)) > 0]
    if sum(map(len, groups)) - len(groups) < FEWEST_CONTROL_WELLS - 1:
        raise InputError(
            f"{data.source}: the noise cannot be estimated, since the screen has neither replicates nor "
            f"{FEWEST_CONTROL_WELLS} wells of a control. Add either, or fix the noise with --noise-prior."
        )
    return noise_from_controls(groups, data.terms)


def _posterior(
    fit: Fit, rows: Evened, plain: np.ndarray, offsets: np.ndarray, inert: np.ndarray
) -> dict[str, np.ndarray]:
    terms, known = fit.terms, fit.terms.estimable(plain)
    columns = fit.posterior(rows.values - offsets, rows.scale)
    columns["raw_effect"], own = np.full((2, len(plain)), np.nan)
    columns["raw_effect"][known] = terms.differences(plain[known] - offsets) - fit.baseline
    columns["n_values"] = (~np.isnan(rows.values)).sum(1)
    if rows.power:  # near a strong effect the curve is steeper than the straight line, so the interval is wider
        origin = terms.differences((offsets - inert)[None])[0] + fit.baseline
        own[known] = terms.differences(rows.values[known] - inert)
        lower, upper = (rows.unbent(columns[end] + origin, own) - origin for end in ("lower", "upper"))
        width = columns["upper"] - columns["lower"]
        columns["lower"], columns["upper"] = np.minimum(columns["lower"], lower), np.maximum(columns["upper"], upper)
        columns["sd"] *= np.divide(columns["upper"] - columns["lower"], width, np.ones_like(width), where=width > 0)
    return columns
