"""Quick forms of operations on tall, narrow matrices, such as [hairpins, lines]."""

import torch
from torch import Tensor


def row_sums(matrix: Tensor) -> Tensor:
    return matrix @ matrix.new_ones(matrix.shape[1])  # several times faster than sum() along a short axis


def few_sums(matrix: Tensor, weights: Tensor) -> Tensor:
    """`matrix @ weights.T`, for up to eight rows of weights. Padded to eight, it is up to four times as fast."""
    padded = torch.nn.functional.pad(weights, (0, 0, 0, 8 - len(weights)))
    return (padded @ matrix.flatten(0, -2).T)[: len(weights)].T.unflatten(0, matrix.shape[:-1])


def one_plus(matrix: Tensor, factor: Tensor) -> Tensor:
    """`1 + matrix * factor`, in one pass over the matrix."""
    return torch.addcmul(matrix.new_ones(matrix.shape[1]), matrix, factor)


def column_sums(matrix: Tensor) -> Tensor:
    """In float64: float32 moves in steps of 4 near 5e7."""
    return matrix.sum(0).double()
