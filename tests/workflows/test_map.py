import gzip
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

import torchdemeter as td
from torchdemeter.cli.main import main
from torchdemeter.io.records import Record
from torchdemeter.library import mapping, transcripts
from torchdemeter.library.targets import read_targets

RNA = "GATTCCGGATACGTTAGCCATGCAAGTCCGATTGCAGGCTAACGTCATGGACTTAGCGAT"
HAIRPIN = RNA[10:31]
GENBANK = f"""LOCUS       NM_000014               60 bp    mRNA    linear   PRI 01-JAN-2017
DEFINITION  Homo sapiens alpha-2-macroglobulin (A2M), mRNA.
COMMENT     Unlike GeneID:99.
FEATURES             Location/Qualifiers
     gene            1..60
                     /gene="A2M"
                     /gene_synonym="CPAMD5"
                     /db_xref="GeneID:2"
ORIGIN
        1 {RNA[:10].lower()} {RNA[10:20].lower()}
       21 {RNA[20:].lower()}
//
"""


def genes(tmp_path, content, hairpin=HAIRPIN, **options):
    (tmp_path / "rna").write_bytes(content if isinstance(content, bytes) else content.encode())
    targets = td.map_hairpins(pd.DataFrame({"sequence": [hairpin]}), transcripts=tmp_path / "rna", **options)
    return targets[["Gene ID", "Gene Symbol"]].to_numpy().tolist()


