"""`--adjust`, and the default's check against lineage."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import torchdemeter as td
from scripts.study_analyses import lineage_p_values, null_scores, with_lineages
from tests.analysis.direct import by_id, random_scores
from tests.manual import run_command
from tests.results.made_up import MadeUp

RNG = np.random.default_rng(0)
TISSUES = np.array(["LUNG"] * 35 + ["SKIN"] * 25 + ["LARGE_INTESTINE"] * 16 + ["BONE"] * 3 + ["LIVER"])
LINES = [f"L{number}_{tissue}" for number, tissue in enumerate(TISSUES)]
SCORES, SD, LEVELS = (part.set_axis(LINES, axis=1) for part in (*random_scores(8, 80), random_scores(6, 80, 1)[0]))
TABLE = pd.DataFrame(
    {"CCLE_ID": LINES, "plate": RNG.integers(1, 4, 80), "age": RNG.uniform(20, 80, 80), "is_lung": TISSUES == "LUNG"}
)
ADJUST = {"adjust": ["lineage", "plate", "Age", "is_lung"], "cell_lines": TABLE}
DESIGN = np.column_stack([pd.get_dummies(TISSUES), pd.get_dummies(TABLE.plate), TABLE.age, TABLE.is_lung]).astype(float)


def residuals(y, weights):
    kept, root = ~np.isnan(y), np.sqrt(weights)
    return y - DESIGN @ np.linalg.lstsq((DESIGN * root[:, None])[kept], (y * root)[kept], rcond=None)[0]


def regression(y, x, weights):
    """The partial correlation, and the coefficient of x with its p-value, from one least-squares fit."""
    kept, root = ~np.isnan(x + y), np.sqrt(weights)
    design, target = (np.column_stack([x, DESIGN]) * root[:, None])[kept], (y * root)[kept]
    coefficients, _, rank, _ = np.linalg.lstsq(design, target, rcond=None)
    free = kept.sum() - rank
    variance = np.square(target - design @ coefficients).sum() / free
    t = coefficients[0] / np.sqrt(variance * np.square(np.linalg.pinv(design, 1e-12)[0]).sum())
    return t / np.sqrt(t * t + free), coefficients[0], 2 * stats.t.sf(abs(t), free)


def normal_scores(y, sd):
    ranks = pd.Series(residuals(y, sd**-2) / sd).rank()
    return stats.norm.ppf((ranks - 0.5) / ranks.count())


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_adjusted_biomarkers_equal_a_direct_regression(preset):
    found = td.biomarkers(SCORES, sd=SD, expression=LEVELS, case=LINES[::3], top=6, preset=preset, **ADJUST)
    y, sd, x = by_id(SCORES), by_id(SD), by_id(LEVELS)

    def expected(gene, feature):
        r, slope, p = regression(y[gene], feature, sd[gene] ** -2)
        ranked = regression(normal_scores(y[gene], sd[gene]), feature, np.ones(80))[2]
        return r, slope, p if preset == "paper" else ranked

    table, groups = found.associations, found.differences
    assert len(table) == 48
    direct = [expected(row.gene, x[row.feature]) for row in table.itertuples()]
    np.testing.assert_allclose(table[["correlation", "slope", "p_value"]], direct, rtol=1e-4, atol=1e-6)
    direct = [expected(gene, 1.0 * (np.arange(80) % 3 == 0))[1:] for gene in groups.gene]
    np.testing.assert_allclose(groups[["effect", "p_value"]], direct, rtol=1e-4, atol=1e-6)


def test_adjusted_partners_equal_a_direct_regression_and_the_search_finds_the_best():
    table = td.codependency(SCORES, sd=SD, top=7, preset="paper", **ADJUST).partners
    y, sd = by_id(SCORES), by_id(SD)
    direct = [regression(y[a], y[b], 1 / (sd[a] * sd[b]))[::2] for a, b in zip(table.gene, table.partner, strict=True)]
    np.testing.assert_allclose(table[["correlation", "p_value"]], direct, rtol=1e-4, atol=1e-6)
    best = td.codependency(SCORES, sd=SD, top=2, preset="paper", **ADJUST).partners
    assert best.partner.tolist() == table.partner[table["rank"] <= 2].tolist()


def test_p_values_are_uniform_under_a_null_with_lineage_effects_only_once_adjusted():
    rng = np.random.default_rng(3)
    scores, lineages = with_lineages(null_scores(rng, 600, 200), rng)
    for p in lineage_p_values(scores, lineages, False, 2_000, rng).values():
        assert (p < 0.01).mean() > 0.02
    for p in lineage_p_values(scores, lineages, True, 30_000, rng).values():
        for level, margin in ((0.5, 0.03), (0.05, 0.1), (0.005, 0.3)):
            assert (p < level).mean() == pytest.approx(level, rel=margin)


def confounded_screen():
    """S0 and S1 differ in lung lines, which are mostly the mutants. S2 and S3 follow the mutation itself."""
    mutant = np.random.default_rng(1).random(80) < np.where(TISSUES == "LUNG", 0.8, 0.15)
    scores = SCORES.copy()
    scores.iloc[:2] -= 1.5 * (TISSUES == "LUNG")
    scores.iloc[2:4] -= 1.5 * mutant
    return scores, mutant


@pytest.mark.parametrize("known", ["names", "sample_info", "models"])
def test_the_default_flags_what_lineage_explains(known):
    (scores, mutant), ids = confounded_screen(), [f"ACH-{number:06}" for number in range(80)]
    tables = {
        "names": None,
        "sample_info": pd.DataFrame(
            {"CCLE_ID": ids, "disease": [*map(str.lower, TISSUES[:9]), *TISSUES[9:]], "in_DRIVE": True}
        ),
        "models": pd.DataFrame({"ModelID": ids, "CCLEName": LINES}),
    }
    scores = scores if known == "names" else scores.set_axis(ids, axis=1)
    hotspot = pd.DataFrame([1.0 * mutant], ["KRAS (3845)"], scores.columns)
    options = {"case": scores.columns[mutant], "hotspot": hotspot, "cell_lines": tables[known]}
    plain, adjusted = td.biomarkers(scores, **options), td.biomarkers(scores, adjust="lineage", **options)
    for name in ("associations", "differences"):
        table, within = (getattr(found, name).set_index("symbol").sort_index() for found in (plain, adjusted))
        assert table.index[table.confounded].tolist() == ["S0", "S1"]
        assert within.index[within.fdr < 0.01].tolist() == ["S2", "S3"]
        np.testing.assert_allclose(table.lineage_p_value, within.p_value)
    assert (plain.verdict.level, adjusted.verdict.level) == ("caution", "good")
    assert set(plain.verdict.findings[0].labels) == {"S0", "S1", "S0 with KRAS", "S1 with KRAS"}


def test_the_command_says_so(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    confounded_screen()[0].to_csv("scores.csv")
    assert run_command("torchdemeter codependency scores.csv --genes S0 --out a") == 0
    assert "--adjust lineage" in capsys.readouterr().out
    assert pd.read_csv("a/partners.csv").loc[0, ["partner_symbol", "confounded"]].tolist() == ["S1", True]
    assert run_command("torchdemeter codependency scores.csv --genes S0 --adjust lineage --network --out b") == 0
    assert pd.read_csv("b/partners.csv").fdr.min() > 0.01


def test_unknown_lineage_is_said_and_groups_of_lineages_are_not_confounded():
    scores = confounded_screen()[0]
    arms = scores.set_axis([f"L{number}_{'DRUG' if number % 2 else 'DMSO'}" for number in range(80)], axis=1)
    assert td.codependency(arms).verdict.level == "unchecked"
    groups = pd.DataFrame({"cell_line": LINES, "lineage": TISSUES})
    assert td.biomarkers(scores, groups=groups, group_by="lineage", case="LUNG").verdict.level == "good"
    assert td.biomarkers(scores, case=LINES[:35]).verdict.level == "caution"


def test_lines_that_lack_a_covariate_are_left_out():
    options = {"expression": LEVELS, "case": LINES[::3], "adjust": "age"}
    found = td.biomarkers(SCORES, cell_lines=TABLE.assign(age=TABLE.age.where(TABLE.index > 9)), **options)
    cut = td.biomarkers(SCORES.iloc[:, 10:], cell_lines=TABLE, **options | {"case": LINES[12::3]})
    pd.testing.assert_frame_equal(found.associations, cut.associations)
    pd.testing.assert_frame_equal(found.differences, cut.differences)
    assert LINES[:10] in [note["items"] for note in found.record["notes"]]


def test_a_run_gives_its_batches_and_its_dependent_lines(tmp_path):
    run = MadeUp(lines=LINES[:40]).write(tmp_path)
    found = td.biomarkers(run, case=LINES[:40:2], adjust="batch", keep_filtered=True)
    assert found.differences.p_value.notna().any()
    counts = found.dependencies.set_index("gene").n_dependent
    assert counts[counts > 0].to_dict() == run.hits.gene.value_counts().to_dict()
    assert td.biomarkers(run, threshold=-2).dependencies.n_dependent.isna().all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"adjust": "batch"}, "Give --cell-lines a table with that column"),
        ({"adjust": "sex", "cell_lines": TABLE}, "The columns are .*'plate'"),
        ({"adjust": "CCLEName", "cell_lines": TABLE}, "80 coefficients for 80 cell lines"),
        ({"adjust": "age", "cell_lines": TABLE.assign(age=["adult", *TABLE.age[1:]])}, "numbers, and 'adult'"),
        ({"adjust": "lineage", "case": LINES[:35]}, "follow from lineage"),
        ({"adjust": "lineage", "case": None}, "applies to tests"),
        ({"cell_lines": pd.DataFrame({"cell_line": ["x"], "lineage": "y"})}, "none of the cell lines"),
    ],
)
def test_bad_adjustments_are_refused(options, message):
    with pytest.raises(td.InputError, match=message):
        td.biomarkers(SCORES, **{"case": LINES[::3]} | options)


def test_a_fit_keeps_its_table_for_adjusting():
    made = td.simulate("tiny", genes=40, lines=24)
    lines = made.gene_effect.index
    table = pd.DataFrame({"cell_line": lines, "lineage": ["a", "b", "c"] * 8, "dose": np.arange(24) / 2})
    run = td.fit(made.fold_changes, targets=made.targets, cell_lines=table, max_epochs=2, threads=1)
    own, given = (td.biomarkers(run, case=lines[::2], adjust="dose", cell_lines=x) for x in (None, table))
    pd.testing.assert_frame_equal(own.differences, given.differences)
    assert own.differences.lineage_p_value.notna().any()


def test_in_achilles_lineage_explains_cog3_and_not_kras(shared):
    folder = shared / "data" / "achilles13"
    run = td.fit(sorted(folder.glob("lfc_*.csv")), targets=folder / "targets.csv", threads=1)
    options = {"case": folder / "kras_mutants.csv", "keep_filtered": True}
    plain, adjusted = (td.biomarkers(run, adjust=x, **options).differences.set_index("gene") for x in ((), "lineage"))
    assert plain.confounded[["COG3", "KRAS"]].tolist() == [True, False]
    assert adjusted.p_value["KRAS"] < 1e-25 < 1e-3 < adjusted.p_value["COG3"]
