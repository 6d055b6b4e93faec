import numpy as np
import pandas as pd
import pytest

from torchdemeter.assays.screens.line_table import read_line_table
from torchdemeter.errors import InputError
from torchdemeter.io.records import Record

LINES = np.array(["A549", "HELA", "NA"], object)


def test_rows_are_matched_by_the_column_that_names_most_lines(tmp_path):
    (tmp_path / "lines.csv").write_text(
        "My lines\nDepMap_ID;short;site\nACH-3;NA;=1+1\nACH-9;K562;blood\nACH-1;a549;lung\n"
    )
    record = Record()
    table = read_line_table(tmp_path / "lines.csv", LINES, record)
    assert table.to_dict("list") == {
        "ModelID": ["ACH-1", "", "ACH-3"],
        "short": ["a549", "", "NA"],
        "site": ["lung", "", "=1+1"],
    }
    assert record.notes[0]["items"] == ["HELA"]


def test_a_table_of_other_lines_or_with_two_rows_for_one_is_refused():
    with pytest.raises(InputError, match="names none of the cell lines"):
        read_line_table(pd.DataFrame({"line": ["K562"], "site": ["blood"]}), LINES, Record())
    with pytest.raises(InputError, match="row 3: 'HELA' has other values"):
        read_line_table(pd.DataFrame({"line": ["HELA"] * 3, "site": ["cervix", "cervix", "lung"]}), LINES, Record())


def test_depmaps_table_names_the_lines_of_achilles(shared):
    lines = np.sort(pd.read_csv(shared / "data" / "achilles13" / "lfc_3.csv", index_col=0, nrows=1).columns.to_numpy())
    table = read_line_table(shared / "data" / "depmap" / "Model.csv.gz", lines, Record())
    assert (table["OncotreeLineage"] != "").mean() > 0.95
    assert set(table.loc[table.index.str.endswith("_OVARY"), "OncotreeLineage"]) >= {"Ovary/Fallopian Tube"}
