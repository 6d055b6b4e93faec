"""Cells as numbers, however a locale or a spreadsheet spells them."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from torchdemeter.errors import InputError

MISSING = ("", "NA", "N/A", "#N/A", "NaN", "NULL", "None", "<NA>")
NUMBER = r"[+-]?(([0-9]+[.,]?[0-9]*|[.,][0-9]+)(e[+-]?[0-9]+)?|inf|infinity|nan)"
_MAYBE_THOUSANDS = r"^[+-]?[1-9][0-9]{0,2},[0-9]{3}$"


class NumberReader:
    """Converts the cells of one table, which has one decimal mark throughout."""

    def __init__(self) -> None:
        self._has_points = False
        self._first_comma: str | None = None
        self._commas_are_decimal = False

    def convert(self, cells: pa.Array, place: Callable[[int], str]) -> np.ndarray:
        """Return float64 values, NaN where missing. `place` names the cell at an index."""
        try:
            values = _cast(cells, MISSING[:2])
        except pa.ArrowInvalid:
            return self._convert_respelled(cells, place)
        self._has_points = self._has_points or bool(
            (np.trunc(values) < values).any() or (np.trunc(values) > values).any()
        )
        return values

    def check_decimal_mark(self) -> None:
        """Once every cell is converted, refuse commas that may not have been decimal marks."""
        if self._first_comma and self._has_points:
            raise InputError(
                f"{self._first_comma} has a comma, and other cells have a decimal point. "
                "Save the numbers with one decimal mark and no thousands separator."
            )
        if self._first_comma and not self._commas_are_decimal:
            raise InputError(
                f"{self._first_comma} may have a decimal comma or a thousands separator. "
                "Save the numbers with decimal points and no thousands separator."
            )

    def _convert_respelled(self, cells: pa.Array, place: Callable[[int], str]) -> np.ndarray:
        text = pc.ascii_lower(pc.replace_substring(pc.utf8_trim_whitespace(cells), "\N{MINUS SIGN}", "-"))
        missing = tuple(word.lower() for word in MISSING)
        try:
            values = _cast(pc.replace_substring(text, ",", "."), missing)
        except pa.ArrowInvalid as error:
            readable = pc.or_(pc.match_substring_regex(text, f"^({NUMBER})$"), pc.is_in(text, pa.array(missing)))
            index = pc.index(readable, False).as_py()
            raise InputError(
                f"{place(index)}: {cells[index].as_py()[:40]!r} is not a number. "
                "Correct it, or leave the cell empty or NA if the value is missing."
            ) from error
        self._has_points = self._has_points or pc.any(pc.match_substring(text, ".")).as_py()
        commas = pc.match_substring(text, ",")
        if (index := pc.index(commas, True).as_py()) >= 0 and not self._commas_are_decimal:
            self._first_comma = self._first_comma or f"{place(index)}: {cells[index].as_py()!r}"
            doubtful = pc.match_substring_regex(text.filter(commas), _MAYBE_THOUSANDS)
            self._commas_are_decimal = not pc.all(doubtful).as_py()
        return values


def _cast(cells: pa.Array, missing: tuple[str, ...]) -> np.ndarray:
    present = pc.invert(pc.is_in(cells, pa.array(missing)))
    values = np.full(len(cells), np.nan)
    values[present.to_numpy(zero_copy_only=False)] = pc.cast(cells.filter(present), pa.float64()).to_numpy()
    return values
