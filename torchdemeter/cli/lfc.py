"""`torchdemeter lfc`."""

import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path

import torchdemeter as td
from torchdemeter.cli.options import add_output, keywords, show_notes


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("counts", metavar="COUNTS", help="reagents by samples: counts, or log2 intensities")
    parser.add_argument("--samples", required=True, metavar="SHEET", help="the sample sheet")
    parser.add_argument("--library", metavar="FILE", help="the sequences of the reagent ids, if COUNTS has none")
    parser.add_argument("--values", choices=("counts", "log"), help="what the numbers are, where that is not plain")
    parser.add_argument(
        "--min-reference",
        type=float,
        metavar="X",
        help="blank a fold change whose reference is lower (default: 1 log-CPM; nothing for intensities)",
    )
    parser.add_argument(
        "--min-plasmid-reads",
        type=float,
        default=20e6,
        metavar="N",
        help="replace a plasmid sample with fewer reads, if its batch has one with as many (default: 20 million)",
    )
    parser.add_argument("--log-cpm", action="store_true", help="also write each sample's log-CPM")
    add_output(parser, "DIR", "the folder for the fold changes, their targets and the quality tables")


def run(arguments: Namespace) -> None:
    from torchdemeter.results.processed import TARGETS_FILE, batch_file

    result, out = td.lfc(**keywords(arguments)), Path(arguments.out)
    show_notes(result.record["notes"])
    for name, matrix in result.batches.items():
        print(f"Fold changes of {len(matrix):,} hairpins in {matrix.shape[1]:,} screens: {out / batch_file(name)}")
    if (agreement := result.screens["mean_correlation"]).count():
        worst = result.screens["screen"][agreement.idxmin()]
        print(f"Correlation of replicates: median {agreement.median():.2f}, lowest {agreement.min():.2f} ({worst})")
    print(f"Quality tables, with {len(result.swaps):,} samples that may be swapped: {out / 'quality'}")
    words = ["torchdemeter", "fit", *(str(out / batch_file(name)) for name in result.batches), "--targets"]
    words.append("TARGETS" if result.targets is None else str(out / TARGETS_FILE))
    if result.targets is not None and "Reagent" in result.targets:
        print("The reagents have no sequences, so a fit cannot correct for seeds. For shRNAs, add --library.")
        words += ["--sequences", "none"]
    print(f"Next: {shlex.join(words)} --out RUN")
