"""The folder of a fit: whether it is free, holds that same fit, or holds something that must not be lost."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

import numpy as np

from torchdemeter.assays.screens.batches import Screens
from torchdemeter.assays.screens.digests import values_digest
from torchdemeter.errors import InputError, Interrupted
from torchdemeter.io.outputs import Output
from torchdemeter.io.records import some
from torchdemeter.library.controls import Controls
from torchdemeter.models.demeter.presets import Settings
from torchdemeter.results.checkpoints import read_header
from torchdemeter.results.locations import CHECKPOINT_NAME, REPLACED_NAME, RESULTS_NAME, RUN_FILES
from torchdemeter.results.reader import Results

Identity = dict[str, Any]
Plan = Literal["start", "resume", "finished"]
Exchange = Callable[[list[int]], np.ndarray]  # one rank's numbers, for all ranks' as [ranks, numbers]


def fit_identity(
    screens: Screens, controls: Controls | None, settings: Settings, reference: Results | None, model: str | None = None
) -> Identity:
    """Everything that decides a fit's results. The keys are the words that a refusal uses.

    `model` is the digest of a module that is not the usual one.
    """
    order = [[batch.lines, batch.hairpins, values_digest(batch.values[np.arange(1)])] for batch in screens.batches]
    return {
        "fold changes or targets": screens.digest,
        "order of the batches": fingerprint(order),
        "control genes": controls and fingerprint(asdict(controls)),
        "reference": reference and fingerprint(reference.record["identity"]),
        **({"model": model} if model else {}),
        # Version 0.1.0 had no choice of zero, and its runs go on as those that make none.
        **{name: value for name, value in asdict(settings).items() if name != "zero" or value},
        **({} if screens.cell_lines is None else {"cell-line table": fingerprint(screens.cell_lines.to_dict("list"))}),
    }


def fingerprint(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=np.ndarray.tolist).encode()).hexdigest()


class RunFolder:
    """Every rank has one, and the rank that `writes` holds the folder for them all."""

    def __init__(self, path: Path, identity: Identity, *, overwrite: bool, writes: bool = True) -> None:
        self.path, self.identity, self.overwrite, self.writes = path, identity, overwrite, writes
        self.replaced = path / REPLACED_NAME
        self._output: Output | None = None

    @contextmanager
    def claimed(self, inputs: Iterable[object], exchange: Exchange) -> Iterator[Plan]:
        """Yield what there is to do, and keep other jobs out meanwhile. A refusal reaches every rank."""
        with ExitStack() as stack:
            with _refusal_shared(exchange):
                if self.writes:
                    self._claim(stack, inputs)
            with _refusal_shared(exchange):
                plan = self._plan()
            views = exchange([int(fingerprint([plan, self.identity])[:15], 16)])
            if (views != views[0]).any():
                raise InputError(f"The ranks differ in their inputs, their settings or what they see in {self.path}.")
            if self._output:
                stack.enter_context(self._replacing(plan))
            yield plan

    def writing(self) -> AbstractContextManager[Path]:
        """The staging folder for a checkpoint, or for the finished run."""
        return self._output.writing() if self._output else nullcontext(self.path)

    def how_to_resume(self) -> str:
        earlier = f" Until it finishes, the earlier run is kept in {self.replaced}." * self.replaced.is_dir()
        return f"The fit is saved in {self.path / CHECKPOINT_NAME}. The same command resumes it.{earlier}"

    def _claim(self, stack: ExitStack, inputs: Iterable[object]) -> None:
        try:
            output = Output(self.path, RUN_FILES, overwrite=True, inputs=inputs)
            stack.enter_context(output.held())
            self._output = output
        except InputError as error:
            with suppress(InputError, OSError):
                if self._plan() == "finished":  # which needs no writing
                    return
            if int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1 and "RANK" not in os.environ:
                raise InputError(
                    f"{error} Each task of srun is a fit of its own: torchrun makes them share one."
                ) from None
            raise

    def _plan(self) -> Plan:
        checkpoint = results = None
        progress: dict[str, Any] = {}
        try:
            if (self.path / CHECKPOINT_NAME).exists():
                checkpoint, progress = read_header(self.path / CHECKPOINT_NAME)
            if (self.path / RESULTS_NAME).exists():
                with Results(self.path) as finished:
                    results = finished.record.get("identity", {})
        except InputError as error:
            if not self.overwrite:
                raise InputError(f"{error} To fit anew in {self.path}, add --overwrite.") from error
        if results == self.identity and not self.overwrite:
            return "finished"
        # Version 0.1.0 left the results that it was replacing beside its checkpoint.
        if checkpoint == self.identity and (results != self.identity or progress["stage"] != "done"):
            return "resume"
        if self.overwrite:
            return "start"
        mend = "Choose another --out, or add --overwrite."
        if (other := checkpoint if results is None else results) is not None:
            differing = [name for name in self.identity | other if other.get(name) != self.identity.get(name)]
            what = differing[0] if differing[0] == next(iter(self.identity)) else ", ".join(differing)
            raise InputError(f"{self.path} holds a run that differs in its {what}. {mend}")
        if found := _run_files(self.path):
            raise InputError(f"{self.path} is not a run, and already has {some(found)}. {mend}")
        return "start"

    @contextmanager
    def _replacing(self, plan: Plan) -> Iterator[None]:
        """The earlier run waits in a subfolder, where it is whole and cannot pass for this one.

        It comes back if this fit fails before it has a checkpoint, and is removed once this fit is finished.
        """
        earlier = [name for name in _run_files(self.path) if plan == "start" or name != CHECKPOINT_NAME]
        moved = []
        try:
            if plan != "finished" and earlier:
                if RESULTS_NAME in earlier:
                    self._remove_replaced()
                self.replaced.mkdir(exist_ok=True)
                # The checkpoint of an attempt that was given up does not displace a finished run's.
                for name in [name for name in earlier if not (self.replaced / name).exists()]:
                    moved.append((self.path / name).replace(self.replaced / name))
            yield
        except BaseException as error:
            saved = plan == "resume" or bool(self._output and self._output.written)
            if saved and not isinstance(error, Interrupted):
                error.add_note(self.how_to_resume())
            with suppress(OSError):
                for path in () if saved else reversed(moved):
                    if not (self.path / path.name).exists():
                        path.replace(self.path / path.name)
                self.replaced.rmdir()
            raise
        self._remove_replaced()

    def _remove_replaced(self) -> None:
        with suppress(OSError):
            for name in _run_files(self.replaced):
                (self.replaced / name).unlink()
            self.replaced.rmdir()


def _run_files(folder: Path) -> list[str]:
    return [name for name in RUN_FILES if (folder / name).exists()]


@contextmanager
def _refusal_shared(exchange: Exchange) -> Iterator[None]:
    """If any rank is refused, all end with its message, and none is left waiting."""
    refusal = None
    try:
        yield
    except InputError as error:
        refusal = error
    text = str(refusal or "").encode(errors="replace")
    lengths = exchange([len(text)])[:, 0]
    if lengths.any():
        texts = exchange(list(text.ljust(lengths.max())))
        raise refusal or InputError(bytes(texts[lengths.argmax()].tolist()).decode())
