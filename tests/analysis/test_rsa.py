import numpy as np
import pytest
from scipy import stats

from torchdemeter.analysis.rsa import rsa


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
