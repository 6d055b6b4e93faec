"""`torchdemeter download`."""

from argparse import ArgumentParser, Namespace

import torchdemeter as td
from torchdemeter.cli.options import add_output


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "datasets",
        nargs="*",
        metavar="DATASET",
        help="achilles, drive or marcotte (default: all), or annotations for the targets and control lists alone",
    )
    add_output(parser, "DIR", "the folder for the files")


def run(arguments: Namespace) -> None:
    print(*td.download(arguments.datasets, out=arguments.out, overwrite=arguments.overwrite), sep="\n")
