"""Writing a folder beside other jobs, and through kills and failures."""

import errno
import itertools
import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import run

import pytest

import torchdemeter as td
from torchdemeter.io import claims
from torchdemeter.io.outputs import Output

NAMES = ["main.h5", "a.csv", "sub/b.csv", "extra.csv"]


@pytest.fixture(autouse=True)
def quick_beats(monkeypatch):
    monkeypatch.setattr(claims, "BEAT_SECONDS", 0.02)


def write(output, text, names=NAMES):
    with output.writing() as staging:
        for name in names:
            (staging / name).parent.mkdir(exist_ok=True)
            (staging / name).write_text(text)


def contents(folder, *, hidden=True):
    found = {path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob("*") if path.is_file()}
    return {name: text for name, text in found.items() if hidden or not name.startswith(".")}


def leave_claim(folder, names=NAMES, *, host, age=0.0):
    """As a job on `host` leaves it. Returns the claim's file."""
    with Output(folder, names, overwrite=True).held() as claim:
        path = claim.path
    (path.parent / "work/new").mkdir(parents=True)
    (path.parent / "work/new" / names[0]).write_text("half")
    path.write_text(f"token\n{os.getpid()}\n{host}\n")
    os.utime(path, (time.time() - age,) * 2)
    return path


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("after_a_kill", [False, True])
def test_of_jobs_that_start_together_one_wins_and_the_others_are_told(tmp_path, monkeypatch, overwrite, after_a_kill):
    def job(output, text):
        try:
            write(output, text)
        except td.InputError as error:
            return str(error)
        return text

    monkeypatch.setattr(claims, "BEAT_SECONDS", 60)  # a check that is slow is not taken for a job
    for folder in (tmp_path / str(attempt) / "out" for attempt in range(10)):
        with ThreadPoolExecutor(4) as pool:
            outputs = list(pool.map(lambda path: Output(path, NAMES, overwrite=overwrite), [folder] * 4))
            if after_a_kill:
                leave_claim(folder, host="elsewhere", age=100)
            ends = list(pool.map(job, outputs, "abcd"))
        [winner] = [end for end in ends if not end.startswith("Another job")]
        assert contents(folder) == dict.fromkeys(NAMES, winner)


def test_a_twin_is_told_and_leaves_the_first_jobs_files_alone(tmp_path, monkeypatch):
    monkeypatch.setattr("fcntl.flock", None)
    monkeypatch.setattr("fcntl.lockf", None)
    with Output(tmp_path, NAMES, overwrite=False).writing() as staging:
        (staging / "main.h5").write_text("first")
        with pytest.raises(td.InputError, match=rf"Another job \(process {os.getpid()} on"):
            Output(tmp_path, NAMES, overwrite=True)
        write(Output(tmp_path, ["other.csv"], overwrite=False), "other", ["other.csv"])
    assert contents(tmp_path) == {"main.h5": "first", "other.csv": "other"}


def test_a_job_killed_on_another_machine_is_waited_out(tmp_path, monkeypatch):
    monkeypatch.setattr(claims, "SILENCE_SECONDS", 0.3)
    touched = leave_claim(tmp_path, host="elsewhere").stat().st_mtime
    write(Output(tmp_path, NAMES, overwrite=False), "new")
    assert (tmp_path / "main.h5").stat().st_mtime >= touched + 0.3
    assert contents(tmp_path) == dict.fromkeys(NAMES, "new")


def test_a_suspended_job_that_lost_its_claim_writes_nothing(tmp_path, monkeypatch):
    def suspended():
        with Output(tmp_path, NAMES, overwrite=True).writing() as staging:
            (staging / "a.csv").write_text("first")
            write(Output(tmp_path, NAMES, overwrite=True), "second")
            staging.mkdir(parents=True)
            (staging / "main.h5").write_text("first")

    monkeypatch.setattr(claims, "SILENCE_SECONDS", 0.05)
    monkeypatch.setattr(claims.Claim, "_beat", lambda _: None)
    with pytest.raises(td.InputError, match="Another job took"):
        suspended()
    assert contents(tmp_path) == dict.fromkeys(NAMES, "second")


