"""Gene dependencies from RNAi screens."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Imported on first use, so that `--help` and reading a run do not wait for torch.
_HOMES = {
    "Blocks": "models.demeter.inference.blocks",
    "Contrasts": "results.contrasts",
    "Demeter2": "models.demeter.module",
    "InputError": "errors",
    "Interrupted": "errors",
    "PlateHits": "results.plate_hits",
    "Program": "models.demeter.model",
    "Run": "workflows.load",
    "Screens": "assays.screens.batches",
    "Settings": "models.demeter.presets",
    "biomarkers": "workflows.biomarkers",
    "codependency": "workflows.codependency",
    "contrast": "workflows.contrast",
    "count": "workflows.count",
    "demo": "workflows.demo",
    "download": "workflows.download",
    "evaluate": "workflows.evaluate",
    "export": "workflows.export",
    "figures": "workflows.report",
    "fit": "workflows.fit.command",
    "lfc": "workflows.lfc",
    "load": "workflows.load",
    "load_contrast": "workflows.judged",
    "load_plates": "workflows.judged",
    "map_hairpins": "workflows.map",
    "pack": "workflows.pack",
    "plates": "workflows.plates",
    "read_screens": "assays.screens.reading",
    "report": "workflows.report",
    "simulate": "workflows.simulate",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
