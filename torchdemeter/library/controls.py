"""Control genes, matched to a library."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Controls:
    """Sorted indices into a library's genes."""

    positive: np.ndarray
    negative: np.ndarray
