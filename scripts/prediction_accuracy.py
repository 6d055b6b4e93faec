"""How well a fit predicts what it did not see, as the Markdown table of docs/results.md.

python -m scripts.prediction_accuracy [--values FOLDER] [--hairpins FOLDER]

A FOLDER holds real screens: lfc_1.csv, any further lfc_*.csv, and targets.csv. A simulated library is always measured.
"""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import torchdemeter as td
from scripts.accuracy import Row, paired, percent, print_table

HELD_OUT, SPLITS = 0.1, 3

Batches = dict[str, pd.DataFrame]  # hairpins by cell lines
Split = Callable[[Batches, pd.DataFrame, int], Iterator[np.ndarray]]  # each batch's values, means and SDs


def read_folder(folder: Path) -> tuple[Batches, pd.DataFrame]:
    batches = {path.stem: pd.read_csv(path, index_col=0) for path in sorted(folder.glob("lfc_*.csv"))}
    return batches, pd.read_csv(folder / "targets.csv", dtype=str)


def unseen_values(batches: Batches, targets: pd.DataFrame, seed: int) -> Iterator[np.ndarray]:
    train, test = td.hold_out(td.read_screens(batches, targets=targets), HELD_OUT, seed=seed)
    with td.fit(train) as run:
        for batch in batches:
            yield paired(test.fold_changes(batch), *run.predict(batch=batch, return_sd=True))


def unseen_hairpins(batches: Batches, targets: pd.DataFrame, seed: int) -> Iterator[np.ndarray]:
    hairpins = pd.concat(batches.values()).index.unique()
    unseen = hairpins[np.random.default_rng(seed).random(len(hairpins)) < HELD_OUT]
    train = {batch: values.drop(unseen, errors="ignore") for batch, values in batches.items()}
    with td.fit(td.read_screens(train, targets=targets)) as run:
        for batch, values in batches.items():
            yield paired(values.reindex(unseen).T, *run.predict(batch=batch, hairpins=targets, return_sd=True))


def measure(name: str, split: Split, batches: Batches, targets: pd.DataFrame) -> Row:
    """R² is against one mean of all held-out values. Both figures are pooled over the splits."""
    values, mean, sd = np.hstack([part for seed in range(SPLITS) for part in split(batches, targets, seed)])
    return {
        "A tenth held out at random": name,
        "R²": f"{1 - np.mean((values - mean) ** 2) / values.var():.2f}",
        "Within 1.96 SDs": percent(np.abs(values - mean) < 1.96 * sd),
    }


def rows(values: Path | None, hairpins: Path | None) -> Iterator[Row]:
    if values:
        yield measure(f"Values of {values.name}", unseen_values, *read_folder(values))
    made = td.simulate("focused")
    yield measure("Hairpins of the simulated `focused`", unseen_hairpins, made.fold_changes, made.targets)
    if hairpins:
        yield measure(f"Hairpins of {hairpins.name}", unseen_hairpins, *read_folder(hairpins))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--values", type=Path, metavar="FOLDER", help="screens of many lines, to hold values out of")
    parser.add_argument("--hairpins", type=Path, metavar="FOLDER", help="screens to hold whole hairpins out of")
    print_table(rows(**vars(parser.parse_args())))
