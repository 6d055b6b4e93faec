"""The text of a file, in the encodings that programs and spreadsheets save."""

import io
import logging
from collections.abc import Iterator
from functools import lru_cache, partial
from math import inf
from pathlib import Path

from charset_normalizer import from_bytes

from torchdemeter.errors import InputError
from torchdemeter.io.streams import open_unpacked

ENCODINGS = {"utf_8": "UTF-8", "utf_16": "UTF-16", "cp1252": "Windows-1252"}
JUDGED_BYTES = 8 << 20
_NOT_ASCII = bytes(range(128, 256))


def read_text(path: Path, limit: int, allowance: int, size: int) -> Iterator[str]:
    """Yield `size` characters at a time, with `\\n` for line ends. The limits are those of `open_unpacked`.

    The encoding is that of the file's start. Later bytes that do not fit it become U+FFFD.
    """
    with open_unpacked(path, limit, allowance) as file:
        start = file.read(JUDGED_BYTES)
    if len(start) == JUDGED_BYTES:
        start = start.rstrip(_NOT_ASCII)  # a character may be cut in two
    # With no threshold for how odd the text may look, the matches are the encodings that fit every byte.
    matches = from_bytes(start, threshold=inf, cp_isolation=list(ENCODINGS), preemptive_behaviour=False)
    encoding = min((match.encoding for match in matches), key=list(ENCODINGS).index, default=None)
    if encoding is None:
        raise InputError(
            f"{path} is not text in {', '.join(ENCODINGS.values())}, nor an .xlsx workbook. "
            "Save it as CSV UTF-8 or .xlsx."
        )
    if encoding != "utf_8":
        _note_encoding(path, encoding, path.stat().st_mtime_ns)
    with open_unpacked(path, limit, allowance) as file:
        text = io.TextIOWrapper(file, encoding.replace("utf_8", "utf_8_sig"), "replace")
        yield from iter(partial(text.read, size), "")


@lru_cache(64)  # a file that is read twice is mentioned once
def _note_encoding(path: Path, encoding: str, _changed: int) -> None:
    logging.getLogger("torchdemeter").warning(
        "Note: %s is not UTF-8, and is read as %s. If its labels look wrong, save it as CSV UTF-8.",
        path,
        ENCODINGS[encoding],
    )
