import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import torchdemeter as td
from tests.assays.arrayed.made_up import DESIGN, called, grid_text, library, long_table
from torchdemeter.assays.arrayed.screen import Reading, read_screen
from torchdemeter.io.grids import ROW_LETTERS
from torchdemeter.io.records import Record

CASES = Path(__file__).parents[2] / "fixtures" / "cases"


def read(folder, *rows, value=None, header="Filename,Plate,Replicate"):
    """The readings of the files in a list with these rows, and the notes."""
    (folder / "list.csv").write_text("\n".join([header, *rows]), encoding="utf-8")
    record = Record()
    screen = read_screen(folder / "list.csv", None, Reading(value=value, log=False), "none", record)
    return screen.wells, {note["what"]: note["items"] for note in record.notes}


@pytest.mark.parametrize(
    ("case", "value", "reagents", "hits"),
    [
        ("grid-overflow-word", None, 96, {"1:D05"}),
        ("grid-with-layout-block", None, 96, {"1:D05"}),
        ("grid-raw-and-corrected", "raw", 96, {"1:D05"}),
        ("grid-raw-and-corrected", "2", 96, {"1:D05"}),
        ("grid-two-reads-per-row", "live", 192, {"1:D05", "1:G09", "2:D05", "2:G09"}),
        ("plate-table-named-measure", "Object count", 96, {"1:D05"}),
    ],
)
def test_the_chosen_read_gives_the_lethal_wells(case, value, reagents, hits):
    result = td.plates(CASES / case / "list.csv", value=value)
    assert (len(result.hits), called(result)) == (reagents, hits)
    np.testing.assert_allclose(result.hits.effect[: len(hits)], np.log2(10), atol=0.15)


@pytest.mark.parametrize(
    ("case", "value", "choices"),
    [
        ("grid-raw-and-corrected", None, "1: 'Corrected' (row 3); 2: 'Raw' (row 14)"),
        ("grid-two-reads-per-row", None, "1: 'Results live' (row 3); 2: 'Results dead' (row 4)"),
        ("grid-two-reads-per-row", "Results", "1: 'Results live'"),
        ("grid-overflow-word", "live", "no one read or grid named 'live'"),
        ("plate-table-named-measure", None, "'Object count', 'Mean area', 'Fields' with --value"),
        ("plate-table-named-measure", "Cells", "no column 'Cells'"),
    ],
)
def test_where_a_choice_is_needed_the_error_lists_them(case, value, choices):
    with pytest.raises(td.InputError, match=re.escape(choices)):
        td.plates(CASES / case / "list.csv", value=value)


def test_a_word_for_overflow_is_a_missing_well_and_any_other_word_an_error(tmp_path):
    text = (CASES / "grid-overflow-word" / "p1_1.txt").read_text()
    (tmp_path / "grid.txt").write_text(text)
    (tmp_path / "table.txt").write_text("Well,Cells\nA1,5\nB2,#SAT\n")
    wells, notes = read(tmp_path, "grid.txt,1,1", "table.txt,1,2")
    assert wells.well[wells.reading.isna()].tolist() == ["B02", "B02"]
    assert [item.split(": ")[-1] for what in notes if "OVRFLW" in what for item in notes[what]] == ["OVRFLW", "#SAT"]
    (tmp_path / "grid.txt").write_text(text.replace("OVRFLW", "5O12"))
    with pytest.raises(td.InputError, match="row 3, well B2: '5O12' is not a number"):
        read(tmp_path, "grid.txt,1,1")


def test_a_read_with_unreadable_numbers_is_not_taken_for_a_layout(tmp_path):
    rows = "".join(f"{letter}{',5 000' * 6},live\n{',7' * 6},dead\n" for letter in "AB")
    (tmp_path / "p.csv").write_text(f",1,2,3,4,5,6\n{rows}")
    with pytest.raises(td.InputError, match="'5 000' is not a number"):
        read(tmp_path, "p.csv,1,1", value="live")


def test_two_reads_of_a_file_may_be_two_conditions(tmp_path):
    path = CASES / "grid-two-reads-per-row" / "p1_1.txt"
    wells, _ = read(tmp_path, f"{path},1,treated,dead", f"{path},1,untreated,live", header="File,Plate,Treatment,Read")
    assert wells[wells.well == "A01"].set_index("sample").reading.to_dict() == {"treated": 467, "untreated": 5000}


