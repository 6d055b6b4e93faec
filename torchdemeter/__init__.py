"""Gene dependencies from RNAi screens."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Imported on first use, so that `--help` and reading a run do not wait for torch.
_HOMES = {
    "Blocks": "models.demeter.blocks",
    "Contrasts": "results.contrasts",
    "Demeter2": "models.demeter.module",
    "InputError": "errors",
    "Interrupted": "errors",
    "PlateHits": "results.plate_hits",
    "Program": "models.demeter.program",
    "Run": "workflows.runs",
    "Screens": "assays.screens",
    "Settings": "models.demeter.settings",
    "biomarkers": "workflows.associating",
    "codependency": "workflows.correlating",
    "contrast": "workflows.contrasting",
    "count": "workflows.counting",
    "demo": "workflows.demonstration",
    "download": "workflows.downloading",
    "evaluate": "workflows.evaluating",
    "export": "workflows.exporting",
    "figures": "workflows.reports",
    "fit": "workflows.fitting",
    "lfc": "workflows.processing",
    "load": "workflows.runs",
    "load_contrast": "results.contrasts",
    "load_plates": "results.plate_hits",
    "map_hairpins": "workflows.mapping",
    "pack": "workflows.reading",
    "plates": "workflows.arrayed",
    "read_screens": "workflows.reading",
    "report": "workflows.reports",
    "simulate": "workflows.simulating",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
