"""Whether a folder is free for a fit, holds that same fit, or holds something that must not be lost."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

import numpy as np

from torchdemeter.assays.screens.batches import Screens
from torchdemeter.assays.screens.digests import values_digest
from torchdemeter.errors import InputError
from torchdemeter.io.outputs import Output
from torchdemeter.io.records import some
from torchdemeter.library.controls import Controls
from torchdemeter.models.demeter.presets import Settings
from torchdemeter.results.checkpoints import read_header
from torchdemeter.results.locations import CHECKPOINT_NAME, RESULTS_NAME, RUN_FILES
from torchdemeter.results.reader import Results

Identity = dict[str, Any]


def fit_identity(
    screens: Screens, controls: Controls | None, settings: Settings, reference: Results | None
) -> Identity:
    """Everything that decides a fit's results. The keys are the words that a refusal uses."""
    order = [[batch.lines, batch.hairpins, values_digest(batch.values[np.arange(1)])] for batch in screens.batches]
    return {
        "fold changes or targets": screens.digest,
        "order of the batches": fingerprint(order),
        "control genes": controls and fingerprint(asdict(controls)),
        "reference": reference and fingerprint(reference.record["identity"]),
        **asdict(settings),
    }


def fingerprint(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=np.ndarray.tolist).encode()).hexdigest()


def claim_run(
    folder: Path, identity: Identity, *, overwrite: bool, own: Iterable[Path] = ()
) -> Literal["start", "resume", "finished"]:
    """Decide what to do in `folder`, and change nothing. `own` are other files that this fit writes."""
    Output(folder, RUN_FILES, overwrite=True)
    checkpoint = results = None
    progress: dict[str, Any] = {}
    try:
        if (folder / CHECKPOINT_NAME).exists():
            checkpoint, progress = read_header(folder / CHECKPOINT_NAME)
        if (folder / RESULTS_NAME).exists():
            with Results(folder) as finished:
                results = finished.record.get("identity", {})
    except InputError as error:
        if not overwrite:
            raise InputError(f"{error} To fit anew in {folder}, add --overwrite.") from error
    if results == identity and not overwrite:
        return "finished"
    # Old results beside this fit's checkpoint mean that --overwrite was given when it began.
    if checkpoint == identity and (results != identity or progress["stage"] != "done"):
        return "resume"
    if overwrite:
        return "start"
    if (other := checkpoint if results is None else results) is not None:
        differing = [name for name in identity if other.get(name) != identity[name]]
        what = differing[0] if differing[0] == next(iter(identity)) else ", ".join(differing)
        raise InputError(f"{folder} holds a run that differs in its {what}. Choose another --out, or add --overwrite.")
    spared = {path.resolve() for path in own}
    found = [path.name for path in folder.glob("[!.]*") if path.resolve() not in spared]
    if found:
        raise InputError(
            f"{folder} is not a run: it has {some(sorted(found))}. Choose another --out, or add --overwrite."
        )
    return "start"
