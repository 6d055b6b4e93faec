"""Write docs/api.md from the signatures and docstrings of the public names: `python -m scripts.write_api`."""

import inspect
import re
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from types import ModuleType, NoneType
from typing import Annotated, Any, Literal, get_args, get_origin

import docstring_parser

import torchdemeter as td
from torchdemeter.analysis.verdicts.findings import Finding, Verdict
from torchdemeter.cli.main import COMMANDS
from torchdemeter.io.options import bare, described, members

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
HOOKS = ("output", "write", "written")  # what the commands call on their results; users call `save`
HEAD = """<!-- Written by `python -m scripts.write_api`. Edit the docstrings, and not this page. -->
# API reference

After `import torchdemeter as td`, each name here is `td.NAME`, apart from the [returned objects](#returned-objects).

A command and its function have the same options: `min_lines=30` is `--min-lines 30`, and a switch is `--name` or
`--no-name`. A function returns its result, and writes files only if it has `out`. Bad input raises `td.InputError`,
for which a command exits with 2. numpy's scalars count as numbers, and `None` stands for an option's default.

Every command takes `--config FILE`, a TOML file of any of its options, by the names on this page. Options on the
command line win. Paths in the file start from the working folder.

```toml
table = "counts.csv"
case = ["drug_1", "drug_2"]
control = ["dmso_1", "dmso_2"]
min_count = 10
out = "hits"
```
"""


def page() -> str:
    public = {name: getattr(td, name) for name in sorted(td.__all__, key=str.lower)}
    commands = {function: command for command, (function, _) in COMMANDS.items()}
    functions = [item for item in public.values() if inspect.isfunction(item)]
    classes = [item for item in public.values() if inspect.isclass(item)]
    parts = [HEAD, "## Commands\n"]
    for name, command in commands.items():
        parts += _function(public[name], f"On the command line, `torchdemeter {command}`.\n")
    parts.append("## Other functions\n")
    for name, item in public.items():
        if isinstance(item, ModuleType):
            parts += [f"### {name}\n", _text(item), *_bullets(_own_functions(item))]
        elif item in functions and name not in commands:
            parts += _function(item)
    parts += ["## Classes\n", *(part for item in classes for part in _class(item, classes))]
    returned = _returned(functions, classes)
    parts += ["## Returned objects\n", *(part for item in returned for part in _class(item, [*classes, *returned]))]
    return "\n".join(filter(None, parts))


def _function(function: Any, note: str = "") -> list[str]:
    about = _parsed(function)
    signature, meanings = inspect.signature(function), {entry.arg_name: entry.description for entry in about.params}
    parts = [f"### {function.__name__}\n", f"{(about.description or '').strip()}\n", note]
    if not meanings:
        return [*parts, f"`{_call(function.__name__, function)}`\n"]
    leading = [name for name, entry in signature.parameters.items() if entry.kind is entry.POSITIONAL_OR_KEYWORD]
    leading += ["*, ..."] * (len(leading) < len(signature.parameters))
    parts.append(f"`{function.__name__}({', '.join(leading)}) -> {_type(signature.return_annotation)}`\n")
    rows = [
        (f"`{name}`", _type(entry.annotation, True), _default(entry.default), meanings.get(name) or "")
        for name in dict.fromkeys([*meanings, *signature.parameters])
        if (entry := signature.parameters.get(name))
    ]
    lines = ("| " + " | ".join(_line(cell).replace("|", "\\|") for cell in row) + " |\n" for row in rows)
    parts.append("| Parameter | Type | Default | Meaning |\n|---|---|---|---|\n" + "".join(lines))
    return [*parts, f"Returns: {_line(about.returns.description or '')}\n" if about.returns else ""]


def _class(kind: type, listed: list[type]) -> list[str]:
    """What a listed base has is left to that base's section."""
    bases = [base for base in kind.__mro__[1:] if base in listed]
    parts = [f"### {kind.__name__}\n", _text(kind)]
    if bases:
        parts.append(f"It has all that [`{bases[0].__name__}`](#{bases[0].__name__.lower()}) has.\n")
    elif is_dataclass(kind):
        names = (f"`{entry.name}`" for entry in fields(kind) if not entry.name.startswith("_"))
        parts.append(f"Fields: {', '.join(names)}.\n")
    elif "__init__" in vars(kind) and kind.__name__ in td.__all__ and not issubclass(kind, BaseException):
        parts.append(f"`{_call(kind.__name__, kind.__init__)}`\n")
    inherited = bases[0].__mro__ if bases else ()
    return [*parts, *_bullets({name: item for name, (item, owner) in _members(kind).items() if owner not in inherited})]


