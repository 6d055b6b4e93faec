"""Pools, batches, time courses, formulas, libraries and controls, from files to calls."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import torchdemeter as td
from scripts.contrast_accuracy import found
from scripts.count_simulation import draw_experiment
from tests.models.screenbeam.screens import SAMPLES, screen
from torchdemeter.cli.main import main
from torchdemeter.results.contrasts import target_rows

CASES = Path(__file__).parents[1] / "fixtures" / "cases"
ENDS = {"case": "end_1,end_2", "control": "t0_1,t0_2"}


def run(case, **options):
    sheet = CASES / case / "samples.csv"
    return td.contrast(CASES / case / "counts.csv", **({"samples": sheet} if sheet.exists() else ENDS) | options)


def hits(result):
    return result.genes[result.genes.fdr <= 0.1].set_index("gene").sort_index()


def checks(result):
    return {finding.check: finding.level for finding in result.verdict}


def test_a_batch_is_not_taken_for_the_drug():
    plain = run("contrast-batch-confounded")
    assert len(hits(plain)) <= 2
    by_formula = run("contrast-batch-confounded", design="~ batch + condition", test="condition")
    pd.testing.assert_frame_equal(by_formula.genes, plain.genes, atol=0.01)
    assert checks(run("contrast-batch-confounded", design="~ condition", test="condition"))["formula"] == "caution"


@pytest.mark.parametrize("options", [{}, {"design": "~ condition", "test": "condition"}])
def test_sides_in_separate_batches_are_never_called_good(options):
    sheet = pd.DataFrame({"sample": ["s0", "s1", "s5", "s6"], "condition": ["drug", "drug", "DMSO", "DMSO"]})
    assert (
        checks(run("contrast-batch-confounded", samples=sheet.assign(batch=list("AABB")), **options))["batches"]
        == "caution"
    )


def test_named_controls_are_flagged_and_are_no_hit():
    result = run("contrast-controls-pooled-as-gene")
    (row,) = result.genes[result.genes.control].itertuples()
    assert (row.gene, row.n_reagents, row.reason) == ("NonTargeting", 40, "negative control")
    assert "NonTargeting" not in hits(result).index
    assert (hits(result).effect < 0).all()


@pytest.mark.parametrize(
    ("name", "flagged"),
    [
        ("shGFP", [True]),
        ("lacZ", [True]),
        ("Non-Targeting_07", [True]),
        ("CTRL", [False]),
        ("LUC7L", [False]),
        ("#N/A", []),
    ],
)
def test_the_usual_names_of_controls_are_known(name, flagged):
    table = screen(20)[0].replace({"g0003": name})
    genes = td.contrast(table, **SAMPLES).genes
    assert genes.control[genes.gene == name].tolist() == flagged


def test_two_control_hairpins_set_zero_in_a_library_of_hits():
    result = run("contrast-few-controls-wrong-sign", negative=CASES / "contrast-few-controls-wrong-sign" / "neg.txt")
    assert list(hits(result).index) == [f"G00{i}" for i in range(10)]
    truth = [-4, -3.8, -3.6, -3.4, -3.2, -3, -2.8, -2.4, -2, -1.6]
    np.testing.assert_allclose(hits(result).unshrunk_effect, truth, atol=0.45)
    assert (hits(result).effect < -1).all()


def test_genes_may_come_from_a_library(tmp_path):
    folder = CASES / "contrast-genes-in-separate-file"
    words = ["contrast", str(folder / "counts.txt"), "--case", ENDS["case"], "--control", ENDS["control"]]
    assert main([*words, "--library", str(folder / "chip.csv"), "--out", str(tmp_path)]) == 0
    assert hits(td.load_contrast(tmp_path)).effect.to_dict() == {"G000": pytest.approx(-3, abs=0.4)}
    with pytest.raises(td.InputError, match="has only 0 of the 120 reagents"):
        td.contrast(folder / "counts.txt", **ENDS, library=pd.DataFrame({"reagent": ["a"], "gene": ["A1BG"]}))


def test_a_hairpin_with_several_genes_counts_for_each():
    result = run("contrast-shared-hairpin-splits-gene")
    assert hits(result).n_reagents.to_dict() == {"G000": 4}
    assert pytest.approx(-0.74, abs=0.2) == hits(result).effect.G000
    reagent, gene = target_rows(result.genes, result.reagents)
    assert result.genes.gene[gene[reagent == 2]].tolist() == ["G000", "PARALOG", "PSEUDO"]


def test_hairpins_that_drop_out_give_their_gene_a_large_effect():
    result = run("contrast-toxic-hairpins-no-hits")
    genes = result.genes.set_index("gene").loc[["G000", "G001", "G002"]]
    assert (genes.unshrunk_effect + 1.96 * genes.unshrunk_se < 0).all()
    assert (genes.unshrunk_effect < -4).all()
    assert (genes.effect < -2).all() or checks(result)["wide_null"] == "caution"


def test_drug_and_vehicle_meet_at_each_time_in_their_names():
    effect = hits(run("timecourse-drug-arms")).set_index("contrast", append=True).effect.G000
    assert effect.drug_d14_vs_DMSO_d14 < effect.drug_vs_DMSO < effect.drug_d7_vs_DMSO_d7 < -1


def test_rows_of_unmapped_reads_are_no_genes():
    assert len(run("counts-unmapped-rows").genes) == 30


@pytest.mark.parametrize("named", ["options", "batch", "formula"])
def test_pools_in_one_table_give_the_hits_of_the_whole(named):
    table, _ = screen(300, hits=0.1, off_target=0.3)
    rng, reads, first = np.random.default_rng(0), table.iloc[:, 2:], (table.index // 5 % 2 == 0)[:, None]
    strays = rng.poisson(0.003 * reads)
    split = [
        reads.where(first.repeat(6, 1), strays).add_suffix("A"),
        (3 * reads).mask(first.repeat(6, 1), strays).add_suffix("B"),
    ]
    pooled = pd.concat([table.iloc[:, :2], *split], axis=1)
    names = pooled.columns[2:]
    sheet = pd.DataFrame({"sample": names, "condition": np.where(names.str[0] == "t", "end", "day0")})
    options = {
        "options": {"case": names[names.str[0] == "t"], "control": names[names.str[0] == "c"]},
        "batch": {"samples": sheet.assign(batch=names.str[-1])},
        "formula": {"samples": sheet, "design": "~ condition", "test": "condition"},
    }
    result, whole = td.contrast(pooled, **options[named]), td.contrast(table, **SAMPLES)
    assert len(set(hits(result).index) ^ set(hits(whole).index)) <= 3
    np.testing.assert_allclose(result.reagents.fold_change, whole.reagents.fold_change, atol=0.35)


def screened_apart(table, pools, hopping):
    """Its controls have the whole library. Each of two pools has its own final samples, and r1480 on are in both."""
    rng, ends = np.random.default_rng(0), table[SAMPLES["case"]]
    own = {name: (table.index // 5 % pools == i) | (table.index >= 1480) for i, name in enumerate("AB")}
    split = [
        (depth * ends).where(own[name][:, None].repeat(3, 1), rng.poisson(hopping * depth * ends)).add_suffix(name)
        for name, depth in (("A", 1), ("B", 3))
    ]
    return pd.concat([table.drop(columns=SAMPLES["case"]), *split], axis=1), own["A"] | own["B"]


@pytest.mark.parametrize(
    ("named", "plasmids", "pools", "hopping"),
    [("options", 1, 2, 0), ("batch", 1, 2, 0.003), ("formula", 3, 2, 0.003), ("options", 3, 3, 0.003)],
)
def test_pools_against_a_plasmid_of_the_whole_library_give_the_true_effects(named, plasmids, pools, hopping):
    table, truth = screen(300, hits=0.1)
    pooled, screened = screened_apart(table, pools, hopping)
    starts, ends = SAMPLES["control"][:plasmids], list(pooled.filter(regex="^t"))
    sheet = pd.DataFrame({"sample": starts + ends, "condition": ["plasmid"] * plasmids + ["end"] * 6})
    options = {
        "options": {"case": ends, "control": starts},
        "batch": {"samples": sheet.assign(batch=[""] * plasmids + list("AAABBB"))},
        "formula": {"samples": sheet, "design": "~ condition", "test": "condition"},
    }
    result = td.contrast(pooled, **options[named])
    error = result.reagents.fold_change - table.gene.map(truth)
    assert abs(error.median()) < 0.1
    assert error.std() < 0.5
    assert error[screened].count() > 0.98 * screened.sum()
    assert error[~screened].count() <= 0.01 * (~screened).sum()
    assert len(set(hits(result).index) ^ set(table.gene[screened & (table.index < 150)])) <= 3
    [design] = result.record["contrasts"].values()
    assert (design["control"], [set(pool) for pool in design["pools"]]) == (
        starts,
        [{*starts, *ends[:3]}, {*starts, *ends[3:]}],
    )
    assert sorted(result.samples["sample"]) == sorted(starts + ends)


def test_a_bottleneck_is_not_taken_for_pools():
    table, _ = screen(200)
    table[SAMPLES["case"]] *= np.random.default_rng(0).random((1000, 3)) < 0.1
    result = td.contrast(table, **SAMPLES)
    assert "pools" not in result.record["contrasts"]["treatment_vs_control"]
    assert result.reagents.fold_change.count() > 990


@pytest.mark.parametrize("design", ["time course", "2 x 2", "dose series"])
def test_a_formulas_calls_and_intervals_are_honest(design):
    made = draw_experiment(design)
    result = td.contrast(made.counts, samples=made.sheet, design=made.formula, test=made.term)
    genes, hit = result.genes.set_index("gene").loc[made.truth.index], made.truth != 0
    called = genes.fdr <= 0.1
    assert 0.03 < (genes.p_value[~hit] < 0.05).mean() < 0.07
    assert called[hit].mean() > found(result.reagents.groupby("gene").fold_change.mean(), hit)
    assert (~hit[called]).mean() <= 0.15
    assert ((genes.unshrunk_effect - made.truth).abs() < 1.96 * genes.unshrunk_se)[hit].mean() >= 0.9
    assert (np.sign(genes[called][["effect", "z"]]).eq(np.sign(genes.unshrunk_effect[called]), axis=0)).all(axis=None)


def test_each_reagents_estimate_is_that_of_least_squares_on_its_own_values():
    rng = np.random.default_rng(0)
    sheet = pd.DataFrame({"sample": list("abcdefgh"), "dose": rng.random(8), "batch": list("xxxxyyyy")})
    matrix = np.column_stack([sheet.dose, sheet.batch == "x", sheet.batch == "y"])
    logs = 10 + rng.normal(0, 1, (60, 3)) @ matrix.T
    slopes = np.linalg.lstsq(matrix, logs.T)[0][0]
    logs[np.arange(60), rng.integers(0, 8, 60)] = np.nan
    table = pd.DataFrame(logs, [f"r{i}" for i in range(60)], list("abcdefgh")).assign(gene=[*"ABCDEFGHIJKL"] * 5)
    result = td.contrast(table, samples=sheet, design="~ batch + dose", test="dose", normalise="none", values="log")
    assert np.ptp(result.reagents.fold_change - slopes) < 1e-6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"test": "condition"}, "Give all three"),
        ({"design": "~ condition"}, "Its terms are 'condition'"),
        ({"design": "~ condition", "test": "condition", "preset": "paper"}, "takes no --design"),
        ({"design": "~ condition", "test": "condition", "paired": True}, "add replicate to the formula"),
        ({"design": "~ condition", "test": "condition", "control": "water"}, "'water' is no level"),
        ({"zero": "controls"}, "needs negative controls"),
    ],
)
def test_options_that_do_not_go_together_are_refused(options, message):
    with pytest.raises(td.InputError, match=message):
        run("timecourse-drug-arms", **options)


def test_brd4_and_the_killing_controls_lead_the_screen_that_found_it(shared):
    sides = {"case": "Reads_A_T14,Reads_B_T14", "control": "Reads_A_T0,Reads_B_T0"}
    genes = td.contrast(shared / "data" / "zuber2011.txt", **sides).genes.set_index("gene")
    assert {"Brd4", "Rpa3", "Pcna"} <= set(genes.index[:10])
    assert genes.control.Renilla


def test_barcoded_counts_find_the_driver_of_thp1(shared):
    folder = shared / "data" / "thp1"
    names = [f"Day{day}_DMSO_{replicate}" for day in (7, 14, 21) for replicate in "ABC"]
    sheet = pd.DataFrame({"sample": ["T0", *names], "condition": ["T0", *(name[:-2] for name in names)]})
    options = {"samples": sheet, "library": folder / "annotation.txt", "design": "~ time", "test": "time"}
    assert {"NRAS", "RPL30", "PSMA1"} <= set(hits(td.contrast(folder / "drugs_hMetab1.txt", **options)).index)
