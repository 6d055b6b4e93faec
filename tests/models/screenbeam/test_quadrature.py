import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro.infer import MCMC, NUTS
from pyro.ops.stats import effective_sample_size
from scipy import stats

import torchdemeter as td
from torchdemeter.models.screenbeam import normalisation
from torchdemeter.models.screenbeam.quadrature import fit_paper_model


def one_gene(reagents, controls, cases, seed=0, noise=0.4):
    rng = np.random.default_rng(seed)
    start, slope = rng.normal(8, 1, (reagents, 1)), rng.normal(-1, 0.6, (reagents, 1))
    return rng.normal(start, noise, (reagents, controls)), rng.normal(start + slope, noise, (reagents, cases))


def long_form(control, case):
    values = np.hstack([control, case])
    reagent, sample = np.nonzero(np.isfinite(values))
    return values[reagent, sample], reagent, (sample >= control.shape[1]).astype(float)


def gibbs(control, case, chains=400, steps=120):
    """Draws of B and of each B + B_r, from the full model as ScreenBEAM samples it."""
    rng, n = np.random.default_rng(1), len(control)
    y, reagent, x = long_form(control, case)
    own = np.eye(n)[reagent]
    design = np.column_stack([x**0, x, own, own * x[:, None]])
    variances, draws = np.ones((3, chains)), []
    for _ in range(steps):
        prior = np.column_stack([np.zeros((chains, 2)), (1 / variances[:2].T).repeat(n, 1)])
        precision = design.T @ design / variances[2, :, None, None] + prior[:, None] * np.eye(2 + 2 * n)
        kick = np.linalg.cholesky(precision) @ rng.normal(size=(chains, 2 + 2 * n, 1))
        terms = np.linalg.solve(precision, (design.T @ y / variances[2, :, None])[..., None] + kick)[..., 0]
        parts = (terms[:, 2 : 2 + n], terms[:, 2 + n :], y - terms @ design.T)
        for i, (part, shape, rate) in enumerate(zip(parts, (1, 1, 0.5), (0.02, 0.02, 0.01), strict=True)):
            variances[i] = (rate + (part**2).sum(1) / 2) / rng.gamma(shape + part.shape[1] / 2, size=chains)
        draws.append(terms)
    draws = np.concatenate(draws[20:])
    return draws[:, 1], draws[:, 1:2] + draws[:, 2 + n :]


def against_nuts(genes, samples):
    """The quadrature's and NUTS's mean and SD of B, and the Monte Carlo errors, for genes of one shape."""
    y = torch.as_tensor(np.stack([np.hstack(gene).ravel() for gene in genes]))
    _, reagent, x = map(torch.as_tensor, long_form(*genes[0]))
    same = (reagent[:, None] == reagent).double()
    shapes = torch.stack([same, same * x * x[:, None], torch.eye(len(x)).double()])

    def model():
        flat = dist.Normal(torch.zeros(2, len(y), 1).double(), 1e3)
        a, b = pyro.sample("fixed", flat.to_event(3))
        prior = dist.InverseGamma(*torch.tensor([[1, 1, 0.5], [0.02, 0.02, 0.01]]).double())
        variances = pyro.sample("variances", prior.expand((len(y), 3)).to_event(2))
        pyro.sample("y", dist.MultivariateNormal(a + b * x, torch.tensordot(variances, shapes, 1)).to_event(1), obs=y)

    pyro.set_rng_seed(0)
    start = {"fixed": torch.zeros(2, len(y), 1).double(), "variances": torch.zeros(len(y), 3).double()}
    mcmc = MCMC(NUTS(model, max_tree_depth=5), samples, 100, initial_params=start, disable_progbar=True)
    mcmc.run()
    draws = mcmc.get_samples()["fixed"][:, 1, :, 0]
    moments = torch.cat([draws, (draws - draws.mean(0)) ** 2], dim=1)
    error = moments.std(0) / effective_sample_size(moments[None]).sqrt()
    fit = fit_paper_model(*map(np.vstack, zip(*genes, strict=True)), np.arange(len(genes)).repeat(len(genes[0][0])))
    return np.r_[fit.effect, fit.sd**2], moments.mean(0).numpy(), error.numpy()


def test_quadrature_agrees_with_nuts_within_monte_carlo_error():
    ours, theirs, error = against_nuts([one_gene(5, 3, 3, seed) for seed in range(3)], 250)
    assert (np.abs(ours - theirs) < 4 * error).all()