def test_plates_of_one_file_are_numbered_or_listed_in_their_order(tmp_path):
    grid = "Plate {0}\nSignal\n,1,2,3,4,5,6\nA,{0},7,7,8,8,9\n"
    (tmp_path / "two.csv").write_text(grid.format(1) + grid.format(2))
    for rows, names in (["two.csv,P,1"], ["P-1", "P-2"]), (["two.csv,X,1", "two.csv,Y,1"], ["X", "Y"]):
        wells = read(tmp_path, *rows)[0].query("well == 'A01'")
        assert (wells.plate.tolist(), wells.reading.tolist()) == (names, [1, 2])
    with pytest.raises(td.InputError, match="listed 3 times, and holds 2 plates"):
        read(tmp_path, "two.csv,X,1", "two.csv,Y,1", "two.csv,Z,1")


def test_titled_grids_may_each_come_with_a_layout_and_a_second_read(tmp_path):
    table = long_table(library())
    (tmp_path / "grids.csv").write_text(
        "".join(
            f"{plate} {sample}\n{grid_text(rows, 'reagent')}Raw\n{grid_text(rows)}"
            f"Blanked\n{grid_text(rows.assign(value=rows.value - 9))}"
            for (plate, sample), rows in table.groupby(["plate", "sample"])
        )
    )
    wells = read_screen(tmp_path / "grids.csv", DESIGN, Reading(value="blanked"), "none", Record()).wells
    found = table.merge(wells, on=["plate", "well", "sample"])
    assert len(found) == len(table)
    np.testing.assert_allclose(found.reading, found.value_x - 9)


def test_a_long_table_may_have_other_measures():
    table = long_table(library()).query("treatment == 'treated'").drop(columns=["treatment", "sample"])
    table = table.assign(Nuclei=table.value, value=table.value**2, Area=np.sqrt(table.value))
    wells = read_screen(table, None, Reading(value="nuclei"), "none", Record()).wells
    np.testing.assert_array_equal(wells.reading, table.Nuclei)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    letters=st.lists(st.integers(0, 15), min_size=2, max_size=6, unique=True).map(sorted),
    reads=st.integers(1, 3),
    indent=st.integers(0, 2),
    separator=st.sampled_from("\t,;"),
)
def test_every_well_of_every_read_is_found(tmp_path_factory, letters, reads, indent, separator):
    folder = tmp_path_factory.getbasetemp()
    values = np.random.default_rng(0).integers(100, 999, (len(letters), reads, 12))
    rows = [["", *range(1, 13)]]
    for letter, lines in zip(letters, values, strict=True):
        rows += [[ROW_LETTERS[letter] * (not i), *line, f"read {i}"] for i, line in enumerate(lines)]
    (folder / "p.txt").write_text("\n".join(separator.join(map(str, [""] * indent + row)) for row in rows))
    wells, _ = read(folder, "p.txt,1,1", value=f"read {reads - 1}")
    np.testing.assert_array_equal(wells.reading, values[:, -1].ravel())
    assert wells.well[::12].tolist() == [f"{ROW_LETTERS[letter]}01" for letter in letters]


@pytest.mark.parametrize(
    ("name", "value", "lines"),
    [  # the lines of the file that hold the read, and the cell where they start
        ("envision_fluorescence.csv", "Calc 1", (range(12, 20), 1)),
        ("envision_fluorescence.csv", "channel 2", (range(52, 60), 1)),
        ("envision_luminescence.csv", None, ([*range(11, 15), *range(41, 45)], 1)),
        ("gen5_luminescence.txt", "LUM:Lum", (range(47, 63, 2), 1)),
        ("gen5_luminescence.txt", "NormLum", (range(48, 64, 2), 1)),
        ("gen5_overflow.txt", None, (range(31, 39), 1)),
        ("gen5_two_reads.txt", "485/20,528/20", (range(38, 54, 2), 1)),
        ("kaleido_luminescence.csv", None, (range(11, 19), 1)),
        ("softmax_luminescence.txt", None, ([4, 11], 2)),
    ],
)
def test_real_exports_are_read_whole(shared, tmp_path, name, value, lines):
    path = shared / "data" / "plate_readers" / name
    text = path.read_text("utf-16" if "softmax" in name else "utf-8").splitlines()
    width = 96 if "softmax" in name else 24 if name.startswith("envision_lum") else 12
    cells = [text[number - 1].split("," if name.endswith("csv") else "\t")[lines[1] :][:width] for number in lines[0]]
    expected = pd.to_numeric(np.ravel(cells), errors="coerce")
    assert np.isfinite(expected).sum() >= 48
    np.testing.assert_allclose(read(tmp_path, f"{path},1,1", value=value)[0].reading, expected)
