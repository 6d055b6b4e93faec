import shutil

import numpy as np
import pandas as pd
import pytest

import torchdemeter as td
from tests.models.screenbeam.screens import SAMPLES, screen
from torchdemeter.cli.main import main
from torchdemeter.results.contrasts import TABLES

BOTH = pytest.mark.parametrize("preset", [None, "paper"])
WORDS = ["--case", "t0,t1,t2", "--control", "c0,c1,c2"]


@pytest.fixture
def table():
    return screen(100, hits=0.1)[0]


def notes(result):
    return " ".join(note["what"] for note in result.record["notes"])


@BOTH
def test_the_command_writes_what_the_function_returns(table, tmp_path, capsys, preset):
    table["gene"] = table.gene.replace({"g0000": "2'-PDE", "g0001": "=A1", "g0002": "NA"})
    table = table.assign(comment="ignored").rename(columns={"t0": "T-16 A's"})
    table.to_csv(tmp_path / "in.tsv", sep="\t", index=False)
    words = ["contrast", str(tmp_path / "in.tsv"), "--case", "T-16 A's,t1,t2", *WORDS[2:], "--out", str(tmp_path)]
    assert main(words + ["--preset", "paper"] * bool(preset)) == 0
    assert "100 genes tested" in capsys.readouterr().out
    result, stored = (
        td.contrast(table, case="T-16 A's,t1,t2", control="c0,c1,c2", preset=preset),
        td.load_contrast(tmp_path),
    )
    for name, layout in TABLES.items():
        pd.testing.assert_frame_equal(getattr(stored, name), getattr(result, name))
        assert list(pd.read_csv(tmp_path / f"{name}.csv")) == [column.name for column in layout.columns]
    written = pd.read_csv(tmp_path / "genes.csv", keep_default_na=False)
    assert {"2'-PDE", "'=A1", "NA"} <= set(written.gene[:10])
    np.testing.assert_allclose(written.z, result.genes.z)


def test_results_are_replaced_only_when_asked_and_inputs_never(table, tmp_path, capsys):
    table.to_csv(tmp_path / "in.csv", index=False)
    words = ["contrast", str(tmp_path / "in.csv"), *WORDS, "--out", str(tmp_path)]
    assert [main(words), main(words), main([*words, "--overwrite", "--columns", "screenbeam"])] == [0, 2, 0]
    assert "B.sd.3VS3.treatment_VS_control" in pd.read_csv(tmp_path / "genes.csv")
    words[1] = shutil.copy(words[1], str(tmp_path / "reagents.csv"))
    assert main([*words, "--overwrite"]) == 2
    assert "is one of the inputs" in capsys.readouterr().err


def test_the_first_stored_format_still_loads(request):
    result = td.load_contrast(request.config.rootpath / "tests/fixtures/formats/contrast_v1.h5")
    assert (len(result.genes), len(result.reagents), result.genes.gene[0]) == (8, 24, "g0000")


@BOTH
def test_a_filtered_gene_keeps_a_row_with_its_reason(table, preset):
    table = table.astype(dict.fromkeys(SAMPLES["case"], float))
    table.loc[table.gene == "g0050", table.columns[2:]] = 0
    table.loc[table.gene == "g0051", SAMPLES["case"]] = np.nan
    table.loc[260, SAMPLES["case"]] = table.loc[261, "t0"] = np.nan
    result = td.contrast(table, **SAMPLES, preset=preset, normalise="none")
    genes = result.genes.set_index("gene").loc["g0050":"g0051"]
    assert genes.reason.tolist() == ["too few reads", "missing values"]
    assert genes.n_reagents.eq(0).all()
    assert genes.fdr.isna().all()
    assert result.genes.set_index("gene").loc["g0052", ["n_reagents", "n_reagents_total"]].tolist() == [4, 5]
    assert result.reagents.reason[260:262].tolist() == ["missing values", ""]


