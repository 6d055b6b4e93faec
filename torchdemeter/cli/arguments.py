"""From a function's parameters to the arguments of its command.

The first parameter is positional, and the others are flags, in the order of `Args:`. The annotation decides the rest:

    bool                  --name, and --no-name
    Literal               one of its choices
    Sequence              one word or more
    tuple                 a word for each of its types
    Mapping of numbers    words like NAME=X
    anything else         one word; a parameter that only an object can fill has no flag
"""

import re
from argparse import SUPPRESS, Action, ArgumentParser, ArgumentTypeError, BooleanOptionalAction
from collections.abc import Mapping, Sequence
from inspect import Parameter
from os import PathLike
from typing import Any, Literal, get_args

from torchdemeter.io.options import bare, flag, members, written_types

_NEVER_POSITIONAL = ("samples", "out")
_CONFIG = "A TOML file of any of these options, by name. Those given here win."


def required_options(command: str, parameters: Mapping[str, Parameter]) -> list[str]:
    """Those with no default, and `out`: a command cannot hand back results in memory. A report has a usual place."""
    unset = [name for name, parameter in parameters.items() if parameter.default is Parameter.empty]
    return unset + ["out"] * (command != "report" and parameters["out"].default is None)


def add_arguments(
    parser: ArgumentParser, parameters: Mapping[str, Parameter], meanings: Mapping[str, str], needed: Sequence[str]
) -> None:
    first = next(iter(parameters))
    shown = {name: flag(name) for name, parameter in parameters.items() if written_types(parameter.annotation)}
    if first not in _NEVER_POSITIONAL:
        shown[first] = first.upper()
    for name in dict.fromkeys([*meanings, *parameters]):
        if name not in shown or name == "config":
            continue
        parameter, text = parameters[name], meanings.get(name, "")
        text = re.sub(r"`(\w+)`", lambda found: shown.get(found[1], found[1]), text).replace("`", "")
        how = _shape(parameter)
        how.update(default=SUPPRESS, help=(text + _default(parameter)).replace("%", "%%"))
        required = name in needed
        if not shown[name].startswith("-"):
            how["nargs"] = ("+" if required else "*") if "nargs" in how else (None if required else "?")
            how.update(metavar=shown[name], action="store")
            parser.add_argument(name, **how)
            continue
        spellings = dict.fromkeys([shown[name], shown[name].replace("normalise", "normalize")])
        parser.add_argument(*spellings, required=required, **how)
        if how.get("action") == "store_true":  # to overrule a file
            parser.add_argument(flag(f"no_{name}"), dest=name, action="store_false", default=SUPPRESS, help=SUPPRESS)
    parser.add_argument("--config", metavar="FILE", default=SUPPRESS, help=_CONFIG)


def _shape(parameter: Parameter) -> dict[str, Any]:
    declared, kinds = members(parameter.annotation), written_types(parameter.annotation)
    if kinds == [bool]:
        return {"action": "store_true" if parameter.default is False else BooleanOptionalAction}
    if any(bare(kind) is dict and bare(get_args(kind)[1]) is float for kind in kinds):
        metavar = "[NAME=]X" if float in map(bare, kinds) else "NAME=X"
        return {"nargs": "+", "type": _named_number, "action": _Gather, "metavar": metavar}
    if bare(kinds[0]) is tuple:
        return _word(get_args(kinds[0])[0]) | {"nargs": len(get_args(kinds[0]))}
    how = _word(kinds[0])
    if PathLike in map(bare, declared):
        how["metavar"] = "FILE" if any(getattr(kind, "__name__", "") == "DataFrame" for kind in declared) else "PATH"
    if Sequence in map(bare, declared):
        how |= {"nargs": "+", "action": "extend"}
    return how


def _word(kind: Any) -> dict[str, Any]:
    if bare(kind) is list:
        return _word(get_args(kind)[0])
    if bare(kind) is Literal:
        return {"type": type(get_args(kind)[0]), "choices": get_args(kind)}
    return {"type": bare(kind), "metavar": {int: "N", float: "X"}.get(bare(kind), "NAME")}


def _default(parameter: Parameter) -> str:
    value = parameter.default
    if isinstance(value, bool):
        return " On by default." * value
    if isinstance(value, int | float):
        return f" Default: {value:,.10g}."
    return f" Default: {value}." if isinstance(value, str) and value not in ("", "default") else ""


def _named_number(text: str) -> tuple[str, float]:
    name, _, number = text.rpartition("=")
    try:
        return name, float(number)
    except ValueError as error:
        raise ArgumentTypeError(f"{text!r} is not a name and a number, such as assay=0.1") from error


class _Gather(Action):
    def __call__(self, parser: ArgumentParser, namespace: Any, values: Any, option_string: str | None = None) -> None:
        setattr(namespace, self.dest, getattr(namespace, self.dest, {}) | dict(values))
