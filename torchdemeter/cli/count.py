"""`torchdemeter count`."""

from argparse import ArgumentParser, Namespace

import torchdemeter as td
from torchdemeter.cli.options import add_output, keywords, show_notes


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--samples", required=True, metavar="SHEET", help="the sample sheet, with sample and fastq")
    parser.add_argument("--library", required=True, metavar="FILE", help="the reagents' sequences, ids and genes")
    parser.add_argument("--mismatches", type=int, choices=(0, 1), default=0, help="in the reagent (default: 0)")
    parser.add_argument(
        "--min-mapped",
        type=float,
        default=0.05,
        metavar="SHARE",
        help="refuse a sample with a smaller share of its reads mapped (default: 0.05)",
    )
    parser.add_argument("--threads", type=int, metavar="N", help="files to read at once (default: up to 4)")
    add_output(parser, "FILE", "the table of counts; its summary and unmapped reads go beside it")


def run(arguments: Namespace) -> None:
    result = td.count(**keywords(arguments))
    show_notes(result.record["notes"])
    totals = result.summary.groupby("sample", sort=False)[["reads", "mapped"]].sum()
    for sample, reads, mapped in totals.itertuples():
        print(f"{sample}: {mapped:,} of {reads:,} reads mapped ({mapped / reads:.1%})")
    print(f"Counted {len(result.counts):,} reagents in {len(totals):,} samples: {arguments.out}")
