"""What a user can choose about a fit. Nothing here imports torch."""

from dataclasses import dataclass, field, fields
from typing import Literal

from torchdemeter.errors import InputError
from torchdemeter.io.options import Count, Positive, Whole, check_fields


@dataclass(frozen=True, kw_only=True)
class Precisions:
    """The fixed Gaussian priors of the paper, as precisions in fold-change units."""

    gene_mean: Positive = 1.0
    gene_deviation: Positive = 1.0
    seed_mean: Positive = 1.0
    seed_deviation: Positive = 2.0
    hairpin_offset: Positive = 10.0
    off_target: Positive = 10.0
    screen_offset: Positive = 0.001

    def __post_init__(self) -> None:
        check_fields(self, "precisions.")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Everything that decides a fit's results, besides its inputs."""

    preset: Literal["default", "paper"] = "default"
    threshold: float = -0.5
    seed: Whole = 0
    batch_size: Count | None = None  # cell lines in a step; half of them, and at least 32, if not given
    max_epochs: Count = 100
    tolerance: Positive | None = None  # stop when an epoch moves the effects by less than this share of their size
    # The rest belong to the paper preset.
    precisions: Precisions = field(default_factory=Precisions)
    rounds: Whole = 20
    fit_efficacies: bool = True
    signal_from_likelihood: bool = False
    first_stage_noise: bool = False

    def __post_init__(self) -> None:
        check_fields(self)
        names = [entry.name for entry in fields(self)]
        for name in names[names.index("precisions") :]:
            value, usual = getattr(self, name), getattr(Settings, name, Precisions())
            if type(value) is not type(usual):
                raise InputError(f"{name}: {value!r} is not a value like {usual!r}.")
            if self.preset != "paper" and value != usual:
                raise InputError(f'{name} applies only to the preset "paper". Choose that preset, or leave it out.')