def _members(kind: type) -> dict[str, tuple[Any, type]]:
    """The documented methods and properties, each with the class that defines it."""
    found = {}
    for owner in reversed([base for base in kind.__mro__ if _is_ours(base)]):
        for name, item in vars(owner).items():
            inner = _function_of(item)
            if not name.startswith("_") and name not in HOOKS and inspect.isfunction(inner) and inner.__doc__:
                found[name] = item, owner
    return dict(sorted(found.items()))


def _bullets(items: dict[str, Any]) -> Iterator[str]:
    lines = []
    for name, item in items.items():
        inner = _function_of(item)
        label = name if isinstance(item, property | cached_property) else _call(name, inner)
        about = _parsed(inner)
        lines.append(f"- `{label}`: {_line(about.description or '')}".removesuffix(": ") + "\n")
        lines += [f"  - `{entry.arg_name}`: {_line(entry.description or '')}\n" for entry in about.params]
        lines += [f"  - Returns: {_line(about.returns.description or '')}\n"] if about.returns else []
    yield "".join(lines)


def _own_functions(module: ModuleType) -> dict[str, Any]:
    found = inspect.getmembers(module, inspect.isfunction)
    return {name: item for name, item in found if item.__globals__ is vars(module) and not name.startswith("_")}


def _returned(functions: list[Any], listed: list[type]) -> list[type]:
    """The classes that the functions return and that are not public names, and those of their verdicts."""
    kinds = {kind for item in functions for kind in members(inspect.signature(item).return_annotation)}
    ours = {kind for kind in kinds if inspect.isclass(kind) and _is_ours(kind)}
    return sorted((ours | {Finding, Verdict}) - set(listed), key=lambda kind: kind.__name__)


def _parsed(function: Any) -> docstring_parser.Docstring:
    return docstring_parser.parse(inspect.getdoc(function) or "", docstring_parser.DocstringStyle.GOOGLE)


def _function_of(item: Any) -> Any:
    return next((getattr(item, name) for name in ("fget", "func", "__func__") if hasattr(item, name)), item)


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith("torchdemeter.")


def _call(name: str, function: Any) -> str:
    signature = inspect.signature(function)
    kept = [entry for entry in signature.parameters.values() if entry.name not in ("self", "cls")]
    plain = inspect.Signature([entry.replace(annotation=entry.empty) for entry in kept])
    return name + re.sub(r" at 0x\w+", "", str(plain))


def _type(annotation: Any, without_none: bool = False) -> str:
    kinds = [kind for kind in members(annotation) if not (without_none and kind is NoneType)]
    return " or ".join(dict.fromkeys(map(_one_type, kinds))).replace("str or path", "path")


def _one_type(kind: Any) -> str:
    if isinstance(kind, str):
        return kind.removesuffix(" | None").replace(" | ", " or ")
    if get_origin(kind) is Annotated:
        return described(kind).removeprefix("a ")
    if bare(kind) is Literal:
        return ", ".join(f"`{choice!r}`" for choice in get_args(kind))
    if bare(kind) is PathLike:
        return "path"
    name = getattr(bare(kind), "__name__", "...")
    if name in ("Iterable", "Sequence", "list"):
        return "list"
    return {"Mapping": "dict", "NoneType": "None"}.get(name, name)


def _default(value: Any) -> str:
    return "required" if value is inspect.Parameter.empty else "" if value in (None, ()) else f"`{value!r}`"


def _text(item: Any) -> str:
    """A dataclass with no docstring has its signature for one."""
    text = inspect.cleandoc(item.__doc__ or "")
    return f"{text}\n" if text and not text.startswith(f"{item.__name__}(") else ""


def _line(text: str) -> str:
    return " ".join(text.split())


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
