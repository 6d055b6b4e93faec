"""`torchdemeter biomarkers`."""

from argparse import ArgumentParser, Namespace

import torchdemeter as td
from torchdemeter.cli.options import add_output
from torchdemeter.cli.score_options import add_cell_lines, add_scores, add_search, analyse


def add_arguments(parser: ArgumentParser) -> None:
    add_scores(parser)
    add_cell_lines(parser)
    add_search(parser, 5, "features of each kind")
    parser.add_argument(
        "--threshold", type=float, metavar="X", help="a lower score is a dependency (default: the run's, or -0.5)"
    )
    add = parser.add_argument_group("features, as DepMap ships them").add_argument
    add("--expression", metavar="FILE", help="a matrix of log expression")
    add("--copy-number", metavar="FILE", help="a matrix of copy numbers")
    add("--damaging", metavar="FILE", help="a matrix that is above 0 for a damaging mutation")
    add("--hotspot", metavar="FILE", help="a matrix that is above 0 for a hotspot mutation")
    add("--paralogs", metavar="FILE", help="pairs of paralogs, to find paralog loss")
    add("--interactions", metavar="FILE", help="pairs of genes whose proteins interact")
    add = parser.add_argument_group("two groups of cell lines").add_argument
    add("--case", metavar="A,B", help="cell lines, or a file that lists them; with --groups, the names of groups")
    add("--control", metavar="C,D", help="what they are compared with (default: all others)")
    add("--groups", metavar="FILE", help="a table of cell lines and their groups")
    add("--group-by", metavar="COLUMN", help="the column that holds the groups (default: group)")
    add_output(parser, "DIR", "the folder for dependencies.csv, associations.csv and differences.csv")


def run(arguments: Namespace) -> None:
    analyse(td.biomarkers, arguments)
