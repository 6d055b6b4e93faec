import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from torchdemeter.stats.fdr import bayesian_fdr

LFDRS = st.floats(0, 1) | st.sampled_from([0.0, 0.25, 1.0, np.nan])


def test_fdr_is_the_mean_of_the_lfdrs_at_or_below_each():
    found = bayesian_fdr([0.4, 0.0, np.nan, 0.1, 0.1, 1.0])
    np.testing.assert_allclose(found, [0.15, 0, np.nan, 0.2 / 3, 0.2 / 3, 0.32])


@settings(derandomize=True, deadline=None, max_examples=60)
@given(arrays(float, array_shapes(min_dims=2, max_dims=2, max_side=9), elements=LFDRS), st.sampled_from([0, 1]))
def test_fdr_follows_its_definition_along_either_axis(lfdr, axis):
    def definition(values):
        return np.array([np.nan if np.isnan(value) else values[values <= value].mean() for value in values])

    np.testing.assert_allclose(bayesian_fdr(lfdr, axis), np.apply_along_axis(definition, axis, lfdr), atol=1e-12)


def test_calls_at_an_fdr_are_that_often_false():
    rng = np.random.default_rng(0)
    lfdr = rng.beta(0.3, 0.3, 100_000).astype(np.float32)
    false = rng.random(len(lfdr)) < lfdr
    assert abs(false[bayesian_fdr(lfdr) <= 0.1].mean() - 0.1) < 0.005


def test_nothing_to_call_gives_no_rates():
    assert bayesian_fdr(np.empty((3, 0))).shape == (3, 0)
