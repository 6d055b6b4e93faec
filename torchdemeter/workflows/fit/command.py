"""Fitting DEMETER2."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np

from torchdemeter.assays.screens.batches import Screens
from torchdemeter.assays.screens.reading import Inputs, read_controls, read_screens
from torchdemeter.errors import InputError
from torchdemeter.io.outputs import spare_inputs
from torchdemeter.io.records import Record
from torchdemeter.io.tables import Source
from torchdemeter.library.control_lists import GeneList
from torchdemeter.results.reader import Results
from torchdemeter.workflows.fit.folder import fit_identity
from torchdemeter.workflows.fit.options import fit_options
from torchdemeter.workflows.fit.reference import open_reference, widen_screens
from torchdemeter.workflows.load import Run
from torchdemeter.workflows.options import Preset

if TYPE_CHECKING:
    from torchdemeter.workflows.fit.supervision import Epoch


def fit(
    screens: Screens | Inputs,
    *,
    targets: Source | None = None,
    sequences: str | None = None,
    positive: GeneList | None = None,
    negative: GeneList | None = None,
    preset: Preset | None = None,
    reference: str | PathLike[str] | Results | None = None,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
    config: str | PathLike[str] | None = None,
    metrics: str | PathLike[str] | None = None,
    callback: "Callable[[Epoch], object] | None" = None,
    **options: Any,
) -> Run:
    """Estimate the effect of each gene in each cell line, with its uncertainty.

    Args:
        screens: From `read_screens`, or what that takes, with its `targets` and `sequences`.
        positive: Essential genes, as a file or a list. With `negative`, they set the scale: -1 and 0.
        negative: Non-essential genes.
        preset: "paper" for the published DEMETER2.
        reference: A finished run to score these screens against, on its scale. It is left unchanged.
        out: The run's folder. The same call again resumes there, or returns the finished run. Without it, the
            results last as long as the returned run does, or until its `save`.
        overwrite: Replace another run in `out`.
        config: A TOML file of `options`.
        metrics: A file to which each epoch adds a line of JSON.
        callback: Called with an `Epoch` after each one.
        options: `threshold`, `seed` and the other fields of `Settings`; `device`, `threads`, `checkpoint_seconds`
            and `timeout_seconds`.
    """
    settings, running = fit_options(config, {"preset": preset, **options})
    log = None if metrics is None else Path(metrics)
    if log:
        spare_inputs(
            [log], [targets, positive, negative, config, *(screens if isinstance(screens, list) else [screens])]
        )
    earlier = None if reference is None else open_reference(reference, settings, out)
    if not isinstance(screens, Screens):
        kind = sequences or (earlier.array("library/sequence_kind") if earlier else None)
        screens = read_screens(screens, targets=targets, sequences=kind)
    elif targets is not None or sequences is not None:
        raise InputError("These screens already have their targets and sequences. Give those to read_screens.")
    _require_two_values(screens)
    if earlier:
        screens = widen_screens(screens, earlier)
    controls, about_controls = read_controls(positive, negative, screens)
    record = Record(*(screens.record[part] + about_controls[part] for part in ("inputs", "notes")))
    identity = fit_identity(screens, controls, settings, earlier)

    # Importing torch takes seconds, so it waits until the input is known to be good.
    from torchdemeter.workflows.fit.job import Job

    job = Job(screens, controls, settings, running, earlier, record, identity, log, callback)
    if out is not None:
        job.run(Path(out), overwrite=overwrite, resumable=True)
        return Run(out)
    scratch = TemporaryDirectory(prefix="torchdemeter-", ignore_cleanup_errors=True)
    job.run(Path(scratch.name), overwrite=False, resumable=False)
    run = Run(scratch.name)
    run.scratch = scratch
    return run


def _require_two_values(screens: Screens) -> None:
    values = sum(screens.library.gene_incidence[batch.hairpins].sum(axis=0) for batch in screens.batches)
    if np.max(values, initial=0) < 2:
        raise InputError(
            "No gene has two hairpins, so none can be told from its hairpin's off-target effects. Check that the "
            'targets give each hairpin its gene, or test single reagents with "torchdemeter contrast".'
        )