def test_missing_values_and_reagent_effects_agree_with_gibbs_sampling():
    control, case = one_gene(5, 2, 4)
    control[0, 0] = case[1, :3] = case[2, 1] = np.nan
    fit, (effect, by_reagent) = fit_paper_model(control, case, np.zeros(5, int)), gibbs(control, case)
    assert fit.effect[0] == pytest.approx(effect.mean(), abs=0.01)
    assert fit.sd[0] == pytest.approx(effect.std(), rel=0.03)
    np.testing.assert_allclose(fit.reagent_effect, by_reagent.mean(0), atol=0.015)


def test_one_against_one_gives_the_posterior_tail_probability():
    control, case = one_gene(4, 1, 1, seed=3)
    z = fit_paper_model(control, case, np.zeros(4, int)).z[0]
    assert stats.norm.cdf(z) == pytest.approx((gibbs(control, case, steps=300)[0] > 0).mean(), rel=0.15)


def test_a_gene_of_one_reagent_has_the_conjugate_posterior():
    control, case = one_gene(1, 3, 3)
    fit = fit_paper_model(control, case, np.zeros(1, int))
    sd = np.sqrt((0.01 + 3 * (control.var() + case.var()) / 2) / (0.5 + 2 - 1) * 2 / 3)
    np.testing.assert_allclose([fit.effect[0], fit.sd[0]], [case.mean() - control.mean(), sd])
    assert stats.norm.cdf(fit.z[0]) == pytest.approx(stats.t.cdf(fit.effect[0] / sd, 4))


def test_a_gene_of_thousands_of_reagents_has_the_plain_standard_error():
    control, case = one_gene(3000, 3, 3)
    changes = case.mean(1) - control.mean(1)
    assert fit_paper_model(control, case, np.zeros(3000, int)).sd[0] == pytest.approx(stats.sem(changes), rel=0.02)


def test_a_gene_does_not_depend_on_the_others_in_its_batch():
    rng = np.random.default_rng(0)
    gene = rng.permutation(np.arange(300).repeat(rng.integers(1, 7, 300)))
    control, case = one_gene(len(gene), 3, 3)
    case[rng.random(len(gene)) < 0.3, 0] = np.nan
    together = fit_paper_model(control, case, gene)
    for one in range(0, 300, 23):
        rows = gene == one
        assert fit_paper_model(control[rows], case[rows], gene[rows] * 0).z[0] == pytest.approx(together.z[one])


def test_counts_are_prepared_as_screenbeam_prepares_them():
    small = normalisation.paper_counts(np.array([[0.0, 2], [2, 2], [5, 5]]), scale=True)
    np.testing.assert_array_equal(small, [[1e5, 2.5e5], [3e5, 2.5e5], [6e5, 5e5]])
    large = normalisation.paper_counts(np.array([[1.0, 1], [9e6 - 1, 1e6 - 1]]), scale=True)
    np.testing.assert_array_equal(large, [[1, 5], [5e6 - 1, 5e6 - 5]])


def test_quantile_normalising_gives_the_mean_distribution_and_keeps_blanks():
    values = np.array([[1.0, 30], [3, 10], [2, 20]])
    np.testing.assert_allclose(normalisation.quantile_normalised(values), [[5.5, 16.5], [16.5, 5.5], [11, 11]])
    values[2, 1] = np.nan
    np.testing.assert_allclose(normalisation.quantile_normalised(values), [[5.5, 16.5], [16.5, 5.5], [11, np.nan]])


@pytest.mark.parametrize(("name", "run"), [("NGS", "NGS_run1"), ("NGS", "NGS_run2"), ("microarray", "microarray")])
def test_the_preset_reproduces_the_original(shared, name, run):
    folder = shared / "data" / "screenbeam"
    result = td.contrast(
        folder / f"{name}.example.tsv", case="T16_A,T16_B,T16_C", control="T0_A,T0_B,T0_C", preset="paper"
    )
    theirs = pd.read_csv(folder / f"original_{run}.csv", index_col=0)
    ours = result.screenbeam_genes().set_index("gene").loc[theirs.index]
    assert [name.replace("treatment_VS_control", "T16_VS_T0") for name in ours] == list(theirs)
    raw, kept, effect, z = np.sqrt(((ours.to_numpy() - theirs.to_numpy()) ** 2).mean(0))[:4]
    assert raw == kept == 0
    assert effect < 0.02
    assert z < 0.06
