"""What a page holds of a fit, when there is room for all of it and when there is not."""

import numpy as np
import pandas as pd
import pytest

import torchdemeter as td
from tests.reporting.pages import held, visible_text
from tests.results.made_up import MadeUp
from torchdemeter.reporting.packing import rounded_up

KEY = ["cell_line", "gene"]


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    made = MadeUp(lines=[f"L{i}" for i in range(40)], genes={f"g{i}": (f"G{i}", [1, 1, 1]) for i in range(600)})
    made.matrices["dependency_probability"][:, 300:] /= 2
    with made.write(tmp_path_factory.mktemp("release")) as run:
        yield run


def pairs(table):
    return set(zip(table["cell_line"], table["gene"], strict=True))


def test_a_page_with_room_holds_every_effect_and_hairpin(release, tmp_path):
    path = td.report(release, out=tmp_path)
    effects, hairpins = held(path, "effects").set_index(KEY), held(path, "hairpins")
    expected = release.gene_effect_sd.stack()
    assert len(effects) == len(expected) and "too large" not in visible_text(path)
    np.testing.assert_allclose(effects["sd"][expected.index], expected, atol=0.0051)
    measured = release.fold_changes("b").stack()
    shown = hairpins.set_index(["cell_line", "reagent"])["measured"].reindex(measured.index).dropna()
    assert len(shown) == 39 * 1800
    np.testing.assert_allclose(shown, measured[shown.index], atol=0.0051)
    assert (held(path, "genes").set_index("gene")["n_hits"] == release.genes["n_dependent"]).all()


def test_a_page_without_room_keeps_every_hit_and_says_what_it_lacks(release, tmp_path, monkeypatch):
    monkeypatch.setattr("torchdemeter.reporting.fits.tables.MOST_BYTES", 120_000)
    monkeypatch.setattr("torchdemeter.reporting.fits.tables.MOST_EXACT_HITS", 10)
    path = td.report(release, out=tmp_path, only="L7", genes="G599")
    effects, hairpins, text = held(path, "effects"), held(path, "hairpins"), visible_text(path)
    assert pairs(effects.query("fdr <= 0.1")) == pairs(release.hits) and len(release.hits) > 1000
    whole = effects.groupby("gene").size().reindex(release.genes.index) == release.genes["n_lines"]
    assert whole["g599"] and whole[release.hits["gene"]].all() and not whole.all()
    assert f"All cell lines are here for {whole.sum()} of 600 genes" in text and "rounded" in text
    named = {("L7", gene) for gene in release.genes.index} | {(line, "g599") for line in release.lines.index}
    assert named <= pairs(effects) & pairs(hairpins)
    surest = effects.query("hit").sort_values(["fdr", "effect"]).drop_duplicates("gene")
    assert pairs(surest) | {("", gene) for gene in release.genes.index} <= pairs(hairpins)


def test_a_page_too_small_for_the_hits_says_how_far_they_go(release, tmp_path, monkeypatch):
    monkeypatch.setattr("torchdemeter.reporting.fits.tables.MOST_BYTES", 15_000)
    monkeypatch.setattr("torchdemeter.reporting.fits.tables.MOST_EXACT_HITS", 10)
    path = td.report(release, out=tmp_path)
    assert "only up to an FDR of 0.05" in visible_text(path)
    assert pairs(held(path, "effects")) == pairs(release.calls(0.05))


def test_a_rounded_rate_stays_on_its_side_of_a_cut_off():
    cuts = np.float32([0.0001, 0.01, 0.05, 0.1, 0.25, 1])
    rates = np.concatenate([10 ** np.random.default_rng(0).uniform(-6, 0, 5000), cuts, cuts[:-1] * 1.003, [0, np.nan]])
    rates = pd.Series(rates, dtype=np.float32)
    rounded = pd.Series(rounded_up(rates.to_numpy()))
    assert all(((rounded <= cut) == (rates <= cut)).all() for cut in cuts)
    assert (rounded / rates.clip(1e-4)).dropna().between(0.9999, 1.1001).all() and rounded.isna().sum() == 1
