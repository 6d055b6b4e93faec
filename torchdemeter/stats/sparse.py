"""Products of a sparse matrix, or its transpose, with narrow dense ones."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag


@dataclass(frozen=True, eq=False)
class SparseMatrix:
    """A matrix indexed by row and by column, whose entries are listed in row order.

    `embedding_bag` is several times faster on a CPU than torch's sparse product, and is deterministic on a GPU.
    """

    rows: Tensor  # [entries]
    columns: Tensor
    values: Tensor
    row_starts: Tensor  # [rows + 1]
    column_order: Tensor  # the entries, sorted by column
    column_rows: Tensor  # their rows
    column_starts: Tensor
    tags: Tensor  # [entries]: a number that the builder gave each, or else its row

    @classmethod
    def build(
        cls, rows: Tensor, columns: Tensor, values: Tensor, shape: tuple[int, int], tags: Tensor | None = None
    ) -> "SparseMatrix":
        order = rows.argsort(stable=True)
        tags = None if tags is None else tags[order].int()
        return cls.of_sorted(rows[order].int(), columns[order].int(), values[order], shape, tags)

    @classmethod
    def of_sorted(
        cls, rows: Tensor, columns: Tensor, values: Tensor, shape: tuple[int, int], tags: Tensor | None = None
    ) -> "SparseMatrix":
        """From entries that are in row order, with indices of int32."""
        ordered, by_column = columns.sort(stable=True)
        return cls(
            rows, columns, values, starts(rows, shape[0]),
            by_column.int(), rows.index_select(0, by_column), starts(ordered, shape[1]),
            rows if tags is None else tags,
        )  # fmt: skip

    def scaled(self, by_entry: Tensor) -> "SparseMatrix":
        return replace(self, values=self.values * by_entry)

    def scaled_rows(self, by_row: Tensor) -> "SparseMatrix":
        return self.scaled(by_row.index_select(0, self.rows))

    def squared(self) -> "SparseMatrix":
        return self._squared

    def __matmul__(self, dense: Tensor) -> Tensor:
        """[columns] or [columns, n] to [rows] or [rows, n]."""
        return bag_sums(dense, self.columns, self.row_starts, self.values)

    def transposed(self) -> "Transpose":
        return self._transposed

    def row_totals(self, by_entry: Tensor) -> Tensor:
        return segment_sums(by_entry, self.row_starts)

    def column_totals(self, by_entry: Tensor) -> Tensor:
        return bag_sums(by_entry, self.column_order, self.column_starts)

    @cached_property
    def _squared(self) -> "SparseMatrix":
        return self.scaled(self.values)

    @cached_property
    def _transposed(self) -> "Transpose":
        return Transpose(self.column_rows, self.column_starts, self.values.index_select(0, self.column_order))


@dataclass(frozen=True, eq=False)
class Transpose:
    indices: Tensor
    starts: Tensor
    values: Tensor

    def __matmul__(self, dense: Tensor) -> Tensor:
        return bag_sums(dense, self.indices, self.starts, self.values)


def run_sums(values: Tensor, starts: Tensor) -> Tensor:
    """Add up a few long runs of `values` [n]. A GPU would give each to one thread, as a bag of `embedding_bag`."""
    totals = torch.nn.functional.pad(values.cumsum(0, dtype=torch.float64), (1, 0))
    return totals.index_select(0, starts).diff().to(values.dtype)


def starts(sorted_groups: Tensor, groups: int) -> Tensor:
    """Return where each group begins, and where the last one ends."""
    labels = torch.arange(groups + 1, device=sorted_groups.device, dtype=sorted_groups.dtype)
    return torch.searchsorted(sorted_groups, labels, out_int32=True)


def segment_sums(dense: Tensor, starts: Tensor) -> Tensor:
    """Add up consecutive runs of rows."""
    return bag_sums(dense, torch.arange(len(dense), device=dense.device, dtype=starts.dtype), starts)


def bag_sums(dense: Tensor, indices: Tensor, starts: Tensor, weights: Tensor | None = None) -> Tensor:
    """Add up the rows of `dense` that each run of `indices` names."""
    table = dense if dense.ndim == 2 else dense[:, None]
    sums = embedding_bag(
        indices, table.contiguous(), starts, mode="sum", per_sample_weights=weights, include_last_offset=True
    )
    return sums if dense.ndim == 2 else sums[:, 0]
