"""From a trained fit to the files of its run."""

from collections.abc import Iterator
from contextlib import nullcontext, suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from torchdemeter import __version__
from torchdemeter.errors import InputError
from torchdemeter.io.atomic import replacing_files
from torchdemeter.io.records import Record
from torchdemeter.models.demeter.checkpoint import save_checkpoint
from torchdemeter.models.demeter.estimates import Estimates
from torchdemeter.models.demeter.training import Training
from torchdemeter.results.locations import CHECKPOINT_NAME, RESULTS_NAME
from torchdemeter.results.reader import Results
from torchdemeter.results.scaling import Scale, control_scale
from torchdemeter.results.store import write_results
from torchdemeter.workflows.reports import report
from torchdemeter.workflows.supervision import Supervisor

FEW_GENES = 200


def write_run(folder: Path, supervisor: Supervisor, record: Record, reference: Results | None) -> None:
    """Every rank calls this. The files appear together, once all are whole."""
    training = supervisor.training
    screens, controls, ranks = training.screens, training.controls, training.ranks
    estimates = Estimates(training)
    terms = estimates.terms()
    scale, true_scale = _scales(estimates, terms["hairpins/gene_efficacy"], reference)

    def blocks() -> Iterator[dict[str, np.ndarray]]:
        for block in estimates.matrices(true_scale.invert(training.settings.threshold)):
            supervisor.check()
            yield block

    with replacing_files(folder) if ranks.writes else nullcontext(folder) as staging:
        if ranks.writes:
            whole = _whole_record(training, record, terms, scale)
            whole |= {"identity": supervisor.identity, "units": scale.units, "threshold_scale": asdict(true_scale)}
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


def _scales(estimates: Estimates, efficacy: np.ndarray, reference: Results | None) -> tuple[Scale, Scale]:
    """Return the scale of the reported effects, and that of the threshold.

    The first puts the controls' estimates at 0 and -1. Learned priors shrink those, so the threshold, which is about
    true effects, is placed by the controls' unshrunk estimates.
    """
    training = estimates.training
    if reference:
        return reference.scale, Scale(**reference.record["threshold_scale"])
    if not training.controls:
        return Scale(), Scale()
    scale_of = partial(control_scale, training.screens.library, training.controls, gene_efficacy=efficacy)
    effect, sd = estimates.control_effects(shrunk=True)
    reported = scale_of(effect=effect, sd=sd)
    if reported.from_controls and training.mixture is not None:
        effect, sd = estimates.control_effects(shrunk=False)
        with suppress(InputError):  # a few noisy estimates can have the wrong sign
            if (unshrunk := scale_of(effect=effect, sd=sd)).from_controls:
                return reported, replace(reported, unit=max(reported.unit, unshrunk.unit))
    return reported, reported


def _whole_record(training: Training, record: Record, terms: dict[str, np.ndarray], scale: Scale) -> dict[str, Any]:
    progress, library = training.progress, training.screens.library
    if training.controls and training.earlier:
        record.note("The reference sets the scale, so these lists only mark their genes.", ["positive", "negative"])
    elif training.controls and not scale.from_controls:
        record.note("These controls do not separate, so effects stay in fold-change units.", ["positive", "negative"])
    if not scale.from_controls and not training.earlier and len(library.genes) < FEW_GENES:
        record.note(
            "In a library of few genes, zero is its typical gene or hairpin without a target. If most of these genes "
            "are depleted, only their differences hold; add negative controls or a --reference.",
            library.genes,
        )
    record.note(
        "These cell lines show almost none of the gene effects that the others share, so their screens have probably "
        "failed. Do not use their effects.",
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
