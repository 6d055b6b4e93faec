"""A command's options are its function's parameters: the signature gives types, bounds and defaults, `Args:` the help.

`torchdemeter.cli.declarations` reads the same two from the source, to build the command line.
"""

import inspect
from collections.abc import Callable, Container
from dataclasses import fields, is_dataclass
from functools import wraps
from typing import Any, Literal, ParamSpec, TypeAlias, TypeVar

from torchdemeter.errors import InputError
from torchdemeter.io.options import checked, flag, members, read_config, refuse_unknown

Preset: TypeAlias = Literal["default", "paper"]

P = ParamSpec("P")
R = TypeVar("R")


def command(function: Callable[P, R]) -> Callable[P, R]:
    """Check each call's options against their annotations. None stands for an option's default.

    If the function has the parameters, an option that the call leaves out is taken from the dataclass `settings`,
    or failing that from the TOML file `config`.
    """
    signature = inspect.signature(function)
    parameters = signature.parameters
    # A quoted annotation names a class of torch, which must not be imported yet. A file can only give it as text.
    in_files = {name: _unquoted(parameter.annotation) for name, parameter in parameters.items()}

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> R:
        refuse_unknown(kwargs, parameters)
        passed = signature.bind(*args, **kwargs).arguments.items()
        given = {name: x for name, x in passed if x is not None or _none_is_a_value(parameters[name])}
        if "settings" in given:
            given = _fields_of(given["settings"], parameters) | given
        if "config" in given:
            given = read_config(given["config"], in_files) | given
        keywords = {name: checked(flag(name), x, parameters[name].annotation) for name, x in given.items()}
        return function(**keywords)  # type: ignore[call-arg]

    return call


def _none_is_a_value(parameter: inspect.Parameter) -> bool:
    optional = type(None) in members(parameter.annotation)
    return parameter.default is parameter.empty or (optional and parameter.default is not None)


def _unquoted(annotation: Any) -> Any:
    return (str if annotation.startswith("str |") else None) if isinstance(annotation, str) else annotation


def _fields_of(settings: Any, known: Container[str]) -> dict[str, Any]:
    if not is_dataclass(settings):
        raise InputError(f"settings is {settings!r}. Give a td.Settings, or give its fields as keywords.")
    return {entry.name: getattr(settings, entry.name) for entry in fields(settings) if entry.name in known}
