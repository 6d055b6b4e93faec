import numpy as np
import pandas as pd
import pytest

import torchdemeter as td
from torchdemeter.assays.arrayed.simulation import simulate_matrix

N = 960


def calls(effects, rng, replicates=3, missing=0.0, **options):
    matrix, design = simulate_matrix(effects, rng, replicates=replicates)
    matrix = matrix.mask(rng.random(matrix.shape) < missing)
    return td.plates(matrix, design, **options).hits.set_index("reagent").loc[matrix.index]


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_priors_of_the_papers_simulation_are_recovered(preset):
    rng = np.random.default_rng(0)
    data = simulate_matrix(rng.gamma(1, 0.5, 4000) - 1, rng, noise_sd=rng.gamma(12, 1, 4000) ** -0.5, assay_sd=0.2)
    priors = td.plates(*data, preset=preset).record["priors"]
    assert priors["nuisance_sd"]["assay"] == pytest.approx(0.2, rel=0.1)
    assert priors["noise"]["shape"] / priors["noise"]["rate"] == pytest.approx(12, rel=0.1)
    assert (priors["effect"]["mean"], priors["effect"]["sd"]) == pytest.approx((-0.5, 0.5), abs=0.04)


def test_presets_prior_is_log_concave_and_follows_the_skew():
    rng = np.random.default_rng(1)
    prior = td.plates(*simulate_matrix(rng.gamma(1, 0.5, N) - 1, rng), preset="paper").record["priors"]["effect"]
    weights = np.array(prior["weights"])
    assert np.diff(np.log(weights[weights > 0]), 2).max() < 1e-9
    assert prior["mode"] < prior["mean"] - 0.2


@pytest.mark.parametrize(("inactive", "replicates", "missing"), [(0, 3, 0), (-0.4, 3, 0), (0, 2, 0), (0, 3, 0.15)])
def test_calls_keep_their_false_discovery_rate_and_intervals_cover(inactive, replicates, missing):
    rng = np.random.default_rng(2)
    effects = inactive + rng.gamma(0.5, 0.75, 5000) * (rng.random(5000) < 0.2)
    hits = calls(effects, rng, replicates, missing)
    assert (hits.bfdr <= 0.1).sum() > 150
    assert (effects[hits.bfdr <= 0.1] <= 0).mean() <= 0.15
    assert ((hits.lower <= effects) & (effects <= hits.upper)).mean() > 0.9


@pytest.mark.parametrize("direction", ["positive", "negative"])
@pytest.mark.parametrize("kind", ["zero", "below", "up to zero", "some match"])
def test_nothing_is_called_when_nothing_beats_the_control(kind, direction):
    rng = np.random.default_rng(3)
    short = {
        "zero": 0,
        "below": 0.4,
        "up to zero": np.abs(rng.normal(0, 0.3, N)),
        "some match": 0.8 * (rng.random(N) < 0.9),
    }
    effects = np.zeros(N) + short[kind] * (-1 if direction == "positive" else 1)
    assert (calls(effects, rng, direction=direction).bfdr <= 0.1).sum() <= 1


@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_results_do_not_depend_on_the_unit(scale):
    rng = np.random.default_rng(4)
    matrix, design = simulate_matrix(rng.gamma(0.5, 0.75, 300) - 0.3, rng)
    plain, scaled = (td.plates(matrix * by, design).hits.set_index("reagent").sort_index() for by in (1, scale))
    np.testing.assert_allclose(scaled.effect / scale, plain.effect, atol=0.02)
    np.testing.assert_allclose(scaled.lfdr, plain.lfdr, atol=0.02)


def test_swapping_the_conditions_and_the_direction_mirrors_the_results():
    rng = np.random.default_rng(5)
    data = simulate_matrix(rng.gamma(0.5, 0.75, 300) - 0.3, rng)
    runs = td.plates(*data), td.plates(*data, untreated="treated", direction="negative")
    plain, mirrored = (run.hits.set_index("reagent").sort_index() for run in runs)
    np.testing.assert_allclose(-mirrored.effect, plain.effect, atol=0.01)
    np.testing.assert_allclose(mirrored.lfdr, plain.lfdr, atol=0.01)


def test_a_further_nuisance_factor_gets_its_own_sd():
    rng = np.random.default_rng(6)
    matrix, design = simulate_matrix(rng.normal(0, 0.3, 2000), rng, replicates=4)
    design["Operator"] = list("aaabbbab")
    matrix += np.outer(rng.normal(0, 0.4, 2000), design.Operator == "b")
    sds = td.plates(matrix, design, nuisance="Operator").record["priors"]["nuisance_sd"]
    assert sds == pytest.approx({"assay": 0.1, "Operator": 0.4}, abs=0.03)


def test_very_precise_values_keep_their_effects():
    rng = np.random.default_rng(7)
    effects = rng.normal(0, 1, 300)
    matrix, design = simulate_matrix(effects, rng, noise_sd=np.full(300, 1e-3))
    for preset in "default", "paper":
        hits = td.plates(matrix, design, preset=preset).hits.set_index("reagent").loc[matrix.index]
        np.testing.assert_allclose(hits.effect, effects, atol=0.01)


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("flaw", ["one wild value", "rows at the reader's floor"])
def test_flawed_rows_are_no_hits_and_leave_the_others_alone(preset, flaw):
    rng = np.random.default_rng(8)
    matrix, design = simulate_matrix(rng.gamma(0.5, 0.75, 600) * (rng.random(600) < 0.2) - 0.2, rng)
    rows = [[0, -200, 0, 0, 0, 0]] if flaw == "one wild value" else [[-3.0] * 6] * 60
    flawed = pd.concat([matrix, pd.DataFrame(rows, columns=matrix.columns).rename(index="flawed{}".format)])
    clean, found = (td.plates(table, design, preset=preset).hits.set_index("reagent") for table in (matrix, flawed))
    assert (found.effect - clean.effect).abs().median() < 0.01
    assert found.lfdr["flawed0"] > 0.5


def test_a_lone_huge_effect_is_found_by_default_and_the_preset_says_that_it_missed_it():
    rng = np.random.default_rng(9)
    data = simulate_matrix(np.append(20, rng.normal(-0.4, 0.2, 500)), rng)
    assert td.plates(*data).hits.iloc[0][["reagent", "effect"]].tolist() == ["siRNA1", pytest.approx(20, abs=1)]
    assert ["siRNA1"] in [note["items"] for note in td.plates(*data, preset="paper").record["notes"]]


def test_rounding_does_not_move_the_presets_optimum():
    rng = np.random.default_rng(8)
    matrix, design = simulate_matrix(rng.gamma(0.5, 0.75, 600) * (rng.random(600) < 0.2) - 0.2, rng)
    matrix.loc["wild"] = [0, -200, 0, 0, 0, 0]
    runs = [td.plates(matrix * (1 + nudge), design, preset="paper") for nudge in (0, 1e-7, -1e-7)]
    assert np.ptp([run.record["log_likelihood"] for run in runs]) < 0.02
