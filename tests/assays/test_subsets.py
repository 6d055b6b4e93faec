import numpy as np
import pytest

from torchdemeter.assays.screens.reading import read_screens
from torchdemeter.assays.screens.subsets import hold_out, subset
from torchdemeter.errors import InputError
from torchdemeter.workflows.pack import pack


def test_subset_equals_reading_only_that_part(batches, targets, tmp_path):
    screens = pack(batches, targets=targets, out=tmp_path / "screens.h5")
    lines, genes = screens.lines[[0, 4, 7]], screens.library.genes[::7]
    hairpins = targets["Barcode Sequence"][targets["Gene ID"].isin(genes)]
    parts = [frame.loc[frame.index.isin(hairpins), frame.columns.isin(lines)] for frame in batches.values()]
    assert subset(screens, lines=lines, genes=genes).digest == read_screens(parts, targets=targets).digest
    assert subset(screens).digest == screens.digest


def test_subset_drops_a_batch_that_it_empties_and_refuses_unknown_labels(batches, targets):
    screens = read_screens(batches, targets=targets, sequences="none")
    assert [batch.name for batch in subset(screens, lines=["LINE007_TISSUE"]).batches] == ["second"]
    with pytest.raises(InputError, match="lack the genes 'KRAS'"):
        subset(screens, genes=["KRAS"])
    with pytest.raises(InputError, match="no values"):
        subset(screens, lines=[])


def test_hold_out_blanks_its_share_and_repeats_for_a_seed(matrix, targets):
    screens = read_screens(matrix, targets=targets)
    kept, test = hold_out(screens, 0.2, seed=1)
    before, after = screens.batches[0].values, kept.batches[0].values
    held = np.isnan(after) & ~np.isnan(before)
    assert held.sum() / np.isfinite(before).sum() == pytest.approx(0.2, abs=0.015)
    assert kept.record["notes"][-1]["count"] == held.sum()
    np.testing.assert_array_equal(after[~held], before[~held])
    assert kept.digest == hold_out(screens, 0.2, seed=1)[0].digest != hold_out(screens, 0.2, seed=2)[0].digest
    assert test.fold_changes("batch_1").equals(screens.fold_changes("batch_1").where(held))
    assert repr(test) == "<Screens: lines 8, batches 1, hairpins 1,645, genes 300, seeds 2,826; sequences trc>"


def test_hold_out_leaves_every_hairpin_and_line_a_value(batches, targets):
    screens = read_screens(batches, targets=targets)
    for batch in hold_out(screens, 0.999)[0].batches:
        assert np.isfinite(batch.values).any(axis=0).all() and np.isfinite(batch.values).any(axis=1).all()
    with pytest.raises(InputError, match="under 1"):
        hold_out(screens, 1)
    with pytest.raises(InputError, match="seed is -1"):
        hold_out(screens, 0.1, seed=-1)
