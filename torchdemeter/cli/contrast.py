"""`torchdemeter contrast`."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace

import torchdemeter as td
from torchdemeter.cli.options import add_output, add_preset, add_sequences, keywords, show_notes, show_results


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("table", metavar="TABLE", help="a reagent id, a gene, an optional sequence, and counts or log2 intensities")
    add("--case", default="", metavar="A,B", help="the treated or final samples; with --samples, conditions too")
    add("--control", default="", metavar="C,D", help="what they are compared with")
    add("--samples", metavar="SHEET", help="a sample sheet, which can give several contrasts")
    add("--paired", action=BooleanOptionalAction, help="pair samples in order; a sheet's replicates pair by default")
    add_preset(parser, "ScreenBEAM's own model and preparation")
    add_sequences(parser)
    add("--negative", metavar="FILE", help="genes or reagents that should do nothing, to check the null against")
    add("--values", choices=["counts", "log"], help="what the table holds, where its numbers do not show it")
    add(
        "--normalise",
        "--normalize",
        choices=["median", "controls", "total", "quantile", "none"],
        help="how samples are scaled (default: median; with the preset, total for counts and none for intensities)",
    )
    add("--min-count", type=float, default=4, metavar="N", help="leave out reagents with fewer reads (default: 4)")
    add("--columns", choices=["torchdemeter", "screenbeam"], default="torchdemeter", help="the names in genes.csv")
    add_output(parser, "DIR", "the folder for genes.csv, reagents.csv, samples.csv and contrast.h5")


def run(arguments: Namespace) -> None:
    result = td.contrast(**keywords(arguments))
    show_notes(result.record["notes"])
    print("Read the table as", "counts." if result.record["settings"]["values"] == "counts" else "log2 intensities.")
    show_results(result.summary(), arguments.out)
