"""The names of wells and plates, and the roles of wells."""

import re
from collections.abc import Callable
from functools import lru_cache

import numpy as np
import pandas as pd

from torchdemeter.errors import InputError
from torchdemeter.io.grids import ROW_LETTERS
from torchdemeter.io.names import word
from torchdemeter.io.tables import Table

COLUMNS = 48  # a well's number is its row times this, plus its column, both counted from 0
ONLY_PLATE = "1"
NAMES = np.array([f"{letter}{column + 1:02}" for letter in ROW_LETTERS for column in range(COLUMNS)], object)
_ROLES = {
    "sample": ("", "sample", "samples", "library", "test", "sirna", "compound", "experimental", "no", "false", "na"),
    "positive": ("pos", "positive", "positivecontrol", "poscontrol", "posctrl", "poscon", "pc"),
    "negative": (
        "neg",
        "negative",
        "negativecontrol",
        "negcontrol",
        "negctrl",
        "negcon",
        "nc",
        "nontargeting",
        "ntc",
        "scrambled",
    ),
    "empty": ("empty", "blank", "unused"),
}
_ROLE_OF = {word: role for role, words in _ROLES.items() for word in words}


def each(function: Callable[[str], object], labels: np.ndarray | pd.Series) -> np.ndarray:
    """Apply `function` once to each distinct label."""
    codes, distinct = pd.factorize(np.asarray(labels, object))
    return np.array([function(label) for label in distinct], object)[codes]


def well_numbers(names: np.ndarray, place: Callable[[int], str]) -> np.ndarray:
    numbers = each(_well_number, names).astype(int)
    if (numbers < 0).any():
        index = int(numbers.argmin())
        raise InputError(f"{place(index)}: {names[index][:40]!r} is not a well. Name wells like A1 or A01, up to AF48.")
    return numbers


def wells_in(table: Table) -> np.ndarray:
    """The well of each row, from its `well` column, or else its `row` and `column`."""
    columns = table.columns
    if "well" in columns:
        return well_numbers(columns["well"], table.place)
    if not {"row", "column"} <= columns.keys():
        raise InputError(f"{table.source} has no column of wells. Name one 'well', or two 'row' and 'column'.")
    letters = {str(i + 1): letter for i, letter in enumerate(ROW_LETTERS)}
    return well_numbers(
        each(lambda row: letters.get(plate_name(row), row), columns["row"]) + " " + columns["column"], table.place
    )


def plate_name(label: str) -> str:
    """Spreadsheets drop leading zeros, so plate 01 is plate 1."""
    return re.sub(r"^0*([0-9]+)(\.0+)?$", r"\1", label)


def role_of(label: str) -> str:
    """One of sample, positive, negative, empty and other."""
    return {"+": "positive", "-": "negative"}.get(label) or _ROLE_OF.get(word(label), "other")


def describe(reading: pd.Series) -> str:
    """Name a row of readings for a message."""
    source, row, plate, well, sample = reading[["source", "row", "plate", "well", "sample"]]
    return f"{source}, row {row} (plate {plate}, well {NAMES[well]}, sample {sample})"


@lru_cache(4096)  # every plate has the same names
def _well_number(name: str) -> int:
    found = re.fullmatch(r"([A-Z]{1,2})[ :_-]?0*([1-9][0-9]?)", name.upper())
    if not found or found[1] not in ROW_LETTERS or int(found[2]) > COLUMNS:
        return -1
    return ROW_LETTERS.index(found[1]) * COLUMNS + int(found[2]) - 1
