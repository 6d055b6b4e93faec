"""Predictions of values that were held out, and of hairpins that were never screened."""

import numpy as np
import pandas as pd
import pytest

import torchdemeter as td


def coverage(values, mean, sd):
    z = ((values - mean) / sd).to_numpy()
    return np.mean(np.abs(z[~np.isnan(z)]) < 1.96)


def squared_error(values, mean):
    return np.nanmean((values - mean).to_numpy() ** 2)


@pytest.fixture(scope="module")
def parts():
    """The truth, a run without a tenth of the hairpins and of the other values, and what it did not see."""
    truth = td.simulate("demo", genes=400, lines=12, seed=7)
    values = truth.fold_changes["lfc_1"]
    unseen = np.random.default_rng(0).random(len(values)) < 0.1
    train, test = td.hold_out(td.read_screens(values[~unseen], targets=truth.targets), 0.1, seed=0)
    return truth, td.fit(train), test.fold_changes("batch_1"), values[unseen].T


def test_intervals_cover_held_out_values(parts):
    _, run, held, _ = parts
    mean, sd = run.predict(return_sd=True)
    pd.testing.assert_frame_equal(mean, run.predict())
    assert 0.92 < coverage(held, mean, sd) < 0.98
    assert squared_error(held, mean) < squared_error(held, run.fold_changes("batch_1").mean())


def test_hairpins_that_were_never_screened_are_predicted_with_wider_intervals(parts):
    truth, run, _, unseen = parts
    mean, sd = run.predict(hairpins=truth.targets, return_sd=True)
    assert set(mean.columns) == set(truth.targets["Barcode Sequence"])
    assert np.isfinite(sd).all(axis=None)
    assert 0.92 < coverage(unseen, mean, sd) < 0.98
    seen, gene = run.fold_changes("batch_1"), truth.targets.groupby("Barcode Sequence")["Gene ID"].first()
    by_gene = seen.T.groupby(gene).mean().reindex(gene[unseen.columns]).set_axis(unseen.columns).T
    assert squared_error(unseen, mean) < min(unseen.var(axis=1).mean(), 0.9 * squared_error(unseen, by_gene))
    own = run.predict(return_sd=True)
    for asked, plain in zip((mean, sd), own, strict=True):
        np.testing.assert_allclose(asked[plain.columns], plain, rtol=1e-4, atol=1e-5)
    assert sd[unseen.columns].mean(axis=None) > 1.1 * own[1].mean(axis=None)


def test_a_new_hairpin_follows_its_gene_and_is_least_sure_for_a_gene_that_was_not_screened(parts):
    truth, run, _, unseen = parts
    essential, lines = run.genes["mean_effect"].idxmin(), list(run.lines.index[[3, 1, 3]])
    found = {
        gene: run.predict(lines, hairpins=pd.DataFrame({"sequence": unseen.columns[:1], "gene": gene}), return_sd=True)
        for gene in (essential, "absent", "")
    }
    assert list(found[""][0].index) == lines
    knockdown = run.unscaled("gene_effect")[essential] * run.lines["screen_signal"] * run.screens["scale"]["batch_1"]
    efficacy = (found[essential][0] - found[""][0]).iloc[:, 0].to_numpy() / knockdown[lines].to_numpy()
    np.testing.assert_allclose(efficacy, truth.gene_efficacy.mean(), rtol=0.15)
    assert (found["absent"][1] > found[""][1]).all(axis=None)
    with pytest.raises(td.InputError, match="'sh1' is not a sequence"):
        run.predict(hairpins=pd.DataFrame({"reagent": ["sh1"], "gene": truth.positive[:1]}))


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_hairpin_is_predicted_outside_its_batch_only_when_asked_for(preset):
    made = td.simulate("tiny", genes=40, lines=4, seed=1)
    values = made.fold_changes["lfc_1"].sort_index().fillna(0.1)
    batches = {"a": values.iloc[:150, :2], "b": values.iloc[50:, 1:]}
    run = td.fit(batches, targets=made.targets, sequences="none", preset=preset, max_epochs=3)
    mean, sd = run.predict(values.columns[:1], return_sd=True)
    assert list(mean.isna().iloc[0]) == list(sd.isna().iloc[0]) == list(np.arange(len(values)) >= 150)
    targets = pd.concat([made.targets, made.targets[:1].assign(**{"Barcode Sequence": "ACGT" * 5})])
    assert np.isfinite(run.predict(hairpins=targets, return_sd=True)).all()


def test_intervals_cover_real_held_out_values(shared):
    folder = shared / "data" / "achilles13"
    train, test = td.hold_out(
        td.read_screens(sorted(folder.glob("lfc_*")), targets=folder / "targets.csv"), 0.1, seed=5
    )
    run = td.fit(train)
    for batch in ("lfc_2", "lfc_3"):
        assert 0.92 < coverage(test.fold_changes(batch), *run.predict(batch=batch, return_sd=True)) < 0.98
