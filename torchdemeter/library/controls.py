"""Control genes, matched to a library."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import numpy as np

# What shows no effect, where the negative controls and the library's bulk disagree.
ZeroChoice: TypeAlias = Literal["controls", "library"]


@dataclass(frozen=True, eq=False)
class Controls:
    """Sorted indices into a library's genes, and into its hairpins for negative controls that have no gene."""

    positive: np.ndarray  # empty if only negative controls were given
    negative: np.ndarray  # may be empty only if negative_hairpins is not
    negative_hairpins: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
