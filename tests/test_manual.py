"""The README and the guides: their examples run, and every link of the manual leads somewhere."""

import io
import json
import re
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

import torchdemeter as td
from tests.assays.made_up import HAIRPINS, write_screen
from tests.manual import DOCS, FENCED, blocks, run_command, run_examples, text

PAGES = ["../README.md", "../CHANGELOG.md", *sorted(path.name for path in DOCS.glob("*.md"))]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def made():
    """Two batches, their targets and controls, under the names that the examples use."""
    made = td.simulate("tiny", genes=80, lines=4, seed=1)
    matrix = next(iter(made.fold_changes.values())).set_axis(["A549_LUNG", "B", "C", "D"], axis=1)
    matrix.iloc[:, :2].to_csv("batch1.csv")
    matrix.iloc[:, 2:].to_csv("batch2.csv")
    made.targets.replace({"Gene Symbol": {made.targets["Gene Symbol"].iloc[0]: "KRAS"}}).to_csv("map.csv", index=False)
    Path("essential.csv").write_text("\n".join(made.positive))
    Path("nonessential.csv").write_text("\n".join(made.negative))
    return made


def test_the_readmes_command_and_its_python_give_one_result(made):
    run = run_examples("../README.md")["run"]
    for folder in ("run", "saved"):
        pd.testing.assert_frame_equal(td.load(folder).gene_effect, run.gene_effect)
        assert Path(folder, "report.html").is_file()
    assert run.gene_effect[list(made.positive)].mean().median() == pytest.approx(-1, abs=0.15)


def test_the_small_labs_guide_leads_from_reads_to_hits(capsys):
    [sheet], rng = blocks("small-lab.md", "csv"), np.random.default_rng(1)
    end = np.where(np.arange(len(HAIRPINS)) < 12, 5, 80)
    files = pd.read_csv(io.StringIO(sheet)).fastq
    write_screen(sheet, {name: rng.poisson(80 if "pDNA" in name else end, len(end)) for name in files})
    pd.DataFrame({"HT29": np.log2(rng.poisson(end) + 1) - np.log2(80)}, HAIRPINS).to_csv("new.csv")
    assert set(run_examples("small-lab.md")["hits"].index) == {"G0", "G1", "G2"}
    assert set(td.load("scored").line("HT29").gene_effect.nsmallest(3).index) == {"G0", "G1", "G2"}
    assert re.search(
        r"Correlation of replicates: median 0\.9\d, lowest 0\.9\d \((A549|K562)\)", capsys.readouterr().out
    )


def test_the_cluster_guide_leads_to_an_hdf5_export(made):
    Path("fit.toml").write_text(*blocks("cluster.md", "toml"))
    names = run_examples("cluster.md")
    run = td.load("run")
    with h5py.File("depmap/gene_effect.hdf5") as file:
        np.testing.assert_array_equal(file["data"], run.gene_effect.loc[:, ~run.genes["filtered"]])
    logged = [json.loads(line) for line in Path("log.jsonl").read_text().splitlines()]
    assert set(logged[0]) == {"stage", "epoch", "loss", "change", "seconds"}
    assert names["losses"]
    assert np.isfinite(names["losses"]).all()
    assert names["module"].screen_scale.grad.abs().sum() > 0


def test_the_originals_command_leaves_its_files_and_a_run(made):
    Path("files.txt").write_text("data_file_paths\nbatch1.csv\nbatch2.csv\n")
    run_examples("originals.md")
    means, run = pd.read_csv("model/gene_means.csv", index_col=0), td.load("model/torchdemeter")
    np.testing.assert_allclose(means.T, run.unscaled("gene_effect"), atol=1e-4)
    assert run_command(*re.findall(r"`(torchdemeter export [^`]*)`", text("originals.md"))) == 0
    assert Path("depmap/gene_effect.csv").is_file()


def test_the_examples_of_results_read_and_export_a_run(made):
    assert run_command(*blocks("../README.md", "sh")) == 0
    run = run_examples("results.md")["run"]
    assert list(pd.read_csv("csv/gene_means.csv", index_col=0).columns) == list(run.gene_effect.index)


def test_the_simulations_example_recovers_its_truth():
    names = run_examples("simulation.md")
    assert names["run"].unscaled("gene_effect").corrwith(names["made"].gene_effect, axis=1).min() > 0.7
    assert pd.read_csv("again/lfc_1.csv", index_col=0).shape[1] == 4


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"(?m)^#+ (.*)", FENCED.sub("", text(page)))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_relative_links_and_anchors_resolve(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", FENCED.sub("", text(page))):
        name, _, anchor = link.partition("#")
        target = (DOCS / page).parent / name if name else DOCS / page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_readme_links_to_every_page():
    assert [page for page in PAGES[2:] if f"(docs/{page})" not in text("../README.md")] == []
