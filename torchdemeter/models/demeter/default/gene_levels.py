"""Each gene's level, its mean over the lines, from its hairpins' means, with their efficacies integrated out.

Levels are summed over a grid, one gene at a time. Given a level, a hairpin's mean is a mixture of Gaussians, one
for each class of efficacy, widened by an off-target effect that no seed explains.
"""

import itertools
from dataclasses import dataclass

import torch
from torch import Tensor

from torchdemeter.models.demeter.default.efficacy import Classes
from torchdemeter.models.demeter.module import Demeter2
from torchdemeter.stats.sparse import SparseMatrix, segment_sums
from torchdemeter.stats.terms import Terms

CHUNK_PAIRS = {"cpu": 2**11, "cuda": 2**18}
OFF_TARGET_VARIANCE = 0.2  # before any data
PRIOR_HAIRPINS = 20.0
SKEW = 0.2  # off-target effects mostly deplete, so with many lines the lower side is wider by this share
# Of the Student-t for a hairpin's mean. With few lines, a hairpin that stands out from its gene's others is as likely
# to be the one that works as to be off-target, so the tails start light and grow heavier with the lines.
LEAST_DEGREES, SINGLE_LINE_DEGREES = 5.0, 25.0


@dataclass(frozen=True, eq=False)
class HairpinFit:
    """What a hairpin's own mean adds to the knowledge from its gene's other hairpins. All are [hairpins]."""

    score: Tensor  # the slope of the log-likelihood in the hairpin's off-target mean
    curvature: Tensor
    efficacy: Tensor  # posterior mean
    classes: Tensor  # [classes, hairpins]: posterior probabilities


class GeneLevels(Terms):
    off_target_variance: Tensor
    left_out: Tensor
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
        self.declare("off_target_variance", "", OFF_TARGET_VARIANCE)
        self.declare("log_likelihood", f"genes {len(levels)}")
        self.sizes["pairs"] = len(gene)
        self.declare("left_out", "pairs 2")  # for each pair: the gene's mean and variance without that hairpin

    def update(
        self,
        value: Tensor,
        noise: Tensor,
        signal: Tensor,
        efficacy: Classes,
        prior: Tensor,
        lines: Tensor,
        *,
        learn: bool,
    ) -> HairpinFit:
        """Refit, given each hairpin's mean less its seed effects, the variance of that, and the screen signal behind
        it. `prior` [genes, levels] is what else is known of each level."""
        pairs, hairpin = self.pairs, self.pairs.columns.long()
        reach = (efficacy.mean() * signal)[hairpin] * pairs.values
        own = self.left_out * torch.stack([reach, reach**2], dim=1)
        other_mean, other_variance = (pairs.column_totals(own)[hairpin] - own).T
        doubt = lines.clamp_min(1).mean().rsqrt()
        degrees, skew = LEAST_DEGREES + (SINGLE_LINE_DEGREES - LEAST_DEGREES) * doubt, SKEW * (1 - doubt)
        gap = value[hairpin] - other_mean
        floor = noise[hairpin] + other_variance.clamp_min(0) + self.off_target_variance
        weight = efficacy.shares[:, hairpin]  # [classes, pairs]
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
            lean = z.sign().mul_(skew).add_(1)
            z *= lean
            tail = z.square().add_(degrees).reciprocal_().mul_(degrees + 1)  # the weight of a Student-t residual
            joint = tail.log().mul_((degrees + 1) / 2).clamp_min_(-25).exp_().mul_(root).mul_(weight[:, part, None])
            by_pair = joint.sum(0)
            logs = by_pair.log()
            log_likelihood[first:last] = totals = segment_sums(logs, pairs.row_starts[first : last + 1] - begin)
            others = totals.add(prior[first:last].log()).index_select(0, pairs.rows[part] - first).sub_(logs)
            others = others.sub_(others.amax(1, keepdim=True)).clamp_min_(-30).exp_()
            moments = others @ powers
            left_out[part] = moments[:, 1:] / moments[:, :1]
            joint *= others.div_((others * by_pair).sum(1, keepdim=True))
            sums[0, ..., part] = joint @ powers[:, 0]
            z *= root.mul_(lean)
            joint *= tail
            sums[1:3, ..., part] = (joint.mul_(z) @ powers[:, :2]).permute(2, 0, 1)
            sums[3, ..., part] = joint.mul_(z).div_(lean.square_()) @ powers[:, 0]
        self.log_likelihood = log_likelihood[: self.sizes["genes"]]
        left_out[:, 1] = (left_out[:, 1] - left_out[:, 0] ** 2).clamp_min(0)
        self.left_out.lerp_(left_out, 0.6)

        chance, score, by_level, square = sums
        information = chance / (floor + scatter * (left_out[:, 1] + left_out[:, 0] ** 2))
        score, square, information = score.sum(0), square.sum(0), information.sum(0)
        if learn:
            self._learn(square, information, self.share[hairpin] * (noise[hairpin] < 1e3))
        curvature = torch.maximum(information - square + score**2, information / 4)
        posterior = chance * efficacy.means[:, hairpin] + by_level * efficacy.variances[:, hairpin] * exposure
        by_hairpin = pairs.column_totals(torch.stack([score, curvature, posterior.sum(0), *chance], dim=1))
        by_hairpin = by_hairpin.T * self.share
        return HairpinFit(by_hairpin[0], by_hairpin[1], by_hairpin[2], by_hairpin[3:])

    def _learn(self, square: Tensor, information: Tensor, weight: Tensor) -> None:
        """One scoring step for the variance of unexplained off-target effects."""
        variance, pull = self.off_target_variance, PRIOR_HAIRPINS / OFF_TARGET_VARIANCE**2
        gradient = (square - information) @ weight + pull * (OFF_TARGET_VARIANCE - variance)
        variance += (gradient / (information**2 @ weight + pull)).clamp(-variance / 2, variance)
