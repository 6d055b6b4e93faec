"""From FASTQ files to a table of counts."""

import os
import threading
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from tqdm import tqdm

from torchdemeter.analysis.verdicts.findings import Verdict
from torchdemeter.analysis.verdicts.samples import judge_samples
from torchdemeter.assays.counts.quality import attach
from torchdemeter.assays.counts.table import COUNTS
from torchdemeter.assays.reads.fastq import read_fastq
from torchdemeter.assays.reads.lanes import IF_SPLIT, Lane, find_lanes
from torchdemeter.assays.reads.matching import Matcher, Tally
from torchdemeter.assays.reads.summary import MAPPING_SUMMARY, N_UNMAPPED, UNMAPPED_READS, beside_counts, lane_summary
from torchdemeter.assays.samples import SampleSheet, read_sample_sheet
from torchdemeter.errors import InputError
from torchdemeter.io.csv_output import table_of, write_csv
from torchdemeter.io.headers import is_reserved
from torchdemeter.io.options import Count, Share
from torchdemeter.io.outputs import Output
from torchdemeter.io.problems import Problems
from torchdemeter.io.records import Record, some
from torchdemeter.io.tables import Source
from torchdemeter.library.vendor_sheet import read_library_sheet
from torchdemeter.results.tables import Tables
from torchdemeter.workflows.options import command

MAX_CELLS = 2_000_000_000
_WORTH_WAITING = 1 << 30  # bytes of FASTQ that are still checked when the sheet is already known to be at fault


@dataclass(frozen=True, eq=False, repr=False)
class ReadCounts(Tables):
    """The tables of `count`."""

    TABLES = ("counts", "summary", "unmapped")

    counts: pd.DataFrame  # reagent, gene, sequence, then the samples
    summary: pd.DataFrame  # a row for each file
    unmapped: pd.DataFrame  # each sample's commonest unmapped reads
    record: dict[str, Any]

    @property
    def verdict(self) -> Verdict:
        """Whether enough of each sample's reads match the library."""
        totals = self.summary.groupby("sample", as_index=False)[["reads", "mapped"]].sum()
        samples = totals.assign(
            mapped_share=totals["mapped"] / totals["reads"], reads_per_reagent=totals["mapped"] / len(self.counts)
        )
        return Verdict(judge_samples({"sample_quality": {"samples": samples, "swaps": {}}}))

    @classmethod
    def output(cls, out: str | os.PathLike[str], inputs: Iterable[object] = (), *, overwrite: bool) -> Output:
        """`out` is the file of the counts, and the other tables go beside it."""
        path = Path(out)
        names = [path.name if name == "counts" else beside_counts(path, name).name for name in cls.TABLES]
        return Output(path.parent, names, overwrite=overwrite, inputs=inputs)

    def save_to(self, output: Output, **options: Any) -> list[Path]:
        with output.writing() as staging:
            for name, table in zip(output.names, self.tables().values(), strict=True):
                write_csv(staging / name, table, index=False)
        return output.written


@command
def count(
    samples: Source,
    *,
    library: Source,
    out: str | os.PathLike[str] | None = None,
    mismatches: Literal[0, 1] = 0,
    min_mapped: Share = 0.05,
    threads: Count | None = None,
    overwrite: bool = False,
) -> ReadCounts:
    """Count each reagent's reads in FASTQ files.

    The offsets, the strand and the place of any sample barcodes are found from the reads.

    Args:
        samples: The sample sheet, with the columns sample and fastq, and barcode if samples share a file.
        library: The reagents' sequences, with their ids and genes if it has them.
        mismatches: 1 accepts a read that is one base away from exactly one reagent.
        min_mapped: A sample with a smaller share of its reads mapped is refused.
        threads: How many files to read at once. By default, up to four.
        out: Where to write the counts. NAME.summary.csv and NAME.unmapped.csv go beside them.
        overwrite: Replace what is already there.
    """
    output = None if out is None else ReadCounts.output(out, [samples, library], overwrite=overwrite)
    record, problems = Record(), Problems()
    sheet = matcher = None
    with problems.gathering():
        sheet = read_sample_sheet(samples, record, problems)
    with problems.gathering():
        listed = read_library_sheet(library, record)
        reagents = listed.by_sequence()
        # The first base of a miR-30 sense strand is made not to pair with the guide, which reads may hold instead.
        matcher = Matcher(reagents.sequence.str[listed.kind == "mir30" :].tolist(), mismatches)
    lanes = [] if sheet is None else _checked_lanes(sheet, problems)
    if output:
        output.spare(lane.path for lane in lanes)
    if sheet is None or matcher is None or (problems and sum(map(_size, lanes)) > _WORTH_WAITING):
        raise problems.error()
    if len(sheet.samples) * len(reagents) > MAX_CELLS:
        raise InputError(f"{sheet.source} would give more than the limit of {MAX_CELLS:,} counts. Split it by batch.")
    counts, summary, unmapped = _count_lanes(lanes, matcher, threads or min(os.cpu_count() or 1, 4), problems)
    _check_mapped(sheet, summary, unmapped, min_mapped, problems)
    problems.refuse()
    merged = listed.rows.drop_duplicates("reagent")
    record.note(
        f"Reagents of {listed.source} that share a sequence share a row.",
        merged.reagent[merged.sequence.duplicated(keep=False)],
    )
    _note_files(sheet, summary, min_mapped, record)
    result = ReadCounts(pd.concat([reagents, counts[list(sheet.named)]], axis=1), summary, unmapped, record.as_json())
    attach(result.counts, summary=summary)
    if output:
        result.save_to(output)
    return result


