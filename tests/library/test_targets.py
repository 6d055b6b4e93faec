import numpy as np
import pandas as pd
import pytest

from torchdemeter.assays.screens.reading import read_screens
from torchdemeter.errors import InputError


def screens_of(pairs, hairpins="abcdef", columns=("Barcode Sequence", "Gene ID", "Gene Symbol")):
    matrix = pd.DataFrame({"line": -np.arange(len(hairpins), dtype=float)}, index=list(hairpins))
    return read_screens(matrix, targets=pd.DataFrame(pairs, columns=columns[: len(pairs[0])]), sequences="none")


def noted(screens, words):
    return [item for note in screens.record["notes"] if words in note["what"] for item in note["items"]]


def test_hairpins_and_genes_are_many_to_many_and_repeated_pairs_count_once():
    library = screens_of([("a", "1"), ("b", "1"), ("b", "2"), ("c", "2"), ("c", "2")], "abc").library
    assert library.gene_incidence.toarray().tolist() == [[1, 0], [1, 1], [0, 1]]
    assert list(library.symbols) == ["1", "2"]
    assert library.seed_incidence.shape == (3, 0)


def test_hairpins_without_a_gene_stay_and_are_noted():
    screens = screens_of([("a", "NA"), ("b", "NO_CURRENT"), ("c", "NO_CURRENT_12"), ("d", None), ("e", "1017.0")])
    assert list(screens.library.hairpins) == list("abcdef")
    assert list(screens.library.genes) == ["1017", "NA"]
    assert (noted(screens, "target no gene"), noted(screens, "are not in")) == (["b", "c", "d"], ["f"])


def test_hairpin_with_over_ten_genes_is_dropped():
    screens = screens_of([("a", f"x{i}") for i in range(11)] + [("b", f"y{i}") for i in range(10)], "ab")
    assert list(screens.library.hairpins) == ["b"]
    assert noted(screens, "more than 10 genes") == ["a"]


def test_genes_with_the_same_screened_hairpins_are_one_family_in_the_text_order_of_their_ids():
    pairs = [
        ("a", "9", "A"),
        ("b", "9", "A"),
        ("b", "10", "B"),
        ("a", "10", "B"),
        ("z", "10", "B"),
        ("a", "5", "1-Mar"),
    ]
    screens = screens_of(pairs)
    assert (list(screens.library.genes), list(screens.library.symbols)) == (["10&9", "5"], ["B&A", "1-Mar"])
    assert screens.library.targets.tolist() == [[0, 0], [0, 1], [1, 0]]
    assert (noted(screens, "families"), noted(screens, "dates")) == (["10&9"], ["1-Mar"])


def test_an_empty_column_never_beats_a_filled_one():
    columns = ("Sequence", "Barcode", "Entrez ID", "gene")
    library = screens_of([("", "a", "", "X"), ("", "b", None, "X"), ("", "c", "", "Y")], "abc", columns).library
    assert (list(library.genes), library.targets.tolist()) == (["X", "Y"], [[0, 0], [1, 0], [2, 1]])


def test_an_id_that_is_used_for_two_genes_sequences_is_refused():
    with pytest.raises(InputError, match="row 2: 'a' has another sequence"):
        screens_of([("a", "A" * 21, "1"), ("a", "C" * 21, "2")], columns=("shRNA", "sequence", "gene"))


def test_targets_need_hairpins_and_at_least_one_gene():
    with pytest.raises(InputError, match="no column of hairpins"):
        screens_of([("a", "1")], columns=("what", "Gene ID"))
    with pytest.raises(InputError, match="none of the screened hairpins a gene"):
        screens_of([("a", "NO_CURRENT"), ("z", "1")])


@pytest.mark.parametrize("name", ["tiny", "focused", "medium", "trc45k"])
def test_genes_and_blanks_are_the_originals(name, request, tiny):
    inputs = reference = tiny
    if name != "tiny":
        shared = request.getfixturevalue("shared")
        reference = shared / "reference" / name
        inputs = shared / "data" / name if name == "trc45k" else reference
    screens = read_screens(sorted(inputs.glob("lfc_*.csv")), targets=inputs / "targets.csv")
    original = pd.read_csv(reference / "original" / "gene_means.csv", index_col=0, converters={0: str})
    measured = np.zeros((len(screens.lines), len(screens.library.genes)))
    for batch in screens.batches:
        measured[batch.lines] += ~np.isnan(batch.values) @ screens.library.gene_incidence[batch.hairpins]
    assert list(map(str, original.index)) == list(screens.library.genes)
    np.testing.assert_array_equal(original[screens.lines].isna().T, measured < 2)
