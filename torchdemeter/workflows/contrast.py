"""Gene-level hits between the conditions of a pooled screen."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from os import PathLike
from typing import Literal

import numpy as np
import pandas as pd

from torchdemeter import __version__
from torchdemeter.assays.counts.comparisons import Comparison, named_comparison, sheet_comparisons
from torchdemeter.assays.counts.designs import ContrastDesign
from torchdemeter.assays.counts.formulas import formula_designs
from torchdemeter.assays.counts.quality import measure_sample_quality
from torchdemeter.assays.counts.table import Counts, Values, read_counts
from torchdemeter.assays.samples import SampleSheet, read_sample_sheet
from torchdemeter.errors import InputError
from torchdemeter.io.names import listed
from torchdemeter.io.options import NonNegative
from torchdemeter.io.records import Record, some
from torchdemeter.io.tables import Source
from torchdemeter.library.control_lists import GeneList
from torchdemeter.library.controls import ZeroChoice
from torchdemeter.library.pools import pool_sizes, unfit_reagent
from torchdemeter.library.reagent_labels import ReagentLabels, label_reagents
from torchdemeter.library.seed_position import misplaced_seed
from torchdemeter.library.seeds import DEFAULT_KIND, KindOrNone
from torchdemeter.library.targets import MIN_MATCHED_SHARE
from torchdemeter.library.vendor_sheet import read_library_sheet
from torchdemeter.models.screenbeam.fitting import fit_default, fit_paper
from torchdemeter.models.screenbeam.preparation import Prepared, prepare
from torchdemeter.results.contrast_tables import gene_table, reagent_table, sample_table
from torchdemeter.results.contrasts import Columns, Contrasts
from torchdemeter.workflows.judged import JudgedContrasts
from torchdemeter.workflows.options import Preset, command
from torchdemeter.workflows.report import save_with_report

Normalisation = Literal["median", "controls", "total", "quantile", "none"]

MAX_RESULT_ROWS = 50_000_000  # reagents x contrasts
FEWEST_CONTROLS = 20  # reagents, to normalise by


@command
def contrast(
    table: Source,
    *,
    case: str | Iterable[str] = (),
    control: str | Iterable[str] = (),
    samples: Source | None = None,
    design: str | None = None,
    test: str | Iterable[str] = (),
    paired: bool | None = None,
    library: Source | Sequence[Source] | None = None,
    preset: Preset = "default",
    sequences: KindOrNone | None = None,
    negative: GeneList | None = None,
    zero: ZeroChoice | None = None,
    values: Values | None = None,
    normalise: Normalisation | None = None,
    min_count: NonNegative = 4,
    out: str | PathLike[str] | None = None,
    columns: Columns = "torchdemeter",
    overwrite: bool = False,
) -> JudgedContrasts:
    """Find hits between the conditions of one screen (ScreenBEAM).

    A hit is a gene whose reagents are depleted or enriched in case against control samples, or with a term
    of a design formula.

    Args:
        table: A reagent id, a gene, an optional sequence, and counts or log2 intensities for each sample.
        case: The treated or final samples, joined by commas. With `samples`, conditions too.
        control: What they are compared with. With `design`, the levels that are baselines.
        samples: A sample sheet, which can give several contrasts.
        design: A formula of the sheet's columns, such as "~ batch + condition * time".
        test: The terms of the formula to test, joined by commas, such as condition:time.
        paired: Pair the samples in order. A sheet's replicates pair by default.
        library: Sheets that give the reagents' genes and sequences, if the table does not.
        preset: "paper" is ScreenBEAM's own model and preparation.
        sequences: What the reagents' sequences are, which places the seed. By default trc; none does without seeds.
        negative: Genes or reagents that should do nothing. By default, those named like NonTargeting, GFP or lacZ.
        zero: What shows no effect, where the negative controls and the bulk of the library disagree.
        values: What the table holds, where its numbers do not show it.
        normalise: How samples are scaled. By default median, and for the paper preset total for counts and none for
            intensities.
        min_count: Leave out reagents with fewer reads.
        columns: The names of the columns in genes.csv.
        out: The folder for genes.csv, reagents.csv, samples.csv and contrast.h5.
        overwrite: Replace what is already there.
    """
    libraries = list(library) if isinstance(library, list | tuple) else [library] * (library is not None)
    output = None if out is None else Contrasts.output(out, (table, samples, negative, *libraries), overwrite=overwrite)
    record, paper = Record(), preset == "paper"
    sheet = None if samples is None else read_sample_sheet(samples, record)
    case, control = listed(case), listed(control)
    if design is None and not test:
        designs = _plain_designs(sheet, case, control, paired, paper, record)
    else:
        designs = _formula_designs(sheet, design, listed(test), case, control, paired, paper, record)
    places = _places(sheet, designs, case, record)
    counts = read_counts(table, places, kind=values, record=record, find_genes=not libraries)
    counts, library_kind = _with_library(counts, libraries, record) if libraries else (counts, None)
    labels = _labels(counts, len(designs), negative, paper, record)
    _check_controls(labels, normalise, None if paper else zero)
    if counts.kind == "counts":
        shallow = counts.samples[np.nanmean(counts.values, axis=1) < 1]
        record.note("Samples have under one read a reagent. If their sequencing failed, leave them out.", shallow)
    if paper:
        unused = [sequences not in (None, "none"), negative is not None and normalise != "controls", zero is not None]
        options = np.array(["--sequences", "--negative", "--zero"])
        record.note("The paper's model has no use for these options.", options[unused])
    normalise = normalise or (("total" if counts.kind == "counts" else "none") if paper else "median")
    kind = "none" if paper else _sequence_kind(counts, sequences, library_kind, record)

    parts, described = [], {}
    for each in designs:
        prepared = prepare(counts, each, labels, paper=paper, normalise=normalise, min_count=min_count)
        if paper:
            fit = fit_paper(prepared, labels)
        else:
            own_kind = _checked_kind(counts, prepared, labels, kind, sequences is not None, record)
            fit = fit_default(prepared, labels, counts.sequences, own_kind, zero)
        reagents = reagent_table(counts.reagents, labels, prepared.reason, fit.reagents)
        by_sample = sample_table(prepared.design, prepared.offsets, prepared.changes.sample_weights)
        made = gene_table(labels, prepared.reason, fit.genes), reagents, by_sample
        parts.append([part.assign(contrast=each.name) for part in made])
        described[each.name] = prepared.design.record() | {"degrees_of_freedom": prepared.changes.degrees} | fit.checks
        unmatched = each.about.get("unmatched", ())
        record.note(f"Samples with nothing to compare in their own batch add nothing to {each.name}.", unmatched)
        for reason, left_out in reagents[~prepared.kept].groupby("reason").reagent:
            record.note(f"Reagents with {reason} are left out of {each.name}.", left_out)
    pooled = [name for name, about in described.items() if "pools" in about]
    record.note("The samples are of several pools, and each reagent is measured in its own.", pooled)
    settings = {"preset": preset, "values": counts.kind, "normalise": normalise, "min_count": float(min_count)}
    about = {"version": __version__, "settings": settings | {"sequences": kind, "zero": zero}, "contrasts": described}
    about["sample_quality"] = measure_sample_quality(counts, _groups(sheet, designs), table, sheet)
    by_gene, by_reagent, by_sample = (pd.concat(part, ignore_index=True) for part in zip(*parts, strict=True))
    result = JudgedContrasts(by_gene, by_reagent, by_sample, about | record.as_json())
    if output:
        save_with_report(result, output, columns=columns)
    return result


def _plain_designs(
    sheet: SampleSheet | None, case: list[str], control: list[str], paired: bool | None, paper: bool, record: Record
) -> list[ContrastDesign]:
    found = sheet_comparisons(sheet, case, control, paired) if sheet else [named_comparison(case, control, paired)]
    if not paper:
        return [comparison.design(sheet) for comparison in found]
    if paired or (not (sheet and sheet.implied) and any(comparison.case_start for comparison in found)):
        cause = "pair samples" if paired else "subtract a separate reference from each side"
        raise InputError(f"The paper's model compares two plain groups, and cannot {cause}. Leave out --preset paper.")
    found = [comparison for comparison in found if not comparison.times]
    record.note("The paper's model does not pair replicates.", [item.name for item in found if item.paired])
    batched = [item.name for item in found if "adjusted_for" in item.design(sheet).about]
    record.note("The paper's model does not adjust for batches or pools.", batched)
    plain = (Comparison(item.case, item.control, False, (), (), item.case_label, item.control_label) for item in found)
    return [comparison.design() for comparison in plain]


def _formula_designs(
    sheet: SampleSheet | None,
    formula: str | None,
    tests: list[str],
    case: list[str],
    control: list[str],
    paired: bool | None,
    paper: bool,
    record: Record,
) -> list[ContrastDesign]:
    if sheet is None or formula is None:
        raise InputError("--design names columns of a sample sheet, and --test one of its terms. Give all three.")
    if paper:
        raise InputError("The paper's model compares two plain groups, and takes no --design. Leave out one of them.")
    if case or paired is not None:
        raise InputError("--design replaces --case and --paired. To pair samples, add replicate to the formula.")
    return formula_designs(sheet, formula, tests, control, record)


def _places(
    sheet: SampleSheet | None, designs: list[ContrastDesign], case: list[str], record: Record
) -> dict[str, str]:
    """Where each sample that is used was named."""
    names = [name for design in designs for name in design.samples]
    if sheet is None:
        return {name: "--case" if name in case else "--control" for name in names}
    places = {name: sheet.named[name].place for name in names}
    record.note(f"Samples of {sheet.source} are in no contrast.", [name for name in sheet.named if name not in places])
    return places


def _groups(sheet: SampleSheet | None, designs: list[ContrastDesign]) -> dict[str, str]:
    """Each sample that is used, and what it is a replicate of."""
    roles = {name: role for design in designs for name, role in zip(design.samples, design.roles, strict=True)}
    if sheet is None:
        return roles
    samples = (sheet.named[name] for name in roles)
    return {each.name: ", ".join(filter(None, [each.cell_line, each.label, each.batch])) for each in samples}


def _with_library(counts: Counts, sources: list[Source], record: Record) -> tuple[Counts, str | None]:
    """The table with the library's genes and sequences, and the kind of those if the library shows it."""
    sheet = read_library_sheet(sources, record, shortest=0, pools=True)
    known = sheet.describe(counts.reagents)
    if counts.sequences is not None and not known.found.all():
        known = known.where(known.found, sheet.describe(counts.sequences))
    found = known.found.to_numpy(bool)
    if found.mean() < MIN_MATCHED_SHARE:
        raise InputError(
            f"{sheet.source} has only {found.sum():,} of the {len(found):,} reagents of {counts.source}, which has "
            f"{some(counts.reagents[~found][:2])} where the library has {some(sheet.rows.reagent[:2])}. "
            "Give the screen's own library."
        )
    record.note(f"Reagents of {counts.source} are not in {sheet.source}.", counts.reagents[~found])
    genes, sequences = known.gene.to_numpy(), known.sequence.to_numpy()
    if counts.genes is not None:
        genes = np.where(found & any(genes), genes, counts.genes)
    elif not any(genes):
        raise InputError(f"Neither {counts.source} nor {sheet.source} has a column of genes. Add one named 'gene'.")
    if counts.sequences is not None:
        sequences = np.where(sequences == "", counts.sequences, sequences)
    return replace(counts, genes=genes, sequences=sequences), sheet.kind


