import numpy as np
import pandas as pd
import pytest
from scipy import stats

import torchdemeter as td
from scripts.count_simulation import draw_counts
from tests.models.screenbeam.screens import SAMPLES, screen


def genes_of(table, **options):
    return td.contrast(table, **SAMPLES | options).genes.set_index("gene").sort_index()


def checks_of(result):
    return next(iter(result.record["contrasts"].values()))


@pytest.mark.parametrize(
    ("made", "options"),
    [
        ({}, {}),
        ({"depth": 15}, {}),
        ({"off_target": 0.8}, {}),
        ({"off_target": 0.3, "seeds": True}, {}),
        ({"off_target": 0.3, "seeds": True}, {"sequences": "none"}),
        ({"off_target": 0.5}, {"case": "t0", "control": "c0"}),
        ({"off_target": 0.5}, {"control": "c0"}),
        ({"per_gene": 2}, {"paired": True}),
    ],
)
def test_p_values_are_uniform_without_hits(made, options):
    p = genes_of(screen(2000, **made)[0], **options).p_value.dropna()
    assert stats.kstest(p, "uniform").pvalue > 0.005
    assert 0.003 < (p < 0.01).mean() < 0.02


@pytest.mark.parametrize(("hits", "size"), [(0.1, -1.5), (0.1, 1.5), (0.45, -3.0)])
def test_hits_are_found_at_the_stated_fdr_and_with_their_size(hits, size):
    table, truth = screen(1500, hits=hits, size=size, off_target=0.5)
    genes, hit = genes_of(table), truth != 0
    called = genes.fdr <= 0.1
    assert called[hit].mean() > 0.9
    assert (~hit[called]).mean() <= 0.15
    assert genes.effect[hit].mean() == pytest.approx(size, rel=0.1)
    assert ((genes.effect - truth).abs() < 2 * genes.sd)[hit].mean() > 0.88
    assert abs(genes.z[~hit].mean()) < 0.15  # a one-sided screen does not move zero


def test_strong_enrichment_in_an_even_library_is_not_taken_for_noise():
    table, truth = screen(2000, 4, hits=0.01, size=6.0, off_target=0.2, skew=0.5)
    assert (genes_of(table, case="t0", control="c0").fdr[truth != 0] < 0.01).all()


def test_seed_effects_are_removed_and_more_hits_found():
    table, truth = screen(1000, hits=0.1, size=-1.0, seeds=True)
    with_seeds, without = (genes_of(table, sequences=kind).fdr[truth != 0] <= 0.1 for kind in (None, "none"))
    assert with_seeds.mean() > 0.9
    assert without.mean() < 0.4


@pytest.mark.xfail(reason="the sequence regression is shrunk but never switched off, and moves z by up to 0.12")
def test_random_sequences_change_nothing():
    table, _ = screen(hits=0.1)
    spacers = ["".join(row) for row in np.random.default_rng(5).choice(list("ACGT"), (len(table), 20))]
    np.testing.assert_allclose(genes_of(table.assign(sequence=spacers)).z, genes_of(table).z, atol=0.1)


def test_the_reagent_table_tells_working_reagents_from_dead_ones():
    table, truth = screen(hits=0.2, size=-3.0)
    of_hit, dead = table.gene.map(truth) != 0, table.index % 5 == 0
    table.loc[of_hit & dead, SAMPLES["case"]] *= 8
    result = td.contrast(table, **SAMPLES)
    effect = result.reagents.effect
    assert result.genes.effect[:80].mean() == pytest.approx(-3 * 0.8, rel=0.05)  # that of the average reagent
    assert effect[of_hit & ~dead].median() == pytest.approx(-3, abs=0.3)
    assert effect[of_hit & dead].median() > -0.6


def test_one_wild_reagent_does_not_make_a_hit():
    table, _ = screen(1000, off_target=0.3)
    table.loc[::100, SAMPLES["case"]] *= 200
    assert (genes_of(table).fdr.iloc[::20] <= 0.1).sum() <= 2


def test_low_counts_are_noisier():
    table, _ = screen(1000, depth=30)
    sd = td.contrast(table, **SAMPLES).reagents.fold_change_sd
    reads = table.iloc[:, 2:].mean(axis=1)
    assert sd[reads < 10].median() > 1.5 * sd[reads > 150].median()


def test_a_noisy_replicate_counts_for_less():
    table, _ = screen()
    table["t1"] = (table.t1 * 2 ** np.random.default_rng(1).normal(0, 1.5, len(table))).round()
    weight = td.contrast(table, **SAMPLES).samples.set_index("sample").weight
    assert weight["t1"] < 0.2 * weight["t0"]


