"""Joins batches with partly shared hairpins and cell lines into one set of screens."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from torchdemeter.assays.counts.quality import find_sample_quality
from torchdemeter.assays.screens.batches import Batch, Rows, Screens
from torchdemeter.assays.screens.depletion import hairpin_depletion
from torchdemeter.assays.screens.digests import screens_digest, values_digest
from torchdemeter.assays.screens.fold_changes import read_fold_changes
from torchdemeter.assays.screens.signs import Profile, check_files_agree, note_gains
from torchdemeter.errors import InputError
from torchdemeter.io.records import Record
from torchdemeter.io.tables import Source
from torchdemeter.library.building import build_library
from torchdemeter.library.gene_labels import FAMILY_JOINER
from torchdemeter.library.pools import members, pool_windows
from torchdemeter.library.reagents import Library
from torchdemeter.library.seed_position import misplaced_seed
from torchdemeter.library.seeds import CHOICES, DEFAULT_KIND
from torchdemeter.library.targets import Targets, read_targets

Keeper = Callable[[np.ndarray, str], Rows]  # given each batch's values and their digest in turn


@dataclass(frozen=True, eq=False)
class _LabelledBatch:
    name: str
    source: str
    lines: np.ndarray
    hairpins: np.ndarray
    values: Rows
    digest: str


def assemble_screens(
    matrices: Mapping[str, Source], targets: Source, kind: str | None, keep: Keeper = lambda values, _: values
) -> Screens:
    """Read the batches one at a time. Their values stay wherever `keep` puts them: by default, in memory."""
    record = Record()
    mapping = read_targets(targets, record)
    parts: list[_LabelledBatch] = []
    for name, source in matrices.items():
        parts.append(_read_batch(name, source, mapping, kind, keep, record))
        _check_not_repeated(parts)
    lines, hairpins = (
        pd.Index(sorted(set().union(*labels)), object)
        for labels in ([part.lines for part in parts], [part.hairpins for part in parts])
    )
    mapping = mapping.with_pools(hairpins.to_numpy())
    library = library_of(hairpins.to_numpy(), mapping, kind or DEFAULT_KIND)
    _note_library(library, mapping, record)
    _note_similar_lines(lines, record)
    batches = tuple(
        Batch(part.name, lines.get_indexer(part.lines), hairpins.get_indexer(part.hairpins), part.values)
        for part in parts
    )
    digest = screens_digest(library, lines.to_numpy(), batches, [part.digest for part in parts])
    screens = Screens(library, lines.to_numpy(), batches, digest, record.as_json())
    profiles = [
        Profile(part.source, len(batch.lines), hairpin_depletion(screens, [batch]))
        for part, batch in zip(parts, batches, strict=True)
    ]
    check_files_agree(profiles, library)
    note_gains(profiles, record)
    if objection := _seed_objection(screens):
        if kind is None:
            raise InputError(
                f"{parts[0].source}: the data contradict the default kind of sequence. {objection} "
                f"Set --sequences to {CHOICES}."
            )
        record.note(f"The data contradict --sequences {kind}, which is used as given. {objection}", [kind])
    quality = find_sample_quality(zip(matrices.values(), (part.lines for part in parts), strict=True))
    return replace(screens, record=record.as_json() | ({"sample_quality": quality} if quality else {}))


def library_of(hairpins: np.ndarray, targets: Targets, kind: str) -> Library:
    sequences = np.full(len(hairpins), "", object) if kind == "none" else targets.sequences_of(hairpins)
    library = build_library(hairpins, targets.pairs, targets.symbols, pool_windows(sequences, kind), kind, sequences)
    if not len(library.genes):
        raise InputError(f"{targets.source} gives none of the screened hairpins a gene. Check its Gene ID column.")
    return library


def _read_batch(
    name: str, source: Source, targets: Targets, kind: str | None, keep: Keeper, record: Record
) -> _LabelledBatch:
    matrix = read_fold_changes(source, name, targets, kind, record)
    digest = values_digest(matrix.values)
    return _LabelledBatch(name, matrix.source, matrix.lines, matrix.hairpins, keep(matrix.values, digest), digest)


def _check_not_repeated(parts: list[_LabelledBatch]) -> None:
    last = parts[-1]
    for earlier in parts[:-1]:
        if earlier.digest == last.digest and np.array_equal(earlier.lines, last.lines):
            raise InputError(
                f"{earlier.source} and {last.source} hold the same screens, which would count twice. Give them once."
            )


def _note_library(library: Library, targets: Targets, record: Record) -> None:
    known = targets.knows(library.hairpins)
    untargeted = np.bincount(library.targets[:, 0], minlength=len(known)) == 0
    record.note(f"Hairpins that are not in {targets.source} are kept, with no gene.", library.hairpins[~known])
    record.note("Hairpins that target no gene are kept.", library.hairpins[known & untargeted])
    record.note("Reagents with several sequences are pools.", library.hairpins[library.pool_sizes > 1])
    record.note(
        "Genes with the same hairpins are merged into families.",
        [gene for gene in library.genes if FAMILY_JOINER in gene],
    )


def _note_similar_lines(lines: pd.Index, record: Record) -> None:
    alike = lines.str.casefold().str.replace(r"\.\d$|[\W_]", "", regex=True).duplicated(keep=False)
    record.note("Cell lines whose names differ only in case, punctuation or a final .1 are kept apart.", lines[alike])


def _seed_objection(screens: Screens) -> str | None:
    library = screens.library
    if library.sequence_kind == "none":
        return None
    genes = np.arange(len(library.hairpins)) + len(library.genes)  # a hairpin with no target shares no gene
    np.minimum.at(genes, library.targets[:, 0], library.targets[:, 1])
    owners, sequences = members(library.sequences)
    return misplaced_seed(sequences, genes[owners], hairpin_depletion(screens)[owners], library.sequence_kind)
