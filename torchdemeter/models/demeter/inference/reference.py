"""Starting a fit from a finished one.

The reference's lines take part as a minibatch that is never visited again: their evidence is added to that of the
new lines at every step. Priors, and the efficacies of its hairpins, stay as they were. A line that is screened
again brings its earlier screens along, so its share is taken out of that evidence.
"""

import h5py
import numpy as np
import pandas as pd
import torch
from torch import Tensor

from torchdemeter.io import hdf5
from torchdemeter.library.joining import gene_places
from torchdemeter.library.reagents import Library
from torchdemeter.models.demeter.default.learned_priors import LearnedPriors
from torchdemeter.models.demeter.inference.evidence import FIELDS, Evidence, evidence_length, split_evidence
from torchdemeter.models.demeter.inference.training import Earlier, Training
from torchdemeter.models.demeter.state import read_term
from torchdemeter.results.checkpoints import CHECKPOINT
from torchdemeter.results.locations import CHECKPOINT_NAME
from torchdemeter.results.reader import Results

OF_ONE_FIT = {"batches", "lines", "minibatches", "pairs", "words", "watched"}  # axes that do not carry over


def adopt_reference(training: Training, reference: Results) -> None:
    """Give a new `training`, whose library includes the reference's, what the reference learned."""
    priors, path = training.priors, reference.path.with_name(CHECKPOINT_NAME)
    assert isinstance(priors, LearnedPriors) and training.mixture is not None
    with hdf5.open_checked(path, CHECKPOINT) as file, hdf5.damage_reported(path):
        stored = _Stored(file, reference, training.screens.library)
        training.progress.unit = hdf5.read_json(file, "progress")["unit"]
        priors.earlier_lines = priors.known.new_tensor(stored.sizes["lines"], dtype=torch.float32)
        priors.known = (stored.places["hairpins"] >= 0).to(priors.known.device)
        for name, (term, axes) in training.declared().items():
            stays = not OF_ONE_FIT.intersection(axes) and ".census." not in name and term.numel()
            if stays and f"terms/{name}" in file and not name.startswith("priors.by_slope"):
                stored.carry(stored.term(name, " ".join(axes)), " ".join(axes), term)
        genes = priors.genes
        genes.groups, genes.zero = (
            (~priors.known).long(),
            genes.zero.where(priors.known, genes.zero[priors.known].mean()),
        )
        if genes.seeds and "terms/priors.genes.seeds.codes" in file:
            words = (read_term(file, f"priors.genes.seeds.{name}") for name in ("codes", "coefficients"))
            genes.seeds.start_from(*(term.to(priors.known.device) for term in words))
        training.mixture.earlier_shape_evidence.copy_(training.mixture.shape_evidence)
        training.earlier = earlier = Earlier(training.module)
        for name, axis in (("hairpin_lines", "hairpins"), ("effect_lines", "effects")):
            stored.carry(stored.term(f"priors.census.{name}", axis), axis, getattr(earlier, name))
        priors.earlier_lines = priors.earlier_lines.maximum(earlier.effect_lines.max())  # with its own reference's
        again = len(training.screens.record.get("reference", {}).get("screened_again", ()))
        kept = 1 - again / float(priors.earlier_lines)
        for sums in (earlier.hairpin_lines, earlier.effect_lines, training.mixture.earlier_shape_evidence):
            sums.mul_(kept)
        _carry_evidence(stored, Evidence(training.module, earlier.evidence), priors, kept)


class _Stored:
    """A checkpoint's tensors, and where their entries lie in a larger library."""

    def __init__(self, file: h5py.File, reference: Results, library: Library) -> None:
        self.file = file
        self.sizes = {axis: len(reference.labels(axis)) for axis in ("genes", "seeds", "hairpins", "batches", "lines")}
        self.sizes["effects"] = self.sizes["genes"] + self.sizes["seeds"]
        genes = gene_places(library.genes, reference.array("genes/id"))
        hairpins, seeds = (
            pd.Index(reference.labels(axis)).get_indexer(getattr(library, axis)) for axis in ("hairpins", "seeds")
        )
        effects = np.concatenate([genes, np.where(seeds < 0, -1, seeds + self.sizes["genes"])])
        places = {"genes": genes, "seeds": seeds, "hairpins": hairpins, "effects": effects}
        self.places = {axis: torch.from_numpy(place) for axis, place in places.items()}

    def term(self, name: str, axes: str) -> Tensor:
        return read_term(self.file, name).view([self.sizes[a] if a in self.sizes else int(a) for a in axes.split()])

    def carry(self, values: Tensor, axes: str, target: Tensor) -> None:
        """Copy `values` to their places in `target`. Entries that the reference lacks stay as they are."""
        for dim, axis in enumerate(axes.split()):
            if axis in self.places:
                known = (self.places[axis] >= 0).nonzero()[:, 0]
                moved = values.index_select(dim, self.places[axis][known])
                target.index_copy_(dim, known.to(target.device), moved.to(target.device))
                return
        target.copy_(values)


def _carry_evidence(stored: _Stored, target: Evidence, priors: LearnedPriors, kept: float) -> None:
    """Add up the `kept` share of the reference's evidence, and integrate its batches' hairpin offsets out of it."""
    length = evidence_length(stored.sizes)
    flat = read_term(stored.file, "held").view(-1, length).sum(0)
    if "terms/earlier.evidence" in stored.file:
        flat += read_term(stored.file, "earlier.evidence")
    sums = split_evidence(stored.sizes, kept * flat)
    several = stored.term("priors.census.screen_values", "batches lines").sign().sum(1, keepdim=True) > 1
    prior_variance = stored.term("priors.batch_variance", "") * several
    count, scale, signal, value = sums["by_batch"].permute(2, 0, 1)
    products = torch.stack([scale * scale, scale * signal, signal * signal, value * scale, value * signal], dim=2)
    sums["by_hairpin"] -= (products / (count + 1 / prior_variance)[..., None]).sum(0)
    precision = sums["precision"].clamp_min(0)
    known = (precision / (1 + precision * prior_variance)).sum(0) + stored.term("priors.known_precision", "hairpins")
    stored.carry(known, "hairpins", priors.known_precision)
    for name, axes in FIELDS.items():
        if "batches" not in axes:
            stored.carry(sums[name], axes, getattr(target, name))
