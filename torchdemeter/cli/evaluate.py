"""`torchdemeter evaluate`."""

from argparse import ArgumentParser, Namespace

import torchdemeter as td
from torchdemeter.cli.options import add_output, add_sequences
from torchdemeter.cli.score_options import add_cell_lines, add_scores, analyse


def add_arguments(parser: ArgumentParser) -> None:
    add_scores(parser)
    add_cell_lines(parser)
    add = parser.add_argument
    add("--positive", metavar="FILE", help="essential genes, best ones that the fit did not use (default: the run's)")
    add("--negative", metavar="FILE", help="non-essential genes, likewise")
    add("--expression", metavar="FILE", help="a matrix whose unexpressed genes are each line's negative controls")
    add("--unexpressed-below", type=float, default=0.1, metavar="X", help="in that matrix's units (default: 0.1)")
    add("--against", metavar="SCORES", help="CRISPR scores or another run, to measure agreement with")
    add("--batches", metavar="FILE", help="a table of cell lines and their batches (default: the run's)")
    add("--screens", nargs="+", metavar="INPUT", help="the fold changes, for the gene-average and RSA baselines")
    add("--targets", metavar="FILE", help="their table of hairpins and genes")
    add_sequences(parser)
    add_output(parser, "DIR", "the folder for measures.csv, lines.csv and agreement.csv")


def run(arguments: Namespace) -> None:
    analyse(td.evaluate, arguments)
