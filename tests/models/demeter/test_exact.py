"""The module, the solver and the ELBO against dense linear algebra and Pyro's own estimates."""

from functools import partial

import numpy as np
import pyro
import pytest
import torch
from pyro import poutine
from pyro.infer import Trace_ELBO

import torchdemeter as td
from tests.models.demeter.small_fits import correlation, fit_of, screens_of, trained
from torchdemeter.models.demeter.model import lines_model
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
