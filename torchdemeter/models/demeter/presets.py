"""What a user can choose about a fit. Nothing here imports torch."""

import math
from dataclasses import dataclass, field, fields
from typing import Literal

from torchdemeter.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Precisions:
    """The fixed Gaussian priors of the paper, as precisions in fold-change units."""

    gene_mean: float = 1.0
    gene_deviation: float = 1.0
    seed_mean: float = 1.0
    seed_deviation: float = 2.0
    hairpin_offset: float = 10.0
    off_target: float = 10.0
    screen_offset: float = 0.001

    def __post_init__(self) -> None:
        for entry in fields(self):
            check_number(f"precisions.{entry.name}", getattr(self, entry.name), float, above=0)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Everything that decides a fit's results, besides its inputs."""

    preset: Literal["default", "paper"] = "default"
    threshold: float = -0.5
    seed: int = 0
    batch_size: int | None = None  # cell lines in a step; half of them, and at least 32, if not given
    max_epochs: int = 100
    tolerance: float | None = None  # stop when an epoch moves the effects by less than this share of their size
    # The rest belong to the paper preset.
    precisions: Precisions = field(default_factory=Precisions)
    rounds: int = 20
    fit_efficacies: bool = True
    signal_from_likelihood: bool = False
    first_stage_noise: bool = False

    def __post_init__(self) -> None:
        if self.preset not in ("default", "paper"):
            raise InputError(f'preset: {self.preset!r} is not known. Use "default" or "paper".')
        check_number("threshold", self.threshold, float)
        if self.tolerance is not None:
            check_number("tolerance", self.tolerance, float, above=0)
        for name, above in (("seed", -1), ("rounds", -1), ("max_epochs", 0)):
            check_number(name, getattr(self, name), int, above=above)
        if self.batch_size is not None:
            check_number("batch_size", self.batch_size, int, above=0)
        names = [entry.name for entry in fields(self)]
        for name in names[names.index("precisions") :]:
            value, usual = getattr(self, name), getattr(Settings, name, Precisions())
            if type(value) is not type(usual):
                raise InputError(f"{name}: {value!r} is not a value like {usual!r}.")
            if self.preset != "paper" and value != usual:
                raise InputError(f'{name} applies only to the preset "paper". Choose that preset, or leave it out.')


def check_number(name: str, value: object, kind: type, above: float = -math.inf) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not isinstance(value, int | kind):
        raise InputError(f"{name}: {value!r} is not a {'whole ' if kind is int else ''}number.")
    if not above < value < 2**63:
        raise InputError(f"{name}: {value!r} is out of range. It must be finite and above {above}.")
