"""Options and output that several commands share."""

import logging
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from typing import Any

from torchdemeter.io.records import some


def add_output(parser: ArgumentParser, metavar: str, meaning: str, *, required: bool = True) -> None:
    parser.add_argument("--out", required=required, metavar=metavar, help=meaning)
    parser.add_argument("--overwrite", action="store_true", help="replace what is already there")


def add_preset(parser: ArgumentParser, paper: str) -> None:
    parser.add_argument("--preset", choices=("default", "paper"), help=f"paper: {paper}")


def add_sequences(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--sequences",
        metavar="KIND",
        help="what the reagents' sequences are, which places the seed: trc (the default for 21-mers), sirna, mir30, "
        "guide, or none to do without seeds",
    )


def add_screens(parser: ArgumentParser, meaning: str) -> None:
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help=meaning)
    parser.add_argument("--targets", metavar="FILE", help="the table of hairpins and their genes")
    add_sequences(parser)


def keywords(arguments: Namespace) -> dict[str, Any]:
    """The options, for the public function whose parameters have their names."""
    return {name: value for name, value in vars(arguments).items() if name != "run"}


def show_results(lines: Iterable[str], folder: object, *, report: bool = True) -> None:
    print(*lines, f"Results are in {folder}{'; open report.html there' * report}.", sep="\n")


def show_notes(notes: Iterable[dict[str, Any]]) -> None:
    """Say what was dropped or merged."""
    for note in notes:
        examples = some(note["items"][:3])
        logging.getLogger("torchdemeter").info("Note: %s (%s: %s)", note["what"], f"{note['count']:,}", examples)
