import numpy as np
import pandas as pd
import pytest

from torchdemeter.assays.counts.comparisons import sheet_comparisons
from torchdemeter.assays.counts.formulas import formula_designs
from torchdemeter.assays.samples import read_sample_sheet
from torchdemeter.errors import InputError
from torchdemeter.io.records import Record
from torchdemeter.stats.linear import LeastSquares


def sheet_of(text):
    header, *rows = (row.split(",") for row in text.split())
    return read_sample_sheet(pd.DataFrame(rows, columns=header))


def compared(text, case=(), control=(), paired=None):
    return {comparison.name: comparison for comparison in sheet_comparisons(sheet_of(text), case, control, paired)}


def by_formula(text, formula, test, baselines=()):
    return {each.name: each for each in formula_designs(sheet_of(text), formula, [test], baselines, Record())}


def multipliers(design):
    """What the estimate multiplies each sample by."""
    estimator = LeastSquares(design.matrix).estimator(design.tested)
    return {
        name: round(weight, 3) for name, weight in zip(design.samples, estimator, strict=True) if abs(weight) > 1e-9
    }


DRUG = """sample,condition,replicate,reference
z1,day0,1, z2,day0,2, v2,DMSO,2,day0 v1,DMSO,1,day0 a1,drugA,1,day0 a2,drugA,2,day0 b1,drugB,1,day0"""


def test_references_give_contrasts_and_drugs_are_also_compared_with_the_vehicle():
    assert list(compared(DRUG)) == ["DMSO_vs_day0", "drugA_vs_day0", "drugA_vs_DMSO", "drugB_vs_day0", "drugB_vs_DMSO"]


def test_a_shared_day_0_is_no_part_of_drug_against_vehicle():
    assert compared(DRUG)["drugA_vs_DMSO"].samples == ("a1", "a2", "v1", "v2")


def test_matching_replicates_pair_unless_told_not_to():
    assert [found.paired for found in compared(DRUG, control=["DMSO"]).values()] == [True, False]
    assert not compared(DRUG, paired=False)["drugA_vs_DMSO"].paired


def test_replicates_pair_within_their_batch():
    rows = "a,drug,x,1 b,drug,x,2 c,drug,y,1 f,vehicle,y,1 d,vehicle,x,1 e,vehicle,x,2"
    (found,) = compared(f"sample,condition,batch,replicate {rows}").values()
    assert (found.control, found.paired) == (("d", "e", "f"), True)


def test_two_contrasts_never_share_a_name():
    found = compared("sample,condition,reference z,, v,control,z a,drug,z")
    assert list(found) == ["control_vs_control", "a_vs_z", "a_vs_v"]


def test_conditions_and_samples_can_be_named():
    assert list(compared(DRUG, ["drugA", "drugB"], ["DMSO"])) == ["drugA_vs_DMSO", "drugB_vs_DMSO"]
    assert compared(DRUG, ["a1", "b1"], ["v1"])["drugA+drugB_vs_DMSO"].samples == ("a1", "b1", "v1")


@pytest.mark.parametrize(("first", "second"), [("T0", "T16"), ("control", "case"), ("vehicle", "drug")])
def test_usual_names_need_no_reference(first, second):
    assert list(compared(f"sample,condition a,{second} b,{first}")) == [f"{second}_vs_{first}"]


def test_references_alone_are_enough_and_pair_samples():
    (found,) = compared("sample,reference a, b, x,b y,a").values()
    assert (found.case, found.control, found.paired) == (("x", "y"), ("b", "a"), True)


def test_each_line_is_compared_with_its_own_control_or_the_plasmid():
    found = compared("sample,cell_line,condition p,,start a0,A,start a1,A,end b1,B,end")
    assert {name: item.control for name, item in found.items()} == {"A_end_vs_start": ("a0",), "B_end_vs_start": ("p",)}


