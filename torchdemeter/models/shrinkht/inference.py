"""From a matrix of values to posteriors: learn the priors, place the baseline, and summarise."""

from dataclasses import dataclass, replace

import numpy as np

from torchdemeter.models.shrinkht.effect_priors import (
    NormalMixture,
    by_node,
    find_mode,
    inactive_spread,
    log_concave_prior,
    spike_prior,
)
from torchdemeter.models.shrinkht.gaussian_priors import learn_gaussian_priors, refitted_noise
from torchdemeter.models.shrinkht.likelihoods import POSITION, NoisePrior, ReagentValues
from torchdemeter.models.shrinkht.linear_terms import LinearTerms
from torchdemeter.models.shrinkht.posterior import COLUMNS, Hypothesis, summarise
from torchdemeter.models.shrinkht.settings import PlateSettings
from torchdemeter.stats.plate_zeros import is_cluster

_CLEAR = 3.5  # standard errors


@dataclass(frozen=True, eq=False)
class Fit:
    terms: LinearTerms
    effect: NormalMixture
    noise: NoisePrior
    nuisance_sd: dict[str, float]
    baseline: float
    hypothesis: Hypothesis

    def posterior(self, values: np.ndarray, scale: np.ndarray) -> dict[str, np.ndarray]:
        """Summarise any rows [reagents, samples] under these priors. Effects are counted from the baseline.

        `unshrunk` and its `variance` owe nothing to the effect's prior.
        """
        columns = {name: np.full(len(values), np.nan) for name in (*COLUMNS, "unshrunk", "variance")}
        if (known := self.terms.estimable(values)).any():
            reagents = ReagentValues(values[known], self.terms, scale[known])
            for name, found in summarise(reagents, self.effect, self.noise, self.nuisance_sd, self.hypothesis).items():
                columns[name][known] = found
            measured = reagents.evidence(self.nuisance_sd | {POSITION: 0.0}, reagents.nodes(self.noise, self.baseline))
            columns["unshrunk"][known], columns["variance"][known] = measured.unshrunk(self.noise)
        for name in "effect", "lower", "upper", "unshrunk":
            columns[name] -= self.baseline
        return columns


def fit_priors(reagents: ReagentValues, settings: PlateSettings, baseline_error: float, also_past: float | None) -> Fit:
    """Learn from values that have had the offsets taken off.

    `baseline_error` is the standard error of the offsets' own effect; NaN stands for that of one reagent. `also_past`
    is a second zero, under which a hit must hold too.
    """
    fit = _fit_priors(reagents, settings, baseline_error)
    if also_past is None:
        return fit
    edge = settings.sign * max(settings.sign * fit.hypothesis.edge, settings.sign * also_past + settings.threshold)
    return replace(fit, hypothesis=replace(fit.hypothesis, edge=edge))


def _fit_priors(reagents: ReagentValues, settings: PlateSettings, baseline_error: float) -> Fit:
    terms, baseline = reagents.terms, settings.baseline or "zero"
    gaussian = learn_gaussian_priors(reagents, settings)
    noise, nuisance_sd = gaussian.noise, gaussian.nuisance_sd
    evidence = reagents.evidence(nuisance_sd, reagents.nodes(noise, gaussian.mean))
    typical_error = float(np.median(evidence.at(noise)[1]))
    error = float(np.nan_to_num(baseline_error, nan=typical_error)) * settings.uncertain_baseline
    if settings.prior != "spike":
        effect = NormalMixture(np.ones(1), np.array([gaussian.mean]), np.array([gaussian.sd]))
        if settings.prior == "log-concave":
            effect = log_concave_prior(evidence, noise, gaussian.mean, gaussian.sd)
        origin = effect.place(baseline)
        hypothesis = Hypothesis(settings.sign, origin + settings.sign * settings.threshold, error)
        return Fit(terms, effect, noise, nuisance_sd, origin, hypothesis)

    zero = None if baseline in ("mode", "mean") else 0.0
    if baseline == "mode" or (baseline == "negative" and not terms.has_intercept):
        # A reagent has the same well in every replicate, so inactive ones differ by more than the noise.
        nuisance_sd = nuisance_sd | {POSITION: inactive_spread(evidence, noise, zero)}
        evidence = reagents.evidence(nuisance_sd, evidence.nodes)
    mode, near_baseline = find_mode(evidence, noise, gaussian.mean if baseline == "mean" else zero)
    # With the spike a little short of the baseline, its nearest tail would turn inactive reagents into hits.
    if zero is not None and near_baseline and (not error or settings.sign * mode < 0):
        mode = zero
    effect = spike_prior(evidence, noise, mode, zero)[0]
    estimates, errors = evidence.at(noise)
    if baseline == "mode" and effect.larger_side > 0.5 and not is_cluster(estimates, mode, float(np.median(errors))):
        # The spike has slid to the edge of one broad, skewed mass of effects. The library's zero is its middle.
        mode = float(np.median(estimates))
        effect = spike_prior(evidence, noise, mode, zero)[0]
    if not settings.noise_prior:  # a Gaussian prior takes some large effects for noise
        noise = refitted_noise(evidence.nodes, by_node(evidence, effect), noise)
        evidence = reagents.evidence(nuisance_sd, reagents.nodes(noise, gaussian.mean))
        effect = spike_prior(evidence, noise, mode, zero)[0]

    origin = effect.place(baseline)
    edge = origin + settings.sign * settings.threshold
    # The narrowest tails compete with the spike, which about doubles the error of a plain mean.
    spike_error = (mode != origin) * 2 * typical_error / np.sqrt(4 + len(evidence) * effect.weights[0])
    # Inactive reagents that lie past the edge by no more than its error, or their own, are not all hits.
    past = settings.sign * (mode - edge)
    if past > 0 and (near_baseline or past < _CLEAR * np.hypot(error, spike_error)):
        edge = mode
    return Fit(terms, effect, noise, nuisance_sd, origin, Hypothesis(settings.sign, edge, error, spike_error))


def noise_from_controls(groups: list[np.ndarray], terms: LinearTerms) -> tuple[float, float]:
    """The shape and rate of the noise prior, from each control's wells [wells, samples], which share one effect."""
    values = np.concatenate([wells - np.outer(terms.differences(wells).mean(), terms.contrast) for wells in groups])
    learned = learn_gaussian_priors(
        ReagentValues(values, terms), PlateSettings("gaussian", effect_prior=(0.0, 1e-9))
    ).noise
    # A level known from so many wells is as doubtful as one drawn from a gamma of half that shape.
    shape = 1 / (1 / learned.shape + 2 / (len(values) - len(groups)))
    return shape, shape * learned.typical_sd**2
