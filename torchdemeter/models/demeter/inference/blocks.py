"""Screens as the solver reads them: a few cell lines at a time, with the lines on the inner axis."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from torchdemeter.assays.screens.batches import Screens
from torchdemeter.errors import InputError
from torchdemeter.io.records import some
from torchdemeter.models.demeter.module import Demeter2, Incidence

BLOCK_VALUES = {"cpu": 2**20, "cuda": 2**26}  # what fits a CPU's cache, and what keeps a GPU busy
CACHE_BYTES = {"cpu": 3 * 2**28, "cuda": 2**32}
LANES = 16  # floats in a cache line


@dataclass(frozen=True, eq=False)
class Part:
    """The screens of a block in one batch."""

    batch: int
    hairpins: Tensor
    rows: Tensor | None  # where those hairpins lie in the block's design, unless they are all of it
    values: Tensor  # [hairpins, lines]; 0 where missing
    observed: Tensor  # [hairpins, lines]; bool

    def mask(self) -> Tensor:
        """1 where there is a fold change, and 0 elsewhere."""
        return self.observed.view(torch.uint8).to(self.values.dtype)

    @cached_property
    def count(self) -> Tensor:
        """[lines]: the number of fold changes."""
        return self.mask().sum(0)

    def narrow(self, by_row: Tensor) -> Tensor:
        """Take this part's hairpins from an array over the block's."""
        return by_row if self.rows is None else by_row.index_select(0, self.rows)


@dataclass(frozen=True, eq=False)
class Block:
    """Cell lines that were screened in the same batches."""

    lines: Tensor
    design: Incidence
    parts: tuple[Part, ...]
    unit: float = 1.0  # the log2 fold change that the parts' values call 1

    def fold_changes(self, part: Part) -> Tensor:
        """[lines, hairpins], in log2; 0 where missing."""
        return (part.values if self.unit == 1 else part.values * self.unit).T

    def combine(self, arrays: Sequence[Tensor]) -> Tensor:
        """Add one array for each part into an array over the block's hairpins."""
        if len(arrays) == 1:
            return arrays[0]
        total = arrays[0].new_zeros(len(self.design.hairpins), len(self.lines))
        for part, array in zip(self.parts, arrays, strict=True):
            total = total.add_(array) if part.rows is None else total.index_add_(0, part.rows, array)
        return total

    def values_held(self) -> Tensor:
        """[hairpins, lines]: the number of fold changes."""
        return self.combine([part.mask() for part in self.parts])

    @cached_property
    def hairpins_measured(self) -> Tensor:
        """[lines]"""
        return self.values_held().sign_().sum(0)

    def blanks(self) -> Tensor:
        """[effects, lines]: true where a line has fewer than two values for a gene or seed."""
        return self.design.counts.transposed() @ self.values_held() < 2


EachBlock = Callable[[Callable[[Block], object]], None]  # does some work on blocks, as `stats.threads.for_each` does


