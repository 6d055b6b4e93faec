"""Runs the examples of docs/screenbeam.md."""

from pathlib import Path

import pandas as pd

import torchdemeter as td
from tests.manual import blocks, run_examples
from tests.models.screenbeam.screens import screen


def test_the_examples_find_the_genes_that_the_drug_depletes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table, truth = screen(200, hits=0.1)
    names = {"c0": "start", "c1": "dmso_1", "c2": "dmso_2", "t0": "drug_1", "t1": "drug_2"}
    table.rename(columns=names).to_csv("counts.csv", index=False)
    Path("samples.csv").write_text(*blocks("screenbeam.md", "csv"))
    Path("negative.csv").write_text("\n".join(truth.index[-40:]))
    made = run_examples("screenbeam.md")
    assert set(made["to_validate"].gene[:40]) == set(truth.index[:20])
    paired = {name: design["paired"] for name, design in td.load_contrast("all").record["contrasts"].items()}
    assert paired == {"vehicle_vs_day0": False, "drug_vs_day0": False, "drug_vs_vehicle": True}
    assert set(pd.read_csv("paper/genes.csv").gene[:20]) == set(truth.index[:20])
