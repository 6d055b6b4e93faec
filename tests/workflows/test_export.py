import json
import resource
import sys

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest

import torchdemeter as td
from tests.results.made_up import GENES, LINES, MadeUp
from torchdemeter.results import reader

FORMATS = ["demeter2", "depmap", "h5ad"]


def table(path):
    return pd.read_csv(path, keep_default_na=False, na_values=[""], converters={0: str})


def matrix(path):
    frame = table(path)
    return frame.set_index(frame.columns[0])


def exported(made, folder, format):
    made.write(folder / "run").close()
    td.export(folder / "run", format=format, out=folder / "out")
    return folder / "out"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_demeter2_export_has_the_files_and_columns_of_the_original(tiny, tmp_path):
    lines = table(tiny / "original" / "CL_data.csv")["CCLE_ID"]
    out = exported(MadeUp(lines=lines, paper=True), tmp_path, "demeter2")
    assert set(contents(out)) == set(contents(tiny / "original")) - {"logfile"}
    for original in (tiny / "original").glob("*.csv"):
        assert table(out / original.name).columns.tolist() == table(original).columns.tolist()
    ours, theirs = (json.loads((folder / "other_info.json").read_text()) for folder in (out, tiny / "original"))
    assert set(ours) == {*theirs, "torchdemeter"}
    assert ours["reg_params"] == theirs["reg_params"]
    assert ours["R2_vals"] == {"train": [0.9], "test": [0.5], "train_ms": [], "test_ms": []}
    assert (ours["SSMD"], ours["loss_evals"]) == ({"train": [2.0], "test": []}, [5.0, 4.0])


@pytest.mark.parametrize("paper", [True, False])
def test_demeter2_matrices_are_unfiltered_fold_changes_with_blanks(tmp_path, paper):
    made = MadeUp(paper=paper)
    out = exported(made, tmp_path, "demeter2")
    for kind in ("gene", "seed"):
        first = f"first_stage_{kind}_effect" if paper else f"{kind}_effect"
        for part, name in {"means": f"{kind}_effect", "SDs": f"{kind}_effect_sd", "data": first}.items():
            np.testing.assert_allclose(matrix(out / f"{kind}_{part}.csv").T, made.matrices[name], atol=1e-6)
    means = matrix(out / "gene_means.csv")
    assert (means.index.tolist(), means.columns.tolist()) == (list(GENES), LINES)


@pytest.mark.parametrize("paper", [True, False])
def test_demeter2_tables_hold_each_term_under_its_original_name(tmp_path, paper):
    made = MadeUp(paper=paper)
    out = exported(made, tmp_path, "demeter2")
    expected = {
        "per_gene_data": {"avg": "genes/mean_effect", "SD": "genes/mean_effect_sd"},
        "CL_data": {"gene_slope": "lines/screen_signal"},
        "CL_batch_data": {
            "CL_offset": "first_stage/screen_offset" if paper else "screens/offset",
            "CL_slope": "screens/scale",
            "noise_vars": "screens/noise_variance",
            "offset_mean": "screens/offset",
            "offset_sd": "screens/offset_sd",
        },
        "hp_data": {
            "Geff": "hairpins/gene_efficacy",
            "Seff": "hairpins/seed_efficacy",
            "unpred_offset": "first_stage/off_target" if paper else "hairpins/off_target",
            "unpred_offset_mean": "hairpins/off_target",
            "unpred_offset_sd": "hairpins/off_target_sd",
        },
        "hp_batch_data": {
            "hairpin_offset": "first_stage/hairpin_offset" if paper else "hairpin_offsets/mean",
            "hairpin_offset_mean": "hairpin_offsets/mean",
            "hairpin_offset_sd": "hairpin_offsets/sd",
        },
    }
    for name, columns in expected.items():
        found = table(out / f"{name}.csv")
        for column, path in columns.items():
            values = made.terms[path]
            np.testing.assert_allclose(found[column].astype(float), values[~np.isnan(values)], rtol=1e-6)
    screens = table(out / "CL_batch_data.csv").groupby("CL_batch")["CCLE_ID"].agg(list)
    assert screens.to_dict() == {0: LINES[1:], 1: LINES}
    assert table(out / "hp_batch_data.csv").groupby("hp_batch")["hp"].first().tolist() == ["hp000000", "hp000001"]


def test_a_run_without_seeds_exports_seed_files_with_no_rows(tmp_path):
    seeds = matrix(exported(MadeUp(seeds=False), tmp_path, "demeter2") / "seed_means.csv")
    assert (len(seeds), seeds.columns.tolist()) == (0, LINES)


