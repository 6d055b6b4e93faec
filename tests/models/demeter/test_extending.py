"""Subclasses and further incidence matrices on the fast trainer, against what was planted."""

import os
import signal
from dataclasses import replace

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch

import torchdemeter as td
from tests.manual import run_examples
from tests.models.demeter.small_fits import correlation, error, paired, screens_of
from tests.workflows.fit_jobs import ranks


class Covariate(td.Demeter2):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.slope = torch.nn.Parameter(torch.zeros(()))

    def forward(self, lines, batch=0, deviations=None):
        return super().forward(lines, batch, deviations) + self.slope * self.x[lines][:, self.design(batch).hairpins]


class Student(td.Demeter2):
    def likelihood(self, mean, sd):
        return dist.StudentT(3.0, mean, sd)


class Tight(td.Demeter2):
    def deviation_prior(self, spread):
        return dist.Normal(0.0, spread / 100)


@pytest.fixture(scope="module")
def truth():
    return td.simulate("focused", genes=150, lines=16, seed=7)


@pytest.fixture(scope="module")
def screens(truth):
    return screens_of(truth)


@pytest.fixture(scope="module")
def plain(screens):
    return td.fit(screens)


def plus(screens, added):
    [batch] = screens.batches
    return replace(screens, batches=(replace(batch, values=(batch.values[:] + added).astype("f4")),))


def with_covariate(screens, kind="genes"):
    rng, (hairpins, genes) = np.random.default_rng(0), screens.library.gene_incidence.shape
    lines = len(screens.lines)
    x = {
        "values": rng.normal(size=(lines, hairpins)),
        "genes": (screens.library.gene_incidence @ rng.poisson(2, (genes, lines))).T,  # as copy number is
        "hairpins": np.tile(rng.normal(0, 2, hairpins), (lines, 1)),
    }[kind]
    planted = plus(screens, -0.4 * x)
    model = Covariate.from_screens(planted)
    model.register_buffer("x", torch.tensor(x, dtype=torch.float32))
    return planted, model


@pytest.mark.parametrize("kind", ["values", "genes", "hairpins"])
def test_a_planted_covariate_is_recovered_at_little_cost(truth, screens, plain, kind):
    planted, model = with_covariate(screens, kind)
    run = td.fit(planted, model=model)
    assert run.model is model
    assert model.slope.item() == pytest.approx(-0.4, rel=0.1)
    assert error(run.gene_effect, truth) < 1.15 * error(plain.gene_effect, truth)


def test_a_student_likelihood_lowers_the_error_on_heavy_tailed_values():
    errors = []
    for seed in (7, 8, 9):
        truth = td.simulate("focused", genes=150, lines=16, seed=seed)
        screens = screens_of(truth)
        shape = screens.batches[0].values[:].shape
        wild = plus(screens, np.random.default_rng(0).choice([0, -6, 6], shape, p=[0.92, 0.04, 0.04]))
        errors.append(
            [error(td.fit(wild, model=model).gene_effect, truth) for model in (Student.from_screens(wild), None)]
        )
    robust, usual = np.mean(errors, axis=0)
    assert robust < 0.9 * usual


@pytest.mark.parametrize("options", [{}, {"preset": "paper", "rounds": 1}])
def test_a_tight_prior_makes_the_lines_alike(screens, plain, options):
    run = td.fit(screens, model=Tight.from_screens(screens), **options)
    assert run.gene_effect.std().mean() < 0.02 * plain.gene_effect.std().mean()
    assert run.gene_effect.mean().corr(plain.gene_effect.mean()) > 0.6


def test_a_likelihood_with_a_fixed_noise_sets_the_standard_errors(screens):
    class Fixed(td.Demeter2):
        def likelihood(self, mean, sd):
            return dist.Normal(mean, self.sd)

    errors = []
    for sd in (0.3, 3.0):
        model = Fixed.from_screens(screens)
        model.sd = sd
        run = td.fit(screens, model=model, max_epochs=6)
        assert run.screens["noise_variance"].between(0.01, 10).all()
        errors.append(run.unshrunk_se.median(axis=None))
    assert errors[1] > 2 * errors[0]


def test_a_mean_that_is_not_linear_in_equation_one_is_allowed_for(truth, screens, plain):
    class Saturating(td.Demeter2):
        def forward(self, lines, batch=0, deviations=None):
            return 8 * (super().forward(lines, batch, deviations) / 8).tanh()

    values = screens.batches[0].values[:]
    squeezed = plus(screens, 8 * np.tanh(values / 8) - values)
    run = td.fit(squeezed, model=Saturating.from_screens(squeezed))
    assert correlation(run.gene_effect, plain.gene_effect) > 0.97


