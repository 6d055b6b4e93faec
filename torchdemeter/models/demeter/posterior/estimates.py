"""A trained fit as plain arrays in fold-change units, a run of lines at a time."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from torchdemeter.models.demeter.inference.blocks import Block
from torchdemeter.models.demeter.inference.training import Training
from torchdemeter.models.demeter.posterior.gene_posterior import LineEffects
from torchdemeter.stats.threads import chunk_length, side_by_side

CONTROL_LINES = 512  # at a time, which bounds the memory
NO_SIGNAL = 0.1  # screen signal x scale, whose mean over the lines is about 1


class Estimates:
    """Every rank must make the same calls, in the same order. Making them again gives the same results."""

    @torch.no_grad()
    def __init__(self, training: Training) -> None:
        self.training, self.method, self.module = training, training.method, training.module
        self.unit = training.progress.unit
        controls = training.controls
        chosen = np.concatenate([controls.positive, controls.negative]) if controls else np.zeros(0)
        self.controls = torch.as_tensor(chosen.astype(np.int64), device=training.blocks.device)
        self._of_controls: list[Tensor] = []  # the fields of their `LineEffects`, for all of this rank's lines
        self._usual_prior = True
        training.publish()
        training.model.set_priors(self.method.learned_priors(), self.unit)
        sd = training.census.screen_sd / self.unit if training.earlier else 1.0  # the units may not be the reference's
        strength = (self.module.screen_scale / sd).where(training.census.screened > 0, 0.0)
        self.failed = self.module.screen_signal * strength.amax(0) < NO_SIGNAL  # [lines]
        with training.guide.efficacies_held():
            self.genes = self.method.genes(self._survey)
            if controls and not self._of_controls:
                self._survey(lambda _: None)
        self.variances = self.method.variances()
        training.blocks.stop_keeping()

    @torch.no_grad()
    def control_effects(self, *, shrunk: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return the effects and SDs [lines, controls] of the positive, then the negative controls."""
        genes, found, lines, blank = self.controls, [], self._of_controls[0], self._of_controls[-1]
        for fields in zip(*(array.split(CONTROL_LINES, -1) for array in self._of_controls), strict=True):
            own = LineEffects.of(fields, self._usual_prior)
            found.append(self.genes.effects(own, genes).mean_and_sd() if shrunk else self.genes.unshrunk(own, genes))
        effect, sd = (
            self._gather(torch.cat(arrays, dim=1) * self.unit, blank, lines, self.module.sizes["lines"])
            for arrays in zip(*found, strict=True)
        )
        return effect, sd

    def matrices(self, threshold: float) -> Iterator[dict[str, np.ndarray]]:
        """Yield the results for consecutive lines. `threshold` is in fold-change units."""
        for lines in self.training.ranks.line_runs(*self.module.deviations.shape):
            with self.training.guide.efficacies_held():
                found = self._matrices(lines, threshold)
            yield found

    @torch.no_grad()
    def terms(self) -> dict[str, np.ndarray]:
        module, census, variances = self.module, self.training.census, self.variances
        screened = torch.as_tensor(self.training.blocks.screened, device=self.failed.device)
        _, of_seeds, of_further = module.by_kind(variances["effect_means"])
        effects = {
            "genes/mean_effect": self.genes.mean,
            "genes/mean_effect_sd": self.genes.variance.sqrt(),
            "genes/spread": module.gene_spread,
            "seeds/mean_effect": module.seed_mean,
            "seeds/mean_effect_sd": of_seeds.sqrt(),
            "seeds/spread": module.seed_spread,
            # The mixture moves a gene's mean a little. A hairpin's total mean stays where the data put it.
            "hairpins/off_target": module.off_target + module.hairpin_means(
                torch.cat([module.gene_mean - self.genes.mean, 0 * module.seed_mean, 0 * module.further_mean])
            )[0],
            "hairpins/off_target_sd": variances["off_target"].sqrt(),
            "screens/offset": module.screen_offset,
            "screens/offset_sd": variances["screen_offset"].sqrt(),
            "hairpin_offsets/mean": module.hairpin_offset,
            "hairpin_offsets/sd": variances["hairpin_offset"].sqrt(),
        }  # fmt: skip
        effects |= {f"first_stage/{name}": term for name, term in self.method.first_stage_terms().items()}
        if module.sizes["further"]:
            further = {"mean_effect": module.further_mean, "mean_effect_sd": of_further.sqrt()}
            effects |= {f"further/{name}": term for name, term in (further | {"spread": module.further_spread}).items()}
        terms = {name: term * self.unit for name, term in effects.items()} | {
            "hairpins/gene_efficacy": module.gene_efficacy,
            "hairpins/seed_efficacy": module.seed_efficacy,
            "hairpins/noise_factor": module.hairpin_noise,
            "hairpins/unfitted_variance": module.offset_variance * self.unit**2,
            "lines/screen_signal": module.screen_signal,
            "lines/signal_floored": self.failed,
            "screens/scale": module.screen_scale * census.screened,
            "screens/noise_variance": module.noise_variance * self.unit**2,
        }
        if self.training.mixture:
            terms["genes/lone_hairpin_probability"] = self.training.mixture.stray
        for name, term in terms.items():
            if term.ndim == 2:
                terms[name] = term.where(screened if "screen" in name else module.in_batch, torch.nan)
        return {name: term.cpu().numpy() for name, term in terms.items()}

    def _survey(self, show: Callable[[LineEffects], None]) -> None:
        def visit(block: Block) -> LineEffects:
            own = self.method.line_effects(block)
            show(own)
            return own.rows(self.controls)

        lines, done = sum(map(len, self.training.minibatches)), 0
        for own in side_by_side(visit, self.training.own_blocks(), self.controls.device):
            fields, self._usual_prior = own.arrays(), own.usual_prior
            self._of_controls = self._of_controls or [array.new_empty(*array.shape[:-1], lines) for array in fields]
            for kept, array in zip(self._of_controls, fields, strict=True):
                kept[..., done : done + len(own.lines)] = array
            done += len(own.lines)

    @torch.no_grad()
    def _matrices(self, lines: np.ndarray, threshold: float) -> dict[str, np.ndarray]:
        module, unit = self.module, self.unit
        blocks = self.training.blocks
        own = _joined(
            list(side_by_side(self.method.line_effects, blocks(self.training.ranks.own(lines)), blocks.device))
        )
        first_seed, first_further = module.sizes["genes"], module.sizes["genes"] + module.sizes["seeds"]
        genes, seeds, further = slice(first_seed), slice(first_seed, first_further), slice(first_further, None)
        if self.training.mixture:  # a failed line would be given the other lines' average
            own.blank.logical_or_(self.failed[own.lines])
        width = chunk_length(2 * len(own.lines), blocks.device)
        chunks = (slice(first, min(first + width, first_seed)) for first in range(0, first_seed, width))
        parts = list(side_by_side(lambda rows: self._of_genes(own.rows(rows), rows, threshold), chunks, blocks.device))
        arrays = {name: torch.cat([part.pop(name) for part in parts]) for name in list(parts[0])}
        kinds = {"gene": genes, "seed": seeds} | ({"further": further} if module.sizes["further"] else {})
        for kind, rows in list(kinds.items())[1:]:
            arrays[f"{kind}_effect"] = (own.mean[rows] + module.effect_means()[rows, None]).mul_(unit)
            variance = own.variance[rows] + self.variances["effect_means"][rows, None]
            arrays[f"{kind}_effect_sd"] = variance.sqrt_().mul_(unit)
        if (first := self.method.by_line().get("first_effects")) is not None:
            arrays |= {f"first_stage_{kind}_effect": first[own.lines].T[kinds[kind]] for kind in ("gene", "seed")}
        found = {}
        for name, array in arrays.items():
            rows = next((rows for kind, rows in kinds.items() if kind in name), genes)
            found[name] = self._gather(array, own.blank[rows], own.lines - lines[0], len(lines))
        return found

    def _of_genes(self, own: LineEffects, genes: slice, threshold: float) -> dict[str, Tensor]:
        posterior, unit = self.genes.effects(own, genes), self.unit
        effect, sd = posterior.mean_and_sd()
        unshrunk, error = self.genes.unshrunk(own, genes)
        measured = error.isfinite()
        return {
            "gene_effect": effect * unit,
            "gene_effect_sd": sd * unit,
            "dependency_probability": posterior.below(threshold / unit),
            "unshrunk_effect": (unshrunk * unit).where(measured, torch.nan),
            "unshrunk_se": (error * unit).where(measured, torch.nan),
        }

    def _gather(self, array: Tensor, blank: Tensor, places: Tensor, lines: int) -> np.ndarray:
        """Put this rank's columns of `array` into their rows of a matrix that all ranks fill."""
        return self.training.ranks.gather(torch.where(blank, torch.nan, array).T.contiguous(), places, lines)


def _joined(blocks: list[LineEffects]) -> LineEffects:
    fields = zip(*(block.arrays() for block in blocks), strict=True)
    return LineEffects.of([torch.cat(arrays, dim=-1) for arrays in fields], blocks[0].usual_prior)
