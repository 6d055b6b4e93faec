"""`torchdemeter report`."""

from argparse import ArgumentParser, Namespace

import torchdemeter as td


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("results", metavar="RUN", help="the folder that fit, contrast or plates wrote, or its HDF5 file")
    add("--out", metavar="FILE", help="an .html file, or a folder for report.html (default: RUN)")
    add("--only", nargs="+", default=(), metavar="NAME", help="the cell lines, contrasts or samples to show in detail")
    add("--overwrite", action="store_true", help="replace what is already there")


def run(arguments: Namespace) -> None:
    print(td.report(arguments.results, out=arguments.out, only=arguments.only, overwrite=arguments.overwrite))
