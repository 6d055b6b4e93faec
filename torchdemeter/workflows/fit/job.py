"""One fit in one folder, from wherever it had got to, on all ranks."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from torchdemeter.assays.screens.batches import Screens
from torchdemeter.errors import InputError
from torchdemeter.io.records import Record
from torchdemeter.library.controls import Controls
from torchdemeter.models.demeter.inference.ranks import Ranks
from torchdemeter.models.demeter.inference.reference import adopt_reference
from torchdemeter.models.demeter.inference.training import Training
from torchdemeter.models.demeter.presets import Settings
from torchdemeter.models.demeter.state import restore_checkpoint
from torchdemeter.results.locations import CHECKPOINT_NAME
from torchdemeter.results.reader import Results
from torchdemeter.workflows.fit.finishing import write_run
from torchdemeter.workflows.fit.folder import Identity, claim_run, fingerprint
from torchdemeter.workflows.fit.options import Running
from torchdemeter.workflows.fit.resources import choose_device, resources
from torchdemeter.workflows.fit.supervision import Epoch, Supervisor

# Below this much work, threads gain nothing, and on a busy machine their waits for each other take far longer.
THREADED_VALUES, STEP_COST_IN_LINES = 2**20, 32
logger = logging.getLogger("torchdemeter")


@dataclass(frozen=True, eq=False)
class Job:
    screens: Screens
    controls: Controls | None
    settings: Settings
    running: Running
    reference: Results | None
    record: Record
    identity: Identity
    metrics: Path | None
    callback: Callable[[Epoch], object] | None

    def run(self, folder: Path, *, overwrite: bool, resumable: bool) -> None:
        device = choose_device(self.running.device)
        values = sum(len(batch.lines) * len(batch.hairpins) for batch in self.screens.batches)
        small = max(values, STEP_COST_IN_LINES * len(self.screens.library.hairpins)) < THREADED_VALUES
        with resources(device, self.running.threads or (1 if small else None), self.running.timeout_seconds):
            ranks = Ranks.current()
            if ranks.size > 1 and not resumable:
                raise InputError("A fit on several ranks needs `out`, a folder that all of them can read.")
            plan = claim_run(folder, self.identity, overwrite=overwrite, own=[self.metrics] if self.metrics else [])
            views = ranks.heard([int(fingerprint([plan, self.identity])[:15], 16)], device)
            if (views != views[0]).any():
                raise InputError(f"The ranks differ in their inputs, their settings or what they see in {folder}.")
            say = logger.info if ranks.writes else logger.debug
            if plan == "finished":
                say("%s already holds this fit.", folder)
                return
            training = Training(self.screens, self.controls, self.settings, device)
            if self.reference:
                adopt_reference(training, self.reference)
            if plan == "resume":
                restore_checkpoint(folder / CHECKPOINT_NAME, training)
                say("Resuming %s after %d epochs.", folder, len(training.progress.epochs))
            sizes = ", ".join(f"{axis} {training.sizes[axis]:,}" for axis in ("lines", "batches", "hairpins", "genes"))
            say("Fitting on %s%s: %s.", device.type, f", {ranks.size} ranks" * (ranks.size > 1), sizes)
            checkpoint = folder / CHECKPOINT_NAME if resumable else None
            supervisor = Supervisor(training, checkpoint, self.identity, self.running.checkpoint_seconds)
            with supervisor.catching_signals():
                supervisor.train(self.metrics, self.callback)
                write_run(folder, supervisor, self.record, self.reference)
