import numpy as np
import pandas as pd
import pytest
from scipy import stats

import torchdemeter as td
from scripts.study_analyses import gene_average, plant, recovery
from tests.analysis.direct import by_id, by_rank, random_scores, weighted_fit
from torchdemeter.cli.main import main

SCORES, SD = random_scores(12, 60)
LEVELS = random_scores(15, 60, seed=1)[0]
MUTATED = (random_scores(15, 60, seed=2, missing=0)[0].rank(axis=1) <= 15) * 2.0
CASE = list(SCORES.columns[:20])


@pytest.mark.parametrize("preset", [None, "paper"])
def test_associations_equal_a_direct_calculation(preset):
    features = {"expression": LEVELS.T.iloc[::-1], "hotspot": MUTATED.iloc[:, 10:]}
    table = td.biomarkers(SCORES, sd=SD, top=15, preset=preset, **features).associations
    x, sd, expected = by_id(SCORES), by_id(SD), []
    y = {"expression": by_id(LEVELS), "hotspot": by_id(MUTATED / 2)}
    for row in table.itertuples():
        lines = slice(10 if row.kind == "hotspot" else 0, None)
        score, error, feature = x[row.gene][lines], sd[row.gene][lines], y[row.kind][row.feature][lines]
        r, slope, p, n = weighted_fit(score, feature, error**-2)
        expected.append((r, slope, p if preset else weighted_fit(by_rank(score, error), feature, 1)[2], n))
    assert len(table) == 12 * 30
    np.testing.assert_allclose(table[["correlation", "slope", "p_value", "n_lines"]], expected, rtol=1e-4, atol=1e-6)
    np.testing.assert_allclose(table.fdr, stats.false_discovery_control(table.p_value))


@pytest.mark.parametrize(
    ("kind", "feature", "sign", "expected"),
    [
        ("expression", 0, 1, "CYCLOPS"),
        ("copy_number", 0, 1, "CYCLOPS"),
        ("expression", 0, -1, "oncogene expression"),
        ("copy_number", 0, -1, ""),
        ("hotspot", 0, -1, "oncogene mutation"),
        ("hotspot", 0, 1, ""),
        ("damaging", 0, -1, ""),
        ("expression", 13, 1, "paralog loss"),
        ("damaging", 13, -1, "paralog loss"),
        ("expression", 13, -1, "interaction"),
        ("hotspot", 2, 1, "interaction"),
        ("expression", 3, 1, ""),
    ],
)
def test_top_feature_gets_the_papers_class(kind, feature, sign, expected):
    scores = SCORES.copy()
    scores.iloc[0] += sign * MUTATED.iloc[feature]
    paralogs = pd.DataFrame([["S13", "S0"]])
    interactions = pd.DataFrame({"gene1": [100, 100], "gene2": [102, 113], "source": "x"})
    table = td.biomarkers(scores, "S0", paralogs=paralogs, interactions=interactions, **{kind: MUTATED}).associations
    assert (table.feature_symbol[0], table.biomarker_class[0]) == (f"S{feature}", expected)
    assert table.relation[0] == {0: "self", 13: "paralog", 2: "interaction", 3: ""}[feature]
    assert set(table.biomarker_class[1:]) == {""}


@pytest.mark.parametrize(("own", "expected"), [("S0 (100)", "CYCLOPS"), ("S13 (113)", "paralog loss")])
def test_a_related_gene_wins_over_neighbours_of_the_same_copy_number(own, expected):
    labels = [f"N{number} ({number})" for number in range(20)]
    labels[9] = own
    segment = pd.DataFrame([SCORES.iloc[0] + LEVELS.iloc[0] / 2] * 20, labels)
    table = td.biomarkers(SCORES, "S0", copy_number=segment, paralogs=pd.DataFrame([["S0", "S13"]]), top=1).associations
    assert table.biomarker_class[0] == expected


def test_rare_mutations_are_noted_and_not_tested():
    rare = MUTATED * (np.arange(60) < 2)
    result = td.biomarkers(SCORES, damaging=rare)
    assert result.associations.empty
    assert result.record["notes"][0]["count"] == 15
    assert result.summary()[1].startswith("0 genes")


def test_groups_under_the_preset_equal_students_t_test():
    table = td.biomarkers(SCORES, case=CASE, preset="paper").differences.sort_values("gene")
    case, control = SCORES[CASE], SCORES.drop(columns=CASE)
    np.testing.assert_allclose(table.p_value, stats.ttest_ind(case, control, axis=1, nan_policy="omit")[1], rtol=1e-4)
    np.testing.assert_allclose(table.effect, case.mean(axis=1) - control.mean(axis=1), atol=1e-6)
    assert table.n_case.tolist() == case.count(axis=1).tolist()


def test_groups_by_default_are_compared_by_rank_and_precision():
    table = td.biomarkers(SCORES, sd=SD, case=",".join(CASE)).differences
    x, sd, is_case = by_id(SCORES), by_id(SD), 1.0 * SCORES.columns.isin(CASE)
    for row in table.itertuples():
        assert row.effect == pytest.approx(weighted_fit(x[row.gene], is_case, sd[row.gene] ** -2)[1], abs=1e-6)
        assert row.p_value == pytest.approx(weighted_fit(by_rank(x[row.gene], sd[row.gene]), is_case, 1)[2], rel=1e-4)


