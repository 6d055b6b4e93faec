import io
from contextlib import suppress

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import torchdemeter as td
from tests.assays.arrayed.made_up import DESIGN, grid_text, library, long_table, true_hits
from torchdemeter.assays.arrayed.screen import Reading, read_screen
from torchdemeter.io.records import Record

WELLS = library()
LONG = long_table(WELLS)
BARE, MAP = LONG[["plate", "well", "sample", "value"]], WELLS[["plate", "well", "reagent", "role"]]


def effects(*tables, **options):
    return td.plates(*tables, prior="gaussian", **options).hits.set_index("reagent").effect.sort_index()


def assert_same(found):
    pd.testing.assert_series_equal(found, effects(LONG, DESIGN), atol=1e-4)


def test_long_table_needs_no_design_if_it_describes_its_samples():
    assert_same(effects(LONG.drop(columns="sample")))


def test_order_of_rows_does_not_matter():
    assert_same(effects(LONG.sample(frac=1, random_state=0), DESIGN[::-1]))


def test_map_may_spell_wells_without_zeros_or_as_row_and_column():
    assert_same(
        effects(BARE, DESIGN, map=MAP.assign(well=MAP.well.str.replace(r"(?<=\D)0", "", regex=True).str.lower()))
    )
    assert_same(effects(BARE, DESIGN, map=MAP.drop(columns="well").assign(row=WELLS.r + 1, column=WELLS.c + 1)))


def test_map_without_plates_lays_out_the_controls_of_every_plate():
    assert_same(effects(LONG.drop(columns="role"), DESIGN, map=MAP[MAP.plate == "P1"][["well", "role"]]))


def test_wide_table_may_have_other_columns(tmp_path):
    wide = LONG.pivot(index=["plate", "well", "reagent", "role"], columns="sample", values="value").reset_index()
    wide.assign(remark="fine", z=1.5).to_csv(tmp_path / "wide.csv")
    assert_same(effects(tmp_path / "wide.csv", DESIGN))
    assert_same(effects(wide, DESIGN))


def test_barcodes_are_put_together_into_samples():
    barcodes = LONG.assign(barcode="X" + LONG.plate + LONG["sample"])
    design = barcodes[["barcode", "plate", "treatment", "assay"]].drop_duplicates()
    assert_same(effects(barcodes[["barcode", "well", "value"]], design, map=MAP))


def test_grids_are_named_by_their_titles_and_a_map_may_be_grids(tmp_path):
    grids = [
        f"{plate} {sample}\nRead at 37 C\n{grid_text(rows, corner='<>')}"
        for (plate, sample), rows in LONG.groupby(["plate", "sample"])
    ]
    (tmp_path / "grids.csv").write_text("\n".join(grids))
    (tmp_path / "map.csv").write_text(
        "".join(grid_text(rows, "reagent", plate) for plate, rows in MAP.groupby("plate"))
    )
    assert_same(effects(tmp_path / "grids.csv", DESIGN, map=tmp_path / "map.csv"))


def test_grids_may_be_the_sheets_of_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    for (plate, sample), rows in LONG.groupby(["plate", "sample"]):
        sheet = book.create_sheet(f"{sample}_{plate}")
        sheet.append([None, *range(1, 13)])
        for row in pd.read_csv(io.StringIO(grid_text(rows))).itertuples(index=False):
            sheet.append(row)
    book.save(tmp_path / "plates.xlsx")
    assert_same(effects(tmp_path / "plates.xlsx", DESIGN, map=MAP))
    book["u1_P2"].delete_rows(1)
    book.save(tmp_path / "plates.xlsx")
    with pytest.raises(td.InputError, match="sheet u1_P2, row 1: this grid has no row of column numbers"):
        effects(tmp_path / "plates.xlsx", DESIGN, map=MAP)


@pytest.fixture
def cellhts(tmp_path):
    listed = ["Filename\tPlate\tReplicate\tChannel"]
    for (plate, assay, treatment), rows in LONG.groupby(["plate", "assay", "treatment"]):
        name = f"{plate}-{assay}-{treatment}.txt"
        as_columns = rows[["plate", "well", "value"]].to_csv(sep="\t", header=False, index=False)
        (tmp_path / name).write_text(as_columns if assay == 1 else grid_text(rows))
        listed.append(f"{name}\t{plate[1]}\t{assay}\t{1 + (treatment == 'treated')}")
    (tmp_path / "Platelist.txt").write_text("\n".join(listed))
    (tmp_path / "Plateconf.txt").write_text(
        "Wells: 96\nPlates: 2\nPlate\tWell\tContent\n*\t*\tsample\n*\t[A-H]01\tneg\n[12]\t12$\tpos\n"
    )
    WELLS[["p", "well", "reagent"]].to_csv(
        tmp_path / "GeneIDs.txt", sep="\t", index=False, header=["Plate", "Well", "GeneID"]
    )
    return tmp_path


