import pandas as pd
import pytest

from torchdemeter.assays.counts.comparisons import sheet_comparisons
from torchdemeter.assays.samples import read_sample_sheet
from torchdemeter.errors import InputError


def compared(text, case=(), control=(), paired=None):
    header, *rows = (row.split(",") for row in text.split())
    found = sheet_comparisons(read_sample_sheet(pd.DataFrame(rows, columns=header)), case, control, paired)
    return {comparison.name: comparison for comparison in found}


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
