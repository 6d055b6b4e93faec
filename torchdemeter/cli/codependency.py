"""`torchdemeter codependency`."""

from argparse import ArgumentParser, Namespace

import torchdemeter as td
from torchdemeter.cli.options import add_output
from torchdemeter.cli.score_options import add_scores, add_search, analyse


def add_arguments(parser: ArgumentParser) -> None:
    add_scores(parser)
    add_search(parser, 10, "partners")
    parser.add_argument("--network", action="store_true", help="also draw the network around the one gene of --genes")
    add_output(parser, "DIR", "the folder for partners.csv, and a network's figure, edges.csv and nodes.csv")


def run(arguments: Namespace) -> None:
    analyse(td.codependency, arguments)
