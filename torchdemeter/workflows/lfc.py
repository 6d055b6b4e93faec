"""From a table of counts or log intensities to fold changes."""

import os

import numpy as np
import pandas as pd

from torchdemeter.assays.counts.abundance import (
    MIN_PLASMID_READS,
    Hairpins,
    batch_abundance,
    replicate_changes,
)
from torchdemeter.assays.counts.likeness import SWAPS
from torchdemeter.assays.counts.quality import attach, mapped_shares
from torchdemeter.assays.counts.references import BatchDesign, design_batches
from torchdemeter.assays.counts.replicates import SAMPLE_QUALITY, SCREEN_QUALITY, BatchQuality
from torchdemeter.assays.counts.shared_references import pool_members
from torchdemeter.assays.counts.table import Counts, Values, read_counts
from torchdemeter.assays.samples import read_sample_sheet
from torchdemeter.errors import InputError
from torchdemeter.io.csv_output import table_of
from torchdemeter.io.options import NonNegative
from torchdemeter.io.problems import Problems
from torchdemeter.io.records import Record, some
from torchdemeter.io.tables import Source
from torchdemeter.library.gene_labels import FAMILY_JOINER
from torchdemeter.library.vendor_sheet import read_library_sheet
from torchdemeter.results.processed import Processed
from torchdemeter.workflows.judged import JudgedFoldChanges
from torchdemeter.workflows.options import command

# With under one read for ten reagents, fold changes say only which reagents happened to be read.
MIN_READS_PER_REAGENT = 0.1


@command
def lfc(
    counts: Source,
    *,
    samples: Source,
    out: str | os.PathLike[str] | None = None,
    library: Source | None = None,
    values: Values | None = None,
    min_reference: float | None = None,
    min_plasmid_reads: NonNegative = MIN_PLASMID_READS,
    log_cpm: bool = False,
    overwrite: bool = False,
) -> JudgedFoldChanges:
    """Turn counts into fold changes, with tables of their quality.

    There is one matrix of log2 fold changes for each batch.

    Args:
        counts: Reagents by samples, as `count` or MAGeCK writes them, or log2 intensities.
        samples: The sample sheet, which gives each sample's cell line, batch and reference.
        library: The sequences and genes of the table's reagents, if it has none.
        values: What the numbers are, where that is not plain.
        min_reference: Blank a fold change whose reference has a lower log-CPM or intensity. By default, one whose
            reference has too few reads.
        min_plasmid_reads: A plasmid sample with fewer reads is replaced, if its batch has one with as many.
        log_cpm: Also keep each sample's log-CPM.
        out: The folder for the fold changes, their targets and the quality tables.
        overwrite: Replace what is already there.
    """
    output = None if out is None else Processed.output(out, [counts, samples, library], overwrite=overwrite)
    record = Record()
    table, designs, pools = _read(counts, samples, values, min_plasmid_reads, record)
    labels, targets = _labels_and_targets(table, library, record)
    hairpins, logs = Hairpins(labels), table.kind == "log"
    record.note("Rows with the same sequence are merged by their median.", hairpins.repeated)
    mapped = mapped_shares(counts, table)
    column = {name: i for i, name in enumerate(table.samples)}
    matrices, normalised, sample_rows, screen_rows, swap_rows = {}, {}, [], [], []
    for design in designs:
        names = [sample.name for sample in design.samples]
        own = table.values if names == list(column) else table.values[[column[name] for name in names]]
        if design.name in pools:
            own = own * pools[design.name]
        batch = batch_abundance(design, own, logs, min_plasmid_reads, record)
        quality, screens = BatchQuality(batch), {}
        for screen, changes in replicate_changes(batch, min_reference):
            quality.add(screen, changes)
            screens[screen] = hairpins.collapse(changes).astype(np.float32)
        matrices[design.name] = _matrix(screens, hairpins, design, record)
        if log_cpm and not logs:
            normalised[design.name] = pd.DataFrame(batch.logs.T, pd.Index(table.reagents, name="reagent"), names)
        own_samples, own_swaps = list(quality.samples(mapped)), list(quality.swaps())
        attach(matrices[design.name], samples=table_of(SAMPLE_QUALITY, own_samples), swaps=table_of(SWAPS, own_swaps))
        sample_rows += own_samples
        screen_rows += quality.screens
        swap_rows += own_swaps
    swaps = table_of(SWAPS, swap_rows)
    record.note("Samples that look more like another screen than their own are used as labelled.", swaps["sample"])
    tables = table_of(SAMPLE_QUALITY, sample_rows), table_of(SCREEN_QUALITY, screen_rows), swaps
    processed = JudgedFoldChanges(matrices, targets, normalised, *tables, record.as_json())
    if output:
        processed.save_to(output)
    return processed


