"""The options of a fit, from keywords and a settings file. Nothing here imports torch."""

import difflib
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from os import PathLike
from pathlib import Path
from typing import Any

from torchdemeter.errors import InputError
from torchdemeter.models.demeter.presets import Precisions, Settings, check_number


@dataclass(frozen=True, kw_only=True)
class Running:
    """How a fit runs. A fit can be resumed with other values of these."""

    device: Any = "auto"
    threads: int | None = None
    checkpoint_seconds: float = 60.0
    timeout_seconds: float = 600.0  # that a rank waits for the others

    def __post_init__(self) -> None:
        if self.threads is not None:
            check_number("threads", self.threads, int, above=0)
        check_number("timeout_seconds", self.timeout_seconds, float, above=0)
        if self.checkpoint_seconds != 0:
            check_number("checkpoint_seconds", self.checkpoint_seconds, float, above=0)


def fit_options(config: str | PathLike[str] | None, given: Mapping[str, Any]) -> tuple[Settings, Running]:
    """Combine a TOML file with keywords, which win unless they are None."""
    chosen = {name: value for name, value in given.items() if value is not None}
    if config is None:
        return _built(chosen)
    try:
        stored = tomllib.loads(Path(config).read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f'{config}: {error}. A settings file is TOML, with lines like: preset = "paper"') from error
    try:
        return _built({name.replace("-", "_"): value for name, value in stored.items()} | chosen)
    except InputError as error:
        raise InputError(f"With the settings of {config}, {error}") from error


def _built(values: dict[str, Any]) -> tuple[Settings, Running]:
    _refuse_unknown(values, _names(Settings) + _names(Running))
    if isinstance(precisions := values.get("precisions"), Mapping):
        _refuse_unknown(precisions, _names(Precisions))
        values["precisions"] = Precisions(**precisions)
    running = {name: values.pop(name) for name in _names(Running) if name in values}
    return Settings(**values), Running(**running)


def _names(options: Any) -> list[str]:
    return [entry.name for entry in fields(options)]


def _refuse_unknown(names: Iterable[str], known: list[str]) -> None:
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            advice = f"Did you mean {close[0]!r}?" if close else f"The settings are {', '.join(known)}."
            raise InputError(f"{name!r} is not a setting. {advice}")
