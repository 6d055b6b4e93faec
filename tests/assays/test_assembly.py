import json

import numpy as np
import pandas as pd
import pytest

from torchdemeter.assays.screens.reading import read_screens


def test_batches_keep_every_value_under_its_labels(batches, targets, frames):
    screens = read_screens(batches, targets=targets)
    assert (len(screens.lines), len(screens.library.hairpins)) == (8, 1645)
    assert list(frames(screens)) == ["first", "second"]
    for name, frame in frames(screens).items():
        pd.testing.assert_frame_equal(frame, batches[name].sort_index().astype(np.float32))


@pytest.mark.parametrize("seed", range(3))
def test_digest_ignores_order_names_spelling_and_container(batches, targets, tmp_path, seed):
    paths = [tmp_path / "b.csv.gz", tmp_path / "a.csv"]
    for path, frame in zip(paths, reversed(batches.values()), strict=True):
        shuffled = frame.sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed)
        shuffled.rename(index=lambda text: text.lower().replace("t", "u")).to_csv(path)
    again = read_screens(paths, targets=targets.sample(frac=1, random_state=seed))
    assert again.digest == read_screens(batches, targets=targets).digest
    assert [batch.name for batch in again.batches] == ["b", "a"]


def test_digest_changes_with_a_value_a_label_a_target_or_the_seeds(matrix, targets):
    changed = matrix.copy()
    changed.iloc[0, 0] += 1e-4
    screens = [
        read_screens(matrix, targets=targets),
        read_screens(changed, targets=targets),
        read_screens(matrix.add_suffix("x"), targets=targets),
        read_screens(matrix, targets=targets.iloc[1:]),
        read_screens(matrix, targets=targets, sequences="none"),
    ]
    assert len({each.digest for each in screens}) == len(screens)


def test_infinite_blank_constant_and_repeated_entries_are_dropped_and_noted(matrix, targets):
    dirty = pd.concat([matrix, matrix.iloc[[5]]]).assign(empty=np.nan, plasmid=0.0)
    dirty.iloc[0, 1], matrix.iloc[0, 1] = -np.inf, np.nan
    dirty.iloc[1, :8] = np.nan
    screens = read_screens(dirty, targets=targets)
    assert screens.digest == read_screens(matrix.drop(matrix.index[1]), targets=targets).digest
    assert [note["items"] for note in json.loads(json.dumps(screens.record))["notes"][:5]] == [
        [f"{matrix.index[0]} in LINE001_TISSUE"],
        [matrix.index[5]],
        ["empty"],
        ["plasmid"],
        [matrix.index[1]],
    ]


def test_reading_leaves_the_callers_frames_unchanged(matrix, targets):
    matrix = matrix.astype(np.float32)
    matrix.iloc[0, 0] = np.inf
    before = matrix.copy()
    read_screens(matrix, targets=targets)
    pd.testing.assert_frame_equal(matrix, before)


def test_lines_with_nearly_the_same_name_are_noted(matrix, targets):
    screens = read_screens(matrix.iloc[:, :4].set_axis(["A549", "a-549", "A549.1", "B"], axis=1), targets=targets)
    assert screens.record["notes"][-1]["items"] == ["A549", "A549.1", "a-549"]


def test_reagent_ids_take_their_seeds_from_the_targets(matrix, targets):
    ids = {sequence: f"sh{sequence}" for sequence in matrix.index}
    by_id = read_screens(matrix.rename(index=ids), targets=targets.assign(shRNA=targets["Barcode Sequence"].map(ids)))
    by_sequence = read_screens(matrix, targets=targets)
    assert list(by_id.library.hairpins) == sorted(ids.values())
    for field in ("seeds", "windows", "genes", "targets"):
        np.testing.assert_array_equal(getattr(by_id.library, field), getattr(by_sequence.library, field))


def test_seeds_are_the_originals_from_21_or_20_bases(matrix, targets, tiny):
    original = list(pd.read_csv(tiny / "original" / "seed_means.csv", index_col=0).index)
    assert list(read_screens(matrix, targets=targets).library.seeds) == original
    targets["Barcode Sequence"] = targets["Barcode Sequence"].str[:20]
    assert list(read_screens(matrix.set_axis(matrix.index.str[:20]), targets=targets).library.seeds) == original


def test_small_screen_takes_only_its_own_genes_from_a_large_map(matrix, targets):
    screens = read_screens(matrix.iloc[:3, :1], targets=targets)
    assert list(screens.library.genes) == ["1003", "1046", "1220"]


def test_real_batches_join_without_an_objection(shared):
    folder = shared / "data" / "achilles13"
    screens = read_screens(sorted(folder.glob("lfc_*")), targets=folder / "targets.csv")
    assert (len(screens.lines), len(screens.library.hairpins), len(screens.library.genes)) == (501, 109, 13)
