"""Runs that version 0.1.0 wrote, finished or not, and the declared names of today's checkpoint."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch

import torchdemeter as td
from tests.models.demeter.small_fits import CPU, correlation, screens_of
from tests.workflows.fit_jobs import files
from torchdemeter.models.demeter.inference.training import Earlier, Training
from torchdemeter.models.demeter.state import state_of
from torchdemeter.results.checkpoints import AXES

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(scope="module")
def inputs():
    """The stored runs are of the first six of these lines."""
    targets = pd.read_csv(FIXTURES / "tiny/targets.csv", dtype=str)
    lists = {
        kind: pd.read_csv(FIXTURES / f"tiny/{kind}.csv", dtype=str).iloc[:4, 0] for kind in ("positive", "negative")
    }
    genes = [*lists["positive"], *lists["negative"], *targets["Gene ID"].unique()[:16]]
    targets = targets[targets["Gene ID"].isin(genes)]
    values = pd.read_csv(FIXTURES / "tiny/lfc_1.csv", index_col=0)
    values = values[values.index.isin(targets["Barcode Sequence"])]
    return values, {"targets": targets, **{kind: list(names) for kind, names in lists.items()}}


def copied(name, tmp_path):
    return shutil.copytree(FIXTURES / "formats" / name, tmp_path / name)


def test_a_finished_run_loads_exports_and_is_left_as_it_is(inputs, tmp_path):
    (values, options), folder = inputs, copied("run_v1", tmp_path)
    before = files(folder)
    run = td.fit(values.iloc[:, :6], **options, out=folder)
    assert run.record["version"] == "0.1.0"
    assert correlation(run.predict(), values.T) > 0.7
    td.export(folder, format="demeter2", out=tmp_path / "csv")
    exported = pd.read_csv(tmp_path / "csv/gene_means.csv", index_col=0).rename(index=str).T
    assert correlation(exported, run.gene_effect) > 0.9999
    assert files(folder) == before


def test_a_finished_run_serves_as_a_reference(inputs, tmp_path):
    values, options = inputs
    old, new = (
        td.fit(values.iloc[:, 6:], targets=options["targets"], reference=reference).gene_effect
        for reference in (copied("run_v1", tmp_path), td.fit(values.iloc[:, :6], **options))
    )
    assert correlation(old, new) > 0.97
    assert old[options["positive"]].median(axis=None) == pytest.approx(-1, abs=0.35)


@pytest.mark.parametrize(
    ("name", "preset", "least"), [("unfinished_v1", "default", 0.98), ("paper_v1", "paper", 0.999)]
)
def test_an_unfinished_run_goes_on(inputs, name, preset, least, tmp_path):
    (values, options), epochs = inputs, []
    options = options | {"preset": preset, "batch_size": 3}
    run = td.fit(values.iloc[:, :6], **options, out=copied(name, tmp_path), callback=epochs.append)
    assert epochs[0].epoch == 3
    assert correlation(run.gene_effect, td.fit(values.iloc[:, :6], **options).gene_effect) > least


def test_a_run_that_was_killed_while_writing_its_results_gets_them(inputs, tmp_path):
    (values, options), folder = inputs, copied("run_v1", tmp_path)
    (folder / "results.h5").unlink()
    run = td.fit(values.iloc[:, :6], **options, out=folder)
    assert correlation(run.gene_effect, td.fit(values.iloc[:, :6], **options).gene_effect) > 0.97


def test_the_schema_declares_all_of_a_fits_state_and_nothing_else():
    screens, found = screens_of(td.simulate("tiny", genes=10, lines=3)), {}
    pairs = pd.DataFrame({"hairpin": screens.library.hairpins[:4], "effect": "one"})
    for preset in ("default", "paper"):
        model = td.Demeter2.from_screens(screens, effects={"utr": pairs})
        model.extra = torch.nn.Parameter(torch.zeros(2))
        training = Training(screens, None, td.Settings(preset=preset), CPU, model)
        training.earlier = Earlier(training.module)
        found |= {name: tensor.ndim for name, tensor in state_of(training).items()}
    assert found == {name: len(axes) for name, axes in AXES.items()}
