"""From an arrayed screen to labelled hits: the baseline, the offsets, the model, and what it all means in words."""

from dataclasses import asdict, replace
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from torchdemeter import __version__
from torchdemeter.assays.arrayed.screen import Screen
from torchdemeter.errors import InputError
from torchdemeter.io.records import Record, some
from torchdemeter.models.shrinkht.inference import Fit, fit_priors, noise_from_controls
from torchdemeter.models.shrinkht.settings import PlateSettings
from torchdemeter.models.shrinkht.terms import LinearTerms
from torchdemeter.results.plate_hits import CONTROLS, HITS, QUALITY, WELLS, PlateHits
from torchdemeter.results.tables import conformed
from torchdemeter.stats.fdr import bayesian_fdr

Baseline: TypeAlias = Literal["positive", "negative", "mode", "mean", "zero"]
FEWEST_REAGENTS = 20  # to learn priors from
FEWEST_CONTROL_WELLS = 8  # to learn the noise from
_OVERRULED = 8  # posterior SDs between a plain effect and its posterior mean
_AGAINST = {
    "positive": "the positive control",
    "negative": "the negative control",
    "mode": "an inactive reagent (the prior's mode)",
    "mean": "the average reagent (the prior's mean)",
}


def score(screen: Screen, settings: PlateSettings, baseline: Baseline | None, fdr: float, record: Record) -> PlateHits:
    readings = screen.wells
    if len(screen.design.samples) == max(len(screen.design.conditions), 1):
        screen = screen.with_wells_as_replicates()
    design = screen.design
    terms = LinearTerms.of(design.treated, design.factors)
    settings = _with_named_factors(settings, terms)
    (reagents, values), (controls, control_values) = screen.reagents(), screen.controls()
    known = terms.estimable(values)
    _check_values(screen, values, known, settings)
    record.note("Reagents without a value in every condition have no result.", reagents["reagent"][~known])
    # Values at a reader's floor or ceiling would pass for a reagent without noise.
    stuck = known & terms.has_intercept & (np.fmax.reduce(values, 1) == np.fmin.reduce(values, 1))
    stuck &= (known & ~stuck).sum() >= FEWEST_REAGENTS
    record.note("Reagents with one value throughout count towards no prior.", reagents["reagent"][stuck])

    chosen = baseline is not None
    baseline = baseline or _default_baseline(screen, set(controls["role"][terms.estimable(control_values)]), settings)
    offsets, error = _offsets(screen, terms, baseline, control_values[controls["role"] == baseline], record)
    if settings.centre_samples and not settings.noise_prior:  # a fixed prior describes the values as they are
        offsets = offsets + terms.sample_shifts(values[~stuck] - offsets)
    values, control_values = values - offsets, control_values - offsets
    if not settings.noise_prior and (terms.spare_values(values[known]) > 0).sum() < FEWEST_REAGENTS / 2:
        settings = replace(settings, noise_prior=_control_noise(screen, terms, controls, control_values))
        record.note("Without replicates, the noise is learned from the control wells.", controls["reagent"].unique())
    fit = fit_priors(values[~stuck], terms, settings, baseline if baseline in ("mean", "mode") else "zero", error)

    edge = fit.hypothesis.edge - fit.baseline + 0.0
    if not np.isclose(edge, settings.sign * settings.threshold, atol=0):
        record.note("Inactive reagents lie just past the baseline, so a hit must pass them too.", [f"{edge:.3g}"])
    meaning, call = _in_words(screen, settings, baseline, edge)
    hits = reagents.assign(**fit.posterior(values), n_values=(~np.isnan(values)).sum(1))
    hits["bfdr"] = bayesian_fdr(hits["lfdr"].to_numpy())
    hits["call"] = np.where(hits["bfdr"] <= fdr, call, "")
    hits = hits.iloc[np.lexsort((-settings.sign * hits["effect"], hits["lfdr"]))]
    if 2 * (hits["call"] != "").sum() > known.sum():
        record.note("Most reagents are hits against this baseline; try --baseline mode.", [baseline])
    if baseline == "positive" and not chosen:
        record.note(
            "A hit must pass the positive control. To find weaker ones too, give --baseline negative or mode.",
            controls["reagent"][controls["role"] == baseline].unique(),
        )
    if settings.prior != "spike":
        far = settings.sign * (hits["raw_effect"] - hits["effect"]) > _OVERRULED * hits["sd"]
        record.note("This prior takes large effects for noise; --prior spike has heavier tails.", hits["reagent"][far])
    controls = controls.assign(**fit.posterior(control_values))
    below = np.searchsorted(np.sort(hits["effect"].dropna()), controls["effect"])
    controls["percentile"] = np.where(controls["effect"].isna(), np.nan, 100 * below / known.sum())
    about = {
        "version": __version__,
        "meaning": meaning,
        "settings": asdict(settings) | {"baseline": baseline, "fdr": fdr, "normalise": screen.normalisation},
        "priors": _priors(fit, settings),
        "log_likelihood": float(hits["log_likelihood"].sum()),
        "offsets": dict(zip(design.samples, offsets.tolist(), strict=True)),
        "baseline_sd": fit.hypothesis.error,
        "edge": edge,
    }
    tables = (hits, HITS), (controls, CONTROLS), (screen.quality, QUALITY), (readings, WELLS)
    return PlateHits(*(conformed(*table) for table in tables), record=about | record.as_json())  # type: ignore[misc]


