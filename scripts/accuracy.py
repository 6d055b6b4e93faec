"""The accuracy of `fit`, as Markdown tables.

python -m scripts.accuracy simulated [SHAPE...]
python -m scripts.accuracy calls FOLDER [--draws 10]
python -m scripts.accuracy layouts FOLDER [--draws 10]
python -m scripts.accuracy ranking FOLDER --essentials FILE
python -m scripts.accuracy parts FOLDER --essentials FILE

FOLDER holds a real screen: lfc_1.csv (and any further lfc_*.csv), targets.csv, and the known essential and
non-essential genes in positive.csv and negative.csv. FILE lists essential genes that another method found, such as
DepMap's CRISPR common essentials. No fit of a real screen is given any of these lists.
"""

import argparse
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd

import torchdemeter as td
from torchdemeter.analysis.baselines import baselines
from torchdemeter.io.records import Record
from torchdemeter.library.control_lists import POSITIVE_CONTROLS, match_controls, read_gene_list
from torchdemeter.library.gene_index import GeneIndex
from torchdemeter.library.gene_labels import gene_ids
from torchdemeter.models.demeter.presets import Switch
from torchdemeter.results.filters import MIN_HAIRPINS, hairpin_counts
from torchdemeter.stats.separation import auc
from torchdemeter.workflows.simulate import Simulation

SHAPES = ("medium", "focused", "few", "single")
SIZES = (50, 100, 200, 400)  # genes in a cut library
ESSENTIAL_SHARE = 0.1
LAYOUT_LINES, POOLS = (3, 8, 30), 5
HIT, FDR, TOP = -0.5, 0.1, 200

Row = dict[str, object]


class RealScreen:
    """A folder's screens, and which of their genes are known. Genes are indices into the library."""

    def __init__(self, folder: Path, essentials: Path | None = None) -> None:
        self.essentials = essentials
        self.screens = td.read_screens(sorted(folder.glob("lfc_*.csv")), targets=folder / "targets.csv")
        self.library = self.screens.library
        self.controls = match_controls(folder / "positive.csv", folder / "negative.csv", self.library, Record())

    def cut(self, genes: np.ndarray) -> td.Screens:
        """The screens as if the library had held only these genes."""
        frames, targets = self.tables(genes)
        return td.read_screens(frames, targets=targets)

    def tables(self, genes: np.ndarray) -> tuple[list[pd.DataFrame], pd.DataFrame]:
        """Each batch's fold changes, and the targets, of these genes' hairpins."""
        library = self.library
        hairpins, targeted = library.targets[np.isin(library.targets[:, 1], genes)].T
        targets = pd.DataFrame({"reagent": library.hairpins[hairpins], "sequence": library.sequences[hairpins]})
        targets["gene"] = library.genes[targeted]
        return [frame[frame.index.isin(targets["reagent"])] for frame in self._frames], targets

    def top_count(self, effects: pd.DataFrame) -> int:
        """Essentials among the most depleted genes that have enough hairpins, by their mean over lines."""
        means = self._means(effects)[hairpin_counts(self.library) >= MIN_HAIRPINS]
        return int(means.nsmallest(TOP).index.isin(self._essential).sum())

    def control_auc(self, effects: pd.DataFrame) -> float:
        means = self._means(effects)
        return auc(means[self.controls.positive].dropna(), means[self.controls.negative].dropna())

    def _means(self, effects: pd.DataFrame) -> pd.Series:
        return effects.mean().reindex(self.library.genes).reset_index(drop=True)

    @cached_property
    def _essential(self) -> list[int]:
        listed = read_gene_list(self.essentials, POSITIVE_CONTROLS)
        index = GeneIndex(self.library.genes, self.library.symbols)
        return [
            gene for names in zip(*map(gene_ids, listed.columns.values()), strict=True) for gene in index.find(*names)
        ]

    @cached_property
    def _frames(self) -> list[pd.DataFrame]:
        hairpins, lines = self.library.hairpins, self.screens.lines
        return [
            pd.DataFrame(batch.values[np.arange(len(batch.lines))].T, hairpins[batch.hairpins], lines[batch.lines])
            for batch in self.screens.batches
        ]


