"""The priors and switches of the model, and its presets."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias, get_args

from torchdemeter.errors import InputError

Family: TypeAlias = Literal["spike", "log-concave", "gaussian"]
MAX_NOISE_SHAPE = 1000.0


@dataclass(frozen=True)
class PlateSettings:
    prior: Family = "spike"
    direction: Literal["positive", "negative"] = "positive"
    threshold: float = 0.0  # a hit lies further than this from the baseline
    effect_prior: tuple[float, float] | None = None  # mean and SD, if fixed
    noise_prior: tuple[float, float] | None = None  # shape and rate of the precision's gamma, if fixed
    nuisance_sd: Mapping[str, float] = field(default_factory=dict)  # of the factors whose prior is fixed
    centre_samples: bool = True  # take out what a sample adds to all reagents, apart from the treatment's effect
    uncertain_baseline: bool = True  # carry the error of the control wells' mean into the results

    def __post_init__(self) -> None:
        for name, choices in ("prior", get_args(Family)), ("direction", ("positive", "negative")):
            if getattr(self, name) not in choices:
                raise InputError(f"There is no {name} {getattr(self, name)!r}. Choose one of {', '.join(choices)}.")
        if not 0 <= self.threshold < math.inf:
            raise InputError(f"--threshold is {self.threshold}. Give a distance from the baseline, 0 or more.")
        if self.effect_prior is not None:
            if self.prior != "gaussian":
                raise InputError(f"--effect-prior fixes a Gaussian prior. Leave out --prior {self.prior}.")
            if not _is_pair(self.effect_prior) or self.effect_prior[1] <= 0:
                raise InputError(f"--effect-prior is {self.effect_prior}. Give a mean, and an SD above 0.")
        noise = self.noise_prior
        if noise is not None and not (_is_pair(noise) and 0.1 <= noise[0] <= MAX_NOISE_SHAPE and noise[1] > 0):
            raise InputError(
                f"--noise-prior is {noise}. Give a shape from 0.1 to {MAX_NOISE_SHAPE:g}, and a rate above 0."
            )
        for name, sd in self.nuisance_sd.items():
            if not 0 <= sd < math.inf:
                raise InputError(f"--nuisance-sd is {sd} for {name}. Give an SD, 0 or more.")

    @property
    def sign(self) -> int:
        return 1 if self.direction == "positive" else -1


PRESETS = {
    "default": PlateSettings(),
    "paper": PlateSettings("log-concave", centre_samples=False, uncertain_baseline=False),
}


def _is_pair(values: tuple[float, float]) -> bool:
    return len(values) == 2 and all(map(math.isfinite, values))
