"""The likelihood of each gene's effect, with its reagents' efficacies and chance effects integrated out.

Effects are summed over a grid of levels, one gene at a time. A reagent with several genes passes on what the others
are thought to do, as in belief propagation.
"""

import itertools
from dataclasses import dataclass
from functools import reduce

import torch
from torch import Tensor

from torchdemeter.models.genes.chance import CORE, Chance
from torchdemeter.models.genes.effect_prior import EffectPrior
from torchdemeter.models.genes.efficacy import CLASS_MEANS, Classes
from torchdemeter.stats.narrow import few_sums
from torchdemeter.stats.sparse import SparseMatrix, bag_sums, segment_sums
from torchdemeter.stats.terms import Terms
from torchdemeter.stats.threads import chunk_length, for_each

MESSAGE_STEP = 0.6  # two genes that share reagents would each give way to the other at a whole step


@dataclass(frozen=True, eq=False)
class ReagentFit:
    """The first axis of each is the reagents."""

    score: Tensor  # the slope of the log-likelihood in the reagent's off-target effect
    efficacy: Tensor  # posterior mean
    classes: Tensor  # [reagents, classes of efficacy]: posterior probabilities
    by_component: Tensor  # [reagents, components of chance]: likelihoods
    expected: Tensor  # its on-target effect, as the genes' other reagents predict it
    expected_variance: Tensor
    on_target: Tensor  # posterior mean
    by_pair: Tensor  # [pairs]: each gene's part of that