def test_separate_starts_are_subtracted_from_each_side():
    sheet = "sample,cell_line,condition,reference k0,KO,day0, k1,KO,end,day0 w0,WT,day0, w1,WT,end,day0"
    found = compared(sheet, ["k1"], ["w1"])["KO_end_vs_WT_end"]
    assert (found.case_start, found.control_start) == (("k0",), ("w0",))


@pytest.mark.parametrize(
    ("sheet", "options", "message"),
    [
        ("sample,condition a,red b,blue", {}, "does not say what to compare"),
        (DRUG, {"case": ["drugC"]}, "no condition or sample 'drugC'"),
        (DRUG, {"case": ["DMSO"], "control": ["DMSO"]}, "both --case and --control"),
        (DRUG, {"case": ["drugA"], "control": ["a1"]}, "'a1' is both a case and a control"),
        (DRUG, {"case": ["drugB"], "paired": True}, "same replicate labels"),
        ("sample,condition,exclude a,drug,no b,vehicle,yes", {"control": ["vehicle"]}, "or excludes it"),
    ],
)
def test_unclear_designs_are_refused(sheet, options, message):
    with pytest.raises(InputError, match=message):
        compared(sheet, **options)


TIMES = "sample,condition,time z,plasmid, v7,DMSO,7 v14,DMSO,14 d7,drug,7 d14,drug,14"


def test_a_drug_meets_its_vehicle_at_each_time_and_over_all_of_them():
    found = {name: multipliers(item.design()) for name, item in compared(TIMES).items() if "z" not in item.control}
    assert found == {
        "drug_t7_vs_DMSO_t7": {"d7": 1, "v7": -1},
        "drug_t14_vs_DMSO_t14": {"d14": 1, "v14": -1},
        "drug_vs_DMSO": {"d7": 0.5, "d14": 0.5, "v7": -0.5, "v14": -0.5},
    }
    assert list(compared(TIMES, ["drug"], ["DMSO"])) == list(found)


@pytest.mark.parametrize(
    ("sheet", "expected"),
    [
        ("sample,condition,Cell-type a,drug,X b,drug,Y c,DMSO,X d,DMSO,Y", [("a", "c"), ("b", "d")]),
        ("sample,condition,genotype a,drug,WT b,drug,KO c,DMSO,KO d,DMSO,WT", [("a", "d"), ("b", "c")]),
        ("sample,condition,dose a,drug,1 b,drug,10 c,DMSO,", [("a", "c"), ("b", "c")]),
        ("sample,condition,dose a,drug,1 b,drug,10 c,drug,0", [("a", "c"), ("b", "c")]),
        ("sample,condition,time a,drug,7 b,drug,14 c,DMSO,14", [("b", "c")]),
    ],
)
def test_samples_that_differ_in_another_column_are_not_merged(sheet, expected):
    assert [item.samples for item in compared(sheet).values()] == expected


def test_batches_are_adjusted_for_unless_they_are_the_comparison():
    for rows, key, expected in (
        ("a,drug,x b,DMSO,x c,drug,y", "adjusted_for", {"a": 1, "b": -1}),
        ("a,end,x b,day0,y c,day0,y", "confounded_with", {"a": 1, "b": -0.5, "c": -0.5}),
    ):
        text = f"sample,condition,batch {rows}"
        design = next(iter(compared(text).values())).design(sheet_of(text))
        assert design.about.get("unmatched") == (["c"] if key == "adjusted_for" else None)
        assert (design.record()[key], multipliers(design)) == (["batch"], expected)


CROSSED = "sample,treatment,genotype a,drug,KO b,DMSO,KO c,drug,WT d,DMSO,WT"
DOSES = "sample,condition,dose,bin a,DMSO,,low b,drug,1,mid c,drug,100,high"


