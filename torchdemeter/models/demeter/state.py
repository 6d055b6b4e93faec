"""Saving and restoring a fit in progress. Nothing in the file depends on the device or the ranks."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import torch
from torch import Tensor

from torchdemeter.io import hdf5
from torchdemeter.models.demeter.inference.training import Progress, Training
from torchdemeter.results.checkpoints import CHECKPOINT


def save_checkpoint(path: Path, training: Training, identity: dict[str, Any]) -> None:
    """Every rank calls this, and one writes."""
    if not training.ranks.writes:
        for _ in _gathered(training):
            pass
        return
    with hdf5.create(path, CHECKPOINT) as file:
        hdf5.write_json(file, "identity", identity)
        hdf5.write_json(file, "progress", asdict(training.progress))
        for name, (term, axes) in training.declared().items():
            hdf5.write(file, f"terms/{name}/values", term.flatten().cpu().numpy())
            hdf5.write(file, f"terms/{name}/axes", " ".join(axes))
        for name, matrix in training.by_line().items():
            file.create_dataset(f"by_line/{name}", matrix.shape, "f4", chunks=(1, matrix.shape[1]), fletcher32=True)
        for name, lines, rows in _gathered(training):
            file[f"by_line/{name}"][lines[0] : lines[-1] + 1] = rows


def restore_checkpoint(path: Path, training: Training) -> None:
    """Give a new `training` the state of a checkpoint with its identity. Each rank reads its own lines."""
    with hdf5.open_checked(path, CHECKPOINT) as file, hdf5.damage_reported(path):
        training.progress = Progress(**hdf5.read_json(file, "progress"))
        training.set_unit(training.progress.unit)
        for name, (term, _) in training.declared().items():
            if term.numel():
                term.copy_(read_term(file, name).view(term.shape))
        for name, matrix in training.by_line().items():
            stored = file[f"by_line/{name}"]
            for line in training.ranks.own(np.arange(len(matrix))).tolist():
                matrix[line] = torch.from_numpy(stored[line])


def read_term(file: h5py.File, name: str) -> Tensor:
    """Return a stored tensor, flat and on the CPU."""
    return torch.from_numpy(hdf5.read(file, f"terms/{name}/values"))


def _gathered(training: Training) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    for name, matrix in training.by_line().items():
        for lines in training.ranks.line_runs(*matrix.shape):
            own = torch.as_tensor(training.ranks.own(lines), device=matrix.device)
            yield name, lines, training.ranks.gather(matrix[own], own - lines[0], len(lines))
