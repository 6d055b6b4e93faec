from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from torchdemeter.errors import InputError
from torchdemeter.io.grids import read_grids

GRID = "first\n,1,2,3,4,5,6\nA,1.5,2,3,4,5,6\nB,7,8,,10,11,12\n"


def read(folder, text):
    (folder / "plate.csv").write_text(text, encoding="utf-8")
    return read_grids(folder / "plate.csv")


@pytest.mark.parametrize(
    "text", [GRID, GRID.replace(",", "\t"), GRID.replace(",", ";").replace(".", ","), GRID.replace("\n", "\n,")]
)
def test_grid_is_read_however_it_was_saved(tmp_path, text):
    (grid,) = read(tmp_path, text)
    assert grid.titles == ("first", "plate")
    assert grid.wells[[0, 8]].tolist() == ["A1", "B3"]
    assert "|".join(grid.cells).replace(",", ".") == "1.5|2|3|4|5|6|7|8||10|11|12"


@pytest.mark.parametrize(
    "text",
    [
        GRID.replace("\n", "\n\n"),
        GRID.replace(",1,2,3,4,5,6", ",1.0,2.0,3.0,4.0,5.0,6.0"),
        GRID.replace("6\nB", "6,450\nB").replace("12", "12,450"),
        GRID.replace("6\nA", "6,mean\nA").replace("6\nB", "6,3.6\nB").replace("12", "12,9.6"),
    ],
)
def test_blank_rows_and_what_plate_readers_add_change_nothing(tmp_path, text):
    np.testing.assert_array_equal(read(tmp_path, text)[0].cells, read(tmp_path, GRID)[0].cells)


def test_grids_may_lie_side_by_side_and_cover_part_of_a_plate(tmp_path):
    left, right = read(tmp_path, "x,1,2,3,4,5,6,,y,2,3,4,5,6,7\nB,1,1,1,1,1,1,,B,2,2,2,2,2,2\n")
    assert (left.titles[0], right.titles[0], right.wells[0], set(right.cells)) == ("x", "y", "B2", {"2"})


def test_rows_without_a_letter_are_further_reads(tmp_path):
    text = ",1,2,3,4,5,6\nA,1,1,1,1,1,1,live\n,2,2,2,2,2,2,dead\nE,3,3,3,3,3,3,live\n,4,4,4,4,4,4,dead\n"
    live, dead = read(tmp_path, text)
    assert (live.names, dead.names) == (("live",), ("dead",))
    assert ("".join(live.cells), "".join(dead.cells)) == ("111111333333", "222222444444")
    assert dead.wells[[0, 6]].tolist() == ["A1", "E1"]


def test_a_whole_plate_needs_no_letters(tmp_path):
    rows = "".join(f",{'' if row else 25}," + ",".join(f"{row}{c}" for c in range(6)) + "\n" for row in range(4))
    (grid,) = read(tmp_path, f",Temperature,1,2,3,4,5,6\n{rows}~End\n")
    assert dict(zip(grid.wells, grid.cells, strict=True))["D2"] == "31"


def test_wells_may_run_across_with_a_row_for_each_read(tmp_path):
    wells = ",".join(f"{letter}{column}" for letter in "AB" for column in range(1, 7))
    early, late = read(tmp_path, f"Time,{wells}\n0:00{',1' * 12}\n0:30{',2' * 11},9\n")
    assert (early.names[-1], late.names[-1], late.wells[-1], late.cells[-1]) == ("0:00", "0:30", "B6", "9")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("B,7,8,,", ",7,8,9,10,11,12\nB,7,8,,", "row 4 has no row letter"),
        ("B,7,8,,", "lid on\nB,7,8,9,", "row 5: this grid has no row of column numbers"),
        ("B,", "A,", "row 4: the grid's row letters are out of order"),
        (",6\nB,7,8,,10,11,12", ",6,7\nB,7,8,,10,11,12,13", "row 4 ends in '13', and row 3 in '7'"),
        (",6\nA,1.5,2,3,4,5,6", ",6,note,7\nA,1.5,2,3,4,5,6,ok,7", "column numbers are out of order"),
        ("first", ",1,x,3,4,5,6\nA,1,1,1,1,1,1\nB,1,1,1,1,1,1", "row 2: this grid has no row of column numbers"),
        (",11,12", "", "row 4 is shorter than"),
        (",12", ",12,13", "row 4 is longer than"),
        (",6\nA", ",6,8\nA", "column numbers are out of order"),
    ],
)
def test_damaged_grid_is_refused(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, GRID.replace(old, new))


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(st.integers(0, len(GRID)), st.integers(0, 3), st.text(',;\t\n"AB019.²٣ ', max_size=4)), max_size=4
    )
)
def test_any_edit_gives_whole_grids_or_an_input_error(tmp_path_factory, edits):
    text = GRID
    for start, length, new in edits:
        text = text[:start] + new + text[start + length :]
    with suppress(InputError):
        for grid in read(tmp_path_factory.getbasetemp(), text):
            assert len(set(grid.wells)) == len(grid.cells) == len(grid.rows)
