"""The device, threads and ranks that a fit runs on. The caller's own are as they were afterwards."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta

import joblib
import torch
import torch.distributed as dist

from torchdemeter.errors import InputError
from torchdemeter.io.memory import freed_memory_kept
from torchdemeter.io.records import Record

# Only torch's own allocator has an exception of its own. CUDA, cuBLAS and the host raise a RuntimeError.
_NO_MEMORY = re.compile(r"out of memory|ALLOC_FAILED|can't allocate memory|not enough memory")
_NO_KERNELS = re.compile(r"no kernel image|invalid device function")
logger = logging.getLogger("torchdemeter")


def choose_device(name: str | torch.device, record: Record | None = None) -> torch.device:
    """Resolve "auto", "cpu", "cuda" or "cuda:N". "cuda" is the caller's current GPU, or under torchrun this rank's."""
    kind, _, number = str(name).partition(":")
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if isinstance(name, torch.device) and kind != "cuda":
        return name
    if name != "auto" and (kind != "cuda" or not (number or "0").isdecimal()):
        raise InputError(f"device: {name!r} is not known. Use auto, cpu, cuda or cuda:N.")
    count = torch.cuda.device_count()
    index = int(number) if number else _own_gpu(count)
    if index >= count:
        raise InputError(
            f"device: GPU {index} is needed, and torch {torch.__version__} sees {count}. Use --device cpu."
        )
    device = torch.device("cuda", index)
    if _has_kernels(device):
        return device
    card, fault = torch.cuda.get_device_name(device), f"torch {torch.__version__} has no kernels for this GPU"
    if name != "auto" or _launched_as_a_rank():  # ranks on different kinds of device would never meet
        raise InputError(f"device: {fault} ({card}). Install a build of torch that has, or use --device cpu.")
    note = f"{fault}, so the CPU is used. Install a build of torch that has."
    logger.warning("%s: %s", card, note)
    if record:
        record.note(note, [card])
    return torch.device("cpu")


def allowed_threads() -> int:
    """This process's share of the CPUs that its affinity, its container and Slurm allow, up to torch's own setting."""
    cpus = joblib.cpu_count()
    cpus = min(cpus, int(os.environ.get("SLURM_CPUS_PER_TASK") or cpus))
    return max(1, min(torch.get_num_threads(), cpus // int(os.environ.get("LOCAL_WORLD_SIZE", 1))))


@contextmanager
def resources(device: torch.device, threads: int | None, timeout_seconds: float) -> Iterator[None]:
    """Set the threads and precision, and join torchrun's ranks. A process group that exists is used as it is."""
    with ExitStack() as stack:
        stack.enter_context(_memory_reported(device))
        if device.type == "cuda":
            stack.enter_context(torch.cuda.device(device))
        if _launched_as_a_rank() and not dist.is_initialized():
            stack.enter_context(_process_group("nccl" if device.type == "cuda" else "gloo", timeout_seconds))
        if device.type == "cpu":
            stack.enter_context(freed_memory_kept())
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_num_threads(threads or allowed_threads())
        torch.set_default_dtype(torch.float32)
        with torch.autocast(device.type, enabled=False):
            yield


def _own_gpu(count: int) -> int:
    """A task that is shown a single GPU uses that, whatever its rank."""
    return 0 if count < 2 else torch.cuda.current_device() or int(os.environ.get("LOCAL_RANK", "0"))


def _has_kernels(device: torch.device) -> bool:
    """Running one also covers the kernels that the driver compiles for newer cards, which no list shows."""
    try:
        with _memory_reported(device):
            torch.ones(1, device=device).item()
    except RuntimeError as error:
        if _NO_KERNELS.search(str(error)):
            return False
        raise OSError(f"{device} cannot be used, so try --device cpu ({str(error).splitlines()[0]})") from error
    return True


def _launched_as_a_rank() -> bool:
    return int(os.environ.get("WORLD_SIZE", 1)) > 1 and "RANK" in os.environ


@contextmanager
def _process_group(backend: str, timeout_seconds: float) -> Iterator[None]:
    dist.init_process_group(backend, timeout=timedelta(seconds=timeout_seconds))
    try:
        yield
    except BaseException:
        # NCCL's shutdown waits for the other ranks, which may be waiting for this one, and the error would never show.
        if backend == "gloo":
            dist.destroy_process_group()
        raise
    dist.destroy_process_group()


@contextmanager
def _memory_reported(device: torch.device) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if not (isinstance(error, torch.OutOfMemoryError) or _NO_MEMORY.search(str(error))):
            raise
        if device.type == "cpu" or "CPUAllocator" in str(error):
            raise MemoryError("The fit ran out of memory. Ask for more") from error
        raise MemoryError(
            f"The GPU {device} ran out of memory. Free it, or use a larger one or --device cpu"
        ) from error
