"""`torchdemeter report`."""

from argparse import ArgumentParser, Namespace

import torchdemeter as td
from torchdemeter.cli.options import add_output


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("results", metavar="RUN", help="the folder that fit, contrast or plates wrote, or its HDF5 file")
    add_output(parser, "FILE", "an .html file, or a folder for report.html (default: RUN)", required=False)
    add("--only", nargs="+", default=(), metavar="NAME", help="the cell lines, contrasts or samples to show in detail")


def run(arguments: Namespace) -> None:
    print(td.report(arguments.results, out=arguments.out, only=arguments.only, overwrite=arguments.overwrite))