@BOTH
@pytest.mark.parametrize("normalise", ["median", "controls", "total", "quantile", "none"])
@pytest.mark.parametrize("logged", [False, True])
def test_zeros_are_safe_under_every_normalisation(table, preset, normalise, logged):
    table.loc[300, "t0"] = 0
    if logged:
        table[table.columns[2:]] = np.log2(table.iloc[:, 2:] + 1.5)
    result = td.contrast(table, **SAMPLES, preset=preset, normalise=normalise, negative=table.gene[300:])
    assert result.record["settings"]["values"] == ("log" if logged else "counts")
    assert result.genes.effect.abs().max() < 3
    assert (result.genes.gene[:10] < "g0010").sum() >= 9


def test_a_shared_day_0_does_not_touch_drug_against_vehicle(table):
    table["day0"] = np.random.default_rng(0).poisson(300, len(table))
    conditions = ["vehicle"] * 3 + ["drug"] * 3 + ["day0"]
    sheet = pd.DataFrame({"sample": table.columns[2:], "condition": conditions, "reference": ["day0"] * 6 + [""]})
    genes = td.contrast(table, samples=sheet).genes
    assert set(genes.contrast) == {"vehicle_vs_day0", "drug_vs_day0", "drug_vs_vehicle"}
    np.testing.assert_array_equal(genes.z[genes.contrast == "drug_vs_vehicle"], td.contrast(table, **SAMPLES).genes.z)


def test_separate_starts_cancel_differences_between_libraries(table):
    skew = np.where(table.gene >= "g0090", 8, 1)
    table = table.assign(t0=table.t0 * skew, t1=table.t1 * skew, start_t=table.c2 * skew)
    sheet = pd.DataFrame(
        {"sample": ["t0", "t1", "c0", "start_t", "c1"], "reference": ["start_t", "start_t", "c1", "", ""]}
    )
    effect = td.contrast(table, samples=sheet, case="t0,t1", control="c0").genes.set_index("gene").effect.sort_index()
    assert effect[:10].mean() == pytest.approx(-2, abs=0.3)
    assert abs(effect[90:].mean()) < 0.3
    with pytest.raises(td.InputError, match="separate reference"):
        td.contrast(table, samples=sheet, case="t0,t1", control="c0", preset="paper")


def test_a_reagent_that_one_side_began_without_is_left_out(table):
    table.loc[400, ["t0", "t1"]] = 0
    sheet = pd.DataFrame({"sample": ["t0", "t1", "c0", "c1"], "reference": ["t1", "", "c1", ""]})
    assert td.contrast(table, samples=sheet, case="t0", control="c0").reagents.reason[400] == "too few reads"


def test_the_second_column_gives_the_genes_whatever_its_header(table):
    table["gene"] = "ABC" + table.gene
    result = td.contrast(table.rename(columns={"reagent": "probe", "gene": "target"}), **SAMPLES)
    pd.testing.assert_frame_equal(result.genes, td.contrast(table, **SAMPLES).genes)
    assert "another gives the genes" in notes(result)
    with pytest.raises(td.InputError, match="no column of genes"):  # a spare sample is not taken for them
        td.contrast(table.drop(columns="gene"), case="t0,t1", control="c1,c2")


@pytest.mark.parametrize(("change", "kind"), [(lambda n: n / 1000, "counts"), (lambda n: np.log2(n).round(), "log")])
def test_scaled_counts_and_rounded_logarithms_are_not_guessed(table, change, kind):
    table[table.columns[2:]] = change(table.iloc[:, 2:])
    with pytest.raises(td.InputError, match="may hold counts or logarithms"):
        td.contrast(table, **SAMPLES)
    assert (td.contrast(table, **SAMPLES, values=kind, min_count=0).genes.gene[:10] < "g0010").sum() >= 8


