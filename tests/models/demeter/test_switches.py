"""Each part of the default against the same fit without it, on screens that have what the part is for.

Were a part missing from the default, the two fits would be the same, and its test would fail.
"""

from functools import cache
from typing import get_args

import numpy as np
import pytest

import torchdemeter as td
from tests.models.demeter.small_fits import correlation, error, paired, screens_of
from torchdemeter.models.demeter.presets import Switch


def simulated(**options):
    truth = td.simulate("demo", **{"genes": 300, "lines": 40, "seed": 21} | options)
    return truth, truth.fold_changes["lfc_1"], np.random.default_rng(0)


@cache
def usual():
    truth = simulated()[0]
    return truth, lambda run: error(run.gene_effect, truth)


def rare_dependencies():
    truth = usual()[0]
    true = truth.gene_effect - truth.gene_effect.median()
    rare = true.where(true < -1).loc[:, truth.gene_kind[true.columns] == "selective"]
    return truth, lambda run: np.mean(np.subtract(*paired(rare, run.gene_effect - run.gene_effect.median())) ** 2)


def hits_outside_their_intervals():
    truth = usual()[0]

    def missed(run):
        effect, sd, true = paired(run.gene_effect, run.gene_effect_sd, truth.gene_effect)
        slope, offset = np.polyfit(effect, true, 1)
        return np.mean(((slope * effect + offset - true) / (slope * sd))[true < -1] ** 2)

    return truth, missed


def changed(change, **options):
    truth, values, rng = simulated(**options)
    values[:] = change(values.to_numpy(), rng).astype("f4")
    return truth, lambda run: error(run.gene_effect, truth)


def noisy_hairpins():
    return changed(lambda values, rng: values + rng.normal(0, 2, values.shape) * (rng.random((len(values), 1)) < 0.25))


def wild_values():
    return changed(lambda values, rng: values - 12 * (rng.random(values.shape) < 0.01))


def toxic_hairpins():
    return changed(lambda values, rng: values - 5 * (rng.random((len(values), 1)) < 0.05), lines=2)


def seeds_that_vary():
    truth, values, rng = simulated()
    library = screens_of(truth).library
    effects = rng.normal(0, 2, (len(library.seeds), 40)) * (rng.random((len(library.seeds), 1)) < 0.1)
    values.loc[library.hairpins] += (library.seed_incidence @ effects).astype("f4")
    return truth, lambda run: error(run.gene_effect, truth)


def toxic_sequences():
    truth, values, _ = simulated(lines=1)
    values -= np.float32(0.6) * values.index.str.count("G").to_numpy("f4")[:, None]
    return truth, lambda run: error(run.gene_effect, truth)


def hairpins_that_hit_another_gene():
    truth, values, _ = simulated(lines=100)
    sizes = truth.targets["Gene ID"].value_counts()
    victims = [gene for gene in sizes.index[sizes.between(3, 5)] if truth.gene_kind.get(gene) == "neutral"][:8]
    hairpins = truth.targets.groupby("Gene ID")["Barcode Sequence"].first()[victims]
    for hairpin, source in zip(hairpins, truth.positive, strict=False):
        values.loc[hairpin] += (2 * truth.gene_effect[source] * truth.screen_signal).astype("f4")
    return truth, lambda run: run.gene_effect[victims].mean().abs().mean()


def one_dependency_in_a_small_library():
    truth = td.simulate("focused", genes=12, lines=40, gene_effects=False)
    hairpins = truth.targets.loc[truth.targets["Gene ID"] == truth.gene_effect.columns[0], "Barcode Sequence"]
    depth = np.outer(truth.gene_efficacy[hairpins], np.repeat([-3.0, -0.5], 20))
    truth.fold_changes["lfc_1"].loc[hairpins] += depth.astype("f4")
    return truth, lambda run: run.lines["screen_signal"].std()


def failed_screens():
    truth, values, rng = simulated(lines=8)
    good = values.columns[2:]
    clean = td.fit(values[good], targets=truth.targets).gene_effect
    values.iloc[:, :2] = rng.permuted(values.iloc[:, :2].to_numpy(), axis=0)
    return truth, lambda run: 1 - correlation(clean, run.gene_effect)


# Each gives screens, and a measure of error on them.
CASES = {
    "gene-spreads": usual,
    "seed-spreads": seeds_that_vary,
    "efficacies": usual,
    "hairpin-noise": noisy_hairpins,
    "outlying-values": wild_values,
    "outlying-hairpins": toxic_hairpins,
    "sequences": toxic_sequences,
    "rare-dependencies": rare_dependencies,
    "signal-slopes": usual,
    "lone-hairpins": hairpins_that_hit_another_gene,
    "small-library-signal": one_dependency_in_a_small_library,
    "efficacy-uncertainty": hits_outside_their_intervals,
    "failed-screens": failed_screens,
}


@cache
def fitted(truth, sequences, *without):
    screens = td.read_screens(truth.fold_changes, targets=truth.targets, sequences=sequences)
    return td.fit(screens, model=td.Demeter2.from_screens(screens, without=without), tolerance=0.03)


@pytest.mark.parametrize("part", get_args(Switch))
def test_the_default_is_worse_without(part):
    truth, measure = CASES[part]()
    # In a library this small, a hairpin's seeds are its own, and their spreads would stand in for its noise.
    sequences = "none" if part == "hairpin-noise" else "trc"
    assert measure(fitted(truth, sequences)) < 0.95 * measure(fitted(truth, sequences, part))


def test_an_unknown_part_is_refused():
    with pytest.raises(td.InputError, match="'strays' is not a part"):
        td.Demeter2.from_screens(screens_of(usual()[0]), without=["strays"])
