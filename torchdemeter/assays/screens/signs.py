"""Fold changes with the wrong sign. Screens of one library share its essential genes and its toxic seeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from torchdemeter.errors import InputError
from torchdemeter.io.records import Record, some

if TYPE_CHECKING:
    from torchdemeter.library.reagents import Library

SIGN_NOTE = (
    "The sign of these files may be reversed: their strongest changes are gains, and only losses count as hits. If "
    "the values are log2(start / end), or scores that rise with toxicity, multiply them by -1."
)
_MEND = "Fold changes are log2(end / start), negative for hairpins that drop out."
# A failed screen correlates with others at about 0, and real ones at 0.3 to 0.8.
_OPPOSED, _OPPOSED_Z = -0.2, 4.0
_HAIRPINS = 2000  # enough to compare the lines of a file


@dataclass(frozen=True, eq=False)
class Profile:
    """How far each hairpin drops out on average in some screens."""

    source: str
    lines: int
    depletion: np.ndarray  # [hairpins of the library]; NaN where they do not measure it


def check_lines_agree(values: np.ndarray, lines: np.ndarray, source: str) -> None:
    """Refuse the few lines of `values` [lines, hairpins] that mirror the rest."""
    sample = values[:, :: max(1, values.shape[1] // _HAIRPINS)].astype(np.float64)
    measured = ~np.isnan(sample)
    centred = np.ma.masked_invalid(sample).anom(axis=1).filled(0)
    spread = np.abs(centred).sum(axis=1, keepdims=True) / np.maximum(measured.sum(axis=1, keepdims=True), 1)
    scores = np.tanh(centred / np.maximum(2 * spread, 1e-30))
    others = (scores.sum(axis=0) - scores) * measured
    norms = np.linalg.norm(scores, axis=1) * np.linalg.norm(others, axis=1)
    correlation = (scores * others).sum(axis=1) / np.maximum(norms, 1e-30)
    opposed = _is_opposed(correlation, (others != 0).sum(axis=1))
    # Where each hairpin was centred over the lines, every line mirrors the rest.
    if opposed.any() and np.median(correlation) > -_OPPOSED:
        raise InputError(
            f"{source}: the sign of {some(lines[opposed])} looks reversed. Hairpins that drop out in the other lines "
            f"rise there (correlation {correlation[opposed].mean():.2f}). {_MEND} Multiply those columns by -1."
        )


def check_files_agree(profiles: Sequence[Profile], library: "Library") -> None:
    """Refuse a file that mirrors another, in the hairpins or the genes that they share."""
    by_gene = [_gene_means(profile.depletion, library) for profile in profiles]
    for first, second in combinations(range(len(profiles)), 2):
        pair = profiles[first], profiles[second]
        found = _opposition(pair[0].depletion, pair[1].depletion) or _opposition(by_gene[first], by_gene[second])
        if found:
            right, wrong = sorted(pair, key=lambda profile: (_long_tail(profile.depletion), -profile.lines))
            raise _reversed(wrong.source, right.source, found)


def check_agrees_with(profile: Profile, library: "Library", gene_effects: np.ndarray, reference: str) -> None:
    """Refuse screens that mirror a reference's mean `gene_effects` [genes of the library]."""
    if found := _opposition(_gene_means(profile.depletion, library), gene_effects):
        raise _reversed(profile.source, reference, found)


def note_gains(profiles: Sequence[Profile], record: Record) -> None:
    """With nothing to compare them to, a wrong sign can only be suspected: a screen may select for growth."""
    record.note(SIGN_NOTE, [profile.source for profile in profiles if _long_tail(profile.depletion) > 0])


def _reversed(wrong: str, right: str, correlation: float) -> InputError:
    return InputError(
        f"{wrong}: the sign of its values looks reversed. What drops out in {right} rises here (correlation "
        f"{correlation:.2f}). {_MEND} Multiply the reversed file by -1, or leave it out."
    )


def _gene_means(depletion: np.ndarray, library: "Library") -> np.ndarray:
    hairpins, genes = library.targets.T
    return pd.Series(depletion[hairpins]).groupby(genes).mean().reindex(range(len(library.genes))).to_numpy()


def _opposition(first: np.ndarray, second: np.ndarray) -> float | None:
    """The correlation, if it is clearly negative."""
    both = pd.DataFrame({"first": first, "second": second}).dropna()
    correlation = both.corr().to_numpy()[0, 1]
    return float(correlation) if _is_opposed(correlation, len(both)) else None


def _is_opposed(correlation: np.ndarray, count: np.ndarray | int) -> np.ndarray:
    fisher_z = np.arctanh(np.clip(correlation, -0.95, 0.95)) * np.sqrt(np.maximum(count - 3, 0))
    return (correlation < _OPPOSED) & (fisher_z < -_OPPOSED_Z)


def _long_tail(depletion: np.ndarray) -> int:
    """-1 if the tail of losses is clearly the longer, 1 if that of gains is, and otherwise 0."""
    values = depletion[~np.isnan(depletion)]
    low, middle, high = np.quantile(values, [0.02, 0.5, 0.98])
    excess = low + high - 2 * middle
    # Over the range, this has an SE of 1.1 / sqrt(n) for normal values, and more for heavy tails.
    return int(np.sign(excess)) if abs(excess) > (high - low) * max(0.05, 5 / np.sqrt(len(values))) else 0
