import html
import os
import re
import shutil
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest

import torchdemeter as td
from tests.assays.arrayed.made_up import library, long_table
from tests.manual import run_examples, text
from tests.reporting.pages import CONTRAST, counts, visible_text
from tests.results.made_up import MadeUp
from torchdemeter.assays.arrayed.simulation import simulate_matrix
from torchdemeter.cli.main import main


def options(path):
    return [html.unescape(name) for name in re.findall("<option>(.*)</option>", path.read_text("utf-8"))]


@pytest.fixture(params=["run", "contrast", "plates"])
def folder(request, tmp_path):
    made = request.getfixturevalue(request.param)
    return Path(shutil.copytree(made.path.parent if request.param == "run" else made[1], tmp_path / "out"))


def test_the_command_writes_the_report_that_the_analysis_did(folder, tmp_path, capsys):
    first = (folder / "report.html").read_bytes()
    assert main(["report", str(folder)]) == 0
    (folder / "report.html").unlink()
    assert main(["report", str(folder)]) == main(["report", str(folder), "--out", str(tmp_path / "a" / "b.html")]) == 0
    assert (folder / "report.html").read_bytes() == (tmp_path / "a" / "b.html").read_bytes() == first
    assert capsys.readouterr().out.endswith("b.html\n") and not re.search(
        rb"https?:|src=", re.sub(rb"(?s)<script.*?</script>", b"", first)
    )


def test_another_file_is_replaced_only_when_asked(folder):
    (folder / "report.html").write_text("mine")
    assert main(["report", str(folder)]) == 2 and (folder / "report.html").read_text() == "mine"
    assert main(["report", str(folder), "--overwrite"]) == 0 and "Methods" in (folder / "report.html").read_text(
        "utf-8"
    )


def test_a_bad_request_gets_one_message_and_changes_nothing(folder, tmp_path, capsys):
    store = next(path for path in folder.glob("*.h5") if path.name != "checkpoint.h5")
    (tmp_path / "cut.h5").write_bytes(store.read_bytes()[:3000])
    before = {path: path.read_bytes() for path in folder.iterdir()}
    for words, cause in (
        ([tmp_path / "absent"], "no such file or folder"),
        ([tmp_path], "has none of"),
        ([folder / "report.html"], "not an HDF5 file"),
        ([tmp_path / "cut.h5"], "damaged"),
        ([folder, "--only", "nobody"], "'nobody'"),
        ([folder, "--out", store], "is a file"),
    ):
        assert main(["report", *map(str, words), "--overwrite"]) == 2
        [message] = capsys.readouterr().err.splitlines()
        assert cause in message
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_an_analysis_spares_a_report_and_saving_leaves_no_stale_one(contrast, plates, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    for analyse in (
        lambda: td.contrast(counts(), **CONTRAST, out=tmp_path),
        lambda: td.plates(long_table(library()), out=tmp_path),
    ):
        with pytest.raises(td.InputError, match=r"already has report\.html"):
            analyse()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    for result, source in contrast, plates:
        result.save(shutil.copytree(source, tmp_path / source.name), overwrite=True)
        assert not (tmp_path / source.name / "report.html").exists()


def test_samples_that_do_not_fit_are_named_and_can_be_chosen(plates, tmp_path, monkeypatch):
    monkeypatch.setattr("torchdemeter.reporting.plates.contents.MOST_WELLS", 100)
    path = td.report(plates[0], out=tmp_path)
    assert "Sample t2: raw" not in options(path) and re.search("leaves out the single wells .*t2", visible_text(path))
    assert "Sample t2: raw" in options(td.report(plates[0], out=tmp_path, only="t2", overwrite=True))


def test_a_page_names_its_screen_and_date_and_explains_its_terms(tmp_path):
    (tmp_path / "cisplatin").mkdir()
    long_table(library()).to_csv(tmp_path / "cisplatin" / "wells.csv", index=False)
    td.plates(tmp_path / "cisplatin" / "wells.csv", baseline="mode", out=tmp_path)
    os.utime(tmp_path / "hits.h5", (0, datetime(2020, 2, 3, 12).timestamp()))
    page = td.report(tmp_path, overwrite=True).read_text("utf-8")
    assert "<h1>cisplatin/wells.csv</h1>" in page and "<time>2020-02-03</time>" in page
    assert {"SSMD", "FDR", "lfdr", "BFDR", "The prior's mode"} <= set(re.findall("<dt>(.*?)</dt>", html.unescape(page)))
    assert "<h1>Day 16</h1>" in td.report(tmp_path, title="Day 16", overwrite=True).read_text("utf-8")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(12))
def test_any_shape_of_fit_has_a_report_without_nan(tmp_path, seed):
    rng = np.random.default_rng(seed)
    genes = {f"g{i}": (f"g{i}", rng.random(rng.integers(1, 6))) for i in range(rng.choice([3, 700]))}
    switches = dict(zip(("seeds", "paper", "controls"), (rng.random(3) < 0.5).tolist(), strict=True))
    made = MadeUp(lines=[f"L{i}" for i in range(rng.choice([1, 2, 50]))], genes=genes, **switches)
    for values in made.matrices.values():
        values[np.random.default_rng(seed).random(values.shape) < (0, 0.5, 1)[seed % 3]] = np.nan
    with made.write(tmp_path) as run:
        text = td.report(run, out=tmp_path).read_text("utf-8")
    assert "McFarland" in text and not re.search(r"\b(nan|inf)\b", re.sub(r"(?s)<script.*?</script>", "", text))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_matrix_of_reagents_has_a_prior_but_no_plates(tmp_path, preset):
    td.plates(*simulate_matrix(np.zeros(60), np.random.default_rng(0)), preset=preset, out=tmp_path)
    assert options(tmp_path / "report.html") == ["Reagents", "Fitted prior", "Shrinkage"]


def test_reporting_does_not_import_torch(run, tmp_path):
    code = "import sys, torchdemeter as td; td.report(sys.argv[1], out=sys.argv[2]); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code, run.path, tmp_path], check=True)
    assert (tmp_path / "report.html").is_file()


def test_the_manuals_examples_run(run, contrast, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run.save("run")
    contrast[0].save("hits")
    run_examples("report.md")
    assert {"two-lines.html", "volcano.html"} <= {path.name for path in tmp_path.iterdir()}
    assert set(re.findall(r"(?m)^\| `(\w+)\(", text("report.md"))) == {
        name for name, member in vars(td.figures).items() if hasattr(member, "__wrapped__")
    }
