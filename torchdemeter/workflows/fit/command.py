"""Fitting DEMETER2."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from torchdemeter.assays.cell_lines import read_line_table
from torchdemeter.assays.screens.batches import Screens
from torchdemeter.assays.screens.reading import Inputs, named_matrices, read_controls, read_screens
from torchdemeter.errors import InputError
from torchdemeter.io.options import Count, NonNegative, Positive, Whole
from torchdemeter.io.outputs import spare_inputs
from torchdemeter.io.records import Record
from torchdemeter.io.tables import Source
from torchdemeter.library.control_lists import GeneList
from torchdemeter.library.controls import ZeroChoice
from torchdemeter.library.seeds import KindOrNone
from torchdemeter.models.demeter.presets import Precisions, Settings
from torchdemeter.results.reader import Results
from torchdemeter.workflows.fit.folder import fit_identity
from torchdemeter.workflows.fit.options import fit_options
from torchdemeter.workflows.fit.reference import open_reference, widen_screens
from torchdemeter.workflows.load import Run
from torchdemeter.workflows.options import Preset, command

if TYPE_CHECKING:
    import torch

    from torchdemeter.models.demeter.module import Demeter2
    from torchdemeter.workflows.fit.job import Epoch


@command
def fit(
    screens: Screens | Inputs,
    *,
    targets: Source | None = None,
    sequences: KindOrNone | None = None,
    positive: GeneList | None = None,
    negative: GeneList | None = None,
    preset: Preset = Settings.preset,
    reference: str | PathLike[str] | Results | None = None,
    cell_lines: Source | None = None,
    threshold: float = Settings.threshold,
    zero: ZeroChoice | None = None,
    seed: Whole = Settings.seed,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
    device: "str | torch.device" = "auto",
    threads: Count | None = None,
    checkpoint_seconds: NonNegative = 60.0,
    timeout_seconds: Positive = 600.0,
    metrics: str | PathLike[str] | None = None,
    batch_size: Count | None = None,
    max_epochs: Count = Settings.max_epochs,
    tolerance: Positive | None = None,
    precisions: Precisions | Mapping[str, Positive] | None = None,
    rounds: Whole = Settings.rounds,
    fit_efficacies: bool = Settings.fit_efficacies,
    signal_from_likelihood: bool = Settings.signal_from_likelihood,
    first_stage_noise: bool = Settings.first_stage_noise,
    settings: Settings | None = None,
    config: str | PathLike[str] | None = None,
    callback: "Callable[[Epoch], object] | None" = None,
    model: "Demeter2 | None" = None,
) -> Run:
    """Estimate gene effects from hairpin fold changes (DEMETER2).

    Each gene gets an effect in each cell line, with its uncertainty.

    Args:
        screens: A matrix of log2 fold changes for each batch (hairpins by cell lines), or a packed .h5.
        targets: The table of hairpins and their genes.
        sequences: What the reagents' sequences are, which places the seed. By default trc; none does without seeds.
        positive: Essential genes, whose median effect becomes -1.
        negative: Non-essential genes or control hairpins, which say where zero lies.
        preset: "paper" is the published DEMETER2.
        reference: A finished run to score these screens against, on its scale. It is left unchanged.
        cell_lines: A table with a row for each cell line, such as DepMap's Model.csv, to keep with the results.
        threshold: The effect below which a gene is a dependency.
        zero: What has no effect, where the negative controls and the library's bulk disagree. By default, the data
            decide.
        seed: Decides which cell lines share a minibatch.
        out: The run's folder. The same fit again resumes there.
        overwrite: Replace another run in `out`.
        device: auto, cpu, cuda or cuda:N. auto takes a GPU if there is one.
        threads: CPU threads. By default, what the job is allowed.
        checkpoint_seconds: The time between checkpoints.
        timeout_seconds: How long a rank waits for the others.
        metrics: A file to which each epoch adds a line of JSON.
        batch_size: Cell lines in a step. By default, half of them, and at least 32.
        max_epochs: Stop here in any case, with a note.
        tolerance: Stop when an epoch moves the shared terms by less than this share. By default, the preset's.
        precisions: For the paper preset, the precisions of its priors, by term.
        rounds: For the paper preset, the most rounds of the first stage.
        fit_efficacies: For the paper preset, fit the hairpins' efficacies, or else hold them at 1.
        signal_from_likelihood: For the paper preset, fit screen signal to all genes, and not to the controls.
        first_stage_noise: For the paper preset, fit the noise in the first stage too.
        settings: Values for the keywords that are not given.
        config: A TOML file of values for the keywords that are given neither here nor in `settings`.
        callback: Called with an `Epoch` after each one.
        model: A module from `Demeter2.from_screens`, or a subclass's. It is trained in place.

    Returns:
        The run. Without `out`, its results last as long as it does, or until its `save`.
    """
    settings, running = fit_options(locals())
    log = None if metrics is None else Path(metrics)
    matrices = {} if isinstance(screens, Screens) else named_matrices(screens)
    if log:
        spare_inputs([log], [targets, positive, negative, cell_lines, config, *matrices.values()])
    earlier = None if reference is None else open_reference(reference, settings, out)
    if not isinstance(screens, Screens):
        kind = sequences or (earlier.array("library/sequence_kind") if earlier else None)
        screens = read_screens(matrices, targets=targets, sequences=kind)
    elif targets is not None or sequences is not None:
        raise InputError("These screens already have their targets and sequences. Give those to read_screens.")
    _require_two_values(screens)
    if earlier:
        screens = widen_screens(screens, earlier)
    controls, about_controls = read_controls(positive, negative, screens)
    if settings.zero == "controls" and controls is None and screens.library.gene_incidence.sum(axis=1).all():
        raise InputError("--zero controls needs negative controls. Give --negative, or hairpins without a target.")
    record = Record.joined(screens.record, about_controls)
    if cell_lines is not None:
        screens = replace(screens, cell_lines=read_line_table(cell_lines, record).about(screens.lines, record))

    # Importing torch takes seconds, so it waits until the input is known to be good.
    from torchdemeter.workflows.fit.job import Job
    from torchdemeter.workflows.fit.modules import definition_digest, described, require_same_axes

    digest = None
    if model is not None:
        if earlier:
            raise InputError("A reference brings its own model. Leave out `model`, or fit all the screens together.")
        require_same_axes(model, screens)
        settings = settings if model.preset.learned else replace(settings, preset=model.preset.name)
        digest = definition_digest(model) if described(model) else None
    identity = fit_identity(screens, controls, settings, earlier, digest)
    job = Job(screens, controls, settings, running, earlier, record, identity, log, callback, model)
    return Run.written(lambda folder: job.run(folder, overwrite=overwrite, resumable=out is not None), out, model)


def _require_two_values(screens: Screens) -> None:
    library = screens.library
    values = sum(
        library.pool_sizes[batch.hairpins] @ library.gene_incidence[batch.hairpins] for batch in screens.batches
    )
    if np.max(values, initial=0) < 2:
        raise InputError(
            "No gene has two hairpins, so none can be told from its hairpin's off-target effects. Check that the "
            'targets give each hairpin its gene, or test single reagents with "torchdemeter contrast".'
        )