def test_any_command_clears_what_killed_jobs_left_and_nothing_else(tmp_path):
    recent = leave_claim(tmp_path, ["suspended.csv"], host="elsewhere", age=600)
    leave_claim(tmp_path, ["killed.csv"], host="elsewhere", age=4000)
    for name in (".partial-k3_x9a0z", ".partial-results"):  # version 0.1.0's, and the user's own
        (tmp_path / name).mkdir()
        (tmp_path / name / "file").write_text("")
    Output(tmp_path, NAMES, overwrite=False)
    assert {path.name for path in tmp_path.iterdir()} == {recent.parent.name, ".partial-results"}


KILLED = """
import os, pathlib, sys
from torchdemeter.io.outputs import Output
calls = 0
def count(event, _):
    global calls
    calls += event in ("os.rename", "os.remove", "os.rmdir")
    if calls == int(sys.argv[2]):
        calls += 1
        os.kill(os.getpid(), 9)
with Output(sys.argv[1], sys.argv[3:], overwrite=True).writing() as staging:
    (staging / "sub").mkdir()
    for name in sys.argv[3:-1]:
        (staging / name).write_text("new")
    sys.addaudithook(count)
"""


def test_a_kill_at_any_moment_leaves_one_whole_result_and_never_a_mix(tmp_path):
    old, new, outcomes = dict.fromkeys(NAMES, "old"), dict.fromkeys(NAMES[:-1], "new"), []
    for moment in itertools.count(1):
        write(Output(tmp_path, NAMES, overwrite=True), "old")
        status = run([sys.executable, "-c", KILLED, tmp_path, str(moment), *NAMES], check=False).returncode
        if status == 0:
            break
        assert status == -signal.SIGKILL
        seen = contents(tmp_path, hidden=False)
        assert len(set(seen.values())) <= 1
        assert "main.h5" not in seen or seen in (old, new)
        Output(tmp_path, NAMES, overwrite=True)
        outcomes.append([old, new].index(contents(tmp_path)))
    assert outcomes == sorted(outcomes)
    assert set(outcomes) == {0, 1}


@pytest.mark.parametrize("name", NAMES)
def test_a_file_that_is_open_as_on_windows_leaves_all_the_old_ones(tmp_path, monkeypatch, name):
    def replace(source, target):
        if tmp_path / name in (source, target):
            raise PermissionError(errno.EACCES, "used by another process", str(source))
        return source.rename(target)

    write(Output(tmp_path, NAMES, overwrite=False), "old")
    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(PermissionError):
        write(Output(tmp_path, NAMES, overwrite=True), "new")
    assert contents(tmp_path) == dict.fromkeys(NAMES, "old")


def test_a_check_or_a_failure_leaves_no_folder(tmp_path):
    output = Output(tmp_path / "a/b", NAMES, overwrite=False)
    assert not list(tmp_path.iterdir())
    with pytest.raises(TypeError):
        write(output, None)
    assert not list(tmp_path.iterdir())


def test_a_link_in_place_of_the_staging_folder_is_not_followed(tmp_path):
    with Output(tmp_path / "out", NAMES, overwrite=False).held() as claim:
        staging = claim.path.parent
    write(Output(tmp_path / "home", NAMES, overwrite=False), "mine")
    staging.parent.mkdir()
    staging.symlink_to(tmp_path / "home")
    with pytest.raises(td.InputError, match="is in the way"):
        Output(tmp_path / "out", NAMES, overwrite=False)
    assert contents(tmp_path / "home") == dict.fromkeys(NAMES, "mine")


@pytest.mark.parametrize(
    "call",
    [
        lambda out: td.contrast("absent.csv", case="a", control="b", out=out),
        lambda out: td.plates("absent.csv", out=out),
        lambda out: td.lfc("absent.csv", samples="absent.csv", out=out),
        lambda out: td.count("absent.csv", library="absent.csv", out=out / "counts.csv"),
        lambda out: td.map_hairpins("absent.csv", transcripts="absent.fa", out=out / "targets.csv"),
        lambda out: td.pack("absent.csv", targets="absent.csv", out=out / "screens.h5"),
        lambda out: td.codependency("absent.csv", out=out),
        lambda out: td.biomarkers("absent.csv", out=out),
        lambda out: td.evaluate("absent.csv", out=out),
    ],
)
def test_an_unwritable_folder_is_refused_before_any_input_is_read(tmp_path, monkeypatch, call):
    def mkdir(path, *_):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS), str(path))

    monkeypatch.setattr(os, "mkdir", mkdir)
    with pytest.raises(td.InputError, match=r"out cannot be written \(Read-only file system\)"):
        call(tmp_path / "out")
