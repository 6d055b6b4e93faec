import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from torchdemeter.assays.screens.reading import read_controls, read_screens
from torchdemeter.errors import InputError
from torchdemeter.workflows.pack import pack


@pytest.fixture(scope="module")
def screens(tiny):
    return read_screens(tiny / "lfc_1.csv", targets=tiny / "targets.csv")


def test_reading_does_not_import_torch():
    code = "import sys, torchdemeter as td; td.read_screens; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_files_of_one_name_give_batches_of_different_names(tiny, tmp_path):
    pd.read_csv(tiny / "lfc_1.csv").iloc[:, :3].to_csv(tmp_path / "lfc_1.csv", index=False)
    both = read_screens([tiny / "lfc_1.csv", str(tmp_path / "lfc_1.csv")], targets=tiny / "targets.csv")
    assert [batch.name for batch in both.batches] == ["lfc_1", "lfc_1_2"]


def test_pack_replaces_other_screens_only_with_overwrite(tiny, tmp_path, screens):
    options = {"targets": tiny / "targets.csv", "out": tmp_path / "screens.h5"}
    for _ in range(2):
        assert pack(tiny / "lfc_1.csv", **options).digest == screens.digest
    with pytest.raises(InputError, match="--overwrite"):
        pack(tiny / "lfc_1.csv", sequences="none", **options)
    assert read_screens(options["out"]).digest == screens.digest
    assert pack(tiny / "lfc_1.csv", sequences="none", overwrite=True, **options).library.sequence_kind == "none"


def test_pack_never_replaces_an_input_a_folder_or_an_unrelated_file(tiny, tmp_path):
    copy = shutil.copy(tiny / "lfc_1.csv", tmp_path)
    for source, out, overwrite, message in (
        (copy, copy, True, "one of the inputs"),
        (copy, tmp_path, True, "not a file"),
        (tiny / "lfc_1.csv", copy, False, "already exists"),
    ):
        with pytest.raises(InputError, match=message):
            pack(source, targets=tiny / "targets.csv", out=out, overwrite=overwrite)
    assert (tmp_path / "lfc_1.csv").read_bytes() == (tiny / "lfc_1.csv").read_bytes()


def test_controls_are_indices_of_the_listed_genes_with_a_record(tiny, screens):
    controls, record = read_controls(tiny / "positive.csv", tiny / "negative.csv", screens)
    listed = pd.read_csv(tiny / "positive.csv", dtype=str).Gene_ID
    assert list(screens.library.genes[controls.positive]) == sorted(listed)
    assert [entry["role"] for entry in record["inputs"]] == ["positive", "negative"]


def test_controls_may_be_the_negative_list_alone(tiny, screens):
    assert read_controls(None, None, screens) == (None, {"inputs": [], "notes": []})
    both, _ = read_controls(tiny / "positive.csv", tiny / "negative.csv", screens)
    alone, _ = read_controls(None, tiny / "negative.csv", screens)
    assert (list(alone.positive), list(alone.negative)) == ([], list(both.negative))
    with pytest.raises(InputError, match="only together with --negative"):
        read_controls(tiny / "positive.csv", None, screens)


@pytest.mark.parametrize("length", [4, None])
def test_swapped_controls_are_refused(tiny, screens, length):
    positive, negative = (pd.read_csv(tiny / f"{role}.csv").iloc[:length] for role in ("positive", "negative"))
    with pytest.raises(InputError, match="look swapped"):
        read_controls(negative, positive, screens)


def test_controls_that_fail_to_separate_are_not_taken_for_swapped(tiny):
    matrix = pd.read_csv(tiny / "lfc_1.csv", index_col=0)
    matrix[:] = np.random.default_rng(0).normal(size=matrix.shape)
    noise = read_screens(matrix, targets=tiny / "targets.csv")
    for first, second in (("positive", "negative"), ("negative", "positive")):
        controls, _ = read_controls(tiny / f"{first}.csv", tiny / f"{second}.csv", noise)
        assert len(controls.positive) + len(controls.negative) == 26