def test_depmap_export_is_filtered_rescaled_and_relabelled(tmp_path):
    made = MadeUp()
    out = exported(made, tmp_path, "depmap")
    labels = ["HBA1&HBA2 (1&2)", "CDK2 (1017)", "KRAS (3845)", "LUC"]
    for name, (shift, unit) in {
        "gene_effect": (0.25, 2),
        "gene_effect_sd": (0, 2),
        "dependency_probability": (0, 1),
    }.items():
        expected = (made.matrices[name][:, [0, 1, 2, 6]] - shift) / unit
        found = matrix(out / f"{name}.csv")
        assert (found.index.tolist(), found.columns.tolist()) == (labels, LINES)
        np.testing.assert_allclose(found.T, expected, rtol=1e-6)
        with h5py.File(out / f"{name}.hdf5") as file:
            assert {key: file[key].asstr()[:].tolist() for key in set(file) - {"data"}} == {
                "dim_0": LINES,
                "dim_1": labels,
            }
            assert h5py.check_string_dtype(file["dim_1"].dtype) == ("utf-8", None)
            np.testing.assert_array_equal(file["data"], expected)


def test_exports_join_their_blocks_of_genes(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "_BLOCK_VALUES", 1)
    # The whole of the second block is filtered.
    made = MadeUp(genes={f"{gene:04}": ("G", [1] * (1 if 500 <= gene < 1030 else 3)) for gene in range(1100)})
    out = exported(made, tmp_path, "depmap")
    td.export(tmp_path / "run", format="demeter2", out=out)
    np.testing.assert_allclose(matrix(out / "gene_means.csv").T, made.matrices["gene_effect"], atol=1e-6)
    expected = np.delete(made.matrices["dependency_probability"], np.s_[500:1030], axis=1)
    np.testing.assert_allclose(matrix(out / "dependency_probability.csv").T, expected, rtol=1e-6)
    with h5py.File(out / "dependency_probability.hdf5") as file:
        np.testing.assert_array_equal(file["data"], expected)


def test_depmap_export_without_controls_says_that_it_is_not_rescaled(tmp_path, caplog):
    out = exported(MadeUp(controls=False), tmp_path, "depmap")
    assert "fold-change units" in caplog.text
    with h5py.File(out / "gene_effect.hdf5") as file:
        assert "fold-change units" in file.attrs["units"]


def test_depmap_export_of_only_filtered_genes_is_refused(tmp_path):
    with pytest.raises(td.InputError, match="fewer than 3 hairpins"):
        exported(MadeUp(genes={gene: (gene, [1, 1]) for gene in "abc"}), tmp_path, "depmap")
    assert not (tmp_path / "out").exists()


def test_h5ad_export_opens_in_anndata_with_every_gene(tmp_path):
    made = MadeUp()
    data = anndata.read_h5ad(exported(made, tmp_path, "h5ad") / "results.h5ad")
    assert (data.obs_names.tolist(), data.var_names.tolist()) == (LINES, list(GENES))
    np.testing.assert_array_equal(data.X, (made.matrices["gene_effect"] - 0.25) / 2)
    np.testing.assert_array_equal(data.layers["unshrunk_se"], made.matrices["unshrunk_se"] / 2)
    assert data[:, data.var["filtered"]].var["symbol"].tolist() == ["TWIN", "TWIN", "WEAK"]
    assert json.loads(data.uns["record"]) == made.record


def test_h5ad_export_without_anndata_says_how_to_install_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "anndata", None)
    with pytest.raises(td.InputError, match="pip install anndata"):
        exported(MadeUp(), tmp_path, "h5ad")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("format", FORMATS)
def test_existing_files_are_replaced_only_with_overwrite(tmp_path, format):
    results, out = MadeUp().write(tmp_path), tmp_path / "out"
    paths = td.export(results, format=format, out=out)
    assert sorted(paths) == sorted(out.iterdir())
    for path in (paths[-1], out / "notes.txt"):
        path.write_text("mine")
    before = contents(out)
    with pytest.raises(td.InputError, match="--overwrite"):
        td.export(results, format=format, out=out)
    assert contents(out) == before
    td.export(results, format=format, out=out, overwrite=True)
    assert [name for name, data in contents(out).items() if data == b"mine"] == ["notes.txt"]


@pytest.mark.parametrize("format", FORMATS)
def test_an_export_that_runs_out_of_space_leaves_the_old_one_whole(tmp_path, format):
    out = exported(MadeUp(), tmp_path, format)
    before = contents(out)
    other = MadeUp(controls=False).write(tmp_path / "other")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max(map(len, before.values())) // 2, limits[1]))
    try:
        with pytest.raises(OSError, match="File too large"):
            td.export(other, format=format, out=out, overwrite=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(out) == before


def test_a_wrong_format_or_folder_is_refused(tmp_path):
    results = MadeUp().write(tmp_path)
    with pytest.raises(td.InputError, match="demeter2, depmap, h5ad"):
        td.export(results, format="xlsx", out=tmp_path / "out")
    with pytest.raises(td.InputError, match="is a file, where a folder is needed"):
        td.export(results, format="depmap", out=results.path / "out", overwrite=True)
    (tmp_path / "gene_effect.csv").mkdir()
    with pytest.raises(td.InputError, match="is a folder"):
        td.export(results, format="depmap", out=tmp_path, overwrite=True)
