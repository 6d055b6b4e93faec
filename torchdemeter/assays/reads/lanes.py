"""The FASTQ files that a sample sheet names."""

import glob
import os
import re
from dataclasses import dataclass
from pathlib import Path

from torchdemeter.assays.reads.fastq import MAX_BYTES
from torchdemeter.assays.samples import SampleSheet
from torchdemeter.errors import InputError
from torchdemeter.io.problems import Problems
from torchdemeter.io.streams import check_file

_MATE = re.compile(r"(?<=[._-])R[12](?=(_\d+)?\.f)")


@dataclass(frozen=True)
class Lane:
    sample: str
    path: Path
    place: str  # its row of the sheet


def find_lanes(sheet: SampleSheet, problems: Problems) -> list[Lane]:
    """The files that can be counted. The others are added to `problems`."""
    lanes: dict[Path, Lane] = {}
    mates: dict[tuple[str, Path, str], Lane] = {}
    for sample in sheet.samples:
        if not sample.fastq:
            problems.append(f"{sample.place}: {sample.name!r} has no file in the column 'fastq'. Give one.")
        for written, place in sample.fastq:
            for path in _expand(written, sheet.folder):
                lane = Lane(sample.name, path, place)
                with problems.gathering(place):
                    check_file(path, MAX_BYTES)
                    if (first := lanes.setdefault(path.resolve(), lane)) is not lane:
                        raise InputError(f"{path} is already given in {first.place}. Give each file once.")
                    if (first := mates.setdefault((sample.name, path.parent, _MATE.sub("R", path.name)), lane)) != lane:
                        raise InputError(
                            f"{path} is the mate of {first.path}, and each pair would count twice. "
                            "Give only the read that holds the hairpin."
                        )
    return list(lanes.values())


def _expand(written: str, folder: Path) -> list[Path]:
    path = Path(os.path.expanduser(written.replace("\\", "/")))  # noqa: PTH111, since Path.expanduser can raise
    if (folder / path).exists():
        return [folder / path]
    return [folder / name for name in sorted(glob.glob(str(path), root_dir=folder))] or [folder / path]  # noqa: PTH207
