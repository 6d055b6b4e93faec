import numpy as np
import pandas as pd
import pytest

from torchdemeter.assays.screens.reading import read_controls, read_screens
from torchdemeter.errors import InputError
from torchdemeter.io.records import Record
from torchdemeter.library.building import build_library
from torchdemeter.library.control_lists import match_controls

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
    lists = (data / "controls" / name for name in ("crispr_common_essentials.csv", "NEGv1.txt"))
    controls, record = read_controls(*lists, screens)
    (overlap,) = (note["items"] for note in record["notes"] if "both control lists" in note["what"])
    assert "CYP2A13 (1553)" in overlap
    assert "1553" not in screens.library.genes[[*controls.positive, *controls.negative]]


SEQUENCES = ["ACGTTGCAAGGCTTAACCGGT", "CCGTTGCAAGGCTTAACCGGA", "GCGTTGCAAGGCTTAACCGGC", "TCGTTGCAAGGCTTAACCGGG"]
WITH_UNTARGETED = build_library(
    np.array(SEQUENCES, object),
    pd.DataFrame({"hairpin": SEQUENCES[:2], "gene": ["RPL5", "HP"]}),
    {},
    np.empty((4, 0), object),
    "none",
)


@pytest.mark.parametrize(
    ("text", "genes", "hairpins"),
    [
        (f"{SEQUENCES[3]}\n{SEQUENCES[2].lower().replace('t', 'u')}\n", [], [2, 3]),
        (f"Barcode Sequence,note\n{SEQUENCES[2][:20]},GFP\n", [], [2]),
        (f"{SEQUENCES[3]}\nHP\n{SEQUENCES[0]}\n", ["HP"], [3]),
        ("NO_CURRENT\n", [], [2, 3]),
        (f"sequence,gene\n{SEQUENCES[3]},NO_CURRENT\n", [], [3]),
    ],
)
def test_negative_list_may_name_hairpins_with_no_target(text, genes, hairpins, tmp_path):
    (tmp_path / "list.csv").write_text(text)
    controls = match_controls(["RPL5"], tmp_path / "list.csv", WITH_UNTARGETED, Record())
    assert list(WITH_UNTARGETED.genes[controls.negative]) == genes
    assert list(controls.negative_hairpins) == hairpins


def test_hairpins_with_no_target_are_not_positive_controls():
    with pytest.raises(InputError, match="positive controls: no control gene"):
        match_controls(SEQUENCES[2:], ["HP"], WITH_UNTARGETED, Record())


def test_small_overlap_is_dropped_from_both_lists_and_noted():
    genes = np.array([f"G{i:02}" for i in range(30)], object)
    library = build_library(
        genes, pd.DataFrame({"hairpin": genes, "gene": genes}), {}, np.empty((30, 0), object), "none"
    )
    record = Record()
    controls = match_controls(genes[:16], genes[15:], library, record)
    assert (list(controls.positive), list(controls.negative)) == (list(range(15)), list(range(16, 30)))
    assert [note["items"] for note in record.notes] == [["G15"]]
    with pytest.raises(InputError, match="both list 'G15', 'G16', over 10%"):
        match_controls(genes[:17], genes[15:], library, record)
