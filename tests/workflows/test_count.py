import gzip
import io
from contextlib import suppress

import dnaio
import numpy as np
import pandas as pd
import pytest

import torchdemeter as td
from torchdemeter.assays.reads import fastq
from torchdemeter.cli.main import main

RNG = np.random.default_rng(1)
HAIRPINS = ["".join(RNG.choice(list("ACGT"), 21)) for _ in range(12)]
JUNK = "GATCGGAAGAGCACACGTCTGAACTCCAGTCA"


def records(reads):
    return "".join(f"@r{i}\n{read}\n+\n{'F' * len(read)}\n" for i, read in enumerate(reads)).encode()


def lane(counts):
    inserts = np.repeat(HAIRPINS, counts)
    return records([JUNK] * 3 + ["T" * (i % 4) + "ACACCGG" + insert + "CTCGAG" for i, insert in enumerate(inserts)])


@pytest.fixture
def folder(tmp_path):
    rows = "".join(f"sh{i},{hairpin},G{i // 3}\n" for i, hairpin in enumerate(HAIRPINS))
    (tmp_path / "library.csv").write_text("id,sequence,gene\n" + rows)
    (tmp_path / "a_L1.fastq.gz").write_bytes(gzip.compress(lane(range(12))))
    (tmp_path / "a_L2.fastq.gz").write_bytes(gzip.compress(lane(1)) + gzip.compress(lane(1)))
    (tmp_path / "b.fq").write_bytes(lane(5))
    return tmp_path


def count(folder, sheet="sample,fastq\nb,b.fq\n", **options):
    (folder / "sheet.csv").write_text(sheet)
    return td.count(folder / "sheet.csv", library=folder / "library.csv", **options)


@pytest.mark.parametrize(
    "rows", ["a,a_L1.fastq.gz; a_L2.fastq.gz,", "a,a_L?.fastq.gz,", "a,a_L1.fastq.gz,\na,gone,yes\na,.\\a_L2.fastq.gz,"]
)
def test_lanes_are_merged_however_the_sheet_lists_them(folder, rows):
    result = count(folder, f"Sample,FASTQ,Exclude\n{rows}\nb,b.fq,no\nc,gone,x\n")
    assert list(result.counts) == ["reagent", "gene", "sequence", "a", "b"]
    assert (result.counts.a.tolist(), result.counts.b.tolist()) == (list(range(2, 14)), [5] * 12)
    assert result.summary.mapping_rate.tolist() == [66 / 69, 24 / 30, 60 / 63]
    assert result.unmapped.to_numpy().tolist() == [["a", JUNK, 9], ["b", JUNK, 3]]


@pytest.mark.parametrize("name", ["counts.csv", "counts.tsv", "counts.csv.gz"])
def test_commands_lead_from_reads_to_screens(folder, name, capsys, monkeypatch):
    monkeypatch.chdir(folder)
    (folder / "sheet.csv").write_text("sample,cell_line,reference,fastq\np,,,b.fq\n-a,=A549,p,a_*\n")
    command = ["count", "--samples", "sheet.csv", "--library", "library.csv", "--out", name]
    assert main(command) == 0
    assert "p: 60 of 63 reads mapped (95.2%)" in capsys.readouterr().out
    assert list(pd.read_csv(name, sep="\t" if "tsv" in name else ","))[-2:] == ["p", "'-a"]
    assert pd.read_csv("counts.summary.csv").offsets[0] == "7 to 10"
    assert (main(command), main([*command, "--overwrite"])) == (2, 0)
    assert main(["lfc", name, "--samples", "sheet.csv", "--out", "lfc"]) == 0
    screens = td.read_screens("lfc/lfc.csv", targets="lfc/library/targets.csv")
    assert (list(screens.lines), list(screens.library.genes)) == (["=A549"], ["G0", "G1", "G2", "G3"])


