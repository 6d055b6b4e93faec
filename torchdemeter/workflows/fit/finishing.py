"""From a trained fit to the files of its run."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from torchdemeter import __version__
from torchdemeter.io.memory import return_freed_memory
from torchdemeter.io.outputs import flush
from torchdemeter.io.records import Record
from torchdemeter.models.demeter.inference.training import Training
from torchdemeter.models.demeter.posterior.estimates import Estimates
from torchdemeter.results.hits import write_hits
from torchdemeter.results.locations import CHECKPOINT_NAME, RESULTS_NAME
from torchdemeter.results.reader import Results
from torchdemeter.results.scaling import Scale
from torchdemeter.results.store import write_results
from torchdemeter.workflows.fit.modules import described, module_datasets
from torchdemeter.workflows.fit.resuming import save_checkpoint
from torchdemeter.workflows.fit.scales import fit_scales
from torchdemeter.workflows.report import report

FEW_GENES = 1000  # a larger library is not made of hits


def write_run(
    writing: AbstractContextManager[Path],
    training: Training,
    identity: dict[str, Any],
    record: Record,
    reference: Results | None,
    between_blocks: Callable[[], None] = lambda: None,
) -> None:
    """Every rank calls this. `writing` yields the staging folder of an `Output`."""
    screens, controls, ranks = training.screens, training.controls, training.ranks
    estimates = Estimates(training)
    return_freed_memory()
    terms = estimates.terms()
    scale, true_scale = fit_scales(estimates, terms, reference, record)

    def blocks() -> Iterator[dict[str, np.ndarray]]:
        for block in estimates.matrices(true_scale.invert(training.settings.threshold)):
            between_blocks()
            yield block

    with writing as staging, ThreadPoolExecutor() as meanwhile:
        started = []
        if ranks.writes:
            whole = _whole_record(training, record, terms, scale)
            whole |= {"identity": identity, "units": scale.units, "threshold_scale": asdict(true_scale)}
            whole["reference"] = screens.record.get("reference", {})
            write_results(
                staging / RESULTS_NAME,
                screens=screens, controls=controls, terms=terms, scale=scale, blocks=blocks(), record=whole,
                of_module=module_datasets(training.model),
            )  # fmt: skip
            return_freed_memory()
            started += [meanwhile.submit(work, staging) for work in (report, write_hits)]
            started.append(meanwhile.submit(flush, staging / RESULTS_NAME))
        else:
            for _ in blocks():
                pass
        if not training.trained:
            save_checkpoint(staging / CHECKPOINT_NAME, training, identity)
            started += [meanwhile.submit(flush, staging / CHECKPOINT_NAME)] if ranks.writes else []
        for work in started:
            work.result()
    ranks.heard([0], training.blocks.device)


def _whole_record(training: Training, record: Record, terms: dict[str, np.ndarray], scale: Scale) -> dict[str, Any]:
    progress, screens, zero = training.progress, training.screens, training.method.zero()
    if (
        not training.earlier
        and (zero.controls is None if zero else not scale.from_controls)
        and len(screens.library.genes) < FEW_GENES
    ):
        record.note(
            "In a small library without negative controls, zero rests on its typical or its weakest hairpins. If most "
            "of these genes are depleted, only their differences are sure; add --negative or a --reference.",
            screens.library.genes,
        )
    record.note(
        "These screens hold nothing but noise, and are left out.",
        [
            f"{screens.lines[line]} in {screens.batches[batch].name}"
            for batch, line in np.argwhere(training.blocks.left_out)
        ],
    )
    record.note(
        "These cell lines show almost none of the gene effects that the others share, so their screens have probably "
        f"failed. {'Their effects are blank' if training.mixture else 'Do not use their effects'}.",
        screens.lines[terms["lines/signal_floored"]],
    )
    if not progress.converged:
        record.note("The fit stopped before it converged. Raise this setting.", ["max_epochs"])
    return {
        "version": __version__,
        "settings": asdict(training.settings),
        **record.as_json(),
        "model": described(training.model),
        "sample_quality": training.screens.record.get("sample_quality"),
        "zero": zero and asdict(zero.scaled(progress.unit, -zero.value * progress.unit)),
        "training": {
            "own_loop": training.trained,
            "epochs": len(progress.losses("svi")),
            "converged": progress.converged,
            "losses": progress.losses("svi"),
            "first_stage_losses": progress.losses("first"),
            "device": training.blocks.device.type,
            "ranks": training.ranks.size,
        },
    }