def test_planted_further_effects_are_recovered_and_spare_the_genes(truth, screens, tmp_path):
    rng, hairpins = np.random.default_rng(0), screens.library.hairpins
    group, weight = rng.integers(30, size=len(hairpins)), rng.choice([-1, 0.5, 1], len(hairpins))
    effects = pd.DataFrame(rng.normal(0, 0.8, (16, 30)) + rng.normal(0, 0.8, 30), screens.lines).rename(columns=str)
    planted = plus(screens, effects.to_numpy()[:, group] * weight)
    pairs = pd.DataFrame({"hairpin": hairpins, "effect": group, "weight": weight})
    run = td.fit(planted, model=td.Demeter2.from_screens(planted, effects={"utr": pairs}), out=tmp_path)
    assert correlation(run.effects("utr"), effects) > 0.9
    assert error(run.gene_effect, truth) < error(td.fit(planted).gene_effect, truth)
    pd.testing.assert_frame_equal(td.load(tmp_path).predict(), run.predict())
    with pytest.raises(td.InputError, match="no incidence 'other'"):
        run.effects("other")


@pytest.fixture(scope="module")
def further():
    """A run whose second batch has half of the hairpins, with its targets, every value, and what was planted."""
    made, rng = td.simulate("focused", genes=60, lines=12, seed=7, missing=0), np.random.default_rng(0)
    values = made.fold_changes["lfc_1"]
    group, weight = rng.integers(10, size=len(values)), rng.choice([-1, 0.5, 1], len(values))
    planted = pd.DataFrame(rng.normal(0, 2, (10, 12))[group] * weight[:, None], values.index, values.columns)
    values = values + planted
    batches = {"whole": values.iloc[:, :6], "half": values.iloc[::2, 6:]}
    screens = td.read_screens(batches, targets=made.targets)
    pairs = pd.DataFrame({"hairpin": values.index, "effect": group, "weight": weight})
    run = td.fit(screens, model=td.Demeter2.from_screens(screens, effects={"utr": pairs}))
    return run, made.targets, values, planted


def slope(values, planted):
    """How much of what was planted is in the values."""
    return np.polyfit(*paired(planted, values), 1)[0]


@pytest.mark.parametrize("options", [{}, {"lines": 5, "genes": 40}])
def test_a_simulation_of_a_run_has_its_further_effects(further, options):
    run, _, _, planted = further
    for drawn in td.simulate(run, **options).fold_changes.values():
        kept = drawn.columns[run.gene_effect.loc[drawn.columns].notna().any(axis=1)]  # a failed line has no effects
        assert slope(drawn[kept], planted) == pytest.approx(1, abs=0.15)


def test_a_hairpin_has_its_further_effects_in_a_batch_that_lacks_it(further):
    run, targets, values, planted = further
    mean, sd = (part.T for part in run.predict(batch="half", hairpins=targets, return_sd=True))
    unseen, mean, sd = paired(values.iloc[1::2, 6:], mean, sd)
    assert np.polyfit(planted.iloc[1::2, 6:].to_numpy().ravel(), mean, 1)[0] == pytest.approx(1, abs=0.15)
    assert 0.9 < (abs(unseen - mean) < 1.96 * sd).mean() < 0.99


def test_a_new_hairpins_further_effects_are_not_guessed(further):
    run, targets, *_ = further
    with pytest.raises(td.InputError, match=r"lacks the hairpins 'ACGACG.*which effects of 'utr'"):
        run.predict(hairpins=targets.head(1).assign(**{"Barcode Sequence": "ACG" * 7}))


def test_a_subclasss_forward_is_never_left_out(truth, screens):
    planted, model = with_covariate(screens, "values")
    run, known = td.fit(planted, model=model), truth.targets.head(5)
    found = run.predict(hairpins=known)
    pd.testing.assert_frame_equal(found, run.predict()[found.columns])
    with pytest.raises(td.InputError, match=r"lacks the hairpins 'ACGACG.*forward of Covariate"):
        run.predict(hairpins=known.assign(**{"Barcode Sequence": "ACG" * 7}))
    with pytest.raises(td.InputError, match="subclass Covariate, whose own forward"):
        td.simulate(run)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"hairpin": ["NONE"], "effect": ["a"]}, "no hairpin of the screens"),
        ({"effect": ["a"], "weight": ["high"]}, "row 0"),
        ({"effect": ["a", "a"], "weight": [1, 2]}, "two different weights"),
        ({"target": ["a"]}, "columns hairpin and effect"),
    ],
)
def test_bad_pairs_are_refused(screens, columns, message):
    with pytest.raises(td.InputError, match=message):
        td.Demeter2.from_screens(
            screens, effects={"utr": pd.DataFrame({"hairpin": screens.library.hairpins[0]} | columns)}
        )


