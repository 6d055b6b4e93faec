"""Between a fit in progress and a checkpoint: its own, or that of its reference."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from torchdemeter.io import hdf5
from torchdemeter.library.further_effects import OWN_AXES
from torchdemeter.models.demeter.inference.reference import adopt_reference
from torchdemeter.models.demeter.inference.training import Progress, Training
from torchdemeter.models.demeter.state import line_rows, set_state, state_of
from torchdemeter.results.checkpoints import Checkpoint, write_checkpoint
from torchdemeter.results.locations import CHECKPOINT_NAME
from torchdemeter.results.reader import Results


def save_checkpoint(path: Path, training: Training, identity: dict[str, Any]) -> None:
    """Every rank calls this, and one writes."""
    if not training.ranks.writes:
        for _ in line_rows(training):
            pass
        return
    state = {name: tensor.cpu().numpy() for name, tensor in state_of(training).items()}
    write_checkpoint(path, identity, asdict(training.progress), state, training.sizes["lines"], line_rows(training))


@torch.no_grad()
def restore_checkpoint(path: Path, training: Training) -> None:
    """Give a new `training` the state of a checkpoint with its identity. Each rank reads its own lines."""
    with Checkpoint(path) as checkpoint, hdf5.damage_reported(path):
        training.progress = Progress(**checkpoint.progress)
        training.set_unit(training.progress.unit)
        for name, matrix in training.by_line().items():
            for line in training.ranks.own(np.arange(len(matrix))).tolist():
                matrix[line] = torch.from_numpy(checkpoint.row(name, line))
        set_state(training, checkpoint.state(), whole=not checkpoint.migrated)


def start_from_reference(training: Training, reference: Results) -> None:
    path, labels = reference.path.with_name(CHECKPOINT_NAME), {axis: reference.array(f"{axis}/id") for axis in OWN_AXES}
    with Checkpoint(path) as checkpoint, hdf5.damage_reported(path):
        adopt_reference(training, checkpoint.state(), labels, checkpoint.progress["unit"])
