"""Priors of the effect. Each is a mixture of normals, so that the posterior is one too."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from torch import Tensor

from torchdemeter.models.shrinkht.likelihoods import NoisePrior, ReagentEvidence, spanning
from torchdemeter.stats.mixtures import half_normals, learned_weights, likelihood, log_concave_weights
from torchdemeter.stats.plate_zeros import is_cluster

_BLOCK_CELLS = 400_000
_SEARCHED = 3000  # reagents that place the spike
_STEP = 1.4  # the ratio of neighbouring components' distances from the spike
_SPIKE_COUNTS = 10.0  # a small effect cannot be told from none, so the doubt goes to none
_CLEAR_GAIN = 6.0  # in log-likelihood, which is 3.5 standard errors


@dataclass(frozen=True, eq=False)
class NormalMixture:
    weights: np.ndarray
    means: np.ndarray
    sds: np.ndarray  # 0 for a spike

    @property
    def mean(self) -> float:
        return float(self.weights @ self.means)

    @property
    def sd(self) -> float:
        return float(np.sqrt(self.weights @ (self.sds**2 + (self.means - self.mean) ** 2)))

    @property
    def mode(self) -> float:
        """Where inactive reagents lie."""
        return float(self.means[0 if self.sds[0] == 0 else self.weights.argmax()])

    @property
    def larger_side(self) -> float:
        """The share of reagents on the side of the mode that has more."""
        return float(max(self.weights @ (self.means > self.mode), self.weights @ (self.means < self.mode)))

    def place(self, baseline: str) -> float:
        """A control is at 0, since its offsets have been taken off."""
        return {"mean": self.mean, "mode": self.mode}.get(baseline, 0.0)


def joint_blocks(
    evidence: ReagentEvidence, noise: NoisePrior | None, means: np.ndarray, sds: np.ndarray
) -> Iterator[tuple[slice, Tensor, Tensor, Tensor]]:
    """Yield rows, and over [rows, nodes, components] the estimate's gap, its precision, and the log-likelihood.

    The last lacks the constant that is `peaks` of the row.
    """
    heights = evidence.height + (noise.log_weights(evidence.nodes) if noise else 0)
    heights = heights - heights.max(1, keepdims=True)
    centre = float(np.median(means))  # single precision is enough for distances from here
    arrays = heights, evidence.estimate - centre, evidence.variance, means - centre, sds**2
    height, estimate, variance, mean, spread = (torch.from_numpy(array).float() for array in arrays)
    size = max(1, _BLOCK_CELLS // (len(evidence.nodes) * len(means)))
    for start in range(0, len(evidence), size):
        rows = slice(start, start + size)
        gap = estimate[rows, :, None] - mean
        precision = (variance[rows, :, None] + spread).reciprocal_()
        yield (
            rows,
            gap,
            precision,
            precision.log().addcmul_(gap * precision, gap, value=-1).mul_(0.5).add_(height[rows, :, None]),
        )


def peaks(evidence: ReagentEvidence, noise: NoisePrior) -> np.ndarray:
    return (evidence.height + noise.log_weights(evidence.nodes)).max(1) - np.log(2 * np.pi) / 2


def by_node(evidence: ReagentEvidence, prior: NormalMixture) -> np.ndarray:
    """[reagents, nodes]: the likelihood of the noise precision."""
    weights = torch.from_numpy(prior.weights).float()
    blocks = joint_blocks(evidence, None, prior.means, prior.sds)
    return torch.cat([likelihood(joint.flatten(1)).view_as(joint) @ weights for *_, joint in blocks]).double().numpy()


def log_concave_prior(evidence: ReagentEvidence, noise: NoisePrior, mean: float, sd: float) -> NormalMixture:
    """Narrow normals on an even grid. `mean` and `sd` are those of the best Gaussian prior."""
    estimate, error = evidence.at(noise)
    sd = max(sd, float(np.median(error)) / 2)
    # A log-concave density has next to no mass 40 SDs out, so a wild estimate need not coarsen the grid.
    below, above = np.clip([mean - estimate.min(), estimate.max() - mean], 4 * sd, 40 * sd)
    low, high = mean - below, mean + above
    means = np.linspace(low, high, int(np.clip((high - low) / (sd / 6), 40, 150)))
    step = means[1] - means[0]
    sds = np.full(len(means), 0.7 * step)  # wide enough to leave no ripple
    weights = log_concave_weights(_by_component(evidence, noise, means, sds)[0], (mean - low) / step, max(sd / step, 1))
    return NormalMixture(weights.numpy(), means, sds)


def spike_prior(
    evidence: ReagentEvidence, noise: NoisePrior, mode: float, baseline: float | None
) -> tuple[NormalMixture, float]:
    """A spike at `mode`, a falling tail of any weight on each side, and a spike for reagents that match `baseline`.

    Also return the log-likelihood, less a constant of the evidence and the noise prior.
    """
    estimate, error = evidence.at(noise)
    nearest = 0.6 * float(np.median(error))
    reach = max(np.abs(estimate - mode).max(), 4 * nearest)
    steps = nearest * _STEP ** np.arange(np.log(reach / nearest) / np.log(_STEP) + 1)
    grid = np.concatenate([-steps[::-1], steps])
    spikes = [mode] if baseline in (None, mode) else [mode, baseline]
    means, sds = np.concatenate([spikes, mode + grid]), np.concatenate([np.zeros(len(spikes)), np.abs(grid) / 5])
    tails = half_normals(torch.from_numpy(grid), torch.from_numpy(steps[2:]))
    shapes = torch.block_diag(torch.eye(len(spikes)), tails.float())
    likelihoods, constant = _by_component(evidence, noise, means, sds)
    counts = torch.full((len(shapes),), 0.5 / len(shapes))  # so that no distance is ruled out
    counts[0] = min(_SPIKE_COUNTS, len(evidence) / 10)
    weights, value = learned_weights(likelihoods @ shapes.T, counts + 0.3, counts)
    return NormalMixture((weights @ shapes).double().numpy(), means, sds), float(value) + constant


def inactive_spread(evidence: ReagentEvidence, noise: NoisePrior, centre: float | None) -> float:
    """The largest SD that the data allow for a term which all replicates share, and which is not the effect.

    Inactive reagents lie at `centre`, or else at the median.
    """
    some = _spanning(evidence, noise)
    estimate, error = some.at(noise)
    centre = float(np.median(estimate)) if centre is None else centre
    # Hits lie mostly on one side, so the other shows how far inactive reagents can reach.
    sides = np.split(np.abs(estimate - centre), [np.searchsorted(estimate, centre)])
    sds = np.linspace(0, max(2 * min(np.median(side) if len(side) else 0 for side in sides), np.median(error)), 17)
    widened = (replace(some, variance=some.variance + sd**2) for sd in sds)
    values = np.array([spike_prior(wide, noise, centre, None)[1] for wide in widened])
    least = values.max() - _CLEAR_GAIN / 3
    last = np.flatnonzero(values > least)[-1]
    return float(np.interp(-least, -values[last : last + 2], sds[last : last + 2]))


def find_mode(evidence: ReagentEvidence, noise: NoisePrior, baseline: float | None) -> tuple[float, bool]:
    """Where the spike fits best, and whether it fits nearly as well at `baseline`."""
    some = _spanning(evidence, noise)
    ranked, error = some.at(noise)

    def loss(mode: float) -> float:
        return -spike_prior(some, noise, mode, None)[1]

    # The search starts from the densest third, since the likelihood is flat far from the peak.
    third = max(len(ranked) // 3, 1)
    first = (ranked[third:] - ranked[:-third]).argmin()
    typical = float(np.median(error))
    bounds = ranked[first] - typical, ranked[first + third] + typical
    if baseline is not None and is_cluster(ranked, baseline, typical):
        bounds = baseline - 2 * typical, baseline + 2 * typical  # the inactive few in a library of hits
    best = minimize_scalar(loss, bounds=bounds, method="bounded", options={"xatol": typical / 100})
    return float(best.x), baseline is not None and loss(baseline) < best.fun + _CLEAR_GAIN


def _spanning(evidence: ReagentEvidence, noise: NoisePrior) -> ReagentEvidence:
    return evidence[spanning(evidence.at(noise)[0], _SEARCHED)]


def _by_component(
    evidence: ReagentEvidence, noise: NoisePrior, means: np.ndarray, sds: np.ndarray
) -> tuple[Tensor, float]:
    """The likelihood [reagents, components], and the sum of the logs of the factors taken out of its rows."""
    blocks, constant = [], 0.0
    for *_, joint in joint_blocks(evidence, noise, means, sds):
        constant += float(joint.flatten(1).amax(1).double().sum())
        blocks.append(likelihood(joint.flatten(1)).view_as(joint).sum(1))
    return torch.cat(blocks), constant
