"""A reference of the whole library, for samples that were each screened with one pool of it.

Against such a reference, the other pools' reagents would all read as lethal. A bottleneck also leaves a sample with few
reagents, but those overlap other samples' by chance, where pools divide the reference between them.
"""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from torchdemeter.assays.counts.references import BatchDesign, by_references
from torchdemeter.assays.counts.table import Counts
from torchdemeter.assays.sample_groups import Sample
from torchdemeter.io.problems import Problems
from torchdemeter.io.records import Record

_STRAY = 0.05  # of a reagent's usual share of the reads. Index hopping gives other pools' reagents less
# Shares of the reference's reads. Chance cannot both cover so much of it and put so much of that in one pool only.
_LEAST_COVERED, _LEAST_APART = 0.6, 0.85
_MOST_DROPPED = 0.1  # if the samples lack more of it than this, a whole pool may not have been screened
_MOST_POOLS = 100


def pool_members(
    table: Counts, designs: list[BatchDesign], record: Record, problems: Problems
) -> dict[str, np.ndarray]:
    """[reagents]: which are in its pool, for each batch that shares its reference with other pools."""
    counts = dict(zip(table.samples, table.values, strict=True))
    members: dict[str, np.ndarray] = {}
    for references, samples in _by_start(designs).items():
        shares = [_shares(counts[reference.name]) for reference in references]
        start = np.mean(shares, axis=0)
        pools = _pools(samples, counts)
        if len(pools) < 2 or (within := _divided(start, pools, counts)) is None:
            continue
        first: dict[str, Sample] = {}
        for pool, own in zip(pools, within, strict=True):
            for batch, sample in {sample.batch: sample for sample in reversed(pool)}.items():
                members[batch] = members.get(batch, False) | own
                if (other := first.setdefault(batch, sample)) is not sample:
                    problems.append(
                        f"{sample.place}: {sample.name!r} and {other.name!r} share a reference, but have reads of "
                        "different pools of the library. Name each sample's pool in the column 'batch'."
                    )
            problems += [
                f"{reference.place}: {reference.name!r} is a reference of {pool[0].name!r}, but has almost no reads of "
                "its pool. Name each reference's pool in the column 'batch'."
                for reference, share in zip(references, shares, strict=True)
                if share @ own < _STRAY * (start @ own)
            ]
    if members:
        record.note("Batches that share a reference with other pools use only their own hairpins' reads.", members)
        record.note(
            "Hairpins that no pool's samples have cannot be given a pool, though they may have dropped out.",
            table.reagents[~np.any(list(members.values()), axis=0)],
        )
    return members


def _by_start(designs: list[BatchDesign]) -> dict[tuple[Sample, ...], list[Sample]]:
    """The samples of all batches, by the plasmid or day 0 that they share."""
    found: dict[tuple[Sample, ...], list[Sample]] = defaultdict(list)
    for design in designs:
        starts = set(design.starts)
        for replicates in design.screens.values():
            for rows in by_references(replicates):
                if (references := replicates[rows[0]].references) and starts.issuperset(references):
                    found[references] += [replicates[row].sample for row in rows]
    return {references: samples for references, samples in found.items() if len(samples) > 1}


def _pools(samples: list[Sample], counts: Mapping[str, np.ndarray]) -> list[list[Sample]]:
    """From the fullest sample down, each joins the first one whose reagents have most of its reads."""
    present = {sample.name: _shares(counts[sample.name]) > _STRAY / len(counts[sample.name]) for sample in samples}
    pools: list[list[Sample]] = []
    for sample in sorted(samples, key=lambda sample: -np.count_nonzero(present[sample.name])):
        shares = _shares(counts[sample.name])
        if own := next((pool for pool in pools if shares[present[pool[0].name]].sum() > 0.5), None):
            own.append(sample)
        elif len(pools) == _MOST_POOLS:
            return []
        elif shares.any():
            pools.append([sample])
    return pools


def _divided(start: np.ndarray, pools: list[list[Sample]], counts: Mapping[str, np.ndarray]) -> np.ndarray | None:
    """[pools, reagents]: the members of each, if the pools divide the reference's shares `start` between them."""
    levels = np.stack([sum(_shares(counts[sample.name]) for sample in pool) / len(pool) for pool in pools])
    highest = levels.max(axis=0)
    clear = highest > _STRAY * start
    within = clear & (levels > _STRAY * highest)
    covered = start @ clear
    if covered < _LEAST_COVERED or start @ (within.sum(axis=0) == 1) < _LEAST_APART * covered:
        return None
    if covered > 1 - _MOST_DROPPED:  # the rest dropped out, each in the pool that has its last reads
        return within | ((levels == highest) & (highest > 0))
    return within & (levels * (within @ start)[:, None] > _STRAY * start)


def _shares(counts: np.ndarray) -> np.ndarray:
    filled = np.fmax(counts, 0)  # a blank is no read
    return filled / (filled.sum() or 1)