def small_case():
    return with_covariate(screens_of(td.simulate("focused", genes=20, lines=6)))


SMALL = {"batch_size": 3, "max_epochs": 4}


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    planted, model = small_case()
    return td.fit(planted, model=model, out=tmp_path_factory.mktemp("small"), **SMALL)


@pytest.mark.parametrize("place", [("parameters", 2), ("parameters", 4)])
def test_a_subclass_resumes_exactly_and_only_as_itself(small, place, tmp_path):
    def stop(epoch):
        if (epoch.stage, epoch.epoch) == place:
            os.kill(os.getpid(), signal.SIGTERM)

    planted, model = small_case()
    with pytest.raises(td.Interrupted):
        td.fit(planted, model=model, out=tmp_path, callback=stop, **SMALL)
    model.x += 1
    for other in (None, model):
        with pytest.raises(td.InputError, match="differs in its model"):
            td.fit(planted, model=other, out=tmp_path, **SMALL)
    run = td.fit(planted, model=small_case()[1], out=tmp_path, **SMALL)
    assert run.model.slope == small.model.slope
    pd.testing.assert_frame_equal(run.gene_effect, small.gene_effect, check_exact=True)


def test_loading_needs_the_class_for_the_model_alone(small):
    folder = small.path.parent
    pd.testing.assert_frame_equal(td.load(folder, model=Covariate).predict(), small.predict())
    assert td.load(folder).gene_effect.equals(small.gene_effect)
    with pytest.raises(td.InputError, match=r"model=Covariate"):
        td.load(folder).predict()
    with pytest.raises(td.InputError, match="cannot be a reference"):
        td.fit(small_case()[0], reference=folder)


def on_two_ranks(out):
    torch.distributed.init_process_group("gloo")
    planted, model = small_case()
    td.fit(planted, model=model, out=out, **SMALL)
    wrapped, optimiser = torch.nn.parallel.DistributedDataParallel(model), torch.optim.SGD(model.parameters(), 1e-3)
    for _ in range(2):
        optimiser.zero_grad()
        wrapped([torch.distributed.get_rank()]).square().mean().backward()
        optimiser.step()
    print("terms", model.screen_offset.sum().item(), model.slope.item())


def test_two_ranks_fit_a_subclass_as_one_does_and_stock_ddp_wraps_it(small, tmp_path):
    ended = ranks(2, "-c", f"from tests.models.demeter.test_extending import *; on_two_ranks({str(tmp_path)!r})")
    assert [status for status, _ in ended] == [0, 0], ended
    assert len({line for _, printed in ended for line in printed.splitlines() if line.startswith("terms")}) == 1
    shared = td.load(tmp_path, model=Covariate)
    assert shared.model.slope.item() == pytest.approx(small.model.slope.item(), rel=0.1)
    assert correlation(shared.gene_effect, small.gene_effect) > 0.999


def test_a_module_of_other_screens_or_with_other_sites_is_refused(screens):
    class Sampling(td.Demeter2):
        def forward(self, lines, batch=0, deviations=None):
            return super().forward(lines, batch, deviations) + pyro.sample("shift", dist.Normal(0.0, 1.0))[:, None]

    planted, model = small_case()
    with pytest.raises(td.InputError, match="The module has the hairpins"):
        td.fit(screens, model=model)
    with pytest.raises(td.InputError, match="samples 'shift'"):
        td.fit(planted, model=Sampling.from_screens(planted))


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run_examples("extending.md")
    assert names["loaded"].model.slope == names["model"].slope != 0
    assert names["run"].effects("utr").shape == (8, 20)
    assert correlation(names["own"].gene_effect, names["made"].gene_effect) > 0.6
    assert (tmp_path / "own/report.html").is_file()
    assert (tmp_path / "own-depmap/gene_effect.csv").is_file()
    assert names["posterior"]["fold_change_0"].shape == (20, 8, len(names["hairpins"]))
    assert names["prior"]["gene_mean"].std(0).min() > 0
