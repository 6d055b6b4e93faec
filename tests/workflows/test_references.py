"""New screens scored against a finished run."""

import numpy as np
import pytest

import torchdemeter as td
from tests.models.demeter.small_fits import error
from tests.workflows.fit_jobs import files


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    """The truth, a reference on all lines but one and on most hairpins, and that line's fold changes."""
    truth = td.simulate("demo", genes=600, lines=21, seed=4)
    values = truth.fold_changes["lfc_1"]
    earlier = values.iloc[len(values) // 10 :, 1:]
    controls = {"positive": truth.positive, "negative": truth.negative}
    reference = td.fit(earlier, targets=truth.targets, **controls, out=tmp_path_factory.mktemp("reference"))
    return truth, reference, values.iloc[:, :1]


def test_a_new_line_gains_from_it_and_leaves_it_unchanged(parts):
    truth, reference, new = parts
    before = files(reference.path.parent)
    scored = td.fit(new, targets=truth.targets, reference=reference.path.parent)
    means = reference.gene_effect.mean().to_frame(new.columns[0]).T
    assert error(scored.gene_effect, truth) < 0.75 * error(td.fit(new, targets=truth.targets).gene_effect, truth)
    assert error(scored.gene_effect, truth) < error(means, truth)
    assert scored.scale == reference.scale
    assert scored.gene_effect[truth.positive].median(axis=None) == pytest.approx(-1, abs=0.2)
    known = reference.hairpins["gene_efficacy"]
    np.testing.assert_array_equal(scored.hairpins["gene_efficacy"][known.index], known)
    assert files(reference.path.parent) == before


def test_a_follow_up_of_hits_alone_keeps_its_zero(parts):
    truth, reference, _ = parts
    again = td.simulate(reference, lines=6, seed=1).fold_changes["lfc_1"]
    hairpins = reference.targets.loc[reference.targets["gene"].isin(truth.positive), "hairpin"].unique()
    hits = again.loc[hairpins]
    scored = td.fit(hits - hits.mean(), targets=truth.targets, reference=reference)
    assert scored.gene_effect[truth.positive].median(axis=None) == pytest.approx(-1, abs=0.2)


def test_many_lines_against_one_keep_the_controls_near_minus_one():
    truth = td.simulate("demo", seed=4)
    values, controls = truth.fold_changes["lfc_1"], {"positive": truth.positive, "negative": truth.negative}
    reference = td.fit(values.iloc[:, :1], targets=truth.targets, **controls)
    scored = td.fit(values.iloc[:, 6:], targets=truth.targets, reference=reference)
    assert scored.gene_effect[truth.positive].median(axis=None) == pytest.approx(-1, abs=0.25)


def test_it_is_never_the_output_nor_used_with_fixed_priors(parts):
    truth, reference, new = parts
    with pytest.raises(td.InputError, match="never changed"):
        td.fit(new, targets=truth.targets, reference=reference, out=reference.path.parent, overwrite=True)
    with pytest.raises(td.InputError, match="learned priors"):
        td.fit(new, targets=truth.targets, reference=reference, preset="paper")