@pytest.mark.parametrize("header", ["", "CCLE_Name\n"])
def test_a_file_lists_the_case_lines_among_others(header, tmp_path):
    (path := tmp_path / "mutants.txt").write_text(header + "\n".join([*CASE, "UNSCREENED", CASE[0]]))
    for case in (path, str(path)):
        result = td.biomarkers(SCORES, case=case, out=tmp_path, overwrite=True)
        pd.testing.assert_frame_equal(result.differences, td.biomarkers(SCORES, case=CASE).differences)
        assert [note["items"] for note in result.record["notes"]] == [["UNSCREENED"]]


def test_small_groups_claim_no_more_than_their_orders_allow():
    scores = pd.DataFrame([[1, 2, 3, 7, 8, 9], [1, np.nan, np.nan, 7, 8, 9]], SCORES.index[:2], SCORES.columns[:6])
    np.testing.assert_allclose(td.biomarkers(scores, case=CASE[:3]).differences.p_value, [2 / 20, np.nan])


def test_common_essential_and_selective_genes():
    scores = pd.DataFrame(np.random.default_rng(0).normal(0, 0.1, (12, 60)), SCORES.index, SCORES.columns)
    scores.iloc[0] -= 1
    scores.iloc[1, :3] -= 1.2
    scores.iloc[2, :40] -= 1.2
    scores.iloc[3, 0] = -0.55
    scores.iloc[4] = np.nan
    table = td.biomarkers(scores).dependencies
    assert table.symbol[table.common_essential].tolist() == ["S0"]
    assert table.symbol[table.selective].tolist() == ["S2", "S1"]
    assert not td.biomarkers(scores, threshold=-2).dependencies.common_essential.any()
    assert not td.biomarkers(scores, sd=SD * 0 + 1).dependencies.selective.any()


def test_command_takes_depmap_files_and_a_column_of_the_model_table(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    ids = [f"ACH-{number:06}" for number in range(60)]
    lineage = ["Bone, soft"] * 20 + ["Lung"] * 30 + [""] * 10
    pd.DataFrame({"ModelID": ids, "CCLEName": SCORES.columns, "Lineage": lineage}).to_csv("Model.csv", index=False)
    MUTATED.T.set_axis(ids).to_csv("hotspot.csv")
    scores = SCORES.copy()
    scores.iloc[0] -= MUTATED.iloc[0]
    scores.iloc[1, :20] -= 2
    scores.to_csv("scores.csv")
    words = ["biomarkers", "scores.csv", "--hotspot", "hotspot.csv", "--out", "out"]
    words += ["--groups", "Model.csv", "--group-by", "Lineage"]
    assert main([*words, "--case", "Bone, soft"]) == 2
    assert "ACH-000000" in capsys.readouterr().err
    assert main([*words, "--case", "Bone, soft", "--cell-lines", "Model.csv"]) == 0
    assert "oncogene mutation 1" in capsys.readouterr().out
    first = pd.read_csv("out/differences.csv").iloc[0]
    assert (first.symbol, first.n_control) == ("S1", scores.iloc[1, 20:50].count())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"damaging": LEVELS}, "not a matrix of mutations"),
        ({"expression": LEVELS.iloc[:, :19]}, "has 19 of the 60"),
        ({"expression": "absent.csv"}, "no such file"),
        ({"paralogs": pd.DataFrame([["a", "b"]])}, "Give --expression"),
        ({"paralogs": pd.DataFrame([["a", "b"]]), "expression": LEVELS}, "no gene is in"),
        ({"case": "L1,L2"}, "Did you mean L1_LUNG"),
        ({"case": CASE[:1]}, "each group needs 2"),
        ({"case": CASE, "control": CASE[-2:]}, "both have"),
        ({"control": CASE}, "Give --case"),
        ({"case": "x", "groups": pd.DataFrame({"cell_line": CASE, "group": "y"})}, "group 'x'. It has 'y'"),
        ({"case": "y", "groups": pd.DataFrame({"cell_line": CASE, "group": ["Y", *"y" * len(CASE[1:])]})}, "nearly"),
        ({"threshold": np.nan}, "Give a number"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(td.InputError, match=message):
        td.biomarkers(SCORES, **options)


def test_a_fit_recovers_planted_complexes_and_biomarkers_with_fewer_false_partners_than_the_gene_average():
    planted = plant(7, genes=400, lines=80)
    run = td.fit(planted.screens, **planted.controls, threads=1)
    fitted, average = recovery(planted, run), recovery(planted, gene_average(planted.screens))
    assert fitted["members in the top 4"] > 0.35  # 0.01 by chance
    assert fitted["first, in its class"] > 0.6
    assert np.nan_to_num(fitted["false partners"]) < average["false partners"]


def test_published_common_essentials_are_those_of_crispr(shared):
    table = td.biomarkers(shared / "data" / "published_scores.csv.gz").dependencies
    crispr = pd.read_csv(shared / "data" / "controls" / "crispr_common_essentials.csv").gene.str.split().str[0]
    assert table.symbol[table.common_essential].isin(crispr).mean() > 0.8
