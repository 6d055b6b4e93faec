"""The paper preset against the outputs of the original program."""

import numpy as np
import pandas as pd
import pytest

import torchdemeter as td
from tests.models.demeter.small_fits import correlation, paired


def fit_folder(folder, **options):
    controls = {kind: next(folder.glob(f"{kind}.csv*")) for kind in ("positive", "negative")}
    return td.fit(sorted(folder.glob("lfc_*")), targets=next(folder.glob("targets.csv*")), **controls, **options)


def original(folder, name):
    return pd.read_csv(next(folder.glob(f"original/{name}.csv*")), index_col=0).rename(index=str).T


def assert_agrees(run, folder):
    ours, theirs = run.unscaled("gene_effect"), original(folder, "gene_means")
    assert correlation(ours, theirs) >= 0.98
    assert np.polyfit(*paired(theirs, ours), 1)[0] == pytest.approx(1, abs=0.05)
    our_sd, their_sd = paired(run.unscaled("gene_effect_sd"), original(folder, "gene_SDs"))
    assert np.median(our_sd / their_sd) == pytest.approx(1, abs=0.1)
    assert ours.isna().equals(theirs.reindex_like(ours).isna())
    if len(ours) > 1:
        assert correlation(ours - ours.mean(), theirs - theirs.mean()) >= 0.97


@pytest.fixture(scope="module")
def run(tiny):
    return fit_folder(tiny, preset="paper")


def test_effects_sds_and_blanks_are_the_originals(run, tiny):
    assert_agrees(run, tiny)


def test_first_stage_and_screen_terms_are_the_originals(run, tiny):
    assert correlation(run.unscaled("first_stage_gene_effect"), original(tiny, "gene_data")) > 0.98
    lines = pd.read_csv(tiny / "original/CL_data.csv", index_col="CCLE_ID")
    np.testing.assert_allclose(run.lines["screen_signal"], lines["gene_slope"][run.lines.index], atol=0.05)
    hairpins = pd.read_csv(tiny / "original/hp_data.csv", index_col="hp")
    assert run.hairpins["gene_efficacy"].corr(hairpins["Geff"]) > 0.9


@pytest.mark.parametrize("name", ["focused", "medium"])
def test_larger_simulations_agree_with_the_original(shared, name):
    folder = shared / "reference" / name
    assert_agrees(fit_folder(folder, preset="paper"), folder)


def test_real_single_screen_agrees_with_the_original(shared):
    assert_agrees(fit_folder(shared / "data/trc45k", preset="paper"), shared / "reference/trc45k")


def test_efficacies_can_be_held_at_one(tiny):
    hairpins = fit_folder(tiny, preset="paper", fit_efficacies=False, rounds=2).hairpins
    assert (hairpins[["gene_efficacy", "seed_efficacy"]] == 1).all(axis=None)
