"""Biomarkers: what sets apart the cell lines that need a gene."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from torchdemeter.analysis.adjustment import find_adjustment
from torchdemeter.analysis.associations import associate
from torchdemeter.analysis.cell_lines import LineIndex
from torchdemeter.analysis.essentiality import classify_dependencies
from torchdemeter.analysis.groups import Group, compare_groups, two_groups
from torchdemeter.analysis.matrices import Axis
from torchdemeter.analysis.relations import GenePairs
from torchdemeter.analysis.scores import Scores, ScoreSource, dependent_lines, is_run, read_scores
from torchdemeter.analysis.searches import (
    MIN_LINES,
    MinLines,
    Names,
    analysis_record,
    check_search,
    chosen_genes,
    gene_names,
)
from torchdemeter.analysis.verdicts.analyses import judge_tests
from torchdemeter.analysis.verdicts.findings import Verdict
from torchdemeter.assays.cell_lines import read_line_table
from torchdemeter.errors import InputError
from torchdemeter.io.names import listed
from torchdemeter.io.options import Count
from torchdemeter.io.records import Record
from torchdemeter.io.sheets import MAX_BYTES
from torchdemeter.io.streams import check_file
from torchdemeter.io.tables import Source
from torchdemeter.results.tables import Tables
from torchdemeter.workflows.options import Preset, command


@dataclass(frozen=True, eq=False, repr=False)
class Biomarkers(Tables):
    """The tables of `biomarkers`. `associations` is None without features, and `differences` without groups."""

    RECORD_FILE = "biomarkers.json"
    TABLES = ("dependencies", "associations", "differences")

    record: dict[str, Any]
    dependencies: pd.DataFrame
    associations: pd.DataFrame | None
    differences: pd.DataFrame | None

    @cached_property
    def verdict(self) -> Verdict:
        """Whether lineage lies behind the findings, as data."""
        return judge_tests([table for table in (self.associations, self.differences) if table is not None], self.record)

    def summary(self, fdr: float = 0.1) -> list[str]:
        """A line for each table."""
        genes = self.dependencies
        lines = [
            f"{len(genes):,} genes: {genes.common_essential.sum():,} common essential and "
            f"{genes.selective.sum():,} selective"
        ]
        if self.associations is not None:
            best = self.associations[(self.associations["rank"] == 1) & (self.associations.fdr <= fdr)]
            classes = best.biomarker_class[best.biomarker_class != ""].value_counts()
            counts = "".join(f"; {name} {count:,}" for name, count in classes.items())
            lines.append(f"{len(best):,} genes have a biomarker at FDR {fdr:g}{counts}")
        if self.differences is not None:
            effects = self.differences.effect[self.differences.fdr <= fdr]
            more, less = (effects < 0).sum(), (effects > 0).sum()
            lines.append(f"The case lines need {more:,} genes more and {less:,} less at FDR {fdr:g}")
        return lines


@command
def biomarkers(
    scores: ScoreSource,
    genes: Names | None = None,
    *,
    expression: Source | None = None,
    copy_number: Source | None = None,
    damaging: Source | None = None,
    hotspot: Source | None = None,
    paralogs: Source | None = None,
    interactions: Source | None = None,
    cell_lines: Source | None = None,
    adjust: str | Sequence[str] = (),
    case: Group | None = None,
    control: Group | None = None,
    groups: Source | None = None,
    group_by: str | None = None,
    top: Count = 5,
    min_lines: MinLines = MIN_LINES,
    threshold: float | None = None,
    preset: Preset = "default",
    sd: Source | None = None,
    genes_in: Axis | None = None,
    keep_filtered: bool = False,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
) -> Biomarkers:
    """Find essential and selective genes, and the features that predict them.

    Each gene is tested against features of the cell lines, as DepMap ships them, or between two groups of lines.

    Args:
        scores: The folder of a finished fit, or a matrix of gene scores.
        genes: Those to test, by id or symbol, joined by commas. By default, all.
        expression: A matrix of log expression, either way round.
        copy_number: A matrix of copy numbers.
        damaging: A matrix that is above 0 where a gene has a damaging mutation.
        hotspot: A matrix that is above 0 where a gene has a hotspot mutation.
        paralogs: Pairs of paralogs, to find paralog loss.
        interactions: Pairs of genes whose proteins interact.
        cell_lines: A table of the lines' names and properties, such as DepMap's Model.csv.
        adjust: What to adjust the tests for: lineage, batch, or columns of `cell_lines` or of the run's own table.
        case: Cell lines, joined by commas, or a file that lists them. With `groups`, the names of groups.
        control: What they are compared with. By default, all other lines.
        groups: A table of cell lines and their groups.
        group_by: The column that holds the groups, if it is not named group.
        top: How many features of each kind to list for each gene.
        min_lines: The fewest cell lines that a gene and a feature must share to be tested.
        threshold: A lower score is a dependency. By default, the run's, or -0.5.
        preset: "paper" is the t-test of the weighted correlation of a run's posterior means, which outliers mislead.
        sd: For a matrix of scores, a matrix of their SDs, which give the weights.
        genes_in: For a matrix whose labels do not show which way round it is.
        keep_filtered: For a run, keep the genes with few or weak hairpins. Those of `genes` are always kept.
        out: The folder for dependencies.csv, associations.csv and differences.csv.
        overwrite: Replace what is already there.
    """
    paper, record, names = preset == "paper", Record(), gene_names(genes)
    kinds = {"expression": expression, "copy_number": copy_number, "damaging": damaging, "hotspot": hotspot}
    features = {kind: source for kind, source in kinds.items() if source is not None}
    lists = {name: pairs for name, pairs in (("paralog", paralogs), ("interaction", interactions)) if pairs is not None}
    if lists and not features:
        raise InputError("Pairs of genes classify features. Give --expression, --copy-number, --damaging or --hotspot.")
    if case is None and any(option is not None for option in (control, groups, group_by)):
        raise InputError("No case lines are named. Give --case, to compare groups of cell lines.")
    if group_by is not None and groups is None:
        raise InputError("--group-by names a column of the table of --groups. Give that too.")
    if len(adjust) and not features and case is None:
        raise InputError("--adjust applies to tests. Give features, such as --expression, or --case.")
    inputs = [scores, sd, case, control, cell_lines, groups, *features.values(), *lists.values()]
    output = None if out is None else Biomarkers.output(out, inputs, overwrite=overwrite)
    for source in features.values():  # each is read only when its turn comes
        if isinstance(source, str | PathLike):
            check_file(Path(source), MAX_BYTES)

    def read(record: Record, unshrunk: bool) -> Scores:
        return read_scores(
            scores, record, sd=sd, genes_in=genes_in, unshrunk=unshrunk, keep_filtered=keep_filtered, keep=names
        )

    tested = read(record, unshrunk=False)
    chosen = chosen_genes(tested, names)
    threshold = float(tested.threshold if threshold is None else threshold)
    dependencies = classify_dependencies(
        tested, threshold, chosen, dependent_lines(scores) if threshold == tested.threshold else None
    )
    if is_run(scores) and not paper and (features or case is not None):
        tested = read(Record(), unshrunk=True)
    tested = tested.take(chosen) if names else tested
    table = None if cell_lines is None else read_line_table(cell_lines, record)
    adjustment = find_adjustment(tested, table, adjust, record)
    index, associations, differences = LineIndex(tested, table, record), None, None
    if case is not None:
        sides = two_groups(tested, index, adjustment.lines, case, control, groups, group_by)
        differences = compare_groups(
            tested.take(lines=adjustment.lines), *sides, adjustment.for_groups_by(group_by), paper
        )
    if features:
        check_search(tested, len(chosen) * len(features), top, min_lines)
        related = {name: GenePairs(pairs, name, tested, record) for name, pairs in lists.items()}
        tested = tested.take(lines=adjustment.lines) if adjustment.names else tested
        index = LineIndex(tested, table, record)
        matrices = ((kind, *index.read(source, kind, min_lines)) for kind, source in features.items())
        associations = associate(
            tested, matrices, related, adjustment, record, top=top, min_lines=min_lines, paper=paper
        )
    settings = {"genes": names, "case": listed(case), "control": listed(control), "group_by": group_by}
    numbers = {"top": top, "min_lines": min_lines, "threshold": threshold}
    about = analysis_record(record, **settings, **numbers, preset=preset, adjust=list(adjustment.names))
    about["lineage"] = adjustment.lineage_source
    result = Biomarkers(about, dependencies, associations, differences)
    if output:
        result.save_to(output)
    return result
