"""The `torchdemeter` command.

Each subcommand is a module here with `add_arguments(parser)` and `run(arguments)`. Only the chosen one is
imported, and it imports numpy and torch only in `run`, so that `--help` is immediate.
"""

import argparse
import atexit
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from torchdemeter import __version__
from torchdemeter.cli.exits import exit_status

COMMANDS = {
    "demo": "simulate a screen, fit it, and show the top dependencies",
    "fit": "estimate gene effects from hairpin fold changes (DEMETER2)",
    "contrast": "find hits between two conditions of one screen (ScreenBEAM)",
    "plates": "find hits in arrayed siRNA plates (ShrinkHT)",
    "evaluate": "measure the quality of gene scores, beside the gene average and RSA",
    "codependency": "find genes that the same cell lines need",
    "biomarkers": "find essential and selective genes, and the features that predict them",
    "report": "write the HTML report of a fit, a contrast or plates",
    "export": "write a run in the formats of other programs",
    "pack": "check fold changes and store them in one HDF5 file",
    "count": "count each reagent's reads in FASTQ files",
    "lfc": "turn counts into fold changes, with tables of their quality",
    "map": "find each hairpin's genes in RefSeq or Ensembl transcripts",
    "download": "fetch the published Achilles, DRIVE and Marcotte screens",
    "simulate": "draw screens with a known truth",
}


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        _own_the_process()
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="torchdemeter", description="Gene dependencies from RNAi screens.")
    parser.add_argument("--version", action="version", version=f"torchdemeter {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if words[:1] == [name]:
            module = import_module(f"torchdemeter.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    arguments = parser.parse_args(words or ["--help"])
    return exit_status("torchdemeter", lambda: arguments.run(arguments))


def _own_the_process() -> None:
    """Settings that a library must leave to its caller."""
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")  # idle threads that spin for long starve a shared machine
    gc.set_threshold(50_000)  # importing torch makes a million objects, none of them garbage
    atexit.register(gc.freeze)
