import numpy as np
import pytest

import torchdemeter as td
from tests.results.made_up import MadeUp
from torchdemeter.reporting.charts import cloud


def test_hairpin_parts_add_up_to_the_models_prediction(run):
    line = run.labels("lines")[3]
    predicted, [(batch, screen)] = run.predict([line]).loc[line], run.screens.xs(line, level=1).iterrows()
    shared = run.targets["hairpin"].duplicated(keep=False).groupby(run.targets["gene"]).any()
    gene = next(gene for gene in run.top(20).index if not shared[gene])
    measured, on_target, seed, usual = td.figures.hairpins(run, gene, line).data
    hairpins, values = list(measured.y), run.fold_changes(batch)
    assert hairpins == list(values.loc[line, run.targets.query("gene == @gene")["hairpin"]].dropna().index)
    np.testing.assert_allclose(measured.x, values.loc[line, hairpins], rtol=1e-6)
    np.testing.assert_allclose(usual.x, values[hairpins].mean(), rtol=1e-5)
    np.testing.assert_allclose(td.figures.hairpins(run, gene).data[0].x, values[hairpins].mean(), rtol=1e-5)
    rest = screen["offset"] + run.hairpin_offsets.loc[batch, "mean"] + screen["scale"] * run.hairpins["off_target"]
    np.testing.assert_allclose(on_target.x + seed.x + rest[hairpins], predicted[hairpins], atol=1e-4)


def test_a_line_shows_only_the_hairpins_that_it_measured(tmp_path):
    made = MadeUp()
    made.measured[2, 1] = np.nan
    with made.write(tmp_path) as run:
        first, second, third = (list(td.figures.hairpins(run, "HBA1", line).data[0].y) for line in run.lines.index[:3])
    assert (first, third) == (second[1:], second[::2]) and len(second) == 3


def test_the_worst_of_many_lines_are_named(tmp_path):
    with MadeUp(lines=[f"L{i}" for i in range(60)]).write(tmp_path) as run:
        named = [label.text for label in td.figures.screen_signal(run).layout.annotations]
        assert named == list(run.lines["screen_signal"].nsmallest(5).index)


def test_control_separation_is_the_ssmd_of_the_unshrunk_effects(run):
    passing = run.genes[~run.genes["filtered"]]
    positive, negative = (
        run.unshrunk_effect[passing.index[passing[f"{kind}_control"]]].T for kind in ("positive", "negative")
    )
    expected = (positive.mean() - negative.mean()) / np.sqrt(positive.var() + negative.var())
    drawn = {
        line: y
        for trace in td.figures.control_separation(run).data
        for line, y in zip(trace.text, trace.x, strict=True)
    }
    assert drawn == pytest.approx(expected.dropna().to_dict(), rel=1e-4)


def test_figures_of_a_fit_show_its_own_numbers(run):
    for figure in td.figures.effects(run), td.figures.efficacies(run):
        assert [bars.y.sum() for bars in figure.data] == pytest.approx([100] * len(figure.data))
    assert list(td.figures.convergence(run).data[0].y) == run.record["training"]["losses"]
    signals = np.concatenate([trace.x for trace in td.figures.screen_signal(run).data])
    assert sorted(signals) == sorted(run.lines["screen_signal"])
    np.testing.assert_allclose(td.figures.batches(run).data[0].y ** 2, run.screens["noise_variance"], rtol=1e-5)


def test_figures_of_a_contrast_show_its_own_numbers(contrast):
    result, _ = contrast
    hits = result.genes.query("fdr <= 0.1 and z < 0").set_index("gene")
    depleted = td.figures.volcano(result).data[1]
    assert set(depleted.text) == set(hits.index) >= {f"G{i}" for i in range(0, 200, 10)}
    np.testing.assert_allclose(10**-depleted.y, hits["p_value"][list(depleted.text)])
    assert td.figures.p_values(result).data[0].y[0] == pytest.approx(100 * (result.genes["p_value"] < 0.05).mean())
    assert [name for trace in td.figures.replicates(result).data for name in trace.text] == list(
        result.samples["sample"]
    )
    drawn = np.transpose([trace.x for trace in td.figures.reagents(result, "G10").data])
    np.testing.assert_allclose(drawn, result.reagents.query("gene == 'G10'")[["fold_change", "effect"]])


def test_a_heat_map_has_each_well_in_its_place(plates):
    result, _ = plates
    wells = result.wells.query("sample == 't1' and plate == 'P2'")
    wells = wells.assign(raw=wells["reading"] - wells.query("role == 'sample'")["reading"].median())
    for values in "raw", "normalised":
        expected = wells.assign(row=wells["well"].str[0], column=wells["well"].str[1:])
        figure = td.figures.plate_maps(result, "t1", values=values, plates=["P2"])
        np.testing.assert_allclose(
            figure.data[0].z, -expected.pivot(index="row", columns="column", values=values), atol=6e-4
        )
    rows, columns = (
        dict(zip(axis.tickvals, axis.ticktext, strict=True)) for axis in (figure.layout.yaxis, figure.layout.xaxis)
    )
    for marks, role in zip(figure.data[1:], ("negative", "positive"), strict=True):
        marked = {f"{rows[y].strip()}{columns[x]:0>2}" for x, y in zip(marks.x, marks.y, strict=True)}
        assert marked == set(wells["well"][wells["role"] == role])
    assert np.isfinite(td.figures.plate_maps(result).data[0].z).sum() == 3 * 96


def test_the_drawn_prior_lies_where_the_effects_do(plates):
    result, _ = plates
    effects, prior = td.figures.prior(result).data
    assert 97 < prior.y.sum() <= 100.001
    assert np.average(prior.x, weights=prior.y) == pytest.approx(np.average(effects.x, weights=effects.y), abs=0.06)
    assert set(td.figures.shrinkage(result).data[1].text) == set(result.hits.query("call != ''")["reagent"])
    np.testing.assert_allclose(td.figures.edge_effects(result).data[0].y, -result.plate_quality["edge_effect"])
    np.testing.assert_allclose(td.figures.plate_controls(result).data[0].y, result.plate_quality["z_prime"].clip(-2))


def test_thinning_leaves_a_drawn_point_beside_every_point():
    points = np.random.default_rng(0).standard_t(3, (2, 20_000))
    trace = cloud("", *points, np.arange(20_000), "red")
    drawn, span = np.array([trace["x"], trace["y"]]), np.ptp(points, axis=1)[:, None, None]
    assert len(trace["x"]) < 2000
    assert (np.abs(points[:, :, None] - drawn[:, None]) / span).max(0).min(1).max() < 0.012


def test_a_figure_that_cannot_be_drawn_says_why(contrast, plates, tmp_path):
    with MadeUp(controls=False).write(tmp_path) as run:
        for draw, words in (
            (lambda: td.figures.control_separation(run), "--positive"),
            (lambda: td.figures.hairpins(run, "KRAZ"), "Did you mean KRAS"),
            (lambda: td.figures.volcano(contrast[0], "x"), "no contrast 'x'"),
            (lambda: td.figures.reagents(contrast[0], "x"), "no gene 'x'"),
            (lambda: td.figures.plate_maps(plates[0], "x"), "no sample 'x'"),
            (lambda: td.figures.plate_maps(plates[0], plates=["x"]), "no plate 'x'"),
        ):
            with pytest.raises(td.InputError, match=words):
                draw()
