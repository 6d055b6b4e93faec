"""Whether to average replicates' logs or their counts.

A culture that lost a reagent in a bottleneck gives it a log far below any effect. Its mean count over the cultures is
still right, so counts are then the better thing to average. Under strong selection it is the other way round: one
culture's chance survivor would pass for a hit. Reagents of one gene agree better under whichever suits the screen.
"""

import numpy as np

from torchdemeter.assays.counts.designs import ContrastDesign, coded
from torchdemeter.models.screenbeam.noise import ReagentChanges, group_means, reagent_changes
from torchdemeter.stats.normal_scores import doubled_ranks

NEGLIGIBLE = 0.1  # of the fold changes' variance. Averages that differ by less leave nothing to choose
CLEAR_GAIN = 2.0  # in standard errors


def changes_of_mean_counts(
    logs: np.ndarray, design: ContrastDesign, of_logs: ReagentChanges, targets: np.ndarray
) -> ReagentChanges | None:
    """None unless a gene's reagents then agree clearly better than in `of_logs`. `targets` are [pairs, 2]."""
    cells = coded(zip(design.groups, design.blocks, strict=True))
    counts, known = 2**logs, np.isfinite(of_logs.value)
    means = group_means(counts, cells)
    gaps = np.ma.masked_invalid(np.log2(means) - group_means(logs, cells))[known]
    if gaps.var(axis=0).max() <= NEGLIGIBLE * of_logs.value[known].var():
        return None
    # As in a generalised linear model, the log is replaced by its tangent at the replicates' mean.
    of_counts = reagent_changes(np.log2(means)[:, cells] + (counts / means[:, cells] - 1) / np.log(2), design)
    reagent, gene = targets[known[targets[:, 0]]].T
    gains = _agreement(of_counts.value[reagent], gene) - _agreement(of_logs.value[reagent], gene)
    return of_counts if gains.sum() > CLEAR_GAIN * np.linalg.norm(gains) else None


def _agreement(value: np.ndarray, gene: np.ndarray) -> np.ndarray:
    """[genes]: the products of its reagents' centred ranks, two at a time, over their number. By chance about 0."""
    score = doubled_ranks(np.sort(value), value) - (len(value) - 1.0)
    return (np.bincount(gene, score) ** 2 - np.bincount(gene, score**2)) / np.bincount(gene).clip(1)
