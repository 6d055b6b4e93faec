import json

import pandas as pd
import pytest

from tests.models.demeter.small_fits import correlation
from torchdemeter.cli.original import main


@pytest.fixture
def flags(tiny, tmp_path):
    (tmp_path / "files.txt").write_text(f"data_file_paths\n{tiny / 'lfc_1.csv'}\n")
    named = {"model_dir": tmp_path / "out", "data_file": tmp_path / "files.txt", "sh_targets": tiny / "targets.csv"}
    named |= {"pos_cons": tiny / "positive.csv", "neg_cons": tiny / "negative.csv"}
    return [f"--{flag}={path}" for flag, path in named.items()]


def test_the_originals_flags_give_the_originals_files(flags, tiny, tmp_path, capsys):
    assert main([*flags, "--zscore", "--edward_iters", "100"]) == 0
    notices = capsys.readouterr().err
    assert "--zscore has no effect" in notices
    assert "--edward_iters has no effect" in notices
    for path in (tiny / "original").glob("*.csv"):
        ours, theirs = pd.read_csv(tmp_path / "out" / path.name), pd.read_csv(path)
        assert (list(ours.columns), len(ours)) == (list(theirs.columns), len(theirs)), path.name
    means = [pd.read_csv(folder / "gene_means.csv", index_col=0) for folder in (tmp_path / "out", tiny / "original")]
    assert correlation(*means) > 0.98
    ours, theirs = (json.loads((at / "other_info.json").read_text()) for at in (tmp_path / "out", tiny / "original"))
    assert ours["reg_params"] == theirs["reg_params"]
    assert ours["SSMD"]["train"][-1] == pytest.approx(theirs["SSMD"]["train"][-1], rel=0.15)

    assert main(flags) == 0
    assert main([*flags, "--gene_l2_lambda", "2"]) == 2
    assert "differs in its precisions" in capsys.readouterr().err


def test_held_out_values_and_controls_are_measured(flags, tmp_path):
    more = ["--xv_frac", "0.2", "--gene_xv_frac", "0.4", "--max_CLs", "6", "--save_perf_only", "--preset", "default"]
    assert main([*flags, *more]) == 0
    assert not list((tmp_path / "out").glob("*.csv"))
    info = json.loads((tmp_path / "out/other_info.json").read_text())
    assert 0.2 < info["R2_vals"]["test"][0] < info["R2_vals"]["train"][0] < 1
    assert info["SSMD"]["test"][0] > 1


def test_the_originals_own_output_is_not_overwritten(flags, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/gene_means.csv").write_text("kept")
    assert main(flags) == 2
    assert (tmp_path / "out/gene_means.csv").read_text() == "kept"
