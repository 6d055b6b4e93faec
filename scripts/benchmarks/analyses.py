"""`evaluate`, `codependency` and `biomarkers`. The large size is 17,000 genes, 712 lines and 50,000 features."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import torchdemeter as td
from scripts.benchmarks.cases import Case, Size
from torchdemeter.io.csv_output import write_csv
from torchdemeter.io.records import Record
from torchdemeter.library.control_lists import match_controls
from torchdemeter.results.datasets import MATRICES, TERMS
from torchdemeter.results.scaling import Scale
from torchdemeter.results.store import write_results
from torchdemeter.workflows.simulate import Simulation

SIZES = {"small": ("medium", 1_000, 40, 600), "large": ("achilles", 17_000, 712, 10_000)}
FEATURES = {"expression": 2, "copy_number": 2, "damaging": 1}  # multiples of a size's last number


def cases(folder: Path, size: Size) -> Iterator[Case]:
    gene = _write_inputs(folder, *SIZES[size])
    jobs = {
        "partners of one gene": ("codependency", "run", {"genes": gene}),
        "partners of one gene, from a CSV": ("codependency", "scores.csv", {"genes": gene}),
        "network of one gene": ("codependency", "run", {"genes": gene, "network": True}),
        "partners of all genes": ("codependency", "run", {}),
        "partners of all genes, within lineages": (
            "codependency",
            "run",
            {"cell_lines": "models.csv", "adjust": "lineage"},
        ),
        "biomarkers": ("biomarkers", "run", {kind: f"{kind}.csv" for kind in FEATURES} | {"cell_lines": "models.csv"}),
        "two groups of lines": ("biomarkers", "run", {"groups": "groups.csv", "case": "a"}),
        "evaluate against other scores": ("evaluate", "run", {"against": "scores.csv"}),
        "evaluate with baselines": ("evaluate", "run", {"screens": "screens.h5"}),
    }
    for name, (command, scores, options) in jobs.items():
        options |= {"out": "out", "overwrite": True}
        flags = (f"--{key.replace('_', '-')}" + f" {value}" * (value is not True) for key, value in options.items())
        yield Case(name, f"{command} {scores} {' '.join(flags)}", f"td.{command}({scores!r}, **{options!r})")


def _write_inputs(folder: Path, shape: str, genes: int, lines: int, features: int) -> str:
    """Returns a gene's id. Blanks in the scores and copy numbers are scattered, which is the slowest case."""
    rng = np.random.default_rng(0)
    made = td.simulate(shape, genes=genes, lines=lines)
    screens = td.pack(made.fold_changes, targets=made.targets, out=folder / "screens.h5")
    library = screens.library
    truth = made.gene_effect.reindex(screens.lines, columns=library.genes).to_numpy(np.float32)
    sd = rng.uniform(0.1, 0.4, truth.shape).astype(np.float32)
    effect = np.where(rng.random(truth.shape) < 0.05, np.nan, truth + sd * rng.standard_normal(truth.shape, "f4"))
    _write_run(folder / "run", screens, made, effect, sd)
    write_csv(folder / "scores.csv", pd.DataFrame(effect.T.round(4), library.genes, screens.lines).rename_axis("gene"))
    models = pd.Index([f"ACH-{number:06}" for number in range(lines)], name="ModelID")
    write_csv(
        folder / "models.csv",
        pd.DataFrame({"CCLEName": screens.lines, "lineage": np.arange(lines) % (lines // 25 + 1)}, models),
    )
    groups = pd.DataFrame({"cell_line": screens.lines, "group": np.resize(["a", "b", "c"], lines)})
    write_csv(folder / "groups.csv", groups, index=False)
    for kind, multiple in FEATURES.items():
        values = rng.gamma(2, 1, (lines, features * multiple))
        if kind == "damaging":
            values = 1.0 * (values > 4.5)
        elif kind == "copy_number":
            values[rng.random(values.shape) < 0.01] = np.nan
        labels = [f"GENE{number:0{len(str(genes))}} ({number})" for number in range(1, values.shape[1] + 1)]
        write_csv(folder / f"{kind}.csv", pd.DataFrame(values, models, labels))
    return library.genes[0]


def _write_run(folder: Path, screens: td.Screens, made: Simulation, effect: np.ndarray, sd: np.ndarray) -> None:
    """A run with these effects, without the wait for a fit. The terms that no analysis reads are 1."""
    library = screens.library
    sizes = {axis: len(getattr(library, axis)) for axis in ("genes", "seeds", "hairpins")}
    sizes |= {"lines": len(screens.lines), "batches": len(screens.batches)}
    terms, block = (
        {known.path: np.ones([sizes[axis] for axis in known.axes], np.float32) for known in part if known.required}
        for part in (TERMS, [matrix for matrix in MATRICES if matrix.path != "dependency_fdr"])
    )
    for scale, batch in zip(terms["screens/scale"], screens.batches, strict=True):
        scale[np.delete(np.arange(len(scale)), batch.lines)] = np.nan
    block |= {"gene_effect": effect, "unshrunk_effect": effect, "gene_effect_sd": sd, "unshrunk_se": sd}
    write_results(
        folder / "results.h5",
        screens=screens, controls=match_controls(made.positive, made.negative, library, Record()), terms=terms,
        scale=Scale(), blocks=[block], record={"settings": {"threshold": -0.5}},
    )  # fmt: skip
