"""A run's folder beside other jobs, logs, notebooks and overwrites."""

import errno
import os
import shutil
import signal
from pathlib import Path

import h5py
import pytest

import torchdemeter as td
from tests.workflows.fit_jobs import files, finish, python, write_screens
from torchdemeter.results.locations import RUN_FILES


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    return write_screens(tmp_path_factory.mktemp("inputs"), "tiny", genes=40, lines=3) | {"max_epochs": 2}


@pytest.fixture(scope="module")
def finished(inputs):
    return td.fit(**inputs)


@pytest.fixture
def run(finished, tmp_path):
    finished.save(tmp_path / "run")
    return tmp_path / "run"


def stop(_):
    os.kill(os.getpid(), signal.SIGTERM)


def never(_):
    pytest.fail("the fit began")


@pytest.mark.parametrize("other", [{}, {"seed": 1}, {"seed": 1, "overwrite": True}])
def test_a_second_job_is_told_and_the_first_finishes(inputs, other, tmp_path, monkeypatch):
    def second(_):
        with pytest.raises(td.InputError, match=r"Another job .* is writing .* torchrun makes them share one"):
            td.fit(**inputs, **other, out=tmp_path, callback=never)

    monkeypatch.setattr("torchdemeter.io.claims.BEAT_SECONDS", 0.02)
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "3")
    assert td.fit(**inputs, out=tmp_path, callback=second).record["settings"]["seed"] == 0
    assert set(files(tmp_path)) == set(RUN_FILES)


@pytest.mark.parametrize("options", [{}, {"locking": False}])
def test_a_run_loads_while_the_user_has_it_open(run, finished, options):
    with h5py.File(run / "results.h5", **options), td.load(run) as loaded:
        assert loaded.gene_effect.equals(finished.gene_effect)
        assert td.report(run).is_file()


def test_the_user_opens_a_run_that_is_loaded(run):
    with td.load(run) as loaded, h5py.File(run / "results.h5") as file:
        assert len(file["genes/id"]) == len(loaded.genes)


def test_a_run_loads_from_a_file_system_without_locks(run, finished, monkeypatch):
    def without_locks(path, mode, locking=True, real=h5py.File):
        if locking:
            raise OSError(errno.ENOLCK, "unable to lock file")
        return real(path, mode, locking=False)

    monkeypatch.setattr(h5py, "File", without_locks)
    assert td.load(run).gene_effect.equals(finished.gene_effect)


def assert_being_replaced(run, before):
    for use in (td.load, td.report, lambda path: td.export(path, format="demeter2", out=path.parent / "export")):
        with pytest.raises(td.InputError, match=r"unfinished run.*replaced-run"):
            use(run)
    assert files(run / "replaced-run") == before


@pytest.mark.parametrize("seed", [0, 1])
def test_a_stopped_overwrite_keeps_the_old_run_whole_and_out_of_use(inputs, run, seed):
    before, epochs = files(run), []
    for attempt in (2, seed):  # one that is given up, and one that is finished
        with pytest.raises(td.Interrupted, match="the earlier run is kept in"):
            td.fit(**inputs, seed=attempt, out=run, overwrite=True, callback=stop)
        assert_being_replaced(run, before)
    assert td.load(run / "replaced-run").record["settings"]["seed"] == 0
    assert (
        td.fit(**inputs, seed=seed, out=run, overwrite=True, callback=epochs.append).record["settings"]["seed"] == seed
    )
    assert epochs[0].epoch == 2
    assert set(files(run)) == set(RUN_FILES)


def test_an_overwrite_killed_before_its_first_checkpoint_goes_on_at_once(inputs, run, monkeypatch):
    before, options = files(run), inputs | {"seed": 1, "out": str(run), "overwrite": True}
    code = f"import os, torchdemeter as td; td.fit(**{options!r}, callback=lambda _: os.kill(os.getpid(), 9))"
    assert finish(python("-c", code))[0] == -signal.SIGKILL
    assert_being_replaced(run, before)
    monkeypatch.setattr("torchdemeter.io.claims.time", None)  # no waiting
    assert td.fit(**options).record["settings"]["seed"] == 1
    assert set(files(run)) == set(RUN_FILES)


def test_an_overwrite_that_fails_before_a_checkpoint_gives_the_old_run_back(inputs, run):
    before = files(run)
    with pytest.raises(ZeroDivisionError):
        td.fit(**inputs, seed=1, out=run, overwrite=True, callback=lambda _: 1 / 0)
    assert files(run) == before


def test_an_overwrite_that_version_0_1_0_left_unfinished_resumes(inputs, run, tmp_path):
    with pytest.raises(td.Interrupted):
        td.fit(**inputs, seed=1, out=tmp_path / "other", callback=stop)
    shutil.copy(tmp_path / "other/checkpoint.h5", run)
    epochs = []
    assert td.fit(**inputs, seed=1, out=run, callback=epochs.append).record["settings"]["seed"] == 1
    assert epochs[0].epoch == 2


@pytest.mark.parametrize("name", RUN_FILES)
def test_a_file_that_is_open_as_on_windows_stops_a_refit_before_it_begins(inputs, run, monkeypatch, name):
    def replace(source, target, real=Path.replace):
        if run / name in (source, target):
            raise PermissionError(errno.EACCES, "used by another process", str(source))
        return real(source, target)

    before = files(run)
    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(PermissionError):
        td.fit(**inputs, seed=1, out=run, overwrite=True, callback=never)
    assert files(run) == before


def test_an_unwritable_folder_is_refused_before_training_unless_it_holds_this_fit(inputs, run, monkeypatch):
    def mkdir(path, *mode, real=os.mkdir):
        if run.parent in Path(path).parents:
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
        real(path, *mode)

    monkeypatch.setattr(os, "mkdir", mkdir)
    with pytest.raises(td.InputError, match="new cannot be written"):
        td.fit(**inputs, out=run.parent / "new", callback=never)
    assert td.fit(**inputs, out=run, callback=never).path.parent == run


def test_a_log_in_the_folder_is_left_alone(inputs, tmp_path):
    (tmp_path / "slurm-42.out").write_text("log")
    td.fit(**inputs, out=tmp_path)
    assert set(files(tmp_path)) == {*RUN_FILES, "slurm-42.out"}
    assert (tmp_path / "slurm-42.out").read_text() == "log"
