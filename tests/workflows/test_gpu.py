"""Fits on a real GPU, against the same fits on a CPU."""

import os
import signal
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import torch

import torchdemeter as td
from tests.models.demeter.small_fits import WithParameter, error, paired, screens_of
from tests.workflows.fit_jobs import finish, fit_words, python, ranks, write_screens

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")]
PRESETS = ["default", "paper"]
GPUS = {"CUDA_VISIBLE_DEVICES": os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    return write_screens(tmp_path_factory.mktemp("inputs"), genes=300, lines=40)


@pytest.fixture(scope="module")
def on_cpu(inputs):
    return td.fit(**inputs, device="cpu")


def assert_alike(found, expected):
    for name in ("gene_effect", "gene_effect_sd", "seed_effect", "dependency_probability"):
        first, second = getattr(found, name), getattr(expected, name)
        assert first.isna().equals(second.isna()), name
        assert np.std(np.subtract(*paired(first, second))) < 0.002, name
        assert np.abs(np.subtract(*paired(first, second))).max() < 0.05, name


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize(("shape", "size"), [("medium", {}), ("combined", {"lines": 40}), ("single", {})])
def test_a_fit_equals_that_on_a_cpu(preset, shape, size, tmp_path):
    inputs = write_screens(tmp_path, shape, **({"genes": 400, "lines": None} | size))
    found, expected = (td.fit(**inputs, preset=preset, device=name) for name in ("auto", "cpu"))
    assert found.record["training"]["device"] == "cuda"
    assert_alike(found, expected)


def test_a_run_loads_onto_a_gpu(on_cpu, tmp_path):
    on_cpu.save(tmp_path / "run")
    moved = td.load(tmp_path / "run", device="cuda")
    assert moved.model.gene_mean.is_cuda
    assert moved.predict().to_numpy() == pytest.approx(on_cpu.predict().to_numpy(), abs=1e-4, nan_ok=True)


@contextmanager
def set_to(write, value, afterwards):
    write(value)
    try:
        yield
    finally:
        write(afterwards)


@pytest.mark.parametrize(
    "setting",
    [
        lambda: set_to(torch.set_float32_matmul_precision, "medium", "highest"),
        lambda: set_to(torch.use_deterministic_algorithms, True, False),
        lambda: torch.device("cuda"),
        lambda: torch.autocast("cuda"),
    ],
    ids=["precision", "deterministic", "default device", "autocast"],
)
def test_a_training_scripts_settings_change_nothing(inputs, on_cpu, setting):
    with setting():
        found = td.fit(**inputs)
    assert_alike(found, on_cpu)


@pytest.mark.parametrize(("first", "second"), [("cuda", "cpu"), ("cpu", "cuda"), ("cuda", "cuda")])
def test_a_fit_resumes_on_either_device(inputs, on_cpu, first, second, tmp_path):
    with pytest.raises(td.Interrupted):
        td.fit(**inputs, device=first, out=tmp_path, callback=lambda _: signal.raise_signal(signal.SIGTERM))
    assert_alike(td.fit(**inputs, device=second, out=tmp_path), on_cpu)


def test_new_lines_are_scored_as_on_a_cpu(tmp_path):
    truth = td.simulate("medium", genes=300, lines=20)
    values = truth.fold_changes["lfc_1"]
    td.fit(values.iloc[:, 2:], targets=truth.targets, out=tmp_path)
    new = {"screens": values.iloc[:, :2], "targets": truth.targets, "reference": tmp_path}
    assert_alike(td.fit(**new, device="cuda"), td.fit(**new, device="cpu"))


def test_a_subclass_is_fitted_as_on_a_cpu(inputs):
    screens = td.read_screens(inputs["screens"])
    assert_alike(*(td.fit(screens, model=WithParameter.from_screens(screens), device=name) for name in ("cuda", "cpu")))


def test_a_stock_optimiser_trains_the_pyro_model(tmp_path):
    truth = td.simulate("medium", genes=120, lines=7)
    td.pack(truth.fold_changes, targets=truth.targets, out=tmp_path / "screens.h5")
    script = Path(__file__).parents[2] / "scripts" / "train.py"
    status, printed = finish(python(script, tmp_path / "screens.h5", tmp_path / "run", "--device", "cuda", **GPUS))
    assert status == 0, printed
    assert error(td.load(tmp_path / "run").gene_effect, truth) < 2 * error(td.fit(screens_of(truth)).gene_effect, truth)


@pytest.mark.parametrize("preset", PRESETS)
def test_two_ranks_under_nccl_equal_one(inputs, preset, tmp_path):
    """NCCL lets two ranks share a GPU if it takes them for two hosts."""
    words = fit_words(inputs, tmp_path, "--preset", preset)
    hosts = [GPUS | {"NCCL_HOSTID": name, "NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"} for name in "ab"]
    for status, printed in ranks(2, "-m", "torchdemeter", *words, environments=hosts):
        assert status == 0, printed
    shared = td.load(tmp_path)
    assert (shared.record["training"]["device"], shared.record["training"]["ranks"]) == ("cuda", 2)
    assert_alike(shared, td.fit(**inputs, preset=preset, device="cpu"))


def test_running_out_of_memory_is_one_error(inputs):
    torch.cuda.empty_cache()
    with set_to(torch.cuda.set_per_process_memory_fraction, 1e-3, 1.0), pytest.raises(MemoryError, match="cuda:0"):
        td.fit(**inputs)
