"""A public function's signature and docstring, read from its source.

Importing a workflow imports pandas, which takes longer than `--help` may. So only the function's `def` is evaluated.
The names in it are followed through the package's imports and assignments, and those that lead to any library but a
few light ones become empty classes.
"""

import ast
import builtins
import inspect
import sys
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import docstring_parser

_ROOT = Path(__file__).parents[2]
_LIGHT = {*sys.stdlib_module_names, "msgspec"}


def documentation(function: str) -> docstring_parser.Docstring:
    """The parsed docstring of `torchdemeter.FUNCTION`."""
    text = ast.get_docstring(_definition(function)[1])
    return docstring_parser.parse(text or "", docstring_parser.DocstringStyle.GOOGLE)


def meanings(function: str) -> dict[str, str]:
    """What `Args:` says of each parameter, in its order."""
    return {entry.arg_name: " ".join((entry.description or "").split()) for entry in documentation(function).params}


def signature(function: str) -> inspect.Signature:
    scope, node = _definition(function)
    copy = ast.parse(f"def declared({ast.unparse(node.args)}): pass")
    exec(compile(copy, function, "exec"), {}, scope)
    return inspect.signature(scope.pop("declared"), locals=scope, eval_str=True)


class _Unloaded(type):
    """Stands for a class or a module. Its attributes are those of its `scope`."""

    scope: "_Scope"

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return cls.scope[name]

    def __getitem__(cls, _: object) -> Any:
        return cls


class _Scope(dict[str, Any]):
    """The names that some statements bind, each evaluated when it is first asked for."""

    def __init__(self, statements: list[ast.stmt], outer: "_Scope | None" = None) -> None:
        self.outer = outer
        self.nodes: dict[str, ast.AST | tuple[str, str]] = {}
        for node in statements:
            match node:
                case ast.ImportFrom(module=str(module), names=names, level=level):
                    home = f"torchdemeter.{module}" if level else module
                    self.nodes |= {alias.asname or alias.name: (home, alias.name) for alias in names}
                case ast.Import(names=names):
                    self.nodes |= {alias.asname or alias.name: (alias.name, "") for alias in names}
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), value=ast.expr() as value):
                    self.nodes[name] = value
                case ast.ClassDef(name) | ast.FunctionDef(name):
                    self.nodes[name] = node

    def __missing__(self, name: str) -> Any:
        match self.nodes.get(name):
            case (module, original) if module.startswith("torchdemeter.") and original:
                self[name] = _module(module)[original]
            case (module, original) if module.partition(".")[0] in _LIGHT:
                self[name] = getattr(import_module(module), original) if original else import_module(module)
            case ast.expr() as value:
                self[name] = eval(compile(ast.Expression(value), name, "eval"), {}, self)
            case ast.ClassDef(body=body):
                self[name] = _Unloaded(name, (), {"scope": _Scope(body, self)})
            case None if self.outer is not None:
                return self.outer[name]
            case _:
                self[name] = vars(builtins).get(name) or _Unloaded(name, (), {"scope": _Scope([])})
        return self[name]


@cache
def _module(name: str) -> _Scope:
    path = _ROOT / "torchdemeter/__init__.pyi" if name == "torchdemeter" else _ROOT / f"{name.replace('.', '/')}.py"
    return _Scope(ast.parse(path.read_bytes()).body if path.exists() else [])


def _definition(function: str, module: str = "torchdemeter") -> tuple[_Scope, ast.FunctionDef]:
    node = _module(module).nodes[function]
    if isinstance(node, tuple):
        return _definition(node[1], node[0])
    assert isinstance(node, ast.FunctionDef)
    return _module(module), node
