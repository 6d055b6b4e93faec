"""Equation 1 of McFarland et al. (2018), over anything that adds and multiplies. Nothing here imports torch.

Simulations, predictions and the report use it. `Demeter2.forward` is the same equation fused for speed, and a test
holds the two together. A term that is left out does nothing.
"""

from typing import Any


def hairpin_effect(
    *,
    genes: Any = 0,
    seeds: Any = 0,
    off_target: Any = 0,
    gene_efficacy: Any = 1,
    seed_efficacy: Any = 1,
    screen_signal: Any = 1,
) -> Any:
    """What a hairpin does to a cell line. `genes` and `seeds` are the summed effects of those that it has."""
    return gene_efficacy * screen_signal * genes + seed_efficacy * seeds + off_target


def fold_change(effect: Any, *, screen_scale: Any, screen_offset: Any = 0, hairpin_offset: Any = 0) -> Any:
    """The mean log2 fold change that a screen measures for a `hairpin_effect`."""
    return screen_offset + hairpin_offset + effect * screen_scale
