import numpy as np
import pytest
from scipy import stats

from torchdemeter.stats.rsa import rsa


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
