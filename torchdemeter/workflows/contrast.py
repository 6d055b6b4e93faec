"""Gene-level hits between two conditions of a pooled screen."""

from collections.abc import Iterable
from dataclasses import asdict
from os import PathLike
from typing import Literal

import numpy as np
import pandas as pd

from torchdemeter import __version__
from torchdemeter.assays.counts.comparisons import Comparison, named_comparison, sheet_comparisons
from torchdemeter.assays.counts.table import Counts, Values, read_counts
from torchdemeter.assays.samples import read_sample_sheet
from torchdemeter.errors import InputError
from torchdemeter.io.options import NonNegative
from torchdemeter.io.records import Record
from torchdemeter.io.tables import Source
from torchdemeter.io.words import listed
from torchdemeter.library.control_lists import GeneList
from torchdemeter.library.genes import is_target
from torchdemeter.library.reagent_labels import eightmer_codes, negative_reagents
from torchdemeter.library.seed_position import misplaced_seed
from torchdemeter.library.seeds import DEFAULT_KIND, check_kind, unfit_sequence
from torchdemeter.models.screenbeam import tables
from torchdemeter.models.screenbeam.estimates import ContrastEstimates
from torchdemeter.models.screenbeam.fitting import Prepared, estimate, prepare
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
    paired: bool | None = None,
    preset: Preset = "default",
    sequences: str | None = None,
    negative: GeneList | None = None,
    values: Values | None = None,
    normalise: Normalisation | None = None,
    min_count: NonNegative = 4,
    out: str | PathLike[str] | None = None,
    columns: Columns = "torchdemeter",
    overwrite: bool = False,
) -> JudgedContrasts:
    """Find hits between two conditions of one screen (ScreenBEAM).

    A hit is a gene whose reagents are depleted or enriched in case against control samples.

    Args:
        table: A reagent id, a gene, an optional sequence, and counts or log2 intensities for each sample.
        case: The treated or final samples, joined by commas. With `samples`, conditions too.
        control: What they are compared with.
        samples: A sample sheet, which can give several contrasts.
        paired: Pair the samples in order. A sheet's replicates pair by default.
        preset: "paper" is ScreenBEAM's own model and preparation.
        sequences: What the reagents' sequences are, which places the seed: trc (the default for 21-mers), sirna, mir30,
            guide, or none to do without seeds.
        negative: Genes or reagents that should do nothing, to check the null against.
        values: What the table holds, where its numbers do not show it.
        normalise: How samples are scaled. By default median, and for the paper preset total for counts and none for
            intensities.
        min_count: Leave out reagents with fewer reads.
        columns: The names of the columns in genes.csv.
        out: The folder for genes.csv, reagents.csv, samples.csv and contrast.h5.
        overwrite: Replace what is already there.
    """
    check_kind(sequences)
    output = None if out is None else Contrasts.output(out, (table, samples, negative), overwrite=overwrite)
    record, paper = Record(), preset == "paper"
    comparisons, places = _design(listed(case), listed(control), samples, paired, record)
    if paper:
        _check_paper_designs(comparisons, paired, record)
    counts = read_counts(table, places, kind=values, record=record, find_genes=True)
    if counts.kind == "counts":
        shallow = counts.samples[np.nanmean(counts.values, axis=1) < 1]
        record.note("Samples have under one read a reagent. If their sequencing failed, leave them out.", shallow)
    genes = _genes(counts, len(comparisons), record)
    controls = np.zeros(len(genes), bool)
    if negative is not None:
        controls = negative_reagents(negative, counts.reagents, genes, record)
    if normalise == "controls" and controls.sum() < FEWEST_CONTROLS:
        raise InputError(
            f"--normalise controls needs {FEWEST_CONTROLS} negative control reagents, and there are {controls.sum()}. "
            "List more with --negative, or choose --normalise median."
        )
    if paper:
        unused = [sequences not in (None, "none"), negative is not None and normalise != "controls"]
        record.note("The paper's model has no use for these options.", np.array(["--sequences", "--negative"])[unused])
    normalise = normalise or (("total" if counts.kind == "counts" else "none") if paper else "median")
    kind = "none" if paper else _sequence_kind(counts, sequences, record)
    gene, labels = pd.factorize(np.where(genes == "", np.nan, genes), sort=True)
    gene[gene < 0] = len(labels) + np.arange((gene < 0).sum())  # a reagent with no gene stands alone

    parts, designs = [], {}
    for comparison in comparisons:
        prepared = prepare(counts, comparison, controls, paper=paper, normalise=normalise, min_count=min_count)
        fitted = np.unique(gene[prepared.kept], return_inverse=True)[1]
        eightmers = _eightmers(counts, prepared, fitted, kind, sequences is not None, record)
        fit = estimate(prepared, fitted, eightmers, controls[prepared.kept], paper=paper)
        reagents = tables.reagent_table(counts.reagents, genes, prepared, fit)
        made = tables.gene_table(labels, gene, reagents, fit), reagents, tables.sample_table(comparison, prepared)
        parts.append([part.assign(contrast=comparison.name) for part in made])
        designs[comparison.name] = {
            key: list(item) if isinstance(item, tuple) else item for key, item in asdict(comparison).items()
        } | fit.checks
        for reason, left_out in reagents[~prepared.kept].groupby("reason").reagent:
            record.note(f"Reagents with {reason} are left out of {comparison.name}.", left_out)
        if negative is not None and not paper:
            record.note(_verdict(fit), [comparison.name])
    settings = {"preset": preset, "values": counts.kind, "normalise": normalise, "min_count": float(min_count)}
    about = {"version": __version__, "settings": settings | {"sequences": kind}, "contrasts": designs}
    by_gene, by_reagent, by_sample = (pd.concat(part, ignore_index=True) for part in zip(*parts, strict=True))
    result = JudgedContrasts(by_gene, by_reagent, by_sample, about | record.as_json())
    if output:
        save_with_report(result, output, columns=columns)
    return result


