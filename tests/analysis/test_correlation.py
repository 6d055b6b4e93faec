from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from scripts.study_analyses import null_p_values, null_scores
from tests.analysis.direct import by_rank, weighted_fit
from torchdemeter.stats import correlation
from torchdemeter.stats.correlation import Profiles, correlate, p_value, paired, strongest
from torchdemeter.stats.fdr import benjamini_hochberg
from torchdemeter.stats.normal_scores import normal_scores


def draw(rng, rows, blanks, weighted):
    """Far from 0 and on any scale, which sums in float32 do not survive by themselves."""
    values = (rng.standard_normal((rows, 50)) + 300) * 10.0 ** rng.integers(-6, 7, (rows, 1))
    patterns = rng.random(({"none": 1, "batches": 3, "scattered": rows}[blanks], 50)) < 0.3 * (blanks != "none")
    values[patterns[np.arange(rows) % len(patterns)]] = np.nan
    return values, rng.lognormal(0, 1, values.shape) if weighted else np.ones(values.shape)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("left_blanks", ["none", "batches", "scattered"])
@pytest.mark.parametrize("right_blanks", ["none", "batches", "scattered"])
def test_correlations_and_p_values_equal_weighted_least_squares(weighted, left_blanks, right_blanks):
    rng = np.random.default_rng(0)
    (x, u), (y, v) = draw(rng, 7, left_blanks, weighted), draw(rng, 8, right_blanks, weighted)
    rows, columns = np.indices((7, 8)).reshape(2, -1)
    r, slope, p, n = np.transpose([weighted_fit(x[i], y[j], u[i] * v[j]) for i, j in zip(rows, columns, strict=True)])
    left, right = Profiles.of(x, u), Profiles.of(y, v)
    matrix, counts = correlate(left, right)
    table = paired(left, right, rows, columns)
    np.testing.assert_allclose(matrix.ravel(), r, atol=1e-5)
    np.testing.assert_allclose(table.correlation, r, atol=1e-6)
    np.testing.assert_allclose(table.slope, slope, rtol=1e-3)
    np.testing.assert_allclose(p_value(table.correlation, table.n_lines), p, rtol=1e-4)
    assert counts.ravel().tolist() == table.n_lines.tolist() == n.tolist()


def test_a_side_that_is_flat_or_blank_in_the_shared_lines_has_no_correlation():
    x = np.array([[1, 2, 4, 3, 7, np.nan]])
    y = np.array([[0.1] * 6, [0.3, 0.3, 0.3, 0.3, 0.3, 9], [np.nan] * 6, [np.nan] * 5 + [1]])
    assert np.isnan(correlate(Profiles.of(x), Profiles.of(y))[0]).all()
    assert strongest(Profiles.of(x), Profiles.of(y), 4, 4)[2] == 0


def test_search_in_tiles_finds_the_smallest_p_values(monkeypatch):
    monkeypatch.setattr(correlation, "_TILE", (4, 7))
    values, weights = draw(np.random.default_rng(1), 23, "scattered", True)
    profiles = Profiles.of(values, weights)
    rows, columns, tested = strongest(profiles, profiles, 3, 24, own=np.arange(23))
    direct = {}
    for i, j in np.ndindex(23, 23):
        if i != j and (fit := weighted_fit(values[i], values[j], weights[i] * weights[j]))[3] >= 24:
            direct.setdefault(i, {})[j] = fit[2]
    assert 0 < tested == sum(map(len, direct.values())) < 23 * 22
    assert all(set(columns[rows == i]) == set(sorted(p, key=p.get)[:3]) for i, p in direct.items())


def test_normal_scores_equal_quantiles_of_mean_ranks():
    rng = np.random.default_rng(2)
    values, sd = rng.normal(size=(300, 30)).round(1), np.where(np.arange(300)[:, None] % 2, rng.random((300, 30)), 1)
    values[rng.random(values.shape) < 0.2] = np.nan
    values[1], values[3] = 0.1, np.nan
    found = normal_scores(values.astype("f4"), sd.astype("f4"))
    assert (found[1] == 0).all()
    assert np.isnan(found[3]).all()
    np.testing.assert_allclose(found[4:], [by_rank(*row) for row in zip(values[4:], sd[4:], strict=True)], atol=1e-6)


def test_fdr_of_a_list_counts_the_rest_as_one():
    listed = np.random.default_rng(3).beta(0.1, 5, 40)
    expected = stats.false_discovery_control(np.r_[listed, np.ones(960)])[:40]
    np.testing.assert_allclose(benjamini_hochberg(listed, 1000), expected)


@pytest.mark.parametrize("has_sds", [True, False])
def test_p_values_are_uniform_for_heavy_tails_rare_mutations_and_noisy_lines(has_sds):
    rng = np.random.default_rng(1)
    scores = null_scores(rng, 1400, 200)
    for p in null_p_values(scores if has_sds else replace(scores, sd=None), False, rng).values():
        assert stats.kstest(p, "uniform").statistic < 0.01
        assert 0.7 < (p < 1e-3).mean() / 1e-3 < 1.3


def test_paper_p_values_are_uniform_where_their_model_holds():
    rng = np.random.default_rng(4)
    sd = rng.lognormal(0, 0.5, (300, 30))
    r, n = correlate(Profiles.of(sd * rng.normal(size=sd.shape), sd**-2), Profiles.of(rng.gamma(1, 1, (300, 30))))
    assert stats.kstest(p_value(r, n).ravel(), "uniform").statistic < 0.01
