"""The reads of a FASTQ file, a block at a time."""

import io
import re
from collections.abc import Iterator
from pathlib import Path

import dnaio
import numpy as np
import pyarrow as pa

from torchdemeter.errors import InputError
from torchdemeter.io.streams import open_unpacked

MAX_BYTES = 1 << 40
MAX_READ_BASES = 500_000  # dnaio needs two reads, with their qualities, in a block
EXPANSION_ALLOWANCE = 64 << 20
BLOCK_BYTES = 2 << 20
_INDEX = re.compile(rb"[:#]([ACGTN]+(?:[+-][ACGTN]+)?)(?:/[12])?\s*$")  # as Illumina ends a title


def read_fastq(path: Path) -> Iterator[pa.Array]:
    """Yield the reads' bases, from a plain or gzipped file."""
    n_reads = 0
    with open_unpacked(path, MAX_BYTES, EXPANSION_ALLOWANCE) as file:
        if (start := file.peek(4)[:4]) and not (start.startswith(b"@") and len(start) == 4):
            raise InputError(f"{path} is not FASTQ: it starts with {start!r}. Give plain or gzipped FASTQ.")
        try:
            for chunk in dnaio.read_chunks(file, BLOCK_BYTES):
                records = _without_blank_end(bytes(chunk))
                if (reads := _plain_reads(records)) is None:
                    with dnaio.FastqReader(io.BytesIO(records)) as reader:
                        reads = pa.array([record.sequence for record in reader], pa.string())
                n_reads += len(reads)
                if len(reads):
                    yield reads
        except OverflowError as error:
            raise InputError(
                f"{path}, after read {n_reads:,}: a read is longer than the limit of {MAX_READ_BASES:,} bases. "
                "Check that the file is FASTQ."
            ) from error
        except dnaio.FileFormatError as error:
            raise InputError(
                f"{path}, line {4 * n_reads + (error.line or 0) + 1:,}: the FASTQ is cut off or damaged "
                f"({error.message.splitlines()[0][:100].rstrip('.')}). Copy it again."
            ) from error


def first_indexes(path: Path) -> list[str]:
    """The sequencer's index in the title of each of the first reads, or "" where it has none."""
    with open_unpacked(path, MAX_BYTES, EXPANSION_ALLOWANCE) as file:
        titles = file.read(BLOCK_BYTES).split(b"\n")[:-1:4]
    return [found[1].decode() if (found := _INDEX.search(title)) else "" for title in titles]


def _plain_reads(records: bytes) -> pa.Array | None:
    """The bases of records as sequencers write them, without a Python object for each. None for anything else."""
    data = np.frombuffer(records, np.uint8)
    ends = np.flatnonzero(data == ord("\n"))
    if not len(ends) or len(ends) % 4 or ends[-1] != len(data) - 1 or not records.isascii() or b"\r" in records:
        return None
    name, bases, plus, qualities = ends.reshape(-1, 4).T
    marked = (
        data[0] == ord("@") and (data[qualities[:-1] + 1] == ord("@")).all() and (data[bases + 1] == ord("+")).all()
    )
    if not marked or (plus != bases + 2).any() or (bases - name != qualities - plus).any():
        return None
    bounds = np.stack([name + 1, bases], axis=1).astype(np.int32).ravel()
    pieces = pa.StringArray.from_buffers(len(bounds) - 1, pa.py_buffer(bounds), pa.py_buffer(records))
    return pieces.take(np.arange(0, len(pieces), 2))


def _without_blank_end(chunk: bytes) -> bytes:
    """Editors leave empty lines at the end. A read that was trimmed to nothing ends in one too, and keeps it."""
    if chunk[-3:].removesuffix(b"\n").removesuffix(b"\r")[-1:].strip():
        return chunk
    body = chunk.rstrip()
    return body + (b"\n\n" if body.count(b"\n") % 4 == 2 else b"\n") if body else b""
