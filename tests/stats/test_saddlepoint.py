import numpy as np
import torch
from scipy import stats

from torchdemeter.stats.saddlepoint import normal_quantiles


def test_sums_of_gaussians_of_two_widths_are_gaussian():
    grid, z = torch.linspace(-12, 12, 481).double(), torch.linspace(-9, 9, 37).double()
    counts, terms = torch.tensor([[2.0, 3.0]]).expand(37, 2), torch.stack([grid, 2 * grid + 1])
    found = normal_quantiles(3 + z * 14**0.5, counts, terms, (-(grid**2) / 2).exp()[None])
    np.testing.assert_allclose(found, z, atol=1e-3)


def test_sums_of_exponentials_follow_the_gamma_far_into_both_tails():
    grid, z = torch.arange(0.005, 150, 0.01).double(), np.linspace(-3.5, 4.5, 21)
    total = torch.as_tensor(stats.gamma.isf(stats.norm.sf(z), 5))
    found = normal_quantiles(total, torch.full((21, 1), 5.0), grid[None], (-grid).exp()[None])
    np.testing.assert_allclose(found, z, atol=0.04)
