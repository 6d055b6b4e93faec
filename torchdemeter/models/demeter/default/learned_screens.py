"""Offset, scale, noise and signal of each screen, under priors learned from the other screens."""

from collections.abc import Sequence

import torch
from torch import Tensor

from torchdemeter.models.demeter.inference.blocks import Block
from torchdemeter.models.demeter.inference.census import Census
from torchdemeter.models.demeter.inference.evidence import Evidence
from torchdemeter.models.demeter.inference.ranks import Ranks
from torchdemeter.models.demeter.inference.screen_terms import SLOPE_FLOOR, line_sums, regression_sums
from torchdemeter.models.demeter.inference.solver import Marginals, Solution
from torchdemeter.models.demeter.module import Demeter2
from torchdemeter.stats.narrow import one_plus, row_sums
from torchdemeter.stats.terms import Terms
from torchdemeter.stats.threads import add_to

OFFSET_VARIANCE, SCALE_VARIANCE, SIGNAL_VARIANCE = 1.0, 0.3**2, 0.3**2  # between screens, before any are seen
PRIOR_SCREENS = 2.0
PRIOR_DEGREES = 10.0  # of a screen's noise variance
LEAST_NOISE = 1e-4
STEP = 0.7
SIGNAL_GENES = 20.0


class LearnedScreens(Terms):
    offset_uncertainty: Tensor
    scale_uncertainty: Tensor
    signal_uncertainty: Tensor
    noise_degrees: Tensor
    batch_priors: Tensor
    means: Tensor
    shared_variance: Tensor
    mean_uncertainty: Tensor
    level_variance: Tensor

    def __init__(self, module: Demeter2) -> None:
        super().__init__(module.sizes, module.in_batch.device)
        self.declare("offset_uncertainty", "batches lines")
        self.declare("scale_uncertainty", "batches lines")
        self.declare("signal_uncertainty", "lines")
        self.declare("noise_degrees", "batches lines")
        self.declare("batch_priors", "batches 5", 1.0)  # mean and variance of the offset, of the scale; the noise
        # What the shared terms imply for each hairpin or gene, kept between their updates.
        self.declare("means", "2 hairpins")  # on-target and off-target
        self.declare("shared_variance", "hairpins")  # of the deviations, counted for each hairpin that shares them
        self.declare("mean_uncertainty", "batches hairpins")  # of the fitted offsets
        self.declare("level_variance", "genes")

    def refit_scales(self, module: Demeter2, block: Block, weights: Sequence[Tensor], step: float = STEP) -> None:
        """The hairpins' means were fitted to the scales before last, so whole steps would swing between the two."""
        signal = module.screen_signal[block.lines]
        mix = torch.stack([signal, torch.ones_like(signal)])
        for part, weight in zip(block.parts, weights, strict=True):
            place = (part.batch, block.lines)
            diluted = one_plus(weight, self.shared_variance.index_select(0, part.hairpins)[:, None])
            torch.div(weight, diluted, out=diluted)
            count, x, xx, y, xy = line_sums(regression_sums(module, part, diluted, self.means), mix, 0 * mix)
            offset, offset_variance, scale, scale_variance, _ = self.batch_priors[part.batch]
            count, y = count + 1 / offset_variance, y + offset / offset_variance
            precision = xx + 1 / scale_variance - x**2 / count
            scale = ((xy + scale / scale_variance - x * y / count) / precision).clamp_min(SLOPE_FLOOR)
            for term, fitted in ((module.screen_scale, scale), (module.screen_offset, (y - scale * x) / count)):
                term[place] = term[place].lerp(fitted.float(), step)
            self.scale_uncertainty[place] = (1 / precision).float()
            self.offset_uncertainty[place] = (1 / count + (x / count) ** 2 / precision).float()

    def refit_noise(
        self,
        module: Demeter2,
        block: Block,
        solution: Solution,
        seen: Marginals,
        residuals: Sequence[Tensor],
        noise_shares: Sequence[Tensor],
        score: Tensor,
        evidence: Evidence,
    ) -> None:
        """Divide squared residuals by their degrees of freedom, which every fitted term takes a share of.

        A line's screens may repeat each other's noise, even exactly. So how well they agree can raise the estimate
        that comes from their average, but never lower it. `score` is weight x residual, summed over those screens.
        It and `noise_shares` are used up.
        """
        inverse = solution.weight.clamp_min(1e-20).reciprocal_()
        of_average = score.square_().mul_(inverse)
        for index, part in enumerate(block.parts):
            place, rows, precision = (part.batch, block.lines), part.hairpins, part.narrow(seen.precision)
            own_inverse = part.narrow(inverse)
            share = solution.part_weights[index] * own_inverse  # of the line's screens
            add_to(evidence.precision[part.batch], row_sums(share * precision), rows)
            # A value whose variance is mostly its hairpin's unknown offset says little of the noise.
            telling = noise_shares[index].square_()
            counted = share.mul_(telling).sum(0)
            # A value that decides its hairpin's mean alone says nothing of the noise, whatever its residual.
            left = one_plus(precision, -self.mean_uncertainty[part.batch].index_select(0, rows)[:, None]).clamp_min_(0)
            squares = share.mul_(left) * part.narrow(of_average)
            unweighted = share.mul_(precision).mul_(own_inverse)
            degrees = left.mul_(unweighted)
            entries = [row_sums(squares) * module.hairpin_noise.index_select(0, rows), row_sums(degrees)]
            add_to(evidence.noise.T, entries, rows)
            sums = [(squares.sum(0), degrees.sum(0))]
            self.noise_degrees[place] = sums[0][1]
            if len(block.parts) > 1:
                own = telling.mul_(solution.noise_weights[index]).mul_(residuals[index]).mul_(residuals[index])
                sums.append((own.sum(0), part.count - counted + unweighted.sum(0)))
            current, prior = module.noise_variance[place], PRIOR_DEGREES * self.batch_priors[part.batch, 4]
            estimate = torch.stack([(current * total + prior) / (count + PRIOR_DEGREES) for total, count in sums])
            module.noise_variance[place] = estimate.amax(0).clamp_min(LEAST_NOISE) ** STEP * current ** (1 - STEP)

    def refit_signal(self, module: Demeter2, lines: Tensor, weight: Tensor, score: Tensor, evidence: Evidence) -> None:
        """Regress a line's genes on their means, and then add how each gene's depth follows the new signal.

        A gene counts once, however many hairpins it has, so in a small library the signal stays near 1 instead of
        absorbing the line's own dependencies.
        """
        signal, mean = module.screen_signal[lines], module.gene_mean
        information, echo = torch.stack([mean**2, self.level_variance]) @ weight / signal**2
        echo *= self.signal_uncertainty[lines] > 0  # of the line's own noise in the means, once they have heard it
        genes = (mean**2 @ weight) ** 2 / (mean**4 @ weight.square()).clamp_min(1e-20)
        few = SIGNAL_GENES * module.preset.has("small-library-signal")
        prior = echo + (1 + (few / genes.clamp_min(0.1)) ** 2) / SIGNAL_VARIANCE
        step = (mean @ score / signal + prior * (1 - signal)) / (information + prior)
        module.screen_signal[lines] = new = (signal + step.clamp(-signal / 2, signal)).clamp_min(SLOPE_FLOOR)
        self.signal_uncertainty[lines] = variance = 1 / (information + prior)

        # A signal that was held near 1 would make every gene seem deeper, and so would a gene's own part in it.
        trust = ((information + echo + 1 / SIGNAL_VARIANCE) * variance) ** 2
        score = (score * (signal / new)).addcmul_(weight, mean[:, None] * (signal / new - 1))
        contrast = 1 - 1 / new
        information = weight @ (trust * contrast**2)
        own = score.square() @ (trust * variance / new**3)
        add_to(evidence.signal_slope.T, [information, (information - own) * mean + score @ (trust * contrast)])

    def pool(self, module: Demeter2, census: Census, ranks: Ranks, earlier_lines: Tensor | None) -> None:
        """Gather the screens' terms from all ranks, and learn how much they vary.

        `earlier_lines` is the size of a reference, whose lines have a mean signal and scale of 1.
        """
        ranks.share_lines(
            module.screen_offset, module.screen_scale, module.noise_variance, module.screen_signal,
            self.offset_uncertainty, self.scale_uncertainty, self.signal_uncertainty, self.noise_degrees,
        )  # fmt: skip
        screened = census.screened
        count = screened.sum(1).clamp_min(1)
        normalise, earlier = earlier_lines is None, 0 if earlier_lines is None else earlier_lines
        module.screen_signal *= (len(module.screen_signal) + earlier) / (module.screen_signal.sum() + earlier)
        if normalise:
            module.screen_scale /= (module.screen_scale * screened).sum() / screened.sum()
        priors = []
        for term, uncertainty, start, anchor in (
            (module.screen_offset, self.offset_uncertainty, OFFSET_VARIANCE, 0.0),
            (module.screen_scale, self.scale_uncertainty, SCALE_VARIANCE, 0.0 if normalise else PRIOR_SCREENS),
        ):
            mean = ((term * screened).sum(1) + anchor) / (count + anchor)
            squares = (((term - mean[:, None]) ** 2 + uncertainty) * screened).sum(1)
            priors += [mean, (squares + PRIOR_SCREENS * start) / (count + PRIOR_SCREENS)]
        degrees = (self.noise_degrees + PRIOR_DEGREES) * screened + 1e-9
        noise = (module.noise_variance * degrees).sum(1) / degrees.sum(1)
        # Two screens show only the sum of their noise, in their difference. It takes more to tell whose it is.
        known = ((count - 2).clamp_min(0) / (count - 1).clamp_min(1))[:, None]
        module.noise_variance = noise[:, None] ** (1 - known) * module.noise_variance**known
        self.batch_priors = torch.stack([*priors, noise], dim=1)
