"""The quality of samples, on its way from counts to a report."""

import numpy as np
import pandas as pd

import torchdemeter as td
from tests.reporting.pages import CONTRAST, counts, held, visible_text
from torchdemeter.analysis.verdicts.samples import judge_samples, sample_table
from torchdemeter.reporting.samples import clusters


def labels(findings, check):
    return [label for finding in findings if finding.check == check for label in finding.labels]


def test_a_contrast_shows_each_samples_depth_and_names_swapped_ones(tmp_path):
    table = counts().rename(columns={"case_1": "control_1", "control_1": "case_1"})
    result = td.contrast(table, **CONTRAST, out=tmp_path)
    samples = held(tmp_path / "report.html", "samples").set_index("sample")
    assert set(labels(result.verdict, "swaps")) == set(samples.index[:2]) == {"case_1", "control_1"}
    np.testing.assert_allclose(samples["reads"], table[samples.index].sum(), rtol=1e-6)
    sides = {
        name: x > 0
        for trace in clusters(sample_table(result.record))["data"][1:]
        for name, x in zip(trace["text"], trace["x"], strict=True)
    }
    assert sides["case_1"] == sides["control_2"] != sides["control_1"] == sides["case_2"]


def test_a_fit_shows_what_lfc_found(tmp_path):
    table = counts(60).assign(case_3=lambda table: table["case_3"] // 100)
    names = [f"{side}_{n}" for side in ("control", "case") for n in (1, 2, 3)]
    sheet = pd.DataFrame({"sample": names, "cell_line": "A", "condition": ["T0"] * 3 + ["end"] * 3})
    assert labels(td.lfc(table, samples=sheet, out=tmp_path / "lfc").verdict, "depth") == ["case_3"]
    files = {"targets": tmp_path / "lfc" / "library" / "targets.csv", "out": tmp_path / "run"}
    with td.fit([tmp_path / "lfc" / "lfc.csv"], **files, sequences="none", max_epochs=1) as run:
        assert labels(run.verdict, "depth") == ["case_3"]
    assert set(held(tmp_path / "run" / "report.html", "samples")["sample"]) == set(names)
    assert "How the samples cluster" in visible_text(tmp_path / "run" / "report.html")


def test_samples_that_map_badly_or_disagree_are_named_worst_first():
    samples = {
        "sample": [*"abcde"],
        "mapped_share": [0.4, 0.9, 0.1, None, 0.8],
        "replicate_correlation": [0.8, 0.1, 0.7, 0.7, None],
    }
    found = judge_samples({"sample_quality": {"samples": samples, "swaps": {}}})
    assert (labels(found, "mapping"), labels(found, "agreement")) == (["c", "a"], ["b"])
    assert judge_samples({}) == []
