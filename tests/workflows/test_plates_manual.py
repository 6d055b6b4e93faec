"""Runs the examples of docs/plates.md and docs/shrinkht.md."""

from pathlib import Path

import numpy as np
import pytest

import torchdemeter as td
from tests.assays.arrayed.made_up import DESIGN, called, library, long_table, true_hits
from tests.manual import blocks, run_examples


def test_the_guides_examples_find_the_sensitisers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    wells = library()
    table = long_table(wells)
    table[["plate", "well", "sample", "value"]].to_csv("readings.csv", index=False)
    wells[["plate", "well", "reagent", "role"]].to_csv("map.csv", index=False)
    genes = wells.query("role == 'sample'").assign(gene=lambda table: [f"G{i % 80}" for i in range(len(table))])
    genes[["reagent", "gene"]].to_csv("library.csv", index=False)
    Path("design.csv").write_text(*blocks("plates.md", "csv"))
    Path("flags.csv").write_text("plate,well\nP1,B2\n")
    made = run_examples("plates.md")
    assert called(made["result"]) >= set(made["to_validate"].reagent) == true_hits(wells)
    assert len(made["result"].genes) == 80
    assert not called(td.load_plates("protective"))


def test_the_models_example_fixes_the_published_priors(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = long_table(library()).query("role == 'sample'")
    np.log2(table.pivot(index="reagent", columns="sample", values="value")).to_csv("HTRNAi.csv")
    DESIGN.to_csv("design.csv", index=False)
    run_examples("shrinkht.md")
    priors = td.load_plates("published").record["priors"]
    assert priors["effect"]["sd"] ** -2 == pytest.approx(15.22325, rel=1e-3)
    assert priors["nuisance_sd"]["assay"] ** -2 == pytest.approx(88.85478, rel=1e-3)
