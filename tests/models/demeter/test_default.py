"""The default model against the truth of simulations."""

import numpy as np
import pandas as pd
import pytest

import torchdemeter as td
from tests.models.demeter.small_fits import correlation, error, fit_of, paired, plain_average


@pytest.fixture(scope="module")
def truth():
    return td.simulate("medium", genes=2000, seed=11)


@pytest.fixture(scope="module")
def run(truth):
    return fit_of(truth)


def scaled(truth):
    means = truth.gene_effect.mean()
    zero = means[truth.negative].median()
    return (truth.gene_effect - zero) / (zero - means[truth.positive].median())


def test_error_is_under_half_of_the_plain_averages_and_the_papers(run, truth):
    assert run.record["training"]["converged"]
    rivals = plain_average(truth), fit_of(truth, preset="paper").gene_effect
    assert error(run.gene_effect, truth) < 0.5 * min(error(rival, truth) for rival in rivals)


def test_intervals_cover_the_truth_for_hits_too(run, truth):
    effect, sd, true = paired(run.gene_effect, run.gene_effect_sd, scaled(truth))
    covered = np.abs(effect - true) < 1.96 * sd
    assert 0.93 < covered.mean() < 0.99
    assert covered[effect < -0.5].mean() > 0.88


def test_calls_at_a_tenth_are_at_most_fifteen_percent_false(run, truth):
    fdr, true = paired(run.dependency_fdr, scaled(truth))
    assert (true[fdr <= 0.1] >= -0.5).mean() <= 0.15
    assert (fdr[true < -0.5] <= 0.1).mean() > 0.6


def test_unshrunk_errors_are_about_their_standard_errors(run, truth):
    effect, se, true = paired(run.unshrunk_effect, run.unshrunk_se, scaled(truth))
    assert 0.8 < np.std((effect - true) / se) < 1.25


def test_controls_set_the_scale(run):
    genes = run.genes[~run.genes["filtered"]]
    assert genes.loc[genes["positive_control"], "average_effect"].median() == pytest.approx(-1, abs=1e-3)
    assert genes.loc[genes["negative_control"], "average_effect"].median() == pytest.approx(0, abs=1e-3)


def test_control_labels_do_not_reach_any_genes_estimate(run, truth):
    unlabelled = fit_of(truth, positive=None, negative=None)
    assert "fold-change" in unlabelled.units
    np.testing.assert_allclose(unlabelled.gene_effect, run.unscaled("gene_effect"), atol=1e-5)


def test_rare_dependencies_and_growth_keep_most_of_their_depth(run, truth):
    effect, true = run.gene_effect, scaled(truth).reindex_like(run.gene_effect)
    kind = truth.gene_kind.reindex(effect.columns)
    rare = effect.where((true < -0.6) & (kind == "selective"))
    found, depth = paired(rare, true)
    assert found.mean() / depth.mean() > 0.55
    found, height = paired(effect.loc[:, kind == "growth"], true)
    assert found.mean() / height.mean() > 0.4


def test_effects_do_not_track_screen_signal_or_batch(run, truth):
    essential = truth.gene_kind.index[truth.gene_kind == "essential"].intersection(run.gene_effect.columns)
    depth = run.gene_effect[essential].mean(axis=1)
    assert run.lines["screen_signal"].corr(truth.screen_signal) > 0.95
    assert depth.std() / -depth.mean() < 0.25 * truth.screen_signal.std()
    first = depth.index.isin(truth.fold_changes["lfc_1"].columns)
    assert depth[first].mean() == pytest.approx(depth[~first].mean(), rel=0.05)
    between = run.gene_effect[essential].dropna(axis=1).corr().to_numpy()
    assert abs(between[np.triu_indices(len(between), 1)].mean()) < 0.05


@pytest.mark.parametrize("lines", [1, 8])
def test_a_screen_without_gene_effects_gives_almost_no_calls(lines):
    run = fit_of(td.simulate("demo", lines=lines, gene_effects=False, seed=3))
    assert (run.dependency_fdr <= 0.1).to_numpy().mean() < 0.002


