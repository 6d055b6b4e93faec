"""Choosing a GPU and leaving a process group, with stand-ins for CUDA and NCCL."""

from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import torch
import torch.distributed as dist

import torchdemeter as td
from torchdemeter.cli.exits import exit_status
from torchdemeter.io.records import Record
from torchdemeter.workflows.fit.resources import choose_device, resources

pytestmark = pytest.mark.filterwarnings("ignore:.*CUDA is not available")
NO_KERNELS = "CUDA error: no kernel image is available for execution on the device\nCUDA kernel errors might be..."


@pytest.fixture
def cuda(monkeypatch):
    """Four GPUs, beneath torch's own `torch.cuda.device`. A kernel raises `fault`."""
    state = SimpleNamespace(count=4, current=0, fault=None)

    def exchange(index):
        before, state.current = state.current, index
        return before

    def ones(size, *, device, real=torch.ones):
        if state.fault:
            raise state.fault
        return real(size)

    monkeypatch.setattr(torch, "ones", ones)
    for name, stand_in in {
        "is_available": lambda: True,
        "is_bf16_supported": lambda: True,
        "device_count": lambda: state.count,
        "current_device": lambda: state.current,
        "get_device_name": lambda _: "Tesla V100",
        "set_device": lambda device: exchange(torch.device(device).index),
        "_exchange_device": exchange,
        "_maybe_exchange_device": exchange,
    }.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    return state


@pytest.mark.parametrize(("name", "index"), [("auto", 2), ("cuda", 2), (torch.device("cuda"), 2), ("cuda:0", 0)])
def test_a_fit_takes_the_callers_gpu_and_leaves_the_caller_on_it(cuda, name, index):
    cuda.current = 2
    device = choose_device(name)
    with resources(device, 1, 1):
        assert device.index == cuda.current == index
    assert cuda.current == 2


@pytest.mark.parametrize(("visible", "index"), [(4, 2), (1, 0)])
def test_a_rank_takes_its_own_gpu_or_the_only_one_that_it_sees(cuda, monkeypatch, visible, index):
    monkeypatch.setenv("LOCAL_RANK", "2")
    cuda.count = visible
    assert choose_device("auto") == torch.device("cuda", index)


@pytest.mark.parametrize(("name", "visible"), [("cuda", 2), ("cuda", 0), ("cuda:2", 1)])
def test_a_gpu_that_is_not_there_is_refused(cuda, monkeypatch, name, visible):
    monkeypatch.setenv("LOCAL_RANK", "2")
    cuda.count = visible
    with pytest.raises(td.InputError, match=f"sees {visible}"):
        choose_device(name)


def test_a_card_without_kernels_gives_way_to_the_cpu_unless_it_was_asked_for(cuda, caplog):
    cuda.fault, record = RuntimeError(NO_KERNELS), Record()
    assert choose_device("auto", record) == torch.device("cpu")
    assert "so the CPU is used" in caplog.text
    assert [note["items"] for note in record.notes] == [["Tesla V100"]]
    with pytest.raises(td.InputError, match=r"no kernels for this GPU \(Tesla V100\)"):
        choose_device("cuda")


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (torch.OutOfMemoryError("Tried to allocate 2.00 GiB"), "The GPU cuda:0 ran out of memory"),
        (RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate`"), "The GPU cuda:0 ran out"),
        (RuntimeError("DefaultCPUAllocator: can't allocate memory"), "The fit ran out of memory"),
        (MemoryError(), "out of memory"),
    ],
)
def test_running_out_of_memory_is_one_message(cuda, capsys, fault, message):
    def fit():
        with resources(choose_device("auto"), 1, 1):
            raise fault

    assert exit_status("torchdemeter", fit) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert message in line


def test_a_busy_gpu_is_one_message(cuda, capsys):
    cuda.fault = RuntimeError("CUDA error: CUDA-capable device(s) is/are busy or unavailable\nmore")
    assert exit_status("torchdemeter", lambda: choose_device("auto")) == 1
    assert "cuda:0 cannot be used" in capsys.readouterr().err


def test_a_rank_that_fails_under_nccl_does_not_wait_for_the_others(cuda, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setattr(dist, "init_process_group", Mock())
    monkeypatch.setattr(dist, "destroy_process_group", destroy := Mock())
    with pytest.raises(KeyError, match="its own"), resources(torch.device("cuda", 1), 1, 1):
        raise KeyError("its own error")
    destroy.assert_not_called()
    with resources(torch.device("cuda", 1), 1, 1):
        pass
    destroy.assert_called_once()
