from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import torchdemeter as td
from tests.assays.made_up import HAIRPINS, write_screen
from torchdemeter.io.records import Record
from torchdemeter.library.seeds import reverse_complement
from torchdemeter.library.vendor_sheet import read_library_sheet

CASES = Path(__file__).parents[1] / "fixtures" / "cases"
IDS, GENES, BASES = [f"sh{i}" for i in range(6)], [f"G{i // 2}" for i in range(6)], HAIRPINS[:6]


def sheet_of(header, row):
    cells = zip(IDS, GENES, BASES, strict=True)
    rows = [row.format(id=i, gene=g, seq=s, anti=reverse_complement(s), n=n) for n, (i, g, s) in enumerate(cells, 1)]
    return "\n".join([header, *rows] if header else rows) + "\n"


SHAPES = {
    "plain": ("reagent,gene,sequence", "{id},{gene},{seq}"),
    "MAGeCK": ("", "{id}\t{seq}\t{gene}"),
    "no header, any order": ("", "{gene};0,{n};{seq};poolA;{id}"),
    "title and no header": ("Our library\n", "{id},{seq},{gene}"),
    "unknown headers": ("Library v2,,,\nOligo,Pool,Construct,Target", "{seq},A,{id},{gene}"),
    "empty column with the best name": ("sequence,Bases,id,gene,Symbol", ",{seq},{id},NA,{gene}"),
    "antisense first": ("siRNA ID,Antisense Sequence,Sense Strand,Gene Symbol", "{id},{anti},{seq},{gene}"),
    "both strands, no header": ("", "{id},{gene},{seq},{anti}"),
    "a second sequence": ("id,gene,Sequence 2,Sequence", "{id},{gene},ACACACACACACACACACAC,{seq}"),
    "ids named barcode": ("Gene,Barcode,Sequence", "{gene},{id},{seq}"),
    "R's row numbers": ('"","V1","V2","gene"', '"{n}","{id}","{seq}","{gene}"'),
    "R's short header": ("id\tseq\tgene", "{n}\t{id}\t{seq}\t{gene}"),
    "empty wells": ("Well,id,seq,gene\nA0,,,", "A{n},{id},{seq},{gene}\nB{n},,,"),
    "FASTA": ("", ">{id} {gene} and more\n{seq}\n"),
}


