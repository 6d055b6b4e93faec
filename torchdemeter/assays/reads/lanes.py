"""The FASTQ files that a sample sheet names, and the samples in each."""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from torchdemeter.assays.reads.barcodes import NO_SAMPLE
from torchdemeter.assays.reads.fastq import MAX_BYTES, first_indexes
from torchdemeter.assays.sample_groups import Sample
from torchdemeter.assays.samples import SampleSheet
from torchdemeter.errors import InputError
from torchdemeter.io.problems import Problems
from torchdemeter.io.streams import check_file
from torchdemeter.library.seeds import reverse_complement

_MATE = re.compile(r"(?<=[._-])R[12](?=(_\d+)?\.f)")
_BARCODE = re.compile("[ACGT]{3,32}")
_INDEXED = 0.99  # of the titles, in a file that the sequencer has split off
IF_SPLIT = "If the file holds only this sample's reads, leave its barcode blank."


@dataclass(frozen=True, eq=False)
class Lane:
    path: Path
    place: str  # its first row of the sheet
    samples: tuple[str, ...]
    barcodes: dict[str, int]  # the position of each one's sample in `samples`; NO_SAMPLE if that is excluded


@dataclass(frozen=True)
class _Use:
    sample: str
    path: Path
    place: str
    barcodes: tuple[str, ...]


def find_lanes(sheet: SampleSheet, problems: Problems) -> list[Lane]:
    """The files that can be counted. The others are added to `problems`."""
    uses: dict[Path, list[_Use]] = {}
    mates: dict[tuple[str, Path, str], Path] = {}
    for sample in sheet.samples:
        if not sample.fastq:
            problems.append(f"{sample.place}: {sample.name!r} has no file in the column 'fastq'. Give one.")
        for use in _uses(sample, sheet.folder):
            with problems.gathering(use.place):
                check_file(use.path, MAX_BYTES)
                earlier = uses.get(use.path.resolve(), [])
                if earlier and not (use.barcodes and earlier[0].barcodes):
                    raise InputError(
                        f"{use.path} is already given in {earlier[0].place}. Give each file once, "
                        "or each of its samples a 'barcode'."
                    )
                mate = mates.setdefault((sample.name, use.path.parent, _MATE.sub("R", use.path.name)), use.path)
                if mate != use.path:
                    raise InputError(
                        f"{use.path} is the mate of {mate}, and each pair would count twice. "
                        "Give only the read that holds the hairpin."
                    )
                uses.setdefault(use.path.resolve(), []).append(use)
    excluded: dict[Path, list[str]] = {}
    for use in (use for sample in sheet.excluded for use in _uses(sample, sheet.folder)):
        excluded.setdefault(use.path.resolve(), []).extend(filter(_BARCODE.fullmatch, use.barcodes))
    lanes = []
    for path, own in uses.items():
        with problems.gathering():
            lanes.append(_lane(own, excluded.get(path, [])))
    return lanes


def _uses(sample: Sample, folder: Path) -> Iterator[_Use]:
    """A row's barcodes go with its own files. Those of a row with no file go with all the sample's."""
    with_files = {place for _, place in sample.fastq}
    for written, place in sample.fastq:
        own = [bases for bases, row in sample.barcodes if row == place or row not in with_files]
        barcodes = tuple(dict.fromkeys(own or [bases for bases, _ in sample.barcodes]))
        yield from (_Use(sample.name, path, place, barcodes) for path in _expand(written, folder))


def _lane(uses: list[_Use], excluded: list[str]) -> Lane:
    first, problems = uses[0], Problems()
    position = {name: i for i, name in enumerate(dict.fromkeys(use.sample for use in uses))}
    listed = sorted(((bases, use) for use in uses for bases in use.barcodes), key=lambda pair: pair[0])
    others = set(excluded if listed else ()) - {bases for bases, _ in listed}
    alone = len(uses) == 1 and not others
    if alone and listed and _split_by_index(first):
        listed = []
    problems += [
        f"{use.place}: the barcode {bases[:40]!r} is not 3 to 32 bases of A, C, G and T. Correct it."
        + f" {IF_SPLIT}" * alone
        for bases, use in listed
        if not _BARCODE.fullmatch(bases)
    ]
    problems += [
        f"{use.place}: the barcode {bases!r} cannot be told from {earlier!r} of {other.place}, in the same file. "
        "Correct one of them."
        for (earlier, other), (bases, use) in pairwise(listed)
        if bases.startswith(earlier)
    ]
    problems.refuse()
    barcodes = {bases: position[use.sample] for bases, use in listed} | dict.fromkeys(sorted(others), NO_SAMPLE)
    return Lane(first.path, first.place, tuple(position), barcodes)


def _split_by_index(use: _Use) -> bool:
    """Whether the reads' titles show that the sequencer has already split the file off by these barcodes."""
    indexes = Counter(first_indexes(use.path))
    own = sum(seen for index, seen in indexes.items() if any(_is_index(bases, index) for bases in use.barcodes))
    return own > _INDEXED * indexes.total()


def _is_index(barcode: str, index: str) -> bool:
    """Each of a dual index may be read on either strand, and with one base wrong."""
    written, read = re.split("[+-]", barcode), re.split("[+-]", index)
    return len(written) <= len(read) and all(
        len(bases) == len(seen) > 0
        and any(sum(map(str.__ne__, strand, seen)) <= 1 for strand in (bases, reverse_complement(bases)))
        for bases, seen in zip(written, read, strict=False)
    )


def _expand(written: str, folder: Path) -> list[Path]:
    path = Path(os.path.expanduser(written.replace("\\", "/")))  # noqa: PTH111, since Path.expanduser can raise
    if (folder / path).exists():
        return [folder / path]
    return [folder / name for name in sorted(glob.glob(str(path), root_dir=folder))] or [folder / path]  # noqa: PTH207
