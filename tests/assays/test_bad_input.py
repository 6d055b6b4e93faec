import numpy as np
import pandas as pd
import pytest

from torchdemeter.assays.screens.reading import read_screens
from torchdemeter.errors import InputError
from torchdemeter.workflows.pack import pack


def with_cell(matrix, value):
    matrix = matrix.astype(object)
    matrix.iloc[3, 2] = value
    return matrix


FAULTS = {
    "is transposed": lambda matrix: matrix.T,
    "look like counts": lambda matrix: (300 * 2**matrix).round(),
    "counts, abundances or ratios": lambda matrix: matrix + 20,
    "column plasmid: 1644 is too large": lambda matrix: matrix.assign(plasmid=range(len(matrix))),
    "no negative value": lambda matrix: with_cell(2**matrix, -99),
    "row 5, column LINE002_TISSUE: 'low' is not a number": lambda matrix: with_cell(matrix, "low"),
    "'A' is repeated": lambda matrix: matrix.set_axis(list("ABCDEFGA"), axis=1),
    "row 1647.* repeated from row 2 with a different": lambda matrix: pd.concat([matrix, matrix.iloc[:1] + 1]),
    "row 2 has values but no hairpin": lambda matrix: matrix.rename(index={matrix.index[0]: ""}),
    "row 2: 'shGFP' is not a sequence": lambda matrix: matrix.rename(index={matrix.index[0]: "shGFP"}),
    "no usable values": lambda matrix: matrix * np.nan,
}


@pytest.mark.parametrize("message", FAULTS)
def test_faulty_matrix_is_refused_with_its_cause_and_nothing_is_written(matrix, targets, tmp_path, message):
    FAULTS[message](matrix).to_csv(tmp_path / "bad.csv")
    with pytest.raises(InputError, match=rf"bad\.csv.*{message}"):
        pack([matrix, tmp_path / "bad.csv"], targets=targets, out=tmp_path / "new" / "screens.h5")
    assert [path.name for path in tmp_path.iterdir()] == ["bad.csv"]


def test_same_screens_given_twice_are_refused(matrix, targets, tiny):
    for again in (tiny / "lfc_1.csv", matrix.iloc[::-1]):
        with pytest.raises(InputError, match="hold the same screens"):
            read_screens([tiny / "lfc_1.csv", again], targets=targets)


def test_map_that_matches_almost_nothing_is_refused(matrix, targets):
    with pytest.raises(InputError, match="matches only 19 of the 1,645 hairpins"):
        read_screens(matrix, targets=targets.iloc[:20])


@pytest.mark.parametrize(
    ("respell", "message", "kind"),
    [
        (lambda text: text[:19], "has 19 bases", "sirna"),
        (lambda text: "GC" + text[:20], "has 22 bases", "mir30"),
        (lambda text: "TRCN" + text[4:], "is not a sequence", "none"),
    ],
)
def test_other_sequences_than_trc_need_their_kind(matrix, targets, respell, message, kind):
    matrix, targets["Barcode Sequence"] = matrix.rename(index=respell), targets["Barcode Sequence"].map(respell)
    with pytest.raises(InputError, match=f"{message}.*--sequences"):
        read_screens(matrix, targets=targets)
    assert read_screens(matrix, targets=targets, sequences=kind).library.sequence_kind == kind


def test_seed_in_another_place_is_refused_by_default_and_noted_when_the_kind_is_given():
    rng = np.random.default_rng(0)
    bases = rng.integers(4, size=(6000, 21))
    guides = ["".join(row) for row in np.array(list("ACGT"))[bases]]
    matrix = pd.DataFrame({"line": rng.normal(size=4**7)[bases[:, 1:8] @ 4 ** np.arange(7)]}, guides)
    targets = pd.DataFrame({"sequence": guides, "gene": np.arange(6000) // 5})
    with pytest.raises(InputError, match=r"contradict the default.*--sequences"):
        read_screens(matrix, targets=targets)
    assert "contradict" in read_screens(matrix, targets=targets, sequences="trc").record["notes"][0]["what"]
    assert read_screens(matrix, targets=targets, sequences="guide").record["notes"] == []


def test_missing_or_unknown_arguments_are_refused(matrix, targets):
    with pytest.raises(InputError, match="need --targets"):
        read_screens(matrix)
    with pytest.raises(InputError, match="No screens"):
        read_screens([], targets=targets)
    with pytest.raises(InputError, match="--sequences shrna is not known"):
        read_screens(matrix, targets=targets, sequences="shrna")
