"""The priors of the noise, the nuisance terms and a Gaussian effect, by maximum marginal likelihood."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.special import digamma

from torchdemeter.models.shrinkht.likelihoods import NoisePrior, ReagentEvidence, ReagentValues, spanning
from torchdemeter.models.shrinkht.settings import PlateSettings

SHAPES = 0.3, 100.0  # at 100, the reagents' noise SDs differ by 5%
ENOUGH = 5000  # reagents, where another prior of the effect is then learned from all
MAX_PATTERNS = 200  # of missing values; each costs a decomposition at every step


@dataclass(frozen=True)
class GaussianPriors:
    mean: float
    sd: float
    noise: NoisePrior
    nuisance_sd: dict[str, float]


def learn_gaussian_priors(reagents: ReagentValues, settings: PlateSettings) -> GaussianPriors:
    """Learn the priors that `settings` does not fix."""
    if settings.prior != "gaussian" and len(reagents.values) > ENOUGH:
        some = spanning(reagents.terms.differences(reagents.values), ENOUGH)
        reagents = reagents[some]
    if len(reagents.rows) > MAX_PATTERNS:
        commonest = sorted(reagents.rows, key=len, reverse=True)[:MAX_PATTERNS]
        reagents = reagents[np.concatenate(commonest)]
    names = list(reagents.terms.factors)
    differences = _clipped(reagents.terms.differences(reagents.values))
    unit = NoisePrior(*settings.noise_prior).typical_sd if settings.noise_prior else scatter(reagents)
    mean, sd = settings.effect_prior or (differences.mean(), max(differences.std(), unit))
    shape, rate = settings.noise_prior or (3.0, 3 * unit**2)
    # Each is on a scale where a step of 1 is large. Nuisance variances may reach 0.
    spread = max(sd, unit)
    nuisance = [(settings.nuisance_sd.get(name, unit / 2) / unit) ** 2 for name in names]
    with np.errstate(divide="ignore"):
        start = np.array([mean / spread, np.log(sd), np.log(shape), np.log(shape / rate), *np.log1p(nuisance)])
    bounds = np.array(
        [(-np.inf, np.inf), np.log([unit / 100, 100 * spread]), np.log(SHAPES), -2 * np.log([unit * 100, unit / 100])]
        + [(0, 20)] * len(names)
    )
    fixed = [settings.effect_prior] * 2 + [settings.noise_prior] * 2 + [name in settings.nuisance_sd for name in names]
    free = ~np.array(list(map(bool, fixed)))

    def priors_at(point: np.ndarray) -> GaussianPriors:
        full = start.copy()
        full[free] = point
        noise = NoisePrior(float(np.exp(full[2])), float(np.exp(full[2] - full[3])))
        sds = dict(zip(names, (unit * np.sqrt(np.expm1(full[4:]))).tolist(), strict=True))
        return GaussianPriors(float(full[0] * spread), float(np.exp(full[1])), noise, sds)

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        priors = priors_at(point)
        nodes = reagents.nodes(priors.noise, priors.mean)
        value, slopes = _mean_log_likelihood(reagents.evidence(priors.nuisance_sd, nodes), priors)
        gradient = np.array([slopes[0] * spread, *slopes[1:], *np.zeros(len(names))])[free]
        for i in range(free[:4].sum(), len(point)):
            moved = priors_at(point + 1e-4 * (np.arange(len(point)) == i))
            gradient[i] = (_mean_log_likelihood(reagents.evidence(moved.nuisance_sd, nodes), moved)[0] - value) / 1e-4
        return -value - len(reagents.terms.contrast) * np.log(unit), -gradient  # the same whatever the values' unit

    if not free.any():
        return priors_at(start[free])
    options = {"ftol": 1e-9, "gtol": 1e-4, "maxfun": 100}
    return priors_at(minimize(loss, start[free], jac=True, method="L-BFGS-B", bounds=bounds[free], options=options).x)


def refitted_noise(nodes: np.ndarray, by_node: np.ndarray, noise: NoisePrior) -> NoisePrior:
    """Learn the noise prior from the likelihood [reagents, nodes] under any prior of the effect, by EM."""
    for _ in range(200):
        weights = np.exp(noise.log_weights(nodes).clip(-300))
        shares = weights * (1 / (by_node @ weights) @ by_node) / len(by_node)
        gap = np.clip(np.log(shares @ nodes) - shares @ np.log(nodes), _log_gap(SHAPES[1]), _log_gap(SHAPES[0]))
        shape = brentq(lambda shape, gap: _log_gap(shape) - gap, SHAPES[0] / 2, SHAPES[1] * 2, args=(gap,))
        noise = NoisePrior(shape, float(shape / (shares @ nodes)))
    return noise


def _log_gap(shape: float) -> float:
    """For a gamma distribution, the log of the mean less the mean of the log."""
    return float(np.log(shape) - digamma(shape))


def _mean_log_likelihood(evidence: ReagentEvidence, priors: GaussianPriors) -> tuple[float, list[float]]:
    """Also its slopes in the effect's mean and log SD, and in the precision's log shape and log mean."""
    precision = 1 / (evidence.variance + priors.sd**2)
    gap = evidence.estimate - priors.mean
    pull = gap * precision
    shares = evidence.height + priors.noise.log_weights(evidence.nodes) + (np.log(precision) - pull * gap) / 2
    peak = shares.max(1, keepdims=True)
    shares = np.exp((shares - peak).clip(-100))
    total = shares.sum(1, keepdims=True)
    shares /= total * len(total)
    by_node, shape, relative = shares.sum(0), priors.noise.shape, evidence.nodes * priors.noise.typical_sd**2
    return float((peak + np.log(total)).mean() - np.log(2 * np.pi) / 2), [
        np.vdot(shares, pull),
        np.vdot(shares, pull**2 - precision) * priors.sd**2,
        shape * (_log_gap(shape) + 1 + by_node @ (np.log(relative) - relative)),
        shape * (by_node @ relative - 1),
    ]


def scatter(reagents: ReagentValues) -> float:
    """A rough SD of the noise: that between replicates, or between reagents if there are none."""
    values, terms = reagents.scaled, reagents.terms
    squares, spare = terms.between_replicates(values)
    return float(np.sqrt(_clipped(squares).sum() / spare.sum()) if spare.any() else terms.differences(values).std())


def _clipped(values: np.ndarray) -> np.ndarray:
    """Clip the extremes, so that one wild value cannot set the start and the bounds of the search."""
    clipped = values.clip(*np.quantile(values, [0.02, 0.98]))
    return clipped if np.ptp(clipped) else values
