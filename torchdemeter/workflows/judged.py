"""The results of `contrast` and `plates` as users get them: with their verdicts."""

from functools import cached_property
from os import PathLike

from torchdemeter.analysis.verdicts.contrasts import judge_contrasts
from torchdemeter.analysis.verdicts.findings import Verdict
from torchdemeter.analysis.verdicts.plates import judge_plates
from torchdemeter.results import contrasts, plate_hits


class JudgedContrasts(contrasts.Contrasts):
    """What `contrast` and `load_contrast` return."""

    @cached_property
    def verdict(self) -> Verdict:
        """Whether the experiment worked: the report's findings, as data."""
        return judge_contrasts(self)


class JudgedPlateHits(plate_hits.PlateHits):
    """What `plates` and `load_plates` return."""

    @cached_property
    def verdict(self) -> Verdict:
        """Whether the screen worked: the report's findings, as data."""
        return judge_plates(self)


def load_contrast(path: str | PathLike[str]) -> JudgedContrasts:
    """Read what `contrast` saved, from its folder or its HDF5 file."""
    return JudgedContrasts(**vars(contrasts.load_contrast(path)))


def load_plates(path: str | PathLike[str]) -> JudgedPlateHits:
    """Read what `plates` saved, from its folder or its HDF5 file."""
    return JudgedPlateHits(**vars(plate_hits.load_plates(path)))
