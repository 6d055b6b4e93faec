"""Ridge regressions by preconditioned conjugate gradients, several at a time."""

from collections.abc import Callable

import torch
from torch import Tensor

from torchdemeter.stats.sparse import SparseMatrix

_TINY = 1e-30


def conjugate_gradients(
    hessian: Callable[[Tensor], Tensor], gradient: Tensor, diagonal: Tensor, iterations: int
) -> tuple[Tensor, Tensor]:
    """Return a Newton step and the gradient that is left after it. Each column is a problem of its own.

    The count of iterations is fixed, so that a GPU never has to report back. `gradient` is overwritten.
    """
    step, left, inverse = torch.zeros_like(gradient), gradient, diagonal.reciprocal()
    direction = left * inverse
    size = _dots(left, direction)
    for remaining in reversed(range(iterations)):
        change = hessian(direction)
        length = size / _dots(direction, change).clamp_min(_TINY)
        step.addcmul_(direction, length)
        left.addcmul_(change, length, value=-1)
        if remaining:
            steepest = left * inverse
            size, before = _dots(left, steepest), size
            direction = steepest.addcmul_(direction, size / before.clamp_min(_TINY))
    return step, left


def _dots(first: Tensor, second: Tensor) -> Tensor:
    """Of each column with its like. For a few columns, all products take less time than a second pass."""
    return (first.T @ second).diagonal() if first.ndim == 2 and first.shape[1] <= 16 else (first * second).sum(0)


def refine_ridge(
    design: SparseMatrix, weight: Tensor, score: Tensor, prior: Tensor, start: Tensor, iterations: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Move the coefficients `start` [features, n] towards their posterior mean.

    `weight` and `score` [rows, n] are the precision of each row, and that times its residual at `start`. `prior`
    is the coefficients' prior precision. Returns the coefficients, the gradient of the log-likelihood at them, and
    its curvature in each coefficient alone.
    """
    back = design.transposed()
    curvature = design.squared().transposed() @ weight
    step, left = conjugate_gradients(
        lambda direction: (back @ (design @ direction).mul_(weight)).addcmul_(prior, direction),
        (back @ score).addcmul_(prior, start, value=-1),
        curvature + prior,
        iterations,
    )
    solution = step.add_(start)
    return solution, left.addcmul_(prior, solution), curvature
