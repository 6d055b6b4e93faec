"""What `count` reports beside the counts."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from torchdemeter.assays.reads.lanes import Lane
from torchdemeter.assays.reads.matching import STRANDS, Tally
from torchdemeter.io.schemas import Column, TableFormat

N_UNMAPPED = 20

MAPPING_SUMMARY = TableFormat(
    "count-summary",
    "How the reads of each FASTQ file mapped, with a row for each of its samples.",
    (
        Column("sample", "text", "The sample."),
        Column("file", "text", "The file's path."),
        Column("reads", "integer", "All the sample's reads in it."),
        Column("mapped", "integer", "Those that were counted."),
        Column("mapping_rate", "float", "Their share."),
        Column("one_mismatch", "integer", "Mapped reads that needed a mismatch."),
        Column("ambiguous", "integer", "Reads that fit several reagents equally well, and were not counted."),
        Column("strand", "text", "forward, reverse or both."),
        Column("offsets", "text", "How many bases usually come before the reagent, such as '22 to 30'."),
        Column("flanks", "text", "The constant bases around the reagent; a dot is any base."),
        Column("barcode_place", "text", "Where the sample's barcode is, such as '0 from the start'.", required=False),
        Column("no_barcode", "integer", "The file's reads that have no counted sample's barcode.", required=False),
    ),
)
UNMAPPED_READS = TableFormat(
    "count-unmapped",
    "The commonest reads of each sample that match no reagent.",
    (
        Column("sample", "text", "The sample."),
        Column("read", "text", "Up to its first 150 bases."),
        Column("count", "integer", "How often it was seen; a lower bound past 20,000 different reads."),
    ),
)


def beside_counts(counts: Path, table: str) -> Path:
    """Where `summary` or `unmapped` lies."""
    return counts.parent / (re.sub(r"\.(csv|tsv|txt)(\.gz)?$", "", counts.name) + f".{table}.csv")


def lane_summary(lane: Lane, tally: Tally) -> Iterator[tuple[Any, ...]]:
    used = {strand: layout for strand, layout in zip(STRANDS, tally.layouts, strict=True) if layout.offsets}
    of_file = (
        "both" if len(used) > 1 else "".join(used),
        "; ".join(f"{layout.offsets[0]} to {layout.offsets[-1]}" for layout in used.values()),
        "; ".join(f"{layout.before.bases}[]{layout.after.bases}".replace("$", "") for layout in used.values()),
        "; ".join(str(place) for place in tally.barcode_places if place),
        tally.no_barcode,
    )
    for i, sample in enumerate(lane.samples):
        reads, mapped = int(tally.reads[i]), int(tally.counts[i].sum())
        rate = mapped / reads if reads else float("nan")
        yield sample, str(lane.path), reads, mapped, rate, int(tally.inexact[i]), int(tally.ambiguous[i]), *of_file