def plain_average(screens: td.Screens) -> pd.DataFrame:
    """Cell lines by genes: the mean of the hairpins' z-scores, as `evaluate` has it."""
    average = baselines(screens, np.arange(len(screens.lines)))["gene_average"]
    return pd.DataFrame(average.values.T, screens.lines, screens.library.genes)


def fit_without(parts: Collection[str], screens: td.Screens, **controls: list[str]) -> td.Run:
    return td.fit(screens, model=td.Demeter2.from_screens(screens, without=parts), **controls)


def paired(*frames: pd.DataFrame) -> np.ndarray:
    """[frames, values]: the values that every frame has."""
    values = np.stack([frame.reindex_like(frames[0]).to_numpy(float).ravel() for frame in frames])
    return values[:, np.isfinite(values).all(axis=0)]


def error_share(effects: pd.DataFrame, average: pd.DataFrame, truth: Simulation) -> float:
    """Squared error as a share of the plain average's, each after the straight line that best fits the truth."""
    ours, plain = 1 - np.corrcoef(paired(truth.gene_effect, effects, average))[0, 1:] ** 2
    return ours / plain


def on_control_scale(truth: Simulation) -> pd.DataFrame:
    means = truth.gene_effect.mean()
    zero = means[truth.negative].median()
    return (truth.gene_effect - zero) / (zero - means[truth.positive].median())


def percent(flags: np.ndarray) -> str:
    return f"{flags.mean():.1%}" if len(flags) else "-"


def simulated(shapes: Sequence[str], seed: int) -> Iterator[Row]:
    """Simulated screens against their truth. A hit is an estimate below -0.5, and a dependency a true effect there."""
    for shape in shapes:
        truth = td.simulate(shape, seed=seed)
        screens = td.read_screens(truth.fold_changes, targets=truth.targets)
        with td.fit(screens, positive=truth.positive, negative=truth.negative) as run:
            share = error_share(run.gene_effect, plain_average(screens), truth)
            effect, sd, fdr, true = paired(
                run.gene_effect, run.gene_effect_sd, run.dependency_fdr, on_control_scale(truth)
            )
        covered, called = np.abs(effect - true) < 1.96 * sd, fdr <= FDR
        yield {
            "Shape": f"`{shape}`",
            "Error share": f"{share:.3f}",
            "Covered": percent(covered),
            "Hits covered": percent(covered[effect < HIT]),
            "False calls": percent(true[called] >= HIT),
            "Found": percent(called[true < HIT]),
        }


def calls(folder: Path, draws: int, seed: int) -> Iterator[Row]:
    """Calls in small libraries cut from a real screen: nine tenths non-essential genes, or nothing else."""
    real, rng = RealScreen(folder), np.random.default_rng(seed)
    positive, negative = real.controls.positive, real.controls.negative

    def called(essential: int, neutral: int) -> np.ndarray:
        """[2, genes x lines]: whether each is called, and whether it is essential."""
        chosen = rng.choice(positive, essential, replace=False)
        with td.fit(real.cut(np.r_[chosen, rng.choice(negative, neutral, replace=False)])) as run:
            fdr = run.dependency_fdr
        return np.stack(np.broadcast_arrays(fdr <= FDR, fdr.columns.isin(real.library.genes[chosen]))).reshape(2, -1)

    for size in SIZES:
        count = round(ESSENTIAL_SHARE * size)
        if count > len(positive) or size > len(negative):
            raise td.InputError(f"{folder}: {size} genes need {count} positive and {size} negative controls.")
        hit, essential = np.hstack([called(count, size - count) for _ in range(draws)])
        empty = np.mean([called(0, size)[0].sum() for _ in range(draws)]) / len(real.screens.lines)
        yield {
            "Genes": size,
            "False calls": percent(~essential[hit]),
            "Found": percent(hit[essential]),
            "Calls without essentials": f"{empty:.2f}",
        }


