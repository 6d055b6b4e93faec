"""Regenerate `data_schemas/` from the formats that the code validates with: `python -m scripts.write_schemas`."""

import json
import pkgutil
from dataclasses import asdict
from importlib import import_module
from pathlib import Path

import torchdemeter
from torchdemeter.io.schemas import Hdf5Format, TableFormat

FOLDER = Path(__file__).resolve().parents[1] / "data_schemas"


def schema_files() -> dict[str, str]:
    """The name and text of a JSON file for each format that is a module-level constant of the package."""
    names = (module.name for module in pkgutil.walk_packages(torchdemeter.__path__, "torchdemeter."))
    modules = (import_module(name) for name in names if not name.endswith(".__main__"))
    values = [value for module in modules for value in vars(module).values()]
    files: dict[str, str] = {}
    for layout in {value for value in values if isinstance(value, Hdf5Format | TableFormat)}:
        name = f"{layout.name.replace(' ', '-')}.json"
        if name in files:
            raise ValueError(f"two formats are named {layout.name!r}")
        container = "hdf5" if isinstance(layout, Hdf5Format) else "table"
        files[name] = json.dumps({"container": container, **asdict(layout)}, indent=2) + "\n"
    return files


if __name__ == "__main__":
    files = schema_files()
    FOLDER.mkdir(exist_ok=True)
    for old in FOLDER.glob("*.json"):
        old.unlink()
    for name, text in files.items():
        (FOLDER / name).write_text(text)
    print(f"Wrote {len(files)} schemas to {FOLDER}")
