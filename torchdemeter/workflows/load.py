"""A finished fit: its results, its module, and copies of it."""

import shutil
from collections.abc import Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from torchdemeter.analysis.verdicts.findings import Verdict
from torchdemeter.analysis.verdicts.fits import judge_fit
from torchdemeter.errors import InputError
from torchdemeter.io.outputs import Output
from torchdemeter.io.records import some
from torchdemeter.results.locations import RESULTS_NAME, RUN_FILES
from torchdemeter.results.reader import Results

if TYPE_CHECKING:
    import torch

    from torchdemeter.models.demeter.module import Demeter2


class Run(Results):
    """What `fit` and `load` return. Only `model` and `predict` import torch."""

    def __init__(self, path: str | PathLike[str], device: "str | torch.device" = "cpu") -> None:
        super().__init__(path)
        self.device = device
        self.scratch: TemporaryDirectory[str] | None = None  # holds a fit that was given no folder

    @cached_property
    def verdict(self) -> Verdict:
        """Whether the screens worked: the report's findings, as data."""
        return judge_fit(self)

    @cached_property
    def model(self) -> "Demeter2":
        """The `torch.nn.Module`, in fold-change units, with the effects that are reported."""
        from torchdemeter.models.demeter.rebuilding import rebuild_module
        from torchdemeter.workflows.fit.resources import choose_device

        return rebuild_module(self, choose_device(self.device))

    def predict(self, lines: Sequence[str] | None = None, *, batch: str | None = None) -> pd.DataFrame:
        """Return predicted fold changes, cell lines by hairpins, for one batch or averaged over a line's batches.

        A hairpin that is in none of those batches is NaN. A blank effect counts as that gene's or seed's mean.
        """
        import torch

        batches, screened = self.labels("batches"), ~np.isnan(self.array("screens/scale"))
        if batch is not None:
            if batch not in batches:
                raise InputError(f"{self.path} has no batch {batch!r}. It has {some(batches)}.")
            screened &= (batches == batch)[:, None]
        rows = np.flatnonzero(screened.any(0)) if lines is None else self.line_indices(lines)
        total, count = np.zeros((2, len(rows), len(self.labels("hairpins"))), np.float32)
        for index, members in enumerate(screened[:, rows]):
            if members.any():
                place = np.ix_(members, self.model.design(index).hairpins.cpu().numpy())
                with torch.no_grad():
                    total[place] += self.model(rows[members].tolist(), index).cpu().numpy()
                count[place] += 1
        count[count == 0] = np.nan
        return pd.DataFrame(total / count, self.labels("lines")[rows], self.labels("hairpins"), copy=False)

    def save(self, out: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Copy the run to the folder `out`. Another run there is replaced only with `overwrite`."""
        folder = Path(out)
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


def load(run: str | PathLike[str], *, device: "str | torch.device" = "cpu") -> Run:
    """Open a finished run, from its folder or its `results.h5`. Its `model` is built on `device` when first used."""
    return Run(run, device)