def test_a_failed_sample_is_pointed_out(table):
    assert "under one read a reagent" in notes(td.contrast(table.assign(t1=table.t1 // 2000), **SAMPLES))


def test_pairing_removes_what_a_pair_shares(table):
    for pair in (["t0", "c0"], ["t1", "c1"], ["t2", "c2"]):
        table[pair] = table[pair].mul(np.random.default_rng(int(pair[0][1]) + 1).lognormal(0, 1, 500), axis=0).round()
    paired, plain = (td.contrast(table, **SAMPLES, paired=p).reagents.fold_change_sd.median() for p in (True, False))
    assert paired < plain / 2


def test_sequences_that_contradict_the_default_are_not_used_and_the_record_says_so():
    table = screen(1000, seeds=True)[0]
    longer = td.contrast(table.assign(sequence="ACGT" + table.sequence.str[:18]), **SAMPLES)
    moved = td.contrast(table.assign(sequence=table.sequence.str[5:] + table.sequence.str[:5]), **SAMPLES)
    for result in (longer, moved):
        assert result.reagents.seed_effect.isna().all()
        assert "Seeds are not used" in notes(result)
    table["sequence"] = ("ACGT" + table.sequence.str[:18]).where(table.index > 0, "")
    assert td.contrast(table, **SAMPLES, sequences="mir30").reagents.seed_effect.std() > 0.8


@BOTH
@pytest.mark.parametrize("seed", range(30))
def test_any_small_awkward_table_gives_sound_numbers_or_a_clear_error(preset, seed):
    rng = np.random.default_rng(seed)
    rows, (cases, controls) = rng.choice([1, 2, 5, 40]), rng.integers(1, 4, 2)
    values = rng.poisson(rng.choice([0.5, 9, 1e7], (rows, 1)), (rows, 6)).astype(float)
    values = [values, values[:, :1].repeat(6, 1), np.log2(values + 1.1)][seed % 3]
    values[rng.random(values.shape) < rng.choice([0, 0.3])] = np.nan
    table = pd.DataFrame(values, [f"r{i}" for i in range(rows)], [*SAMPLES["case"], *SAMPLES["control"]])
    table["gene"] = rng.choice(["a", "b", "c", "d", "e", "f"], rows)
    table["sequence"] = ["".join(row) for row in rng.choice(list("ACGT"), (rows, 21))]
    try:
        genes = td.contrast(
            table, case=table.columns[:cases], control=table.columns[3 : 3 + controls], preset=preset
        ).genes
    except td.InputError as error:
        assert "no reagent has" in str(error) or "every value is zero or blank" in str(error)
        return
    tested = genes[genes.reason == ""]
    assert set(genes.gene) == set(table.gene)
    assert np.isfinite(tested[["effect", "z"]]).all(axis=None)
    assert ((tested.p_value > 0) & (tested.p_value <= 1) & tested.fdr.between(0, 1)).all()
    assert preset is None or (tested.p_value <= tested.fdr + 1e-12).all()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (None, {"case": "t0,t9"}, "--case: the sample 't9' is not a column"),
        (None, {"case": "t0,c0"}, "'c0' is both a case and a control"),
        (None, {"case": "t0,t0"}, "'t0' is given twice"),
        (None, {"control": ()}, "both --case and --control"),
        (None, {"case": "t0", "paired": True}, "--case has 1 and --control has 3"),
        (None, {"paired": True, "preset": "paper"}, "cannot pair"),
        (None, {"preset": "fast"}, "--preset fast is not known"),
        (None, {"normalise": "mean"}, "--normalise mean is not known"),
        (None, {"normalise": "controls"}, "needs 20 negative control reagents"),
        (None, {"columns": "mageck"}, "--columns mageck is not known"),
        (None, {"min_count": np.nan}, "--min-count is nan"),
        (None, {"min_count": 1e9}, "lower --min-count"),
        (None, {"negative": ["TP53"]}, "no control is in the table"),
        (None, {"sequences": "trc"}, "needs sequences"),
        ({"sequence": "ACGTN"}, {"sequences": "trc"}, "row 1: 'ACGTN' is not a sequence"),
        ({"reagent": "same"}, {}, "the reagent 'same' is repeated from row 1"),
        ({"t1": 0}, {}, "column t1: every value is zero"),
        ({"t1": -3}, {}, "-3 is negative"),
        ({"t1": 99.5}, {}, "may hold counts or logarithms"),
        ({"gene": ""}, {}, "empty column of genes"),
    ],
)
def test_bad_input_gets_one_clear_error_and_writes_nothing(table, tmp_path, change, options, message):
    with pytest.raises(td.InputError, match=message):
        td.contrast(table.assign(**change or {}), **SAMPLES | options, out=tmp_path / "out")
    assert not list(tmp_path.iterdir())
