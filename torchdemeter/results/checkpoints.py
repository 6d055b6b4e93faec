"""What `checkpoint.h5` holds, and the parts of it that can be read without torch."""

from pathlib import Path
from typing import Any

from torchdemeter.io import hdf5
from torchdemeter.io.schemas import Dataset, Hdf5Format

CHECKPOINT = Hdf5Format(
    name="torchdemeter-checkpoint",
    version=1,
    meaning=(
        "The whole state of a fit between two steps, whatever its device and ranks. Effects are in units of "
        "progress.unit. Axes are those of the run's results.h5."
    ),
    datasets=(
        Dataset("identity", "text", (), "JSON: the settings, and fingerprints of the inputs."),
        Dataset("progress", "text", (), "JSON: the stage, the step, the unit and the epochs so far."),
        Dataset("terms/*/values", "float", ("*values",), "A tensor of the module or its priors, in row-major order."),
        Dataset("terms/*/axes", "text", (), "Its axes, separated by spaces: each a name or a length."),
        Dataset("by_line/*", "float", ("lines", "effects"), "A matrix over all genes and then all seeds."),
    ),
)


def read_header(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return what fit a checkpoint belongs to, and how far it got."""
    with hdf5.open_checked(path, CHECKPOINT) as file:
        return hdf5.read_json(file, "identity"), hdf5.read_json(file, "progress")
