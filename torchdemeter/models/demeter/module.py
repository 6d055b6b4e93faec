"""Equation 1 of McFarland et al. (2018) as a torch module."""

import copy
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
import torch
from pyro.distributions import Normal
from scipy import sparse
from torch import Tensor
from torch.distributions import Distribution

from torchdemeter.assays.screens.batches import Screens
from torchdemeter.errors import InputError
from torchdemeter.library.further_effects import OWN_AXES, FurtherEffects, Pairs, further_effects
from torchdemeter.library.reagents import Library
from torchdemeter.models.demeter.presets import ModelPreset, Switch, model_preset
from torchdemeter.stats.distributions import HeavyTailedNormal
from torchdemeter.stats.sparse import SparseMatrix
from torchdemeter.stats.terms import Terms, untouched_zeros

LINES_AT_ONCE = 32
Lines = Tensor | Sequence[int]


class Term(NamedTuple):
    axes: str
    start: float
    power: int  # of the fold change, in its unit
    parameter: bool = True  # variances are buffers: `forward` does not use them


TERMS = {
    "gene_mean": Term("genes", 0.0, 1),
    "seed_mean": Term("seeds", 0.0, 1),
    "further_mean": Term("further", 0.0, 1),
    "gene_efficacy": Term("hairpins", 1.0, 0),
    "seed_efficacy": Term("hairpins", 1.0, 0),
    "off_target": Term("hairpins", 0.0, 1),
    "hairpin_offset": Term("batches hairpins", 0.0, 1),
    "screen_signal": Term("lines", 1.0, 0),
    "screen_scale": Term("batches lines", 1.0, 0),
    "screen_offset": Term("batches lines", 0.0, 1),
    "gene_spread": Term("genes", 1.0, 1, parameter=False),  # prior SD of the deviations
    "seed_spread": Term("seeds", 1.0, 1, parameter=False),
    "further_spread": Term("further", 1.0, 1, parameter=False),
    "noise_variance": Term("batches lines", 1.0, 2, parameter=False),
    "hairpin_noise": Term("hairpins", 1.0, 0, parameter=False),  # multiplies noise_variance
    "offset_variance": Term("hairpins", 0.0, 2, parameter=False),  # of off_target, where too few lines measure it
}
EFFICACIES = ("gene_efficacy", "seed_efficacy")
VARIANCES = ("gene_spread", "seed_spread", "further_spread", "noise_variance", "hairpin_noise")


@dataclass(frozen=True, eq=False)
class Incidence:
    """The incidence of the hairpins of some batches. Its columns are the effects: genes, seeds, further effects."""

    hairpins: Tensor
    places: Tensor  # for each of the library's hairpins that is among those, its row
    effects: SparseMatrix
    genes: SparseMatrix  # the entries of genes alone
    seeds: SparseMatrix
    further: SparseMatrix
    off_targets: SparseMatrix  # the entries of seeds and further effects
    counts: SparseMatrix  # `effects`, with the number of single reagents or seed windows behind each entry

    def of_hairpins(self, *terms: Tensor) -> Tensor:
        """[these hairpins, terms], from terms over all of the library's."""
        return torch.stack([term.index_select(0, self.hairpins) for term in terms]).T