def layouts(folder: Path, draws: int, seed: int) -> Iterator[Row]:
    """Calls when a real screen's control genes are rescreened, with simulated noise, in random pools and batches."""
    real, rng = RealScreen(folder), np.random.default_rng(seed)
    values, targets = real.tables(np.r_[real.controls.positive, real.controls.negative])
    values, essential = values[0].iloc[:, 0].dropna(), real.library.genes[real.controls.positive]

    def screen(rows: np.ndarray) -> pd.Series:
        return values[rows] * rng.uniform(0.8, 1.2) + rng.normal(rng.normal(0, 0.3), 0.4 * values.std(), rows.sum())

    for lines in LAYOUT_LINES:
        fits = []
        for _ in range(draws):
            pool, batches = rng.integers(POOLS, size=len(values)), []
            for _ in range(rng.integers(2, 6)):
                rows = np.isin(pool, rng.choice(POOLS, rng.integers(1, POOLS)))
                names = {f"line{line}" for line in rng.choice(lines, rng.choice([1, 2, 3, lines, 3 * lines]))}
                batches.append(pd.DataFrame({name: screen(rows) for name in sorted(names)}))
            with td.fit(td.read_screens(batches, targets=targets)) as run:
                fdr, epochs = run.dependency_fdr, run.record["training"]["epochs"]
            hit, true = (fdr <= FDR).to_numpy(), fdr.columns.isin(essential)
            fits.append((hit[:, ~true].sum(), hit[:, true].sum(), fdr.loc[:, true].count().sum(), epochs))
        false, found, possible, epochs = np.array(fits).T
        yield {
            "Lines, at most": lines,
            "False calls": f"{false.sum() / (false + found).sum():.1%}",
            "In the worst layout": f"{(false / (false + found).clip(1)).max():.1%}",
            "Found": f"{found.sum() / possible.sum():.1%}",
            "Most epochs": epochs.max(),
        }


def ranking(folder: Path, essentials: Path, seed: int) -> Iterator[Row]:
    """How well each method ranks a real screen's genes."""
    real = RealScreen(folder, essentials)
    methods = {"plain average": plain_average(real.screens)}
    for preset in ("default", "paper"):
        with td.fit(real.screens, preset=preset, seed=seed) as run:
            methods[f"`--preset {preset}`"] = run.gene_effect
    for name, effects in methods.items():
        yield {
            "Method": name,
            f"Essentials in the top {TOP}": real.top_count(effects),
            "Controls' AUC": f"{real.control_auc(effects):.3f}",
        }


def parts(folder: Path, essentials: Path, seed: int) -> Iterator[Row]:
    """What each part of the default model is worth, on a simulation and on a real screen."""
    real, truth = RealScreen(folder, essentials), td.simulate("medium", seed=seed)
    screens = td.read_screens(truth.fold_changes, targets=truth.targets)
    average = plain_average(screens)
    for part in ("", *get_args(Switch)):
        without = {part} - {""}
        with fit_without(without, screens, positive=truth.positive, negative=truth.negative) as run:
            share = error_share(run.gene_effect, average, truth)
        with fit_without(without, real.screens) as run:
            count = real.top_count(run.gene_effect)
        yield {
            "Without": f"`{part}`" if part else "nothing",
            "Error share, `medium`": f"{share:.3f}",
            f"Essentials in the top {TOP}": count,
        }


def print_table(rows: Iterable[Row]) -> None:
    """Each row is printed as soon as it is known."""
    for number, row in enumerate(rows):
        if not number:
            print(f"| {' | '.join(row)} |\n|---|{'--:|' * (len(row) - 1)}")
        print(f"| {' | '.join(map(str, row.values()))} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    for table in (simulated, calls, layouts, ranking, parts):
        command = commands.add_parser(table.__name__, help=table.__doc__, description=table.__doc__)
        command.set_defaults(table=table)
        command.add_argument("--seed", type=int, default=0, help="of simulations, cuts and minibatches")
        if table is simulated:
            command.add_argument("shapes", nargs="*", default=SHAPES, metavar="SHAPE")
            continue
        command.add_argument("folder", type=Path)
        if table in (calls, layouts):
            command.add_argument("--draws", type=int, default=10, help="libraries of each size and kind")
        else:
            command.add_argument("--essentials", type=Path, required=True, metavar="FILE")
    given = vars(parser.parse_args())
    try:
        print_table(given.pop("table")(**given))
    except td.InputError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