def test_controls_set_zero_when_most_genes_are_hits():
    table, truth = screen(hits=0.7)
    result = td.contrast(table, **SAMPLES, negative=truth.index[-60:])
    genes = result.genes.set_index("gene")
    assert checks_of(result)["zero"]["source"] == "controls"
    np.testing.assert_allclose(genes.effect.groupby(truth).median(), [-2, 0], atol=0.15)


def test_controls_set_zero_in_a_library_of_hits_of_every_size():
    rng, gene = np.random.default_rng(3), np.arange(250).repeat(5)
    truth = np.where(gene < 240, -rng.gamma(9, 0.25, 250)[gene] * rng.beta(2, 1.2, len(gene)), 0)
    table = draw_counts(pd.Series(truth + rng.normal(0, 0.3, len(gene)))).rename(index="r{}".format)
    sides = {side: table.filter(like=side).columns for side in ("case", "control")}
    genes = td.contrast(table.assign(gene=gene), **sides, negative=map(str, range(240, 250))).genes
    assert genes.effect[~genes.control].mean() == pytest.approx(truth[gene < 240].mean(), abs=0.2)
    assert not (genes.fdr[genes.effect > 0] <= 0.1).any()


def test_controls_a_little_above_an_inert_library_do_not_make_it_a_hit():
    table, truth = screen(hits=0.1, off_target=0.8)
    table.loc[1950:, "gene"] = ["GFP", "lacZ"] * 25
    table.loc[1950:, SAMPLES["case"]] = table.loc[1950:, SAMPLES["case"]] * 3 // 2
    called = genes_of(table).fdr <= 0.1
    assert called[truth.index[:40]].mean() > 0.9
    assert called[truth.index[40:390]].sum() <= 8
    assert (genes_of(table, zero="controls").effect[truth.index[40:390]] < 0).all()


def test_controls_that_scatter_widen_the_null():
    table, truth = screen(1000)
    shared = 2 ** np.random.default_rng(2).normal(0, 0.4, len(truth)).repeat(5)
    table[SAMPLES["case"]] = table[SAMPLES["case"]].mul(shared, axis=0).round()
    assert genes_of(table).z.std() > 1.5
    genes = genes_of(table, negative=truth.index[:200])
    assert genes.z.std() == pytest.approx(1, abs=0.15)
    assert (genes.fdr <= 0.1).sum() <= 2


@pytest.mark.parametrize("label", ["NonTargeting", ""])
def test_control_reagents_may_be_listed_by_their_name_or_singly(label):
    table, _ = screen(hits=0.1)
    table.loc[1500:, "gene"] = label
    checks = checks_of(td.contrast(table, **SAMPLES, negative=[label] if label else table.reagent[1500:]))
    assert (checks["control_reagents"], checks["zero"]["disagree"]) == (500, False)


def test_swapping_the_groups_changes_only_the_sign():
    table, _ = screen(hits=0.1, off_target=0.4)
    forth, back = genes_of(table), genes_of(table, case=SAMPLES["control"], control=SAMPLES["case"])
    np.testing.assert_allclose(forth[["effect", "z"]], -back[["effect", "z"]], atol=0.01)


def test_row_order_and_sequencing_depth_do_not_matter():
    table, _ = screen(hits=0.1, depth=3000)
    other = table.assign(t0=table.t0 * 3).sample(frac=1, random_state=0)
    np.testing.assert_allclose(genes_of(other).z, genes_of(table).z, atol=0.15)


def test_very_precise_intensities_keep_their_effects():
    table, truth = screen(hits=0.1, size=-6.0)
    noise = np.random.default_rng(0).normal(10, 0.02, (len(table), 6))
    table[[*SAMPLES["control"], *SAMPLES["case"]]] = noise + np.outer(table.gene.map(truth), [0, 0, 0, 1, 1, 1])
    genes = genes_of(table)
    np.testing.assert_allclose(genes.effect, truth, atol=0.3)
    assert (genes.fdr[truth != 0] < 0.01).all()


def test_simulated_counts_have_the_consistency_and_changes_asked_for():
    changes = pd.Series(np.random.default_rng(9).normal(0, 1, 5000))
    logs = np.log2(draw_counts(changes, replicates=20, consistency=0.7, depth=1e5))
    assert logs.case_1.corr(logs.case_2) == pytest.approx(0.7, abs=0.03)
    assert (logs.filter(like="case").mean(axis=1) - logs.filter(like="control").mean(axis=1)).corr(changes) > 0.93


@pytest.mark.parametrize("line", ["RT112", "UMUC3"])
def test_known_essential_genes_rank_first_in_real_screens(shared, line):
    table = pd.read_csv(shared / "data" / "evers2016" / f"{line}.csv")
    essential = table.groupby("gene")["class"].first() == "decreasing"
    z = genes_of(table, case="A1,A2,A3", control="B1,B2,B3").z
    assert (z[~essential].to_numpy()[:, None] > z[essential].to_numpy()).mean() >= 0.97
