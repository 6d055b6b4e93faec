"""Co-dependencies: genes that the same cell lines need."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from torchdemeter.analysis.adjustment import find_adjustment
from torchdemeter.analysis.matrices import Axis
from torchdemeter.analysis.partners import PartnerSearch
from torchdemeter.analysis.scores import ScoreSource, read_scores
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
from torchdemeter.io.options import Count
from torchdemeter.io.records import Record
from torchdemeter.io.tables import Source
from torchdemeter.results.tables import Tables
from torchdemeter.workflows.options import Preset, command

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from torchdemeter.reporting.network import Network


@dataclass(frozen=True, eq=False, repr=False)
class Codependencies(Tables):
    """The tables of `codependency`. `nodes` and `edges` are None without a network."""

    RECORD_FILE = "codependency.json"
    TABLES = ("partners", "nodes", "edges")
    OTHER_FILES = ("network.png", "network.svg")

    record: dict[str, Any]
    partners: pd.DataFrame
    nodes: pd.DataFrame | None = None
    edges: pd.DataFrame | None = None

    @cached_property
    def verdict(self) -> Verdict:
        """Whether lineage or shared hairpins lie behind the partners, as data."""
        return judge_tests([self.partners], self.record)

    def summary(self, fdr: float = 0.1) -> list[str]:
        """One gene's partners as lines of text, or a count for many genes."""
        partners = self.partners
        if partners.gene.nunique() == 1:
            columns = ["partner_symbol", "correlation", "n_lines", "p_value", "fdr"]
            return partners[columns].head(25).to_string(index=False, float_format="{:.3g}".format).split("\n")
        found = partners.gene[partners.fdr <= fdr].nunique()
        return [f"{found:,} of {partners.gene.nunique():,} genes have a partner at FDR {fdr:g}"]

    def figure(self) -> "Figure":
        """The network, as a figure of matplotlib, which must be installed."""
        return self._network().figure()

    def _network(self) -> "Network":
        if self.nodes is None or self.edges is None:
            raise InputError("These co-dependencies have no network. Give one gene and network=True.")
        from torchdemeter.reporting.network import Network

        return Network(self.nodes, self.edges)

    def write(self, folder: Path) -> None:
        super().write(folder)
        if self.nodes is not None:
            network = self._network()
            (folder / "network.svg").write_text(network.svg(), "utf-8")
            if find_spec("matplotlib"):
                network.figure().savefig(folder / "network.png", dpi=150)


@command
def codependency(
    scores: ScoreSource,
    genes: Names | None = None,
    *,
    top: Count = 10,
    network: bool = False,
    adjust: str | Sequence[str] = (),
    cell_lines: Source | None = None,
    min_lines: MinLines = MIN_LINES,
    preset: Preset = "default",
    sd: Source | None = None,
    genes_in: Axis | None = None,
    keep_filtered: bool = False,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
) -> Codependencies:
    """Find genes that the same cell lines need.

    A gene's partners are those whose scores correlate most with its own across cell lines, in either direction.

    Args:
        scores: The folder of a finished fit, or a matrix of gene scores.
        genes: Those whose partners are wanted, by id or symbol, joined by commas. By default, all.
        top: How many partners to list for each.
        network: Also draw the paper's network around the one gene of `genes`.
        adjust: What to adjust the tests for: lineage, batch, or columns of `cell_lines` or of the run's own table.
        cell_lines: A table of the lines' names and properties, such as DepMap's Model.csv.
        min_lines: The fewest cell lines that two genes must share to be tested.
        preset: "paper" is the t-test of the weighted correlation of a run's posterior means, which outliers mislead.
        sd: For a matrix of scores, a matrix of their SDs, which give the weights.
        genes_in: For a matrix whose labels do not show which way round it is.
        keep_filtered: For a run, keep the genes with few or weak hairpins. Those of `genes` are always kept.
        out: The folder for partners.csv, and a network's figure, edges.csv and nodes.csv.
        overwrite: Replace what is already there.
    """
    paper, record, names = preset == "paper", Record(), gene_names(genes)
    if network and len(names) != 1:
        raise InputError("A network is built around one gene. Give --genes exactly one.")
    output = None if out is None else Codependencies.output(out, [scores, sd, cell_lines], overwrite=overwrite)
    matrix = read_scores(
        scores, record, sd=sd, genes_in=genes_in, unshrunk=not paper, keep_filtered=keep_filtered, keep=names
    )
    chosen = chosen_genes(matrix, names)
    table = None if cell_lines is None else read_line_table(cell_lines, record)
    adjustment = find_adjustment(matrix, table, adjust, record)
    matrix = matrix.take(lines=adjustment.lines) if adjustment.names else matrix
    check_search(matrix, len(chosen), top, min_lines)
    search = PartnerSearch(matrix, adjustment, min_lines, paper)
    partners = search.partners(chosen, top)
    reason = f"vary over {min_lines} cell lines that another gene has too" + ", after --adjust" * bool(adjustment.names)
    if partners.empty:
        subject = f"the scores of {', '.join(names)} do not" if names else "no gene's scores"
        raise InputError(f"{matrix.source}: {subject} {reason}. Lower --min-lines, or choose other genes.")
    alone = chosen[~pd.Index(matrix.ids[chosen]).isin(partners.gene)]
    record.note(f"Genes have no partners if they do not {reason}.", matrix.symbols[alone])
    about = analysis_record(
        record, genes=names, top=top, min_lines=min_lines, preset=preset, adjust=list(adjustment.names)
    )
    about["lineage"] = adjustment.lineage_source
    result = Codependencies(about, partners, *(search.network(chosen[0]) if network else ()))
    if output:
        result.save_to(output)
    return result
