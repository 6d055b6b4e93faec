import numpy as np
import pytest
import torch

from torchdemeter.stats.mixtures import half_normals, learned_weights, likelihood, log_concave_weights


def observed(counts):
    """Items whose component is known for certain, so that the best weights are the shares."""
    return torch.eye(len(counts)).repeat_interleave(torch.tensor(counts), 0).clamp_min(1e-12)


def test_free_weights_are_the_shares_with_the_prior_counts_added():
    weights, value = learned_weights(observed([6, 1, 2]), torch.ones(3), torch.tensor([0.0, 1, 0]))
    np.testing.assert_allclose(weights, [0.6, 0.2, 0.2], atol=1e-6)
    assert value == pytest.approx(6 * np.log(0.6) + 3 * np.log(0.2), abs=1e-4)


def test_weights_of_overlapping_components_are_recovered():
    rng = np.random.default_rng(0)
    values = torch.from_numpy(rng.normal(2.0 * (rng.random(20_000) < 0.3)))
    weights, _ = learned_weights(
        likelihood(-((values[:, None] - torch.tensor([0, 2])) ** 2) / 2), torch.ones(2).double()
    )
    np.testing.assert_allclose(weights, [0.7, 0.3], atol=0.015)


def test_log_concave_shares_are_kept_as_they_are():
    counts = [10, 40, 30, 15, 5]
    np.testing.assert_allclose(log_concave_weights(observed(counts), 2, 1), np.array(counts) / 100, atol=1e-3)


def test_a_dip_between_two_peaks_is_filled():
    np.testing.assert_allclose(log_concave_weights(observed([45, 10, 45]), 1, 1), 1 / 3, atol=1e-3)


def test_half_normals_lie_on_their_own_sides_and_have_their_widths():
    grid = torch.arange(-1200, 1201).double() / 100
    shapes = half_normals(grid, torch.tensor([1.0, 2.0]).double())
    np.testing.assert_allclose(shapes @ grid, np.sqrt(2 / np.pi) * np.array([-1, -2, 1, 2]), atol=1e-3)
