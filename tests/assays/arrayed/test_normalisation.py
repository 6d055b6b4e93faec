import numpy as np
import pandas as pd
import pytest

import torchdemeter as td
from tests.assays.arrayed.made_up import DESIGN, library, long_table, true_hits

WELLS = library()
LONG = long_table(WELLS)


def run(table, method=None):
    return td.plates(table, DESIGN, normalise=method, prior="gaussian")


@pytest.mark.parametrize("method", ["robust", "median", "regression", "controls", "bscore"])
def test_a_plates_gain_changes_nothing(method):
    brighter = LONG.assign(value=LONG.value * np.where((LONG.plate == "P2") & (LONG["sample"] == "t1"), 7, 1))
    np.testing.assert_allclose(run(brighter, method).wells.normalised, run(LONG, method).wells.normalised, atol=1e-8)


def test_regression_leaves_the_least_squares_residuals():
    reagents = LONG[LONG.role == "sample"]
    plates, logs = pd.get_dummies(reagents.plate + reagents["sample"]).to_numpy(float), np.log2(reagents.value)
    residuals = logs - plates @ np.linalg.lstsq(plates, logs, rcond=None)[0]
    np.testing.assert_allclose(run(LONG, "regression").wells.normalised[reagents.index], residuals, atol=1e-9)


def test_b_scores_have_no_column_medians_and_a_robust_sd_of_one():
    wells = run(LONG, "bscore").wells.query("role == 'sample'")
    assert wells.groupby(["sample", "plate", wells.well.str[1:]]).normalised.median().abs().max() < 1e-9
    np.testing.assert_allclose(wells.normalised.abs().groupby([wells["sample"], wells.plate]).median(), 1 / 1.4826)


def test_edge_effect_is_measured_and_taken_out_by_default():
    wells = library(2, 16, 24)
    result = run(long_table(wells, edge=-0.6))
    assert result.plate_quality.edge_effect.between(-0.6, -0.3).all()
    assert result.plate_quality.edge_effect_left.abs().max() < 0.07


def test_z_prime_and_ssmd_are_those_of_each_plates_readings():
    plate = LONG[(LONG.plate == "P2") & (LONG["sample"] == "t2")].groupby("role").value
    gap, sds = plate.mean()["pos"] - plate.mean()["neg"], plate.std()[["pos", "neg"]]
    found = run(LONG).plate_quality.set_index(["sample", "plate"]).loc["t2", "P2"]
    assert found.z_prime == pytest.approx(1 - 3 * sds.sum() / abs(gap))
    assert found.ssmd == pytest.approx(gap / np.hypot(*sds))


def test_a_plate_that_holds_only_hits_is_levelled_by_its_controls():
    sparse = LONG[(LONG.plate == "P1") | (LONG.role != "sample") | LONG.reagent.isin(true_hits(WELLS))]
    assert set(td.plates(sparse, DESIGN).hits.query("lfdr < 0.1").reagent) == true_hits(WELLS)
