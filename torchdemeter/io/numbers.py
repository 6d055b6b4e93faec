"""Cells as numbers, however a locale or a spreadsheet spells them."""

import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from torchdemeter.errors import InputError

MISSING = ("", "NA", "N/A", "#N/A", "NaN", "NULL", "None", "<NA>")
NUMBER = r"[+-]?(([0-9]+[.,]?[0-9]*|[.,][0-9]+)(e[+-]?[0-9]+)?|inf|infinity|nan)"
_MAYBE_THOUSANDS = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
_GROUPED = r"[+-]?[1-9][0-9]{0,2}([., '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}][0-9]{3})+([.,][0-9]+)?"
_FEWEST_GROUPED = 8  # numbers, for it to be no chance that each has three digits after its point


class NumberReader:
    """Converts the cells of one table, which has one decimal mark throughout."""

    def __init__(self, separator: str = "") -> None:
        # Where commas are decimal marks, cells are separated by semicolons and points group thousands.
        self._may_group, self._points_are_decimal = separator == ";", False
        self._grouped, self._first_point = 0, ""
        self._has_points = False
        self._first_comma: str | None = None
        self._commas_are_decimal = False

    def convert(self, cells: pa.Array, place: Callable[[int], str]) -> np.ndarray:
        """Return float64 values, NaN where missing. `place` names the cell at an index."""
        if not self._points_are_decimal:
            self._weigh_points(cells, place)
        try:
            values = _cast(cells, MISSING[:2])
        except pa.ArrowInvalid:
            return self._convert_respelled(cells, place)
        self._has_points = self._has_points or bool(
            (np.trunc(values) < values).any() or (np.trunc(values) > values).any()
        )
        return values

    @property
    def doubtful_point(self) -> str:
        """The place and text of the first number with a point, if every point may as well group thousands."""
        return "" if self._points_are_decimal else self._first_point

    def check_decimal_mark(self) -> None:
        """Once every cell is converted, refuse commas and points that may not have been decimal marks."""
        if self._may_group and not self._points_are_decimal and self._grouped >= _FEWEST_GROUPED:
            raise InputError(
                f"{self._first_point} may have a thousands separator, since every point has three digits after it. "
                "Save the numbers without one; or, if they are decimals, with four digits after the point."
            )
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

    def _weigh_points(self, cells: pa.Array, place: Callable[[int], str]) -> None:
        """Decimals with a fixed three digits never stand beside a bare 985, as 11.424 does where it means 11424."""
        for part in (cells[: _FEWEST_GROUPED * 100], cells):  # the first cells of most tables settle it
            pointed = pc.match_substring(part, ".")
            with_points = pc.utf8_trim_whitespace(part.filter(pointed))
            if pc.any(pc.invert(pc.match_substring_regex(with_points, _MAYBE_THOUSANDS))).as_py():
                self._points_are_decimal = True
                return
        if len(with_points):
            first = pc.index(pointed, True).as_py()
            self._first_point = self._first_point or f"{place(first)}: {cells[first].as_py()!r}"
            self._grouped += len(with_points)
            self._may_group = self._may_group or pc.any(pc.match_substring_regex(cells, r"^ *[0-9]{3} *$")).as_py()

    def _convert_respelled(self, cells: pa.Array, place: Callable[[int], str]) -> np.ndarray:
        text = pc.ascii_lower(pc.replace_substring(pc.utf8_trim_whitespace(cells), "\N{MINUS SIGN}", "-"))
        missing = tuple(word.lower() for word in MISSING)
        try:
            values = _cast(pc.replace_substring(text, ",", "."), missing)
        except pa.ArrowInvalid as error:
            readable = pc.or_(pc.match_substring_regex(text, f"^({NUMBER})$"), pc.is_in(text, pa.array(missing)))
            index = pc.index(readable, False).as_py()
            mend = "Correct it, or leave the cell empty or NA if the value is missing."
            if re.fullmatch(_GROUPED, text[index].as_py()):
                mend = "Save the numbers without thousands separators."
            raise InputError(f"{place(index)}: {cells[index].as_py()[:40]!r} is not a number. {mend}") from error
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
