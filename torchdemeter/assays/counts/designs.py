"""A contrast as a linear model of its samples, whether options, a sample sheet or a formula gave it."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from torchdemeter.stats.linear import LeastSquares, indicators

ROLES = ("case", "control", "case_start", "control_start", "other")
MAX_SAMPLES = 1000  # in one contrast


@dataclass(frozen=True, eq=False)
class ContrastDesign:
    """A reagent's log2 values are `matrix` @ its coefficients, and its effect is `tested` @ those."""

    name: str
    samples: tuple[str, ...]
    roles: np.ndarray  # [samples], of ROLES
    matrix: np.ndarray  # [samples, coefficients]
    tested: np.ndarray  # [coefficients]
    groups: np.ndarray  # [samples]: codes that replicates share
    blocks: np.ndarray  # [samples]: codes of the batches and pools, each with its own baseline in `matrix`
    about: dict[str, Any] = field(default_factory=dict)  # for the record

    def blocked_by(self, codes: np.ndarray) -> "ContrastDesign | None":
        """With a baseline for each of `codes` [samples]. None if that would absorb the effect."""
        blocks = coded(zip(self.blocks, codes, strict=True))
        matrix = np.hstack([self.matrix, indicators(blocks)])
        tested = np.pad(self.tested, (0, matrix.shape[1] - len(self.tested)))
        if LeastSquares(matrix).estimator(tested) is None:
            return None
        return replace(self, matrix=matrix, tested=tested, blocks=blocks)

    def of_rows(self, rows: np.ndarray) -> "ContrastDesign":
        """With the samples at `rows`, which may repeat."""
        parts = {name: getattr(self, name)[rows] for name in ("roles", "matrix", "groups", "blocks")}
        return replace(self, samples=tuple(self.samples[row] for row in rows), **parts)

    def noting(self, **about: Any) -> "ContrastDesign":
        return replace(self, about=self.about | about)

    def noting_confounding(self, batches: list[str]) -> "ContrastDesign":
        """For `batches` [samples] that cannot be adjusted for. A side with no batch, as a plasmid has, serves all."""
        labelled = set(self.roles[np.array(batches) != ""])
        return self.noting(confounded_with=["batch"]) if {"case", "control"} <= labelled else self

    def record(self) -> dict[str, Any]:
        names = np.array(self.samples, object)
        return {role: list(dict.fromkeys(names[self.roles == role])) for role in ROLES} | self.about


def coded(labels: Iterable[Hashable]) -> np.ndarray:
    """Codes from 0, in order of first appearance."""
    codes: dict[Hashable, int] = {}
    return np.array([codes.setdefault(label, len(codes)) for label in labels], int)
