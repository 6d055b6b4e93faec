"""Each gene's level, its mean over the lines, from its hairpins' means, with their efficacies integrated out.

Levels are summed over a grid, one gene at a time. Given a level, everything else about a hairpin is a small
mixture of Gaussians: three classes of efficacy, and an unexplained off-target effect that is ordinary or large.
"""

import itertools
from dataclasses import dataclass

import torch
from torch import Tensor

from torchdemeter.models.demeter.efficacy import Classes
from torchdemeter.models.demeter.module import Demeter2
from torchdemeter.stats.sparse import SparseMatrix, segment_sums
from torchdemeter.stats.terms import Terms

CHUNK_PAIRS = {"cpu": 2**11, "cuda": 2**18}
OFF_TARGET_START = ((0.9, 0.1), (0.0, 0.0), (0.15, 0.8))  # shares, means and variances of the two kinds
PRIOR_HAIRPINS = 20.0


@dataclass(frozen=True, eq=False)
class HairpinFit:
    """What a hairpin's own mean adds to the knowledge from its gene's other hairpins. All are [hairpins]."""

    score: Tensor  # the slope of the log-likelihood in the hairpin's off-target mean
    curvature: Tensor
    efficacy: Tensor  # posterior mean
    classes: Tensor  # [classes, hairpins]: posterior probabilities