def _with_named_factors(settings: PlateSettings, terms: LinearTerms) -> PlateSettings:
    """The name "" stands for every factor."""
    if unknown := settings.nuisance_sd.keys() - terms.factors.keys() - {""}:
        raise InputError(
            f"--nuisance-sd names {some(unknown)}, and the nuisance factors are {some(terms.factors) or 'none'}. "
            "A factor needs two levels, one of them with two samples."
        )
    sds = {name: settings.nuisance_sd.get(name, settings.nuisance_sd.get("")) for name in terms.factors}
    return replace(settings, nuisance_sd={name: sd for name, sd in sds.items() if sd is not None})


def _check_values(screen: Screen, values: np.ndarray, known: np.ndarray, settings: PlateSettings) -> None:
    fewest = 1 if settings.effect_prior and settings.noise_prior else FEWEST_REAGENTS
    if known.sum() < fewest:
        raise InputError(
            f"{screen.source} has {known.sum()} reagents with a value in every condition, and priors are learned from "
            f"{FEWEST_REAGENTS} or more. Check the map and the design, or give --effect-prior and --noise-prior."
        )
    seen: dict[bytes, str] = {}
    for name, column in zip(screen.design.samples, values.T, strict=True):
        present = column[~np.isnan(column)]
        if len(present) < FEWEST_REAGENTS:
            continue
        if np.ptp(present) < 1e-12:
            raise InputError(
                f"{screen.source}: all reagents have the same value in sample {name!r}. Remove the sample."
            )
        if (first := seen.setdefault(np.round(column - present[0], 10).tobytes(), name)) != name:
            raise InputError(
                f"{screen.source}: samples {first!r} and {name!r} have the same values, which would pass for a "
                "noiseless replicate. Correct or remove one."
            )


def _default_baseline(screen: Screen, roles: set[str], settings: PlateSettings) -> Baseline:
    if screen.design.offsets is not None:
        return "zero"
    # With one condition nothing cancels what the controls' own wells add, so they make a poor baseline.
    if screen.design.conditions or screen.normalisation == "controls":
        if "positive" in roles and screen.design.conditions:
            return "positive"
        if "negative" in roles:
            return "negative"
        if screen.quality is None:
            return "zero"
    return "mode" if settings.prior == "spike" else "mean"


def _offsets(
    screen: Screen, terms: LinearTerms, baseline: Baseline, wells: np.ndarray, record: Record
) -> tuple[np.ndarray, float]:
    """Each sample's offset, and the standard error of their effect. `wells` [wells, samples] are the baseline's."""
    design = screen.design
    if baseline not in ("positive", "negative"):
        return np.zeros(len(design.samples)) if design.offsets is None else design.offsets, 0.0
    present = ~np.isnan(wells)
    if len(set(terms.contrast[present.any(0)])) < len(set(terms.contrast)):
        raise InputError(
            f"{screen.source} has no {baseline} control wells with a value in every condition. Mark them in the map, "
            f"name them with --{baseline}, or choose another --baseline."
        )
    if design.offsets is not None:
        record.note("The design's offsets give way to those of the control wells.", [baseline])
    return terms.control_offsets(np.nonzero(present)[1], wells[present])


def _control_noise(
    screen: Screen, terms: LinearTerms, controls: pd.DataFrame, values: np.ndarray
) -> tuple[float, float]:
    usable = terms.estimable(values) & controls["role"].isin(["positive", "negative"]).to_numpy()
    groups = [values[usable][rows] for rows in controls[usable].groupby("reagent").indices.values()]
    groups = [wells for wells in groups if np.ptp(terms.differences(wells)) > 0]
    if sum(map(len, groups)) - len(groups) < FEWEST_CONTROL_WELLS - 1:
        raise InputError(
            f"{screen.design.source}: the noise cannot be estimated, since the screen has neither replicates nor "
            f"{FEWEST_CONTROL_WELLS} wells of a control. Add either, or fix the noise with --noise-prior."
        )
    return noise_from_controls(groups, terms)


def _in_words(screen: Screen, settings: PlateSettings, baseline: Baseline, edge: float) -> tuple[str, str]:
    """What the effect and the lfdr mean, and what a hit does."""
    against = _AGAINST.get(baseline, "zero" if screen.design.offsets is None else "the design's offsets")
    if conditions := screen.design.conditions:
        effect = f"The effect is {conditions[0]!r} minus {conditions[1]!r}, in {screen.unit}, relative to {against}."
        positive = (
            f"sensitises: the signal falls further from {conditions[0]!r} to {conditions[1]!r} than the baseline's"
        )
        calls = "sensitises", "protects"
    else:
        effect = f"The effect is {against} minus the reagent, in {screen.unit}."
        positive = "lowers the signal, which in a viability screen means that it kills"
        calls = "lowers the signal", "raises the signal"
    null = f"{'<=' if settings.sign > 0 else '>='} {edge:.3g}"
    meaning = f"{effect}\nA positive effect means that the reagent {positive}.\nlfdr is P(effect {null})."
    return meaning, f"{calls[settings.sign < 0]}, relative to {against}"


def _priors(fit: Fit, settings: PlateSettings) -> dict[str, object]:
    """The effect's prior is counted from the offsets, where `baseline` is the zero of the reported effects."""
    prior = fit.effect
    components = {name: values.tolist() for name, values in asdict(prior).items()}
    effect = {
        "family": settings.prior,
        "mean": prior.mean,
        "sd": prior.sd,
        "mode": prior.mode,
        "baseline": fit.baseline,
    }
    return {"effect": effect | components, "noise": asdict(fit.noise), "nuisance_sd": fit.nuisance_sd}
