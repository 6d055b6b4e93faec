"""The mean and variance of a fold change that was not measured, from a finished fit. All in log2 fold changes.

Effects are taken to be independent of each other, as the fit's posterior has them.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse

from torchdemeter.library.building import narrow_library
from torchdemeter.library.joining import gene_places
from torchdemeter.library.reagents import Library
from torchdemeter.library.strands import sense_strands
from torchdemeter.models.demeter.equation import hairpin_effect
from torchdemeter.models.genes.model import GeneModel, Measurements

ROUNDS = 5  # of the regression on sequences


@dataclass(frozen=True, eq=False)
class Moments:
    mean: np.ndarray
    variance: np.ndarray

    @classmethod
    def over(cls, values: np.ndarray, weights: np.ndarray | None = None) -> "Moments":
        """Of a draw from `values`."""
        mean = np.average(values, weights=weights)
        return cls(mean, np.average((values - mean) ** 2, weights=weights))

    def __getitem__(self, rows: np.ndarray) -> "Moments":
        return Moments(self.mean[rows], self.variance[rows])

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(self.mean + other.mean, self.variance + other.variance)

    def __mul__(self, other: "Moments | np.ndarray") -> "Moments":
        if not isinstance(other, Moments):
            return Moments(self.mean * other, self.variance * other**2)
        variance = self.variance * (other.mean**2 + other.variance) + self.mean**2 * other.variance
        return Moments(self.mean * other.mean, variance)

    def summed(self, incidence: sparse.csr_array) -> "Moments":
        """From [lines, effects] to [lines, hairpins]."""
        return Moments(self.mean @ incidence.T, self.variance @ incidence.power(2).T)

    def at(self, places: np.ndarray, otherwise: "Moments") -> "Moments":
        """Entries along the last axis, and `otherwise` where a place is -1."""
        parts = ((self.mean, otherwise.mean), (self.variance, otherwise.variance))
        padded = ((np.insert(own, own.shape[-1], 0, axis=-1), other) for own, other in parts)
        return Moments(*(np.where(places < 0, other, own[..., places]) for own, other in padded))


@dataclass(frozen=True, eq=False)
class Effects:
    """The posterior of all genes', all seeds' or all further effects in some lines."""

    in_lines: Moments  # [lines, effects]; NaN where a line has too few values
    shared: Moments  # [effects]: the part that all lines share
    spread: np.ndarray  # [effects]: the SD between lines

    def deviations(self) -> Moments:
        """[lines, effects]: from the shared part. A blank has its prior."""
        own, blank = self.in_lines, np.isnan(self.in_lines.mean)
        variance = np.maximum(own.variance - self.shared.variance, 0)
        return Moments(np.where(blank, 0, own.mean - self.shared.mean), np.where(blank, self.spread**2, variance))

    def totals(self) -> Moments:
        """[lines, effects]: with the shared part taken as known, since a screened hairpin's average is measured."""
        return self.deviations() + Moments(self.shared.mean, 0 * self.shared.variance)