@pytest.fixture
def read(tmp_path):
    def save_and_read(text, record=None, **options):
        (tmp_path / "library.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_library_sheet(tmp_path / "library.csv", record or Record(), **options)

    return save_and_read


@pytest.mark.parametrize("shape", SHAPES)
def test_columns_are_found_by_what_they_hold(read, shape):
    assert read(sheet_of(*SHAPES[shape])).rows.to_dict("list") == {"reagent": IDS, "gene": GENES, "sequence": BASES}


@pytest.mark.parametrize("header", [None, 0])
def test_data_frame_of_a_file_with_no_header_keeps_its_first_row(tmp_path, header):
    (tmp_path / "x").write_text(sheet_of("", "{id},{seq},{gene}"))
    rows = read_library_sheet(pd.read_csv(tmp_path / "x", header=header), Record()).rows
    assert rows.to_dict("list") == {"reagent": IDS, "gene": GENES, "sequence": BASES}


@pytest.mark.parametrize(
    "name", ["plain.csv", "poolq_reference.csv", "edger.tsv", "vendor.tsv", "library.fa", "library.csv.zip"]
)
def test_other_tools_sheets_give_the_plain_sheets_counts(name):
    folder = CASES / "library-sheet-shapes"
    counts, plain = td.count(folder / "samples.csv", library=folder / name).counts, pd.read_csv(folder / "plain.csv")
    assert counts.s1.tolist() == [10] * 6
    assert counts[["reagent", "sequence"]].equals(plain[["reagent", "sequence"]])
    assert counts.gene.tolist() == ([""] * 6 if name in ("poolq_reference.csv", "library.fa") else plain.gene.tolist())


def test_column_of_sublibraries_is_not_taken_for_genes(read):
    folder = CASES / "library-third-column-not-gene"
    assert td.count(folder / "samples.csv", library=folder / "library.tsv").counts.gene.tolist() == [""] * 6
    assert not read(sheet_of("", "{id},{seq},pool{n}")).rows.gene.any()
    read(sheet_of(*SHAPES["MAGeCK"]), record := Record())
    assert [(note["what"][-20:], note["items"]) for note in record.notes] == [("taken for the genes.", ["column 3"])]


def test_mir30_oligos_are_cut_to_their_sense_strand():
    folder = CASES / "library-mir30-oligos"
    counts = td.count(folder / "samples.csv", library=folder / "library.csv").counts
    assert (counts.s1.tolist(), counts.sequence[0]) == ([10] * 6, "TGGTGTTAACCTTACTATACTC")


def test_mir30_guide_is_counted_though_its_last_base_does_not_pair(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_screen("sample,fastq\ns,s.gz\n", {"s.gz": 2})  # the base after each is C, which an A does not pair with
    oligos = [
        f"TGCTGTTGACAGTGAGCGA{reverse_complement(guide)}TAGTGAAGCCACAGATGTA{guide}CTGCCTACTGCCTCGGA"
        for guide in HAIRPINS
    ]
    assert set(td.count("samples.csv", library=pd.DataFrame({"97mer": oligos})).counts.s) == {2}


@pytest.mark.parametrize(
    ("text", "reagent"),
    [
        ("id,gene,sequence\np,A,{0}\np,A,{1}\nq,B,{2}\nq,B,{3}", "p"),
        ("id,gene,sequence\np,A,{0} + {1}\nq,B,{2}+{3}", "p"),
        ("gene,score,seq1,seq2,seq3\nA,0.5,{0},{1},\nB,1.5,{2},{3},{4}", "A"),
        ("A,0.5,{0},{1}\nB,1.5,{2},{3}", "A"),
        ("Pool Catalog Number,Duplex Catalog Number,Gene Symbol,Sequence\nM-1,D-1,A,{0}\nM-1,D-2,A,{1}", "M-1"),
    ],
)
def test_pool_may_be_rows_columns_or_one_cell(read, text, reagent):
    pool = read(text.format(*BASES), pools=True).describe([reagent])
    assert pool.to_numpy().tolist() == [["A", "+".join(sorted(BASES[:2])), True]]


def test_labels_are_described_by_id_or_sequence(read):
    sheet = read(sheet_of(*SHAPES["plain"]) + f"sh0,H,{BASES[0]}\ntwin,K,{BASES[1]}\nluc,,\n", shortest=0)
    described = sheet.describe(["sh0", "SH2", BASES[3].lower(), BASES[4][:20], "sh1&twin", "luc", "other", ""])
    assert described.gene.tolist() == ["G0&H", "G1", "G1", "G2", "G0&K", "", "", ""]
    assert described.sequence.tolist() == [BASES[i] for i in (0, 2, 3, 4, 1)] + [""] * 3
    assert described.found.tolist() == [True] * 6 + [False] * 2
    assert read("id,gene\na,A\n", shortest=0).describe(["a"]).to_numpy().tolist() == [["A", "", True]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,ACGTNACGTNACGTNACGT,A\nb,{0},A\nc,{1},B", "row 1: 'ACGTN"),
        ("a,,A\nb,{0},A\nc,{1},B\nd,{2},B", "row 1: ''"),
        ("id,seq1,seq2\na,{0},{1}", "sequences in seq1, seq2"),
        (">a\n>b\n{0}", "row 1: ''"),
        ("x,y\n1,2", "no column of sequences"),
    ],
)
def test_faulty_sheet_is_refused(read, text, message):
    with pytest.raises(td.InputError, match=message):
        read(text.format(*BASES))


def test_real_sheets_are_read_as_shipped(shared):
    data, record = shared / "data", Record()
    ambion = read_library_sheet(sorted((data / "sirna_plates/libraries").iterdir()), record)
    assert ambion.describe(["s1439"]).to_numpy().tolist() == [["AIRE", "GCATGGACACGACTCTTGTTT", True]]
    assert ambion.kind == "sirna"
    barcodes = read_library_sheet(data / "thp1/annotation.txt", record)
    assert (len(barcodes.rows), *barcodes.rows.iloc[0]) == (5320, "10208", "SEPT5", "CAGTACCATGTGACGTGT")
    pools = read_library_sheet(data / "sirna_pools.csv.gz", record, 0, pools=True)
    assert (*pools.rows.iloc[0, :2], pools.rows.sequence[0].count("+")) == ("AAK1", "AAK1", 3)


def test_mangled_sheet_is_read_or_refused_but_never_crashes(read):
    rng, n_read = np.random.default_rng(0), 0
    originals = [sheet_of(*shape).encode() for shape in SHAPES.values()]
    for trial in range(300):
        content = bytearray(originals[trial % len(originals)])
        for _ in range(rng.integers(1, 4)):
            start = rng.integers(len(content) + 1)
            content[start : start + rng.choice([0, 1, 30, 999])] = rng.choice(
                [b"", *(b"%c" % c for c in b',\t\n">+\xe9')]
            )
        with suppress(td.InputError):
            sheet = read(bytes(content), shortest=15 * (trial % 2), pools=trial % 3 == 0)
            n_read += sheet.describe(sheet.rows.reagent).found.all()
    assert 50 < n_read < 300
