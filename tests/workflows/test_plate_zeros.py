from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import torchdemeter as td
from tests.assays.arrayed.made_up import called, library


def viability(plates, loss, *, controls=0.0, control_wells=8, gain_sd=0.2, replicates=2, seed=0):
    """One condition. `loss(wells, rng)` is each reagent's, and `controls` that of the negative wells, in log2."""
    rng = np.random.default_rng(seed)
    wells = library(plates).query("role == 'sample' or (role == 'neg' and r < @control_wells)")
    wells = wells.assign(loss=np.where(wells.role == "neg", controls, loss(wells, rng)))
    copies = [
        wells.assign(
            replicate=replicate,
            value=2 ** (rng.normal(12, gain_sd, plates + 1)[wells.p] - wells.loss + rng.normal(0, 0.1, len(wells))),
        )
        for replicate in range(replicates)
    ]
    truth = wells[wells.role == "sample"].set_index("reagent").loss
    return pd.concat(copies, ignore_index=True)[["plate", "well", "reagent", "role", "replicate", "value"]], truth


def hits_on(plate, share, low=1.0, high=3.0):
    """That share on one plate, row by row from the top, and 5% elsewhere."""

    def loss(wells, rng):
        active = np.where(wells.p == plate, wells.r < 8 * share, rng.random(len(wells)) < 0.05)
        return active * rng.uniform(low, high, len(wells))

    return loss


def assert_right(result, truth):
    true = set(truth.index[truth > 0])
    assert len(called(result) & true) >= 0.97 * len(true)
    assert len(called(result) - true) <= 0.15 * len(called(result))
    errors = result.hits.set_index("reagent").effect - truth
    assert errors[list(true)].abs().median() < 0.15


def zeros(result):
    return result.plate_quality.groupby("plate").zero.first().to_dict()


def findings(result):
    return {(finding.check, finding.level) for finding in result.verdict}


@pytest.mark.parametrize(("plates", "share", "high", "wells"), [(2, 0.75, 3, 8), (5, 1, 3, 1), (5, 1, 2, 8)])
def test_a_plate_of_hits_is_levelled_by_its_controls(plates, share, high, wells):
    table, truth = viability(plates, hits_on(2, share, 2 if high == 2 else 1, high), control_wells=wells)
    result = td.plates(table)
    assert_right(result, truth)
    assert [plate for plate, zero in zeros(result).items() if zero != "library"] == ["P2"]


def test_the_controls_usual_distance_from_inert_reagents_is_kept_on_a_plate_of_hits():
    table, truth = viability(5, hits_on(2, 0.75), controls=-0.4)
    assert_right(td.plates(table), truth)


def test_a_failed_control_well_moves_no_plate():
    table, truth = viability(5, hits_on(0, 0), control_wells=1)
    table.loc[(table.plate == "P2") & (table.role == "neg") & (table.replicate == 0), "value"] /= 10
    result = td.plates(table)
    assert_right(result, truth)
    assert set(zeros(result).values()) == {"library"}


@pytest.mark.parametrize(("shift", "direction"), [(-0.8, "negative"), (0.8, "positive")])
def test_where_a_plates_zero_is_undecided_a_hit_must_hold_under_both(shift, direction):
    table, _ = viability(5, lambda wells, _: 0.0 * wells.p, gain_sd=2)
    table.loc[(table.plate == "P2") & (table.role == "neg"), "value"] *= 2**-shift
    table.loc[table.reagent == "si97", "value"] *= 2**-shift  # a hit only if the library is right
    table.loc[table.reagent == "si98", "value"] *= 2 ** (-3 * shift)
    result = td.plates(table, direction=direction)
    assert (zeros(result)["P2"], called(result)) == ("undecided", {"si98"})
    assert ("plate_zeros", "caution") in findings(result)
    assert called(td.plates(table, direction=direction, zero="library")) == {"si97", "si98"}


@pytest.mark.parametrize("replicates", [1, 2])
def test_a_library_of_hits_has_its_zero_where_inert_reagents_match_the_controls(replicates):
    table, truth = viability(
        2, lambda wells, rng: (wells.r > wells.p) * rng.uniform(1, 3, len(wells)), replicates=replicates
    )
    result = td.plates(table)
    assert_right(result, truth)
    assert result.record["zero"]["source"] == "controls"


def test_without_inert_reagents_the_verdict_asks_for_the_zero():
    table, truth = viability(2, lambda wells, rng: rng.uniform(1, 3, len(wells)))
    unsure = td.plates(table)
    assert ("zero", "caution") in findings(unsure) and len(called(unsure)) < len(truth) / 2
    settled = td.plates(table, zero="controls")
    assert_right(settled, truth)
    assert ("zero", "caution") not in findings(settled)


@pytest.mark.parametrize(("controls", "normalise"), [(-0.4, None), (-0.4, "controls"), (1.5, None)])
def test_controls_that_differ_from_a_tight_bulk_are_not_the_zero(controls, normalise):
    table, truth = viability(3, hits_on(0, 0), controls=controls)
    assert_right(td.plates(table, normalise=normalise), truth)


def test_b_scores_may_be_counted_from_the_controls():
    table, _ = viability(2, hits_on(0, 0), controls=-1)
    result = td.plates(table, normalise="bscore", zero="controls")
    assert result.record["settings"]["baseline"] == "negative" and result.hits.effect.median() > 5


def test_in_a_broad_skewed_library_no_hit_has_more_cells_than_the_median_well():
    result = td.plates(Path(__file__).parents[1] / "fixtures" / "cases" / "plates-most-are-hits" / "wells.csv")
    wells = result.wells
    relative = (wells.reading / wells.groupby(["sample", "plate"]).reading.transform("median")).groupby(wells.reagent)
    assert 20 < len(called(result)) < len(result.hits) / 2
    assert relative.mean()[list(called(result))].max() < 1
