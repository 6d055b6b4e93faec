"""The module, the solver and the ELBO against dense linear algebra and Pyro's own estimates."""

from dataclasses import replace
from functools import partial

import numpy as np
import pyro
import pytest
import torch
from pyro import poutine
from pyro.distributions import Delta
from pyro.infer import Trace_ELBO

import torchdemeter as td
from tests.models.demeter.small_fits import correlation, fit_of, screens_of, trained
from torchdemeter.models.demeter.inference.evidence import Evidence
from torchdemeter.models.demeter.model import lines_model, lines_plate
from torchdemeter.models.demeter.paper.first_stage import bounded_pair
from torchdemeter.models.demeter.posterior.estimates import Estimates


@pytest.fixture(scope="module")
def training():
    """Two batches that share some lines and hairpins, with missing values."""
    truth = td.simulate("medium", genes=8, lines=7, missing=0.1)
    return trained(screens_of(truth), preset="paper", rounds=2, tolerance=1e-6, max_epochs=300)


def dense_problem(training):
    """Equation 1 as one regression, written out value by value. Returns it with the slices of its unknowns."""
    module, precisions = training.module, training.settings.precisions
    term = {name: tensor.double().numpy() for name, (tensor, _) in module.declared().items()}
    genes, seeds = module.gene_incidence.to_dense().numpy(), module.seed_incidence.to_dense().numpy()
    batches, lines = term["screen_scale"].shape
    (hairpins, n_genes), n_seeds = genes.shape, seeds.shape[1]
    shapes = {
        "gene_mean": (n_genes,),
        "gene_deviation": (lines, n_genes),
        "seed_mean": (n_seeds,),
        "seed_deviation": (lines, n_seeds),
        "off_target": (hairpins,),
        "hairpin_offset": (batches, hairpins),
        "screen_offset": (batches, lines),
    }
    ends = np.cumsum([np.prod(shape) for shape in shapes.values()])
    place = {
        name: np.arange(end - np.prod(s), end).reshape(s) for (name, s), end in zip(shapes.items(), ends, strict=True)
    }
    rows, values, weights = [], [], []
    for k, batch in enumerate(training.screens.batches):
        for j, measured in zip(batch.lines, batch.values[np.arange(len(batch.lines))], strict=True):
            for i, value in zip(batch.hairpins, measured, strict=True):
                if not np.isnan(value):
                    row, scale = np.zeros(ends[-1]), term["screen_scale"][k, j]
                    on_target = scale * term["screen_signal"][j] * term["gene_efficacy"][i] * genes[i]
                    row[place["gene_mean"]] = row[place["gene_deviation"][j]] = on_target
                    row[place["seed_mean"]] = row[place["seed_deviation"][j]] = (
                        scale * term["seed_efficacy"][i] * seeds[i]
                    )
                    row[place["off_target"][i]] = scale
                    row[place["hairpin_offset"][k, i]] = row[place["screen_offset"][k, j]] = 1
                    rows.append(row), values.append(value), weights.append(1 / term["noise_variance"][k, j])
    prior = np.concatenate([np.full(index.size, getattr(precisions, name)) for name, index in place.items()])
    return np.array(rows), np.array(values), np.array(weights), prior, place


def test_paper_fit_is_the_exact_gaussian_posterior(training):
    design, values, weights, prior, place = dense_problem(training)
    precision = design.T * weights @ design + np.diag(prior)
    mean, variance = np.linalg.solve(precision, design.T @ (weights * values)), 1 / precision.diagonal()
    [found] = Estimates(training).matrices(-0.5)
    for kind in ("gene", "seed"):
        level, deviation = place[f"{kind}_mean"], place[f"{kind}_deviation"]
        seen = ~np.isnan(found[f"{kind}_effect"])
        assert seen.any()
        np.testing.assert_allclose(found[f"{kind}_effect"][seen], (mean[level] + mean[deviation])[seen], atol=5e-3)
        exact_sd = np.sqrt(variance[level] + variance[deviation])  # of the best factorised posterior
        np.testing.assert_allclose(found[f"{kind}_effect_sd"][seen], exact_sd[seen], rtol=5e-3)


def test_module_predicts_equation_one(training):
    design, _, _, _, place = dense_problem(training)
    module, genes = training.module, training.module.sizes["genes"]
    deviations = {"gene_deviation": module.deviations[:, :genes], "seed_deviation": module.deviations[:, genes:]}
    terms = [deviations[name] if name in deviations else getattr(module, name) for name in place]
    predicted = []
    for k, batch in enumerate(training.screens.batches):
        measured = ~np.isnan(batch.values[np.arange(len(batch.lines))])
        predicted.append(module(batch.lines.tolist(), k).detach().numpy()[measured])
    expected = design @ torch.cat([term.detach().flatten() for term in terms]).numpy()
    np.testing.assert_allclose(np.concatenate(predicted), expected, atol=1e-5)


