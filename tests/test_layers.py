"""Imports run one way, also inside functions, and each layer keeps to its own work."""

import ast
import inspect
import pkgutil
import re
from collections import Counter
from pathlib import Path

import pytest

import torchdemeter as td

PACKAGE = Path(td.__file__).parent
# From the top down. Each imports only from those after it.
LAYERS = (
    "__main__", "cli", "workflows", "reporting", "analysis", "models", "results", "assays", "library", "stats", "io",
    "errors",
)  # fmt: skip

SOURCES = {
    path.relative_to(PACKAGE).with_suffix("").parts: path.read_text("utf-8")
    for path in PACKAGE.rglob("*.py")
    if path != PACKAGE / "__init__.py"
}
# What a layer must not name. A pandas Index, which only looks up labels, is fine in a model.
FOREIGN = {
    "models": r"\bpd\.(?!Index\b)|from pandas|\bh5py\b|\bio(\.| import )(hdf5|tables|outputs)|results\.(reader|store)",
    "workflows": r"scipy(?! import sparse\n)|\.((nan)?(std|var|quantile)|cov|average|square|sqrt|exp|log2?)\(|linalg",
}


def imported(source):
    """The names that `source` imports from the package, as parts after `torchdemeter`."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            continue
        yield from (tuple(name.split(".")[1:]) for name in names if name.split(".")[0] == "torchdemeter")


def allowed(module, name):
    if name == ("__version__",):
        return True
    if not name or name[0] not in LAYERS:  # the public functions, which lead to every layer
        return module[0] == "cli"
    if module[0] == name[0] == "models":
        return name[1] in (module[1], "genes")
    return LAYERS.index(name[0]) >= LAYERS.index(module[0])


def test_every_folder_has_a_layer():
    assert {module.name for module in pkgutil.iter_modules(td.__path__)} == set(LAYERS)


def test_imports_run_downwards_and_not_between_models():
    pairs = [(module, name) for module, source in SOURCES.items() for name in imported(source)]
    assert pairs
    assert [pair for pair in pairs if not allowed(*pair)] == []


@pytest.mark.parametrize(
    ("module", "source"),
    [
        (("io", "tables"), "from torchdemeter.stats.fdr import bayesian_fdr"),
        (("results", "reader"), "def late():\n    from torchdemeter import models"),
        (("models", "shrinkht", "terms"), "import torchdemeter.models.demeter.module"),
        (("analysis", "scores"), "import torchdemeter as td"),
    ],
)
def test_an_import_the_wrong_way_is_caught(module, source):
    assert [allowed(module, name) for name in imported(source)] == [False]


@pytest.mark.parametrize("layer", FOREIGN)
def test_models_hold_no_tables_or_files_and_workflows_no_statistics(layer):
    own = {"/".join(module): source for module, source in SOURCES.items() if module[0] == layer}
    assert own
    assert {name: found[0] for name, source in own.items() if (found := re.search(FOREIGN[layer], source))} == {}


def test_no_two_classes_have_one_name():
    names = Counter(name for source in SOURCES.values() for name in re.findall(r"^class ([A-Z]\w*)", source, re.M))
    assert [name for name, count in names.items() if count > 1] == []


def test_no_submodule_hides_a_public_name():
    assert not {module.name for module in pkgutil.iter_modules(td.__path__)} & set(td.__all__)
    assert [name for name in td.__all__ if inspect.ismodule(getattr(td, name))] == ["figures"]
