"""The results of `lfc`, `contrast` and `plates` as users get them: with their verdicts."""

from functools import cached_property
from os import PathLike

from torchdemeter.analysis.verdicts.contrasts import judge_contrasts
from torchdemeter.analysis.verdicts.findings import Verdict
from torchdemeter.analysis.verdicts.plates import judge_plates
from torchdemeter.analysis.verdicts.samples import judge_samples
from torchdemeter.results.contrasts import Contrasts
from torchdemeter.results.plate_hits import PlateHits
from torchdemeter.results.processed import Processed


class JudgedFoldChanges(Processed):
    """What `lfc` returns."""

    @cached_property
    def verdict(self) -> Verdict:
        """Whether the samples are deep enough, agree with their replicates, and are labelled rightly."""
        return Verdict(judge_samples({"sample_quality": {"samples": self.samples, "swaps": self.swaps}}))


class JudgedContrasts(Contrasts):
    """What `contrast` and `load_contrast` return."""

    @cached_property
    def verdict(self) -> Verdict:
        """Whether the experiment worked: the report's findings, as data."""
        return judge_contrasts(self)


class JudgedPlateHits(PlateHits):
    """What `plates` and `load_plates` return."""

    @cached_property
    def verdict(self) -> Verdict:
        """Whether the screen worked: the report's findings, as data."""
        return judge_plates(self)


def load_contrast(path: str | PathLike[str]) -> JudgedContrasts:
    """Read what `contrast` saved, from its folder or its HDF5 file."""
    return JudgedContrasts.load(path)


def load_plates(path: str | PathLike[str]) -> JudgedPlateHits:
    """Read what `plates` saved, from its folder or its HDF5 file."""
    return JudgedPlateHits.load(path)
