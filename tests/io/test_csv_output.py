import csv

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from torchdemeter.io.csv_output import write_csv

LABELS = st.text(st.sampled_from("aé,\"\n' =1"), min_size=1).filter(lambda text: text[0] != "=")


def cells(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.tuples(LABELS, st.floats(width=32)), min_size=1), LABELS)
def test_labels_and_numbers_read_back_exactly(tmp_path_factory, rows, header):
    path = tmp_path_factory.getbasetemp() / "round-trip.csv"
    labels, values = zip(*rows, strict=True)
    write_csv(path, pd.DataFrame({header: np.float32(values)}, list(labels)))
    first, *rest = cells(path)
    assert first == ["", header]
    assert tuple(label for label, _ in rest) == labels
    assert [value == "" for _, value in rest] == np.isnan(values).tolist()
    np.testing.assert_array_equal(np.float32([value or "nan" for _, value in rest]), np.float32(values))


@pytest.mark.parametrize("label", ["=1+1", "+A1", "-ctrl", "@SUM(A1)", "\t=1"])
def test_a_label_that_looks_like_a_formula_stays_text(tmp_path, label):
    frame = pd.DataFrame({label: [-1.5], "text": [label], "kind": pd.Categorical([label])}, [label])
    write_csv(tmp_path / "table.csv", frame)
    safe = f"'{label}"
    assert cells(tmp_path / "table.csv") == [["", safe, "text", "kind"], [safe, "-1.5", safe, safe]]


def test_blocks_of_rows_share_one_header(tmp_path):
    blocks = (pd.DataFrame({"x": values}, dtype=int) for values in ([], [1, 2], [3]))
    write_csv(tmp_path / "table.csv", blocks, index=False)
    assert cells(tmp_path / "table.csv") == [["x"], ["1"], ["2"], ["3"]]
