"""From the reagents' effects to their genes', by the shared gene model. Signs are those of the reagents' effects."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from torchdemeter.library.controls import ZeroChoice
from torchdemeter.models.genes.fitting import fit_genes
from torchdemeter.models.genes.reagents import Reagents
from torchdemeter.models.shrinkht.scoring import PlateScores
from torchdemeter.stats.fdr import call_fdr


@dataclass(frozen=True, eq=False)
class GeneScores:
    genes: dict[str, np.ndarray]
    reagents: dict[str, np.ndarray]
    zero: float  # an inert reagent's effect


def score_genes(
    scores: PlateScores, rows: np.ndarray, targets: np.ndarray, sequences: np.ndarray, kind: str, negative: np.ndarray
) -> GeneScores:
    """`targets` and `sequences` are those of the reagents in `rows`. `negative` marks control wells."""
    zero, settings = scores.zero, scores.settings
    choice: ZeroChoice | None = settings.zero
    if zero and zero.differ:  # the reagents' zero holds for the genes; if undecided, that which makes fewer hits
        stricter = zero.source == "undecided" and settings.sign * (zero.controls - zero.library) > 0
        choice = "controls" if zero.source == "controls" or stricter else "library"
    # The wells of one control lack the chance effects of distinct reagents, so they join only to set the zero.
    negative = negative & (choice == "controls")
    effect, variance = (
        np.concatenate([scores.reagents[name][rows], scores.controls[name][negative]])
        for name in ("unshrunk", "variance")
    )
    is_control = np.arange(len(effect)) >= len(rows)
    sequences = np.concatenate([sequences, np.full(negative.sum(), "", object)])
    reagents = Reagents(-effect, variance, targets, targets[:, 1].max() + 1, sequences, kind, is_control)
    found = fit_genes(reagents, choice)
    lfdr = 1 - (found.below if settings.sign > 0 else found.above)
    if settings.threshold:  # by a normal approximation
        lfdr = np.maximum(lfdr, ndtr((settings.threshold + settings.sign * found.effect) / found.sd))
    genes = {
        "effect": -found.effect,
        "sd": found.sd,
        "lfdr": lfdr,
        "fdr": call_fdr(lfdr),
        "unshrunk_effect": -found.unshrunk_effect,
        "unshrunk_se": found.unshrunk_se,
    }
    parts = {"on_target": -found.on_target[: len(rows)], "seed_effect": -found.by_sequence[: len(rows)]}
    return GeneScores(genes, parts, -float(found.zero.value))
