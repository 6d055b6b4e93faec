"""The tensors of a fit in progress, under the names that `results.checkpoints.STATE` declares."""

from collections.abc import Iterator, Mapping

import numpy as np
import torch
from torch import Tensor

from torchdemeter.models.demeter.inference.evidence import split_evidence
from torchdemeter.models.demeter.inference.training import Training

# The group of each part of a training, and the stored names that differ from its attributes'.
GROUPS = {
    "": "stopping",
    "earlier": "reference",
    "own": "subclass",
    "priors": "shared",
    "priors.module": "terms",
    "priors.census": "census",
    "priors.screens": "screens",
    "priors.noise": "noise_prior",
    "priors.shapes": "spread_prior",
    "priors.seed_classes": "seed_efficacy_prior",
    "priors.genes": "gene_model",
    "priors.genes.efficacies": "gene_efficacy_prior",
    "priors.genes.effects": "gene_mean_prior",
    "priors.genes.chance": "chance_prior",
    "priors.genes.levels": "gene_levels",
    "priors.genes.seeds": "seed_words",
    "priors.genes.composition": "composition",
    "mixture": "posterior",
    "mixture.prior": "outlier_prior",
}
NAMES = {
    "known_precision": "reference_precision",
    "batch_variance": "hairpin_offset_prior_variance",
    "by_spread": "spread_likelihood",
    "by_slope": "signal_log_likelihood",
    "unshrunk": "unshrunk_mean",
    "efficacy_evidence": "efficacy_information",
    "support": "on_target_log_odds",
    "stray_odds": "lone_hairpin_odds",
    "earlier_shape_evidence": "reference_shape_evidence",
}
EVIDENCE = {"held": "evidence", "earlier.evidence": "reference"}


def state_of(training: Training) -> dict[str, Tensor]:
    """Views of all that is not [lines, effects]. Nothing here depends on the device or the ranks."""
    state: dict[str, Tensor] = {}
    for path, (tensor, _) in training.declared().items():
        owner, _, attribute = path.rpartition(".")
        if path in EVIDENCE:
            state |= {f"{EVIDENCE[path]}/{name}": view for name, view in split_evidence(training.sizes, tensor).items()}
        elif tensor.numel():
            state[f"{GROUPS[owner]}/{NAMES.get(attribute, attribute)}"] = tensor
    return state


def set_state(training: Training, stored: Mapping[str, np.ndarray], *, whole: bool) -> None:
    """Unless `stored` is `whole`, what it lacks is learned anew from its evidence."""
    for name, tensor in state_of(training).items():
        if whole or name in stored:
            tensor.copy_(torch.as_tensor(stored[name]).view(tensor.shape))
    if not whole:
        training.relearn()


def line_rows(training: Training) -> Iterator[tuple[str, int, np.ndarray]]:
    """Yield the matrices [lines, effects] in runs of rows, each with its first line. Every rank must take them all."""
    for name, matrix in training.by_line().items():
        for lines in training.ranks.line_runs(*matrix.shape):
            own = torch.as_tensor(training.ranks.own(lines), device=matrix.device)
            yield name, int(lines[0]), training.ranks.gather(matrix[own], own - lines[0], len(lines))
