"""A fit that reads and writes the files of the original DEMETER2, with its held-out measures."""

import json
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from torchdemeter.assays.screens.batches import Screens
from torchdemeter.assays.screens.reading import read_controls, read_screens
from torchdemeter.assays.screens.subsets import hold_out, subset
from torchdemeter.errors import InputError
from torchdemeter.io.outputs import Output
from torchdemeter.io.schemas import Column, TableFormat
from torchdemeter.io.tables import read_table
from torchdemeter.library.seeds import KindOrNone
from torchdemeter.results.exports import demeter2
from torchdemeter.results.locations import RESULTS_NAME
from torchdemeter.stats.separation import ssmd
from torchdemeter.stats.spread import ExplainedVariance
from torchdemeter.workflows.fit.command import fit
from torchdemeter.workflows.load import Run

DATA_FILES = TableFormat(
    "fit-demeter2-data-files",
    "The file that fit_demeter2 takes as --data_files: a row per batch.",
    (Column("data_file_paths", "text", "A matrix of fold changes, from the working folder or this file's."),),
    headerless=("data_file_paths",),
)
RUN_NAME, INFO_NAME = "torchdemeter", "other_info.json"
LINES_AT_ONCE = 32


def fit_as_original(
    *,
    model_dir: str | PathLike[str],
    data_files: str | PathLike[str],
    sh_targets: str | PathLike[str],
    pos_cons: str | PathLike[str] | None = None,
    neg_cons: str | PathLike[str] | None = None,
    sequences: KindOrNone | None = None,
    max_genes: int | None = None,
    max_lines: int | None = None,
    xv_frac: float = 0.0,
    gene_xv_frac: float = 0.0,
    save_perf_only: bool = False,
    seed: int = 0,
    overwrite: bool = False,
    **options: Any,
) -> Run:
    """Write the original's files into `model_dir`, and the run itself into a folder there. `options` go to `fit`."""
    folder = Path(model_dir)
    # Beside a run, the files are that run's, and `fit` refuses to replace it with another.
    replaces = overwrite or (folder / RUN_NAME / RESULTS_NAME).exists()
    output = Output(folder, [INFO_NAME, *demeter2.FILES], overwrite=replaces)
    if not 0 <= gene_xv_frac < 1:
        raise InputError(f"--gene_xv_frac is {gene_xv_frac}. It must be at least 0 and under 1.")
    if seed < 0:
        raise InputError(f"--random_seed is {seed}. It must be 0 or more.")
    rng = np.random.default_rng(seed)
    screens = read_screens(_listed(Path(data_files)), targets=sh_targets, sequences=sequences)
    if max_genes is not None or max_lines is not None:
        genes, lines = _at_most(screens.library.genes, max_genes, rng), _at_most(screens.lines, max_lines, rng)
        screens = subset(screens, genes=genes, lines=lines)
    training = hold_out(screens, xv_frac, seed=seed)[0] if xv_frac else screens
    controls, _ = read_controls(pos_cons, neg_cons, screens)
    lists: Any = pos_cons, neg_cons
    kept = held = None
    if controls and len(controls.positive):
        both = [rng.permutation(screens.library.genes[genes]) for genes in (controls.positive, controls.negative)]
        held, kept = zip(*(np.split(genes, [int(gene_xv_frac * len(genes))]) for genes in both), strict=True)
        lists = kept if gene_xv_frac else lists
    options |= {"positive": lists[0], "negative": lists[1], "seed": seed}

    run = fit(screens, out=folder / RUN_NAME, overwrite=overwrite, **options)
    trained = fit(training, **options) if xv_frac else run
    validation = {
        "r2": _explained(trained, screens, training),
        "ssmd": {part: _separation(trained, genes) for part, genes in (("train", kept), ("test", held))},
    }
    with output.writing(keep=() if overwrite else demeter2.FILES) as staging:
        if not save_perf_only:
            demeter2.write(run, staging)
        (staging / INFO_NAME).write_text(json.dumps(demeter2.other_info(run.record | {"validation": validation})))
    return run


def _listed(path: Path) -> list[Path]:
    names = [Path(name) for name in read_table(path, DATA_FILES).columns["data_file_paths"]]
    return [name if name.exists() or not (path.parent / name).exists() else path.parent / name for name in names]


def _at_most(labels: np.ndarray, most: int | None, rng: np.random.Generator) -> np.ndarray | None:
    if most is not None and most < 1:
        raise InputError(f"--max_genes and --max_CLs must be 1 or more, not {most}.")
    return None if most is None or most >= len(labels) else rng.choice(labels, most, replace=False)


def _explained(run: Run, screens: Screens, training: Screens) -> dict[str, float | None]:
    """The share of the variance of the fold changes that the run predicts, in the training and held-out values."""
    shares = {"train": ExplainedVariance(), "test": ExplainedVariance()}
    for batch, seen in zip(screens.batches, training.batches, strict=True):
        for rows in np.array_split(np.arange(len(batch.lines)), -(-len(batch.lines) // LINES_AT_ONCE)):
            predicted = run.predict(screens.lines[batch.lines[rows]], batch=batch.name).to_numpy()[:, batch.hairpins]
            values, used = batch.values[rows], ~np.isnan(seen.values[rows])
            for part, chosen in ("train", used), ("test", ~used & ~np.isnan(values)):
                shares[part].add(values[chosen], predicted[chosen])
    return {part: share.value for part, share in shares.items()}


def _separation(run: Run, controls: Any) -> float | None:
    """The SSMD of the negative controls' average effects over the positive ones', if there are enough of both."""
    if not controls:
        return None
    positive, negative = (run.genes.loc[genes, "average_effect"] for genes in controls)
    found = ssmd(negative, positive)
    return float(found) if np.isfinite(found) else None
