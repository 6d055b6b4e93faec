"""The Pyro program under stock SVI and `Predictive`, and what becomes of a module that was trained that way."""

import numpy as np
import pyro
import pytest
import torch
from pyro.infer import SVI, Predictive, Trace_ELBO, TraceGraph_ELBO, TraceMeanField_ELBO

import torchdemeter as td
from tests.models.demeter.small_fits import error, screens_of


@pytest.fixture(scope="module")
def truth():
    return td.simulate("focused", genes=100, lines=12, seed=3)


@pytest.fixture(scope="module")
def screens(truth):
    return screens_of(truth)


@pytest.fixture(scope="module")
def folder(screens, tmp_path_factory):
    return td.fit(screens, out=tmp_path_factory.mktemp("run")).path.parent


def whole_block(screens, module):
    [block] = td.Blocks(screens, module)(range(len(screens.lines)))
    return block


def train(module, screens, steps, elbo=None):
    pyro.set_rng_seed(0)
    program, block = td.Program(module), whole_block(screens, module)
    svi = SVI(program.model, program.guide, pyro.optim.Adam({"lr": 0.04}), elbo or Trace_ELBO())
    return [svi.step(block) for _ in range(steps)]


def test_stock_svi_from_nothing_comes_near_the_fit(truth, screens, folder):
    module = td.Demeter2.from_screens(screens)
    train(module, screens, 200)
    before = module.deviations.clone()
    assert error(td.Run.from_module(module, screens).gene_effect, truth) < 2 * error(td.load(folder).gene_effect, truth)
    assert module.training
    assert torch.equal(module.deviations, before)
    for efficacy in (module.gene_efficacy, module.seed_efficacy):
        assert 0 <= efficacy.min() < efficacy.max() <= 1


def test_further_training_keeps_the_accuracy_and_is_saved(truth, screens, folder, tmp_path):
    run = td.load(folder)
    train(run.model.train(), screens, 40)
    run.save(tmp_path)
    saved = td.load(tmp_path)
    np.testing.assert_allclose(saved.genes["mean_effect"], run.model.gene_mean.detach(), atol=1e-6)
    assert not np.allclose(saved.genes["mean_effect"], run.genes["mean_effect"], atol=0.01)
    assert error(saved.gene_effect, truth) < 1.4 * error(run.gene_effect, truth)
    with pytest.raises(td.InputError, match="overwrite"):
        run.save(folder)


def test_a_fitted_module_gives_its_own_results_again(screens, folder):
    run = td.load(folder)
    again = td.Run.from_module(run.model, screens)
    np.testing.assert_allclose(again.gene_effect, run.gene_effect, atol=1e-4)
    np.testing.assert_allclose(again.gene_effect_sd, run.gene_effect_sd, rtol=0.02)


def test_posterior_samples_have_the_reported_sds_and_change_nothing(screens, folder):
    run = td.load(folder)
    program, block, before = td.Program(run.model), whole_block(screens, run.model), run.predict()
    pyro.set_rng_seed(0)
    samples = Predictive(program.model, guide=program.guide, num_samples=60)(block)
    effects = (samples["deviations"][..., : len(run.genes)] + samples["gene_mean"].view(60, 1, -1)).detach().numpy()
    assert np.nanmedian(effects.std(0, ddof=1) / run.gene_effect_sd) == pytest.approx(1, abs=0.03)
    drawn = samples["fold_change_0"]
    covered = (block.fold_changes(block.parts[0]) - drawn.mean(0)).abs() < 2 * drawn.std(0)
    assert 0.9 < covered.float().mean() < 0.999
    assert run.predict().equals(before)


def test_the_model_generates_data_whose_effects_a_fit_finds(screens):
    module = td.Demeter2.from_screens(screens)
    pyro.set_rng_seed(1)
    trace = pyro.poutine.trace(td.Program(module).model).get_trace(whole_block(screens, module), observed=False)
    drawn = {name: node["value"].detach().numpy() for name, node in trace.nodes.items() if node["type"] == "sample"}
    values = screens.fold_changes(screens.batches[0].name).T
    values[:] = drawn["fold_change_0"].T
    run = td.fit(values, targets=td.simulate("focused", genes=100, lines=12, seed=3).targets)
    assert np.corrcoef(run.genes["mean_effect"], drawn["gene_mean"])[0, 1] > 0.8


def test_blocks_match_lines_and_hairpins_by_label(truth, screens, folder):
    module, values = td.load(folder).model, truth.fold_changes["lfc_1"]
    some = td.read_screens({"lfc_1": values.iloc[5:, [7, 9]]}, targets=truth.targets)
    block = whole_block(some, module)
    assert list(module.labels("lines")[block.lines]) == list(values.columns[[7, 9]])
    expected = values.iloc[5:, [7, 9]].reindex(module.labels("hairpins")).T
    np.testing.assert_allclose(block.fold_changes(block.parts[0]), expected.fillna(0), atol=1e-6)
    other = td.read_screens({"lfc_1": values.add_prefix("NEW_")}, targets=truth.targets)
    with pytest.raises(td.InputError, match="no cell line 'NEW_"):
        td.Blocks(other, module)


@pytest.mark.filterwarnings("ignore:Failed to verify mean field")
@pytest.mark.parametrize("elbo", [TraceMeanField_ELBO, TraceGraph_ELBO])
@pytest.mark.parametrize("preset", ["default", "paper"])
def test_other_stock_elbos_lower_the_loss(screens, elbo, preset):
    losses = train(td.Demeter2.from_screens(screens, preset=preset), screens, 8, elbo())
    assert losses[-1] < losses[0]


def test_vectorised_particles_are_refused(screens):
    elbo = Trace_ELBO(num_particles=2, vectorize_particles=True, max_plate_nesting=1)
    with pytest.raises(NotImplementedError, match="one sample at a time"):
        train(td.Demeter2.from_screens(screens), screens, 1, elbo)


def test_the_module_says_what_it_is(folder):
    assert repr(td.load(folder).model).startswith("Demeter2(lines 12, batches 1, hairpins 1,")