def test_analytic_elbo_equals_pyros_sampled_one(training):
    training.publish(deviations=True)
    model = partial(lines_model, training.model)
    guide = poutine.block(td.Program(training.model, iterations=30).guide, expose=["lines", "deviations"])
    pyro.set_rng_seed(0)
    for block in training.own_blocks():
        with pyro.get_param_store().scope():
            share = len(block.lines) / training.sizes["lines"]
            draws = [Trace_ELBO().loss(model, guide, block) * share for _ in range(60)]
        exact = float(training.elbo().loss(model, training.guide, [block], training.held))
        assert abs(np.mean(draws) - exact) < 4 * np.std(draws) / np.sqrt(len(draws)) + 1e-3


@pytest.mark.parametrize(("preset", "least"), [("paper", 0.9995), ("default", 0.995)])
def test_minibatched_fit_equals_full_batch_fit(preset, least):
    truth = td.simulate("medium", genes=150, lines=12)
    whole, parts = (fit_of(truth, preset=preset, batch_size=size) for size in (12, 3))
    assert correlation(whole.gene_effect, parts.gene_effect) > least
    assert correlation(whole.gene_effect_sd, parts.gene_effect_sd) > 0.98


def test_bounded_pair_finds_the_minimum_in_the_unit_square():
    generator = torch.Generator().manual_seed(0)
    root, moment = (torch.randn(*shape, 200, generator=generator).double() for shape in ((2, 2), (2,)))
    gram = torch.einsum("ikn,jkn->ijn", root, root)
    found = bounded_pair(gram, moment, torch.ones_like(moment))
    grid = torch.cartesian_prod(*[torch.linspace(0, 1, 41).double()] * 2)
    best = (torch.einsum("gi,ijn,gj->gn", grid, gram, grid) / 2 - grid @ moment).amin(0)
    assert (torch.einsum("in,ijn,jn->n", found, gram, found) / 2 - (found * moment).sum(0) <= best + 1e-4).all()


def elbo_gradients(training):
    """Autograd's gradient of Pyro's own ELBO in each term, over all lines, and in each block's deviations.

    The deviations are held at their stored values. With Gaussians, their variance adds no gradient to these terms.
    """
    training.publish(deviations=True)
    model = training.model
    terms = {name: term.detach().requires_grad_() for name, term in model.terms().items()}
    deviations = model.deviations.clone().requires_grad_()

    def guide(block):
        for name, term in terms.items():
            if name not in model.preset.constant and term.numel():
                pyro.sample(name, Delta(term, event_dim=term.ndim))
        with lines_plate(model, block):
            pyro.sample("deviations", Delta(deviations[block.lines], event_dim=1))

    for block in training.own_blocks():
        share = len(block.lines) / training.sizes["lines"]
        (share * Trace_ELBO().differentiable_loss(td.Program(model).model, guide, block)).backward()
    return {name: term.grad for name, term in terms.items()}, deviations.grad


def test_the_papers_closed_forms_end_where_the_gradient_of_pyros_elbo_vanishes(training):
    terms, deviations = elbo_gradients(training)
    for name in ("gene_mean", "seed_mean", "off_target", "hairpin_offset", "screen_offset"):
        assert terms[name].abs().max() < 0.02, name
    assert deviations.abs().max() < 0.02
    assert terms["gene_efficacy"].abs().max() > 0.2  # it is held still, so the gradient is not zero everywhere


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_the_closed_form_gradients_are_autograds_of_pyros_elbo(preset):
    truth = td.simulate("medium", genes=8, lines=7, missing=0.1)
    truth.fold_changes["lfc_1"].iloc[3, 1] = -15  # in the default's tail
    training = trained(screens_of(truth), preset=preset, steps=2)
    module, unit, (terms, deviations) = training.module, training.progress.unit, elbo_gradients(training)
    guide, evidence = replace(training.guide, iterations=0), Evidence(module)
    with torch.no_grad():
        for block in training.own_blocks():
            visit = guide.visit(block)
            solution = visit.solution
            pull = solution.gradient - solution.deviations * solution.prior_precision(module)
            torch.testing.assert_close(-pull.T / unit, deviations[block.lines], atol=1e-3, rtol=1e-3)
            weights = solution.noise_weights
            evidence.add_means(module, block, weights, [*map(torch.mul, weights, visit.residuals)])
        evidence.completed(module)
        count, scale, signal, value = evidence.by_batch.permute(2, 0, 1)
        on_target, by_seeds = module.hairpin_means()
        pull = value - count * module.hairpin_offset - scale * (by_seeds + module.off_target) - signal * on_target
        by_prior = training.model.hairpin_offset / training.model.priors["hairpin_offset"][2] ** 2
    exact = module.offset_variance == 0
    assert pull[:, exact].abs().max() > 0.1
    torch.testing.assert_close(
        (by_prior - pull / unit)[:, exact], terms["hairpin_offset"][:, exact], atol=1e-3, rtol=1e-3
    )


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_the_loss_falls_and_stays_down(preset):
    losses = np.array(trained(screens_of(td.simulate("focused", genes=150)), preset=preset).progress.losses("svi"))
    assert losses[-1] < losses[1] < losses[0]
    assert losses[-1] - losses.min() <= 0.02 * (losses[0] - losses.min())