@pytest.mark.parametrize("seed", range(4))
def test_map_equals_a_plain_search(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(mapping, "_BLOCK_BASES", 500)
    monkeypatch.setattr(transcripts, "BLOCK_BYTES", 101)
    rng = np.random.default_rng(seed)
    exons = ["".join(rng.choice(list("ACGTN"), 25, p=[0.4, 0.2, 0.2, 0.19, 0.01])) for _ in range(30)]
    rnas = [(f"G{i % 25}", "".join(rng.choice(exons, rng.integers(5)))) for i in range(60)]
    joined = "".join(rna for _, rna in rnas).replace("N", "A") + "AA"  # some hairpins span two transcripts or an N
    hairpins = sorted({joined[start : start + 21] for start in range(len(joined) - 20)})
    for part in (0, 1):
        text = "".join(f">t{i} gene={gene}\n{rna[:30]}\n{rna[30:]}\n" for i, (gene, rna) in enumerate(rnas[part::2]))
        (tmp_path / f"{part}.fa").write_text(text)
    targets = td.map_hairpins(pd.DataFrame({"seq": hairpins}), transcripts=tmp_path.glob("*.fa"))
    expected = [(one, gene) for one in hairpins for gene in sorted({g for g, rna in rnas if one[:19] in rna}) or [""]]
    assert list(zip(targets["Barcode Sequence"], targets["Gene ID"], strict=True)) == expected


@pytest.mark.parametrize(
    ("header", "gene"),
    [
        ("NM_000014.6 Homo sapiens alpha (old), member 2 (A2M), transcript variant 1 (long), mRNA", ["A2M", "A2M"]),
        ("NM_078524.4 Drosophila melanogaster smad on X, transcript variant A (Smox), mRNA", ["Smox", "Smox"]),
        ("NM_1.1 Drosophila melanogaster a (old), transcript variant B (l(2)gl), mRNA", ["l(2)gl", "l(2)gl"]),
        ("NM_1.1 Drosophila melanogaster Suppressor of Hairless (Su(H)), mRNA", ["Su(H)", "Su(H)"]),
        ("FBtr01 type=mRNA; loc=X:join(1..2); ID=FBtr01; name=w-RA; length=2; parent=FBgn03;", ["FBgn03", "w"]),
        ("XR_1.1 PREDICTED: Homo sapiens uncharacterized LOC1 (LOC1), ncRNA", ["LOC1", "LOC1"]),
        ("NM_000014.6 A2M [organism=Homo sapiens] [GeneID=2] [transcript=1]", ["2", "A2M"]),
        ("lcl|NC_1.1_mrna_NM_1.1_1 [gene=A2M] [db_xref=GeneID:2] [gbkey=mRNA]", ["2", "A2M"]),
        ("ENST01.2 cdna chromosome:GRCh38:12:1:9:-1 gene:ENSG07.15 gene_biotype:x gene_symbol:A2M", ["ENSG07", "A2M"]),
        ("ENST01.2 ncrna gene:ENSG07.15 gene_biotype:lncRNA description:novel", ["ENSG07", "ENSG07"]),
        ("ENST01.2|ENSG07.15|OTTHUMG1.2|-|A2M-201|A2M|60|protein_coding|", ["ENSG07", "A2M"]),
    ],
)
def test_gene_is_read_from_each_databases_header(header, gene, tmp_path):
    assert genes(tmp_path, f">{header}\n{RNA}\n") == [gene]


@pytest.mark.parametrize(
    "content", [GENBANK * 2, GENBANK.replace("\n", "\r\n"), gzip.compress(GENBANK.encode(), mtime=0)]
)
def test_genbank_gives_entrez_ids(content, tmp_path):
    assert genes(tmp_path, content) == [["2", "A2M"]]


def ensembl(*copies):
    header = ">ENST{0} cdna chromosome:GRCh38:{1}:1:60:1 gene:ENSG{0}.2 gene_biotype:protein_coding{2}\n"
    return "".join(header.format(i, place, name and f" gene_symbol:{name}") + RNA + "\n" for i, place, name in copies)


@pytest.mark.parametrize("scaffold", ["CHR_HSCHR6_MHC_COX_CTG1", "HSCHR6_MHC_COX_CTG1", "HG2290_PATCH"])
def test_copies_on_haplotypes_and_patches_are_one_gene(scaffold, tmp_path):
    copies = [(i, scaffold, "TAP1") for i in range(10, 22)]
    assert genes(tmp_path, ensembl(*copies, (50, "6", "TAP1"), (30, scaffold, ""))) == [["ENSG50", "TAP1"]]
    assert genes(tmp_path, ensembl(*copies)) == [["ENSG10", "TAP1"]]  # as HLA-DRB3, which only haplotypes have
    assert genes(tmp_path, ensembl((2, scaffold, ""), (1, scaffold, ""))) == [["ENSG1", "ENSG1"]]


def test_paralogs_and_genes_of_unplaced_scaffolds_stay_apart(tmp_path):
    found = genes(tmp_path, ensembl((1, "5", "U6"), (2, "7", "U6"), (3, "KI270728.1", "")))
    assert found == [["ENSG1", "U6"], ["ENSG2", "U6"], ["ENSG3", "ENSG3"]]


def test_gencodes_copies_are_told_by_their_symbol(tmp_path):
    records = [f">ENST{i}.1|ENSG{i}.1|-|-|x|{name}|60|x|\n{RNA}\n" for i, name in enumerate(["SMN1", "SMN2", "SMN1"])]
    assert genes(tmp_path, "".join(records)) == [["ENSG0", "SMN1"], ["ENSG1", "SMN2"]]


def test_table_of_genes_serves_headers_that_name_none(tmp_path):
    table = pd.DataFrame({"Transcript stable ID": ["ENST01"], "Gene stable ID": ["ENSG07"], "Gene name": ["A2M"]})
    assert genes(tmp_path, f"\ufeff>ENST01.4\r{RNA.replace('T', 'u')}", genes=table) == [["ENSG07", "A2M"]]


@pytest.mark.parametrize(
    ("kind", "hairpin"),
    [
        ("sirna", RNA[10:29] + "dTdT"),
        ("mir30", "C" + RNA[11:32]),
        ("guide", RNA[10:29][::-1].translate(str.maketrans("ACGT", "UGCA")) + "UU"),
    ],
)
def test_each_kind_is_searched_by_the_bases_that_pair(kind, hairpin, tmp_path):
    assert genes(tmp_path, GENBANK, hairpin, sequences=kind) == [["2", "A2M"]]


@pytest.mark.parametrize(
    ("content", "hairpin", "message"),
    [
        (f">tx1\n{RNA}\n", HAIRPIN, "does not say which gene.*'tx1'.*--genes"),
        (GENBANK[:-20], HAIRPIN, "'NM_000014' is cut off"),
        (gzip.compress(GENBANK.encode(), mtime=0)[:-20], HAIRPIN, "cut-off gzip"),
        (">p gene=A\nMKLEQF\n", HAIRPIN, "not DNA or RNA"),
        ("id,gene\n", HAIRPIN, "neither FASTA nor GenBank"),
        (">chr1\n" + "A" * 3000, HAIRPIN, "not a genome"),
        (GENBANK, HAIRPIN[::-1], "No hairpin"),
        (GENBANK, HAIRPIN[:18], "19 to 128 bases"),
        (GENBANK, RNA[:22], "22 bases. Set --sequences"),
    ],
    ids=range(9),
)
def test_unusable_input_is_refused_and_nothing_is_written(content, hairpin, message, tmp_path, monkeypatch):
    monkeypatch.setattr(transcripts, "MAX_RECORD_BYTES", 2000)
    with pytest.raises(td.InputError, match=message):
        genes(tmp_path, content, hairpin, out=tmp_path / "targets.csv")
    assert not (tmp_path / "targets.csv").exists()


def test_command_writes_a_targets_file_that_serves_ids_and_sequences(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rna.gbff").write_text(GENBANK)
    (tmp_path / "library.csv").write_text(f"Clone ID,Target Sequence,Symbol\nsh1,{HAIRPIN},OLD\nsh2,{'AC' * 10}A,GFP\n")
    assert main(["map", "library.csv", "--transcripts", "rna.gbff", "--out", "targets.csv"]) == 0
    assert "Mapped 1 of 2 hairpins to 1 genes" in capsys.readouterr().out
    targets = read_targets("targets.csv", Record())
    assert targets.pairs.to_numpy().tolist() == [[HAIRPIN, "2"], ["sh1", "2"]]
    assert targets.knows(np.array(["sh2"], object)).all()


def test_damaged_transcripts_are_read_or_refused_but_never_crash(tmp_path):
    rng, n_read = np.random.default_rng(3), 0
    for trial in range(600):
        content = bytearray((GENBANK if trial % 2 else f">NM_1.1 a (B), mRNA\n{RNA}\n").encode() * 2)
        for _ in range(rng.integers(1, 4)):
            start = rng.integers(len(content) + 1)
            content[start : start + rng.choice([0, 1, 30, 9999])] = rng.choice([b"", b"\n", b">", b"\xff", b"//", b'"'])
        (tmp_path / "x").write_bytes(content)
        with suppress(td.InputError):
            n_read += all(each.sequence.isascii() for each in transcripts.read_transcripts(tmp_path / "x", {}))
    assert 0 < n_read < 600