def test_cellhts2_files_are_found_beside_the_plate_list(cellhts):
    assert_same(effects(cellhts, untreated="1"))


def test_screen_log_flags_one_replicate_of_one_channel(cellhts):
    (cellhts / "Screenlog.txt").write_text("Plate\tSample\tChannel\tWell\tFlag\tComment\n2\t1\t2\tB3\tNA\tDust\n")
    wells = td.plates(cellhts / "Platelist.txt", untreated="1").wells
    assert wells[wells.flagged][["sample", "plate", "well"]].to_numpy().tolist() == [["2 1", "2", "B03"]]


def test_flagged_wells_count_as_missing_whatever_they_hold():
    bad = (LONG.well == "C05") & (LONG["sample"] == "t1")
    spoiled = LONG.assign(value=LONG.value.mask(bad, -1))
    expected = effects(LONG[~bad], DESIGN)
    by_column = effects(spoiled.assign(flag=np.where(bad, "bubble", "")), DESIGN)
    by_list = effects(spoiled, DESIGN, flags=LONG[bad][["plate", "well", "sample"]])
    for found in by_column, by_list:
        pd.testing.assert_series_equal(found, expected, atol=1e-4)


def test_controls_may_be_named_by_their_reagent():
    renamed = LONG.drop(columns="role").replace({"reagent": {"pos": "BIRC7", "neg": "siLUC"}})
    assert_same(effects(renamed, DESIGN, positive="BIRC7", negative=["siLUC"]))


@pytest.mark.parametrize(("rows", "columns"), [(16, 24), (32, 48)])
def test_larger_plates_are_read_from_grids(tmp_path, rows, columns):
    wells = library(1, rows, columns)
    (tmp_path / "grids.csv").write_text(
        "".join(grid_text(rows, corner=name) for name, rows in long_table(wells).groupby("sample"))
    )
    found = effects(tmp_path / "grids.csv", DESIGN, map=wells[["well", "reagent", "role"]])
    assert len(found) == rows * (columns - 2)
    assert set(found.index[found > 0]) == true_hits(wells)


def test_wells_that_share_only_a_gene_stay_apart():
    genes = LONG.rename(columns={"reagent": "gene"}).replace({"gene": {"si1": "KRAS", "si2": "KRAS"}})
    assert {"KRAS P1:A02", "KRAS P1:A03", "si3"} <= set(effects(genes, DESIGN).index)


@pytest.mark.parametrize("position", [["well"], ["row", "column"]])
def test_wide_table_may_start_with_a_sample(position):
    placed = LONG.assign(row=LONG.well.str[0], column=LONG.well.str[1:])
    wide = placed.pivot(index=["plate", *position, "reagent", "role"], columns="sample", values="value").reset_index()
    assert_same(effects(wide[wide.columns[::-1]], DESIGN))


def test_a_plate_that_one_sample_lacks_is_named():
    result = td.plates(LONG[(LONG.plate != "P2") | (LONG["sample"] != "t1")], DESIGN, prior="gaussian")
    assert result.record["notes"][0]["items"] == ["plate P2 of sample t1"]
    assert result.hits.n_values.value_counts().to_dict() == {3: 80, 4: 80}


def test_a_column_of_flags_may_have_been_saved_as_numbers():
    wells = td.plates(LONG.assign(flag=np.where(LONG.index == 5, "1.0", "0.0")), DESIGN, prior="gaussian").wells
    assert np.flatnonzero(wells.flagged).tolist() == [5]


@settings(max_examples=40, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from(["Platelist.txt", "Plateconf.txt", "GeneIDs.txt", "P1-1-treated.txt", "P1-2-treated.txt"]),
    st.integers(0, 90),
    st.integers(0, 4),
    st.text('\t\n,"*[(\\$A019.-', max_size=4),
)
def test_any_edit_gives_a_screen_or_an_input_error(cellhts, name, start, length, new):
    text = (cellhts / name).read_text()
    (cellhts / name).write_text(text[:start] + new + text[start + length :])
    with suppress(td.InputError):
        wells = read_screen(cellhts, None, Reading(untreated="1"), "median", Record()).wells
        assert not wells.duplicated(["sample", "plate", "well"]).any()
    (cellhts / name).write_text(text)
