"""Gene dependencies from RNAi screens."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Imported on first use, so that `--help` and reading a run do not wait for torch.
_HOMES = {
    "InputError": "errors",
    "Interrupted": "errors",
    "Run": "workflows.runs",
    "Screens": "assays.screens",
    "Settings": "models.demeter.settings",
    "contrast": "workflows.contrasting",
    "demo": "workflows.demonstration",
    "export": "workflows.exporting",
    "fit": "workflows.fitting",
    "load": "workflows.runs",
    "load_contrast": "results.contrasts",
    "pack": "workflows.reading",
    "read_screens": "workflows.reading",
    "simulate": "workflows.simulating",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
