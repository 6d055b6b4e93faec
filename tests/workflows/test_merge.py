"""Releases: a reference and the runs scored against it, with a table of their cell lines."""

import numpy as np
import pandas as pd
import pytest

import torchdemeter as td
from tests.models.demeter.small_fits import error
from torchdemeter.cli.main import main
from torchdemeter.results.datasets import GENE_MATRICES


@pytest.fixture(scope="module")
def truth():
    return td.simulate("demo", genes=200, lines=12, seed=2)


@pytest.fixture(scope="module")
def runs(truth, tmp_path_factory):
    """A reference that lacks some genes; new lines; and a noisy second screen of one of the reference's lines."""
    values, folder = truth.fold_changes["lfc_1"], tmp_path_factory.mktemp("runs")
    lines, targets = values.columns, truth.targets
    table = pd.DataFrame({"lineage": ["lung", "skin"] * 6, "age": range(12)}, lines)
    early = targets.loc[targets["Gene ID"] > sorted(targets["Gene ID"])[100], "Barcode Sequence"]
    options = {"positive": truth.positive, "negative": truth.negative, "cell_lines": table[["lineage"]]}
    reference = td.fit(
        values.loc[values.index.isin(early), lines[3:]], targets=targets, **options, out=folder / "first"
    )
    scored = td.fit(values[lines[:2]], targets=targets, reference=reference, cell_lines=table, out=folder / "scored")
    noisy = values[[lines[5]]] + np.random.default_rng(0).normal(0, 3, (len(values), 1))
    again = td.fit(noisy, targets=targets, reference=reference, out=folder / "again")
    return reference, scored, again


def test_a_line_screened_again_is_scored_with_its_earlier_screen(truth, runs):
    reference, _, again = runs
    [line], genes = again.lines.index, reference.genes.index
    values, rng = truth.fold_changes["lfc_1"], np.random.default_rng(1)
    noisy = [values[[other]] + rng.normal(0, 3, (len(values), 1)) for other in values.columns[6:9]]
    scored = [again, *(td.fit(screen, targets=truth.targets, reference=reference) for screen in noisy)]
    after = pd.concat(run.gene_effect[genes] for run in scored)
    before = reference.gene_effect.loc[after.index]
    assert error(after.where(before.notna()), truth) < 1.15 * error(before, truth)
    assert again.fold_changes("batch_1_2").equals(reference.fold_changes("batch_1", [line]).dropna(axis=1))


def test_a_screen_that_the_reference_has_is_not_counted_twice_and_its_negation_is_refused(truth, runs):
    values = truth.fold_changes["lfc_1"].iloc[:, 4:5]
    assert len(td.fit(values.round(3), targets=truth.targets, reference=runs[0]).screens) == 1
    with pytest.raises(td.InputError, match=r"sign of its values looks reversed.*first"):
        td.fit(-values, targets=truth.targets, reference=runs[0])


def test_each_line_keeps_the_estimates_calls_and_predictions_of_its_last_run(runs, tmp_path):
    reference, scored, again = runs
    assert main(["merge", *(str(run.path.parent) for run in (scored, again, reference)), "--out", str(tmp_path)]) == 0
    merged = td.load(tmp_path)
    assert list(merged.lines.index) == sorted({line for run in runs for line in run.lines.index})
    assert merged.scale == reference.scale
    for run in runs:
        lines = run.lines.index.difference(again.lines.index) if run is reference else run.lines.index
        for matrix in GENE_MATRICES:
            own = getattr(run, matrix.path).loc[lines].reindex(columns=merged.genes.index)
            np.testing.assert_allclose(getattr(merged, matrix.path).loc[lines], own, atol=1e-5)
        predicted = run.predict(lines)
        assert (merged.predict(lines)[predicted.columns] - predicted).stack().std() < 0.1
    assert merged.fold_changes("batch_1_2").equals(scored.fold_changes("batch_1"))
    assert merged.fold_changes("batch_1").equals(reference.fold_changes("batch_1").drop(again.lines.index))
    assert len(pd.read_csv(tmp_path / "hits.csv")) == merged.genes["n_dependent"].sum() > 0
    assert (merged.genes["n_lines"] == merged.gene_effect.count()).all()
    assert merged.cell_lines.iloc[[0, 1, 2]].to_numpy().tolist() == [["lung", "0"], ["skin", "1"], ["skin", ""]]


def test_a_release_grows_by_merging_again_and_its_table_reaches_the_exports(runs, tmp_path):
    anndata = pytest.importorskip("anndata")
    whole = td.merge(runs, out=tmp_path / "whole")
    grown = td.merge([runs[2], td.merge(runs[:2], out=tmp_path / "part")], out=tmp_path / "grown")
    np.testing.assert_allclose(grown.gene_effect, whole.gene_effect, atol=1e-5)
    for name in ("depmap", "demeter2"):
        assert td.export(grown, format=name, out=tmp_path / name)[-1].name == "cell_lines.csv"
        table = pd.read_csv(tmp_path / name / "cell_lines.csv", index_col=0, dtype=str, keep_default_na=False)
        pd.testing.assert_frame_equal(table, whole.cell_lines, check_dtype=False)
    [path] = td.export(grown, format="h5ad", out=tmp_path)
    assert anndata.read_h5ad(path).obs["lineage"].tolist() == whole.cell_lines["lineage"].tolist()


def test_runs_that_do_not_belong_together_are_refused_and_nothing_is_written(truth, runs, tmp_path):
    reference, scored, _ = runs
    values = truth.fold_changes["lfc_1"].iloc[:, :1]
    options = {"targets": truth.targets, "max_epochs": 1}
    for message, others in {
        "fitted apart": [td.fit(values, **options)],
        "same fit": [reference],
        "--threshold": [td.fit(values, reference=reference, threshold=-1, **options)],
        "neither used the other's": [scored, td.fit(values, reference=reference, **options)],
    }.items():
        with pytest.raises(td.InputError, match=message):
            td.merge([reference, *others], out=tmp_path / "merged")
    assert not list(tmp_path.iterdir())
    with pytest.raises(td.InputError, match="one of the inputs"):
        td.merge(runs, out=scored.path.parent, overwrite=True)
    with pytest.raises(td.InputError, match="is a merge"):
        td.fit(values, targets=truth.targets, reference=td.merge(runs, out=tmp_path))
