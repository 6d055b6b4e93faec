import numpy as np
import pandas as pd
import pytest

from torchdemeter.errors import InputError
from torchdemeter.io.records import Record
from torchdemeter.library.building import build_library
from torchdemeter.library.control_lists import match_controls
from torchdemeter.workflows.reading import read_controls, read_screens

SYMBOLS = {"1": "AARS", "2": "RPL5", "3": "OR1A1", "4": "SEPT14", "5": "H3A", "6": "H3B"}
LIBRARY = build_library(
    np.array(list("abcde"), object),
    pd.DataFrame({"hairpin": list("abcdee"), "gene": list(SYMBOLS)}),
    SYMBOLS,
    np.empty((5, 0), object),
    "none",
)


def matched(positive, negative=("3",), record=None):
    controls = match_controls(positive, negative, LIBRARY, record or Record())
    return list(LIBRARY.genes[controls.positive]), list(LIBRARY.genes[controls.negative])


@pytest.mark.parametrize(
    "genes",
    [
        [2, 1, 1],
        {"AARS", "rpl5"},
        ["AARS1 (1)", "RPL5 (6125)"],
        np.array([1.0, 2.0, np.nan]),
        pd.Series(["1", "RPL5"], index=["x", "y"], name="anything"),
        pd.DataFrame({"anything": ["AARS", "RPL5"]}),
        pd.DataFrame({"Gene_Symbol": ["OR1A1", "RPL5"], "Gene_ID": [1, None]}),
        "AARS\rRPL5\r",
        "GENE\tHGNC_ID\tENTREZ_ID\nAARS\tHGNC:20\t1\nRPL5\tHGNC:3\t2\n",
        "Essential\tNonessential\nAARS\tOR1A1\nRPL5\n",
    ],
)
def test_list_matches_by_id_or_symbol_in_any_container(genes, tmp_path):
    if isinstance(genes, str):
        (tmp_path / "list.txt").write_text(genes)
        genes = tmp_path / "list.txt"
    assert matched(genes) == (["1", "2"], ["3"])


@pytest.mark.parametrize("name", ["6", "H3A", "5&6", "H3A&H3B (5&6)"])
def test_family_matches_by_its_label_or_any_member(name):
    assert matched([name])[0] == ["5&6"]


def test_dates_strangers_and_divided_families_are_left_out_and_noted():
    record = Record()
    assert matched(["AARS", "H3A", "KRAS"], ["OR1A1", "H3B", "14-Sep"], record) == (["1"], ["3"])
    assert [note["items"] for note in record.notes] == [["KRAS"], ["14-Sep"], ["5&6"]]
    assert "dates" in record.notes[1]["what"]


@pytest.mark.parametrize(
    ("positive", "negative", "message"),
    [
        (["KRAS"], ["3"], "positive controls: no control gene is in the library. It lists 'KRAS'"),
        (["1"], [], "negative controls has a header but no rows"),
        (["AARS", "2"], ["1", "3"], "both list 'AARS'"),
        (["5"], ["6", "3"], "only families"),
    ],
)
def test_unusable_lists_are_refused(positive, negative, message):
    with pytest.raises(InputError, match=message):
        matched(positive, negative)


def test_published_lists_match_a_real_screen_through_the_trc_library(shared):
    data = shared / "data"
    screens = read_screens(data / "trc45k" / "lfc_1.csv", targets=data / "trc_library.csv.gz")
    hart = "hart2014_seed_core_essentials.txt"
    for positive, negative in (("CEGv2.txt", "NEGv1.txt"), (hart, hart)):
        controls, _ = read_controls(data / "controls" / positive, data / "controls" / negative, screens)
        assert min(len(controls.positive), len(controls.negative)) > 100
    with pytest.raises(InputError, match=r"both list 'CYP2A13 \(1553\)'"):
        read_controls(data / "controls" / "crispr_common_essentials.csv", data / "controls" / "NEGv1.txt", screens)
