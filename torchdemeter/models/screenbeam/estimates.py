"""What a fit of one contrast gives."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True, eq=False)
class ContrastEstimates:
    """Effects are case minus control, in log2."""

    effect: np.ndarray  # [genes]
    sd: np.ndarray  # [genes]
    z: np.ndarray  # [genes]: standard normal for a gene without an effect
    reagent_effect: np.ndarray  # [reagents]
    seed_effect: np.ndarray | None = None  # [reagents]
    centre: float = 0.0  # the fold change of a reagent that does nothing
    checks: dict[str, float | bool] = field(default_factory=dict)
