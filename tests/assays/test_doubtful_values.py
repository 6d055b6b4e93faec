"""Numbers that would silently give wrong calls: codes, reversed signs and copies of a pool's value."""

import numpy as np
import pandas as pd
import pytest

from torchdemeter.assays.screens.reading import read_screens
from torchdemeter.errors import InputError


def noted(screens, words):
    return [note for note in screens.record["notes"] if words in note["what"]]


def chosen(matrix, share, seed=0):
    return np.random.default_rng(seed).random(matrix.shape) < share


@pytest.mark.parametrize(
    ("code", "share"),
    [(-99, 0.0003), (-99, 0.01), (-999, 0.7), (9999, 0.2), (1e30, 0.01), (-9, 0.01), (9.99, 0.3), (0, 0.1), (-1, 0.6)],
)
def test_coded_cells_read_as_missing_ones(matrix, targets, code, share):
    cells = chosen(matrix, share) | (matrix == code).to_numpy()
    screens = read_screens(matrix.mask(cells, code), targets=targets)
    assert screens.digest == read_screens(matrix.mask(cells), targets=targets).digest
    assert [note["count"] for note in noted(screens, "treated as missing")] == [cells.sum(axis=None)]


def test_codes_are_found_in_one_rounded_line_and_after_centring(matrix, targets):
    cells = chosen(matrix, 0.02)
    for given, clean in (
        (matrix.round(1).mask(cells, -9.9).iloc[:, :1], matrix.round(1).mask(cells).replace(-9.9, np.nan).iloc[:, :1]),
        (matrix.mask(cells, -99) - matrix.median(), matrix.mask(cells) - matrix.median()),
    ):
        assert read_screens(given, targets=targets).digest == read_screens(clean, targets=targets).digest


@pytest.mark.parametrize("lines", [1, 8])
def test_scattered_wild_values_are_blanked(matrix, targets, lines):
    matrix = matrix.sort_index().iloc[:, :lines]
    cells = chosen(matrix, 0.02)
    junk = np.random.default_rng(1).uniform(-90, 90, matrix.shape)
    read = read_screens(matrix.mask(cells, junk), targets=targets).fold_changes("batch_1").T.reindex(matrix.index)
    assert read.isna().to_numpy()[cells & (abs(junk) > 20)].mean() > 0.8
    assert read.notna().to_numpy()[~cells & matrix.notna().to_numpy()].all()


def small_count_ratios(matrix):
    rng = np.random.default_rng(0)
    return np.log2((rng.poisson(8 * 2 ** matrix.fillna(0)) + 1) / (rng.poisson(8, matrix.shape) + 1)) + 0 * matrix


HONEST = {
    "clipped": lambda matrix: matrix.clip(-3, 1),
    "one clipped line": lambda matrix: matrix.clip(-3).iloc[:, :1],
    "rounded": lambda matrix: matrix.round(1).iloc[:, :1],
    "grades": lambda matrix: matrix.round().iloc[:, :1],
    "ratios of small counts": small_count_ratios,
    "z-scores with a long tail": lambda matrix: 5 * matrix,
    "centred on each hairpin's mean": lambda matrix: matrix.sub(matrix.mean(axis=1), axis=0),
    "centred on each hairpin's median": lambda matrix: matrix.iloc[:, :4].sub(
        matrix.iloc[:, :4].median(axis=1), axis=0
    ),
}


@pytest.mark.parametrize("kind", HONEST)
def test_measurements_are_all_kept(matrix, targets, kind):
    given = HONEST[kind](matrix)
    assert np.isfinite(read_screens(given, targets=targets).batches[0].values).sum() == given.count().sum()


@pytest.mark.parametrize("lines", [1, 4, 7])
def test_a_negated_file_is_named_whether_it_is_the_smaller_or_the_larger(matrix, targets, lines):
    with pytest.raises(InputError, match=r"^negated: the sign .* drops out in good"):
        read_screens({"negated": -matrix.iloc[:, :lines], "good": matrix.iloc[:, lines:]}, targets=targets)


def test_a_negated_file_is_found_by_its_genes_where_no_hairpin_is_shared(matrix, targets):
    with pytest.raises(InputError, match=r"^negated: the sign"):
        read_screens({"good": matrix.iloc[::2], "negated": -matrix.iloc[1::2]}, targets=targets)


def test_a_negated_column_is_named(matrix, targets):
    with pytest.raises(InputError, match="the sign of 'LINE002_TISSUE' looks reversed"):
        read_screens(matrix.assign(LINE002_TISSUE=-matrix.LINE002_TISSUE), targets=targets)


def test_a_wholly_negated_input_gets_a_hint_and_failed_screens_get_none(matrix, targets):
    assert noted(read_screens({"all": -matrix}, targets=targets), "multiply them by -1")[0]["items"] == ["all"]
    rng = np.random.default_rng(0)
    for rows in (40, 300, None):
        good = matrix.iloc[:rows]
        files = {f"failed {i}": good.iloc[:, [i]].apply(rng.permutation) for i in range(4)}
        files["noise"] = good.iloc[:, :3] * 0 + rng.normal(size=(len(good), 3))
        assert not noted(read_screens({"good": good, **files}, targets=targets), "by -1")


@pytest.mark.parametrize("name", ["achilles13", "sirna_lines", "trc45k"])
def test_real_screens_pass_and_their_negation_does_not(shared, name):
    folder, kind = shared / "data" / name, "sirna" if name == "sirna_lines" else None
    files = {path.stem: pd.read_csv(path, index_col=0) for path in sorted(folder.glob("lfc_*.csv"))}
    screens = read_screens(files, targets=folder / "targets.csv", sequences=kind)
    assert not [note for words in ("by -1", "as missing", "pool") for note in noted(screens, words)]
    files["lfc_1"] *= -1
    if len(files) == 1:
        assert noted(read_screens(files, targets=folder / "targets.csv"), "by -1")
    else:
        with pytest.raises(InputError, match=r"^lfc_1: the sign"):
            read_screens(files, targets=folder / "targets.csv", sequences=kind)


@pytest.mark.parametrize(("decimals", "pooled"), [(6, 200), (1, 200), (6, 20)])
def test_copies_of_a_wells_value_are_one_pool(decimals, pooled):
    rng = np.random.default_rng(0)
    targets = pd.DataFrame({"sequence": map("".join, rng.choice(list("ACGT"), (800, 19))), "gene": np.arange(800) // 4})
    values = rng.normal(size=800).round(decimals)
    values[: 4 * pooled] = values[:pooled].repeat(4)
    screens = read_screens(pd.DataFrame({"line": values}, targets.sequence), targets=targets, sequences="sirna")
    library = screens.library
    assert (len(library.genes), len(library.hairpins)) == (200, 800 - 3 * pooled)
    assert (library.pool_sizes == 4).sum() == pooled
    first = library.hairpins.tolist().index("+".join(sorted(targets.sequence[:4])))
    assert screens.batches[0].values[0, first] == np.float32(values[0])
    assert library.genes[library.gene_incidence[[first]].indices].tolist() == ["0"]
