"""Each batch's part of a reference of the whole library, where `lfc`'s samples were screened with one pool each."""

from collections import defaultdict

import numpy as np

from torchdemeter.assays.counts.references import BatchDesign, by_references
from torchdemeter.assays.counts.sublibraries import STRAY, find_pools, read_shares
from torchdemeter.assays.counts.table import Counts
from torchdemeter.assays.sample_groups import Sample
from torchdemeter.io.problems import Problems
from torchdemeter.io.records import Record


def pool_members(
    table: Counts, designs: list[BatchDesign], record: Record, problems: Problems
) -> dict[str, np.ndarray]:
    """[reagents]: which are in its pool, for each batch that shares its reference with other pools."""
    counts = dict(zip(table.samples, table.values, strict=True))
    members: dict[str, np.ndarray] = {}
    for references, samples in _by_start(designs).items():
        every = [*references, *samples]
        pools = find_pools([counts[sample.name] for sample in every], np.arange(len(every)) < len(references))
        if pools is None:
            continue
        shares = [read_shares(counts[reference.name]) for reference in references]
        start = np.mean(shares, axis=0)
        first: dict[str, Sample] = {}
        for flags, own in zip(pools.samples[:, len(references) :], pools.reagents, strict=True):
            pool = [samples[row] for row in np.flatnonzero(flags)]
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
                if share @ own < STRAY * (start @ own)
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
