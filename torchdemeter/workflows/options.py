"""Options that several commands take, read in one way."""

from collections.abc import Sequence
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
