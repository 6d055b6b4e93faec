"""Starting a fit from a finished one.

The reference's lines take part as a minibatch that is never visited again: their evidence is added to that of the
new lines at every step. Priors, and the efficacies of its hairpins, stay as they were. A line that is screened
again brings its earlier screens along, so its share is taken out of that evidence.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from torchdemeter.library.joining import gene_places
from torchdemeter.library.reagents import Library
from torchdemeter.models.demeter.default.learned_priors import LearnedPriors
from torchdemeter.models.demeter.inference.evidence import FIELDS, Evidence
from torchdemeter.models.demeter.inference.training import Earlier, Training
from torchdemeter.models.demeter.state import state_of
from torchdemeter.results.checkpoints import AXES

OF_ONE_FIT = {"batches", "lines", "minibatches", "pairs", "words", "watched"}  # axes that do not carry over


def adopt_reference(
    training: Training, state: Mapping[str, np.ndarray], labels: Mapping[str, np.ndarray], unit: float
) -> None:
    """Give a new `training`, whose library includes the reference's, the `state` that the reference ended with."""
    priors, stored = training.priors, _Stored(state, labels, training.screens.library)
    assert training.mixture is not None
    training.progress.unit = unit
    priors.earlier_lines = priors.known.new_tensor(len(labels["lines"]), dtype=torch.float32)
    priors.known = (stored.places["hairpins"] >= 0).to(priors.known.device)
    for name, term in state_of(training).items():
        if name in state and not OF_ONE_FIT.intersection(AXES[name]) and not name.startswith("census/"):
            stored.carry(stored[name], AXES[name], term)
    genes = priors.genes
    genes.set_groups(~priors.known)
    genes.zero = genes.zero.where(priors.known, genes.zero[priors.known].mean())
    if genes.seeds and "seed_words/codes" in state:
        words = (stored[f"seed_words/{name}"] for name in ("codes", "coefficients"))
        genes.seeds.start_from(*(term.to(priors.known.device) for term in words))
    training.mixture.earlier_shape_evidence.copy_(training.mixture.shape_evidence)
    training.earlier = earlier = Earlier(training.module)
    for name, axis in (("hairpin_lines", "hairpins"), ("effect_lines", "effects")):
        stored.carry(stored[f"census/{name}"], [axis], getattr(earlier, name))
    priors.earlier_lines = priors.earlier_lines.maximum(earlier.effect_lines.max())  # with its own reference's
    again = len(training.screens.record.get("reference", {}).get("screened_again", ()))
    kept = 1 - again / float(priors.earlier_lines)
    for sums in (earlier.hairpin_lines, earlier.effect_lines, training.mixture.earlier_shape_evidence):
        sums.mul_(kept)
    _carry_evidence(stored, Evidence(training.module, earlier.evidence), priors, kept)


class _Stored:
    """A checkpoint's tensors, and where their entries lie in a larger library."""

    def __init__(self, state: Mapping[str, np.ndarray], labels: Mapping[str, np.ndarray], library: Library) -> None:
        self.state, genes = state, gene_places(library.genes, labels["genes"])
        hairpins, seeds = (pd.Index(labels[axis]).get_indexer(getattr(library, axis)) for axis in ("hairpins", "seeds"))
        effects = np.concatenate([genes, np.where(seeds < 0, -1, seeds + len(labels["genes"]))])
        places = {"genes": genes, "seeds": seeds, "hairpins": hairpins, "effects": effects}
        self.places = {axis: torch.from_numpy(place) for axis, place in places.items()}

    def __getitem__(self, name: str) -> Tensor:
        return torch.as_tensor(self.state[name])

    def carry(self, values: Tensor, axes: Sequence[str], target: Tensor) -> None:
        """Copy `values` to their places in `target`. Entries that the reference lacks stay as they are."""
        for dim, axis in enumerate(axes):
            if axis in self.places:
                known = (self.places[axis] >= 0).nonzero()[:, 0]
                moved = values.index_select(dim, self.places[axis][known])
                target.index_copy_(dim, known.to(target.device), moved.to(target.device))
                return
        target.copy_(values)


def _carry_evidence(stored: _Stored, target: Evidence, priors: LearnedPriors, kept: float) -> None:
    """Add up the `kept` share of the reference's evidence, and integrate its batches' hairpin offsets out of it."""
    sums = {name: stored[f"evidence/{name}"].sum(0) for name in FIELDS}
    for name, total in sums.items():
        total += stored[f"reference/{name}"] if f"reference/{name}" in stored.state else 0
        total *= kept
    several = stored["census/screen_values"].sign().sum(1, keepdim=True) > 1
    prior_variance = stored["shared/hairpin_offset_prior_variance"] * several
    count, scale, signal, value = sums["by_batch"].permute(2, 0, 1)
    products = torch.stack([scale * scale, scale * signal, signal * signal, value * scale, value * signal], dim=2)
    sums["by_hairpin"] -= (products / (count + 1 / prior_variance)[..., None]).sum(0)
    precision = sums["precision"].clamp_min(0)
    known = (precision / (1 + precision * prior_variance)).sum(0) + stored["shared/reference_precision"]
    stored.carry(known, ["hairpins"], priors.known_precision)
    for name, axes in FIELDS.items():
        if "batches" not in axes:
            stored.carry(sums[name], axes.split(), getattr(target, name))
