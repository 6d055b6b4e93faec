from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import torchdemeter as td
from tests.assays.arrayed.made_up import DESIGN, HIT_EFFECT, POSITIVE_EFFECT, called, library, long_table, true_hits
from torchdemeter.assays.arrayed.simulation import simulate_wells
from torchdemeter.cli.main import main

WELLS = library(4)
LONG, HITS = long_table(WELLS), true_hits(WELLS)
PUBLISHED = ["siRNA608", "siRNA749", "siRNA176"]


def assert_found(result, effect):
    hits = result.hits.set_index("reagent")
    assert set(hits.index[: len(HITS)]) == HITS
    assert called(result) >= HITS and len(called(result)) <= 1.25 * len(HITS)
    assert hits.effect[list(HITS)].mean() == pytest.approx(effect, abs=0.1)


@pytest.mark.parametrize(
    ("baseline", "effect"),
    [(None, HIT_EFFECT - POSITIVE_EFFECT), ("negative", HIT_EFFECT), ("mode", HIT_EFFECT), ("mean", 0.95 * HIT_EFFECT)],
)
def test_effects_are_counted_from_the_baseline(baseline, effect):
    assert_found(td.plates(LONG, DESIGN, baseline=baseline), effect)


def test_screen_without_controls_is_compared_with_its_inactive_reagents():
    result = td.plates(LONG[LONG.role == "sample"], DESIGN)
    assert_found(result, HIT_EFFECT)
    assert "relative to an inactive reagent" in repr(result)


def test_with_one_condition_a_positive_effect_is_a_lower_signal():
    result = td.plates(LONG, DESIGN[DESIGN.treatment == "treated"])
    assert_found(result, HIT_EFFECT)
    assert "lowers the signal" in result.hits.call[0]
    assert result.controls.query("role == 'positive'").percentile.min() > 90


def test_without_replicates_the_controls_give_the_noise():
    result = td.plates(LONG, DESIGN[:2], baseline="negative")
    assert_found(result, HIT_EFFECT)
    noise = result.record["priors"]["noise"]
    assert np.sqrt(noise["rate"] / noise["shape"]) == pytest.approx(0.1, rel=0.3)


def test_wells_of_one_reagent_serve_as_replicates_if_there_are_no_others():
    one_sample = LONG.assign(plate=LONG.plate + LONG.assay.astype(str))[LONG.role == "sample"].drop(
        columns=["sample", "assay"]
    )
    result = td.plates(one_sample)
    assert_found(result, HIT_EFFECT)
    assert (result.hits.n_values == 4).all()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("direction", ["positive", "negative"])
def test_error_of_a_few_control_wells_makes_no_hits(seed, direction):
    wells = WELLS[(WELLS.role == "sample") | ((WELLS.role == "neg") & (WELLS.r == 3))].assign(effect=0)
    assert not called(td.plates(long_table(wells, seed), DESIGN, direction=direction))


def test_threshold_asks_for_a_larger_effect():
    assert not called(td.plates(LONG, DESIGN, threshold=1.5))


def test_reagent_that_lacks_a_condition_is_listed_last_without_a_result():
    hits = td.plates(LONG[(LONG.reagent != "si5") | (LONG.treatment == "treated")], DESIGN).hits
    assert hits.reagent.iloc[-1] == "si5"
    assert hits[["effect", "lfdr", "bfdr"]].isna().sum().tolist() == [1, 1, 1]


