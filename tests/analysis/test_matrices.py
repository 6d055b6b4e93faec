"""Matrices as people and DepMap save them, and the matching of their labels."""

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import torchdemeter as td
from tests.analysis.direct import random_scores
from torchdemeter.analysis.cell_lines import LineIndex
from torchdemeter.analysis.matrices import read_matrix
from torchdemeter.assays.cell_lines import read_line_table
from torchdemeter.io.records import Record
from torchdemeter.library.gene_index import GeneIndex
from torchdemeter.library.gene_labels import split_labels

SCORES, SD = random_scores(8, 6)
MODELS = pd.DataFrame({"ModelID": [f"ACH-{number:06}" for number in range(6)], "CCLEName": SCORES.columns})
BY_MODEL = SCORES.T.set_axis(MODELS.ModelID.to_numpy())


def with_entries():
    """DepMap's form since 2025: annotations first, and several rows for a line, of which one is the default."""
    table = pd.concat([BY_MODEL + 5, BY_MODEL]).rename_axis("ModelID").reset_index()
    table.insert(0, "SequencingID", [f"CDS-{number}x" for number in range(12)])
    table.insert(2, "IsDefaultEntryForModel", ["No"] * 6 + ["Yes"] * 6)
    table.insert(3, "ModelConditionID", "MC-000001-abcd")
    table.insert(4, "IsDefaultEntryForMC", "Yes")
    return table.to_csv()


def with_profiles():
    table = pd.concat([BY_MODEL + 5, BY_MODEL]).rename_axis("ModelID").reset_index()
    table.insert(0, "ProfileID", [f"PR-{number}x" for number in range(12)])
    table.insert(1, "is_default_entry", [False] * 6 + [True] * 6)
    return table.to_csv()


def as_gct():
    names = [f"{line} ({model})" for model, line in MODELS.to_numpy()]
    table = SCORES.set_axis(names, axis=1).set_axis(pd.Index([str(100 + n) for n in range(8)], name="Name"))
    table.insert(0, "Description", [f"S{number}" for number in range(8)])
    return "#1.2\n8\t6\n" + table.to_csv(sep="\t")


FORMS = {
    "demeter2": SCORES.to_csv(na_rep="NA"),
    "lines in rows": SCORES.T.to_csv(),
    "depmap": BY_MODEL.to_csv(),
    "depmap, named": BY_MODEL.iloc[::-1].to_csv(index_label="DepMap_ID"),
    "depmap with entries": with_entries(),
    "depmap with profiles": with_profiles(),
    "gct": as_gct(),
    "european": SCORES.rename(columns=str.lower).to_csv(sep=";", decimal=","),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_matrix(form, tmp_path):
    (path := tmp_path / "features.txt").write_text(FORMS[form])
    places, matched = LineIndex(
        read_matrix(SCORES, "scores", Record()), read_line_table(MODELS, Record()), Record()
    ).read(path, "expression")
    assert places.tolist() == list(range(6))
    np.testing.assert_allclose(matched.values, SCORES, rtol=1e-6)
    for matrix in (matched, read_matrix(path, "scores", Record())):
        assert (matrix.ids[1], matrix.symbols[1], len(matrix.lines)) == ("101", "S1", 6)


@pytest.mark.parametrize("shape", [(3, 5), (5, 3)])
def test_plain_labels_need_the_axis_to_be_named(shape):
    frame = pd.DataFrame(np.ones(shape), list("abcde")[: shape[0]], list("vwxyz")[: shape[1]])
    with pytest.raises(td.InputError, match="--genes-in"):
        read_matrix(frame, "scores", Record())
    for source, axis in ((frame, "rows"), (frame.T, "columns")):
        assert read_matrix(source, "scores", Record(), genes_in=axis).ids[0] == "a"
    for source in (frame.rename_axis("gene"), frame.T.rename_axis("cell_line")):
        assert read_matrix(source, "scores", Record()).ids[0] == "a"


def test_a_matrix_as_wide_as_depmap_copy_numbers_is_read(tmp_path):
    header = ",".join(f"G{number}" for number in range(25_000))
    (path := tmp_path / "wide.csv").write_text(f",{header}\na{',1.5' * 25_000}\nb{',2' * 25_000}\n")
    assert read_matrix(path, "copy_number", Record()).values.shape == (25_000, 2)


def test_a_matrix_past_the_limit_is_refused():
    with pytest.raises(td.InputError, match="limits are 100,000"):
        read_matrix(pd.DataFrame(np.ones((100_001, 2)), np.arange(100_001) * 2), "scores", Record())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gene,A,B\nx,1,2\nx,3,4\n", r"'x' is repeated \(rows 2 and 3\)"),
        ("gene,A,B\nx,1,2\n,3,4\n", "row 3 has no gene"),
        ("gene,A,B\nx,1,2\ny,3,-inf\n", "row 3, column B is infinite"),
        ("gene,A,B\nx,1,2\ny,3,high\n", "row 3, column B: 'high' is not a number"),
        ("gene,A,B\nx,NA,NA\n", "no score"),
    ],
)
def test_a_bad_matrix_is_refused_with_the_place(text, message, tmp_path):
    (path := tmp_path / "scores.csv").write_text(text)
    with pytest.raises(td.InputError, match=message):
        td.biomarkers(path)


