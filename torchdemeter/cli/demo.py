"""`torchdemeter demo`."""

from argparse import ArgumentParser, Namespace

import torchdemeter as td
from torchdemeter.cli.fit import summarise


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--out", default="torchdemeter-demo", metavar="DIR", help="default: %(default)s")
    parser.add_argument("--overwrite", action="store_true", help="replace what is already there")


def run(arguments: Namespace) -> None:
    with td.demo(arguments.out, overwrite=arguments.overwrite) as result:
        summarise(result)