class Blocks:
    """Reads blocks of `screens`, divided by `unit`, onto the module's device, and keeps as many as fit.

    Cell lines, batches and hairpins are matched to the module's by their labels. The screens may have fewer of each.
    """

    def __init__(self, screens: Screens, module: Demeter2, unit: float = 1.0) -> None:
        self.screens, self.module, self.unit = screens, module, unit
        self.device = module.in_batch.device
        self.kind = "cpu" if self.device.type == "cpu" else "cuda"
        self.lines = _places(screens.lines, module.labels("lines"), "cell line")
        names = np.array([batch.name for batch in screens.batches], object)
        self.batches = _places(names, module.labels("batches"), "batch").tolist()
        self.columns: list[np.ndarray | None] = []  # of each batch's hairpins in the module's batch, if they differ
        hairpins = module.labels("hairpins")
        for batch, index in zip(screens.batches, self.batches, strict=True):
            own, known = screens.library.hairpins[batch.hairpins], hairpins[module.in_batch[index].cpu().numpy()]
            same = np.array_equal(own, known)
            self.columns.append(None if same else _places(own, known, f"hairpin, in batch {batch.name},"))
        self.screened = np.zeros((len(screens.batches), len(screens.lines)), bool)
        for index, batch in enumerate(screens.batches):
            self.screened[index, batch.lines] = True
        self.left_out = np.zeros_like(self.screened)  # screens that are read as missing
        self._cache: dict[bytes, Block] = {}
        # One allocation: many that outlive their neighbours would fragment the heap, and take twice the memory.
        values = min(
            sum(len(batch.lines) * len(batch.hairpins) for batch in screens.batches), CACHE_BYTES[self.kind] // 5
        )
        self._room = [torch.empty(values, dtype=kind, device=self.device) for kind in (torch.float32, torch.bool)]

    def __call__(self, lines: Sequence[int] | np.ndarray) -> Iterator[Block]:
        """Yield blocks that together hold `lines`, which index the screens' lines."""
        alike = defaultdict(list)
        for line in np.unique(lines):
            alike[tuple(np.flatnonzero(self.screened[:, line]).tolist())].append(line)
        for batches, members in alike.items():
            design = self.module.design(*(self.batches[index] for index in batches))
            longest = max(len(design.hairpins), self.module.sizes["effects"])
            width = max(BLOCK_VALUES[self.kind] // longest // LANES, 1) * LANES
            for first in range(0, len(members), width):
                chosen = np.array(members[first : first + width])
                yield self._cache.get(chosen.tobytes()) or self._read(chosen, batches, design)

    def stop_keeping(self) -> None:
        """Free the memory, when the blocks that are kept will not be asked for again."""
        self._cache, self._room = {}, [spare.new_empty(0) for spare in self._room]

    def rescale(self, unit: float) -> None:
        for key, block in self._cache.items():
            for part in block.parts:
                part.values.mul_(self.unit / unit)
            self._cache[key] = replace(block, unit=unit)
        self.unit = unit

    def _read(self, lines: np.ndarray, batches: tuple[int, ...], design: Incidence) -> Block:
        parts, members = [], [self.module.design(self.batches[index]).hairpins for index in batches]
        keep = len(lines) * sum(map(len, members)) <= len(self._room[0])
        for index, hairpins in zip(batches, members, strict=True):
            batch = self.screens.batches[index]
            given = batch.values[np.searchsorted(batch.lines, lines)]
            if self.left_out[index, lines].any():
                given = np.where(self.left_out[index, lines, None], np.float32(np.nan), given)
            if self.columns[index] is not None:
                given, some_columns = np.full((len(lines), len(hairpins)), np.nan, np.float32), given
                given[:, self.columns[index]] = some_columns
            by_line = torch.from_numpy(given).to(self.device)
            values, observed = self._space(by_line.T.shape, keep)
            torch.mul(by_line.T, 1 / self.unit, out=values)
            rows = None if hairpins is design.hairpins else design.places.index_select(0, hairpins)
            torch.eq(values, values, out=observed)
            parts.append(Part(self.batches[index], hairpins, rows, values.nan_to_num_(0.0), observed))
        block = Block(torch.as_tensor(self.lines[lines], device=self.device), design, tuple(parts), self.unit)
        if keep:
            self._cache[lines.tobytes()] = block
        return block

    def _space(self, shape: torch.Size, keep: bool) -> list[Tensor]:
        if not keep:
            return [spare.new_empty(shape) for spare in self._room]
        taken = [spare[: shape.numel()].view(shape) for spare in self._room]
        self._room = [spare[shape.numel() :] for spare in self._room]
        return taken


def _places(names: np.ndarray, among: pd.Index, what: str) -> np.ndarray:
    places = among.get_indexer(pd.Index(names))
    if (places < 0).any():
        raise InputError(
            f"The module has no {what} {some(names[places < 0])}. It has {some(among)}. To score new screens, use "
            "fit with a reference."
        )
    return places
