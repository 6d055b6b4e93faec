import numpy as np
import pandas as pd
import pytest
from scipy import stats

import torchdemeter as td
from tests.analysis.direct import random_scores, weighted_fit
from tests.results.made_up import MadeUp
from torchdemeter.cli.main import main
from torchdemeter.stats.rsa import rsa

SCORES, SD = random_scores(120, 30, missing=0.05)
SCORES.iloc[:40] -= 1
POSITIVE, NEGATIVE = [f"S{number}" for number in range(40)], list(range(140, 200))
CONTROLS = {"positive": POSITIVE, "negative": NEGATIVE}


def direct_separation(positive, negative):
    positive, negative = positive.dropna(), negative.dropna()
    return [
        (positive.mean() - negative.mean()) / np.sqrt(positive.var() + negative.var()),
        (positive.median() - negative.median()) / stats.median_abs_deviation(negative),
        stats.mannwhitneyu(negative, positive).statistic / len(positive) / len(negative),
    ]


def test_separation_equals_its_definitions():
    scores = SCORES.round(1)  # with ties
    result = td.evaluate(scores, sd=SD, **CONTROLS)
    by_line = [direct_separation(values[:40], values[40:100]) for _, values in scores.items()]
    means = (scores / SD**2).sum(axis=1) / (scores.notna() / SD**2).sum(axis=1)
    np.testing.assert_allclose(result.lines[["ssmd", "nnmd", "auc"]], by_line, rtol=1e-5)
    overall = result.measures.iloc[0]
    assert overall[["ssmd", "nnmd", "auc"]].tolist() == pytest.approx(
        direct_separation(means[:40], means[40:100]), 1e-5
    )
    assert overall.line_nnmd == pytest.approx(np.median(by_line, axis=0)[1], 1e-5)


def test_each_lines_unexpressed_genes_are_its_negative_controls():
    expression = (random_scores(120, 30, seed=1)[0] + 0.3).iloc[:, 1:].clip(lower=0)
    lines = td.evaluate(SCORES, positive=POSITIVE, expression=expression.T).lines.set_index("cell_line")
    for line, levels in expression.items():
        expected = direct_separation(SCORES[line][:40], SCORES[line][40:][levels[40:] < 0.1])
        assert lines.loc[line, ["ssmd", "nnmd", "auc"]].tolist() == pytest.approx(expected, 1e-5)
    assert np.isnan(lines.ssmd["L0_LUNG"])


def test_controls_that_a_fit_used_are_held_out_or_else_flagged(tmp_path):
    made = MadeUp(genes={f"{number:02}": (f"S{number}", [1, 1, 1]) for number in range(30)})
    run = made.write(tmp_path)  # its controls are genes 0 to 2
    own = td.evaluate(run)
    assert own.record["held_out"] is False
    assert "may flatter" in own.record["notes"][-1]["what"]
    fair = td.evaluate(run, positive=POSITIVE[2:14], negative=["S0", *POSITIVE[14:30]])
    assert fair.record["held_out"] is True
    assert fair.measures[["n_positive", "n_negative"]].to_numpy().tolist() == [[11, 16]]


def test_agreement_with_crispr_scores_equals_pandas():
    noise = random_scores(120, 30, seed=3)[0]
    crispr = (SCORES + noise).iloc[10:, 5:]
    ids = pd.DataFrame({"DepMap_ID": [f"ACH-{number:06}" for number in range(30)], "CCLE_Name": SCORES.columns})
    shipped = crispr.T.set_axis(ids.DepMap_ID[5:]).iloc[::-1, ::-1]
    result = td.evaluate(SCORES, against=shipped, cell_lines=ids)
    np.testing.assert_allclose(result.lines.agreement, SCORES.corrwith(crispr)[SCORES.columns], atol=1e-5)
    np.testing.assert_allclose(result.agreement.agreement, SCORES.corrwith(crispr, axis=1)[crispr.index], atol=1e-5)
    assert result.measures.agreement[0] == pytest.approx(SCORES.mean(axis=1).corr(crispr.mean(axis=1)), abs=1e-5)
    weighted = td.evaluate(SCORES, sd=SD, against=crispr).agreement.agreement[0]
    rows = (frame.loc["S10 (110)", crispr.columns].to_numpy() for frame in (SCORES, crispr, SD**-2))
    assert weighted == pytest.approx(weighted_fit(*rows)[0], abs=1e-5)


def test_biases_are_near_zero_until_they_are_planted():
    rng = np.random.default_rng(0)
    batches = pd.DataFrame({"cell_line": SCORES.columns, "batch": np.resize(["a", "b", "c"], 30)})
    uneven = SCORES.copy()
    uneven.iloc[:40] += rng.normal(0, 0.3, 30)
    shifted = SCORES + np.tile(rng.normal(0, 0.3, (120, 3)), 10)
    clean, by_quality, by_batch = (
        td.evaluate(scores, batches=batches, **CONTROLS).measures.iloc[0] for scores in (SCORES, uneven, shifted)
    )
    assert clean[["essential_correlation", "quality_correlation", "batch_variance"]].abs().max() < 0.05
    assert by_quality.essential_correlation > 0.3
    assert by_quality.quality_correlation < -0.5
    tests = [stats.f_oneway(*(row[start::3].dropna() for start in range(3))) for _, row in shifted.iterrows()]
    gain = 2 * (np.array([test.statistic for test in tests]) - 1)
    assert by_batch.batch_variance == pytest.approx((gain / (gain + shifted.count(axis=1) - 1)).mean(), abs=1e-4)