@dataclass(frozen=True, eq=False)
class HairpinTerms:
    """What a fit says of the hairpins to predict. Its genes and seeds are theirs, and need not be the fit's."""

    library: Library
    screened: bool
    gene_places: np.ndarray  # [genes of the library]: among the fit's, or -1
    seed_places: np.ndarray
    gene_efficacy: Moments  # [hairpins]
    seed_efficacy: Moments
    off_target: Moments  # [hairpins]: in the average line, with the shared part of the seeds' effects

    @classmethod
    def of_screened(cls, library: Library, terms: Mapping[str, np.ndarray]) -> "HairpinTerms":
        """The fit's own hairpins. `terms` are the fit's, by their paths in the results."""
        gene_efficacy, seed_efficacy, other, other_sd = (
            terms[f"hairpins/{name}"] for name in ("gene_efficacy", "seed_efficacy", "off_target", "off_target_sd")
        )
        offsets, scales = terms["hairpin_offsets/mean"], terms["screens/scale"]
        by_seeds = hairpin_effect(
            seeds=library.seed_incidence @ terms["seeds/mean_effect"], seed_efficacy=seed_efficacy
        )
        # Each screen that has a hairpin measures its average, however uncertain its split into causes remains.
        precision = np.nansum(scales**2 / terms["screens/noise_variance"], axis=1) @ ~np.isnan(offsets)
        variance = other_sd**2 / (1 + other_sd**2 * precision)
        off_target = Moments(other + by_seeds + _mean_offset(offsets) / np.nanmean(scales), variance)
        genes, seeds = np.arange(len(library.genes)), np.arange(len(library.seeds))
        on_genes, on_seeds = (Moments(efficacy, 0 * efficacy) for efficacy in (gene_efficacy, seed_efficacy))
        return cls(library, True, genes, seeds, on_genes, on_seeds, off_target)

    def of_unscreened(
        self, new: Library, seed_places: np.ndarray, terms: Mapping[str, np.ndarray], gene_spread: np.ndarray
    ) -> "HairpinTerms":
        """Hairpins that were never screened, as further draws like these."""
        library, measured = self.library, np.flatnonzero(~np.isnan(terms["hairpin_offsets/mean"]).all(axis=0))
        off_target = off_target_by_sequence(
            narrow_library(library, measured), self.off_target.mean[measured], new.sequences
        )
        off_target += Moments(np.zeros(()), np.mean(terms["hairpins/off_target_sd"][measured] ** 2))
        size = terms["genes/mean_effect"] ** 2 + gene_spread**2  # efficacies show only where effects are large
        on_genes = Moments.over(self.gene_efficacy.mean, library.gene_incidence @ size)
        on_seeds, genes = Moments.over(self.seed_efficacy.mean), gene_places(new.genes, library.genes)
        return HairpinTerms(new, False, genes, seed_places, on_genes, on_seeds, off_target)

    def knockdown(self, genes: Effects, seeds: Effects, signal: np.ndarray) -> Moments:
        """[lines, hairpins]: before a screen's scale and offsets. `signal` is [lines]."""
        library, effects = self.library, genes.totals()
        any_gene = Moments(effects.mean.mean(1)[:, None], (effects.mean.var(1) + effects.variance.mean(1))[:, None])
        on_target = effects.at(self.gene_places, any_gene).summed(library.gene_incidence)
        # A screened hairpin's average is measured, however uncertain its split into genes and the rest.
        shared = genes.shared.at(self.gene_places, Moments.over(np.zeros(1))).summed(library.gene_incidence)
        on_target += Moments(0 * shared.mean, shared.variance * (not self.screened))
        any_seed = Moments(np.zeros(1), np.sum(seeds.spread**2) / max(len(seeds.spread), 1))
        by_seeds = seeds.deviations().at(self.seed_places, any_seed).summed(library.seed_incidence)
        return hairpin_effect(
            genes=on_target,
            seeds=by_seeds,
            off_target=self.off_target,
            gene_efficacy=self.gene_efficacy,
            seed_efficacy=self.seed_efficacy,
            screen_signal=signal[:, None],
        )


def unseen_offsets(offsets: np.ndarray) -> list[Moments]:
    """For each batch of `offsets` [batches, hairpins], that of a hairpin which it lacks, about its mean elsewhere."""
    return [Moments.over(own[~np.isnan(own)]) for own in offsets - _mean_offset(offsets)]


def over_batches(
    batches: Iterable[tuple[np.ndarray, Moments]], shape: tuple[int, int], *, sd: bool
) -> list[np.ndarray]:
    """[lines, hairpins]: the mean, and with `sd` the SD, of a value from any one batch that predicts it.

    Each of `batches` has flags for its lines, and their moments, with NaN for a hairpin that it lacks.
    """
    count, total, squares = np.zeros((3, *shape), np.float32)
    for lines, own in batches:
        count[lines] += ~np.isnan(own.mean)
        total[lines] += np.nan_to_num(own.mean)
        if sd:
            squares[lines] += np.nan_to_num(own.mean**2 + own.variance)
    count[count == 0] = np.nan
    mean = total / count
    return [mean, np.sqrt(squares / count - mean**2)] if sd else [mean]


@torch.no_grad()
def off_target_by_sequence(screened: Library, off_target: np.ndarray, sequences: np.ndarray) -> Moments:
    """[sequences]: the gene model's regression on sequences and its chance term, fitted to `off_target` [screened]."""
    origin, unit = np.median(off_target), off_target.std() or 1.0
    value = torch.as_tensor((off_target - origin) / unit, dtype=torch.float32)
    data = Measurements(value, torch.full_like(value, 0.01))
    targets, groups = torch.as_tensor(screened.targets.T), torch.zeros(len(value), dtype=torch.long)
    model = GeneModel(targets, len(screened.genes), sense_strands(screened.sequences, screened.sequence_kind), groups)
    model.inert.fill_(1)  # their effects have been taken out
    model.start(data)
    for _ in range(ROUNDS):
        model.update(data)
    mean, variance = model.predict(sense_strands(sequences, screened.sequence_kind), len(sequences))
    return Moments(origin + unit * mean.numpy(), unit**2 * variance.numpy())


def _mean_offset(offsets: np.ndarray) -> np.ndarray:
    """[hairpins]: over their batches."""
    return np.ma.masked_invalid(offsets).mean(axis=0).filled(0)
