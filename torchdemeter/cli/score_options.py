"""Options and output that `evaluate`, `codependency` and `biomarkers` share."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import Any

from torchdemeter.cli.options import add_preset, keywords, show_notes, show_results


def add_scores(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("scores", metavar="SCORES", help="the folder of a finished fit, or a matrix of gene scores")
    add("--sd", metavar="FILE", help="for a matrix, its SDs, which give the weights")
    add("--genes-in", choices=["rows", "columns"], help="for a matrix whose labels do not show which way round it is")
    add("--keep-filtered", action="store_true", help="for a run, keep the genes with few or weak hairpins")


def add_search(parser: ArgumentParser, top: int, listed: str) -> None:
    add = parser.add_argument
    add("--genes", metavar="A,B", help="only these genes, by id or symbol (default: all)")
    add("--top", type=int, default=top, metavar="N", help=f"how many {listed} to list for a gene (default: {top})")
    add("--min-lines", type=int, default=20, metavar="N", help="the fewest cell lines in a test (default: 20)")
    add_preset(parser, "the t-test of the weighted correlation, which outliers mislead")


def add_cell_lines(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--cell-lines", metavar="FILE", help="each line's DepMap id and CCLE name, as in DepMap's Model.csv"
    )


def analyse(analysis: Callable[..., Any], arguments: Namespace) -> None:
    result = analysis(**keywords(arguments))
    show_notes(result.record["notes"])
    show_results(result.summary(), arguments.out, report=False)
