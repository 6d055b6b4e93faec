import json
from pathlib import Path

import numpy as np
import pytest

import torchdemeter as td
from tests.assays.arrayed.made_up import library, long_table
from tests.reporting.pages import CONTRAST, counts, held, verdict, visible_text
from tests.results.made_up import MadeUp
from torchdemeter.cli.main import main
from torchdemeter.library.controls import Controls


def made_fit(gap=3.0, **options):
    """20 positive and 20 negative controls, whose unshrunk effects have an SD of 1 and lie `gap` apart."""
    made = MadeUp(genes={str(i): (f"G{i}", [1, 1, 1]) for i in range(60)}, **options)
    made.controls = made.controls and Controls(np.arange(20), np.arange(20, 40))
    made.matrices["unshrunk_effect"] = np.random.default_rng(0).normal(-gap * (np.arange(60) < 20), 1, (5, 60))
    made.terms["lines/signal_floored"][:] = False
    for path in "lines/screen_signal", "screens/scale", "screens/noise_variance":
        made.terms[path] = made.terms[path] * 0 + 1
    return made


def judged(made, folder):
    made.write(folder).close()
    with td.load(folder) as run:
        return verdict(run)


@pytest.mark.parametrize(("gap", "level"), [(3, "good"), (1.1, "caution"), (0, "poor")])
def test_a_fit_is_judged_by_how_far_its_controls_separate(tmp_path, gap, level):
    assert judged(made_fit(gap), tmp_path)[0] == level


def test_a_fit_without_controls_is_not_called_good(tmp_path):
    level, findings = judged(made_fit(controls=False), tmp_path)
    assert level == "unchecked" and "no control genes" in findings["unchecked"]


def test_a_shuffled_screen_is_named_though_its_posterior_borrows_from_the_others(run):
    level, findings = verdict(run)
    failed, *others = run.labels("lines")
    assert level == "caution" and [own.labels for own in run.verdict if own.check == "failed_lines"] == [(failed,)]
    assert not any(line in findings["caution"] for line in others)


def test_a_line_whose_controls_do_not_separate_is_named(tmp_path):
    made = made_fit()
    made.matrices["unshrunk_effect"][3, :20] += 3
    assert judged(made, tmp_path)[1]["caution"] == "Controls do not separate in 1 line: NA."


def test_noise_and_an_early_stop_are_cautions(tmp_path):
    made = made_fit()
    made.terms["screens/noise_variance"][1, 4] = 5
    made.record["training"]["converged"] = False
    cautions = judged(made, tmp_path)[1]["caution"]
    assert "1 screen: NCI/ADR-RES in a." in cautions and "still changing" in cautions


def test_a_zero_in_doubt_is_a_caution_until_it_is_chosen(tmp_path):
    made = made_fit()
    made.record["zero"] = {"value": 0.0, "source": "undecided", "library": 0.0, "controls": 0.6, "disagree": True}
    level, findings = judged(made, tmp_path)
    assert level == "caution" and "0.6 log2 above" in findings["caution"] and "--zero" in findings["caution"]
    made.record["zero"]["source"] = made.record["settings"]["zero"] = "controls"
    level, findings = judged(made, tmp_path)
    assert level == "good" and "measured from the controls" in findings["fact"]


def test_batches_without_a_shared_line_are_pointed_out(tmp_path):
    made = made_fit()
    for path in (path for path in made.terms if path.startswith("screens/")):
        made.terms[path][0, :2] = made.terms[path][1, 2:] = np.nan
    assert "No shared cell line links" in judged(made, tmp_path)[1]["fact"]
    assert "No shared" not in judged(made_fit(), tmp_path)[1]["fact"]


def test_a_clean_contrast_is_good_and_counts_its_hits(contrast):
    level, findings = verdict(contrast[0])
    assert (
        level == "good" and f"give {len(contrast[0].genes.query('fdr <= 0.1 and z < 0'))} depleted" in findings["fact"]
    )


