"""A first fit, of simulated screens."""

import logging
from os import PathLike
from pathlib import Path

from torchdemeter.assays.screens.reading import read_screens
from torchdemeter.workflows.fit.command import fit
from torchdemeter.workflows.load import Run
from torchdemeter.workflows.options import command
from torchdemeter.workflows.simulate import simulate

INPUTS_NAME = "inputs"


@command
def demo(out: str | PathLike[str] = "torchdemeter-demo", *, overwrite: bool = False) -> Run:
    """Simulate a screen, fit it, and show the top dependencies.

    Args:
        out: The run's folder. The input files and their truth go under inputs/ there.
        overwrite: Replace what is already there.
    """
    truth, inputs = simulate("demo"), Path(out) / INPUTS_NAME
    screens = read_screens(truth.fold_changes, targets=truth.targets)
    run = fit(screens, positive=truth.positive, negative=truth.negative, out=out, overwrite=overwrite)
    if overwrite or not inputs.exists():
        simulate("demo", out=inputs, overwrite=overwrite)
    agreement = run.gene_effect.stack().corr(truth.gene_effect.stack())
    logging.getLogger("torchdemeter").info(
        "The effects correlate with the simulated truth at r = %.2f. The input files are in %s.", agreement, inputs
    )
    return run
