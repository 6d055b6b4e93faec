"""Screens as the solver reads them: a few cell lines at a time, with the lines on the inner axis."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from torchdemeter.assays.screens.batches import Screens
from torchdemeter.library.reagents import Library
from torchdemeter.models.demeter.module import Demeter2, Incidence, sparse_incidence

BLOCK_VALUES = {"cpu": 2**21, "cuda": 2**26}  # what fits a CPU's cache, and what keeps a GPU busy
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
        return self.observed.view(torch.uint8).float()

    def narrow(self, by_row: Tensor) -> Tensor:
        """Take this part's hairpins from an array over the block's."""
        return by_row if self.rows is None else by_row.index_select(0, self.rows)


@dataclass(frozen=True, eq=False)
class Block:
    """Cell lines that were screened in the same batches."""

    lines: Tensor
    design: Incidence
    parts: tuple[Part, ...]

    def combine(self, arrays: Sequence[Tensor]) -> Tensor:
        """Add one array for each part into an array over the block's hairpins."""
        if len(arrays) == 1:
            return arrays[0]
        total = arrays[0].new_zeros(len(self.design.hairpins), len(self.lines))
        for part, array in zip(self.parts, arrays, strict=True):
            total = total.add_(array) if part.rows is None else total.index_add_(0, part.rows, array)
        return total

    def blanks(self) -> Tensor:
        """[effects, lines]: true where a line has fewer than two values for a gene or seed."""
        return self.design.effects.transposed() @ self.combine([part.mask() for part in self.parts]) < 2


class Blocks:
    """Reads blocks of `screens`, divided by `unit`, onto the module's device, and keeps as many as fit."""

    def __init__(self, screens: Screens, module: Demeter2, unit: float = 1.0) -> None:
        self.screens, self.module, self.unit = screens, module, unit
        self.device = module.in_batch.device
        self.kind = "cpu" if self.device.type == "cpu" else "cuda"
        self.screened = np.zeros((len(screens.batches), len(screens.lines)), bool)
        for index, batch in enumerate(screens.batches):
            self.screened[index, batch.lines] = True
        self._cache: dict[bytes, Block] = {}
        # One allocation: many that outlive their neighbours would fragment the heap, and take twice the memory.
        values = min(
            sum(len(batch.lines) * len(batch.hairpins) for batch in screens.batches), CACHE_BYTES[self.kind] // 5
        )
        self._room = [torch.empty(values, dtype=kind, device=self.device) for kind in (torch.float32, torch.bool)]

    def __call__(self, lines: Sequence[int] | np.ndarray) -> Iterator[Block]:
        """Yield blocks that together hold `lines`."""
        alike = defaultdict(list)
        for line in np.unique(lines):
            alike[tuple(np.flatnonzero(self.screened[:, line]).tolist())].append(line)
        for batches, members in alike.items():
            design = self.module.design(*batches)
            longest = max(len(design.hairpins), self.module.sizes["effects"])
            width = max(BLOCK_VALUES[self.kind] // longest // LANES, 1) * LANES
            for first in range(0, len(members), width):
                chosen = np.array(members[first : first + width])
                yield self._cache.get(chosen.tobytes()) or self._read(chosen, batches, design)

    def stop_keeping(self) -> None:
        """Free the memory, when the blocks that are kept will not be asked for again."""
        self._cache, self._room = {}, [spare.new_empty(0) for spare in self._room]

    def rescale(self, unit: float) -> None:
        for block in self._cache.values():
            for part in block.parts:
                part.values.mul_(self.unit / unit)
        self.unit = unit

    def _read(self, lines: np.ndarray, batches: tuple[int, ...], design: Incidence) -> Block:
        parts, size = [], len(lines) * sum(len(self.screens.batches[index].hairpins) for index in batches)
        keep = size <= len(self._room[0])
        for index in batches:
            batch, hairpins = self.screens.batches[index], self.module.design(index).hairpins
            by_line = torch.from_numpy(batch.values[np.searchsorted(batch.lines, lines)]).to(self.device)
            values, observed = self._space(by_line.T.shape, keep)
            values.copy_(by_line.T)
            rows = None if hairpins is design.hairpins else torch.searchsorted(design.hairpins, hairpins)
            torch.eq(values, values, out=observed)
            parts.append(Part(index, hairpins, rows, values.nan_to_num_(0.0).mul_(1 / self.unit), observed))
        block = Block(torch.as_tensor(lines, device=self.device), design, tuple(parts))
        if keep:
            self._cache[lines.tobytes()] = block
        return block

    def _space(self, shape: torch.Size, keep: bool) -> list[Tensor]:
        if not keep:
            return [spare.new_empty(shape) for spare in self._room]
        taken = [spare[: shape.numel()].view(shape) for spare in self._room]
        self._room = [spare[shape.numel() :] for spare in self._room]
        return taken


def build_module(library: Library, batch_hairpins: Sequence[np.ndarray], lines: int, device: torch.device) -> Demeter2:
    """Return an untrained module for a library, given which of its hairpins each batch holds."""
    hairpins = len(library.hairpins)
    in_batch = np.zeros((len(batch_hairpins), hairpins), bool)
    for index, members in enumerate(batch_hairpins):
        in_batch[index, members] = True
    return Demeter2(
        sparse_incidence(library.gene_incidence, device),
        sparse_incidence(library.seed_incidence, device),
        torch.as_tensor(in_batch, device=device),
        lines,
    )
