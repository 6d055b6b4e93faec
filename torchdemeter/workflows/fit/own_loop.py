"""A run from a module that was trained outside `fit`."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from torchdemeter.assays.screens.batches import Batch, Screens
from torchdemeter.errors import InputError
from torchdemeter.io.outputs import Output
from torchdemeter.io.records import Record
from torchdemeter.library.controls import Controls
from torchdemeter.models.demeter.inference.training import Training
from torchdemeter.models.demeter.module import Demeter2
from torchdemeter.models.demeter.presets import Precisions, Settings
from torchdemeter.results.locations import RUN_FILES
from torchdemeter.results.reader import Results
from torchdemeter.workflows.fit.finishing import write_run
from torchdemeter.workflows.fit.folder import fit_identity
from torchdemeter.workflows.fit.modules import state_digest


def write_module_run(
    folder: Path,
    module: Demeter2,
    screens: Screens,
    controls: Controls | None,
    settings: Settings,
    record: Record,
    *,
    overwrite: bool,
    inputs: Iterable[object] = (),
    scale_of: Results | None = None,
) -> None:
    """One process does it all, whatever the ranks. `scale_of` is a run whose scale to keep."""
    if broken := [name for name, tensor in module.named_parameters() if not tensor.isfinite().all()]:
        raise InputError(f"The module's {broken[0]} is not finite, so its training diverged. Take smaller steps.")
    output = Output(folder, RUN_FILES, overwrite=overwrite, inputs=inputs)
    training = Training(screens, controls, settings, module.in_batch.device, module, trained=True)
    training.advance()
    identity = fit_identity(screens, controls, settings, None, state_digest(module))
    write_run(output.writing(), training, identity, record, scale_of)


def write_retrained_run(folder: Path, module: Demeter2, run: Results, *, overwrite: bool) -> None:
    """With the screens, controls and settings that `run` keeps."""
    if not run.has("measured"):
        raise InputError(
            f"The model has been trained since {run.path} was made, and that run of version 0.1.0 kept no fold "
            "changes to make new results from. Use Run.from_module(run.model, screens)."
        )
    batches = tuple(
        Batch(name, *(run.array(f"measured/{number}/{part}") for part in ("lines", "hairpins", "values")))
        for number, name in enumerate(run.array("batches/id"))
    )
    identity, record = run.record["identity"], Record(list(run.record["inputs"]), [])
    screens = Screens(
        run.library, run.array("lines/id"), batches, identity["fold changes or targets"], record.as_json()
    )
    screens = replace(screens, cell_lines=run.cell_lines)
    lists = [np.flatnonzero(run.array(f"genes/{kind}_control")) for kind in ("positive", "negative")]
    stored = run.record["settings"]
    settings = Settings(**stored | {"precisions": Precisions(**stored["precisions"])})
    write_module_run(
        folder, module, screens, Controls(*lists) if any(map(len, lists)) else None, settings, record,
        overwrite=overwrite, scale_of=run if identity["reference"] else None,
    )  # fmt: skip
