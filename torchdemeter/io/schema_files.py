"""The files of `data_schemas/`, generated from the formats that a package defines."""

import json
import pkgutil
from dataclasses import asdict
from importlib import import_module
from types import ModuleType

from torchdemeter.io.schemas import Hdf5Format, TableFormat


def find_formats(package: ModuleType) -> set[Hdf5Format | TableFormat]:
    """Every format that is a module-level constant anywhere in `package`."""
    names = (module.name for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."))
    modules = (import_module(name) for name in names if not name.endswith(".__main__"))
    values = [value for module in modules for value in vars(module).values()]
    return {value for value in values if isinstance(value, Hdf5Format | TableFormat)}


def schema_files(package: ModuleType) -> dict[str, str]:
    """The name and text of a JSON file for each format in `package`."""
    files: dict[str, str] = {}
    for layout in find_formats(package):
        name = f"{layout.name.replace(' ', '-')}.json"
        if name in files:
            raise ValueError(f"two formats are named {layout.name!r}")
        container = "hdf5" if isinstance(layout, Hdf5Format) else "table"
        files[name] = json.dumps({"container": container, **asdict(layout)}, indent=2) + "\n"
    return files
