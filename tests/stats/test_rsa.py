import numpy as np
import pytest
from scipy import stats

from torchdemeter.stats.rsa import Rsa, rsa


@pytest.mark.parametrize("seed", range(3))
def test_rsa_is_the_least_hypergeometric_tail(seed):
    rng = np.random.default_rng(seed)
    scores, genes = rng.normal(size=120).round(1), rng.integers(0, 25, 120)
    for gene, found in rsa(scores, genes).items():
        ranks = np.sort(stats.rankdata(scores, "max")[genes == gene])
        tails = stats.hypergeom.sf(np.arange(len(ranks)), 120, len(ranks), ranks)
        assert found == pytest.approx(np.log10(tails.min()), abs=1e-9)


def test_missing_scores_are_left_out():
    assert rsa([1, np.nan, 2, np.nan], ["a", "a", "b", "c"]).to_dict() == pytest.approx({"a": np.log10(0.5), "b": 0})


@pytest.mark.parametrize("sizes", [(1500, 1500), (1, 2, 3), (130, 5)])
def test_genes_with_very_many_reagents_and_heavy_ties(sizes):
    genes = np.repeat(np.arange(len(sizes)), sizes)
    scores = (np.random.default_rng(0).normal(size=len(genes)) + 0.3 * genes).round()
    for gene, found in rsa(scores, genes).items():
        ranks = np.sort(stats.rankdata(scores, "max")[genes == gene])
        tails = stats.hypergeom.sf(np.arange(len(ranks)), len(genes), len(ranks), ranks)
        assert found == pytest.approx(np.log10(tails.min()), abs=1e-8)


def test_a_librarys_rsa_orders_signed_scores_as_their_ranks_do():
    rng = np.random.default_rng(0)
    scores, genes = np.append(rng.normal(size=200).round(1), [0.0, -0.0, np.nan]), rng.integers(0, 20, 203)
    np.testing.assert_allclose(Rsa(genes, 21)(scores), [*rsa(scores, genes), np.nan])
    assert np.isnan(Rsa(genes, 21)(scores * np.nan)).all()
