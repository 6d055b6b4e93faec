"""Options that several commands take, read in one way."""

from collections.abc import Iterable, Sequence
from typing import Literal, TypeAlias, get_args

from torchdemeter.errors import InputError

Preset: TypeAlias = Literal["default", "paper"]


def check_choice(option: str, chosen: str | None, known: Sequence[str]) -> None:
    """None leaves the choice to the command."""
    if chosen is not None and chosen not in known:
        raise InputError(f"{option} {chosen} is not known. Choose one of {', '.join(known)}.")


def chosen_preset(preset: Preset | None) -> Preset:
    check_choice("--preset", preset, get_args(Preset))
    return preset or "default"


def listed(names: object) -> list[str]:
    """A list, or a text that joins one by commas."""
    parts = names if isinstance(names, Iterable) and not isinstance(names, str) else str(names or "").split(",")
    return [name for part in parts if (name := str(part).strip())]


def one_or_many(names: str | Iterable[str]) -> list[str]:
    """A list, or one name, which may hold a comma."""
    return [names] if isinstance(names, str) else [str(name) for name in names]