@pytest.mark.parametrize(("genes", "lines"), [(10, 20), (30, 4), (100, 1)])
def test_small_libraries_beat_the_plain_average(genes, lines):
    truths = [td.simulate("focused", genes=genes, lines=lines, seed=seed) for seed in range(3)]
    runs = [fit_of(truth, positive=None, negative=None) for truth in truths]
    ours = sum(error(run.gene_effect, truth) for run, truth in zip(runs, truths, strict=True))
    assert ours < sum(error(plain_average(truth), truth) for truth in truths)


def test_signal_does_not_absorb_the_one_dependency_of_a_small_library():
    truth = td.simulate("focused", genes=12, lines=40, gene_effects=False)
    values, gene = truth.fold_changes["lfc_1"], truth.gene_effect.columns[0]
    hairpins = truth.targets.loc[truth.targets["Gene ID"] == gene, "Barcode Sequence"]
    depth = np.repeat([-3.0, -0.5], 20)
    values.loc[hairpins] += np.outer(truth.gene_efficacy[hairpins], depth).astype("f4")
    run = fit_of(truth)
    assert run.lines["screen_signal"].std() < 0.1
    assert run.gene_effect[gene].corr(pd.Series(depth, values.columns)) > 0.9


def test_one_hairpin_that_hits_an_essential_gene_makes_no_dependency():
    truth = td.simulate("demo", genes=400, lines=150, seed=2)
    counts = truth.targets["Gene ID"].value_counts()
    victims = [gene for gene in counts.index[counts >= 6] if truth.gene_kind.get(gene) == "neutral"][:8]
    for victim, source in zip(victims, truth.positive, strict=False):
        hairpin = truth.targets.loc[truth.targets["Gene ID"] == victim, "Barcode Sequence"].iloc[0]
        truth.fold_changes["lfc_1"].loc[hairpin] += (truth.gene_effect[source] * truth.screen_signal).astype("f4")
    assert fit_of(truth).gene_effect[victims].mean().median() > -0.15


def test_a_screen_given_in_two_batches_does_no_harm():
    truth = td.simulate("tiny", seed=5)
    values = truth.fold_changes["lfc_1"]
    overlapping = td.fit([values.iloc[:, :6], values.iloc[:, 2:].round(2)], targets=truth.targets)
    assert error(overlapping.gene_effect, truth) < 1.15 * error(fit_of(truth).gene_effect, truth)


def test_uniformly_good_hairpins_give_about_their_own_fold_change():
    truth = td.simulate("tiny", seed=5)
    targets = truth.targets[truth.targets["Gene ID"].isin(truth.gene_effect)].drop_duplicates("Barcode Sequence")
    values = truth.gene_effect.T.loc[targets["Gene ID"]].set_axis(targets["Barcode Sequence"].to_numpy())
    run = td.fit(values + np.random.default_rng(0).normal(0, 0.2, values.shape), targets=targets)
    assert 0.9 < np.polyfit(*paired(truth.gene_effect, run.gene_effect), 1)[0] < 1.35


def test_wild_values_cost_little():
    truth, rng = td.simulate("tiny", seed=1), np.random.default_rng(0)
    clean, values = error(fit_of(truth).gene_effect, truth), truth.fold_changes["lfc_1"]
    values -= np.float32(8) * (rng.random(values.shape) < 0.01)
    assert error(fit_of(truth).gene_effect, truth) < 1.25 * clean


def test_a_failed_screen_is_flagged():
    truth = td.simulate("demo", genes=500)
    values = truth.fold_changes["lfc_1"]
    values.iloc[:, 3] = np.random.default_rng(0).permutation(values.iloc[:, 3])
    run = fit_of(truth)
    assert list(run.lines.index[run.lines["signal_floored"]]) == [values.columns[3]]
    assert any(values.columns[3] in note["items"] for note in run.record["notes"])


