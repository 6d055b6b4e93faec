"""Each reagent's posterior: a mixture of normals, one for each noise precision and component of the prior."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from torchdemeter.models.shrinkht.effect_priors import NormalMixture, joint_blocks, peaks
from torchdemeter.models.shrinkht.likelihoods import NoisePrior, ReagentValues
from torchdemeter.stats.mixtures import likelihood

INTERVAL = 0.025, 0.975
COLUMNS = "effect", "sd", "lower", "upper", "lfdr", "equivalent_replicates", "log_likelihood"
_NEGLIGIBLE = 1e-5  # the share of a component that the interval leaves out
_HALVINGS = 14


@dataclass(frozen=True)
class Hypothesis:
    """A reagent is a hit if `sign` x (effect - `edge`) > 0, where the edge is known to within `error`."""

    sign: int
    edge: float
    error: float = 0.0
    spike_error: float = 0.0  # of the first spike's place, if that was learned


def summarise(
    reagents: ReagentValues,
    prior: NormalMixture,
    noise: NoisePrior,
    nuisance_sd: dict[str, float],
    hypothesis: Hypothesis,
) -> dict[str, np.ndarray]:
    """Return `COLUMNS` for each reagent."""
    evidence = reagents.evidence(nuisance_sd, reagents.nodes(noise, prior.mean))
    others, leverage = (torch.from_numpy(part).float() for part in reagents.parameters(nuisance_sd, evidence.nodes))
    variance = torch.from_numpy(evidence.variance).float()
    kept = prior.weights > 0
    means, sds = prior.means[kept], prior.sds[kept]
    arrays = np.log(prior.weights[kept]), means - hypothesis.edge, sds**2
    log_weights, centres, spreads = (torch.from_numpy(array).float() for array in arrays)
    spikes, null_spikes = torch.from_numpy(sds == 0), (hypothesis.sign * centres <= 0).float()
    errors = hypothesis.error**2 + hypothesis.spike_error**2 * (torch.arange(len(means)) == 0)
    narrow = sds.min() > 0 and sds.max() < np.median(evidence.at(noise)[1]) / 3
    table = np.empty((len(COLUMNS), len(evidence)))
    for rows, gap, precision, joint in joint_blocks(evidence, noise, means, sds):
        flat = joint.add_(log_weights).flatten(1)
        shares = likelihood(flat).view_as(joint)
        total = shares.sum((1, 2))
        shares /= total[:, None, None]
        data_weight = precision.mul_(spreads)
        centre, spread = gap.mul_(data_weight).add_(centres), data_weight.mul_(variance[rows, :, None])

        null = _normal_cdf(-hypothesis.sign * centre * (spread + hypothesis.error**2 + 1e-30).rsqrt_())
        null[..., spikes] = null_spikes[spikes]
        node_share = shares.sum(2)
        node_mean = (shares * centre).sum(2) / node_share
        within = (shares * (centre - node_mean[..., None]).square_().add_(spread)).sum(2)
        mean = (node_share * node_mean).sum(1)
        sd = (within + node_share * (node_mean - mean[:, None]) ** 2).sum(1).sqrt()
        parameters = (node_share * others[rows] + within * leverage[rows]).sum(1)
        spread += errors
        sd = (sd**2 + shares.sum(1) @ errors).sqrt()
        parts = _over_nodes(shares, centre, spread) if narrow else (shares, centre, spread)
        lower, upper = _interval(mean, sd, *(part.flatten(1) for part in parts))
        lfdr = null.mul_(shares).sum((1, 2)).clamp_max(1)
        table[:, rows] = torch.stack([mean, sd, lower, upper, lfdr, parameters, flat.amax(1) + total.log()]).numpy()
    columns = dict(zip(COLUMNS, table, strict=True))
    for name in "effect", "lower", "upper":
        columns[name] += hypothesis.edge
    columns["equivalent_replicates"] = (~np.isnan(reagents.values)).sum(1) / columns["equivalent_replicates"]
    columns["log_likelihood"] += peaks(evidence, noise)
    return columns


def _over_nodes(shares: Tensor, centre: Tensor, spread: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """One normal for each component, whose posterior hardly depends on the noise if it is much narrower than that."""
    share = shares.sum(1)
    middle = (shares * centre).sum(1) / share
    return share, middle, (centre - middle[:, None]).square_().add_(spread).mul_(shares).sum(1) / share


def _interval(mean: Tensor, sd: Tensor, shares: Tensor, centre: Tensor, spread: Tensor) -> list[Tensor]:
    """Quantiles of mixtures [rows, components], by bisection, which a spike's jump does not upset."""
    large = shares > _NEGLIGIBLE
    width = int(large.sum(1).max())
    # Each row's large components move to its front; the others land in a spare column.
    places = torch.where(large, large.cumsum(1) - 1, width)
    shares, centre, spread = (
        part.new_zeros(len(part), width + 1).scatter_(1, places, part)[:, :width] for part in (shares, centre, spread)
    )
    shares, scale = shares / shares.sum(1, keepdim=True), (spread + 1e-30).rsqrt_()
    ends = []
    for level in INTERVAL:
        # By Cantelli's inequality, the quantile lies between these.
        low, high = mean - sd * (1 / level - 1) ** 0.5, mean + sd * (level / (1 - level)) ** 0.5
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            below = _normal_cdf((middle[:, None] - centre).mul_(scale)).mul_(shares).sum(1) < level
            low, high = torch.where(below, middle, low), torch.where(below, high, middle)
        # An end that falls on a spike is given exactly, so that the interval holds the spike.
        on_spike = (spread == 0) & (shares > 0) & (centre >= low[:, None]) & (centre <= high[:, None])
        ends.append(torch.where(on_spike.any(1), centre.where(on_spike, -torch.inf).amax(1), (low + high) / 2))
    return ends


def _normal_cdf(z: Tensor) -> Tensor:
    """In place. Unlike `torch.special.ndtr`, it keeps its digits far into the lower tail."""
    return z.clamp_(-9, 9).mul_(-(0.5**0.5)).erfc_().mul_(0.5)
