"""The body of a delimited table, split into cells a block at a time."""

import csv
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from torchdemeter.errors import InputError
from torchdemeter.io.headers import FENCE, Header
from torchdemeter.io.sheets import MAX_ROW_BYTES

MAX_ROWS = 5_000_000
MAX_CELLS = 2_000_000_000
_MAX_BLOCK_CELLS = 32_000_000  # only empty or short rows pack this many cells into a block
_ENOUGH_ROWS, _SMALL_BYTES, _ENOUGH_BYTES = 200, 1 << 20, 48 << 20


def read_rows(
    blocks: Iterable[str], header: Header, fewest_cells: int, source: str
) -> Iterator[tuple[pa.Table, np.ndarray]]:
    """Yield cells as text, with their rows' numbers as a spreadsheet shows them. Empty and comment rows are left out.

    A row that stops after `fewest_cells` or more is filled up with empty cells.
    """
    above, width, pending = header.rows_above_body, len(header.names), ""
    for block in _with_enough_rows(blocks):
        pending += block
        n_lines = pending.count("\n")
        if above + n_lines > MAX_ROWS or (above + n_lines) * width > MAX_CELLS:
            raise InputError(f"{source} is past the limit of {MAX_ROWS:,} rows or {MAX_CELLS:,} cells. Split it.")
        if n_lines * width > _MAX_BLOCK_CELLS:
            raise InputError(f"{source}, after row {above}: most rows are empty or short. Remove them.")
        table, ragged = _split(pending, header)
        n_rows = len(table) + len(ragged) - 1
        # The closing row that `_split` adds is swallowed if the block ends inside a quoted cell.
        if n_rows + 1 in ragged or table.column(0)[-1].as_py() != "\0":
            if len(pending) > len(block) + MAX_ROW_BYTES:
                break
            continue
        numbers = np.setdiff1d(np.arange(1, n_rows + 1), list(ragged))
        table = table.slice(0, len(numbers))
        mended = {n: _mend(text, header, fewest_cells, f"{source}, row {above + n}") for n, text in ragged.items()}
        if mended:
            extra = pa.table([pa.array(column) for column in zip(*mended.values(), strict=True)], schema=table.schema)
            numbers = np.concatenate([numbers, list(mended)])
            table, numbers = pa.concat_tables([table, extra]).take(np.argsort(numbers)), np.sort(numbers)
        kept = _has_content(table)
        yield (table if kept.all() else table.filter(kept)), above + numbers[kept]
        above, pending = above + n_rows, ""
    if pending:
        raise InputError(f"{source}, row {above + n_rows + 1}: a quotation mark is never closed. Close or remove it.")


def fasta_rows(blocks: Iterable[str], source: str) -> Iterator[tuple[pa.Table, np.ndarray]]:
    """As `read_rows`, with each record's first word, its second, and its sequence."""
    records: list[tuple[int, list[str], list[str]]] = []
    for number, line in enumerate((line.strip() for block in blocks for line in block.splitlines()), 1):
        if number > MAX_ROWS:
            raise InputError(f"{source} is past the limit of {MAX_ROWS:,} rows. Split it.")
        if line.startswith(">"):
            records.append((number, [*line[1:].split()[:2], "", ""], []))
        elif line:
            records[-1][2].append(line)
    columns = zip(*((words[0], words[1], "".join(lines)) for _, words, lines in records), strict=True)
    yield pa.table(list(map(pa.array, columns)), list("012")), np.array([number for number, _, _ in records])


def _with_enough_rows(blocks: Iterable[str]) -> Iterator[str]:
    """Join the blocks of a very wide table, since each block has a cost for every column."""
    text = ""
    for block in blocks:
        text += block
        if not _SMALL_BYTES < len(text) < _ENOUGH_BYTES or text.count("\n") >= _ENOUGH_ROWS:
            yield text
            text = ""
    if text:
        yield text


def _split(text: str, header: Header) -> tuple[pa.Table, dict[int, str]]:
    """Return the rows of the header's width, and the text of the others by their number."""
    ragged = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        ragged[row.number] = row.text
        return "skip"

    names = [str(i) for i in range(len(header.names))]
    data = f"{text}\0{header.separator * (len(names) - 1)}\n".encode()
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        pyarrow.csv.ParseOptions(
            delimiter=header.separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
    )
    return table, ragged


def _mend(text: str, header: Header, fewest_cells: int, place: str) -> list[str]:
    width = len(header.names)
    try:
        cells = next(csv.reader([text], delimiter=header.separator))
    except csv.Error as error:
        raise InputError(f"{place} cannot be split into cells ({error}). Check its quotation marks.") from error
    if not "".join(cells).strip() or text.startswith(("# ", FENCE)) or not text.strip("#-= "):
        return [""] * width
    if len(cells) < fewest_cells or "".join(cells[width:]).strip():
        raise InputError(
            f"{place} has {len(cells)} cells where the header has {width}: it starts {text[:40]!r}. "
            "Check that the file is not cut off, and that cells which hold the separator are in quotation marks."
        )
    return (cells + [""] * width)[:width]


def _has_content(table: pa.Table) -> np.ndarray:
    comment = pc.match_substring_regex(table.column(0), f"^(# |{FENCE})").to_numpy()
    filled = np.zeros(len(table), bool)
    for i, column in enumerate(table.itercolumns()):
        filled |= pc.not_equal(pc.utf8_trim_whitespace(column), "").to_numpy() & ~(comment & (i == 0))
        if filled.all():
            break
    return filled