def test_sample_name_need_not_fit_the_terminals_encoding(folder, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.setattr("sys.stdout", terminal := io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
    (folder / "sheet.csv").write_bytes("sample,fastq\n5 µM,b.fq\n".encode("cp1252"))
    assert main(["count", "--samples", "sheet.csv", "--library", "library.csv", "--out", "counts.csv"]) == 0
    assert terminal.buffer.getvalue().startswith(rb"5 \xb5M: 60 of 63")
    assert list(pd.read_csv("counts.csv"))[-1] == "5 µM"


def test_sequence_with_several_ids_or_genes_is_counted_once(folder):
    with (folder / "library.csv").open("a") as file:
        file.write(f"sh0,{HAIRPINS[0]},H\nagain,{HAIRPINS[1].lower().replace('t', 'u')},G0\n")
    counts = count(folder).counts
    assert counts[["reagent", "gene", "b"]][:2].to_numpy().tolist() == [["sh0", "G0&H", 5], ["again&sh1", "G0", 5]]
    assert counts.b.sum() == 60


def test_whole_plko_oligos_are_counted_by_their_sense_strand(folder):
    oligos = [f"CCGG{one}CTCGAG{one[::-1].translate(str.maketrans('ACGT', 'TGCA'))}TTTTTG" for one in HAIRPINS]
    (folder / "library.csv").write_text("\n".join(["Oligo Seq", *oligos]))
    counts = count(folder).counts
    assert (counts.sequence.tolist(), counts.b.tolist()) == (HAIRPINS, [5] * 12)


@pytest.mark.parametrize("row", ["{1}", "sh{0},{1},HP"])
def test_library_may_be_a_bare_column_or_magecks_with_no_header(folder, row):
    (folder / "library.csv").write_text("\n".join(row.format(*pair) for pair in enumerate(HAIRPINS)))
    counts = count(folder).counts
    assert (counts.sequence.tolist(), counts.b.tolist()) == (HAIRPINS, [5] * 12)


@pytest.mark.parametrize(
    "content",
    [lane(5)[:-1], lane(5) + b"\n\n\n", lane(5).replace(b"\n", b"\r\n") + b"\r\n", lane(5) + b"@empty\n\n+\n\n"],
    ids=["no last line end", "blank lines", "Windows", "trimmed to nothing"],
)
def test_fastq_may_end_as_editors_and_trimmers_leave_it(folder, content, monkeypatch):
    monkeypatch.setattr(fastq, "BLOCK_BYTES", 1000)
    (folder / "b.fq").write_bytes(content)
    assert count(folder).counts.b.tolist() == [5] * 12


def test_all_problems_are_listed_with_their_rows_and_nothing_is_written(folder):
    files = {
        "cut.gz": gzip.compress(lane(5))[:-30],
        "cut.fq": lane(5)[:-9],
        "junk.fq": records([JUNK] * 50),
        "empty.fq": b"",
        "reads.fa": b">a\nACGT\n",
        "x_R1_001.fq": lane(1),
        "x_R2_001.fq": lane(1),
    }
    for name, content in files.items():
        (folder / name).write_bytes(content)
    rows = ["a,cut.gz,", "b,cut.fq,", "c,junk.fq,", "d,empty.fq,", "e,reads.fa,", "f,x_*,", "g,gone.fq,", "h,,"]
    rows += ["i,b.fq,nobody", "j,b.fq,", "Gene,a_*,"]
    with pytest.raises(td.InputError, match=r"^11 problems") as refusal:
        count(folder, "\n".join(["sample,fastq,reference", *rows]), out=folder / "out" / "counts.csv")
    causes = ["cut-off gzip", "line 252: the FASTQ is cut off", f"only 0 of the 50 reads.*{JUNK}", "no reads"]
    causes += ["not FASTQ", "mate", "no such file", "no file", "'nobody'", "already given", "column of labels"]
    for row, cause in enumerate(causes, 2):
        refusal.match(rf"sheet\.csv, row {row}: .*{cause}")
    assert not (folder / "out").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,gene\nsh1,A\n", "no column of sequences"),
        (f"id,seq\na,{HAIRPINS[0]}\nb,ACGTN\na,{HAIRPINS[1]}\n", "(?s)row 3: 'ACGTN'.*row 4: 'a' has another sequence"),
        ("\n".join("A" * 32 + "".join(RNG.choice(list("ACGT"), 20)) for _ in range(501)), "constant bases"),
    ],
    ids=["no sequences", "bad rows", "vector"],
)
def test_unusable_library_is_refused(folder, text, message):
    (folder / "library.csv").write_text(text)
    with pytest.raises(td.InputError, match=message):
        count(folder)


@pytest.mark.parametrize(
    ("content", "message"), [(lane(5) * 999, "100 times"), (b"@r\n" + b"A" * 2**21, "longer")], ids="ab"
)
def test_gzip_bomb_and_endless_read_are_refused(folder, monkeypatch, content, message):
    monkeypatch.setattr(fastq, "EXPANSION_ALLOWANCE", 1 << 21)
    (folder / "b.fq").write_bytes(gzip.compress(content))
    with pytest.raises(td.InputError, match=message):
        count(folder)


def test_input_is_not_overwritten(folder):
    with pytest.raises(td.InputError, match="one of the inputs"):
        count(folder, out=folder / "library.csv", overwrite=True)


def test_quick_reading_of_fastq_agrees_with_dnaio_or_leaves_it_to_dnaio():
    rng, clean, n_quick = np.random.default_rng(3), records(["ACGT", "", "TTN", "G"]), 0
    for _ in range(2000):
        content, start = bytearray(clean), rng.integers(len(clean))
        content[start : start + rng.integers(3)] = rng.choice([b"", b"\n", b"@", b"\xff", b"\r", b"+", b"A", b"\n\n"])
        if (reads := fastq._plain_reads(bytes(content))) is not None:
            n_quick += 1
            assert reads.to_pylist() == [record.sequence for record in dnaio.FastqReader(io.BytesIO(content))]
    assert n_quick > 100


def test_damaged_fastq_is_read_or_refused_but_never_crashes(tmp_path):
    rng, clean, n_read = np.random.default_rng(2), lane(1), 0
    for trial in range(400):
        content = bytearray(gzip.compress(clean) if trial % 4 == 0 else clean)
        for _ in range(rng.integers(1, 4)):
            start = rng.integers(len(content) + 1)
            content[start : start + rng.choice([0, 1, 30, 9999])] = rng.choice([b"", b"\n", b"@", b"\xff", b"\r", b"+"])
        (tmp_path / "x").write_bytes(content)
        with suppress(td.InputError):
            n_read += sum(map(len, fastq.read_fastq(tmp_path / "x"))) <= 15
    assert 0 < n_read < 400
