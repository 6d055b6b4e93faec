"""Fits shared by real gloo ranks."""

import signal
from pathlib import Path

import pytest

import torchdemeter as td
from tests.models.demeter.small_fits import correlation
from tests.workflows.fit_jobs import files, finish, fit_words, python, ranks, write_screens
from torchdemeter.io.outputs import Output
from torchdemeter.results.locations import RUN_FILES

SCRIPTS = Path(__file__).parents[2] / "scripts"
TORCHRUN = ("-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", 2)


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """Five lines in seven batches, so that shares are unequal and some batches are on one rank only."""
    return write_screens(tmp_path_factory.mktemp("inputs"), "combined", genes=60, lines=5)


def fit_code(inputs, out, victim, number):
    """A script in which one rank sends itself a signal after the first epoch."""
    kill = f"lambda _: os.environ['RANK'] == '{victim}' and os.kill(os.getpid(), {int(number)})"
    return f"import os, torchdemeter as td; td.fit(**{inputs!r}, out={str(out)!r}, callback={kill})"


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_two_ranks_under_torchrun_equal_one(inputs, preset, tmp_path):
    status, printed = finish(python(*TORCHRUN, "-m", "torchdemeter", *fit_words(inputs, tmp_path, "--preset", preset)))
    assert status == 0, printed
    assert printed.count("Strongest dependencies") == 1
    shared, alone = td.load(tmp_path), td.fit(**inputs, preset=preset)
    assert shared.record["training"]["ranks"] == 2
    for name in ("gene_effect", "gene_effect_sd", "seed_effect"):
        assert getattr(shared, name).isna().equals(getattr(alone, name).isna())
        assert correlation(getattr(shared, name), getattr(alone, name)) > 0.9999


def test_a_signal_to_one_rank_stops_all_and_another_number_resumes(inputs, tmp_path):
    ended = ranks(3, "-c", fit_code(inputs, tmp_path, 2, signal.SIGTERM))
    assert [status for status, _ in ended] == [128 + signal.SIGTERM] * 3
    epochs = []
    resumed = td.fit(**inputs, out=tmp_path, callback=epochs.append)
    assert epochs[0].epoch == 2
    assert correlation(resumed.gene_effect, td.fit(**inputs).gene_effect) > 0.9999


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 1), (signal.SIGUSR1, -signal.SIGUSR1)])
def test_a_signal_to_torchrun_saves_the_fit_and_stops_its_ranks(inputs, number, status, tmp_path):
    """torchrun passes SIGTERM on, and dies of SIGUSR1. Its output ends only when the ranks have."""
    (tmp_path / "job.py").write_text(
        "import os, time, torchdemeter as td\n"
        "def send(epoch):\n"
        f"    if epoch.epoch == 1 and os.environ['RANK'] == '0': os.kill(os.getppid(), {int(number)})\n"
        "    time.sleep(1)\n"
        f"td.fit(**{inputs!r}, out={str(tmp_path / 'run')!r}, callback=send)"
    )
    ended, printed = finish(python(*TORCHRUN, tmp_path / "job.py"))
    assert ended == status, printed
    assert list(files(tmp_path / "run")) == ["checkpoint.h5"]


def test_every_rank_is_told_that_another_job_has_the_folder(inputs, tmp_path):
    with Output(tmp_path, RUN_FILES, overwrite=False).held():
        ended = ranks(2, "-m", "torchdemeter", *fit_words(inputs, tmp_path))
    assert [(status, "Another job" in printed) for status, printed in ended] == [(2, True)] * 2


def test_a_dead_rank_ends_the_job(inputs, tmp_path):
    (status, printed), (killed, _) = ranks(2, "-c", fit_code(inputs, tmp_path / "run", 1, signal.SIGKILL))
    assert (status, killed) == (1, -9)
    assert "lost contact" in printed
    assert not (tmp_path / "run/results.h5").exists()


def test_more_ranks_than_lines_is_refused(tmp_path):
    inputs = write_screens(tmp_path, "tiny", lines=1)
    for status, printed in ranks(2, "-m", "torchdemeter", *fit_words(inputs, tmp_path / "run")):
        assert status == 2
        assert "2 ranks cannot share 1 cell lines" in printed


def test_the_script_for_several_ranks_runs(inputs, tmp_path):
    status, printed = finish(python(*TORCHRUN, SCRIPTS / "train_ranks.py", inputs["screens"], tmp_path))
    assert status == 0, printed
    assert td.load(tmp_path).top().index[0] in printed


def test_the_training_script_runs(inputs, tmp_path):
    status, printed = finish(python(SCRIPTS / "train.py", inputs["screens"], tmp_path, "--epochs", 3))
    assert status == 0, printed
    losses = [float(line.split()[2]) for line in printed.splitlines() if line.startswith("adam")]
    assert len(losses) == 3
    assert losses[-1] < losses[0]
    assert td.load(tmp_path).record["training"]["own_loop"]