def _checked_lanes(sheet: SampleSheet, problems: Problems) -> list[Lane]:
    for sample in sheet.samples:
        if is_reserved(sample.name, COUNTS):
            problems.append(f"{sample.place}: {sample.name!r} would be read as a column of labels. Rename the sample.")
        with problems.gathering():
            sheet.references(sample)
    return find_lanes(sheet, problems)


def _size(lane: Lane) -> int:
    return lane.path.stat().st_size


def _count_lanes(
    lanes: list[Lane], matcher: Matcher, threads: int, problems: Problems
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    stopped = threading.Event()

    def tally_of(lane: Lane) -> Tally:
        return matcher.tally(takewhile(lambda _: not stopped.is_set(), read_fastq(lane.path)), lane)

    counts: dict[str, np.ndarray] = {}
    unmapped: dict[str, Counter[str]] = {}
    rows: list[tuple[Any, ...]] = []
    pool = ThreadPoolExecutor(threads)
    try:
        waiting = [pool.submit(tally_of, lane) for lane in lanes]
        for lane in tqdm(lanes, "Counting", unit="file", leave=False, disable=None):
            with problems.gathering(lane.place):
                tally = waiting.pop(0).result()
                _check_barcodes(lane, tally)
                for sample, own in zip(lane.samples, tally.counts, strict=True):
                    counts[sample] = counts.get(sample, 0) + own
                for (i, read), seen in tally.unmapped.items():
                    unmapped.setdefault(lane.samples[i], Counter())[read] += seen
                rows += lane_summary(lane, tally)
    finally:
        stopped.set()
        pool.shutdown(cancel_futures=True)
    commonest = [(sample, *pair) for sample, reads in unmapped.items() for pair in reads.most_common(N_UNMAPPED)]
    return pd.DataFrame(counts), table_of(MAPPING_SUMMARY, rows), table_of(UNMAPPED_READS, commonest)


def _check_barcodes(lane: Lane, tally: Tally) -> None:
    """Refuse barcodes that are not found, since to count the file whole could give a sample the reads of others."""
    places, alone = list(filter(None, tally.barcode_places)), set(lane.barcodes.values()) == {0}
    if not alone and lane.barcodes and not places:
        raise InputError(
            f"the barcodes {some(lane.barcodes, 3)} have no one place in those reads of {lane.path} that "
            "map to the library. Check the barcodes and the library. If the barcodes were read as an "
            "index, split the file by sample first."
        )
    if alone and all(place.may_be_vector(min(map(len, lane.barcodes))) for place in places):
        found = "cannot be told from the vector's bases in" if places else "has no one place in"
        raise InputError(
            f"the barcode {some(lane.barcodes, 3)} {found} those reads of {lane.path} that map to the library, "
            f"and is not the index in all their titles. Check the barcode and the library. {IF_SPLIT}"
        )


def _note_files(sheet: SampleSheet, summary: pd.DataFrame, min_mapped: float, record: Record) -> None:
    poor = summary.file[~(summary.mapping_rate >= min_mapped)]
    record.note("Files with almost no mapped reads add little.", poor.unique())
    barcoded = [sample.name for sample in sheet.samples if sample.barcodes]
    whole = summary[(summary.barcode_place == "") & summary["sample"].isin(barcoded)]
    record.note(
        "These samples' barcodes are the index in their reads' titles, so the files count whole.", whole["sample"]
    )
    files = summary.groupby("file", sort=False).agg(reads=("reads", "sum"), other=("no_barcode", "first"))
    record.note(
        "Reads with no counted sample's barcode are left out.",
        [f"{other / (reads + other):.1%} of {Path(file).name}" for file, reads, other in files.itertuples() if other],
    )


def _check_mapped(
    sheet: SampleSheet, summary: pd.DataFrame, unmapped: pd.DataFrame, min_mapped: float, problems: Problems
) -> None:
    commonest = unmapped.groupby("sample").read.first()
    for name, reads, mapped in summary.groupby("sample", sort=False)[["reads", "mapped"]].sum().itertuples():
        if not reads:
            causes = "barcode and files" if sheet.named[name].barcodes else "files"
            problems.append(f"{sheet.named[name].place}: {name!r} has no reads. Check its {causes}, or exclude it.")
        elif not mapped or mapped < min_mapped * reads:
            problems.append(
                f"{sheet.named[name].place}: only {mapped:,} of the {reads:,} reads of {name!r} map to the library. "
                + (f"The commonest other read is {commonest[name]!r}. " if name in commonest else "")
                + "Check that the library is this screen's and that the reads cover its sequences; "
                "or exclude the sample, or lower --min-mapped."
            )
