"""A trained fit as plain arrays in fold-change units, a run of lines at a time."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from torchdemeter.models.demeter.inference.blocks import Block
from torchdemeter.models.demeter.inference.solver import marginals, solve
from torchdemeter.models.demeter.inference.training import Training
from torchdemeter.models.demeter.paper.fixed_priors import FixedPriors
from torchdemeter.models.demeter.posterior.gene_posterior import GaussianGenes, LineEffects, MixtureGenes

CONTROL_LINES = 512  # at a time, which bounds the memory
NO_SIGNAL = 0.1  # screen signal x scale, whose mean over the lines is about 1


class Estimates:
    """Every rank must make the same calls, in the same order. Making them again gives the same results."""

    @torch.no_grad()
    def __init__(self, training: Training) -> None:
        self.training, self.priors, self.module = training, training.priors, training.priors.module
        self.unit = training.progress.unit
        controls = training.controls
        chosen = np.concatenate([controls.positive, controls.negative]) if controls else np.zeros(0)
        self.controls = torch.as_tensor(chosen.astype(np.int64), device=training.blocks.device)
        self._of_controls: list[Tensor] = []  # the fields of their `LineEffects`, for all of this rank's lines
        self.genes: GaussianGenes | MixtureGenes
        if isinstance(self.priors, FixedPriors):
            self.genes = GaussianGenes(self.priors)
            self.seed_variance = self.priors.mean_variance[self.module.sizes["genes"] :]
            for _ in self._survey() if controls else ():
                pass
        else:
            assert training.mixture is not None
            self.genes = training.mixture
            self.genes.fit(self.priors, self._survey())
            self.seed_variance = self.priors.seeds.seed_effects(self.priors.sevenmers)[1]
        training.blocks.stop_keeping()

    @torch.no_grad()
    def control_effects(self, *, shrunk: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return the effects and SDs [lines, controls] of the positive, then the negative controls."""
        genes, whole, found = self.controls, LineEffects(*self._of_controls), []
        for fields in zip(*(array.split(CONTROL_LINES, -1) for array in self._of_controls), strict=True):
            own = LineEffects(*fields)
            found.append(self.genes.effects(own, genes).mean_and_sd() if shrunk else self.genes.unshrunk(own, genes))
        effect, sd = (
            self._gather(torch.cat(arrays, dim=1) * self.unit, whole.blank, whole.lines, self.module.sizes["lines"])
            for arrays in zip(*found, strict=True)
        )
        return effect, sd

    def matrices(self, threshold: float) -> Iterator[dict[str, np.ndarray]]:
        """Yield the results for consecutive lines. `threshold` is in fold-change units."""
        for lines in self.training.ranks.line_runs(*self.module.deviations.shape):
            yield self._matrices(lines, threshold)

    @torch.no_grad()
    def terms(self) -> dict[str, np.ndarray]:
        module, priors, screened = self.module, self.priors, self.priors.census.screened > 0
        offset_variance = (
            priors.screen_offset_variance if isinstance(priors, FixedPriors) else priors.screens.offset_uncertainty
        )
        effects = {
            "genes/mean_effect": self.genes.mean,
            "genes/mean_effect_sd": self.genes.variance.sqrt(),
            "genes/spread": module.gene_spread,
            "seeds/mean_effect": module.seed_mean,
            "seeds/mean_effect_sd": self.seed_variance.sqrt(),
            "seeds/spread": module.seed_spread,
            # The mixture moves a gene's mean a little. A hairpin's total mean stays where the data put it.
            "hairpins/off_target": module.off_target + module.hairpin_means(
                torch.cat([module.gene_mean - self.genes.mean, 0 * module.seed_mean])
            )[0],
            "hairpins/off_target_sd": priors.off_target_variance.sqrt(),
            "screens/offset": module.screen_offset,
            "screens/offset_sd": offset_variance.sqrt(),
            "hairpin_offsets/mean": module.hairpin_offset,
            "hairpin_offsets/sd": priors.hairpin_offset_variance.sqrt(),
        }  # fmt: skip
        if isinstance(priors, FixedPriors):
            effects |= {f"first_stage/{name}": getattr(priors, f"first_{name}") for name in FixedPriors.KEPT}
        sd = (
            priors.census.screen_sd / self.unit if self.training.earlier else 1.0
        )  # the units may not be the reference's
        strength = (module.screen_scale / sd).where(screened, 0.0)
        terms = {name: term * self.unit for name, term in effects.items()} | {
            "hairpins/gene_efficacy": module.gene_efficacy,
            "hairpins/seed_efficacy": module.seed_efficacy,
            "hairpins/noise_factor": module.hairpin_noise,
            "hairpins/unfitted_variance": module.offset_variance * self.unit**2,
            "lines/screen_signal": module.screen_signal,
            "lines/signal_floored": module.screen_signal * strength.amax(0) < NO_SIGNAL,
            "screens/scale": module.screen_scale,
            "screens/noise_variance": module.noise_variance * self.unit**2,
        }
        for name, term in terms.items():
            if term.ndim == 2:
                terms[name] = term.where(screened if "screen" in name else module.in_batch, torch.nan)
        return {name: term.cpu().numpy() for name, term in terms.items()}

    def _survey(self) -> Iterator[LineEffects]:
        lines, done = sum(map(len, self.training.minibatches)), 0
        for block in self.training.own_blocks():
            own = self._line_effects(block)
            fields = vars(own.rows(self.controls)).values()
            self._of_controls = self._of_controls or [array.new_empty(*array.shape[:-1], lines) for array in fields]
            for kept, array in zip(self._of_controls, fields, strict=True):
                kept[..., done : done + len(block.lines)] = array
            done += len(block.lines)
            yield own

    def _line_effects(self, block: Block) -> LineEffects:
        program, module = self.training.program, self.module
        solution = solve(module, block, program.iterations, program.outlier_limit)
        information = marginals(module, block, solution).information
        known = solution.curvature if isinstance(self.priors, FixedPriors) else information
        variance = (known + module.effect_spreads()[:, None] ** -2).reciprocal_()
        unshrunk = torch.addcdiv(solution.deviations, solution.gradient, information.clamp_min(1e-6))
        return LineEffects(
            block.lines, solution.deviations, variance, unshrunk, information.reciprocal_(), block.blanks()
        )

    @torch.no_grad()
    def _matrices(self, lines: np.ndarray, threshold: float) -> dict[str, np.ndarray]:
        module, unit = self.module, self.unit
        own = _joined([self._line_effects(block) for block in self.training.blocks(self.training.ranks.own(lines))])
        genes, seeds = slice(module.sizes["genes"]), slice(module.sizes["genes"], None)
        of_genes, of_seeds = own.rows(genes), own.rows(seeds)
        posterior = self.genes.effects(of_genes, genes)
        effect, sd = posterior.mean_and_sd()
        unshrunk, error = self.genes.unshrunk(of_genes, genes)
        arrays = {
            "gene_effect": effect * unit,
            "gene_effect_sd": sd * unit,
            "dependency_probability": posterior.below(threshold / unit),
            "unshrunk_effect": (unshrunk * unit).where(error.isfinite(), torch.nan),
            "unshrunk_se": (error * unit).where(error.isfinite(), torch.nan),
            "seed_effect": (of_seeds.mean + module.seed_mean[:, None]) * unit,
            "seed_effect_sd": (of_seeds.variance + self.seed_variance[:, None]).sqrt_() * unit,
        }
        if isinstance(self.priors, FixedPriors):
            first = self.priors.first_effects[own.lines].T
            arrays |= {"first_stage_gene_effect": first[genes], "first_stage_seed_effect": first[seeds]}
        return {
            name: self._gather(
                array, (of_seeds if "seed" in name else of_genes).blank, own.lines - lines[0], len(lines)
            )
            for name, array in arrays.items()
        }

    def _gather(self, array: Tensor, blank: Tensor, places: Tensor, lines: int) -> np.ndarray:
        """Put this rank's columns of `array` into their rows of a matrix that all ranks fill."""
        return self.training.ranks.gather(array.masked_fill(blank, torch.nan).T, places, lines)


def _joined(blocks: list[LineEffects]) -> LineEffects:
    fields = zip(*(vars(block).values() for block in blocks), strict=True)
    return LineEffects(*(torch.cat(arrays, dim=-1) for arrays in fields))
