"""Settings of glibc's allocator, which decide much of a fit's time and peak memory. Other systems are left alone."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # see mallopt(3)


def share_one_heap() -> None:
    """For threads that start later. It saves a large fit 200 MB, but cannot be undone."""
    _call("mallopt", _ARENA_MAX, 1)


@contextmanager
def freed_memory_kept() -> Iterator[None]:
    """glibc hands each block's arrays back to the kernel, and faulting them in again takes a third of a visit.

    The limits that are left afterwards are those that it reaches by itself once it has freed a large array.
    """
    _call("mallopt", _MMAP_THRESHOLD, 2**25)
    _call("mallopt", _TRIM_THRESHOLD, 2**28)
    try:
        yield
    finally:
        _call("mallopt", _TRIM_THRESHOLD, 2**26)


def return_freed_memory() -> None:
    """Between stages whose arrays differ in size, and so would not fit the gaps that the last one has left."""
    _call("malloc_trim", 0)


def _call(function: str, *arguments: int) -> None:
    if platform.libc_ver()[0] == "glibc":
        getattr(ctypes.CDLL(None), function)(*arguments)
