from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import torchdemeter as td
from torchdemeter.assays.counts.table import read_counts
from torchdemeter.assays.samples import read_sample_sheet
from torchdemeter.io.records import Record

CASES = Path(__file__).parents[1] / "fixtures" / "cases"


def frame(text):
    header, *rows = (row.split(",") for row in text.split())
    return pd.DataFrame(rows, columns=header)


def labels(text):
    return [sample.label for sample in read_sample_sheet(frame(text)).samples]


def references(text):
    sheet = read_sample_sheet(frame(text))
    return {each.name: "".join(other.name for other in sheet.references(each)) for each in sheet.samples}


@pytest.mark.parametrize("start", ["start", "before", "T0", "day0", "plasmid", "vehicle"])
def test_lfc_and_contrast_agree_on_the_reference(start):
    counts = CASES / "sample-sheet-of-other-tools" / "counts.csv"
    sheet = frame(f"sample,condition t0_1,{start} t0_2,{start} end_1,day21 end_2,day21")
    assert list(td.lfc(counts, samples=sheet).batches[""]) == ["day21"]
    assert list(td.contrast(counts, samples=sheet).record["contrasts"]) == [f"day21_vs_{start}"]


def test_a_chronos_map_gives_each_line_against_its_plasmid():
    folder = CASES / "sample-sheet-of-other-tools"
    own = frame("sample,cell_line,condition t0_1,,plasmid t0_2,,plasmid end_1,lineA,end end_2,lineA,end")
    theirs, ours = (td.lfc(folder / "counts.csv", samples=sheet).batches for sheet in (folder / "map.csv", own))
    assert list(theirs["b1"]) == ["lineA"]
    pd.testing.assert_frame_equal(theirs["b1"], ours[""])


@pytest.mark.parametrize(
    ("sheet", "expected"),
    [
        ("Replicate,Sample a,CTRL b,CTRL c,HL60 d,HL60", {"a": "", "b": "", "c": "ab", "d": "ab"}),
        ("Replicate,Sample,Control a,P,P b,Q,Q c,HL60,P d,K562,Q", {"a": "", "b": "", "c": "a", "d": "b"}),
        ("sample,condition,time a,veh,0 b,drug,0 c,veh,7 d,drug,7", {"a": "", "b": "", "c": "a", "d": "b"}),
        ("sample,day a,0 b,7 c,14", {"a": "", "b": "a", "c": "a"}),
        ("sample,condition,time a,DMSO,7 b,DMSO,9 c,drug,7 d,drug,9", {"a": "", "b": "", "c": "a", "d": "b"}),
        ("sample,condition a,plasmid b,day0 c,end", {"a": "", "b": "", "c": "b"}),
        ("sample,condition,genotype a,T0,KO b,T0,WT c,end,KO d,end,WT", {"a": "", "b": "", "c": "a", "d": "b"}),
        ("sample,condition,time,reference a,x,0,x b,x,7,x", {"a": "", "b": "a"}),
    ],
)
def test_each_sample_is_referred_to_the_start_most_like_it(sheet, expected):
    assert references(sheet) == expected


@pytest.mark.parametrize(
    ("sheet", "expected"),
    [
        ("sample,condition,time a,x,7 b,x,14 c,y,7", ["x_t7", "x_t14", "y"]),
        ("sample,condition,time a,x,48h b,x,Day7", ["x_t2", "x_t7"]),
        ("sample,condition,time a,x,early b,x,late", ["x_early", "x_late"]),
        ("sample,condition,Dose a,x,1 b,x,10", ["x_dose1", "x_dose10"]),
        ("sample,condition,oxygen a,x,low b,x,low c,x,high d,x,high", ["x_low", "x_low", "x_high", "x_high"]),
        (
            "sample,condition,rep,oxygen a,x,1,low b,x,1,high c,y,1,low d,y,1,high",
            ["x_low", "x_high", "y_low", "y_high"],
        ),
        ("sample,condition,rep,lane a,x,1,1 b,x,2,1 c,x,3,2 d,x,4,2", ["x"] * 4),
        ("sample,condition,reads a,x,1032 b,x,977", ["x", "x"]),
    ],
)
def test_samples_are_replicates_only_if_no_time_or_factor_divides_them(sheet, expected):
    assert labels(sheet) == expected


def test_a_column_in_which_replicates_differ_is_named():
    record = Record()
    read_sample_sheet(frame("sample,condition,mouse,lab a,x,m1,here b,x,m2,here"), record)
    assert {note["items"][0]: "Replicates differ" in note["what"] for note in record.notes} == {
        "mouse": True,
        "lab": False,
    }


def test_a_blank_time_among_timed_replicates_is_refused():
    with pytest.raises(td.InputError, match="row 2: 'b' has no time"):
        labels("sample,condition,time a,x,7 b,x,")


def test_each_barcode_belongs_to_its_row():
    (sample,) = read_sample_sheet(frame("sample,barcode,fastq a,acgt;TTGG,1.fq a,CCAA,2.fq")).samples
    file_of = {place: name for name, place in sample.fastq}
    assert {bases: file_of[place] for bases, place in sample.barcodes} == {
        "ACGT": "1.fq",
        "TTGG": "1.fq",
        "CCAA": "2.fq",
    }


def test_an_aligners_rows_of_unmapped_reads_are_left_out_with_a_note():
    record = Record()
    counts = read_counts(CASES / "counts-unmapped-rows" / "counts.csv", {"t0_1": "", "end_1": ""}, record=record)
    assert (len(set(counts.genes)), counts.values.shape, counts.rows[60]) == (30, (2, 120), 63)
    assert [note["items"] for note in record.notes if "aligner" in note["what"]] == [["*", "*"]]


def test_any_sheet_is_read_or_refused_but_never_crashes():
    rng = np.random.default_rng(0)
    cells = {
        "condition": ["", "day0", "DMSO", "drug", "drug_d7", "Day-7 DMSO", "pDNA", "48h"],
        "time": ["", "0", "7", "7.0", "1,5", "2w", "late", "NA", "9" * 400],
        "dose": ["", "0", "1"],
        "Replicate": ["", "1", "2", "a"],
        "Control": ["a", "b"],
        "cell type": ["", "A", "pDNA"],
        "reference": ["", "", "a", "day0", "drug"],
        "exclude": ["", "", "", "yes"],
    }
    read = 0
    for _ in range(300):
        sheet = {name: rng.choice(rng.choice(it, 3), 5) for name, it in cells.items() if rng.random() < 0.5}
        try:
            found = read_sample_sheet(pd.DataFrame({"sample": list("abcde"), **sheet}))
            assert all(sample not in found.references(sample) for sample in found.samples)
            read += 1
        except td.InputError:
            continue
    assert read > 100
