"""The device, threads and ranks that a fit runs on."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import joblib
import torch
import torch.distributed as dist

from torchdemeter.errors import InputError


def choose_device(name: str | torch.device) -> torch.device:
    """Resolve "auto", "cpu", "cuda" or "cuda:N". Under torchrun, "cuda" is the GPU of this rank."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, number = str(name).partition(":")
    if name == "cpu" or (isinstance(name, torch.device) and kind != "cuda"):
        return torch.device(name)
    if kind != "cuda" or not (number or "0").isdecimal():
        raise InputError(f"device: {name!r} is not known. Use auto, cpu, cuda or cuda:N.")
    index, count = int(number or os.environ.get("LOCAL_RANK", "0")), torch.cuda.device_count()
    if index >= count:
        raise InputError(
            f"device: GPU {index} is needed, and torch {torch.__version__} sees {count}. Use --device cpu."
        )
    return torch.device("cuda", index)


def allowed_threads() -> int:
    """This process's share of the CPUs that its affinity, its container and Slurm allow, up to torch's own setting."""
    cpus = joblib.cpu_count()
    cpus = min(cpus, int(os.environ.get("SLURM_CPUS_PER_TASK") or cpus))
    return max(1, min(torch.get_num_threads(), cpus // int(os.environ.get("LOCAL_WORLD_SIZE", 1))))


@contextmanager
def resources(device: torch.device, threads: int | None, timeout_seconds: float) -> Iterator[None]:
    """Set the threads and precision, and join torchrun's ranks. A process group that exists is used as it is."""
    before, dtype = torch.get_num_threads(), torch.get_default_dtype()
    joins = int(os.environ.get("WORLD_SIZE", 1)) > 1 and "RANK" in os.environ and not dist.is_initialized()
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if joins:
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=timedelta(seconds=timeout_seconds))
    torch.set_num_threads(threads or allowed_threads())
    torch.set_default_dtype(torch.float32)
    try:
        with torch.autocast(device.type, enabled=False):
            yield
    finally:
        torch.set_num_threads(before)
        torch.set_default_dtype(dtype)
        if joins:
            dist.destroy_process_group()
