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


def inert_hairpins(truth, count):
    """One hairpin each of some neutral genes that have several."""
    sizes = truth.targets["Gene ID"].value_counts()
    genes = [gene for gene in sizes.index[sizes >= 5] if truth.gene_kind.get(gene) == "neutral"][:count]
    return genes, truth.targets.groupby("Gene ID")["Barcode Sequence"].first()[genes].to_numpy()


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
    victims, hairpins = inert_hairpins(truth, 8)
    for hairpin, source in zip(hairpins, truth.positive, strict=False):
        values.loc[hairpin] += (truth.gene_effect[source] * truth.screen_signal).astype("f4")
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


# The screens, what is measured on them, and the most that the default may have as a share of the fit without the part.
CASES = {
    "gene-spreads": (usual, 0.95),
    "seed-spreads": (seeds_that_vary, 0.95),
    "efficacies": (usual, 0.95),
    "hairpin-noise": (noisy_hairpins, 0.95),
    "outlying-values": (wild_values, 0.95),
    "outlying-hairpins": (toxic_hairpins, 0.95),
    "sequences": (toxic_sequences, 0.95),
    "rare-dependencies": (rare_dependencies, 0.95),
    "signal-slopes": (usual, 0.95),
    "lone-hairpins": (hairpins_that_hit_another_gene, 0.95),
    "small-library-signal": (one_dependency_in_a_small_library, 0.95),
    "efficacy-uncertainty": (hits_outside_their_intervals, 0.95),
    "failed-screens": (failed_screens, 0.95),
}


@cache
def fitted(truth, *without):
    screens = screens_of(truth)
    return td.fit(screens, model=td.Demeter2.from_screens(screens, without=without))


@pytest.mark.parametrize("part", get_args(Switch))
def test_the_default_is_worse_without(part):
    case, share = CASES[part]
    truth, measure = case()
    print(part, measure(fitted(truth)), measure(fitted(truth, part)))
    assert measure(fitted(truth)) < share * measure(fitted(truth, part))


def test_an_unknown_part_is_refused():
    with pytest.raises(td.InputError, match="'strays' is not a part"):
        td.Demeter2.from_screens(screens_of(usual()[0]), without=["strays"])
