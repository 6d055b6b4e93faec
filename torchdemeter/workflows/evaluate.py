"""How good scores are, beside the gene average and RSA."""

from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from torchdemeter.analysis.baselines import baselines
from torchdemeter.analysis.cell_lines import LineIndex
from torchdemeter.analysis.control_genes import control_genes, unexpressed_genes, usual_limit
from torchdemeter.analysis.evaluation import laid_out, measure, rival_of
from torchdemeter.analysis.matrices import Axis, Matrix
from torchdemeter.analysis.scores import ScoreSource, batch_labels, is_run, read_scores
from torchdemeter.analysis.searches import analysis_record
from torchdemeter.analysis.verdicts.analyses import judge_evaluation
from torchdemeter.analysis.verdicts.findings import Verdict
from torchdemeter.assays.cell_lines import read_line_table
from torchdemeter.assays.screens.batches import Screens
from torchdemeter.assays.screens.reading import Inputs, named_matrices, read_screens
from torchdemeter.errors import InputError
from torchdemeter.io.records import Record
from torchdemeter.io.tables import Source
from torchdemeter.library.control_lists import GeneList
from torchdemeter.library.seeds import KindOrNone
from torchdemeter.results.tables import Tables
from torchdemeter.workflows.options import command


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Tables):
    """The tables of `evaluate`. `agreement` is None without other scores."""

    RECORD_FILE = "evaluate.json"
    TABLES = ("measures", "lines", "agreement")

    record: dict[str, Any]
    measures: pd.DataFrame
    lines: pd.DataFrame
    agreement: pd.DataFrame | None

    @cached_property
    def verdict(self) -> Verdict:
        """Whether the scores separate the controls, as data."""
        return judge_evaluation(self.measures, self.lines, self.record)

    def summary(self) -> list[str]:
        """The measures as lines of text, with a column for each method. Those that none has are left out."""
        table = self.measures.set_index("method").rename_axis(None).astype(object).T
        table = table.dropna(how="all")
        return (
            table.map(lambda value: f"{value:,}" if isinstance(value, int) else f"{value:.3f}").to_string().split("\n")
        )


@command
def evaluate(
    scores: ScoreSource,
    *,
    positive: GeneList | None = None,
    negative: GeneList | None = None,
    expression: Source | None = None,
    unexpressed_below: float | None = None,
    against: ScoreSource | None = None,
    screens: Screens | Inputs | None = None,
    targets: Source | None = None,
    sequences: KindOrNone | None = None,
    batches: Source | None = None,
    cell_lines: Source | None = None,
    sd: Source | None = None,
    genes_in: Axis | None = None,
    keep_filtered: bool = False,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
) -> Evaluation:
    """Measure the quality of gene scores, beside the gene average and RSA.

    It measures control separation, agreement with other scores, and leftover screen-quality and batch bias.

    Args:
        scores: The folder of a finished fit, or a matrix of gene scores.
        positive: Essential genes, best ones that the fit did not use. By default, the run's.
        negative: Non-essential genes, likewise.
        expression: A matrix whose unexpressed genes are each line's negative controls.
        unexpressed_below: The level under which a gene is unexpressed, in that matrix's units. By default 0.1, or -1
            for the DEMETER2 paper's log10(RPKM + 0.001).
        against: CRISPR scores or another run, to measure agreement with.
        screens: The fold changes as `fit` takes them, for the gene-average and RSA baselines.
        targets: Their table of hairpins and genes.
        sequences: What the reagents' sequences are, which places the seed. By default trc; none does without seeds.
        batches: A table of cell lines and their batches. A run and screens have their own.
        cell_lines: A table of the lines' names and properties, such as DepMap's Model.csv.
        sd: For a matrix of scores, a matrix of their SDs, which give the weights.
        genes_in: For a matrix whose labels do not show which way round it is.
        keep_filtered: For a run, keep the genes with few or weak hairpins.
        out: The folder for measures.csv, lines.csv and agreement.csv.
        overwrite: Replace what is already there.
    """
    matrices = {} if screens is None or isinstance(screens, Screens) else named_matrices(screens)
    if not matrices and (targets is not None or sequences is not None):
        raise InputError("--targets and --sequences describe matrices of fold changes. Give those as --screens.")
    inputs = [scores, sd, positive, negative, expression, against, targets, batches, cell_lines, *matrices.values()]
    output = None if out is None else Evaluation.output(out, inputs, overwrite=overwrite)
    record = Record()
    matrix = read_scores(scores, record, sd=sd, genes_in=genes_in, keep_filtered=keep_filtered)
    alone = matrix
    if is_run(scores):  # shrunk towards the others, even a failed screen separates
        alone = read_scores(scores, Record(), unshrunk=True, keep_filtered=keep_filtered)
    table = None if cell_lines is None else read_line_table(cell_lines, record)
    index, unexpressed, rival = LineIndex(matrix, table, record), None, None
    if expression is not None:
        lines, levels = index.read(expression, "expression")
        unexpressed_below = usual_limit(levels, record) if unexpressed_below is None else unexpressed_below
        unexpressed = unexpressed_genes(matrix, lines, levels, unexpressed_below)
    controls = control_genes(matrix, positive, negative, unexpressed, record)
    if against is not None:
        other = read_scores(against, record, keep_filtered=keep_filtered, role="against", known_lines=index.count)
        rival = rival_of(matrix, other, *index.match(other.lines, other.source))
    methods: dict[str, Matrix] = {"scores": matrix}
    of_lines = np.array([matrix.batches.get(line, "") for line in matrix.lines], object)
    if screens is not None:
        if not isinstance(screens, Screens):
            screens = read_screens(matrices, targets=targets, sequences=sequences)
        record.inputs += screens.record["inputs"]
        lines, theirs = index.match(screens.lines, "--screens", len(matrix.lines))
        methods |= {name: laid_out(found, matrix) for name, found in baselines(screens, theirs).items()}
        if not is_run(scores):
            screened = np.array([np.isin(theirs, batch.lines) for batch in screens.batches])
            of_lines[lines] = batch_labels(np.array([batch.name for batch in screens.batches]), screened)
    if batches is not None:
        of_lines = index.groups(batches, None, "batches")[0]
    if not controls and not rival and len(set(of_lines) - {""}) < 2:
        raise InputError(
            f"There is nothing to judge {matrix.source} by. Give --positive with --negative or --expression, "
            "or other scores as --against."
        )
    about = analysis_record(record, unexpressed_below=unexpressed_below)
    result = Evaluation(
        about | {"held_out": controls and controls.held_out}, *measure(methods, alone, controls, rival, of_lines)
    )
    if output:
        result.save_to(output)
    return result
