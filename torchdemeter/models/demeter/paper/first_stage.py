"""The paper's first stage: block coordinate ascent to point estimates (its steps 3 to 7)."""

from collections.abc import Callable, Iterable, Iterator

import torch
from torch import Tensor

from torchdemeter.library.controls import Controls
from torchdemeter.models.demeter.inference.blocks import Block, EachBlock, Part
from torchdemeter.models.demeter.inference.guide import LineGuide
from torchdemeter.models.demeter.inference.offsets import HairpinOffsets
from torchdemeter.models.demeter.inference.screen_terms import SLOPE_FLOOR, line_sums, regression_sums
from torchdemeter.models.demeter.paper.fixed_priors import FixedPriors
from torchdemeter.models.demeter.presets import Settings
from torchdemeter.stats.narrow import row_sums
from torchdemeter.stats.threads import add_to

STOP_BELOW = 1e-5  # the share of the loss that a round must remove
SLOPE_PASSES = 2
OFFSET_ITERATIONS = 12


class FirstStage:
    def __init__(
        self, priors: FixedPriors, each_block: EachBlock, controls: Controls | None, settings: Settings
    ) -> None:
        self.priors, self.module, self.census, self.ranks = priors, priors.module, priors.census, priors.ranks
        self.each_block, self.settings = each_block, settings
        self.controls = None if settings.signal_from_likelihood else controls

    def fit_point_terms(self) -> None:
        """Steps 4 to 6: efficacies, screen signal and screen scales, each given the rest."""
        if self.settings.fit_efficacies:
            self._fit_efficacies()
        if self.controls and len(self.controls.positive):
            self._signal_from_controls(self.controls)
        else:
            self._fit_slopes(self.module.screen_signal.data[None], self._signal_mix)
        self.module.screen_signal /= self.module.screen_signal.mean()
        self._fit_slopes(self.module.screen_scale.data, self._scale_mix)
        self.module.screen_scale /= self.module.screen_scale[self.census.screened > 0].mean()

    def solve_lines(self, guide: LineGuide, block: Block) -> Tensor:
        """Refit the deviations of the block's lines, and return twice their part of the loss."""
        module, visit = self.module, guide.visit(block)
        guide.store(block, visit.solution)
        by_line = (visit.solution.deviations / module.effect_spreads()[:, None]).square_().sum(0).double()
        for part, residual in zip(block.parts, guide.residuals(visit), strict=True):
            variance = module.noise_variance[part.batch, block.lines]
            by_line += residual.square_().mul_(part.mask()).sum(0) / variance + part.count * variance.log()
        return by_line.sum()

    def loss(self, of_blocks: Iterable[Tensor]) -> float:
        """Half of the squared error and of the precision-weighted squares of all effects and offsets."""
        module = self.module
        total = self.ranks.total(sum(of_blocks, module.off_target.new_zeros((), dtype=torch.float64)))
        for name, precision in self.priors.precisions.items():
            total += precision * getattr(module, name).double().square().sum()
        return float(total) / 2

    def _weights(self, block: Block) -> Iterator[tuple[Part, Tensor]]:
        for part in block.parts:
            yield part, part.mask().div_(self.module.noise_variance[part.batch, block.lines])

    def _fit_efficacies(self) -> None:
        module, precisions = self.module, self.priors.precisions
        # With the regressors (on-target, seed) and the value: their sums alone, times the scale, and in pairs.
        plain = module.off_target.new_zeros(5, *module.hairpin_offset.shape)
        scaled = module.off_target.new_zeros(4, len(module.off_target))
        pairs = module.off_target.new_zeros(2, 3, len(module.off_target))

        def add_block(block: Block) -> None:
            effects = (module.deviations.index_select(0, block.lines) + module.effect_means()).T
            effects = module.signal(block.lines).mul_(effects)
            for part in block.parts:
                place, mask = (part.batch, block.lines), part.mask()
                design, scale, weight = (
                    module.design(part.batch),
                    module.screen_scale[place],
                    1 / module.noise_variance[place],
                )
                value = part.values - module.screen_offset[place]
                if module.sizes["further"]:
                    value.addcmul_(design.further @ effects, scale, value=-1)
                # The regressors lack the scale, which goes with the weight: all of a screen's values have the same.
                on_target, by_seeds, value = (
                    x.mul_(mask) for x in (design.genes @ effects, design.seeds @ effects, value)
                )
                once, twice = weight * scale, weight * scale**2
                columns = ((on_target, once), (by_seeds, once), (value, weight), (mask, once))
                add_to(plain[:, part.batch], [*(x @ by for x, by in columns), mask @ weight], part.hairpins)
                add_to(scaled, [x @ (by * scale) for x, by in columns], part.hairpins)
                both = torch.mul(on_target, by_seeds, out=mask) @ twice
                with_value = [torch.mul(x, value, out=mask) @ once for x in (on_target, by_seeds)]
                add_to(pairs[0], [on_target.square_() @ twice, both, with_value[0]], part.hairpins)
                add_to(pairs[1], [both, by_seeds.square_() @ twice, with_value[1]], part.hairpins)

        self.each_block(add_block)
        plain, scaled, pairs = (self.ranks.total(sums).double() for sums in (plain, scaled, pairs))
        scale, count = plain[3:]
        offsets = HairpinOffsets(count, scale, scaled[3], precisions["hairpin_offset"], precisions["off_target"])

        def unexplained(by_batch: Tensor, by_scale: Tensor, by_regressor: Tensor) -> Tensor:
            batch_offset, off_target = offsets(by_batch, by_scale)
            return by_regressor - (plain[:2] * batch_offset).sum(1) - scaled[:2] * off_target

        gram = torch.stack([unexplained(plain[k], scaled[k], pairs[:, k]) for k in range(2)])
        start = torch.stack([module.gene_efficacy, module.seed_efficacy]).double()
        shift = count.new_zeros(len(count), 1)
        for _ in range(OFFSET_ITERATIONS):
            by_batch, by_scale = plain[2] - count * shift, scaled[2] - (scale * shift).sum(0)
            by_regressor = pairs[:, 2] - (plain[:2] * shift).sum(1)
            efficacy = bounded_pair(gram, unexplained(by_batch, by_scale, by_regressor), start)
            batch_offset, off_target = offsets(
                by_batch - (plain[:2] * efficacy[:, None]).sum(0), by_scale - (scaled[:2] * efficacy).sum(0)
            )
            stiffness = (offsets(count, scale.sum(0))[0] * module.in_batch).sum(1, keepdim=True)
            step = batch_offset.sum(1, keepdim=True) / stiffness
            shift += step
        module.gene_efficacy.data, module.seed_efficacy.data = efficacy.float()
        module.hairpin_offset.data, module.off_target.data = batch_offset.float(), off_target.float()
        module.screen_offset += (shift - step).float() * self.census.screened

    def _signal_from_controls(self, controls: Controls) -> None:
        module = self.module
        device = module.off_target.device
        gaps = torch.zeros_like(module.screen_signal)
        lists = [torch.as_tensor(genes, device=device).long() for genes in (controls.positive, controls.negative)]

        def measure(block: Block) -> None:
            deviations, blanks = module.deviations.index_select(0, block.lines).T, block.blanks()
            effects = (
                (deviations[genes] + module.gene_mean[genes, None]).masked_fill(blanks[genes], torch.nan)
                for genes in lists
            )
            positive, negative = (_medians(effect) if len(effect) else 0.0 for effect in effects)
            gaps[block.lines] = (negative - positive) * module.screen_signal[block.lines]

        self.each_block(measure)
        self.ranks.total(gaps)
        typical = gaps.clamp_min(0).nanmean()
        if typical > 0:  # a line that measures no control gets the typical signal
            module.screen_signal.data = (gaps / typical).nan_to_num(1.0).clamp_min(SLOPE_FLOOR)

    def _scale_mix(self, batch: int, lines: Tensor) -> tuple[Tensor, Tensor]:
        signal = self.module.screen_signal[lines]
        return torch.stack([signal, torch.ones_like(signal)]), signal.new_zeros(2, len(lines))

    def _signal_mix(self, batch: int, lines: Tensor) -> tuple[Tensor, Tensor]:
        scale = self.module.screen_scale[batch, lines]
        return torch.stack([scale, 0 * scale]), torch.stack([0 * scale, scale])

    def _fit_slopes(self, slopes: Tensor, mix: Callable[[int, Tensor], tuple[Tensor, Tensor]]) -> None:
        """Fit `slopes` [batches or 1, lines] with the screen and hairpin offsets, and without deviations."""
        module, precision = self.module, self.priors.precisions["hairpin_offset"]
        on_target, by_seeds = module.hairpin_means()
        means = torch.stack([on_target, by_seeds + module.off_target])
        sums = means.new_zeros(5, *module.hairpin_offset.shape)

        def refit(block: Block) -> None:
            parts = [(part, weight, mix(part.batch, block.lines)) for part, weight in self._weights(block)]
            count, x, xx, y, xy = torch.stack(
                [line_sums(regression_sums(module, part, weight, means), *mixes) for part, weight, mixes in parts],
                dim=1,
            )
            covariance, variance = xy - x * y / count, xx - x**2 / count
            if len(slopes) == 1:
                covariance, variance = (term.sum(0).expand_as(term) for term in (covariance, variance))
            slope = (covariance / variance).where(variance > 1e-9, 1.0).clamp_min(SLOPE_FLOOR)
            for (part, weight, (unit, known)), new, offset in zip(
                parts, slope.float(), ((y - slope * x) / count).float(), strict=True
            ):
                slopes[part.batch % len(slopes), block.lines] = new
                module.screen_offset[part.batch, block.lines] = offset
                own = module.design(part.batch).of_hairpins(*means)
                regressor, residual = own @ unit, (part.values - offset).addmm_(own, known + new * unit, alpha=-1)
                weighted = weight * regressor
                entries = (weight, weighted, regressor.mul_(weighted), weight * residual, residual.mul_(weighted))
                add_to(sums[:, part.batch], [*map(row_sums, entries)], part.hairpins)

        for _ in range(SLOPE_PASSES):
            sums.zero_()
            self.each_block(refit)
            self.ranks.share_lines(slopes, module.screen_offset)
            # Hairpin offsets trade against a change that all of a batch's screens share, so solve for both at once.
            count, x, xx, y, xy = self.ranks.total(sums).double()
            share = 1 / (count + precision)
            n, sx, sxx, sy, sxy = (
                (total - first * second * share).sum(1, keepdim=True)
                for total, first, second in (
                    (count, count, count),
                    (x, count, x),
                    (xx, x, x),
                    (y, count, y),
                    (xy, x, y),
                )
            )
            covariance, variance = sxy - sx * sy / n, sxx - sx**2 / n
            if len(slopes) == 1:
                covariance, variance = covariance.sum(0, keepdim=True), variance.sum(0, keepdim=True)
            change = (covariance / variance).where(variance > 1e-9, 0.0)
            shift = (sy - change * sx) / n
            slopes.add_(change.float()).clamp_min_(SLOPE_FLOOR)
            module.screen_offset += shift.float() * self.census.screened
            module.hairpin_offset.data = ((y - count * shift - x * change) * share).float()


def _medians(values: Tensor) -> Tensor:
    """Of each column, without its NaN. torch's own is the lower of two middle values, and its quantiles sort."""
    return (values.nanmedian(0).values - values.neg().nanmedian(0).values) / 2


def bounded_pair(gram: Tensor, moment: Tensor, start: Tensor) -> Tensor:
    """Minimise x' gram x / 2 - moment' x over the unit square, for each of many pairs [2, n].

    Where the data leave a direction free, as they do with one cell line, the answer is the one nearest `start`.
    """
    pull = 1e-5 * (gram[0, 0] + gram[1, 1]).abs() + 1e-9
    a, b, c = gram[0, 0] + pull, gram[0, 1], gram[1, 1] + pull
    first, second = moment + pull * start
    # Clamp one coordinate of the free optimum, then let each answer the other: exact for a convex quadratic in a box.
    x = ((c * first - b * second) / (a * c - b**2)).clamp(0, 1)
    y = ((second - b * x) / c).clamp(0, 1)
    return torch.stack([((first - b * y) / a).clamp(0, 1), y])
