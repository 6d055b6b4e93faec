"""Fits that are stopped, killed or out of disk."""

import os
import signal
from pathlib import Path

import pandas as pd
import pytest

import torchdemeter as td
from tests.workflows.fit_jobs import files, finish, fit_words, python, write_screens
from torchdemeter.models.demeter.inference import blocks
from torchdemeter.models.demeter.inference.training import Training
from torchdemeter.stats import terms

MATRICES = ("gene_effect", "gene_effect_sd", "dependency_probability", "seed_effect")
STORED = Path(__file__).parents[1] / "fixtures/formats"


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    return write_screens(tmp_path_factory.mktemp("inputs"))


@pytest.fixture(scope="module")
def whole(inputs):
    return td.fit(**inputs, threads=1)


def assert_same(first, second):
    for name in MATRICES:
        pd.testing.assert_frame_equal(getattr(first, name), getattr(second, name), check_exact=True)


def stopped(inputs, out, number=signal.SIGTERM, **options):
    with pytest.raises(td.Interrupted) as stop:
        td.fit(**inputs, out=out, callback=lambda _: os.kill(os.getpid(), number), threads=1, **options)
    return stop.value.code


def command(setup, words):
    return finish(python("-c", f"import sys\nfrom torchdemeter.cli.main import main\n{setup}\nsys.exit(main({words}))"))


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_fit_resumed_after_every_step_equals_an_uninterrupted_one(inputs, preset, tmp_path, monkeypatch):
    options = (
        inputs | {"preset": preset, "batch_size": 4, "max_epochs": 3} | ({"rounds": 2} if preset == "paper" else {})
    )
    expected, advance, stops = td.fit(**options), Training.advance, 0
    monkeypatch.setattr(Training, "advance", lambda self: (advance(self), os.kill(os.getpid(), signal.SIGUSR1))[0])
    while not (tmp_path / "results.h5").exists():
        try:
            td.fit(**options, out=tmp_path)
        except td.Interrupted:
            stops += 1
    assert stops >= 7
    assert_same(td.load(tmp_path), expected)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1, signal.SIGINT])
def test_a_signal_leaves_a_checkpoint_and_its_own_status(inputs, number, tmp_path):
    assert stopped(inputs, tmp_path, number) == 128 + number
    assert list(files(tmp_path)) == ["checkpoint.h5"]


def test_resuming_refuses_other_data_or_settings(inputs, tmp_path):
    stopped(inputs, tmp_path / "run")
    with pytest.raises(td.InputError, match="differs in its seed"):
        td.fit(**inputs, out=tmp_path / "run", seed=1)
    with pytest.raises(td.InputError, match="differs in its fold changes"):
        td.fit(**write_screens(tmp_path, seed=1), out=tmp_path / "run")


def test_kill_in_the_middle_of_a_write_loses_nothing(inputs, whole, tmp_path):
    stopped(inputs, tmp_path)
    before = files(tmp_path)
    setup = "import os, h5py; h5py.Dataset.__setitem__ = lambda *_: os.kill(os.getpid(), 9)"
    status, _ = command(setup, fit_words(inputs, tmp_path, "--checkpoint-seconds", 0))
    assert status == -9
    assert len(list(tmp_path.iterdir())) == 2
    assert (tmp_path / "checkpoint.h5").read_bytes() == before["checkpoint.h5"]
    assert_same(td.fit(**inputs, out=tmp_path, threads=1), whole)
    assert sorted(files(tmp_path)) == ["checkpoint.h5", "hits.csv", "report.html", "results.h5"]


@pytest.mark.parametrize("room", [50_000, 1_500_000])
def test_a_full_disk_gives_one_message_and_leaves_the_old_run(inputs, whole, room, tmp_path):
    whole.save(tmp_path)
    before = files(tmp_path)
    setup = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))"
    status, printed = command(setup, fit_words(inputs, tmp_path, "--seed", 1, "--overwrite"))
    assert status == 1
    assert "Earlier files are as they were" in printed
    assert "Traceback" not in printed
    assert files(tmp_path) == before


def test_streaming_from_disk_gives_the_same_results(inputs, whole, monkeypatch):
    monkeypatch.setitem(blocks.CACHE_BYTES, "cpu", 0)
    monkeypatch.setattr(terms, "IN_MEMORY_BYTES", 0)
    pd.testing.assert_frame_equal(td.fit(**inputs).gene_effect, whole.gene_effect, atol=1e-4)


def test_a_checkpoint_of_format_1_resumes(tmp_path):
    """The fixture is one epoch into a fit of the stored screens."""
    (tmp_path / "checkpoint.h5").write_bytes((STORED / "checkpoint_v1.h5").read_bytes())
    epochs = []
    run = td.fit(STORED / "checkpoint_v1_screens.h5", out=tmp_path, callback=epochs.append)
    assert epochs[0].epoch == 2
    fresh = td.fit(STORED / "checkpoint_v1_screens.h5")  # its first epoch is under today's priors, so the two differ
    assert run.gene_effect.isna().equals(fresh.gene_effect.isna())
    assert ((run.gene_effect - fresh.gene_effect).abs() / fresh.gene_effect_sd).max(axis=None) < 1