def test_command_writes_what_the_function_returns(tmp_path, capsys):
    LONG.replace("si5", "=si5").to_csv(tmp_path / "long.csv", index=False)
    words = ["plates", str(tmp_path / "long.csv"), "--nuisance-sd", "assay=0.05", "--out", str(tmp_path / "out")]
    assert main(words) == 0
    assert "A positive effect means that the reagent sensitises" in capsys.readouterr().out
    expected, loaded = td.plates(tmp_path / "long.csv", nuisance_sd=0.05), td.load_plates(tmp_path / "out")
    for name in "hits", "controls", "plate_quality", "wells":
        pd.testing.assert_frame_equal(getattr(loaded, name), getattr(expected, name))
    assert (tmp_path / "out" / "summary.txt").read_text().startswith(repr(expected))
    written = pd.read_csv(tmp_path / "out" / "hits.csv")
    assert "'=si5" in set(written.reagent)
    np.testing.assert_allclose(written.bfdr, [written.lfdr[written.lfdr <= one].mean() for one in written.lfdr])
    assert main(words) == 2
    assert "--overwrite" in capsys.readouterr().err
    assert main([*words, "--overwrite"]) == 0


def test_results_of_a_matrix_are_saved_without_plates(tmp_path):
    matrix = np.log2(LONG[LONG.role == "sample"].pivot(index="reagent", columns="sample", values="value"))
    td.plates(matrix, DESIGN, out=tmp_path)
    assert td.load_plates(tmp_path / "hits.h5").plate_quality.empty
    assert "z_prime" in pd.read_csv(tmp_path / "plate_quality.csv")


def test_version_1_of_the_stored_format_still_loads():
    result = td.load_plates(Path(__file__).parents[1] / "fixtures" / "formats" / "plates_v1.h5")
    assert result.hits.reagent[0] in {"si5", "si25"}
    assert result.record["settings"]["baseline"] == "positive"
    assert result.genes.empty and result.hits.on_target.isna().all() and result.verdict.findings


@pytest.fixture
def cisplatin(shared):
    return [shared / "data" / "shrinkht" / name for name in ("HTRNAi.csv", "design.csv")]


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_published_priors_give_the_exact_rates(cisplatin, preset):
    priors = {"effect_prior": (-0.4220818, 15.22325**-0.5), "noise_prior": (14.80563, 0.9963235)}
    hits = td.plates(*cisplatin, preset=preset, nuisance_sd=88.85478**-0.5, **priors).hits.set_index("reagent")
    np.testing.assert_allclose(hits.bfdr[PUBLISHED], [0.053, 0.081, 0.125], atol=0.001)


def test_learned_gaussian_priors_reach_the_optimum(cisplatin):
    assert td.plates(*cisplatin, preset="paper", prior="gaussian").record["log_likelihood"] >= -5414.3


def test_preset_ranks_the_papers_hits_in_the_top_ten(cisplatin):
    assert set(PUBLISHED) <= set(td.plates(*cisplatin, preset="paper").hits.reagent[:10])


def test_positive_controls_of_a_real_viability_screen_are_lethal(shared):
    result = td.plates(shared / "data" / "kcviab")
    assert result.controls.query("role == 'positive'").percentile.median() > 99
    assert result.wells.flagged.sum() == 48
    sure = result.controls.role[result.controls.lfdr < 0.1].value_counts()
    assert sure["positive"] >= 52 and "negative" not in sure
    assert "HFA11016" in called(result)  # on a plate of mostly lethal reagents


def test_real_plates_without_controls_give_hits_that_both_replicates_show(shared):
    design = pd.DataFrame({"sample": ["KO A", "WT A", "KO B", "WT B"], "treatment": ["KO", "WT"] * 2, "rep": [*"AABB"]})
    result = td.plates(shared / "data" / "p53_plates" / "plates.csv", design, direction="negative")
    values = result.wells.pivot_table(index="reagent", columns="sample", values="normalised").loc[list(called(result))]
    assert len(values) > 100
    assert ((values["WT A"] < values["KO A"]) & (values["WT B"] < values["KO B"])).all()


def test_a_spike_that_fits_just_short_of_the_negative_control_makes_no_false_hits():
    rng = np.random.default_rng([1007, 3])
    effects = rng.gamma(0.5, 0.75, 960) * (rng.random(960) < 0.2)
    result = td.plates(simulate_wells(effects, rng, replicates=2), baseline="negative")
    truths = effects[[int(name.removeprefix("siRNA")) - 1 for name in called(result)]]
    assert len(truths) > 30 and (truths == 0).mean() < 0.25
