"""`torchdemeter map`."""

from argparse import ArgumentParser, Namespace

import torchdemeter as td
from torchdemeter.cli.options import add_output, show_notes


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("library", metavar="LIBRARY", help="a table with a column of sequences")
    parser.add_argument(
        "--transcripts",
        nargs="+",
        action="extend",
        required=True,
        metavar="FILE",
        help="RefSeq, Ensembl or GENCODE transcripts, as FASTA or GenBank text, plain or gzipped",
    )
    parser.add_argument("--genes", metavar="FILE", help="each transcript's gene, if the headers do not name it")
    parser.add_argument("--sequences", metavar="KIND", help="trc (the default), sirna, mir30 or guide")
    add_output(parser, "FILE", "the targets file")


def run(arguments: Namespace) -> None:
    targets = td.map_hairpins(
        arguments.library,
        transcripts=arguments.transcripts,
        genes=arguments.genes,
        sequences=arguments.sequences,
        out=arguments.out,
        overwrite=arguments.overwrite,
    )
    show_notes(targets.attrs.pop("notes"))
    hairpins, genes = targets["Barcode Sequence"], targets["Gene ID"]
    print(
        f"Mapped {hairpins[genes != ''].nunique():,} of {hairpins.nunique():,} hairpins "
        f"to {genes[genes != ''].nunique():,} genes: {arguments.out}"
    )
