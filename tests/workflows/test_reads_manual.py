"""Runs the examples of docs/reads.md and docs/inputs.md."""

import gzip
import io
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import torchdemeter as td
from tests.assays.made_up import GENES, HAIRPINS, write_screen
from tests.manual import blocks, run_examples
from torchdemeter.cli.main import main

# For each worked sheet: what the page says that each sample is compared with, and in which batch and screen.
MEANT = [
    {f"{line}_{i}": ("", line, "pDNA_1;pDNA_2") for line in ("A549", "K562") for i in (1, 2)},
    {f"end_{i}": ("", "RT112", start) for i, start in enumerate(["start_1", "start_2", "start_1;start_2"], 1)},
    {
        f"{name}_{i}": ("", f"A375_{arm}", "start")
        for name, arm in (("dmso", "vehicle"), ("drug", "drug"))
        for i in "12"
    },
    {name: (f"pool{name[-1]}", name[:4], f"pDNA_{name[-1]}") for name in ("HT29_A", "MCF7_A", "HT29_B")},
    {"HT29": ("", "HT29", "pDNA_may"), "MCF7": ("", "MCF7", "pDNA_june")},
    {"HeLa_1": ("", "HeLa", "pDNA"), "HeLa_2": ("", "HeLa", "pDNA")},
    {f"A549_{i}": ("", "A549", "pDNA") for i in "12"},
    {
        "MCF7_t2_1": ("", "MCF7", "MCF7_t0_1"),
        "MCF7_t2_2": ("", "MCF7", "mean day 0"),
        "BT20_t2_1": ("", "BT20", "BT20_t0_1"),
        "T47D_t2_1": ("", "T47D", "mean day 0"),
    },
]


def counts_for(sheet):
    names = pd.read_csv(io.StringIO(sheet))["sample"].unique()
    counts = np.random.default_rng(0).integers(100, 900, (len(names), len(HAIRPINS)))
    return pd.DataFrame({"sequence": HAIRPINS, "gene": GENES, **dict(zip(names, counts, strict=True))})


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(("sheet", "meant"), list(zip(blocks("reads.md", "csv"), MEANT, strict=True)), ids=range(8))
def test_worked_sheet_makes_the_comparisons_that_the_page_describes(sheet, meant):
    Path("samples.csv").write_text(sheet)
    counts = counts_for(sheet).set_index(["sequence", "gene"])
    result = td.lfc((np.log2(counts) if "t0" in sheet else counts).reset_index(), samples="samples.csv")
    compared = result.samples[result.samples.screen != ""]
    assert {row.sample: (row.batch, row.screen, row.reference) for row in compared.itertuples()} == meant
    screens = td.read_screens(result.batches, targets=result.targets)
    assert set(screens.lines) == {screen for _, screen, _ in meant.values()}


def test_sheet_of_lanes_merges_and_excludes_them():
    files = [f"{name}_L{lane}.fastq.gz" for name in ("pDNA", "HeLa_1", "HeLa_2") for lane in (1, 2)]
    write_screen(blocks("reads.md", "csv")[5], {name: 2**i for i, name in enumerate(files)})
    counts = td.count("samples.csv", library="library.csv").counts
    assert counts.iloc[0, 3:].to_dict() == {"pDNA": 1 + 2, "HeLa_1": 4 + 8, "HeLa_2": 16}


def test_sheet_of_drug_and_vehicle_also_serves_contrast():
    sheet = blocks("reads.md", "csv")[2]
    Path("samples.csv").write_text(sheet)
    counts = counts_for(sheet)
    counts.loc[:3, ["drug_1", "drug_2"]] //= 50
    counts.to_csv("counts.csv", index=False)
    assert main(shlex.split("contrast counts.csv --samples samples.csv --case drug --control vehicle --out c")) == 0
    assert pd.read_csv("c/genes.csv", index_col="gene").effect.idxmin() == "G0"


def test_commands_lead_from_reads_to_the_genes_that_drop_out():
    sheet, rng = blocks("reads.md", "csv")[0], np.random.default_rng(1)
    end = np.where(np.arange(len(HAIRPINS)) < 12, 5, 80)
    files = pd.read_csv(io.StringIO(sheet)).fastq
    write_screen(sheet, {name: rng.poisson(80 if "pDNA" in name else end, len(end)) for name in files})
    rnas = (f">NM_{i}.1 a protein (G{i}), mRNA\n{''.join(HAIRPINS[4 * i : 4 * i + 4])}\n" for i in range(30))
    Path("rna.fna.gz").write_bytes(gzip.compress("".join(rnas).encode()))
    names = run_examples("reads.md")
    with td.load("run") as run:
        assert set(run.gene_effect.mean().nsmallest(3).index) == {"G0", "G1", "G2"}
    assert names["screens"].digest == td.read_screens("lfc/lfc.csv", targets="lfc/library/targets.csv").digest


def test_examples_of_inputs_pack_both_batches(tiny):
    matrix = pd.read_csv(tiny / "lfc_1.csv", index_col=0)
    matrix.iloc[:, :5].to_csv("batch1.csv")
    matrix.iloc[:, 5:].to_csv("batch2.csv")
    shutil.copy(tiny / "targets.csv", "map.csv")
    screens = run_examples("inputs.md")["screens"]
    assert [(batch.name, len(batch.lines)) for batch in screens.batches] == [("55k", 5), ("98k", 3)]
