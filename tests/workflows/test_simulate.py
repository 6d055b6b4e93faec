import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import torchdemeter as td
from tests.results.made_up import LINES, MadeUp
from torchdemeter.models.demeter.simulation.shapes import SHAPES


def gene_averages(simulation):
    """Genes by lines: the plain average of each gene's hairpins in the first batch, less the screen's mean."""
    values = simulation.fold_changes["lfc_1"]
    joined = simulation.targets.join(values - values.mean(), on="Barcode Sequence")
    return joined.groupby("Gene ID")[values.columns].mean().drop("NO_CURRENT")


def test_the_seed_decides_the_simulation():
    first, again, other = (td.simulate("tiny", seed=seed).fold_changes["lfc_1"] for seed in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_can_be_resized_and_read_as_screens(shape):
    simulation = td.simulate(shape, genes=60, lines=20, missing=0)
    screens = td.read_screens(list(simulation.fold_changes.values()), targets=simulation.targets)
    assert simulation.gene_effect.shape == (20, 60)
    assert screens.lines.tolist() == simulation.gene_effect.index.tolist()
    assert screens.library.genes.tolist() == simulation.gene_effect.columns.tolist()
    assert screens.library.hairpins.tolist() == simulation.gene_efficacy.index.tolist()


def test_a_shape_has_essential_selective_and_growth_genes():
    simulation = td.simulate("demo", lines=100)
    effects = {
        kind: simulation.gene_effect[genes.index] for kind, genes in simulation.gene_kind.groupby(simulation.gene_kind)
    }
    assert effects["essential"].mean().max() < -0.5
    assert effects["growth"].mean().min() > 0.2
    assert effects["neutral"].mean().abs().max() < 0.5
    assert (effects["selective"] < -1).mean().between(0.01, 0.3).all()
    assert set(simulation.gene_kind[simulation.positive]) == {"essential"}
    assert set(simulation.gene_kind[simulation.negative]) == {"neutral"}
    assert simulation.fold_changes["lfc_1"].isna().to_numpy().mean() == pytest.approx(0.01, abs=0.002)
    assert gene_averages(simulation).mean(axis=1).corr(simulation.gene_effect.mean()) > 0.6


def test_hairpins_with_one_seed_move_together():
    values = td.simulate("demo", gene_effects=False).fold_changes["lfc_1"].mean(axis=1)

    def agreement(start):
        following = values.groupby(values.index.str[start : start + 7]).shift()
        return values.corr(following)

    assert min(agreement(10), agreement(11)) > 0.25
    assert abs(agreement(0)) < 0.1


def test_without_gene_effects_no_gene_differs_and_there_are_no_controls():
    null, usual = td.simulate("demo", gene_effects=False), td.simulate("demo")
    assert not null.gene_effect.to_numpy().any()
    assert null.positive == null.negative == []
    assert abs(gene_averages(null).mean(axis=1).corr(usual.gene_effect.mean())) < 0.1


def test_simulation_from_a_run_is_equation_1_with_its_terms(tmp_path):
    made = MadeUp()
    made.terms["screens/noise_variance"] *= 0
    simulation = td.simulate(made.write(tmp_path), missing=0)
    terms, library = made.terms, made.screens.library

    def effect(kind, line, index):
        value = made.matrices[f"{kind}_effect"][line, index]
        return terms[f"{kind}s/mean_effect"][index] if np.isnan(value) else value

    def equation_1(i, j, k):
        genes = sum(effect("gene", j, gene) for hairpin, gene in library.targets if hairpin == i)
        seeds = sum(effect("seed", j, seed) for seed in library.windows[i])
        inner = terms["lines/screen_signal"][j] * terms["hairpins/gene_efficacy"][i] * genes
        inner += terms["hairpins/seed_efficacy"][i] * seeds + terms["hairpins/off_target"][i]
        return (
            terms["screens/offset"][k, j] + terms["hairpin_offsets/mean"][k, i] + terms["screens/scale"][k, j] * inner
        )

    for k, (batch, frame) in enumerate(zip(made.screens.batches, simulation.fold_changes.values(), strict=True)):
        assert frame.columns.tolist() == [LINES[line] for line in batch.lines]
        np.testing.assert_allclose(
            frame, [[equation_1(i, j, k) for j in batch.lines] for i in batch.hairpins], atol=1e-5
        )
    assert (simulation.positive, simulation.negative) == (["3845"], ["1", "2", "1017"])


def test_noise_from_a_run_has_the_fitted_variance(tmp_path):
    made = MadeUp(genes={f"{gene:04}": ("G", [1] * 4) for gene in range(1000)})
    made.write(tmp_path).close()
    first, second = (td.simulate(tmp_path, seed=seed).fold_changes["lfc_1"] for seed in (0, 1))
    variance = ((first - second) ** 2 / 2).div(made.terms["hairpins/noise_factor"], axis=0).mean()
    np.testing.assert_allclose(variance, made.terms["screens/noise_variance"][0, 1:], rtol=0.1)


def test_a_subset_of_a_run_keeps_its_terms_and_drops_the_other_hairpins(tmp_path):
    made = MadeUp()
    made.terms["screens/noise_variance"] *= 0
    run = made.write(tmp_path)
    whole, part = td.simulate(run, missing=0), td.simulate(run, genes=3, lines=2, missing=0)
    assert part.gene_effect.shape == (2, 3)
    assert set(part.gene_efficacy.index) == set(run.targets.set_index("gene").loc[part.gene_effect.columns, "hairpin"])
    for name, frame in part.fold_changes.items():
        pd.testing.assert_frame_equal(frame, whole.fold_changes[name].loc[frame.index, frame.columns])


def test_written_files_are_the_same_screens_and_truth(tmp_path):
    simulation = td.simulate("medium", genes=50, out=tmp_path)
    from_files = td.read_screens(sorted(tmp_path.glob("lfc_*.csv")), targets=tmp_path / "targets.csv")
    assert (
        from_files.digest == td.read_screens(list(simulation.fold_changes.values()), targets=simulation.targets).digest
    )
    assert pd.read_csv(tmp_path / "positive.csv")["Gene_ID"].tolist() == simulation.positive
    truth = pd.read_csv(tmp_path / "true_gene_effect.csv", index_col=0)
    np.testing.assert_allclose(truth.T, simulation.gene_effect, rtol=1e-6)


def test_an_earlier_simulation_is_neither_overwritten_unasked_nor_mixed_in(tmp_path):
    td.simulate("medium", genes=20, out=tmp_path)
    before = (tmp_path / "lfc_1.csv").read_bytes()
    with pytest.raises(td.InputError, match="--overwrite"):
        td.simulate("medium", genes=30, out=tmp_path)
    with pytest.raises(td.InputError, match=r"lfc_2\.csv"):
        td.simulate("tiny", out=tmp_path, overwrite=True)
    assert (tmp_path / "lfc_1.csv").read_bytes() == before
    td.simulate("medium", genes=30, out=tmp_path, overwrite=True)
    assert len(pd.read_csv(tmp_path / "true_genes.csv")) == 30


@pytest.mark.parametrize("option", [{"lines": 0}, {"genes": 3}, {"genes": 10.5}, {"missing": 1}, {"seed": -1}])
def test_impossible_options_are_refused_by_name(option):
    with pytest.raises(td.InputError, match=f"^(--)?{next(iter(option))} is"):
        td.simulate("tiny", **option)


def test_an_unknown_source_or_too_large_a_subset_is_refused(tmp_path):
    with pytest.raises(td.InputError, match="tiny, demo"):
        td.simulate("huge")
    with pytest.raises(td.InputError, match="from 1 to 5"):
        td.simulate(MadeUp().write(tmp_path), lines=6)


def test_simulating_does_not_import_torch():
    code = "import sys, torchdemeter as td; td.simulate('tiny'); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
