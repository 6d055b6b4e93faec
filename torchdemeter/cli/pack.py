"""`torchdemeter pack`."""

from argparse import ArgumentParser, Namespace

import torchdemeter as td
from torchdemeter.cli.options import add_output, add_screens, show_notes


def add_arguments(parser: ArgumentParser) -> None:
    add_screens(parser, "a matrix of log2 fold changes for each batch, with hairpins in rows")
    add_output(parser, "FILE.h5", "the packed file")


def run(arguments: Namespace) -> None:
    screens = td.pack(
        arguments.inputs,
        targets=arguments.targets,
        sequences=arguments.sequences,
        out=arguments.out,
        overwrite=arguments.overwrite,
    )
    show_notes(screens.record["notes"])
    print(f"Packed {len(screens.library.hairpins):,} hairpins in {len(screens.lines):,} cell lines: {arguments.out}")
