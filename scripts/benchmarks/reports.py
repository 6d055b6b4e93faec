"""Reports and their figures."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import torchdemeter as td
from scripts.benchmarks.cases import Case, Size
from scripts.count_simulation import draw_counts


def cases(folder: Path, size: Size) -> Iterator[Case]:
    rng = np.random.default_rng(0)
    shape, reagents, plates = ("achilles", 100_000, 60) if size == "large" else ("tiny", 2_000, 2)
    made = td.simulate(shape)
    controls = {"positive": made.positive, "negative": made.negative}
    # A report's cost does not depend on how far the fit has got.
    td.fit(
        td.read_screens(made.fold_changes, targets=made.targets), **controls, max_epochs=3, out=folder / "run"
    ).close()

    gene = np.arange(reagents) // 5
    counts = draw_counts(pd.Series(-2 * rng.random(reagents) * (gene % 10 == 0)), replicates=2)
    counts = counts.assign(reagent=[f"sh{i}" for i in counts.index], gene=[f"G{i}" for i in gene])
    td.contrast(counts, case="case_1,case_2", control="control_1,control_2", out=folder / "contrast")

    names = [f"{row}{column}" for row in "ABCDEFGHIJKLMNOP" for column in range(1, 25)]
    wells = pd.MultiIndex.from_product([range(6), range(plates), names], names=["sample", "plate", "well"]).to_frame()
    wells["reagent"] = "si" + wells["plate"].astype(str) + wells["well"]
    wells["value"] = rng.lognormal(9, 0.2, len(wells))
    design = pd.DataFrame({"sample": range(6), "treatment": ["untreated", "treated"] * 3})
    td.plates(wells.reset_index(drop=True), design, out=folder / "plates")

    for name, about, loading, figure in (
        ("run", f"{shape} fit", "load", "control_separation"),
        ("contrast", f"contrast of {reagents:,} reagents", "load_contrast", "volcano"),
        ("plates", f"{6 * plates} plates of 384 wells", "load_plates", "plate_maps"),
    ):
        yield Case(
            f"report: {about}",
            f"report {name} --out a.html --overwrite",
            f"td.report('{name}', out='b.html', overwrite=True)",
        )
        yield Case(f"figures.{figure}: {about}", python=f"td.figures.{figure}(td.{loading}('{name}'))")
