import pytest
import torch

from torchdemeter.stats.ridge import refine_ridge
from torchdemeter.stats.sparse import SparseMatrix
from torchdemeter.stats.variances import shrink_variances, spread_log_likelihood


def random_matrix(seed):
    torch.manual_seed(seed)
    dense = torch.randn(30, 12) * (torch.rand(30, 12) < 0.2)
    rows, columns = dense.nonzero()[torch.randperm(int(dense.count_nonzero()))].T
    return dense, SparseMatrix.build(rows, columns, dense[rows, columns], dense.shape)


@pytest.mark.parametrize("seed", range(5))
def test_sparse_products_equal_dense_ones(seed):
    dense, sparse = random_matrix(seed)
    right, left = torch.randn(12, 3), torch.randn(30)
    torch.testing.assert_close(sparse @ right, dense @ right)
    torch.testing.assert_close(sparse.transposed() @ left, dense.T @ left)
    torch.testing.assert_close(sparse.scaled_rows(left).squared() @ right, (dense * left[:, None]) ** 2 @ right)


@pytest.mark.parametrize("seed", range(5))
def test_ridge_reaches_the_exact_solution_from_any_start(seed):
    dense, sparse = random_matrix(seed)
    value, weight, prior, start = torch.randn(30, 2), torch.rand(30, 2), torch.rand(12, 2) + 0.1, torch.randn(12, 2)
    found, gradient, _ = refine_ridge(sparse, weight, weight * (value - dense @ start), prior, start, 20)
    for k in range(2):
        weighted = dense.T * weight[:, k]
        exact = torch.linalg.solve(weighted @ dense + prior[:, k].diag(), weighted @ value[:, k])
        torch.testing.assert_close(found[:, k], exact, atol=1e-3, rtol=0)
        torch.testing.assert_close(gradient[:, k], weighted @ (value[:, k] - dense @ exact), atol=1e-3, rtol=0)


def test_shrunk_variances_beat_both_the_estimates_and_their_mean():
    torch.manual_seed(0)
    true = (0.5 * torch.randn(4000)).exp()
    estimate = true * torch.randn(4000, 8).square().mean(1)
    shrunk = shrink_variances(estimate, torch.full((4000,), 4 / true.square().mean()), 1.0)
    errors = [(guess - true).square().mean() for guess in (shrunk, estimate, estimate.mean())]
    assert errors[0] < 0.75 * min(errors[1:])


def test_spread_likelihood_is_exact_for_equal_noise():
    values, noise, at, grid = torch.tensor([0.3, -1.2, 2.0]), 0.5, 0.2, torch.tensor([0.01, 0.3, 4.0])
    w = 1 / (noise + at)
    found = spread_log_likelihood(torch.tensor([[(w * values).square().sum()], [3 * w], [3 * w**2], [at]]), grid)[0]
    exact = torch.distributions.Normal(0, (noise + grid).sqrt()).log_prob(values[:, None]).sum(0)
    torch.testing.assert_close(found.diff(), exact.diff())
