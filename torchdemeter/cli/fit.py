"""`torchdemeter fit`."""

import os
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

import torchdemeter as td
from torchdemeter.cli.options import add_output, add_preset, add_screens, keywords, show_notes, show_results

if TYPE_CHECKING:
    from torchdemeter.workflows.load import Run


def add_arguments(parser: ArgumentParser) -> None:
    add_screens(parser, "one matrix of log2 fold changes for each batch (hairpins by cell lines), or a packed .h5")
    add_output(parser, "RUN", "the run's folder; the same command again resumes there")
    add = parser.add_argument
    add("--positive", metavar="FILE", help="essential genes, whose median effect becomes -1")
    add("--negative", metavar="FILE", help="non-essential genes, whose median effect becomes 0")
    add_preset(parser, "the published DEMETER2")
    add("--reference", metavar="RUN", help="score these screens against a finished run, on its scale")
    add("--threshold", type=float, metavar="X", help="the effect below which a gene is a dependency (default: -0.5)")
    add("--seed", type=int, metavar="N", help="decides which cell lines share a minibatch (default: 0)")
    add("--config", metavar="FILE", help="a TOML file of settings; options given here win")
    add = parser.add_argument_group("on a cluster").add_argument
    add("--device", metavar="auto|cpu|cuda", help="auto, the default, takes a GPU if there is one")
    add("--threads", type=int, metavar="N", help="CPU threads (default: what the job is allowed)")
    add("--checkpoint-seconds", type=float, metavar="S", help="time between checkpoints (default: 60)")
    add("--timeout-seconds", type=float, metavar="S", help="how long a rank waits for the others (default: 600)")
    add("--metrics", metavar="FILE", help="add a line of JSON to this file each epoch")


def run(arguments: Namespace) -> None:
    options = keywords(arguments)
    with td.fit(options.pop("inputs"), **options) as result:
        if os.environ.get("RANK", "0") == "0":
            show_notes(result.record["notes"])
            summarise(result)


def summarise(result: "Run") -> None:
    top = result.top().reset_index()
    if (top["symbol"] == top["gene"]).all():
        top = top.drop(columns="symbol")
    table = top.to_string(index=False, float_format="{:.2f}".format)
    show_results([f"Strongest dependencies, in {result.units}:", table], result.path.parent)
