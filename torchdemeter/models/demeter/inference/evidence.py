"""What cell lines say about the shared terms: sums over lines, which add up across blocks, steps and ranks.

They are the natural parameters of a Gaussian likelihood for each shared term.
"""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from torchdemeter.models.demeter.inference.blocks import Block, Part
from torchdemeter.models.demeter.inference.solver import Marginals, Solution
from torchdemeter.models.demeter.module import Demeter2
from torchdemeter.results.checkpoints import EVIDENCE
from torchdemeter.stats.narrow import few_sums, one_plus, row_sums
from torchdemeter.stats.threads import add_to

# The axes of each. The checkpoint's schema also says what they mean.
FIELDS = {name: axes for name, (axes, _) in EVIDENCE.items()}


class Evidence:
    """Named views of one flat tensor."""

    by_batch: Tensor
    by_hairpin: Tensor
    deviation: Tensor
    gene_efficacy: Tensor
    seed_efficacy: Tensor
    precision: Tensor
    noise: Tensor
    spread: Tensor
    signal_slope: Tensor

    def __init__(self, module: Demeter2, flat: Tensor | None = None) -> None:
        self.flat = module.off_target.new_zeros(evidence_length(module.sizes)) if flat is None else flat
        vars(self).update(split_evidence(module.sizes, self.flat))
        self._by_batch: dict[int, Tensor] = {}  # [9, hairpins]: sums of the regressors' products, and of residuals

    def add_means(self, module: Demeter2, block: Block, weights: Sequence[Tensor], scores: Sequence[Tensor]) -> None:
        """Add what the block says about hairpins' means, from each part's weights, and those times its residuals."""
        signal = module.screen_signal[block.lines]
        for part, weight, score in zip(block.parts, weights, scores, strict=True):
            scale = module.screen_scale[part.batch, block.lines]
            regressors = torch.stack([torch.ones_like(scale), scale, scale * signal])
            if part.batch not in self._by_batch:
                self._by_batch.setdefault(part.batch, weight.new_zeros(9, len(weight)))  # another block may be first
            sums = self._by_batch[part.batch]
            add_to(sums[:6], torch.cat([regressors, regressors[1:] * scale, regressors[2:] ** 2]) @ weight.T)
            add_to(sums[6:], few_sums(score, regressors).T)

    def add_deviations(self, solution: Solution) -> None:
        add_to(self.deviation, row_sums(solution.deviations))

    def completed(self, module: Demeter2) -> Tensor:
        """Return the flat tensor once all blocks are added, with the hairpins' fitted means back in their residuals."""
        on_target, by_seeds = module.hairpin_means()
        for batch in sorted(self._by_batch):
            rows, (gram, moments) = module.design(batch).hairpins, self._by_batch.pop(batch).split([6, 3])
            fitted = torch.stack([module.hairpin_offset[batch], by_seeds + module.off_target, on_target])[:, rows]
            for term, products in zip(fitted, ((0, 1, 2), (1, 3, 4), (2, 4, 5)), strict=True):
                moments += term * torch.stack([gram[product] for product in products])
            add_to(self.by_batch[batch].T, [*gram[:3], moments[0]], rows)
            add_to(self.by_hairpin.T, [*gram[3:], *moments[1:]], rows)
        return self.flat

    def add_efficacies(
        self, module: Demeter2, block: Block, solution: Solution, seen: Marginals, score: Tensor
    ) -> None:
        """Add how each hairpin follows its genes and seeds from line to line. `score` is weight x residual."""
        design, means = block.design, module.effect_means()[:, None]
        changes = (solution.deviations + means).mul_(solution.signal).sub_(means)
        for sums, incidence, efficacy, leverage in (
            (self.gene_efficacy, design.genes, module.gene_efficacy, seen.gene_leverage),
            (self.seed_efficacy, design.seeds, module.seed_efficacy, seen.seed_leverage),
        ):
            change, efficacy = incidence @ changes, efficacy.index_select(0, design.hairpins)
            gradient = row_sums(change * score)
            information = row_sums(change.square_().mul_(seen.precision))
            entries = [information, information * efficacy + gradient, row_sums(leverage) / efficacy]
            add_to(sums.T, entries, design.hairpins)

    def add_spreads(self, module: Demeter2, weight: Tensor, score: Tensor) -> None:
        """Add how far each effect varies between lines."""
        variance = module.effect_spreads() ** 2
        information = row_sums(weight.square())
        entries = [row_sums(score.square()), row_sums(weight), information, information * variance]
        add_to(self.spread.T, entries)


def noise_share(module: Demeter2, part: Part, weight: Tensor) -> Tensor:
    """[hairpins, lines]: the share of a knockdown's variance, 1 / `weight`, that is not its `offset_variance`."""
    return one_plus(weight, -module.offset_variance.index_select(0, part.hairpins)[:, None]).clamp_min_(0.01)


def deviation_scores(module: Demeter2, solution: Solution, seen: Marginals) -> tuple[Tensor, Tensor]:
    """Return the precision w of each unshrunk deviation x under its prior, and w x."""
    kept = (seen.information * module.effect_spreads()[:, None] ** 2).add_(1).reciprocal_()
    score = torch.addcmul(solution.gradient, seen.information, solution.deviations).mul_(kept)
    return kept.mul_(seen.information), score


def evidence_length(sizes: Mapping[str, int]) -> int:
    return sum(map(math.prod, _shapes(sizes).values()))


def split_evidence(sizes: Mapping[str, int], flat: Tensor) -> dict[str, Tensor]:
    shapes = _shapes(sizes)
    views = flat.split([math.prod(shape) for shape in shapes.values()], dim=-1)
    return {name: view.unflatten(-1, shape) for (name, shape), view in zip(shapes.items(), views, strict=True)}


def _shapes(sizes: Mapping[str, int]) -> dict[str, list[int]]:
    return {name: [sizes[a] if a in sizes else int(a) for a in axes.split()] for name, axes in FIELDS.items()}
