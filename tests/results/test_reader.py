import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

from tests.results.made_up import GENES, LINES, MadeUp
from torchdemeter.errors import InputError
from torchdemeter.results.datasets import RESULTS
from torchdemeter.results.reader import Results

VERSION_1 = Path(__file__).parents[1] / "fixtures" / "formats" / "results_v1.h5"


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return MadeUp().write(tmp_path_factory.mktemp("run"))


def test_matrices_are_cell_lines_by_all_genes(results):
    for name in ("gene_effect", "gene_effect_sd", "dependency_probability", "unshrunk_effect", "unshrunk_se"):
        frame = getattr(results, name)
        assert (frame.index.tolist(), frame.columns.tolist()) == (LINES, list(GENES))
        assert frame.isna().to_numpy().nonzero() == ([0], [1])
    assert results.seed_effect_sd.columns.tolist() == ["AAAAAAA", "ACGTACG", "TTTTTTT"]


def test_tables_label_the_terms(results):
    terms = MadeUp().terms
    kras = results.genes.loc["3845"]
    assert kras[["symbol", "n_hairpins", "positive_control", "negative_control"]].tolist() == ["KRAS", 4, True, False]
    assert kras["mean_effect"] == terms["genes/mean_effect"][2]
    assert results.lines.query("signal_floored").index.tolist() == ["A549_LUNG"]
    assert results.hairpins.loc["hp000002", ["seed_2_8", "seed_1_7"]].tolist() == ["TTTTTTT", "AAAAAAA"]
    assert results.hairpins["n_genes"].tolist() == [1] * 21 + [0]
    assert results.seeds["n_hairpins"].tolist() == [15, 14, 7]
    assert results.targets.query("gene == '50'")["hairpin"].tolist() == ["hp000010", "hp000011"]


def test_batches_list_only_their_own_lines_and_hairpins(results):
    assert results.screens.index.tolist() == [("b", line) for line in LINES[1:]] + [("a", line) for line in LINES]
    assert results.screens.loc[("a", "NA"), "scale"] == MadeUp().terms["screens/scale"][1, 3]
    assert results.hairpin_offsets.groupby("batch").size().to_dict() == {"a": 21, "b": 22}


@pytest.mark.parametrize(
    ("name", "gene"),
    [
        ("3845", "3845"),
        (3845, "3845"),
        ("KRAS", "3845"),
        ("kras", "3845"),
        ("KRAS (3845)", "3845"),
        ("HBA2", "1&2"),
        ("1", "1&2"),
    ],
)
def test_a_gene_is_found_by_any_of_its_names(results, name, gene):
    found = results.gene(name)
    assert found.columns.name == gene
    for matrix in ("gene_effect", "gene_effect_sd", "dependency_probability", "dependency_fdr", "unshrunk_se"):
        pd.testing.assert_series_equal(found[matrix], getattr(results, matrix)[gene], check_names=False)


def test_unknown_and_ambiguous_names_get_suggestions(results):
    with pytest.raises(InputError, match=r"no gene 'KRASS'. Did you mean KRAS\?"):
        results.gene("KRASS")
    with pytest.raises(InputError, match=r"TWIN \(50\), TWIN \(51\)"):
        results.gene("TWIN")
    with pytest.raises(InputError, match="Did you mean A549_LUNG"):
        results.line("a549")
    with pytest.raises(InputError, match="no matrix 'first_stage_gene_effect'"):
        results.unscaled("first_stage_gene_effect")


def test_top_ranks_the_unfiltered_genes_that_have_a_value(tmp_path):
    made = MadeUp()
    made.matrices["gene_effect"][:] = [-1, -3, -2, -9, -9, -9, 0]
    made.matrices["gene_effect"][0] = [-1, np.nan, 0.5, -9, -9, -9, 0]
    made.matrices["gene_effect_sd"][:] = 1
    results = made.write(tmp_path)
    assert results.top(3)["symbol"].tolist() == ["CDK2", "KRAS", "HBA1&HBA2"]
    assert results.top(9, line=LINES[0])["symbol"].tolist() == ["HBA1&HBA2", "LUC", "KRAS"]