@pytest.mark.parametrize(
    ("sd", "message"), [(SD.iloc[1:], "lacks '100'"), (SD.iloc[:, 1:], "lacks 'L0_LUNG'"), (SD * 0, "above 0")]
)
def test_each_score_needs_an_sd(sd, message):
    with pytest.raises(td.InputError, match=message):
        td.biomarkers(SCORES, sd=sd)


def test_few_matching_lines_are_refused_with_examples_of_both_sides():
    scores = read_matrix(SCORES, "scores", Record())
    with pytest.raises(td.InputError, match=r"has 0 of the 6 .*'ACH-000000'.*'L0_LUNG'.*--cell-lines"):
        LineIndex(scores, None, Record()).read(BY_MODEL, "expression")
    with pytest.raises(td.InputError, match="has 1 of the 6"):
        LineIndex(scores, read_line_table(MODELS[:1], Record()), Record()).read(BY_MODEL, "expression")
    with pytest.raises(td.InputError, match="are both the line 'L0_LUNG'"):
        LineIndex(scores, read_line_table(MODELS, Record()), Record()).read(
            pd.concat([BY_MODEL, SCORES.T[:1]]), "expression"
        )


def test_a_short_name_of_two_lines_matches_neither():
    models = MODELS.assign(StrippedCellLineName=["TT", "TT", "A549", "", "", ""])
    index = LineIndex(read_matrix(SCORES, "scores", Record()), read_line_table(models, Record()), Record())
    assert index.find(["TT", "a549", "ACH-000001", ""]).tolist() == [-1, 2, 1, -1]


def test_genes_match_by_id_before_symbol_and_by_family_member():
    labels = np.array(["OLD (1)", "B (2)", "C&D (3&4)", "E (nan)", "F (nan)", "5.0"], object)
    index = GeneIndex(*split_labels(labels))
    names = ["B (1)", "b", "D", "4", "F", "5", "G (nan)"]
    assert [index.find(name) for name in names] == [[0], [1], [2], [2], [4], [5], []]


CELLS = st.sampled_from(["", "1", "-0.5", "NA", "1e99", "A (1)", "A", "gene", "ModelID", "symbol", "No", "X_LUNG", ")"])


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(st.lists(CELLS | st.just("IsDefaultEntryForModel"), min_size=3, max_size=3), max_size=4))
def test_any_table_is_read_whole_or_refused(tmp_path_factory, rows):
    (path := tmp_path_factory.getbasetemp() / "fuzz.csv").write_text("\n".join(map(",".join, rows)))
    try:
        matrix = read_matrix(path, "scores", Record(), genes_in="rows")
    except td.InputError as error:
        assert "fuzz.csv" in str(error)
    else:
        assert matrix.values.shape == (len(set(matrix.ids)), len(set(matrix.lines)))


def write_hdf5(path, data=BY_MODEL, **labels):
    """As Chronos writes it: labels of a fixed length, and no attributes."""
    with h5py.File(path, "w") as file:
        file["data"] = data
        for name, names in ({"dim_0": BY_MODEL.index, "dim_1": BY_MODEL.columns} | labels).items():
            file[name] = np.array(list(names), "S")
    return path


def test_depmaps_hdf5_is_read_either_way_round(tmp_path):
    turned = {"data": BY_MODEL.T.to_numpy(), "dim_0": BY_MODEL.columns, "dim_1": BY_MODEL.index}
    for form in ({}, turned):
        matrix = read_matrix(write_hdf5(tmp_path / "x.hdf5", **form), "scores", Record())
        np.testing.assert_allclose(matrix.values, SCORES, rtol=1e-6)
        assert (matrix.ids[1], matrix.symbols[1], matrix.lines[1]) == ("101", "S1", "ACH-000001")


@pytest.mark.parametrize(
    ("form", "message"),
    [
        ({"dim_0": ["a"]}, "not a matrix in DepMap's layout"),
        ({"dim_1": ["a"] * 8}, "repeated label"),
        ({"dim_0": ["a"] * 6}, "is repeated"),
        ({"data": np.full((6, 8), b"x")}, "must be a matrix"),
        ({"data": np.full((6, 8), np.inf)}, "infinite"),
    ],
)
def test_a_faulty_hdf5_matrix_is_refused(form, message, tmp_path):
    with pytest.raises(td.InputError, match=rf"x\.hdf5.*{message}"):
        td.biomarkers(write_hdf5(tmp_path / "x.hdf5", **form))


def test_profiles_without_their_models_are_refused():
    with pytest.raises(td.InputError, match="Add DepMap's column ModelID"):
        read_matrix(BY_MODEL.rename_axis("ProfileID").reset_index(), "scores", Record())