class Demeter2(Terms):
    """Predicts the log2 fold change of each hairpin in each screen:

        screen_offset + hairpin_offset + screen_scale * (
            screen_signal * gene_efficacy * gene_incidence @ (gene_mean + gene deviation)
            + seed_efficacy * seed_incidence @ (seed_mean + seed deviation)
            + further_incidence @ (further_mean + further deviation)
            + off_target)

    Make one with `from_screens`. A subclass changes the fit by overriding `forward`, `likelihood` or
    `deviation_prior`. `deviations` [lines, effects] is a buffer and not a parameter: the guide solves for it.
    """

    gene_incidence: Tensor
    seed_incidence: Tensor
    further_incidence: Tensor
    in_batch: Tensor
    pool_sizes: Tensor
    deviations: Tensor
    effect_sd: Tensor
    gene_mean: Tensor
    seed_mean: Tensor
    further_mean: Tensor
    gene_spread: Tensor
    seed_spread: Tensor
    further_spread: Tensor
    gene_efficacy: Tensor
    seed_efficacy: Tensor
    off_target: Tensor
    hairpin_offset: Tensor
    hairpin_noise: Tensor
    offset_variance: Tensor
    screen_signal: Tensor
    screen_scale: Tensor
    screen_offset: Tensor
    noise_variance: Tensor

    def __init__(
        self,
        gene_incidence: Tensor,
        seed_incidence: Tensor,
        in_batch: Tensor,
        lines: int,
        labels: Mapping[str, np.ndarray] | None = None,
        further: FurtherEffects | None = None,
    ) -> None:
        """The incidences are sparse, [hairpins, genes] and [hairpins, seeds]; `in_batch` is [batches, hairpins]."""
        (hairpins, genes), seeds, device = gene_incidence.shape, seed_incidence.shape[1], in_batch.device
        further = further or further_effects({}, np.empty(hairpins))
        sizes = {"hairpins": hairpins, "genes": genes, "seeds": seeds, "batches": len(in_batch), "lines": lines}
        super().__init__(
            sizes | {"further": len(further.labels), "effects": genes + seeds + len(further.labels)}, device
        )
        self._labels, self.further = dict(labels or {}), further
        self._designs: dict[tuple[int, ...], Incidence] = {}
        self._weighted: dict[SparseMatrix, SparseMatrix] | None = None
        self.register_buffer("gene_incidence", gene_incidence.coalesce())
        self.register_buffer("seed_incidence", seed_incidence.coalesce())
        self.register_buffer("further_incidence", sparse_tensor(further.incidence, device))
        self.register_buffer("in_batch", in_batch)
        self.register_buffer("pool_sizes", torch.ones(hairpins, device=device), persistent=False)
        self.register_buffer("deviations", untouched_zeros((lines, self.sizes["effects"]), device))
        # The posterior SD of each effect in each line, where a finished fit has reported one, and otherwise 0.
        self.register_buffer("effect_sd", untouched_zeros(self.deviations.shape, device), persistent=False)
        for name, term in TERMS.items():
            self.declare(name, term.axes, term.start, parameter=term.parameter)
        self.preset = model_preset("default")
        self.priors: dict[str, Tensor] = {}  # for each term, the weights, means and SDs [3, n] of a mixture
        self.set_priors(self.preset.priors, 1.0)
        # DistributedDataParallel cannot send sparse buffers, and must not send one rank's deviations to the others.
        self._ddp_params_and_buffers_to_ignore = self.usual_buffers = list(self._buffers)

    @classmethod
    def from_screens(
        cls,
        screens: Screens,
        *,
        effects: Pairs | None = None,
        preset: Literal["default", "paper"] = "default",
        without: Collection[Switch] = (),
        **arguments: Any,
    ) -> Self:
        """Return an untrained module, in log2 fold changes. It predicts each screen's mean.

        Args:
            screens: From `read_screens`.
            effects: Further incidence matrices by name, each a DataFrame with `hairpin`, `effect` and optionally
                `weight`.
            preset: Whose likelihood and priors it has.
            without: Parts of the default model to switch off.
            arguments: For a subclass's constructor.
        """
        if not isinstance(screens, Screens):
            raise InputError(f"from_screens takes what read_screens returns, and not a {type(screens).__name__}.")
        batches = {batch.name: batch.hairpins for batch in screens.batches}
        further = further_effects({} if effects is None else effects, screens.library.hairpins)
        module = cls.from_library(screens.library, screens.lines, batches, further, **arguments)
        means, sds = torch.zeros(module.screen_offset.shape), []
        for index, batch in enumerate(screens.batches):
            for rows in np.array_split(np.arange(len(batch.lines)), 1 + len(batch.lines) // LINES_AT_ONCE):
                values = batch.values[rows]
                means[index, batch.lines[rows]] = torch.from_numpy(np.nanmean(values, axis=1))
                sds.append(np.nanstd(values, axis=1))
        module.start(model_preset(preset, without=without), float(np.concatenate(sds).mean()) or 1.0)
        module.screen_offset.data.copy_(means)
        return module

    @classmethod
    def from_library(
        cls,
        library: Library,
        lines: np.ndarray,
        batches: Mapping[str, np.ndarray],
        further: FurtherEffects | None = None,
        **arguments: Any,
    ) -> Self:
        """`batches` says which of the library's hairpins each holds."""
        in_batch, cpu = np.zeros((len(batches), len(library.hairpins)), bool), torch.device("cpu")
        for row, members in zip(in_batch, batches.values(), strict=True):
            row[members] = True
        names = (library.hairpins, library.genes, library.seeds, lines, np.array(list(batches), object))
        genes, seeds = sparse_tensor(library.gene_incidence, cpu), sparse_tensor(library.seed_incidence, cpu)
        labels = dict(zip(OWN_AXES, names, strict=True))
        module = cls(genes, seeds, torch.from_numpy(in_batch), len(lines), labels, further, **arguments)
        module.pool_sizes.copy_(torch.from_numpy(library.pool_sizes))
        module._designs.clear()
        return module

    def forward(self, lines: Lines, batch: int = 0, deviations: Tensor | None = None) -> Tensor:
        """Return fold changes [lines, hairpins of the batch], from the stored `deviations` unless others are given."""
        design = self.design(batch)
        effects = (self.deviations[lines] if deviations is None else deviations).T + self.effect_means()[:, None]
        knockdown = self.weighted(design) @ (effects * self.signal(lines))
        scale, offset = self.screen_scale[batch, lines], self.screen_offset[batch, lines]
        by_hairpin = design.of_hairpins(self.off_target, self.hairpin_offset[batch], torch.ones_like(self.off_target))
        return (by_hairpin @ torch.stack([scale, torch.ones_like(scale), offset])).addcmul_(knockdown, scale).T

    def likelihood(self, mean: Tensor, sd: Tensor) -> Distribution:
        """Return the distribution of fold changes, given `forward` and the root of `noise`."""
        limit = self.preset.outlier_limit
        return HeavyTailedNormal(mean, sd, limit) if limit else Normal(mean, sd, validate_args=False)

    def deviation_prior(self, spread: Tensor) -> Distribution:
        """Return the prior of a line's deviations [effects], given how far each effect varies between lines."""
        return Normal(torch.zeros_like(spread), spread, validate_args=False)

    def noise(self, lines: Lines, batch: int = 0) -> Tensor:
        """Return the variance [lines, hairpins of the batch] of the fold changes about the prediction."""
        by_hairpin = self.design(batch).of_hairpins(self.hairpin_noise, self.offset_variance)
        by_screen = torch.stack([self.noise_variance[batch, lines], self.screen_scale[batch, lines].detach() ** 2])
        return (by_hairpin @ by_screen).T

    def labels(self, axis: str) -> pd.Index:
        """The names along an axis: hairpins, genes, seeds, lines, batches, or the name of a further incidence."""
        if axis in self._labels:
            return pd.Index(self._labels[axis])
        if axis not in self.further.names:
            known = ", ".join([*self._labels, *dict.fromkeys(self.further.names)]) or "none; from_screens gives them"
            raise InputError(f"This module has no labels of {axis!r}. It has {known}.")
        return pd.Index(self.further.labels[self.further.names == axis])

    def effect_means(self) -> Tensor:
        return torch.cat([self.gene_mean, self.seed_mean, self.further_mean])

    def effect_spreads(self) -> Tensor:
        return torch.cat([self.gene_spread, self.seed_spread, self.further_spread])

    def by_kind(self, by_effect: Tensor) -> tuple[Tensor, ...]:
        """Split an array over the effects into those of genes, of seeds and of further effects."""
        return by_effect.split([self.sizes[axis] for axis in ("genes", "seeds", "further")])

    def signal(self, lines: Lines) -> Tensor:
        """[effects, lines]: what multiplies each effect in each line, which is the screen signal for a gene."""
        signal, genes = self.screen_signal[lines], self.sizes["genes"]
        return torch.cat([signal.expand(genes, -1), signal.new_ones(self.sizes["effects"] - genes, len(signal))])

    def weighted(self, design: Incidence, entries: SparseMatrix | None = None) -> SparseMatrix:
        """The design's incidence, or some of its `entries`, times the efficacies."""
        entries, known = entries or design.effects, {} if self._weighted is None else self._weighted
        if entries not in known:
            efficacy = self.gene_efficacy
            efficacies = torch.stack([efficacy, self.seed_efficacy, torch.ones_like(efficacy)], dim=1)
            known[entries] = entries.scaled(
                efficacies.index_select(0, design.hairpins).flatten().index_select(0, entries.tags)
            )
        return known[entries]

    @contextmanager
    def efficacies_held(self) -> Iterator[None]:
        """Keep what `weighted` returns, while nothing changes the efficacies or needs their gradient."""
        self._weighted = {}
        try:
            yield
        finally:
            self._weighted = None

    def hairpin_means(self, effects: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return what the mean effects, or other `effects`, add to each hairpin through its genes and otherwise."""
        design, effects = self.design(), self.effect_means() if effects is None else effects
        return self.gene_efficacy * (design.genes @ effects), self.weighted(design, design.off_targets) @ effects

    def design(self, *batches: int) -> Incidence:
        """Return the design of the hairpins in any of `batches`, or of all hairpins."""
        if batches not in self._designs:
            wanted = self.in_batch[list(batches)].any(0) if batches else torch.ones_like(self.in_batch[0])
            hairpins = wanted.nonzero()[:, 0]
            same = (design for design in self._designs.values() if torch.equal(design.hairpins, hairpins))
            self._designs[batches] = next(same, None) or self._build_design(wanted, hairpins)
        return self._designs[batches]

    def terms(self) -> dict[str, Tensor]:
        """The terms that all lines share."""
        return {name: getattr(self, name) for name in TERMS}

    def own_parameters(self) -> dict[str, Tensor]:
        """The trainable parameters that a subclass has added."""
        return {name: value for name, value in self.named_parameters() if name not in TERMS and value.requires_grad}

    def overrides(self, method: str) -> bool:
        return getattr(getattr(self, method), "__func__", None) is not getattr(Demeter2, method)

    def with_terms(self, terms: Mapping[str, Tensor]) -> Self:
        """Return a view of this module that has other values for some terms."""
        view = copy.copy(self)
        vars(view).update(terms)
        return view

    @torch.no_grad()
    def start(self, preset: ModelPreset, unit: float) -> None:
        """Forget all training. `unit` is the SD of a typical screen, to which learned priors are scaled."""
        self.preset, unit = preset, unit if preset.learned else 1.0
        for name, term in TERMS.items():
            getattr(self, name).fill_(preset.starts.get(name, term.start) * unit**term.power)
        self.deviations, self.effect_sd = (untouched_zeros(self.deviations.shape, self.in_batch.device) for _ in "ab")
        self.priors = {}
        self.set_priors(preset.priors, unit)

    def set_priors(self, priors: Mapping[str, Any], unit: float) -> None:
        """Take the weights, means and SDs of mixtures, in multiples of `unit`. Those of variances are of their logs."""
        for name, given in priors.items():
            weights, means, sds = torch.as_tensor(given, dtype=self.off_target.dtype, device=self.in_batch.device)
            size = unit ** TERMS[name].power
            scaled = (means + np.log(size), sds) if name in VARIANCES else (means * size, sds * size)
            self.priors[name] = torch.stack([weights, *scaled])

    def plain(self) -> "Demeter2":
        """Return an untrained module of equation 1 alone, on the same incidence."""
        incidences = (self.gene_incidence, self.seed_incidence, self.in_batch)
        module = Demeter2(*incidences, self.sizes["lines"], self._labels, self.further)
        module._designs, module.preset, module.pool_sizes = self._designs, self.preset, self.pool_sizes
        return module

    def extra_repr(self) -> str:
        sizes = [f"{axis} {self.sizes[axis]:,}" for axis in ("lines", "batches", "hairpins", "genes", "seeds")]
        sizes += [f"{name} {len(self.labels(name)):,}" for name in dict.fromkeys(self.further.names)]
        return f"{', '.join(sizes)}; {self.preset}"

    def __getattr__(self, name: str) -> Any:
        """Reading an efficacy projects it onto [0, 1], so that the steps of any optimiser keep to its support."""
        value: Any = super().__getattr__(name)
        if name in EFFICACIES:
            value.data.clamp_(0, 1)
        return value

    def _build_design(self, wanted: Tensor, hairpins: Tensor) -> Incidence:
        shape, place = (len(hairpins), self.sizes["effects"]), wanted.cumsum(0) - 1
        parts, first = [], 0
        for kind, incidence in enumerate((self.gene_incidence, self.seed_incidence, self.further_incidence)):
            rows, columns = incidence.indices()
            kept = wanted[rows]
            rows = place[rows[kept]]
            parts.append((rows, columns[kept] + first, incidence.values()[kept], 3 * rows + kind))
            first += incidence.shape[1]

        def matrix(*chosen: tuple[Tensor, ...]) -> SparseMatrix:
            rows, columns, values, efficacies = map(torch.cat, zip(*chosen, strict=True))
            return SparseMatrix.build(rows, columns, values, shape, tags=efficacies)

        genes, seeds, further = map(matrix, parts)
        effects, off_targets = matrix(*parts), matrix(*parts[1:]) if len(further.rows) else seeds
        counts = effects.scaled_rows(self.pool_sizes[hairpins]).values.round().where(effects.tags % 3 < 2, 1.0)
        return Incidence(hairpins, place, effects, genes, seeds, further, off_targets, replace(effects, values=counts))

    def _apply(self, fn: Callable[[Tensor], Tensor], *args: Any, **kwargs: Any) -> Self:
        self._designs = {}  # they are rebuilt on the new device
        self.priors = {name: fn(prior) for name, prior in self.priors.items()}
        return super()._apply(fn, *args, **kwargs)


def sparse_tensor(matrix: sparse.csr_array, device: torch.device) -> Tensor:
    entries = matrix.tocoo()
    indices = torch.as_tensor(np.stack(entries.coords).astype(np.int64), device=device)
    with torch.sparse.check_sparse_tensor_invariants():
        values = torch.as_tensor(entries.data, dtype=torch.float32, device=device)
        return torch.sparse_coo_tensor(indices, values, matrix.shape, device=device).coalesce()
