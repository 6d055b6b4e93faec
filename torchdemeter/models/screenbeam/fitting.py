"""One contrast, from a table's values to estimates."""

from dataclasses import dataclass

import numpy as np

from torchdemeter.assays.counts.comparisons import Comparison
from torchdemeter.assays.counts.table import Counts
from torchdemeter.errors import InputError
from torchdemeter.models.screenbeam import preparation
from torchdemeter.models.screenbeam.estimates import ContrastEstimates
from torchdemeter.models.screenbeam.learned import fit_learned_model
from torchdemeter.models.screenbeam.noise import Arm, ReagentChanges, fold_changes
from torchdemeter.models.screenbeam.quadrature import fit_paper_model

LOW_COUNT, MISSING = "too few reads", "missing values"


@dataclass(frozen=True, eq=False)
class Prepared:
    """A contrast's reagents after normalising and filtering."""

    reason: np.ndarray  # [all reagents]: why each is left out, or ""
    control: np.ndarray  # [kept reagents, samples], in log2
    case: np.ndarray
    changes: ReagentChanges  # [kept reagents]
    offsets: np.ndarray  # [samples]: the median log2 amount that normalising took from each

    @property
    def kept(self) -> np.ndarray:
        return self.reason == ""


def prepare(
    table: Counts, comparison: Comparison, negative: np.ndarray, *, paper: bool, normalise: str, min_count: float
) -> Prepared:
    """Normalise the comparison's own samples, so that no other column of the table changes its result."""
    column = {name: i for i, name in enumerate(table.samples)}
    raw = table.values[[column[name] for name in comparison.samples]].T
    counted = table.kind == "counts"
    logs = _normalised(raw, negative, counted=counted, paper=paper, normalise=normalise)
    sizes = [len(comparison.case), len(comparison.control), len(comparison.case_start)]
    sides = [side for side in np.split(logs, np.cumsum(sizes), axis=1) if side.size]
    paired = comparison.paired and not paper
    whole = np.all(
        [np.isfinite(side).any(1) for side in [*sides, *[sides[0] - sides[1] for _ in range(paired)]]], axis=0
    )
    reason = np.where(whole, "", MISSING).astype(object)
    sides = [side[whole] for side in sides]
    means = np.stack([np.nanmean(2**side, axis=1) for side in sides[:2]])
    if counted:
        reads = np.nanmedian(np.round(2 ** sides[1], 6), axis=1) if paper else means.max(0) - preparation.PSEUDOCOUNT
        for start in sides[2:]:  # a reagent that one side began without has no fold change there
            reads = np.minimum(reads, np.nanmean(2**start, axis=1) - preparation.PSEUDOCOUNT)
        enough = reads >= min_count
        reason[np.flatnonzero(whole)[~enough]] = LOW_COUNT
        sides, means = [side[enough] for side in sides], means[:, enough]
    if not len(sides[0]):
        raise InputError(
            f"{table.source}: no reagent has {f'{min_count:g} reads and ' if counted else ''}a value on both sides of "
            f"{comparison.name}. Check the samples{', or lower --min-count' if counted else ''}."
        )
    abundance = np.log2(means.mean(0))
    arms = [
        Arm(sign, side, np.log2(np.nanmean(2**side, axis=1))) for sign, side in zip((1, -1, -1, 1), sides, strict=False)
    ]
    if paired:
        arms[:2] = [Arm(1, sides[0] - sides[1], abundance)]
    before = np.log2(np.where(raw > 0, raw, np.nan)) if counted else raw
    after = np.log2((2**logs - preparation.PSEUDOCOUNT).clip(1e-12)) if counted and not paper else logs
    offsets = np.ma.median(np.ma.masked_invalid(before - after), axis=0).filled(np.nan)
    return Prepared(reason, sides[1], sides[0], fold_changes(arms, abundance, weighted=not paper), offsets)


def estimate(
    prepared: Prepared, gene: np.ndarray, eightmers: np.ndarray | None, negative: np.ndarray, *, paper: bool
) -> ContrastEstimates:
    """The arrays are [kept reagents], and `gene` uses every code from 0 up."""
    if paper:
        return fit_paper_model(prepared.control, prepared.case, gene)
    return fit_learned_model(prepared.changes, gene, eightmers, negative)


def _normalised(raw: np.ndarray, negative: np.ndarray, *, counted: bool, paper: bool, normalise: str) -> np.ndarray:
    rows = {"median": np.ones_like(negative), "controls": negative}.get(normalise)
    if not counted:
        logs = raw if rows is None else raw - preparation.offsets(raw[rows])
        if normalise == "total":
            logs = raw - np.log2(preparation.size_factors(2**raw, None))
    elif paper and rows is None:
        logs = np.log2(preparation.paper_counts(raw, scale=normalise == "total"))
    else:
        scaled = raw if normalise == "none" else raw / preparation.size_factors(raw, rows)
        logs = np.log2(preparation.paper_counts(scaled, scale=False) if paper else scaled + preparation.PSEUDOCOUNT)
    return preparation.quantile_normalised(logs) if normalise == "quantile" else logs
