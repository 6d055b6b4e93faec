import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import torchdemeter as td
from tests.assays.made_up import write_screen
from torchdemeter.assays.counts.likeness import Likeness
from torchdemeter.assays.counts.quality import measure_sample_quality
from torchdemeter.assays.counts.table import read_counts

NAMES = ["p", *(f"{line}{i}" for line in "AB" for i in "123")]


@pytest.fixture
def counted(tmp_path, monkeypatch):
    """A3 and B3 are swapped, and a fifth of B1's reads are junk."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    levels = {line: rng.lognormal(3.5, 0.7 * (line != "p"), 120) for line in "pAB"}
    reads = {name: rng.poisson(levels[{"A3": "B", "B3": "A"}.get(name, name[0])]) for name in NAMES}
    reads["B1"][0] += -reads["B1"].sum() % 4
    rows = [f"{name},{name[0]},p,{name}{';junk' * (name == 'B1')}" for name in NAMES[1:]]
    write_screen("\n".join(["sample,cell_line,reference,fastq", "p,,,p", *rows]), reads)
    Path("junk").write_text("@r\nACGT\n+\nFFFF\n" * (reads["B1"].sum() // 4))
    return td.count("samples.csv", library="library.csv", out="counts.csv")


def assert_found(quality):
    samples = pd.DataFrame(json.loads(json.dumps(quality, allow_nan=False))["samples"]).set_index("sample")
    assert samples.mapped_share.to_dict() == dict.fromkeys(NAMES, 1) | {"B1": 0.8}
    assert samples.group.tolist()[1:] == list("AAABBB")
    assert np.ptp(samples.pc1[["A1", "A2", "B3"]]) < 0.2 * abs(samples.pc1.A1 - samples.pc1.A3)
    assert quality["swaps"]["sample"] == ["A3", "B3"]


def test_quality_reaches_screens_through_files_packs_and_data_frames(counted):
    td.lfc("counts.csv", samples="samples.csv", out="lfc")
    td.pack(["lfc/lfc.csv"], targets="lfc/library/targets.csv", out="screens.h5")
    changes = td.lfc(counted.counts, samples="samples.csv")
    for screens in (td.read_screens("screens.h5"), td.read_screens(changes.batches, targets=changes.targets)):
        assert_found(screens.record["sample_quality"])


def test_quality_is_only_of_the_screens_and_counts_that_it_was_measured_on(counted):
    counted.counts.assign(A1=counted.counts.A2).to_csv("counts.csv", index=False)
    changes = td.lfc("counts.csv", samples="samples.csv", out="lfc")
    assert changes.samples["sample"][changes.samples.mapped_share.isna()].tolist() == ["A1"]
    changes.batches[""][["B"]].to_csv("lfc/lfc.csv")
    changes.batches[""].to_csv("lfc/mine.csv")
    own, other = (td.read_screens(f"lfc/{name}.csv", targets=changes.targets).record for name in ("lfc", "mine"))
    assert own["sample_quality"]["samples"]["sample"] == ["p", "B1", "B2", "B3"]
    assert "sample_quality" not in other


def test_quality_of_a_count_table_is_measured_without_lfc(counted):
    counts = read_counts("counts.csv", dict.fromkeys(NAMES, ""))
    assert_found(measure_sample_quality(counts, {name: name[0] for name in NAMES}, "counts.csv"))


@pytest.mark.parametrize("samples", [4, 90])
def test_components_are_those_of_a_full_decomposition(samples):
    rng = np.random.default_rng(1)
    logs = rng.normal(0, [2, 1], (samples, 2)) @ rng.normal(size=(2, 300)) + rng.normal(0, 0.5, (samples, 300))
    centred = logs - np.median(logs, axis=1, keepdims=True)
    centred -= centred.mean(axis=1, keepdims=True)
    left, sizes, _ = np.linalg.svd(centred - centred.mean(axis=0), full_matrices=False)
    found = Likeness(logs).components()
    np.testing.assert_allclose(np.abs(found[:, :2]), np.abs(left * sizes)[:, :2] / np.sqrt(300), atol=1e-3)
    np.testing.assert_allclose(found[0, 2:], sizes[:2] ** 2 / (sizes**2).sum(), atol=1e-4)
