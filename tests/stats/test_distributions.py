"""Densities against quadrature, and closed forms against autograd."""

import pytest
import torch
from torch.distributions import Normal, StudentT

from torchdemeter.stats.distributions import HeavyTailedNormal, gaussian_near
from torchdemeter.stats.sparse import run_sums


def test_the_heavy_tailed_normal_is_a_density_and_its_draws_follow_it():
    distribution, grid = HeavyTailedNormal(torch.tensor(1.0), torch.tensor(2.0), 2.0), torch.linspace(-200, 200, 40001)
    below = distribution.log_prob(grid).exp().cumsum(0) * 0.01
    assert below[-1] == pytest.approx(1, abs=1e-3)
    torch.manual_seed(0)
    draws = distribution.sample((100_000,))
    for place in (19_200, 19_700, 20_200, 20_700):
        assert (draws < grid[place]).float().mean().item() == pytest.approx(below[place].item(), abs=0.005)


@pytest.mark.parametrize(
    ("family", "variance"),
    [(Normal, 0.3), (lambda *given: StudentT(3.0, *given), 0.3), (lambda *given: HeavyTailedNormal(*given, 3.0), 0.0)],
)
def test_each_closed_form_is_what_autograd_gives(family, variance):
    loc, value, scale = torch.randn(3, 200, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    arguments = (family(loc, scale.exp()), 4 * value, loc, lambda: torch.tensor(variance))
    torch.testing.assert_close(gaussian_near(*arguments), gaussian_near.dispatch(object)(*arguments))


def test_long_runs_are_summed_whole():
    generator = torch.Generator().manual_seed(0)
    values, indices = torch.randn(50, generator=generator), torch.randint(50, (3000,), generator=generator)
    starts = torch.tensor([0, 0, 3, 256, 256, 2900, 3000])
    expected = torch.stack([values[bag].sum() for bag in indices.split(starts.diff().tolist())])
    torch.testing.assert_close(run_sums(values[indices], starts), expected, atol=1e-4, rtol=1e-4)