def _design(
    case: list[str], control: list[str], samples: Source | None, paired: bool | None, record: Record
) -> tuple[list[Comparison], dict[str, str]]:
    """The comparisons, and where each of their samples was named."""
    if samples is None:
        places = dict.fromkeys(case, "--case") | dict.fromkeys(control, "--control")
        return [named_comparison(case, control, paired)], places
    sheet = read_sample_sheet(samples, record)
    comparisons = sheet_comparisons(sheet, case, control, paired)
    places = {name: sheet.named[name].place for comparison in comparisons for name in comparison.samples}
    record.note(f"Samples of {sheet.source} are in no contrast.", [name for name in sheet.named if name not in places])
    return comparisons, places


def _check_paper_designs(comparisons: list[Comparison], paired: bool | None, record: Record) -> None:
    if paired or any(comparison.case_start for comparison in comparisons):
        cause = "pair samples" if paired else "subtract a separate reference from each side"
        raise InputError(f"The paper's model compares two plain groups, and cannot {cause}. Leave out --preset paper.")
    record.note("The paper's model does not pair replicates.", [item.name for item in comparisons if item.paired])


def _genes(counts: Counts, contrasts: int, record: Record) -> np.ndarray:
    if len(counts.reagents) * contrasts > MAX_RESULT_ROWS:
        raise InputError(
            f"{counts.source} has {len(counts.reagents):,} reagents, and {contrasts} contrasts of them pass the limit "
            f"of {MAX_RESULT_ROWS:,} rows. Choose fewer with --case."
        )
    if counts.genes is None:
        raise InputError(f"{counts.source} has no column of genes. Add one named 'gene'.")
    codes, labels = pd.factorize(counts.genes)
    genes = np.where(is_target(labels), labels, "")[codes]
    if (genes == "").all():
        raise InputError(f"{counts.source} has an empty column of genes. Fill it in.")
    record.note("Reagents without a gene have no row in the gene table.", counts.reagents[genes == ""])
    return genes


def _sequence_kind(counts: Counts, given: str | None, record: Record) -> str:
    rows = np.flatnonzero(counts.sequences != "") if counts.sequences is not None else np.empty(0, int)
    if given == "none" or counts.sequences is None or not len(rows):
        if given not in (None, "none"):
            raise InputError(
                f"--sequences {given} needs sequences, and {counts.source} has none. Add a 'sequence' column."
            )
        return "none"
    if unfit := unfit_sequence(counts.sequences[rows], given or DEFAULT_KIND):
        row = rows[unfit[0]]
        fault = f"{counts.source}, row {counts.rows[row]}: {counts.sequences[row][:40]!r} {unfit[1]}."
        if given:
            raise InputError(f"{fault} Correct it, leave it blank, or choose another --sequences.")
        record.note(f"Seeds are not used. {fault} To use them, give --sequences.", [counts.reagents[row]])
        return "none"
    return given or DEFAULT_KIND


def _eightmers(
    counts: Counts, prepared: Prepared, gene: np.ndarray, kind: str, given: bool, record: Record
) -> np.ndarray | None:
    if kind == "none" or counts.sequences is None:
        return None
    sequences = counts.sequences[prepared.kept]
    known = sequences != ""
    if not known.any():
        return None
    if objection := misplaced_seed(sequences[known], gene[known], prepared.changes.value[known], kind):
        record.note(f"{'Check --sequences' if given else 'Seeds are not used; give --sequences'}. {objection}", [kind])
        if not given:
            return None
    return eightmer_codes(sequences, kind)


def _verdict(fit: ContrastEstimates) -> str:
    if "control_sets" not in fit.checks:
        return "There are too few negative controls to check the null against."
    done = ["zero is set by them"] * bool(fit.checks["centred_on_controls"])
    if (factor := fit.checks["null_widened_by"]) > 1:
        done.append(f"every z is divided by {factor:.2f}")
    return f"The negative controls {'depart from' if done else 'agree with'} the fitted null" + (
        f", so {' and '.join(done)}." if done else "."
    )
