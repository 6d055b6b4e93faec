"""Modules whose tensors say what their axes are."""

import math
import tempfile
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

IN_MEMORY_BYTES = 2**30  # larger arrays, such as the deviations of thousands of lines, are paged to a temporary file


class Terms(nn.Module):
    """Fitted state. Named axes let it be saved, checked and carried over to a larger library."""

    def __init__(self, sizes: Mapping[str, int], device: torch.device) -> None:
        super().__init__()
        self.sizes = dict(sizes)
        self.axes: dict[str, tuple[str, ...]] = {}
        self._first_device = device

    def declare(self, name: str, axes: str, start: float | Tensor = 0.0, *, parameter: bool = False) -> None:
        """Add a float32 tensor. `axes` is space-separated; an axis is a name in `sizes` or a length."""
        self.axes[name] = tuple(axes.split())
        shape = [self.sizes[axis] if axis in self.sizes else int(axis) for axis in self.axes[name]]
        tensor = untouched_zeros(tuple(shape), self._first_device)
        if isinstance(start, Tensor) or start:
            tensor += start
        if parameter:
            self.register_parameter(name, nn.Parameter(tensor))
        else:
            self.register_buffer(name, tensor)

    def declared(self, prefix: str = "") -> dict[str, tuple[Tensor, tuple[str, ...]]]:
        """Return each declared tensor with its axes, those of submodules included."""
        found = {prefix + name: (getattr(self, name).data, axes) for name, axes in self.axes.items()}
        for name, child in self.named_children():
            if isinstance(child, Terms):
                found |= child.declared(f"{prefix}{name}.")
        return found


def untouched_zeros(shape: tuple[int, ...], device: torch.device) -> Tensor:
    """Zeros that take no memory until written, so that a rank pays only for its own lines."""
    if device.type != "cpu":
        return torch.zeros(shape, dtype=torch.float32, device=device)
    if 4 * math.prod(shape) <= IN_MEMORY_BYTES:
        return torch.from_numpy(np.zeros(shape, np.float32))
    with tempfile.TemporaryFile() as file:
        return torch.from_numpy(np.memmap(file, np.float32, "w+", shape=shape))
