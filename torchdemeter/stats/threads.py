"""Independent pieces of work on several CPU threads, with results that do not depend on which ends first.

torch shares out each operation among its threads, but many operations here are too short or too narrow for that: a
second thread makes them 1.4 times as fast. Giving each thread a piece of its own comes close to twice.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from itertools import chain, islice
from typing import TypeVar

import torch
from torch import Tensor

MOST_WORKERS = 4  # each holds the arrays of its piece, so further threads are shared out within the pieces
CHUNK_VALUES = {"cpu": 2**19, "cuda": 2**26}  # what fits a CPU's cache, and what keeps a GPU busy
Piece = TypeVar("Piece")
Result = TypeVar("Result")
Addition = tuple[Tensor, Tensor | Sequence[Tensor], Tensor | None]
_PUT_OFF: ContextVar[list[Addition] | None] = ContextVar("additions", default=None)


def side_by_side(work: Callable[[Piece], Result], pieces: Iterable[Piece], device: torch.device) -> Iterator[Result]:
    """Yield `work(piece)` for each piece, in order and without gradients. A GPU takes one piece at a time.

    The calling thread takes the pieces from `pieces`, a few ahead. They may change what they share only by `add_to`.
    """
    threads, pieces = torch.get_num_threads(), iter(pieces)
    first = deque(islice(pieces, min(threads, MOST_WORKERS) if device.type == "cpu" else 1))
    workers, pieces = len(first), chain((first.popleft() for _ in range(len(first))), pieces)
    work = torch.no_grad()(work)
    if workers < 2:
        yield from map(work, pieces)
        return

    def run(piece: Piece) -> tuple[Result, list[Addition]]:
        _PUT_OFF.set(additions := list[Addition]())
        return work(piece), additions

    def here(piece: Piece) -> Future:
        done = Future[tuple[Result, list[Addition]]]()
        done.set_result(copy_context().run(run, piece))
        return done

    def oldest() -> Result:
        result, additions = started.popleft()[0].result()
        for addition in additions:
            add_to(*addition)
        return result

    # The calling thread is one of the workers, so that the memory which it has freed is used again.
    pool = ThreadPoolExecutor(workers - 1, initializer=_use_threads, initargs=(threads // workers,))
    started = deque[tuple[Future, Piece]]()
    _use_threads(threads // workers)
    try:
        for piece in pieces:
            busy = sum(not future.done() for future, _ in started) >= 2 * (workers - 1)
            started.append((here(piece) if busy else pool.submit(copy_context().run, run, piece), piece))
            while started and (started[0][0].done() or len(started) > 3 * workers):
                yield oldest()
        for place in reversed(range(len(started))):
            future, piece = started[place]
            if future.cancel():
                started[place] = here(piece), piece
        while started:
            yield oldest()
    finally:
        pool.shutdown(cancel_futures=True)
        _use_threads(threads)


def for_each(work: Callable[[Piece], object], pieces: Iterable[Piece], device: torch.device) -> None:
    """As `side_by_side`, for work that has no result."""
    deque(side_by_side(work, pieces, device), maxlen=0)


def chunk_length(values_each: int, device: torch.device) -> int:
    """How many items of this size to work on at once."""
    return max(CHUNK_VALUES["cpu" if device.type == "cpu" else "cuda"] // values_each, 1)


def add_to(total: Tensor, values: Tensor | Sequence[Tensor], places: Tensor | None = None) -> None:
    """`total[..., places] += values`, for increasing `places`. A piece of `side_by_side` has it done in its turn."""
    if (additions := _PUT_OFF.get()) is not None:
        additions.append((total, values, places))
    elif total.ndim > 1 or not isinstance(values, Tensor):
        for row, added in zip(total, values, strict=True):
            add_to(row, added, places)
    elif places is None or len(places) == len(total):
        total.add_(values)
    else:
        total.index_add_(0, places, values)


def _use_threads(count: int) -> None:
    torch.get_num_threads()  # or else a new thread's first operation would reset its count to the process's
    torch.set_num_threads(count)
