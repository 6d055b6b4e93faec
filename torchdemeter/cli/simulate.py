"""`torchdemeter simulate`."""

from argparse import ArgumentParser, Namespace

import torchdemeter as td
from torchdemeter.cli.options import add_output


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "source",
        metavar="SOURCE",
        help="a fitted run, or a shape: tiny, demo, focused, medium, single, few, achilles or combined",
    )
    parser.add_argument("--lines", type=int, metavar="N", help="another number of cell lines")
    parser.add_argument("--genes", type=int, metavar="N", help="another number of genes")
    parser.add_argument(
        "--missing", type=float, default=0.01, metavar="X", help="the share of blank values (default: 0.01)"
    )
    parser.add_argument("--no-gene-effects", action="store_true", help="set every gene's effect to zero")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="of the random numbers (default: 0)")
    add_output(parser, "DIR", "the folder for the screens and their truth")


def run(arguments: Namespace) -> None:
    simulation = td.simulate(
        arguments.source,
        out=arguments.out,
        seed=arguments.seed,
        lines=arguments.lines,
        genes=arguments.genes,
        missing=arguments.missing,
        gene_effects=not arguments.no_gene_effects,
        overwrite=arguments.overwrite,
    )
    lines, genes = simulation.gene_effect.shape
    print(f"Simulated {genes:,} genes in {lines:,} cell lines: {arguments.out}")
