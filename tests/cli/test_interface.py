"""What outside scripts rely on, and what the commands have in common."""

import re
from pathlib import Path

import pandas as pd
import pytest

import torchdemeter as td
from tests.assays.arrayed.made_up import library, long_table
from tests.manual import run_command
from tests.models.screenbeam.screens import screen
from tests.results.made_up import MadeUp
from torchdemeter.cli.main import COMMANDS

PROMISED = {
    "demo": "out",
    "fit": "targets positive negative preset sequences reference threshold config device seed overwrite out",
    "export": "format out",
    "pack": "targets out",
    "count": "samples library out",
    "lfc": "samples out",
    "map": "transcripts out",
    "contrast": "case control samples preset sequences negative out",
    "plates": "design preset out",
    "codependency": "preset",
    "biomarkers": "preset",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_has_its_options_and_a_function(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        run_command(f"torchdemeter {command} --help")
    shown = capsys.readouterr().out
    assert set(re.findall(r"--([\w-]+)", shown)) >= {"out", "overwrite", *PROMISED.get(command, "").split()}
    assert set(re.findall(r"--preset (\{.*?\})", shown)) <= {"{default,paper}"}
    assert callable(getattr(td, "map_hairpins" if command == "map" else command))


@pytest.mark.parametrize("function", ["contrast", "plates", "codependency", "biomarkers"])
def test_an_unknown_preset_gets_one_message(function):
    with pytest.raises(td.InputError, match=r"--preset published is not known\. Choose one of default, paper"):
        getattr(td, function)("table.csv", preset="published")


def test_contrasts_and_plates_are_saved_and_loaded_alike(capsys):
    screen(60)[0].to_csv("counts.csv", index=False)
    long_table(library()).to_csv("wells.csv", index=False)
    assert run_command("torchdemeter contrast counts.csv --case t0,t1 --control c0,c1 --preset default --out a") == 0
    assert run_command("torchdemeter plates wells.csv --preset default --out b") == 0
    printed = capsys.readouterr()
    assert {"gene", "n_reagents", "effect", "sd", "z", "p_value", "fdr"} <= set(pd.read_csv("a/genes.csv"))
    assert {"reagent", "effect", "sd", "lfdr", "bfdr"} <= set(pd.read_csv("b/hits.csv"))
    for load, own, other in ((td.load_contrast, "a", "b"), (td.load_plates, "b", "a")):
        result = load(own)
        assert result.record["settings"]["preset"] == "default"
        assert {*result.summary(), f"Results are in {own}; open report.html there."} <= set(printed.out.splitlines())
        with pytest.raises(td.InputError, match=f"{other}: this folder has no"):
            load(other)


def test_plates_says_when_it_chose_the_positive_control_as_the_baseline():
    table = long_table(library())
    for baseline, told in ((None, True), ("positive", False), ("negative", False)):
        notes = td.plates(table, baseline=baseline).record["notes"]
        assert any("must pass the positive control" in note["what"] for note in notes) == told


def test_an_hdf5_export_gives_the_results_of_its_csv():
    td.export(MadeUp().write(Path("run")), format="depmap", out=".")
    for form in ("hdf5", "csv"):
        assert run_command(f"torchdemeter biomarkers gene_effect.{form} --sd gene_effect_sd.{form} --out {form}") == 0
    pd.testing.assert_frame_equal(*(pd.read_csv(f"{form}/dependencies.csv") for form in ("hdf5", "csv")))
