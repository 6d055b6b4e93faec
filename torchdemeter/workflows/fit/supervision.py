"""Around the steps of a fit: signals, timed checkpoints, and telling how far it is."""

import json
import logging
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tqdm import tqdm

from torchdemeter.errors import Interrupted
from torchdemeter.models.demeter.inference.training import Training
from torchdemeter.models.demeter.module import Demeter2
from torchdemeter.models.demeter.state import save_checkpoint

STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR1") if hasattr(signal, name)]
logger = logging.getLogger("torchdemeter")


@dataclass(frozen=True)
class Epoch:
    """What a callback is given, on every rank, after each pass over the cell lines."""

    stage: str  # "svi", or "first" in the paper's first stage
    epoch: int  # from 1, within the stage
    loss: float  # the negative ELBO, or the first stage's objective
    change: float | None  # what the stopping rule looks at
    seconds: float  # since this process began to train
    module: Demeter2  # to read, not to change
    unit: float  # the fold change that `module` calls 1


class Supervisor:
    """Runs a training to its end. Without a `checkpoint` path, signals are left as they are."""

    def __init__(self, training: Training, checkpoint: Path | None, identity: dict[str, Any], seconds: float) -> None:
        self.training, self.checkpoint, self.identity, self.seconds = training, checkpoint, identity, seconds
        self.signal = 0
        self.began = self.saved = time.monotonic()

    @contextmanager
    def catching_signals(self) -> Iterator[None]:
        """Hold signals back until `check`. A second Ctrl-C stops at once."""

        def hold(number: int, _: object) -> None:
            if number == self.signal == signal.SIGINT and self.training.ranks.size == 1:
                raise KeyboardInterrupt
            self.signal = number

        holds = self.checkpoint is not None and threading.current_thread() is threading.main_thread()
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
                        callback(Epoch(**figures, module=training.module, unit=progress.unit))
                self.check(timed=True)

    def check(self, *, timed: bool = False) -> None:
        """Between steps, on all ranks: save if it is time or any rank had a signal, and after a signal stop."""
        if self.checkpoint is None:
            return
        due = timed and time.monotonic() - self.saved >= self.seconds
        number, due = self.training.ranks.heard([self.signal, due], self.training.blocks.device).max(0)
        if number or due:
            save_checkpoint(self.checkpoint, self.training, self.identity)
            self.training.ranks.heard([0], self.training.blocks.device)  # a rank that left early would end the writer
            self.saved = time.monotonic()
        if number:
            raise Interrupted(int(number), f"The fit is saved in {self.checkpoint}. The same command resumes it.")


def _tell(figures: dict[str, Any], bar: tqdm, metrics: Path | None) -> None:
    text = f"loss {figures['loss']:.7g}" + ("" if figures["change"] is None else f", change {figures['change']:.2g}")
    if bar.disable:
        name = "First stage, round" if figures["stage"] == "first" else "Epoch"
        logger.info("%s %d: %s, %.1f s", name, figures["epoch"], text, figures["seconds"])
    bar.set_postfix_str(text, refresh=False)
    bar.update()
    if metrics:
        metrics.parent.mkdir(parents=True, exist_ok=True)
        with metrics.open("a") as file:
            print(json.dumps(figures), file=file)