def _read(
    counts: Source, samples: Source, values: Values | None, min_plasmid_reads: float, record: Record
) -> tuple[Counts, list[BatchDesign], dict[str, np.ndarray]]:
    problems = Problems()
    sheet = read_sample_sheet(samples, record, problems)
    table = None
    with problems.gathering():
        places = {sample.name: sample.place for sample in sheet.samples}
        table = read_counts(counts, places, kind=values, record=record)
    # Where the table is at fault and its kind unknown, a missing day 0 is not held against the sheet.
    designs = design_batches(sheet, table.kind == "log" if table else values != "counts", record, problems)
    if table is None:
        raise problems.error()
    if table.kind == "counts":
        problems += _shallow_samples(table, designs, min_plasmid_reads)
    pools = pool_members(table, designs, record, problems) if table.kind == "counts" and not problems else {}
    problems.refuse()
    return table, designs, pools


def _shallow_samples(table: Counts, designs: list[BatchDesign], min_plasmid_reads: float) -> list[str]:
    counts, found = dict(zip(table.samples, table.values, strict=True)), []
    for design in designs:
        seen = np.zeros(len(table.reagents), bool)
        for sample in design.samples:
            seen |= counts[sample.name] > 0
        replaceable = any(np.nansum(counts[sample.name]) >= min_plasmid_reads for sample in design.plasmids)
        plasmids = set(design.plasmids)
        found += [
            f"{sample.place}: {sample.name!r} has only {reads:,.0f} reads for {seen.sum():,} reagents. Exclude it."
            for sample in design.samples
            if (reads := np.nansum(counts[sample.name])) < MIN_READS_PER_REAGENT * seen.sum()
            and not (replaceable and sample in plasmids)
        ]
    return found


def _labels_and_targets(
    table: Counts, library: Source | None, record: Record
) -> tuple[np.ndarray, pd.DataFrame | None]:
    """Each row's hairpin, which is its sequence where that is known, and the hairpins' genes."""
    sequences, genes = table.sequences, table.genes
    if library is not None:
        sheet = read_library_sheet(library, record, shortest=0)
        own = np.full(len(table.reagents), "", object) if sequences is None else sequences
        listed = sheet.describe(table.reagents)
        listed[~listed.found] = sheet.describe(own[~listed.found]).set_axis(listed.index[~listed.found])
        if len(absent := table.reagents[~listed.found & (own == "")]):
            raise InputError(f"{sheet.source} lacks {some(absent)} of {table.source}. Give the screen's own library.")
        if listed.sequence.any():
            sequences = np.where(listed.sequence == "", own, listed.sequence)
        if genes is None or not any(genes):
            genes = sheet.describe(np.where(listed.sequence == "", table.reagents, listed.sequence)).gene.to_numpy()
    labels = table.reagents if sequences is None else np.where(sequences == "", table.reagents, sequences)
    if genes is None or not any(genes):
        return labels, None
    header = "Reagent" if sequences is None else "Barcode Sequence"
    pairs = [(label, gene) for label, joined in zip(labels, genes, strict=True) for gene in joined.split(FAMILY_JOINER)]
    return labels, pd.DataFrame(list(dict.fromkeys(pairs)), columns=[header, "Gene ID"])


def _matrix(screens: dict[str, np.ndarray], hairpins: Hairpins, design: BatchDesign, record: Record) -> pd.DataFrame:
    matrix = pd.DataFrame(screens, pd.Index(hairpins.labels, name="Hairpin"))
    present = matrix.notna()
    if empty := [design.screens[name][0].sample for name, filled in present.any().items() if not filled]:
        raise Problems(
            f"{sample.place}: {sample.name!r} has no value for any reagent that its reference has enough of. "
            "Check its reference, or set a lower --min-reference."
            for sample in empty
        ).error()
    kept, batch = present.any(axis=1), f" of {design.name}" if design.name else ""
    record.note(
        f"Hairpins with no values or too low a reference in all screens{batch} are left out.", kept.index[~kept]
    )
    return matrix[kept]
