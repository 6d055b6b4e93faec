"""What a user can choose about a fit. Nothing here imports torch."""

import math
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Literal, get_args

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
    zero: Literal["controls", "library"] | None = None  # which to believe where they disagree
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


# The parts of the default that can be switched off, to measure what each is worth.
Switch = Literal[
    "gene-spreads", "seed-spreads", "efficacies", "hairpin-noise", "outlying-values", "outlying-hairpins", "sequences",
    "rare-dependencies", "signal-slopes", "lone-hairpins", "small-library-signal", "efficacy-uncertainty",
    "failed-screens",
]  # fmt: skip
Mixture = tuple[tuple[float, ...], tuple[float, ...], tuple[float, ...]]  # weights, means and SDs


@dataclass(frozen=True, kw_only=True)
class ModelPreset:
    """The likelihood and priors of a model, and how it is fitted."""

    name: Literal["default", "paper"]
    learned: bool  # whether a fit learns the priors. They then start here, in units of the typical screen's SD
    priors: Mapping[str, Mixture]  # by term. That of a variance or a spread is of its log
    starts: Mapping[str, float]
    flat: frozenset[str] = frozenset()  # terms that have no prior: theirs serve only to generate data
    constant: frozenset[str] = frozenset({"offset_variance"})  # terms that are not drawn
    outlier_limit: float | None = None  # SDs, past which the likelihood has heavy tails
    iterations: int  # of conjugate gradients at each visit to a line, from where the last visit ended
    tolerance: float
    without: frozenset[str] = frozenset()

    def has(self, switch: Switch) -> bool:
        return switch not in self.without

    def __str__(self) -> str:
        return f"{self.name} preset" + f" without {', '.join(sorted(self.without))}" * bool(self.without)


def _normal(mean: float, sd: float) -> Mixture:
    return (1.0,), (mean,), (sd,)


_EFFICACIES: Mixture = ((0.27, 0.42, 0.31), (0.15, 0.48, 0.82), (0.1, 0.16, 0.12))
DEFAULT = ModelPreset(
    name="default",
    learned=True,
    priors={
        "gene_mean": ((0.6, 0.2, 0.2), (0.0, 0.0, -1.0), (0.1, 0.3, 1.0)),
        "seed_mean": _normal(0, 0.3),
        "further_mean": _normal(0, 0.5),
        "gene_spread": _normal(math.log(0.15), 0.5),
        "seed_spread": _normal(math.log(0.4), 0.3),
        "further_spread": _normal(math.log(0.4), 0.5),
        "gene_efficacy": _EFFICACIES,
        "seed_efficacy": _EFFICACIES,
        "off_target": ((0.8, 0.2), (0.0, -0.5), (0.45, 1.0)),
        "hairpin_offset": _normal(0, 0.17),
        "hairpin_noise": _normal(0, 0.3),
        "screen_signal": _normal(1, 0.3),
        "screen_scale": _normal(1, 0.3),
        "screen_offset": _normal(0, 1),
        "noise_variance": _normal(math.log(0.3), 1),
    },
    starts={
        "gene_efficacy": 0.5,
        "seed_efficacy": 0.5,
        "gene_spread": 0.2,
        "seed_spread": 0.4,
        "further_spread": 0.4,
        "noise_variance": 0.5,
    },
    outlier_limit=3.0,
    iterations=3,
    tolerance=0.05,
)


def model_preset(name: str, *, precisions: Precisions | None = None, without: Collection[str] = ()) -> ModelPreset:
    """The paper's has its `precisions`, and the default may go `without` some parts."""
    without = frozenset([without] if isinstance(without, str) else without)
    if name not in ("default", "paper"):
        raise InputError(f'preset: {name!r} is not known. Use "default" or "paper".')
    if unknown := without - set(get_args(Switch) if name == "default" else ()):
        raise InputError(f"without: {min(unknown)!r} is not a part. The default's are {', '.join(get_args(Switch))}.")
    if name == "default":
        limit = None if "outlying-values" in without else DEFAULT.outlier_limit
        return replace(DEFAULT, without=without, outlier_limit=limit)
    sds = {term: precision**-0.5 for term, precision in asdict(precisions or Precisions()).items()}
    spreads = {f"{kind}_spread": sds.pop(f"{kind}_deviation") for kind in ("gene", "seed")}
    spreads["further_spread"], sds["further_mean"] = spreads["seed_spread"], sds["seed_mean"]
    return ModelPreset(
        name="paper",
        learned=False,
        priors={**DEFAULT.priors, **{term: _normal(0, sd) for term, sd in sds.items()}},
        starts=spreads,
        flat=frozenset({"gene_efficacy", "seed_efficacy", "screen_signal", "screen_scale", "noise_variance"}),
        constant=frozenset({*spreads, "hairpin_noise", "offset_variance"}),
        iterations=8,
        tolerance=0.003,
    )
