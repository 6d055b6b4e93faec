"""Screens in which replicates have different reagents, against what was planted."""

import numpy as np
import pytest

import torchdemeter as td
from tests.models.screenbeam.screens import SAMPLES, screen


def through_bottleneck(table, cells):
    """Each final sample grows from so many cells a reagent, on average."""
    rng, start = np.random.default_rng(1), table[SAMPLES["control"]].mean(axis=1) + 1
    expected = (cells * start / start.mean()).to_numpy()[:, None].repeat(3, 1)
    table[SAMPLES["case"]] = rng.poisson(table[SAMPLES["case"]] * rng.poisson(expected) / expected)
    return table


def fitted(table, **options):
    result = td.contrast(table, **SAMPLES, **options)
    return result.genes.set_index("gene").sort_index(), "bottleneck" in [finding.check for finding in result.verdict]


@pytest.mark.parametrize(("cells", "paired"), [(1, False), (2, True)])
def test_hits_are_called_with_their_size_after_a_bottleneck(cells, paired):
    table, truth = screen(600, hits=0.1, size=-3.0, off_target=0.3, seed=5)
    genes, said = fitted(through_bottleneck(table, cells), paired=paired)
    called, hit = genes.fdr <= 0.1, truth != 0
    assert called[hit].mean() > 0.8
    assert (~hit[called]).mean() <= 0.15
    assert genes.unshrunk_effect[hit].mean() == pytest.approx(-3, rel=0.2)
    assert 0.03 < (genes.p_value[~hit] < 0.05).mean() < 0.07
    assert said


def test_a_bottleneck_makes_no_hits():
    genes, _ = fitted(through_bottleneck(screen(1000, off_target=0.3)[0], 1))
    assert (genes.fdr <= 0.1).sum() <= 1
    assert (genes.p_value < 0.05).mean() < 0.07


def test_chance_survivors_of_one_culture_do_not_hide_the_hits_of_a_selection():
    table, truth = screen(600, hits=0.05, size=3.0, seed=5)
    rng, hit = np.random.default_rng(1), truth != 0
    resistant = table.gene.map(hit).to_numpy() & (rng.random(len(table)) < 0.7)
    survives = resistant[:, None] | (rng.random((len(table), 3)) < 0.2)
    ends = table[SAMPLES["case"]].div(2 ** table.gene.map(truth), axis=0)
    table[SAMPLES["case"]] = rng.poisson(ends * np.where(survives, 8 * rng.lognormal(0, 1, survives.shape), 0.001))
    genes, said = fitted(table)
    assert (genes.fdr <= 0.1)[hit].mean() > 0.7
    assert not said


def test_a_screen_without_a_bottleneck_has_the_mean_of_its_logs():
    table, _ = screen(hits=0.1, off_target=0.3)
    result = td.contrast(table, **SAMPLES, normalise="none")
    samples = result.samples.set_index("sample")
    expected = np.log2(table[samples.index] + 1) @ (samples.weight * np.where(samples.role == "case", 1, -1) / 3)
    assert (result.reagents.fold_change - expected).std() < 1e-6
