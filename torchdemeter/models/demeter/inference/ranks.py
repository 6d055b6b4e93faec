"""How the processes of a `torch.distributed` job share the cell lines. One process is the plain case of it."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

RUN_VALUES = 2**22  # lines x effects that a rank holds of one run of lines


@dataclass(frozen=True)
class Ranks:
    rank: int = 0
    size: int = 1

    @classmethod
    def current(cls) -> "Ranks":
        return cls(dist.get_rank(), dist.get_world_size()) if dist.is_available() and dist.is_initialized() else cls()

    @property
    def writes(self) -> bool:
        return self.rank == 0

    def own(self, lines: np.ndarray) -> np.ndarray:
        """Lines are dealt out in turn, so that every rank has a share of each batch and of each run of lines."""
        return lines[lines % self.size == self.rank]

    def line_runs(self, lines: int, width: int) -> list[np.ndarray]:
        """Cut the lines into consecutive runs of bounded memory, each with at least one line for every rank."""
        length = max(RUN_VALUES // width // 16, 1) * 16 * self.size
        return np.split(np.arange(lines), range(length, lines - self.size + 1, length))

    def total(self, tensor: Tensor) -> Tensor:
        """Sum a contiguous tensor over the ranks, in place."""
        if self.size > 1:
            try:
                dist.all_reduce(tensor)
            except RuntimeError as error:
                raise ConnectionError(f"rank {self.rank} lost contact with another rank ({error})") from error
        return tensor

    def gather(self, rows: Tensor, places: Tensor, length: int) -> np.ndarray:
        """Return the matrix that all ranks fill, each with its own `rows` at their `places`."""
        return self.total(rows.new_zeros(length, rows.shape[1]).index_copy_(0, places, rows)).cpu().numpy()

    def heard(self, numbers: list[int], device: torch.device) -> np.ndarray:
        """[ranks, numbers]: what each rank gave. It waits for all of them."""
        if self.size == 1:
            return np.array([numbers])
        return self.gather(torch.tensor([numbers], device=device), torch.tensor([self.rank], device=device), self.size)

    def share_lines(self, *terms: Tensor) -> None:
        """Give every rank the owner's value of terms whose last axis is the lines."""
        if self.size > 1:
            lines = terms[0].shape[-1]
            owned = torch.arange(lines, device=terms[0].device) % self.size == self.rank
            rows = [term.data.view(-1, lines) for term in terms]
            shared = self.total(torch.cat(rows).where(owned, 0.0))
            for mine, theirs in zip(rows, shared.split([len(row) for row in rows]), strict=True):
                mine.copy_(theirs)
