"""One fit in one folder, from wherever it had got to, on all ranks: its signals, checkpoints and progress."""

import json
import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tqdm import tqdm

from torchdemeter.assays.screens.batches import Screens
from torchdemeter.errors import InputError, Interrupted
from torchdemeter.io.records import Record
from torchdemeter.library.controls import Controls
from torchdemeter.models.demeter.inference.ranks import Ranks
from torchdemeter.models.demeter.inference.training import Training
from torchdemeter.models.demeter.module import Demeter2
from torchdemeter.models.demeter.presets import Settings
from torchdemeter.results.locations import CHECKPOINT_NAME
from torchdemeter.results.reader import Results
from torchdemeter.workflows.fit.finishing import write_run
from torchdemeter.workflows.fit.folder import Identity, RunFolder
from torchdemeter.workflows.fit.options import Running
from torchdemeter.workflows.fit.resources import choose_device, resources
from torchdemeter.workflows.fit.resuming import restore_checkpoint, save_checkpoint, start_from_reference

# Below this much work, threads gain nothing, and on a busy machine their waits for each other take far longer.
THREADED_VALUES, STEP_COST_IN_LINES = 2**20, 32
STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR1") if hasattr(signal, name)]
_LAUNCHER = os.getppid() if "TORCHELASTIC_RUN_ID" in os.environ else None
logger = logging.getLogger("torchdemeter")


@dataclass(frozen=True)
class Epoch:
    """What a callback is given, on every rank, after each pass over the cell lines."""

    stage: str  # "svi"; before it, "first" under the paper preset, or "parameters" for those of a subclass
    epoch: int  # from 1, within the stage
    loss: float  # the negative ELBO, or the first stage's objective
    change: float | None  # what the stopping rule looks at
    seconds: float  # since this process began to train
    module: Demeter2  # to read, not to change
    unit: float = 1.0  # the log2 fold change that `module` calls 1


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
    model: Demeter2 | None = None

    def run(self, path: Path, *, overwrite: bool, resumable: bool) -> None:
        device = choose_device(self.running.device, self.record)
        values = sum(len(batch.lines) * len(batch.hairpins) for batch in self.screens.batches)
        small = max(values, STEP_COST_IN_LINES * len(self.screens.library.hairpins)) < THREADED_VALUES
        with resources(device, self.running.threads or (1 if small else None), self.running.timeout_seconds):
            ranks = Ranks.current()
            if ranks.size > 1 and not resumable:
                raise InputError("A fit on several ranks needs `out`, a folder that all of them can read.")
            say = logger.info if ranks.writes else logger.debug
            folder = RunFolder(path, self.identity, overwrite=overwrite, writes=ranks.writes)
            inputs = [self.metrics, *(source["name"] for source in self.record.inputs)]
            with folder.claimed(inputs, lambda numbers: ranks.heard(numbers, device)) as plan:
                if plan == "finished":
                    say("%s already holds this fit.", path)
                    return
                training = Training(self.screens, self.controls, self.settings, device, self.model)
                if self.reference:
                    start_from_reference(training, self.reference)
                if plan == "resume":
                    restore_checkpoint(path / CHECKPOINT_NAME, training)
                    say("Resuming %s after %d epochs.", path, len(training.progress.epochs))
                sizes = [f"{axis} {training.sizes[axis]:,}" for axis in ("lines", "batches", "hairpins", "genes")]
                say("Fitting on %s%s: %s.", device.type, f", {ranks.size} ranks" * (ranks.size > 1), ", ".join(sizes))
                supervisor = Supervisor(training, folder if resumable else None, self.running.checkpoint_seconds)
                with supervisor.catching_signals():
                    supervisor.train(self.metrics, self.callback)
                    write_run(folder.writing(), training, self.identity, self.record, self.reference, supervisor.check)


class Supervisor:
    """Runs a training to its end. Without a `folder` for checkpoints, signals are left as they are."""

    def __init__(self, training: Training, folder: RunFolder | None, seconds: float) -> None:
        self.training, self.folder, self.seconds = training, folder, seconds
        self.signal = 0
        self.began = self.saved = time.monotonic()

    @contextmanager
    def catching_signals(self) -> Iterator[None]:
        """Hold signals back until `check`. A second Ctrl-C stops at once."""

        def hold(number: int, _: object) -> None:
            if number == self.signal == signal.SIGINT and self.training.ranks.size == 1:
                raise KeyboardInterrupt
            self.signal = number

        holds = self.folder is not None and threading.current_thread() is threading.main_thread()
        before = {number: signal.signal(number, hold) for number in STOP_SIGNALS if holds}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def train(self, metrics: Path | None, callback: Callable[[Epoch], object] | None) -> None:
        training, progress, writes = self.training, self.training.progress, self.training.ranks.writes
        form = "Epoch {n} [{elapsed}{postfix}]"
        with tqdm(initial=len(progress.epochs), bar_format=form, leave=False, disable=None if writes else True) as bar:
            while progress.stage != "done":
                if figures := training.advance():
                    figures = figures | {"seconds": round(time.monotonic() - self.began, 3)}
                    if writes:
                        _tell(figures, bar, metrics)
                    if callback:
                        training.publish(deviations=True)
                        callback(Epoch(**figures, module=training.model))
                self.check(timed=True)

    def check(self, *, timed: bool = False) -> None:
        """Between steps, on all ranks: save if it is time or any rank had a signal, and after a signal stop."""
        if self.folder is None:
            return
        if _LAUNCHER not in (None, os.getppid()):  # a signal that torchrun does not pass on kills it, and not its ranks
            self.signal = self.signal or signal.SIGTERM
        due = timed and time.monotonic() - self.saved >= self.seconds
        number, due = self.training.ranks.heard([self.signal, due], self.training.blocks.device).max(0)
        if number or due:
            with self.folder.writing() as staging:
                save_checkpoint(staging / CHECKPOINT_NAME, self.training, self.folder.identity)
            self.training.ranks.heard([0], self.training.blocks.device)  # a rank that left early would end the writer
            self.saved = time.monotonic()
        if number:
            raise Interrupted(int(number), self.folder.how_to_resume())


def _tell(figures: dict[str, Any], bar: tqdm, metrics: Path | None) -> None:
    text = f"loss {figures['loss']:.7g}" + ("" if figures["change"] is None else f", change {figures['change']:.2g}")
    if bar.disable:
        name = {"first": "First stage, round", "parameters": "Own parameters, epoch"}.get(figures["stage"], "Epoch")
        logger.info("%s %d: %s, %.1f s", name, figures["epoch"], text, figures["seconds"])
    bar.set_postfix_str(text, refresh=False)
    bar.update()
    if metrics:
        metrics.parent.mkdir(parents=True, exist_ok=True)
        with metrics.open("a") as file:
            print(json.dumps(figures), file=file)
