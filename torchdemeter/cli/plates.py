"""`torchdemeter plates`."""

from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace

import torchdemeter as td
from torchdemeter.cli.options import add_output, add_preset, keywords, show_notes, show_results

_SHOWN = 10


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "table",
        metavar="TABLE",
        help="raw wells (a long or wide table, grids, or cellHTS2's Platelist.txt), or a normalised matrix",
    )
    parser.add_argument(
        "--design", metavar="SHEET", help="each sample's treatment and assay, and optionally its offset"
    )
    add_preset(parser, "the published ShrinkHT")
    add_output(parser, "DIR", "the folder for hits.csv and the other results")

    add = parser.add_argument_group("reading the plates").add_argument
    add("--map", metavar="FILE", help="each well's reagent, gene and role, as a table or as grids")
    add("--flags", metavar="FILE", help="wells to leave out, by plate, well and optionally sample")
    add("--untreated", metavar="NAME", help="the reference condition, where the names do not tell")
    add("--nuisance", nargs="+", default=(), metavar="COLUMN", help="factors beyond assay, replicate and batch")
    for kind in "positive", "negative":
        add(f"--{kind}", nargs="+", default=(), metavar="NAME", help=f"the {kind} control's reagent, gene or role")
    add("--log", action=BooleanOptionalAction, help="take log2 (the default for raw wells, but not for a matrix)")
    add(
        "--normalise",
        "--normalize",
        choices=("robust", "median", "regression", "controls", "bscore", "none"),
        help="how plate effects are taken out (default: robust; regression for the preset)",
    )

    add = parser.add_argument_group("calling hits").add_argument
    add(
        "--baseline",
        choices=("positive", "negative", "mode", "mean", "zero"),
        help="what has no effect: a control, the prior's mode or mean, or the offsets as given",
    )
    add(
        "--direction",
        choices=("positive", "negative"),
        default="positive",
        help="the sign of a hit's effect: positive (the default) is sensitising or lethal",
    )
    add(
        "--threshold",
        type=float,
        default=0.0,
        metavar="X",
        help="how far from the baseline a hit must lie (default: 0)",
    )
    add("--fdr", type=float, default=0.1, metavar="X", help="the Bayesian FDR at which hits are called (default: 0.1)")

    add = parser.add_argument_group("priors, which are learned unless fixed here").add_argument
    add(
        "--prior",
        choices=("spike", "log-concave", "gaussian"),
        help="of the effect (default: spike; log-concave for the preset)",
    )
    add("--effect-prior", nargs=2, type=float, metavar=("MEAN", "SD"), help="a Gaussian prior of the effect")
    add("--noise-prior", nargs=2, type=float, metavar=("SHAPE", "RATE"), help="the gamma prior of the noise precision")
    add("--nuisance-sd", nargs="+", type=_named_sd, default=(), metavar="[NAME=]SD", help="of nuisance effects")


def run(arguments: Namespace) -> None:
    result = td.plates(**keywords(arguments) | {"nuisance_sd": dict(arguments.nuisance_sd)})
    show_notes(result.record["notes"])
    top = result.hits[["reagent", "effect", "sd", "lfdr", "bfdr"]].head(_SHOWN)
    table = top.to_string(index=False, float_format="{:.3g}".format)
    show_results([*result.summary(), "", "The first rows of hits.csv:", table], arguments.out)


def _named_sd(text: str) -> tuple[str, float]:
    name, _, number = text.rpartition("=")
    try:
        return name, float(number)
    except ValueError as error:
        raise ArgumentTypeError(f"{text!r} is not an SD, such as 0.1 or assay=0.1") from error