def test_baselines_are_the_gene_average_and_rsa_of_z_scores():
    made = td.simulate("medium", genes=100, lines=6)
    z_scores = pd.concat([(batch - batch.mean()) / batch.std(ddof=0) for batch in made.fold_changes.values()])
    hairpins = made.targets.join(z_scores.groupby(level=0).mean(), on="Barcode Sequence").set_index("Gene ID")
    hairpins = hairpins[made.gene_effect.index].drop("NO_CURRENT")
    expected = {
        "gene_average": hairpins.groupby(level=0).mean(),
        "rsa": hairpins.apply(lambda values: rsa(values, values.index)),
    }
    for method, scores in expected.items():
        against = scores.rename_axis("gene")
        result = td.evaluate(made.gene_effect, against=against, screens=made.fold_changes, targets=made.targets)
        np.testing.assert_allclose(result.lines.agreement[result.lines.method == method], 1, atol=1e-5)
    assert result.measures.batch_variance.notna().all()


def test_command_shows_a_fit_beating_both_baselines(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    made = td.simulate("tiny", out=".")
    td.fit("lfc_1.csv", targets="targets.csv", positive=made.positive, negative=made.negative, out="run", threads=1)
    words = "evaluate run --against true_gene_effect.csv --screens lfc_1.csv --targets targets.csv --out out"
    assert main(words.split()) == 0
    assert capsys.readouterr().out.split()[:3] == ["scores", "gene_average", "rsa"]
    measures = pd.read_csv("out/measures.csv", index_col="method")
    assert measures.line_agreement.idxmax() == measures.agreement.idxmax() == "scores"
    assert td.evaluate("run", against="run").measures.gene_agreement[0] == pytest.approx(1)


def test_one_cell_line_is_enough():
    measures = td.evaluate(SCORES.iloc[:, :1], against=SCORES, **CONTROLS).measures.iloc[0]
    assert measures.ssmd == pytest.approx(measures.line_ssmd)
    assert measures.line_agreement == pytest.approx(1)
    assert np.isnan(measures.essential_correlation)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "nothing to judge"),
        ({"positive": POSITIVE}, "needs both"),
        ({"positive": ["x"], "negative": NEGATIVE}, "lists 'x'"),
        ({"positive": POSITIVE, "negative": POSITIVE}, "both have"),
        ({**CONTROLS, "expression": SCORES.clip(lower=0)}, "Give one of them"),
        ({"positive": POSITIVE, "expression": SCORES + 9}, "none is below 0.1"),
        ({"against": SCORES.rename(lambda label: label.replace("S", "T").replace("(", "(9"))}, "0 genes in common"),
        ({"against": SCORES.add_prefix("X")}, "has 0 of the 30"),
        ({**CONTROLS, "targets": "targets.csv"}, "--screens"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(td.InputError, match=message):
        td.evaluate(SCORES, **options)


def test_a_runs_lines_are_judged_unshrunk_and_a_failed_screen_is_named():
    made = td.simulate("demo", genes=500)
    values = made.fold_changes["lfc_1"]
    values.iloc[:, 3] = np.random.default_rng(0).permutation(values.iloc[:, 3])
    run = td.fit(values, targets=made.targets, positive=made.positive, negative=made.negative)
    found, failed = td.evaluate(run, keep_filtered=True), values.columns[3]
    auc = found.lines.set_index("cell_line")["auc"]
    assert np.isnan(auc[failed])
    assert (found.verdict.level, found.verdict.findings[0].labels) == ("caution", (failed,))
    for line, own in run.unshrunk_effect.drop(failed).iterrows():
        sides = (own[run.genes[f"{kind}_control"]].dropna() for kind in ("positive", "negative"))
        assert auc[line] == pytest.approx(direct_separation(*sides)[2])


def test_the_papers_log10_expression_gives_the_controls_of_its_rpkm():
    rpkm = (random_scores(120, 30, seed=1)[0] + 0.3).clip(lower=0)
    plain, logged = (td.evaluate(SCORES, positive=POSITIVE, expression=x) for x in (rpkm, np.log10(rpkm * 0.99 + 1e-3)))
    pd.testing.assert_frame_equal(logged.lines, plain.lines)
    assert "log10(RPKM + 0.001)" in logged.record["notes"][0]["what"]
    with pytest.raises(td.InputError, match="Give --unexpressed-below"):
        td.evaluate(SCORES, positive=POSITIVE, expression=rpkm - 1)
    shifted = td.evaluate(SCORES, positive=POSITIVE, expression=rpkm - 1, unexpressed_below=-0.9)
    pd.testing.assert_frame_equal(shifted.lines, plain.lines)


def test_the_verdict_follows_the_controls():
    apart = SCORES.sub(np.arange(len(SCORES)) < 40, axis=0)
    assert td.evaluate(apart, **CONTROLS).verdict.level == "good"
    assert td.evaluate(-apart, **CONTROLS).verdict.level == "poor"
    assert td.evaluate(apart, against=SCORES).verdict.level == "unchecked"
    [_, failed] = sorted(td.evaluate(apart.assign(L3_LUNG=-apart.L3_LUNG), **CONTROLS).verdict, key=lambda x: x.check)
    assert failed.labels == ("L3_LUNG",)
