"""`torchdemeter export`."""

from argparse import ArgumentParser, Namespace

import torchdemeter as td
from torchdemeter.cli.options import add_output


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="RUN", help="the folder of a finished fit")
    parser.add_argument(
        "--format",
        required=True,
        choices=("demeter2", "depmap", "h5ad"),
        help="the original program's files; DepMap's filtered and scaled release; or AnnData",
    )
    add_output(parser, "DIR", "the folder to write to")


def run(arguments: Namespace) -> None:
    paths = td.export(arguments.folder, format=arguments.format, out=arguments.out, overwrite=arguments.overwrite)
    print(*paths, sep="\n")
