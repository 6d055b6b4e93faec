"""Runs as users make, load and reuse them."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pandas as pd
import pyro
import pytest
import torch

import torchdemeter as td
from tests.models.demeter.small_fits import correlation, fit_of
from tests.workflows.fit_jobs import files, finish, fit_words, python, write_screens
from torchdemeter.cli.main import main
from torchdemeter.workflows.fit.resources import allowed_threads


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    return write_screens(tmp_path_factory.mktemp("inputs"))


@pytest.fixture(scope="module")
def finished(inputs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished") / "run"
    assert main(fit_words(inputs, folder)) == 0
    return folder


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def test_a_run_has_results_a_checkpoint_a_report_and_its_record(finished, inputs):
    assert sorted(files(finished)) == ["checkpoint.h5", "hits.csv", "report.html", "results.h5"]
    record = td.load(finished).record
    assert record["version"] == td.__version__
    assert record["settings"]["preset"] == "default"
    assert {"positive", "negative"} < {entry["role"] for entry in record["inputs"]}
    pd.testing.assert_frame_equal(td.fit(**inputs).gene_effect, td.load(finished).gene_effect, check_exact=True)


def test_the_same_command_again_changes_nothing(inputs, copy):
    before = files(copy)
    assert main(fit_words(inputs, copy)) == 0
    assert files(copy) == before


def test_another_run_is_replaced_only_with_overwrite(inputs, copy, capsys):
    before = files(copy)
    assert main(fit_words(inputs, copy, "--threshold", -0.7)) == 2
    assert "differs in its threshold" in capsys.readouterr().err
    assert files(copy) == before
    assert main(fit_words(inputs, copy, "--threshold", -0.7, "--overwrite")) == 0
    assert td.load(copy).record["settings"]["threshold"] == -0.7


def test_another_commands_report_is_not_replaced_unasked(inputs, tmp_path):
    (tmp_path / "report.html").write_text("of a contrast")
    with pytest.raises(td.InputError, match=r"not a run, and already has 'report\.html'"):
        td.fit(**inputs, out=tmp_path)


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_reloaded_model_predicts_the_same_and_predicts_the_data(inputs, preset, tmp_path):
    run = td.fit(**inputs, preset=preset)
    run.save(tmp_path / "saved")
    loaded = td.load(tmp_path / "saved")
    pd.testing.assert_frame_equal(loaded.predict(), run.predict(), check_exact=True)
    assert isinstance(loaded.model, torch.nn.Module)
    assert loaded.model.gene_incidence.is_sparse
    screens = td.read_screens(inputs["screens"])
    batch = screens.batches[0]
    labels = screens.lines[batch.lines], screens.library.hairpins[batch.hairpins]
    measured = pd.DataFrame(batch.values[np.arange(len(batch.lines))], *labels)
    assert correlation(measured, loaded.predict(batch=batch.name)) > 0.7
    effects = (loaded.model.deviations + loaded.model.effect_means())[:, : len(run.genes)].detach().numpy()
    reported = run.unscaled("gene_effect")
    np.testing.assert_allclose(reported.where(reported.notna(), effects), effects, atol=1e-5)


def test_reading_a_gene_and_asking_for_help_import_no_torch(finished):
    code = (
        f"import sys, torchdemeter as td, torchdemeter.cli.main; td.load({str(finished)!r}).gene('G001');"
        "print('torch' in sys.modules)"
    )
    assert finish(python("-c", code)) == (0, "False\n")


@pytest.mark.parametrize("container", [list, tuple, iter, lambda paths: {"first": paths[0]}])
def test_metrics_are_never_added_to_a_matrix_of_fold_changes(container, tmp_path):
    td.simulate("tiny", genes=20, out=tmp_path)
    matrix = tmp_path / "lfc_1.csv"
    with pytest.raises(td.InputError, match="one of the inputs"):
        td.fit(container([matrix]), targets=tmp_path / "targets.csv", metrics=matrix)


def test_settings_come_from_a_file_and_options_win(inputs, tmp_path):
    (tmp_path / "fit.toml").write_text("threshold = -0.8\nseed = 3\nmax_epochs = 2\n")
    epochs = []
    run = td.fit(**inputs, config=tmp_path / "fit.toml", seed=4, metrics=tmp_path / "log.jsonl", callback=epochs.append)
    assert [run.record["settings"][name] for name in ("threshold", "seed")] == [-0.8, 4]
    logged = [json.loads(line) for line in (tmp_path / "log.jsonl").read_text().splitlines()]
    assert [entry["loss"] for entry in logged] == [epoch.loss for epoch in epochs] == run.record["training"]["losses"]
    assert len(epochs) == 2
    assert any("before it converged" in note["what"] for note in run.record["notes"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("treshold = 1", "Did you mean 'threshold'"),
        ("threshold = 'low'", "Give a number"),
        ("batch_size = 0", "whole number of at least 1"),
        ("rounds = 3", "only to the preset"),
        ("preset: paper", "TOML"),
        ("device = 'tpu'", "not known"),
    ],
)
def test_bad_settings_are_refused_and_nothing_is_written(inputs, tmp_path, text, message):
    (tmp_path / "fit.toml").write_text(text)
    with pytest.raises(td.InputError, match=message):
        td.fit(**inputs, config=tmp_path / "fit.toml", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_threads_respect_the_jobs_allocation(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert allowed_threads() == 1


def test_a_damaged_or_newer_checkpoint_is_refused(inputs, copy):
    (copy / "results.h5").unlink()
    with h5py.File(copy / "checkpoint.h5", "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(td.InputError, match="99"):
        td.fit(**inputs, out=copy)
    (copy / "checkpoint.h5").write_bytes((copy / "checkpoint.h5").read_bytes()[:5000])
    with pytest.raises(td.InputError, match=r"checkpoint\.h5"):
        td.fit(**inputs, out=copy)


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_hairpins_without_a_target_serve_as_negative_controls(preset):
    truth = td.simulate("tiny")
    untargeted = truth.targets.loc[truth.targets["Gene ID"].str.startswith("NO_CURRENT"), "Barcode Sequence"]
    run = fit_of(truth, negative=list(untargeted), preset=preset)
    assert run.genes.query("positive_control and not filtered")["average_effect"].median() == pytest.approx(-1)
    assert abs(run.genes["average_effect"].median()) < 0.15


def test_controls_that_do_not_separate_set_no_scale():
    truth = td.simulate("tiny")
    neutral = list(truth.gene_kind.index[truth.gene_kind == "neutral"])
    for positive, negative in ((neutral[:40], neutral[40:80]), (neutral[40:80], neutral[:40])):
        run = fit_of(truth, positive=positive, negative=negative)
        assert not run.scale.from_controls
        assert any("do not separate" in note["what"] for note in run.record["notes"])


def test_one_hairpin_a_gene_is_refused():
    truth = td.simulate("tiny", genes=30)
    targets = truth.targets.assign(**{"Gene ID": truth.targets["Barcode Sequence"]}).drop(columns="Gene Symbol")
    with pytest.raises(td.InputError, match="No gene has two hairpins"):
        td.fit(truth.fold_changes, targets=targets.drop_duplicates())


def test_a_fit_leaves_the_callers_torch_and_pyro_as_they_were(inputs, finished):
    torch.set_default_dtype(torch.float64)
    try:
        with pyro.get_param_store().scope():
            pyro.param("mine", torch.ones(1))
            state, run = torch.get_rng_state(), td.fit(**inputs)
            assert run.predict().notna().any(axis=None)
            assert list(pyro.get_param_store()) == ["mine"]
        assert torch.get_default_dtype() == torch.float64
        assert torch.equal(state, torch.get_rng_state())
    finally:
        torch.set_default_dtype(torch.float32)
    pd.testing.assert_frame_equal(run.gene_effect, td.load(finished).gene_effect)


def test_fits_in_two_threads_do_not_disturb_each_other(inputs, finished):
    with ThreadPoolExecutor(2) as pool:
        for run in pool.map(lambda _: td.fit(**inputs), range(2)):
            pd.testing.assert_frame_equal(run.gene_effect, td.load(finished).gene_effect, atol=1e-4)


def test_demo_prints_dependencies_and_where_the_results_are(tmp_path, capsys):
    assert main(["demo", "--out", str(tmp_path / "demo")]) == 0
    printed = capsys.readouterr().out
    kinds = pd.read_csv(tmp_path / "demo/inputs/true_genes.csv", index_col=0)["kind"]
    assert [kinds[word] for word in printed.split() if word in kinds] == ["essential"] * 10
    assert str(tmp_path / "demo") in printed
