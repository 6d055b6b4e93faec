"""A fingerprint of screens that ignores file names, and the order of rows, columns and files."""

import hashlib
import json
from collections.abc import Iterable

import numpy as np

from torchdemeter.assays.screens.batches import Batch
from torchdemeter.library.reagents import Library


def values_digest(values: np.ndarray) -> str:
    digest = hashlib.sha256()
    for line in values:
        # Every NaN has one bit pattern here, and adding zero turns -0 into 0.
        digest.update(np.where(np.isnan(line), np.float32("nan"), line + np.float32(0)).astype("<f4").tobytes())
    return digest.hexdigest()


def screens_digest(library: Library, lines: np.ndarray, batches: Iterable[Batch], value_digests: Iterable[str]) -> str:
    labels = (lines, library.hairpins, library.genes, library.symbols, library.seeds)
    parts = [
        [part.tolist() for part in labels],
        _indices_digest(library.targets, library.windows),
        sorted(
            (_indices_digest(batch.lines, batch.hairpins), values)
            for batch, values in zip(batches, value_digests, strict=True)
        ),
    ]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def _indices_digest(*arrays: np.ndarray) -> list[str]:
    return [hashlib.sha256(array.astype("<i8").tobytes()).hexdigest() for array in arrays]
