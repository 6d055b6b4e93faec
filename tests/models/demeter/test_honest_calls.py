"""Calls on the designs that labs have: small libraries, skewed off-target effects, joined and failed screens."""

import numpy as np
import pandas as pd
import pytest

import torchdemeter as td
from tests.models.demeter.small_fits import fit_of


def library(effects, lines, rng, per_gene=5, toxicity=0.8):
    """Fold changes and targets without seeds. A hairpin's own toxicity has a long tail, and differs between lines."""
    gene = np.repeat(np.arange(len(effects)), per_gene)
    own = -rng.exponential(toxicity, (len(gene), 1)) * rng.gamma(6, 1 / 6, (len(gene), lines))
    true = np.asarray(effects)[:, None] * rng.normal(1, 0.2, (len(effects), lines))
    values = rng.beta(2, 1.2, (len(gene), 1)) * true[gene] + own + rng.normal(0, 0.3, own.shape)
    reagents = [f"r{index}" for index in range(len(gene))]
    targets = pd.DataFrame({"reagent": reagents, "gene": [f"g{index:04}" for index in gene]})
    return pd.DataFrame(values, reagents, [f"LINE{index}" for index in range(lines)]), targets


def calls(run):
    return run.dependency_fdr <= 0.1


@pytest.mark.parametrize("lines", [1, 2, 6])
def test_a_long_tail_of_off_target_effects_makes_no_calls(lines):
    found = 0
    for seed in range(3):
        values, targets = library(np.zeros(150), lines, np.random.default_rng(seed))
        found += calls(td.fit(values, targets=targets, sequences="none")).sum(axis=1).mean()
    assert found / 3 <= 0.5


@pytest.mark.parametrize("lines", [1, 4])
def test_calls_in_small_libraries_are_at_most_fifteen_percent_false(lines):
    called, hit = [], []
    for seed in range(6):
        truth = td.simulate("tiny", lines=lines, seed=seed)
        run, means = fit_of(truth), truth.gene_effect.mean()
        called.append(calls(run).to_numpy().ravel())
        hit.append(
            (truth.gene_effect.reindex_like(run.gene_effect) < means[truth.positive].median() / 2).to_numpy().ravel()
        )
    called, hit = np.concatenate(called), np.concatenate(hit)
    assert (~hit[called]).mean() <= 0.15
    assert called[hit].mean() > 0.3


def test_uncertain_positive_controls_do_not_blow_up_the_scale():
    values, targets = library(np.repeat([-4.0, -1.2, 0], [5, 15, 280]), 1, np.random.default_rng(0), toxicity=1)
    genes = list(targets["gene"].unique())
    run = td.fit(values, targets=targets, sequences="none", positive=genes[5:20], negative=genes[20:60])
    assert run.scale.from_controls
    assert run.gene_effect.iloc[0, :5].median() == pytest.approx(-4 / 1.2, rel=0.4)


def test_genes_of_one_line_keep_their_depth_beside_another_library():
    values, targets = library(np.tile(np.repeat([-3.5, 0], [1, 19]), 20), 3, np.random.default_rng(0), toxicity=0.4)
    run = td.fit([values.iloc[:1000, :2], values.iloc[900:, 2:]], targets=targets, sequences="none")
    hits = run.gene_effect.iloc[2, 200::20]
    assert hits.median() < -2.5
    assert calls(run).iloc[2, 200::20].mean() > 0.8
    assert run.genes["filtered"].mean() < 0.05


def test_a_failed_screen_costs_the_good_one_nothing_and_gets_no_calls():
    truth = td.simulate("single", genes=1500, seed=4)
    good = truth.fold_changes["lfc_1"]
    both = good.assign(FAILED=np.random.default_rng(0).permutation(good.iloc[:, 0]))
    alone, run = (td.fit(values, targets=truth.targets) for values in (good, both))
    assert calls(run).loc[good.columns[0]].sum() == pytest.approx(calls(alone).to_numpy().sum(), rel=0.1)
    assert calls(alone).to_numpy().sum() > 50
    assert run.gene_effect.loc["FAILED"].isna().all()
    assert "FAILED" not in set(run.hits["cell_line"])
    assert any("FAILED in batch_1" in note["items"] for note in run.record["notes"])


def test_a_failed_screen_of_a_line_leaves_its_other_screen():
    truth = td.simulate("tiny", seed=2)
    values = truth.fold_changes["lfc_1"]
    again = values.iloc[:, :1].apply(np.random.default_rng(0).permutation)
    run, line = td.fit([values, again], targets=truth.targets), values.columns[0]
    clean = fit_of(truth, positive=None, negative=None)
    np.testing.assert_allclose(run.gene_effect.loc[line], clean.gene_effect.loc[line], atol=0.05)


@pytest.mark.parametrize("lines", [1, 6])
def test_negative_controls_alone_keep_the_depth_of_a_library_of_hits(lines):
    rng = np.random.default_rng(1)
    values, targets = library(np.r_[-rng.gamma(9, 2.1 / 9, 240), np.zeros(10)], lines, rng, toxicity=0.3)
    run = td.fit(values, targets=targets, sequences="none", negative=list(targets["gene"].unique()[240:]))
    assert run.record["zero"]["source"] == "controls"
    assert run.gene_effect.iloc[:, :240].mean(axis=None) == pytest.approx(-2.1, rel=0.25)
    assert not calls(run).iloc[:, 240:].any(axis=None)


def test_a_library_of_hits_without_controls_is_placed_by_its_weak_hairpins_and_says_so():
    rng = np.random.default_rng(2)
    values, targets = library(-rng.gamma(9, 2.1 / 9, 240), 12, rng, toxicity=0.3)
    run = td.fit(values, targets=targets, sequences="none")
    assert run.gene_effect.mean(axis=None) == pytest.approx(-2.1, rel=0.35)
    assert any("--negative" in note["what"] for note in run.record["notes"])
    assert "zero" in [finding.check for finding in run.verdict.findings]


def test_controls_a_little_above_an_inert_library_do_not_make_it_a_hit():
    values, targets = library(np.repeat([-2.5, 0], [40, 364]), 1, np.random.default_rng(3))
    values.iloc[2000:] += 0.6
    controls = {"negative": list(targets["gene"].unique()[400:]), "targets": targets, "sequences": "none"}
    assert calls(td.fit(values, **controls)).iloc[0, 40:400].mean() < 0.03
    assert td.fit(values, zero="controls", **controls).gene_effect.iloc[0, 40:400].median() < -0.2


def test_real_sirnas_of_three_joined_libraries_keep_plk1(shared):
    folder = shared / "data/sirna_lines"
    run = td.fit(sorted(folder.glob("lfc_*")), targets=folder / "targets.csv", sequences="sirna")
    assert run.gene("PLK1")["gene_effect"].min() < -2.5
    assert run.genes["filtered"].mean() < 0.05


def test_real_hairpins_of_non_essential_genes_make_no_calls(shared):
    folder = shared / "data/trc45k"
    targets = pd.read_csv(folder / "targets.csv")
    targets = targets[targets.iloc[:, 1].isin(pd.read_csv(folder / "negative.csv").iloc[:, 0])]
    values = pd.read_csv(folder / "lfc_1.csv", index_col=0).loc[targets.iloc[:, 0]]
    assert calls(td.fit(values, targets=targets)).to_numpy().sum() <= 1
