import errno
import tracemalloc

import h5py
import numpy as np
import pandas as pd
import pytest

from tests.results.made_up import MadeUp
from torchdemeter.results.hits import write_hits
from torchdemeter.results.reader import Results


@pytest.mark.parametrize("size", [1, 7, 16, 40])
def test_stored_values_do_not_depend_on_the_block_size(tmp_path, size):
    made = MadeUp(lines=[f"L{line:02}" for line in range(37)], paper=True)
    results = made.write(tmp_path, made.blocks(size))
    for name, values in made.matrices.items():
        np.testing.assert_allclose(results.unscaled(name), values, atol=1e-6)
    effect, weight = results.gene_effect, results.gene_effect_sd**-2
    np.testing.assert_allclose(results.genes["average_effect"], (effect * weight).sum() / weight.sum(), rtol=1e-5)
    assert results.genes["n_lines"].tolist() == [37, 36, 37, 37, 37, 37, 37]
    assert results.genes["n_dependent"].tolist() == (results.dependency_fdr <= 0.1).sum().tolist()


def test_hits_are_the_calls_that_n_dependent_counts_by_line_and_the_surest_first(tmp_path, monkeypatch):
    monkeypatch.setattr("torchdemeter.results.reader._BLOCK_VALUES", 1)
    results = MadeUp(lines=[f"L{line:02}" for line in range(37)]).write(tmp_path)
    write_hits(tmp_path)
    hits = pd.read_csv(tmp_path / "hits.csv", dtype={"gene": str})
    pd.testing.assert_frame_equal(hits, results.hits, check_dtype=False, atol=1e-6)
    assert hits.gene.value_counts().to_dict() == results.genes["n_dependent"].loc[lambda count: count > 0].to_dict()
    assert hits.equals(hits.sort_values(["cell_line", "fdr"], kind="stable"))
    for row in results.hits.itertuples():
        assert (row.effect, row.sd, row.probability, row.fdr) == tuple(results.gene(row.gene).loc[row.cell_line][:4])
    assert len(results.calls(1)) == results.gene_effect.count().sum()


def test_measured_values_are_kept_by_batch(tmp_path):
    made = MadeUp(lines=[f"L{line:02}" for line in range(37)])
    results = made.write(tmp_path)
    measured = pd.DataFrame(made.measured, results.labels("lines"), results.labels("hairpins"))
    assert results.fold_changes("a").equals(measured.iloc[:, 1:])
    chosen = ["L20", "L00", "L03"]
    assert results.fold_changes("b", chosen).equals(measured.iloc[1:].reindex(chosen))


def test_direct_readers_see_the_reported_scale(tmp_path):
    made = MadeUp(paper=True)
    made.write(tmp_path).close()
    expected = made.matrices.copy()
    expected |= {name: (expected[name] - 0.25) / 2 for name in ("gene_effect", "unshrunk_effect")}
    expected |= {name: expected[name] / 2 for name in ("gene_effect_sd", "unshrunk_se")}
    with h5py.File(tmp_path / "results.h5") as file:
        for name, values in expected.items():
            np.testing.assert_array_equal(file[name], values)


def test_fdr_is_taken_within_each_line_and_is_local_for_likely_inert_genes(tmp_path):
    made = MadeUp()
    made.matrices["dependency_probability"][0] = [0.9, np.nan, 1, 0.6, 0.6, 0, 0.1]
    fdr = made.write(tmp_path).dependency_fdr.iloc[0]
    np.testing.assert_allclose(fdr, [0.05, np.nan, 0, 0.225, 0.225, 1, 0.9], atol=1e-6)


def test_each_filtered_gene_has_its_reason(tmp_path):
    genes = MadeUp().write(tmp_path).genes
    assert genes.loc[genes["filtered"], "filter_reason"].to_dict() == {
        "50": "fewer than 3 hairpins",
        "51": "mean efficacy under 0.2",
        "60": "summed efficacy under 1.5",
    }


def test_a_failed_write_leaves_the_old_results_whole(tmp_path):
    made = MadeUp()
    made.write(tmp_path).close()
    before = (tmp_path / "results.h5").read_bytes()

    def blocks():
        yield next(made.blocks())
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(OSError, match="No space"):
        made.write(tmp_path, blocks())
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"results.h5": before}


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda blocks: blocks[:-1], "4 of 5 lines"),
        (lambda blocks: blocks * 2, "does not fit"),
        (lambda blocks: [{**block, "seed_effect": block["seed_effect"][:1]} for block in blocks], "does not fit"),
    ],
)
def test_blocks_that_do_not_fill_the_matrices_are_not_saved(tmp_path, spoil, message):
    made = MadeUp()
    with pytest.raises(ValueError, match=message):
        made.write(tmp_path, spoil(list(made.blocks())))
    assert not list(tmp_path.iterdir())


def test_memory_for_writing_does_not_grow_with_the_lines(tmp_path):
    genes = {f"{gene:04}": ("G", [1]) for gene in range(1000)}
    peaks = []
    for lines in (64, 640):
        made = MadeUp(lines=[f"L{line:03}" for line in range(lines)], genes=genes)
        tracemalloc.start()
        made.write(tmp_path, made.blocks(32)).close()
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert Results(tmp_path).gene_effect.shape == (640, 1000)
    assert peaks[1] < 1.2 * peaks[0]


@pytest.mark.parametrize("seeds", [True, False])
def test_xarray_shows_the_labels(tmp_path, seeds):
    xarray = pytest.importorskip("xarray")
    results = MadeUp(seeds=seeds).write(tmp_path)
    with xarray.open_dataset(results.path, engine="h5netcdf") as data:
        assert data["gene_effect"].dims == ("cell_line", "gene")
        pd.testing.assert_frame_equal(data["gene_effect"].to_pandas(), results.gene_effect)
        assert data["gene_effect_sd"].sel(cell_line='MÜLLER, "1"', gene="3845") == results.gene_effect_sd.iloc[2, 2]
    with xarray.open_dataset(results.path, engine="h5netcdf", group="genes") as genes:
        assert genes["n_hairpins"].dims == ("gene",)