def _labels(counts: Counts, contrasts: int, negative: GeneList | None, paper: bool, record: Record) -> ReagentLabels:
    if len(counts.reagents) * contrasts > MAX_RESULT_ROWS:
        raise InputError(
            f"{counts.source} has {len(counts.reagents):,} reagents, and {contrasts} contrasts of them pass the limit "
            f"of {MAX_RESULT_ROWS:,} rows. Choose fewer with --case."
        )
    if counts.genes is None:
        raise InputError(f"{counts.source} has no column of genes. Add one named 'gene', or give --library.")
    labels = label_reagents(counts.reagents, counts.genes, negative, record, literal=paper)
    if not labels.tested.any():
        cause = "only controls in its column of genes" if len(labels.genes) else "an empty column of genes"
        raise InputError(f"{counts.source} has {cause}. Fill it in, or give --library.")
    return labels


def _check_controls(labels: ReagentLabels, normalise: str | None, zero: str | None) -> None:
    if normalise == "controls" and labels.negative.sum() < FEWEST_CONTROLS:
        raise InputError(
            f"--normalise controls needs {FEWEST_CONTROLS} negative control reagents, and there are "
            f"{labels.negative.sum()}. List more with --negative, or let fewer set zero with --zero controls."
        )
    if zero == "controls" and not labels.negative.any():
        raise InputError("--zero controls needs negative controls, and the table has none. List them with --negative.")