@pytest.mark.parametrize("rows", [[4, 1, 4], []])
def test_named_lines_come_in_fold_change_units_in_the_order_asked(results, rows):
    names = [LINES[row] for row in rows]
    for matrix, values in MadeUp().matrices.items():
        found = results.unscaled(matrix, names)
        assert found.index.tolist() == names
        np.testing.assert_allclose(found, values[rows], atol=1e-6)


def test_results_say_which_units_they_are_in(results, tmp_path):
    made = MadeUp(controls=False, seeds=False)
    plain = made.write(tmp_path)
    assert "control scale" in repr(results)
    assert "fold-change units" in plain.units
    np.testing.assert_array_equal(plain.gene_effect, made.matrices["gene_effect"])
    assert plain.seed_effect.shape == (5, 0)
    assert plain.unscaled("seed_effect", ["NA"]).shape == (1, 0)


def test_a_run_replaced_on_disk_does_not_mix_with_the_open_one(tmp_path):
    old = MadeUp().write(tmp_path)
    new = MadeUp(lines=["X", "Y"]).write(tmp_path)
    assert (old.gene_effect.index.tolist(), new.gene_effect.index.tolist()) == (LINES, ["X", "Y"])


def test_a_closed_run_says_so(results):
    with Results(results.path) as closed:
        pass
    assert "closed" in repr(closed)
    with pytest.raises(InputError, match="has been closed"):
        closed.gene("KRAS")


def test_missing_and_unfinished_runs_are_told_apart(tmp_path):
    with pytest.raises(InputError, match="no such file or folder"):
        Results(tmp_path / "absent")
    with pytest.raises(InputError, match="this folder has no results"):
        Results(tmp_path)
    (tmp_path / "checkpoint.h5").touch()
    for run in (tmp_path, tmp_path / "results.h5"):
        with pytest.raises(InputError, match="unfinished run"):
            Results(run)


@pytest.mark.parametrize(
    ("found", "replacement"),
    [(MadeUp().matrices["seed_effect"].tobytes(), b"\0" * 60), (b"KRAS", b"NRAS"), (b'"epochs": 2', b'"epochs": 3')],
    ids=["number", "label", "record"],
)
def test_changed_bytes_are_reported_as_damage(results, tmp_path, found, replacement):
    (tmp_path / "results.h5").write_bytes(results.path.read_bytes().replace(found, replacement))
    with pytest.raises(InputError, match="damaged"), Results(tmp_path) as damaged:
        _ = damaged.seed_effect, damaged.genes, damaged.record


def test_truncated_and_newer_files_are_refused(results, tmp_path):
    path = tmp_path / "results.h5"
    path.write_bytes(results.path.read_bytes()[:-100])
    with pytest.raises(InputError, match="damaged"):
        Results(path)
    path.write_bytes(results.path.read_bytes())
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = RESULTS.version + 1
    with pytest.raises(InputError, match="Upgrade"):
        Results(path)


def test_reading_and_exporting_import_neither_torch_nor_scipy(results, tmp_path):
    script = f"""
import sys, torchdemeter
from torchdemeter.results.reader import Results
Results({str(results.path)!r}).gene("KRAS")
torchdemeter.export({str(results.path)!r}, format="depmap", out={str(tmp_path)!r})
print(sorted({{"torch", "scipy"}} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_a_version_1_file_opens_whole():
    results = Results(VERSION_1)
    stored = {dataset.path: results.array(dataset.path) for dataset in RESULTS.datasets if results.has(dataset.path)}
    assert len(stored) == 55
    assert results.gene("KRAS").loc["A549_LUNG", "gene_effect"] == pytest.approx(-1.537348)
    assert results.record["settings"]["preset"] == "paper"
    tables = results.genes, results.seeds, results.hairpins, results.lines, results.screens, results.hairpin_offsets
    assert [len(table) for table in tables] == [7, 3, 22, 5, 9, 43]
