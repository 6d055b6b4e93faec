"""Tests a gene by a weighted sum of its reagents' normal scores under the learned null."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from torchdemeter.stats.saddlepoint import normal_quantiles

LIMIT, POINTS = 6.0, 121  # of normal scores
MOST_BEND = 0.25


@dataclass(frozen=True, eq=False)
class NullTest:
    """Only some of a gene's reagents work, so scores on the side where the screen has its hits count for more.

    The bend changes the test's power, and not its null distribution, which is worked out for each gene.
    """

    score: Tensor  # [reagents]: standard normal under the null
    noise_class: Tensor  # [reagents]
    variances: Tensor  # [classes]
    lean: float  # from -1 where all hits are depleted to 1 where all are enriched

    def z(self, group: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
        """Test the sets that `group` makes of the reagents `rows`. It uses every code from 0 up."""
        member, kind, score = torch.as_tensor(group), self.noise_class[rows], self.score[rows]
        counts = torch.zeros(int(member.max()) + 1, len(self.variances), dtype=torch.float64)
        counts.index_put_((member, kind), torch.ones_like(score), accumulate=True)
        weight, grid = self.variances.rsqrt(), torch.linspace(-LIMIT, LIMIT, POINTS, dtype=torch.float64)
        total = torch.bincount(member, weight[kind] * self._bent(score))
        z = normal_quantiles(total, counts, weight[:, None] * self._bent(grid), (-0.5 * grid**2).exp()[None])
        alone = counts.sum(1)[member] == 1
        z[member[alone]] = score[alone]
        return z.numpy()

    def _bent(self, score: Tensor) -> Tensor:
        score = LIMIT * score / (LIMIT**16 + score**16) ** (1 / 16)  # bounded, but without ties
        bend = MOST_BEND * self.lean
        return (bend * score).expm1() / bend if abs(bend) > 1e-6 else score
