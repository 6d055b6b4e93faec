"""The `torchdemeter` command. Each subcommand is a public function, which is imported only to be called."""

import argparse
import atexit
import gc
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

import torchdemeter as td
from torchdemeter.cli import declarations, printing
from torchdemeter.cli.arguments import add_arguments, required_options
from torchdemeter.cli.exits import exit_status
from torchdemeter.errors import InputError
from torchdemeter.io.memory import share_one_heap
from torchdemeter.io.options import read_config

# Each command's function, and what prints its result.
COMMANDS: dict[str, tuple[str, Callable[[Any, argparse.Namespace], None]]] = {
    "demo": ("demo", printing.run),
    "fit": ("fit", printing.run),
    "contrast": ("contrast", printing.contrast),
    "plates": ("plates", printing.plates),
    "evaluate": ("evaluate", printing.analysis),
    "codependency": ("codependency", printing.analysis),
    "biomarkers": ("biomarkers", printing.analysis),
    "report": ("report", printing.paths),
    "merge": ("merge", printing.run),
    "export": ("export", printing.paths),
    "pack": ("pack", printing.pack),
    "count": ("count", printing.count),
    "lfc": ("lfc", printing.lfc),
    "map": ("map_hairpins", printing.map_hairpins),
    "download": ("download", printing.paths),
    "simulate": ("simulate", printing.simulate),
}


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        _own_the_process()
    name, *words = list(sys.argv[1:] if argv is None else argv) or ["--help"]
    if name not in COMMANDS:
        _program().parse_args([name])  # which prints the help, the version or an error, and exits
    function, show = COMMANDS[name]
    about = declarations.documentation(function)
    description = f"{about.short_description} {about.long_description or ''}".replace("`", "")
    parser = argparse.ArgumentParser(prog=f"torchdemeter {name}", description=description)
    parameters = declarations.signature(function).parameters
    required = required_options(name, parameters)
    configured = any(word.startswith("--conf") for word in words)  # the file may hold what is required
    add_arguments(parser, parameters, declarations.meanings(function), () if configured else required)
    given = {option: value for option, value in vars(parser.parse_args(words)).items() if value != []}

    def run() -> None:
        options = given
        if "config" in given:
            annotations = {option: parameter.annotation for option, parameter in parameters.items()}
            options = read_config(given["config"], annotations) | given
            if missing := [option for option in required if option not in options]:
                raise InputError(f"Give {' and '.join(missing)}, on the command line or in {given['config']}.")
        result = getattr(td, function)(**{option: options[option] for option in parameters if option in options})
        show(result, argparse.Namespace(**{option: entry.default for option, entry in parameters.items()} | options))

    return exit_status("torchdemeter", run)


def _program() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="torchdemeter", description=td.__doc__)
    parser.add_argument("--version", action="version", version=f"torchdemeter {td.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, (function, _) in COMMANDS.items():
        commands.add_parser(name, help=declarations.documentation(function).short_description)
    return parser


def _own_the_process() -> None:
    """Settings that a library must leave to its caller."""
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")  # idle threads that spin for long starve a shared machine
    gc.set_threshold(50_000, 100)  # importing torch makes a million objects, none of them garbage
    atexit.register(gc.freeze)
    share_one_heap()
