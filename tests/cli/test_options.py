"""One declaration serves Python, the command line and `--config`."""

import inspect
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import torchdemeter as td
from tests.manual import run_command
from torchdemeter.cli import declarations
from torchdemeter.cli.main import COMMANDS
from torchdemeter.io.options import checked, written_types
from torchdemeter.workflows.fit import command as fitting
from torchdemeter.workflows.fit.options import fit_options

FUNCTIONS = [function for function, _ in COMMANDS.values()]


class Called(Exception):
    pass


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def received(monkeypatch):
    """The keywords that a command line passes to its function."""

    def stop(**keywords):
        raise Called(keywords)

    def parse(line):
        monkeypatch.setitem(vars(td), COMMANDS[line.split()[0]][0], stop)
        with pytest.raises(Called) as call:
            run_command(f"torchdemeter {line}")
        return call.value.args[0]

    return parse


@pytest.mark.parametrize("function", FUNCTIONS)
def test_the_source_gives_the_real_signature_and_explains_all_of_it(function):
    real, read = inspect.signature(getattr(td, function)).parameters, declarations.signature(function).parameters
    assert list(read) == list(real)
    assert set(declarations.meanings(function)) == set(real)
    assert hasattr(getattr(td, function), "__wrapped__"), "it needs @command"
    for name, parameter in real.items():
        assert parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        assert read[name].default == parameter.default
        if not isinstance(parameter.annotation, str):
            assert written_types(read[name].annotation) == written_types(parameter.annotation)


def test_help_imports_no_heavy_library():
    code = """
import contextlib, sys
from torchdemeter.cli import main, original
for words in [[], *([name] for name in main.COMMANDS)]:
    with contextlib.suppress(SystemExit):
        main.main([*words, "--help"])
with contextlib.suppress(SystemExit):
    original.main(["--help"])
assert not {"numpy", "pandas", "torch", "h5py"} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=Path(td.__file__).parents[1], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("contrast --case a,b t.csv --no-paired", {"table": "t.csv", "case": "a,b", "paired": False}),
        ("contrast t.csv --normalize total", {"table": "t.csv", "normalise": "total"}),
        (
            "plates t --effect-prior -1 2 --positive A B",
            {"table": "t", "effect_prior": [-1, 2], "positive": ["A", "B"]},
        ),
        ("plates t --nuisance-sd 1 assay=2", {"table": "t", "nuisance_sd": {"": 1, "assay": 2}}),
        ("map l --transcripts a b --transcripts c", {"library": "l", "transcripts": ["a", "b", "c"]}),
        ("count --samples s --library l --mismatches 1", {"samples": "s", "library": "l", "mismatches": 1}),
        ("simulate tiny --no-gene-effects", {"source": "tiny", "gene_effects": False}),
        ("fit a b --threshold -1 --device cuda:1", {"screens": ["a", "b"], "threshold": -1, "device": "cuda:1"}),
        ("download", {}),
    ],
)
def test_words_become_keywords(received, line, expected):
    assert received(f"{line} --out o") == expected | {"out": "o"}


def test_a_file_may_hold_any_option_and_the_command_line_wins(received):
    Path("c.toml").write_text("table = 't'\nout = 'o'\ncase = ['a', 'b']\nmin-count = 9\noverwrite = true")
    expected = {"table": "t", "out": "o", "case": ["a", "b"], "min_count": 2, "overwrite": False}
    assert received("contrast --config c.toml --min-count 2 --no-overwrite") == expected
    Path("f.toml").write_text("screens = ['a', 'b']\ndevice = 'cpu'")
    assert received("fit --config f.toml --out o")["screens"] == ["a", "b"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lines = 3", "Give out, on the command line or in c.toml"),
        ("out = 3", "c.toml: out is 3. Give text"),
        ("mising = 0.1", "Did you mean 'missing'"),
        ("missing = 1", "Give a number of at least 0 and under 1"),
        ("seed = true", "Give a whole number"),
    ],
)
def test_a_bad_file_gets_one_message(text, message, capsys):
    Path("c.toml").write_text(text)
    assert run_command("torchdemeter simulate tiny --config c.toml") == 2
    assert message in capsys.readouterr().err


def test_a_fit_takes_keywords_then_settings_then_its_file(monkeypatch):
    def stop(keywords):
        raise Called(*fit_options(keywords))

    def chosen(**keywords):
        with pytest.raises(Called) as call:
            td.fit("screens.h5", config="c.toml", **keywords)
        return call.value.args

    monkeypatch.setattr(fitting, "fit_options", stop)
    Path("c.toml").write_text("preset = 'paper'\nseed = 5\nthreads = 3\ndevice = 'cpu'\n[precisions]\ngene_mean = 2")
    found, running = chosen(seed=None, threshold=np.float32(-1))
    assert (found.seed, found.threshold, found.precisions.gene_mean, running.device) == (5, -1, 2, "cpu")
    found, running = chosen(settings=td.Settings(seed=np.int64(1), threshold=-2), threshold=-0.5)
    assert (found, type(found.seed), running.threads) == (td.Settings(seed=1), int, 3)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.recursive(st.booleans() | st.integers() | st.floats() | st.text(max_size=3), st.lists, max_leaves=3))
def test_any_value_is_accepted_unchanged_or_refused_by_name(value):
    for name, parameter in inspect.signature(td.plates).parameters.items():
        try:
            kept = checked(name, value, parameter.annotation)
        except td.InputError as error:
            assert str(error).startswith(name)
        else:
            assert kept is value or np.allclose(kept, value) if not isinstance(value, str) else kept == value