def test_results_do_not_depend_on_units_or_on_any_order():
    truth, rng = td.simulate("medium", genes=200, lines=8), np.random.default_rng(0)
    first = fit_of(truth)
    shuffled = {
        name: (frame * 7.5).sample(frac=1, random_state=rng).sample(frac=1, axis=1, random_state=rng)
        for name, frame in reversed(truth.fold_changes.items())
    }
    targets = truth.targets.sample(frac=1, random_state=rng)
    second = td.fit(shuffled, targets=targets, positive=truth.positive[::-1], negative=truth.negative[::-1])
    for name in ("gene_effect", "gene_effect_sd", "dependency_probability"):
        pd.testing.assert_frame_equal(getattr(first, name), getattr(second, name), atol=5e-3)


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("seed", range(8))
def test_any_small_ragged_experiment_gives_finite_results(seed, preset):
    rng = np.random.default_rng(seed)
    shape, genes, lines = rng.choice(["tiny", "medium", "combined"]), rng.choice([4, 9, 40]), rng.choice([1, 2, 3, 9])
    truth = td.simulate(str(shape), genes=int(genes), lines=int(lines), missing=rng.choice([0, 0.4]), seed=seed)
    run = td.fit(truth.fold_changes, targets=truth.targets, sequences=rng.choice(["trc", "none"]).item(), preset=preset)
    scored = run.gene_effect.notna().to_numpy()
    assert scored.any()
    assert np.abs(run.gene_effect.to_numpy()[scored]).max() < 30
    assert (run.gene_effect_sd.to_numpy()[scored] > 0).all()
    assert (np.abs(run.dependency_probability.to_numpy()[scored] - 0.5) <= 0.5).all()


def test_real_kras_mutants_depend_on_kras(shared):
    folder = shared / "data/achilles13"
    kras = td.fit(sorted(folder.glob("lfc_*")), targets=folder / "targets.csv").gene("KRAS")["gene_effect"].dropna()
    mutant = kras.index.isin(pd.read_csv(folder / "kras_mutants.csv")["cell_line"].str.upper())
    assert (kras[~mutant].to_numpy()[:, None] > kras[mutant].to_numpy()).mean() >= 0.87


def test_two_fits_in_one_process_are_independent_and_repeatable():
    first, other = (td.simulate("tiny", genes=60, seed=seed) for seed in (0, 1))
    before = fit_of(first).gene_effect
    assert abs(correlation(fit_of(other).gene_effect, before)) < 0.5
    pd.testing.assert_frame_equal(fit_of(first).gene_effect, before, check_exact=True)


@pytest.mark.parametrize(("lines", "seed"), [(5, 21), (8, 22)])
def test_zero_stays_put_when_most_hairpins_are_in_a_minority_of_the_lines(lines, seed):
    truth = td.simulate("combined", genes=150, lines=lines, seed=seed)
    run = td.fit(td.read_screens(truth.fold_changes, targets=truth.targets))
    assert run.record["training"]["epochs"] <= 8
    assert abs(np.median(np.subtract(*paired(run.gene_effect, truth.gene_effect)))) < 0.1
    assert error(run.gene_effect, truth) < 0.5 * error(plain_average(truth), truth)


def test_screens_settle_when_a_few_lines_have_most_of_the_library_to_themselves():
    truth = td.simulate("focused", genes=200, lines=24, seed=23)
    values = truth.fold_changes["lfc_1"]
    shared = np.arange(len(values)) % 4 == 0
    screens = td.read_screens([values[shared], values[~shared].iloc[:, :3]], targets=truth.targets)
    signals = []
    td.fit(
        screens,
        tolerance=1e-9,
        max_epochs=20,
        callback=lambda epoch: signals.append(epoch.module.screen_signal.tolist()),
    )
    assert np.abs(np.subtract(*signals[-2:])).max() < 0.03
