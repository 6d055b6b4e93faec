"""A finished fit: its results, its module, and copies of it."""

import copy
import shutil
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Literal, Self, overload

import pandas as pd

from torchdemeter.analysis.verdicts.findings import Verdict
from torchdemeter.analysis.verdicts.fits import judge_fit
from torchdemeter.assays.screens.batches import Screens
from torchdemeter.errors import InputError
from torchdemeter.io.outputs import Output
from torchdemeter.io.records import Record
from torchdemeter.io.tables import Source
from torchdemeter.library.control_lists import GeneList
from torchdemeter.models.demeter.presets import Settings
from torchdemeter.results.locations import RESULTS_NAME, RUN_FILES
from torchdemeter.results.reader import Results

if TYPE_CHECKING:
    import torch

    from torchdemeter.models.demeter.module import Demeter2

    Model = type[Demeter2] | Demeter2 | None


class Run(Results):
    """What `fit` and `load` return. Only `model` and `predict` import torch."""

    def __init__(self, path: str | PathLike[str], device: "str | torch.device" = "cpu", model: "Model" = None) -> None:
        super().__init__(path)
        self.device, self._kind = device, model
        self._as_built: str | None = None  # the digest of `model`, to tell whether it has been trained since
        self.scratch: TemporaryDirectory[str] | None = None  # holds a fit that was given no folder

    @classmethod
    def written(
        cls, write: Callable[[Path], None], out: str | PathLike[str] | None, model: "Demeter2 | None" = None
    ) -> Self:
        """Open what `write` leaves in `out`, or in a folder that lasts as long as the run. `model` takes its values."""
        scratch = TemporaryDirectory(prefix="torchdemeter-", ignore_cleanup_errors=True) if out is None else None
        folder = Path(scratch.name if scratch else out or "")
        write(folder)
        run = cls(folder) if model is None else cls(folder, model.in_batch.device, model)
        run.scratch = scratch
        if model is not None:
            _ = run.model
        return run

    @classmethod
    def from_module(
        cls,
        module: "Demeter2",
        screens: Screens,
        *,
        positive: GeneList | None = None,
        negative: GeneList | None = None,
        threshold: float = Settings.threshold,
        out: str | PathLike[str] | None = None,
        overwrite: bool = False,
    ) -> Self:
        """Make results and a report of a module that your own loop has trained. The module is left as it is.

        Args:
            module: Its shared terms are reported as they are, and each line's deviations are solved for from them.
            screens: Those that the module was made from.
            positive: Essential genes, whose median effect becomes -1.
            negative: Non-essential genes, whose median effect becomes 0.
            threshold: The effect below which a gene is a dependency.
            out: The run's folder. Without it, the results last as long as the run does, or until its `save`.
            overwrite: Replace another run in `out`.
        """
        from torchdemeter.assays.screens.reading import read_controls
        from torchdemeter.workflows.fit.modules import require_same_axes
        from torchdemeter.workflows.fit.own_loop import write_module_run

        require_same_axes(module, screens)
        controls, about_controls = read_controls(positive, negative, screens)
        record = Record.joined(screens.record, about_controls)
        settings = Settings(preset=module.preset.name, threshold=threshold)
        write = partial(
            write_module_run, module=module, screens=screens, controls=controls, settings=settings, record=record,
            overwrite=overwrite, inputs=[positive, negative],
        )  # fmt: skip
        return cls.written(write, out, copy.deepcopy(module))

    @cached_property
    def verdict(self) -> Verdict:
        """Whether the screens worked: the report's findings, as data."""
        return judge_fit(self)

    @cached_property
    def model(self) -> "Demeter2":
        """The `torch.nn.Module`, in fold-change units and evaluation mode, with the effects that are reported."""
        from torchdemeter.workflows.fit.modules import rebuild_module, state_digest
        from torchdemeter.workflows.fit.resources import choose_device

        module = rebuild_module(self, self._kind, choose_device(self.device))
        self._as_built = state_digest(module)
        return module

    @overload
    def predict(
        self,
        lines: Sequence[str] | None = None,
        *,
        batch: str | None = None,
        hairpins: Source | None = None,
        return_sd: Literal[False] = False,
    ) -> pd.DataFrame: ...

    @overload
    def predict(
        self,
        lines: Sequence[str] | None = None,
        *,
        batch: str | None = None,
        hairpins: Source | None = None,
        return_sd: Literal[True],
    ) -> tuple[pd.DataFrame, pd.DataFrame]: ...

    def predict(
        self,
        lines: Sequence[str] | None = None,
        *,
        batch: str | None = None,
        hairpins: Source | None = None,
        return_sd: bool = False,
    ) -> pd.DataFrame | tuple[pd.DataFrame, pd.DataFrame]:
        """Predict log2 fold changes, cell lines by hairpins. A blank effect counts as that gene's or seed's mean.

        Args:
            lines: Cell lines of the run; by default, all.
            batch: Predict this batch's screens. By default, the average over each line's batches.
            hairpins: A targets table, whose hairpins need never have been screened. By default, the run's own, with
                NaN where a line's batches lack them.
            return_sd: Also return the SD of a new measurement about each prediction.

        Returns:
            A DataFrame of means, or with `return_sd` that and one of SDs.
        """
        from torchdemeter.workflows.predict import Predictor

        found = Predictor(self, self.model, hairpins)(lines, batch, sd=return_sd)
        return (found[0], found[1]) if return_sd else found[0]

    def save(self, out: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Copy the run to the folder `out`. Another run there is replaced only with `overwrite`.

        If `model` has been trained further, `out` gets the results of that, as `from_module` makes them.
        """
        folder = Path(out)
        if "model" in vars(self):
            from torchdemeter.workflows.fit.modules import state_digest
            from torchdemeter.workflows.fit.own_loop import write_retrained_run

            if state_digest(self.model) != self._as_built:
                write_retrained_run(folder, self.model, self, overwrite=overwrite)
                return
        if (folder / RESULTS_NAME).resolve() == self.path.resolve():
            return
        with Results(self.path) as now:
            if now.record != self.record:
                raise InputError(f"{self.path} has been replaced by another run since it was loaded.")
        sources = {name: self.path.with_name(name) for name in RUN_FILES if self.path.name == RESULTS_NAME}
        copied = {name: path for name, path in sources.items() if path.exists()} | {RESULTS_NAME: self.path}
        with Output(folder, RUN_FILES, overwrite=overwrite).writing() as staging:
            for name, path in copied.items():
                shutil.copyfile(path, staging / name)


def load(run: str | PathLike[str], *, device: "str | torch.device" = "cpu", model: "Model" = None) -> Run:
    """Open a finished run, from its folder or its `results.h5`.

    Args:
        run: The folder or the file.
        device: Where its `model` is built, when that is first used.
        model: The subclass of `Demeter2` that it was fitted with, or a module of that class to fill. Only `model` and
            `predict` need it.
    """
    return Run(run, device, model)