def _sequence_kind(counts: Counts, given: str | None, shown: str | None, record: Record) -> str:
    rows = np.flatnonzero(counts.sequences != "") if counts.sequences is not None else np.empty(0, int)
    if given == "none" or counts.sequences is None or not len(rows):
        if given not in (None, "none"):
            raise InputError(
                f"--sequences {given} needs sequences, and {counts.source} has none. Add a 'sequence' column."
            )
        return "none"
    kind = given or shown or DEFAULT_KIND
    if unfit := unfit_reagent(counts.sequences[rows], kind):
        row = rows[unfit[0]]
        fault = f"{counts.source}, row {counts.rows[row]}: {unfit[1]}."
        if given:
            raise InputError(f"{fault} Correct it, leave it blank, or choose another --sequences.")
        record.note(f"Seeds are not used. {fault} To use them, give --sequences.", [counts.reagents[row]])
        return "none"
    return kind


def _checked_kind(
    counts: Counts, prepared: Prepared, labels: ReagentLabels, kind: str, given: bool, record: Record
) -> str:
    """The kind, unless it was only assumed and this contrast puts the seed elsewhere."""
    if kind == "none" or counts.sequences is None:
        return "none"
    rows = prepared.kept & (counts.sequences != "")
    if not rows.any():
        return "none"
    rows &= pool_sizes(counts.sequences) == 1
    genes = np.where(labels.written == "", counts.reagents, labels.written)[rows]
    if rows.any() and (objection := misplaced_seed(counts.sequences[rows], genes, prepared.changes.value[rows], kind)):
        record.note(f"{'Check --sequences' if given else 'Seeds are not used; give --sequences'}. {objection}", [kind])
        return kind if given else "none"
    return kind
