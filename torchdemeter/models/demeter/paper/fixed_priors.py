"""The paper's priors: fixed Gaussians, under which the posterior means of all shared terms are one ridge regression."""

from collections.abc import Iterable, Mapping, Sequence

import torch
from torch import Tensor

from torchdemeter.models.demeter.inference.blocks import Block
from torchdemeter.models.demeter.inference.census import Census
from torchdemeter.models.demeter.inference.evidence import Evidence
from torchdemeter.models.demeter.inference.offsets import HairpinOffsets
from torchdemeter.models.demeter.inference.ranks import Ranks
from torchdemeter.models.demeter.inference.solver import Solution
from torchdemeter.models.demeter.module import Demeter2
from torchdemeter.stats.ridge import conjugate_gradients
from torchdemeter.stats.terms import Terms, untouched_zeros
from torchdemeter.stats.threads import add_to

MEAN_ITERATIONS = 15


class FixedPriors(Terms):
    """Holds efficacies, signal and scales still. The variances are those of the paper's factorised posterior."""

    KEPT = ("off_target", "hairpin_offset", "screen_offset")  # from the first stage, beside its effects
    MEANS = ("gene_mean", "seed_mean", "further_mean")
    GAUSSIAN = (*MEANS, *KEPT)

    level: Tensor
    shift: Tensor
    mean_variance: Tensor
    off_target_variance: Tensor
    hairpin_offset_variance: Tensor
    screen_offset_variance: Tensor

    def __init__(self, module: Demeter2, census: Census, precisions: Mapping[str, float], ranks: Ranks) -> None:
        """`precisions` are those of the priors of the `GAUSSIAN` terms that the module has."""
        super().__init__(module.sizes, module.in_batch.device)
        self.module, self.census, self.precisions, self.ranks = module, census, precisions, ranks
        self.fit_noise = self.variational = False
        by_kind = [torch.full_like(getattr(module, name), precisions.get(name, 1.0)) for name in self.MEANS]
        self.mean_precision = torch.cat(by_kind)
        self.declare("level", "effects")  # the mean effect plus the mean of the lines' deviations
        self.declare("shift", "batches")  # the part of the screens' offsets that was fitted with the shared terms
        self.declare("mean_variance", "effects")
        self.declare("off_target_variance", "hairpins")
        self.declare("hairpin_offset_variance", "batches hairpins")
        self.declare("screen_offset_variance", "batches lines")
        for name in self.KEPT:
            self.declare(f"first_{name}", " ".join(module.axes[name]))
        self.first_effects = untouched_zeros(module.deviations.shape, module.deviations.device)

    def end_first_stage(self, blocks: Iterable[Block]) -> None:
        for name in self.KEPT:
            getattr(self, f"first_{name}").copy_(getattr(self.module, name))
        for block in blocks:
            self.first_effects[block.lines] = self.module.deviations[block.lines] + self.module.effect_means()

    def observe(self, block: Block, solution: Solution, residuals: Sequence[Tensor], evidence: Evidence) -> None:
        module, census = self.module, self.census
        scores, steps = [], []
        for part, weight, residual in zip(block.parts, solution.noise_weights, residuals, strict=True):
            place, of_offset = (part.batch, block.lines), self.precisions["screen_offset"]
            self.screen_offset_variance[place] = variance = 1 / (weight.sum(0) + of_offset)
            score = weight * residual
            step = (score.sum(0) - of_offset * module.screen_offset[place]) * variance
            module.screen_offset[place] += step
            steps.append(step)
            scores.append(score.addcmul_(weight, self.shift[part.batch] - step))
        evidence.add_means(module, block, solution.noise_weights, scores)
        evidence.add_deviations(solution)
        if solution.prior:
            precision = solution.prior.precision * solution.curvature.sign()
            moment = precision * (solution.deviations - solution.prior.mean)
            add_to(evidence.spread.T[:2], [precision.sum(1), moment.sum(1)])
        if not self.fit_noise:
            return
        uncertain = self._knockdown_variance(block, solution) if self.variational else None
        for part, residual, step in zip(block.parts, residuals, steps, strict=True):
            place, squares = (part.batch, block.lines), residual.sub_(step).square_()
            if uncertain is not None:
                squares.addcmul_(part.narrow(uncertain), module.screen_scale[place] ** 2)
                squares += self.hairpin_offset_variance[part.batch, part.hairpins, None]
                squares += self.screen_offset_variance[place]
            module.noise_variance[place] = (squares.mul_(part.mask()).sum(0) / census.screen_values[place]).clamp_min(
                1e-6
            )

    def update(self, evidence: Evidence) -> None:
        """Solve for the mean effects and all offsets, together with a shift of every line's deviations.

        Without that shift only the prior would move effect between a mean and its deviations, and very slowly.
        """
        module, census = self.module, self.census
        precisions, design = self.precisions, module.design()
        self.ranks.share_lines(module.screen_offset, module.noise_variance, self.screen_offset_variance)
        count, scale, signal, value = evidence.by_batch.permute(2, 0, 1).contiguous()
        scale2, scale_signal, signal2, value_scale, value_signal = evidence.by_hairpin.T.contiguous()
        offsets = HairpinOffsets(count, scale, scale2, precisions["hairpin_offset"], precisions["off_target"])
        genes, seeds = design.genes.scaled_rows(module.gene_efficacy), module.weighted(design, design.off_targets)
        to_genes, to_seeds = genes.transposed(), seeds.transposed()
        lines = census.effect_lines.clamp_min(1)
        # Under a prior other than the usual one, each line's deviation has a precision of its own.
        precision, moment = evidence.spread[:, :2].T
        mean_deviation = (moment / precision).where(precision > 0, evidence.deviation / lines)
        precision = precision.where(precision > 0, lines / module.effect_spreads() ** 2)
        level_precision = 1 / (1 / self.mean_precision + 1 / precision)
        prior = torch.cat([level_precision, precisions["screen_offset"] * census.screened.sum(1)])
        sizes = [module.sizes["effects"], module.sizes["batches"]]

        def pull(unknowns: Tensor, data: float) -> tuple[Tensor, Tensor, Tensor]:
            """Return the gradient for the effects and each batch's offset, and the best hairpin offsets."""
            effects, shift = unknowns.split(sizes)
            on, off, shift = genes @ effects, seeds @ effects, shift[:, None]
            by_one = data * value - count * shift - scale * off - signal * on
            by_scale = data * value_scale - (scale * shift).sum(0) - scale2 * off - scale_signal * on
            batch_offset, off_target = offsets(by_one, by_scale)
            by_signal = data * value_signal - (signal * (shift + batch_offset)).sum(0)
            by_signal -= scale_signal * (off + off_target) + signal2 * on
            # At their optimum, the offsets' pull from the data equals the pull from their prior.
            by_effect = to_genes @ by_signal + to_seeds @ (precisions["off_target"] * off_target)
            return torch.cat([by_effect, precisions["hairpin_offset"] * batch_offset.sum(1)]), batch_offset, off_target

        held = torch.cat([mean_deviation, module.screen_offset.sum(1) / census.screened.sum(1) - self.shift])
        start = torch.cat([self.level - mean_deviation, self.shift])
        absorbed = precisions["off_target"] * (1 - precisions["off_target"] * offsets.variance)
        by_signal = signal2 - scale_signal**2 / scale2.clamp_min(1e-12) + absorbed
        diagonal = torch.cat([
            genes.squared().transposed() @ by_signal + seeds.squared().transposed() @ absorbed,
            (module.in_batch * absorbed).sum(1),
        ])  # fmt: skip
        step, _ = conjugate_gradients(
            lambda direction: prior * direction - pull(direction, 0.0)[0],
            pull(start, 1.0)[0] - prior * (start + held),
            diagonal + prior,
            MEAN_ITERATIONS,
        )
        effects, shift = (start + step).split(sizes)
        _, module.hairpin_offset.data, module.off_target.data = pull(start + step, 1.0)
        self.level = effects + mean_deviation
        means = self.level * level_precision / self.mean_precision
        self.deviation_shift = effects - means  # what the next visit will add to each line's deviations
        module.gene_mean.data, module.seed_mean.data, module.further_mean.data = module.by_kind(means)
        module.screen_offset += (shift - self.shift)[:, None] * census.screened
        self.shift = shift
        curvature = genes.squared().transposed() @ signal2 + seeds.squared().transposed() @ scale2
        self.mean_variance = 1 / (curvature + self.mean_precision)
        self.off_target_variance = 1 / (scale2 + precisions["off_target"])
        self.hairpin_offset_variance = offsets.batch_variance

    def deviation_variance(self, solution: Solution) -> Tensor:
        return (solution.curvature + solution.prior_precision(self.module)).reciprocal_()

    def _knockdown_variance(self, block: Block, solution: Solution) -> Tensor:
        module = self.module
        variance = self.deviation_variance(solution).add_(self.mean_variance[:, None])
        total = module.weighted(block.design).squared() @ variance.mul_(module.signal(block.lines).square_())
        return total.add_(self.off_target_variance[block.design.hairpins, None])
