"""The keywords of a fit, gathered by what they decide. Nothing here imports torch."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from torchdemeter.io.options import refuse_unknown
from torchdemeter.models.demeter.presets import Precisions, Settings


@dataclass(frozen=True, kw_only=True)
class Running:
    """How a fit runs. A fit can be resumed with other values of these."""

    device: Any
    threads: int | None
    checkpoint_seconds: float
    timeout_seconds: float


def fit_options(keywords: Mapping[str, Any]) -> tuple[Settings, Running]:
    """Each field takes the value of `fit`'s keyword of the same name."""
    chosen = {name: keywords[name] for name in _names(Settings) if keywords.get(name) is not None}
    if isinstance(precisions := chosen.get("precisions"), Mapping):
        refuse_unknown(precisions, _names(Precisions))
        chosen["precisions"] = Precisions(**precisions)
    running = Running(**{name: keywords[name] for name in _names(Running)})
    return replace(keywords["settings"] or Settings(), **chosen), running


def _names(options: Any) -> list[str]:
    return [entry.name for entry in fields(options)]