class Levels(Terms):
    left_out: Tensor
    log_likelihood: Tensor

    def __init__(self, targets: Tensor, reagents: int, genes: int, levels: int) -> None:
        """`targets` is [2, pairs]: reagents and their genes."""
        device, (reagent, gene) = targets.device, targets
        # A reagent without a target gets a gene of its own, with no effect on it.
        loose = (torch.bincount(reagent, minlength=reagents) == 0).nonzero()[:, 0]
        gene = torch.cat([gene, genes + torch.arange(len(loose), device=device)])
        super().__init__({"genes": genes, "pairs": len(gene)}, device)
        shape = (genes + len(loose), reagents)
        self.pairs = SparseMatrix.build(gene, torch.cat([reagent, loose]), (gene < genes).float(), shape)
        self.share = 1 / self.pairs.column_totals(torch.ones_like(self.pairs.values))
        size, starts = chunk_length(len(CLASS_MEANS) * levels, device), self.pairs.row_starts.cpu()
        cuts = torch.searchsorted(starts, torch.arange(0, len(gene), size, device="cpu")).tolist()
        cuts = sorted({0, *cuts, shape[0]})
        self.chunks = [(a, b, int(starts[a]), int(starts[b])) for a, b in itertools.pairwise(cuts)]
        self.declare("log_likelihood", f"genes {levels}")
        self.declare("left_out", "pairs 2")  # for each pair: the gene's mean and variance without that reagent
        self.of_loose: Tensor | float = 0.0  # the log-likelihood of reagents without a target

    def first_genes(self) -> Tensor:
        """[reagents]: one gene of each, where a reagent without a target has its own."""
        return self.pairs.column_rows[self.pairs.column_starts[:-1]].long()

    def update(
        self,
        residual: Tensor,
        noise: Tensor,
        size: Tensor,
        exposure: Tensor,
        efficacy: Classes,
        chance: Chance,
        effects: EffectPrior,
        prior: Tensor,
    ) -> ReagentFit:
        """Refit, given residual = exposure x efficacy x effect + size x chance + noise, whose variance is given.

        `prior` [genes, levels] is all else that is known of each gene's effect.
        """
        pairs, reagent, levels = self.pairs, self.pairs.columns.long(), effects.levels
        exposure = (exposure[reagent] * pairs.values)[:, None]
        shares, means, variances = (
            term.index_select(1, reagent).T.contiguous()
            for term in (efficacy.shares, efficacy.means, efficacy.variances)
        )
        slope, scatter = means * exposure, variances * exposure**2  # [pairs, classes]
        reach, reach2 = (shares * slope).sum(1), (shares * (slope**2 + scatter)).sum(1)

        def knockdown(moments: Tensor) -> Tensor:
            mean, variance = moments.T
            return torch.stack([reach * mean, reach2 * (variance + mean**2) - (reach * mean) ** 2], dim=1)

        own = knockdown(self.left_out)
        other_mean, other_variance = (pairs.column_totals(own)[reagent] - own).T
        gap, core = residual[reagent] - other_mean, CORE * size[reagent]
        # The variance at each level: a grid point stands for its whole cell.
        floor = (noise[reagent] + other_variance.clamp_min(0) + core**2)[:, None].expand_as(slope)
        terms = torch.stack([floor, scatter, slope**2], dim=2)
        line = torch.stack([gap[:, None].expand_as(slope), -slope], dim=2)  # the residual at each level
        powers = torch.stack([levels**0, levels, levels**2])
        blur = torch.stack([levels**0, levels**2, effects.cells**2 / 12])
        log_prior = torch.cat([prior.log(), prior.new_zeros(len(pairs.row_starts) - 1 - len(prior), len(levels))])
        density, fall = chance.tables()
        log_likelihood, left_out = torch.empty_like(log_prior), torch.empty_like(self.left_out)
        plain, scored = (slope.new_empty(*slope.shape, 3) for _ in range(2))
        by_component = slope.new_empty(len(slope), len(chance.weights))

        def sum_grid(chunk: tuple[int, int, int, int]) -> None:
            first, last, begin, end = chunk
            part = slice(begin, end)
            root = (terms[part] @ blur).rsqrt_()  # [pairs, classes, levels]
            z = (line[part] @ powers[:2]).mul_(root)
            cells = chance.cells(z, root * core[part, None, None]).flatten()
            weight, heights = root * shares[part, :, None], density.index_select(0, cells).view_as(root)
            by_pair = reduce(Tensor.add_, (weight * heights).unbind(1))  # faster than sum() across a short axis
            logs = by_pair.log()
            log_likelihood[first:last] = totals = segment_sums(logs, pairs.row_starts[first : last + 1] - begin)
            others = totals.add(log_prior[first:last]).index_select(0, pairs.rows[part] - first).sub_(logs)
            others = others.sub_(others.amax(1, keepdim=True)).clamp_min_(-30).exp_()
            moments = few_sums(others, powers)
            left_out[part] = moments[:, 1:] / moments[:, :1]
            weight *= others.div_((others * by_pair).sum(1, keepdim=True))[:, None]
            starts = torch.arange(end - begin + 1, device=cells.device, dtype=cells.dtype) * root.shape[1:].numel()
            by_component[part] = bag_sums(chance.densities, cells, starts, weight.flatten())
            plain[part] = few_sums(heights.mul_(weight), powers)  # the posterior of class and level
            scored[part] = few_sums(heights.mul_(root).mul_(fall.index_select(0, cells).view_as(root)), powers)

        for_each(sum_grid, self.chunks, levels.device)
        self.log_likelihood = log_likelihood[: self.sizes["genes"]]
        self.of_loose = log_likelihood[self.sizes["genes"] :, 0].double().sum()
        left_out[:, 1] = (left_out[:, 1] - left_out[:, 0] ** 2).clamp_min(0)
        self.left_out.lerp_(left_out, MESSAGE_STEP)

        posterior = plain[..., 0] * means + scored[..., 1] * variances * exposure
        averaged = pairs.column_totals(torch.stack([scored[..., 0].sum(1), posterior.sum(1)], dim=1)).T * self.share
        classes, by_component = (pairs.column_totals(a) * self.share[:, None] for a in (plain[..., 0], by_component))
        by_pair = (plain[..., 1] * slope + scored[..., 2] * scatter).sum(1)
        expected, expected_variance = pairs.column_totals(knockdown(left_out)).T
        score, mean_efficacy = averaged
        return ReagentFit(
            score,
            mean_efficacy,
            classes,
            by_component,
            expected,
            expected_variance.clamp_min(0),
            pairs.column_totals(by_pair),
            by_pair,
        )
