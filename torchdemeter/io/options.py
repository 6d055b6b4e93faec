"""Checking an option against its annotation, and reading options from a TOML file."""

import difflib
import math
import sys
import tomllib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import fields
from os import PathLike
from pathlib import Path
from types import GenericAlias, NoneType, UnionType
from typing import Annotated, Any, Literal, TypeAlias, Union, get_args, get_origin

import msgspec
from msgspec import Meta

from torchdemeter.errors import InputError

Count: TypeAlias = Annotated[int, Meta(ge=1)]
Whole: TypeAlias = Annotated[int, Meta(ge=0)]
Positive: TypeAlias = Annotated[float, Meta(gt=0)]
NonNegative: TypeAlias = Annotated[float, Meta(ge=0)]
Share: TypeAlias = Annotated[float, Meta(ge=0, le=1)]

_WORDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}
_BOUNDS = {"gt": "above", "ge": "of at least", "lt": "under", "le": "of at most"}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def members(annotation: Any) -> tuple[Any, ...]:
    """The types of a union, or the one type of any other annotation."""
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)


def bare(kind: Any) -> Any:
    """A type without its bounds or parameters."""
    return bare(get_args(kind)[0]) if get_origin(kind) is Annotated else get_origin(kind) or kind


def written_types(annotation: Any) -> list[Any]:
    """The types of an annotation that a command line or a TOML file can hold. A path is text there."""
    found: list[Any] = []
    for kind in members(annotation):
        if bare(kind) in (*_WORDS, Literal, tuple):
            found.append(kind)
        elif bare(kind) is PathLike:
            found.append(str)
        elif bare(kind) in (Iterable, Sequence, list) and get_args(kind):
            found += [GenericAlias(list, item) for item in written_types(get_args(kind)[0])]
        elif bare(kind) in (Mapping, dict) and get_args(kind):
            found += [GenericAlias(dict, (str, item)) for item in written_types(get_args(kind)[1])]
    return list(dict.fromkeys(found))


def checked(name: str, value: Any, annotation: Any) -> Any:
    """Check a number, a switch or a choice. Tables, lists and objects are left to the code that reads them."""
    kinds = [kind for kind in members(annotation) if kind is not NoneType]
    if (value is None and NoneType in members(annotation)) or not all(map(_is_simple, kinds)):
        return value
    return converted(name, value, written_types(annotation))


def check_fields(options: Any, prefix: str = "") -> None:
    """Check a frozen dataclass of options from its `__post_init__`."""
    for entry in fields(options):
        name = prefix + entry.name if prefix else flag(entry.name)
        object.__setattr__(options, entry.name, checked(name, getattr(options, entry.name), entry.type))


def converted(name: str, value: Any, kinds: list[Any]) -> Any:
    """Return `value` as the first of `kinds` that it fits, in Python's own types and not numpy's."""
    plain = _builtin(value)
    for kind in kinds:
        try:
            result = msgspec.convert(plain, kind)
        except msgspec.ValidationError:
            continue
        if _is_finite(result):
            return result
    if len(kinds) == 1 and bare(kinds[0]) is Literal:
        raise InputError(f"{name} {plain} is not known. Choose {described(kinds[0])}.")
    raise InputError(f"{name} is {plain!r}. Give {', or '.join(map(described, kinds))}.")


def described(kind: Any) -> str:
    parts = get_args(kind)
    if get_origin(kind) is Annotated:
        bounds = [f"{words} {at:g}" for key, words in _BOUNDS.items() if (at := getattr(parts[1], key)) is not None]
        return f"{described(parts[0])} {' and '.join(bounds)}".replace("and of", "and")
    if bare(kind) is Literal:
        return f"one of {', '.join(map(str, parts))}"
    if bare(kind) is tuple:
        return " followed by ".join(map(described, parts))
    if bare(kind) in (list, dict):
        return f"{'a list' if bare(kind) is list else 'names'} with {described(parts[-1])} for each"
    return _WORDS[kind]


def refuse_unknown(names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            advice = f"Did you mean {close[0]!r}?" if close else f"The settings are {', '.join(known)}."
            raise InputError(f"{name!r} is not a setting. {advice}")


def read_config(path: str | PathLike[str], annotations: Mapping[str, Any]) -> dict[str, Any]:
    """Read a TOML file of the options that `annotations` declares. A key may have dashes for underscores."""
    try:
        stored = tomllib.loads(Path(path).read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f'{path}: {error}. A settings file is TOML, with lines like: preset = "paper"') from error
    known = {name: kinds for name, kind in annotations.items() if name != "config" and (kinds := written_types(kind))}
    stored = {name.replace("-", "_"): value for name, value in stored.items()}
    try:
        refuse_unknown(stored, known)
        return {name: converted(name, value, known[name]) for name, value in stored.items()}
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _is_simple(kind: Any) -> bool:
    if bare(kind) is Mapping:
        return bare(get_args(kind)[1]) is float
    return bare(kind) in (*_WORDS, Literal, tuple)


def _builtin(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {_builtin(key): _builtin(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_builtin(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def _is_finite(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return all(map(_is_finite, value.values() if isinstance(value, dict) else value))
    return math.isfinite(value) if isinstance(value, float) else not isinstance(value, int) or abs(value) <= sys.maxsize
