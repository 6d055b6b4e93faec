from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import torchdemeter as td
from tests.assays.made_up import HAIRPINS
from torchdemeter.assays.reads import fastq
from torchdemeter.library.seeds import reverse_complement

VECTOR, LIBRARY = "TTGTGGAAAGGACGAAACACCGG", pd.DataFrame({"sequence": HAIRPINS})
BARCODES = ["GAAA", "CACC", "TCTC"]  # the first two are also in the vector
DESIGNS = {
    "first": "{barcode}" + VECTOR + "{hairpin}CTCGAG",
    "first, then a stagger": "{barcode}{stagger}" + VECTOR + "{hairpin}CTCGAG",
    "after a stagger": "{stagger}{barcode}" + VECTOR + "{hairpin}CTCGAG",
    "after the hairpin": "{stagger}" + VECTOR + "{hairpin}CTCGAG{barcode}AT",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_reads(design, barcodes, turned=0.0, shuffled=True, name="reads.fq", depth=3):
    """Returns the counts, by barcode. Each barcode also has five reads of a hairpin that the library lacks."""
    rng = np.random.default_rng(0)
    counts = pd.DataFrame({barcode: rng.poisson(depth, len(HAIRPINS)) for barcode in barcodes})
    reads = [
        design.format(barcode=barcode, hairpin=hairpin, stagger="".join(rng.choice(list("ACGT"), rng.integers(7))))
        for barcode in barcodes
        for hairpin in [*np.repeat(HAIRPINS, counts[barcode]), *["AG" * 10 + "A"] * 5]
    ]
    reads = [reverse_complement(read) if rng.random() < turned else read for read in reads]
    Path(name).write_text(
        "".join(f"@r\n{read}\n+\n{'F' * len(read)}\n" for read in (rng.permutation(reads) if shuffled else reads))
    )
    return counts


def count(barcodes, **columns):
    sheet = pd.DataFrame({"sample": barcodes, "barcode": barcodes, "fastq": "reads.fq"} | columns)
    return td.count(sheet, library=LIBRARY)


def test_samples_of_one_file_are_split_by_their_barcodes():
    folder = Path(__file__).parents[1] / "fixtures" / "cases" / "count-inline-sample-barcodes"
    result = td.count(folder / "samples.csv", library=folder / "library.csv")
    assert result.counts[["day0", "day14"]].sum().tolist() == [40, 20]
    assert set(result.summary.barcode_place) == {"0 from the start"}


def test_counts_are_poolqs(shared):
    folder = shared / "data" / "poolq"
    sheet = pd.read_csv(folder / "Conditions.csv", names=["barcode", "sample"]).assign(fastq=folder / "scenario1.fastq")
    counts = td.count(sheet, library=folder / "Reference.csv", mismatches=1).counts
    expected = pd.read_csv(folder / "expected-counts.txt", sep="\t")
    assert list(counts)[3:] == list(expected)[2:]
    assert counts.iloc[:, [2, 0, *range(3, 14)]].to_numpy().tolist() == expected.to_numpy().tolist()


@pytest.mark.parametrize("turned", [0, 0.4, 1])
@pytest.mark.parametrize("design", DESIGNS)
def test_barcodes_are_found_wherever_they_are_and_on_either_strand(design, turned):
    truth = write_reads(DESIGNS[design], [*BARCODES, "AGGT"], turned)
    result = count(BARCODES)
    assert result.counts[BARCODES].equals(truth[BARCODES])
    assert result.summary.no_barcode[0] >= truth.AGGT.sum()


def test_unmapped_reads_go_to_their_sample_and_barcodes_may_differ_in_length():
    barcodes = ["ACGTAC", "TGCATGC", "GGATCCAT"]
    for design in ("first", "after a stagger"):
        truth, result = write_reads(DESIGNS[design], barcodes), count(barcodes)
        assert result.counts[barcodes].equals(truth)
        assert (result.summary.reads - result.summary.mapped).tolist() == [5] * 3
        assert result.unmapped.groupby("sample")["count"].sum().tolist() == [5] * 3


def test_file_that_starts_with_one_sample_is_split_all_the_same(monkeypatch):
    monkeypatch.setattr(fastq, "BLOCK_BYTES", 10_000)
    truth = write_reads(DESIGNS["first"], BARCODES[::-1], shuffled=False)
    assert count(BARCODES).counts[BARCODES].equals(truth[BARCODES])


@pytest.mark.parametrize("barcode", BARCODES)
def test_one_sample_is_taken_out_of_a_file_of_several(barcode):
    truth = write_reads(DESIGNS["first"], BARCODES)
    assert count([barcode]).counts[barcode].equals(truth[barcode])
    excluded = count(BARCODES, exclude=[other != barcode for other in BARCODES]).counts
    assert excluded.iloc[:, 3:].equals(truth[[barcode]])


def test_sample_may_have_several_barcodes_and_each_file_its_own():
    first, second = write_reads(DESIGNS["first"], BARCODES), write_reads(DESIGNS["first"], BARCODES, name="2", depth=5)
    rows = ["GAAA;CACC", "TCTC", "tctc", "GAAA"]
    counts = count(rows, sample=list("abab"), fastq=["reads.fq", "reads.fq", "2", "2"]).counts
    assert counts.a.equals(first.GAAA + first.CACC + second.TCTC)
    assert counts.b.equals(first.TCTC + second.GAAA)


def retitle(*titles):
    lines = Path("reads.fq").read_text().splitlines()
    lines[::4] = [f"@{titles[i % len(titles)]}" for i in range(len(lines) // 4)]
    Path("reads.fq").write_text("\n".join([*lines, ""]))


@pytest.mark.parametrize(
    ("index", "titles"),
    [
        ("ATCACG", ["r 1:N:0:ATCACG", "r 1:N:0:ATCNCG"]),
        ("ATCACG", ["r:1:6:73#ATCACG/1"]),
        ("ATTACTCG-TATAGCCT", ["r 1:N:0:ATTACTCG+AGGCTATA"]),
    ],
)
def test_file_of_one_sample_counts_whole_when_its_titles_have_the_barcode_as_their_index(index, titles):
    truth = write_reads(DESIGNS["after a stagger"], [""])
    retitle(*titles)
    result = count([index])
    assert result.counts[index].equals(truth[""])
    assert "count whole" in result.record["notes"][-1]["what"]


@pytest.mark.parametrize("titles", [["r"], ["r 1:N:0:GGCTAC"], ["r 1:N:0:TCTGAC", "r 1:N:0:GGCTAC"]])
@pytest.mark.parametrize(
    ("typed", "cause"),
    [("TCTGAC", "has no one place"), ("TCT6AC", "is not 3 to 32"), ("D701", "is not 3 to 32"), ("GGACGA", "vector")],
)
def test_mistyped_barcode_of_a_files_only_sample_is_refused(typed, cause, titles):
    write_reads(DESIGNS["first"], ["TCTCAC", "AGGTCA"])
    retitle(*titles)
    with pytest.raises(td.InputError, match=f"row 1: the barcode '{typed}' .*{cause}.* leave its barcode blank"):
        count([typed])


@pytest.mark.parametrize(("design", "barcode"), [("first", "TCTC"), ("after a stagger", "TCTCAGGT")])
def test_file_that_was_split_by_a_barcode_that_is_still_in_its_reads_counts_whole(design, barcode):
    truth = write_reads(DESIGNS[design], [barcode])
    assert count([barcode]).counts[barcode].equals(truth[barcode])


def test_one_sample_gets_no_reads_of_another_that_starts_the_file(monkeypatch):
    monkeypatch.setattr(fastq, "BLOCK_BYTES", 10_000)
    truth = write_reads(DESIGNS["first"], ["AGGTCA", "TCTCAC"], shuffled=False)
    assert count(["TCTCAC"]).counts.TCTCAC.equals(truth.TCTCAC)


@pytest.mark.parametrize(
    ("barcodes", "message"),
    [
        (["ATCACG", "CGATGT"], "row 1: the barcodes 'ATCACG', 'CGATGT' have no one place"),
        (["TCTC", "CACC", "GGGG"], "row 3: 'c' has no reads. Check its barcode"),
        (["TCTC", "tctc"], "row 2: the barcode 'TCTC' cannot be told from 'TCTC'"),
        (["TCTCT", "TCTC"], "row 1: the barcode 'TCTCT' cannot be told from 'TCTC'"),
        (["TCTC", "BC02"], "row 2: the barcode 'BC02' is not"),
        (["TCTC", ""], "row 2: reads.fq is already given"),
    ],
)
def test_unusable_barcodes_are_refused(barcodes, message):
    write_reads(DESIGNS["first"], BARCODES)
    with pytest.raises(td.InputError, match=message):
        count(barcodes, sample=list("abc")[: len(barcodes)])
