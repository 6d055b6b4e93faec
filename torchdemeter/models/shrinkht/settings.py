"""The priors and switches of the model, and its presets."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

from torchdemeter.errors import InputError
from torchdemeter.io.records import some
from torchdemeter.library.controls import ZeroChoice

Family: TypeAlias = Literal["spike", "log-concave", "gaussian"]
Direction: TypeAlias = Literal["positive", "negative"]
Baseline: TypeAlias = Literal["positive", "negative", "mode", "mean", "zero"]
MAX_NOISE_SHAPE = 1000.0


@dataclass(frozen=True)
class PlateSettings:
    prior: Family = "spike"
    direction: Direction = "positive"
    threshold: float = 0.0  # a hit lies further than this from the baseline
    effect_prior: tuple[float, float] | None = None  # mean and SD, if fixed
    noise_prior: tuple[float, float] | None = None  # shape and rate of the precision's gamma, if fixed
    nuisance_sd: Mapping[str, float] = field(default_factory=dict)  # of the factors whose prior is fixed
    baseline: Baseline | None = None
    zero: ZeroChoice | None = None  # where inert reagents lie, if the user says
    weighs_zeros: bool = True  # compare the library with the negative controls
    noise_follows_level: bool = True
    drops_failed_wells: bool = True
    centre_samples: bool = True  # take out what a sample adds to all reagents, apart from the treatment's effect
    uncertain_baseline: bool = True  # carry the error of the control wells' mean into the results

    def __post_init__(self) -> None:
        if self.effect_prior is not None:
            if self.prior != "gaussian":
                raise InputError(f"--effect-prior fixes a Gaussian prior. Leave out --prior {self.prior}.")
            if self.effect_prior[1] <= 0:
                raise InputError(f"--effect-prior is {self.effect_prior}. Give a mean, and an SD above 0.")
        noise = self.noise_prior
        if noise is not None and not (0.1 <= noise[0] <= MAX_NOISE_SHAPE and noise[1] > 0):
            raise InputError(
                f"--noise-prior is {noise}. Give a shape from 0.1 to {MAX_NOISE_SHAPE:g}, and a rate above 0."
            )
        for name, sd in self.nuisance_sd.items():
            if sd < 0:
                raise InputError(f"--nuisance-sd is {sd} for {name}. Give an SD, 0 or more.")

    def for_factors(self, factors: Collection[str]) -> "PlateSettings":
        """With `nuisance_sd` by the design's factors. The name "" stands for every factor."""
        if unknown := self.nuisance_sd.keys() - {*factors, ""}:
            raise InputError(
                f"--nuisance-sd names {some(unknown)}, and the nuisance factors are {some(factors) or 'none'}. "
                "A factor needs two levels, one of them with two samples."
            )
        sds = {name: self.nuisance_sd.get(name, self.nuisance_sd.get("")) for name in factors}
        return replace(self, nuisance_sd={name: sd for name, sd in sds.items() if sd is not None})

    @property
    def sign(self) -> int:
        return 1 if self.direction == "positive" else -1


PRESETS = {
    "default": PlateSettings(),
    "paper": PlateSettings(
        "log-concave",
        weighs_zeros=False,
        noise_follows_level=False,
        drops_failed_wells=False,
        centre_samples=False,
        uncertain_baseline=False,
    ),
}
