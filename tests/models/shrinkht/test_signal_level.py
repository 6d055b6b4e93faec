from pathlib import Path

import numpy as np
import pytest

import torchdemeter as td
from tests.assays.arrayed.made_up import DESIGN, called, library, long_table
from torchdemeter.models.shrinkht.failed_wells import failed_wells
from torchdemeter.models.shrinkht.linear_terms import LinearTerms
from torchdemeter.models.shrinkht.signal_level import box_cox, evened, learn_power

CASES = Path(__file__).parents[2] / "fixtures" / "cases"
ONE, TWO = LinearTerms.of(np.zeros(4, bool), {}), LinearTerms.of(np.array([False, True] * 2), {})


@pytest.mark.parametrize("power", [0, 0.5, 1])
def test_the_power_of_the_noise_is_recovered(power):
    rng = np.random.default_rng(0)
    levels = -rng.uniform(0, 3, (2000, 1))
    logs = levels + 0.02 * 2 ** (-power * levels) * rng.standard_normal((2000, 2))
    assert learn_power([logs]) == pytest.approx(power, abs=0.06)


@pytest.mark.parametrize("terms", [ONE, TWO])
@pytest.mark.parametrize("power", [0.2, 1.0])
def test_effects_stay_in_log2_and_lie_as_far_from_none_as_on_the_even_scale(terms, power):
    logs = np.random.default_rng(1).normal(-1, 2, (50, 2))
    values = np.tile(logs if terms.has_intercept else logs[:, [0, 0]], 2)
    found = evened(values, terms, np.zeros(4), power)
    effects = terms.differences(found.values)
    np.testing.assert_allclose(effects, terms.differences(values), atol=1e-6)
    np.testing.assert_allclose(effects / found.scale, terms.differences(box_cox(values, power)), atol=1e-6)
    np.testing.assert_allclose(found.unbent(effects, effects), effects, atol=1e-6)


def test_a_nearly_dead_well_is_the_surest_hit():
    top = td.plates(CASES / "plates-near-total-kill" / "wells.csv").hits.iloc[0]
    assert (top.reagent, top.effect) == ("si40", pytest.approx(5.8, abs=0.3))
    assert top.lower > 3 and top.call


def test_a_count_of_zero_is_a_measurement():
    result = td.plates(CASES / "plates-zero-cells" / "wells.csv")
    assert called(result) == {"siC05", "siE07"}
    assert result.hits.effect[:2].min() > 6


def test_a_treatment_that_leaves_almost_no_cells_is_a_sure_sensitiser():
    table = long_table(library())
    table.loc[(table.reagent == "si1") & (table.treatment == "treated"), "value"] = [0, 40]
    hit = td.plates(table, DESIGN, baseline="negative").hits.set_index("reagent").loc["si1"]
    assert hit.lfdr < 0.001 and hit.lower > 3


def test_a_plate_without_any_signal_is_left_out():
    table = long_table(library())
    result = td.plates(table.assign(value=table.value * ((table.plate != "P2") | (table["sample"] != "t1"))), DESIGN)
    assert result.hits.groupby("plate").n_values.max().to_dict() == {"P1": 4, "P2": 3}


def test_one_well_is_blamed_where_replicates_disagree():
    values = np.random.default_rng(2).normal(0, 0.1, (200, 2))
    values[:4] = [[-9, 0.1], [-2, -4], [1.5, -1.5], [-5, -5.1]]
    failed, unexplained = failed_wells(values, LinearTerms.of(np.zeros(2, bool), {}), np.zeros(2), 0.0)
    assert np.argwhere(failed).tolist() == [[0, 0], [1, 1]]
    assert np.flatnonzero(unexplained).tolist() == [2]


def test_of_three_replicates_the_odd_one_has_failed_even_if_it_is_the_weakest():
    values = np.random.default_rng(3).normal(0, 0.1, (200, 3))
    values[0] = [-3, 0, -3]
    failed, _ = failed_wells(values, LinearTerms.of(np.zeros(3, bool), {}), np.zeros(3), 0.0)
    assert np.argwhere(failed).tolist() == [[0, 1]]
