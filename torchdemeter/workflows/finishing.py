"""From a trained fit to the files of its run."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from torchdemeter import __version__
from torchdemeter.io.atomic import replacing_files
from torchdemeter.io.records import Record
from torchdemeter.models.demeter.checkpoint import save_checkpoint
from torchdemeter.models.demeter.estimates import Estimates
from torchdemeter.models.demeter.training import Training
from torchdemeter.results.locations import CHECKPOINT_NAME, RESULTS_NAME
from torchdemeter.results.scaling import Scale, control_scale
from torchdemeter.results.store import write_results
from torchdemeter.workflows.reports import report
from torchdemeter.workflows.supervision import Supervisor


def write_run(folder: Path, supervisor: Supervisor, record: Record, scale: Scale | None) -> None:
    """Every rank calls this. The files appear together, once all are whole. `scale` is a reference's, if any."""
    training = supervisor.training
    screens, controls, ranks = training.screens, training.controls, training.ranks
    estimates = Estimates(training)
    terms = estimates.terms()
    if scale is None and controls:
        effect, sd = estimates.control_effects()
        efficacy = terms["hairpins/gene_efficacy"]
        scale = control_scale(screens.library, controls, gene_efficacy=efficacy, effect=effect, sd=sd)
    scale = scale or Scale()

    def blocks() -> Iterator[dict[str, np.ndarray]]:
        for block in estimates.matrices(scale.invert(training.settings.threshold)):
            supervisor.check()
            yield block

    with replacing_files(folder) if ranks.writes else nullcontext(folder) as staging:
        if ranks.writes:
            whole = _whole_record(training, record, terms) | {"identity": supervisor.identity, "units": scale.units}
            write_results(
                staging / RESULTS_NAME,
                screens=screens, controls=controls, terms=terms, scale=scale, blocks=blocks(), record=whole,
            )  # fmt: skip
            report(staging)
        else:
            for _ in blocks():
                pass
        save_checkpoint(staging / CHECKPOINT_NAME, training, supervisor.identity)
    ranks.heard([0], training.blocks.device)


def _whole_record(training: Training, record: Record, terms: dict[str, np.ndarray]) -> dict[str, Any]:
    progress = training.progress
    record.note(
        "These cell lines show no gene effects in common with the others, so their screen signal is at its floor "
        "and their effects are unreliable.",
        training.screens.lines[terms["lines/signal_floored"]],
    )
    if not progress.converged:
        record.note("The fit stopped before it converged. Raise this setting.", ["max_epochs"])
    return {
        "version": __version__,
        "settings": asdict(training.settings),
        **record.as_json(),
        "training": {
            "epochs": len(progress.losses("svi")),
            "converged": progress.converged,
            "losses": progress.losses("svi"),
            "first_stage_losses": progress.losses("first"),
            "device": training.blocks.device.type,
            "ranks": training.ranks.size,
        },
    }