class GeneLevels(Terms):
    off_target_prior: Tensor
    log_likelihood: Tensor

    def __init__(self, module: Demeter2, levels: Tensor, cells: Tensor) -> None:
        device = levels.device
        super().__init__(module.sizes, device)
        self.levels, self.cells = levels, cells
        hairpin, gene = module.gene_incidence.indices()
        hairpins, genes = module.sizes["hairpins"], module.sizes["genes"]
        # A hairpin without a target gets a gene of its own, with no effect on it.
        loose = (torch.bincount(hairpin, minlength=hairpins) == 0).nonzero()[:, 0]
        gene = torch.cat([gene, genes + torch.arange(len(loose), device=device)])
        shape = (genes + len(loose), hairpins)
        self.pairs = SparseMatrix.build(gene, torch.cat([hairpin, loose]), (gene < genes).float(), shape)
        self.share = 1 / self.pairs.column_totals(torch.ones_like(self.pairs.values))
        size, starts = CHUNK_PAIRS["cpu" if device.type == "cpu" else "cuda"], self.pairs.row_starts.cpu()
        cuts = torch.searchsorted(starts, torch.arange(0, len(gene), size, device="cpu")).tolist()
        self.chunks = [(a, b, int(starts[a]), int(starts[b])) for a, b in itertools.pairwise(sorted({*cuts, shape[0]}))]
        self.start = torch.tensor(OFF_TARGET_START, device=device)
        self.declare("off_target_prior", "3 2", self.start)
        self.declare("log_likelihood", f"genes {len(levels)}")
        self.sizes["pairs"] = len(gene)
        self.declare("left_out", "pairs 2")  # for each pair: the gene's mean and variance without that hairpin

    def off_target_variance(self) -> Tensor:
        share, mean, variance = self.off_target_prior
        return share @ (variance + mean**2)

    def update(
        self, value: Tensor, noise: Tensor, signal: Tensor, efficacy: Classes, prior: Tensor, *, learn: bool
    ) -> HairpinFit:
        """Refit, given each hairpin's mean less its seed effects, the variance of that, and the screen signal behind
        it. `prior` [genes, levels] is what else is known of each level."""
        pairs, hairpin = self.pairs, self.pairs.columns.long()
        reach = (efficacy.mean() * signal)[hairpin] * pairs.values
        own = self.left_out * torch.stack([reach, reach**2], dim=1)
        other_mean, other_variance = (pairs.column_totals(own)[hairpin] - own).T
        share, kind_mean, kind_variance = self.off_target_prior[:, :, None, None]
        # Axes: kind of off-target effect, class of efficacy, pair.
        gap = value[hairpin] - other_mean - kind_mean
        floor = noise[hairpin] + other_variance.clamp_min(0) + kind_variance
        weight = share * efficacy.shares[:, hairpin]
        exposure = signal[hairpin] * pairs.values
        slope, scatter = efficacy.means[:, hairpin] * exposure, efficacy.variances[:, hairpin] * exposure**2
        prior = torch.cat([prior, prior.new_ones(len(pairs.row_starts) - 1 - len(prior), prior.shape[1])])
        log_likelihood, powers = torch.empty_like(prior), torch.stack([self.levels**0, self.levels, self.levels**2], 1)
        sums, left_out = weight.new_empty(4, *weight.shape), torch.empty_like(self.left_out)
        blur = torch.stack([self.levels**2, self.cells**2 / 12])  # a grid point stands for its whole cell
        for first, last, begin, end in self.chunks:
            part = slice(begin, end)
            spread = torch.stack([scatter[:, part], slope[:, part] ** 2], dim=2) @ blur
            root = (floor[..., part, None] + spread).rsqrt_()
            z = (gap[..., part, None] - slope[:, part, None] * self.levels).mul_(root)
            joint = z.square().clamp_max_(50).mul_(-0.5).exp_().mul_(root).mul_(weight[..., part, None])
            by_pair = joint.sum((0, 1))
            logs = by_pair.log()
            log_likelihood[first:last] = totals = segment_sums(logs, pairs.row_starts[first : last + 1] - begin)
            others = totals.add(prior[first:last].log()).index_select(0, pairs.rows[part] - first).sub_(logs)
            others = others.sub_(others.amax(1, keepdim=True)).clamp_min_(-30).exp_()
            moments = others @ powers
            left_out[part] = moments[:, 1:] / moments[:, :1]
            joint *= others.div_((others * by_pair).sum(1, keepdim=True))
            sums[0, ..., part] = joint @ powers[:, 0]
            z *= root
            sums[1:3, ..., part] = (joint.mul_(z) @ powers[:, :2]).permute(3, 0, 1, 2)
            sums[3, ..., part] = joint.mul_(z) @ powers[:, 0]
        self.log_likelihood = log_likelihood[: self.sizes["genes"]]
        left_out[:, 1] = (left_out[:, 1] - left_out[:, 0] ** 2).clamp_min(0)
        self.left_out.lerp_(left_out, 0.6)

        chance, score, by_level, square = sums
        information = chance / (floor + scatter * (left_out[:, 1] + left_out[:, 0] ** 2))
        if learn:
            self._learn(sums, information, self.share[hairpin] * (noise[hairpin] < 1e3))
        mean_score, mean_information = score.sum((0, 1)), information.sum((0, 1))
        curvature = torch.maximum(mean_information - square.sum((0, 1)) + mean_score**2, mean_information / 4)
        classes = chance.sum(0)
        posterior = classes * efficacy.means[:, hairpin] + by_level.sum(0) * efficacy.variances[:, hairpin] * exposure
        by_hairpin = pairs.column_totals(torch.stack([mean_score, curvature, posterior.sum(0), *classes], dim=1))
        by_hairpin = by_hairpin.T * self.share
        return HairpinFit(by_hairpin[0], by_hairpin[1], by_hairpin[2], by_hairpin[3:])

    def _learn(self, sums: Tensor, information: Tensor, weight: Tensor) -> None:
        """One scoring step for the prior of unexplained off-target effects."""
        chance, score, _, square = sums.sum(2) @ weight
        first = information.sum(1) @ weight
        second = (information**2 / sums[0].clamp_min(1e-12)).sum(1) @ weight
        (share, mean, variance), (start_share, start_mean, start_variance) = self.off_target_prior, self.start
        pull = PRIOR_HAIRPINS * start_share / start_variance
        share.copy_((chance + PRIOR_HAIRPINS * start_share) / (chance.sum() + PRIOR_HAIRPINS))
        step = (square - first + pull * (start_variance - variance) / start_variance) / (second + pull / start_variance)
        variance += step.clamp(-variance / 2, variance)
