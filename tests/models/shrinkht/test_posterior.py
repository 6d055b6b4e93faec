import numpy as np
import pytest
from scipy import stats

from torchdemeter.models.shrinkht.effect_priors import NormalMixture
from torchdemeter.models.shrinkht.likelihoods import NoisePrior, ReagentValues
from torchdemeter.models.shrinkht.linear_terms import LinearTerms
from torchdemeter.models.shrinkht.posterior import Hypothesis, summarise

TREATED, ASSAY = np.tile([False, True], 3), np.repeat([1, 2, 3], 2)
TERMS = LinearTerms.of(TREATED, {"assay": ASSAY})
VALUES = np.array(
    [[0.9, 0.1, 0.7, 0.4, 1.2, 0.2], [0.1, np.nan, -0.3, 0.2, np.nan, 0.0], [1.5, -1.0, 0.2, 0.1, 0.9, 0.3]]
)


def normals(weights, means, sds):
    return NormalMixture(*(np.array(part, float) for part in (weights, means, sds)))


def test_posterior_equals_brute_force_integration():
    prior, noise = normals([0.7, 0.3], [-0.3, 0.5], [0.2, 0.6]), NoisePrior(3.0, 0.2)
    found = summarise(ReagentValues(VALUES, TERMS), prior, noise, {"assay": 0.15}, Hypothesis(1, 0.0))
    effects, precisions = np.arange(-4, 4, 0.004) + 0.002, np.geomspace(0.02, 300, 150)
    shared = 1000 + 0.15**2 * ((ASSAY[:, None] == ASSAY) & (ASSAY > 1))
    for i, row in enumerate(VALUES):
        seen = ~np.isnan(row)
        residuals = row[seen] - np.outer(effects, ~TREATED[seen])
        by_precision = [
            stats.multivariate_normal(cov=(shared + np.eye(6) / p)[seen][:, seen]).pdf(residuals) for p in precisions
        ]
        weights = stats.gamma(3, scale=5).pdf(precisions) * precisions * np.log(precisions[1] / precisions[0])
        mass = (
            weights @ by_precision * (stats.norm(prior.means, prior.sds).pdf(effects[:, None]) @ prior.weights) * 0.004
        )
        assert found["log_likelihood"][i] == pytest.approx(np.log(mass.sum()), abs=1e-3)
        mass /= mass.sum()
        mean, ends = mass @ effects, np.interp([0.025, 0.975], mass.cumsum(), effects + 0.002)
        expected = [mean, np.sqrt(mass @ (effects - mean) ** 2), *ends, mass[effects < 0].sum()]
        np.testing.assert_allclose(
            [found[name][i] for name in ("effect", "sd", "lower", "upper", "lfdr")], expected, atol=1e-3
        )


def test_flat_priors_give_the_papers_equivalent_replicates_of_one_and_a_half():
    found = summarise(
        ReagentValues(VALUES[:1], TERMS), normals([1], [0], [30]), NoisePrior(3, 0.2), {"assay": 30}, Hypothesis(1, 0)
    )
    assert found["equivalent_replicates"][0] == pytest.approx(1.5, abs=0.01)


def test_a_spike_at_the_baseline_is_no_hit_in_either_direction():
    prior, noise = normals([0.8, 0.2], [0, 0], [0, 0.5]), NoisePrior(500, 500 * 0.3**2)  # a noise SD of 0.3
    reagents = ReagentValues(VALUES[:1], LinearTerms.of(TREATED, {}))
    up, down = (summarise(reagents, prior, noise, {}, Hypothesis(sign, 0))["lfdr"][0] for sign in (1, -1))
    odds = prior.weights * stats.norm(0, np.hypot(prior.sds, 0.3 * np.sqrt(2 / 3))).pdf(0.7)
    assert up + down - 1 == pytest.approx(odds[0] / odds.sum(), abs=0.005)


def test_many_narrow_components_give_the_interval_of_the_normal_that_they_add_up_to():
    means = np.linspace(-3, 3, 201)
    weights = stats.norm(0, 0.5).pdf(means)
    priors = normals(weights / weights.sum(), means, np.full(201, 0.02)), normals([1], [0], [np.hypot(0.5, 0.02)])
    narrow, whole = (
        summarise(ReagentValues(VALUES, TERMS), prior, NoisePrior(3.0, 0.2), {"assay": 0.15}, Hypothesis(1, 0.0))
        for prior in priors
    )
    for name, values in whole.items():
        np.testing.assert_allclose(narrow[name], values, atol=2e-3)
