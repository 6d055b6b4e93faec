"""Runs the examples of docs/screenbeam.md and docs/designs.md."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

import torchdemeter as td
from tests.manual import blocks, run_examples, text
from tests.models.screenbeam.screens import screen


def test_the_examples_find_the_genes_that_the_drug_depletes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table, truth = screen(200, hits=0.1)
    names = {"c0": "start", "c1": "dmso_1", "c2": "dmso_2", "t0": "drug_1", "t1": "drug_2"}
    table.rename(columns=names).to_csv("counts.csv", index=False)
    Path("samples.csv").write_text(blocks("designs.md", "csv")[0])
    Path("negative.csv").write_text("\n".join(truth.index[-40:]))
    made = run_examples("screenbeam.md")
    assert set(made["to_validate"].gene[:40]) == set(truth.index[:20])
    paired = {name: design["paired"] for name, design in td.load_contrast("all").record["contrasts"].items()}
    assert paired == {"vehicle_vs_day0": False, "drug_vs_day0": False, "drug_vs_vehicle": True}
    assert set(pd.read_csv("paper/genes.csv").gene[:20]) == set(truth.index[:20])


def test_each_worked_design_finds_the_genes_that_its_last_contrast_is_about(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table, truth = screen(40, hits=0.1)
    sheets = re.findall(r"```csv\n(.*?)```.*?--samples (\S+)", text("designs.md"), re.DOTALL)
    strengths = {"drug_": 1, "end": 1, "drug7": 0.5, "drug14": 1, "ko_drug": 1, "low": 0.5, "high": 1, "middle": 0.5}
    rng, counts = np.random.default_rng(0), {}
    for rows, file in sheets:
        Path(file).write_text(rows)
        for name in pd.read_csv(file)["sample"]:
            strength = sum(it for start, it in (strengths | {"bright": 1}).items() if name.startswith(start))
            present = not name.endswith(("_A", "_B")) or table.index % 2 == name.endswith("_A")
            counts[name] = rng.poisson((table.c0 + 200) * present * 2 ** (strength * table.gene.map(truth)))
    table[["reagent", "gene"]].assign(**counts).to_csv("counts.csv", index=False)
    run_examples("designs.md")
    for folder in re.findall(r"--out (\w+)", text("designs.md")):
        genes = td.load_contrast(folder).genes
        last = genes[genes.contrast == genes.contrast.iloc[-1]]
        assert set(last.gene[:4][last.fdr[:4] <= 0.1]) == set(truth.index[:4]), folder
        assert all(name in text("designs.md") for name in genes.contrast.unique()), folder