@pytest.mark.parametrize(
    ("spoil", "level", "words"),
    [
        (lambda table: table.assign(case_2=table["case_2"].to_numpy()[::-1]), "caution", "replicates: case_2."),
        (lambda table: table.assign(case_3=table["case_3"] // 10), "caution", "intensity: case_3."),
        (lambda table: counts(effect=0), "caution", "more than replicates do"),
        (lambda table: counts(depth=2), "poor", "too few reads"),
    ],
)
def test_a_spoilt_contrast_says_what_is_wrong(spoil, level, words):
    found, findings = verdict(td.contrast(spoil(counts()), **CONTRAST))
    assert found == level and words in findings[level]


def test_a_contrast_without_replicates_is_not_called_good():
    assert verdict(td.contrast(counts(), case="case_1", control="control_1"))[0] == "unchecked"


def test_clean_plates_are_good(plates):
    assert verdict(plates[0])[0] == "good"


def test_a_plate_whose_controls_failed_is_named():
    table = long_table(library(6))
    table.loc[table.eval("plate == 'P4' and sample == 't2' and role == 'pos'"), "value"] *= 2
    cautions = verdict(td.plates(table, baseline="mode"))[1]["caution"]
    assert "1 of 24 plates: plate P4 of sample t2." in cautions


def test_a_dead_patch_is_named_and_does_not_hide_its_plates_controls():
    table = long_table(library(4))
    corner = table["well"].str.match("[ABC](0[789]|1)")
    table.loc[corner & table.eval("plate == 'P3' and sample == 'u1'"), "value"] /= 500
    table.loc[table.eval("plate == 'P2' and sample == 't1' and role == 'pos'"), "value"] *= 2
    found = {finding.check: finding.labels for finding in td.plates(table, baseline="mode").verdict}
    assert (found["wild_wells"], found["control_gaps"]) == (("plate P3 of sample u1",), ("plate P2 of sample t1",))


def test_plates_whose_controls_do_nothing_are_poor():
    wells = library(3)
    wells.loc[wells["role"] == "pos", "effect"] = 0
    assert verdict(td.plates(long_table(wells)))[0] == "poor"


def test_a_plate_sample_with_scrambled_wells_is_named():
    wells = library(3).assign(effect=lambda wells: wells["effect"] * (wells["role"] != "sample"))
    table = long_table(wells)
    table["value"] *= np.tile(2 ** np.random.default_rng(1).normal(0, 0.4, len(wells)), 4)
    rows = table["sample"] == "u2"
    table.loc[rows, "value"] = table[rows].groupby("plate")["value"].transform(lambda values: values.to_numpy()[::-1])
    assert "agree with no other: u2." in verdict(td.plates(table))[1]["caution"]


def test_an_odd_sample_is_not_said_to_agree():
    table = counts()
    findings = verdict(td.contrast(table.assign(case_2=table["case_2"].to_numpy()[::-1]), **CONTRAST))[1]
    assert "case_2" in findings["caution"] and "Replicates agree" not in findings["good"]


def test_every_bad_plate_is_named_and_the_worst_comes_first(tmp_path):
    wells = library(16)
    table = long_table(wells.assign(effect=wells["effect"].mask(wells["role"] == "pos", 3)))
    for rank in range(7):
        table.loc[table.eval(f"plate == 'P{rank + 2}' and sample == 't2' and role == 'pos'"), "value"] *= 4 * 2**rank
    result = td.plates(table, baseline="mode", out=tmp_path)
    [finding] = (finding for finding in result.verdict if finding.check == "control_gaps")
    assert finding.labels == tuple(f"plate P{n} of sample t2" for n in range(8, 1, -1))
    assert ", ".join(finding.labels) in visible_text(tmp_path / "report.html")
    assert held(tmp_path / "report.html", "plates")["plate"][:7].tolist() == [f"P{n}" for n in range(8, 1, -1)]


def test_a_loaded_result_has_the_verdict_that_it_had(run, contrast, plates):
    with td.load(run.path) as loaded:
        assert loaded.verdict == run.verdict != contrast[0].verdict
    assert td.load_contrast(contrast[1]).verdict == contrast[0].verdict
    assert td.load_plates(plates[1]).verdict == plates[0].verdict


@pytest.mark.parametrize(
    ("name", "load"), [("results", "load"), ("contrast", "load_contrast"), ("plates", "load_plates")]
)
def test_results_of_format_1_have_a_verdict_and_a_report(tmp_path, name, load):
    path = Path(__file__).parents[1] / "fixtures" / "formats" / f"{name}_v1.h5"
    judged = getattr(td, load)(path).verdict
    assert main(["report", str(path), "--out", str(tmp_path / "verdict.json")]) == 0
    saved = json.loads((tmp_path / "verdict.json").read_text())
    assert saved["level"] == judged.level and [own["text"] for own in saved["findings"]] == [own.text for own in judged]
    text = visible_text(td.report(path, out=tmp_path))
    assert judged.headline in text and judged.about("hits") in text


def test_the_command_prints_the_headline_and_what_to_do(tmp_path, capsys):
    long_table(library()).query("role == 'sample'").to_csv(tmp_path / "wells.csv", index=False)
    assert main(["plates", str(tmp_path / "wells.csv"), "--out", str(tmp_path / "out")]) == 0
    printed = capsys.readouterr().out
    assert f"Verdict: {td.load_plates(tmp_path / 'out').verdict.headline}" in printed and "--positive" in printed
    for_the_reader = visible_text(tmp_path / "out" / "report.html").split("For whoever runs the analysis")[0]
    assert "control wells" in for_the_reader and "--" not in for_the_reader