@pytest.mark.parametrize(
    ("sheet", "formula", "test", "expected"),
    [
        (CROSSED, "~ genotype * treatment", "treatment:genotype", {"KO_vs_WT:drug_vs_DMSO": [1, -1, -1, 1]}),
        (CROSSED, "Genotype + condition", "treatment", {"drug_vs_DMSO": [0.5, -0.5, 0.5, -0.5]}),
        (CROSSED, "genotype/treatment", "genotype:treatment", {"WT:drug_vs_DMSO": [1, -1], "KO:drug_vs_DMSO": [1, -1]}),
        ("sample,day a,0 b,1 c,2", "~ day", "time", {"day": [-0.5, 0.5]}),
        (DOSES, "~ rank(dose)", "rank(dose)", {"rank(dose)": [-0.5, 0.5]}),
        (DOSES, "~ rank(`bin`)", "rank(bin)", {"rank(bin)": [-0.5, 0.5]}),
        (DOSES, "~ C(dose)", "C(dose)", {"dose_1_vs_0": [-1, 1], "dose_100_vs_0": [-1, 1]}),
        (TIMES, "~ time + condition:time", "condition:time", {"drug_vs_DMSO:time": [-0.029, -0.057, 0.029, 0.057]}),
    ],
)
def test_a_formulas_coefficients_are_the_textbook_contrasts(sheet, formula, test, expected):
    found = by_formula(sheet, formula, test)
    assert {name: list(multipliers(design).values()) for name, design in found.items()} == expected


def test_the_baseline_can_be_named():
    assert list(by_formula(CROSSED, "~ genotype", "genotype", ["KO"])) == ["WT_vs_KO"]


@pytest.mark.parametrize(
    ("sheet", "formula", "test", "message"),
    [
        (CROSSED, "~ genotype + dose", "genotype", "no filled column 'dose'"),
        (CROSSED, "~ genotype", "treatment", "Its terms are 'genotype'"),
        (CROSSED, "~ 0 + genotype", "genotype", "is not a formula"),
        (CROSSED, "~ genotype - 1", "genotype", "is not a formula"),
        (CROSSED, "reads ~ genotype", "genotype", "is not a formula"),
        (CROSSED, "~ (genotype + treatment) ** 99", "genotype", "is not a formula"),
        (CROSSED, "~ exp(genotype)", "genotype", "exp is not one of the functions"),
        ("sample,dose a,1 b,2 c,#DIV/0!", "~ dose", "dose", "row 3: the dose '#DIV/0!' is not a number"),
        (DOSES, "~ log(dose)", "log(dose)", r"row 1: log\(dose\) is no number for '0'"),
        ("sample,condition,batch a,drug,x b,DMSO,y", "~ batch + condition", "condition", "cannot be told from"),
        ("sample,condition,age a,drug, b,DMSO,3", "~ age + condition", "condition", "row 1: 'a' has no age"),
    ],
)
def test_a_formula_that_cannot_be_used_is_refused(sheet, formula, test, message):
    with pytest.raises(InputError, match=message):
        by_formula(sheet, formula, test)


@pytest.mark.parametrize(
    "code", ["open('ran', 'w')", "{open('ran', 'w')}", "C(open('ran', 'w'))", "`open('ran', 'w')`"]
)
def test_neither_a_formula_nor_a_sheet_runs_code(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sheet = read_sample_sheet(pd.DataFrame({"sample": ["a", "b"], "open('ran', 'w')": ["x", code]}))
    if code.startswith("`"):
        assert formula_designs(sheet, code, [code], (), Record())[0].name == f"{code}_vs_x"
    else:
        with pytest.raises(InputError, match="is not a formula"):
            formula_designs(sheet, code, [code], (), Record())
    assert not list(tmp_path.iterdir())


def test_any_text_is_a_formula_or_is_refused():
    rng, sheet, accepted = np.random.default_rng(0), sheet_of(CROSSED), 0
    names, marks = ["genotype", "treatment", "C(genotype)", "1", "(genotype)"], list("+++::*/-() ~`.|0")
    for _ in range(400):
        text = "".join(rng.choice(marks if i % 2 != (rng.random() < 0.1) else names) for i in range(rng.integers(6)))
        try:
            accepted += bool(formula_designs(sheet, text, ["genotype"], (), Record()))
        except InputError:
            continue
    assert accepted > 20
