"""A finished run as the reference for new screens."""

from collections.abc import Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from torchdemeter.assays.screens.batches import Batch, Screens, unused_name
from torchdemeter.assays.screens.depletion import hairpin_depletion
from torchdemeter.assays.screens.signs import Profile, check_agrees_with
from torchdemeter.errors import InputError
from torchdemeter.io.records import Record, some
from torchdemeter.library.joining import gene_places, join_libraries
from torchdemeter.models.demeter.presets import Settings
from torchdemeter.results.checkpoints import read_header
from torchdemeter.results.locations import CHECKPOINT_NAME
from torchdemeter.results.reader import Results

_ROUNDING = 0.01  # of a fold change that was saved again


def open_reference(
    reference: str | PathLike[str] | Results, settings: Settings, out: str | PathLike[str] | None
) -> Results:
    results = reference if isinstance(reference, Results) else Results(reference)
    folder = results.path.parent
    if out is not None and Path(out).resolve() == folder.resolve():
        raise InputError(f"{out} is the reference, which is never changed. Choose another --out.")
    if "runs" in results.record:
        raise InputError(
            f"{folder} is a merge of several runs. Give --reference the run that they were scored against."
        )
    if "paper" in (settings.preset, results.record["settings"]["preset"]):
        raise InputError(
            f"--reference needs learned priors. Fit both {folder} and the new screens without --preset paper."
        )
    if "model" in results.record["identity"]:
        raise InputError(f"{folder} is of a changed model or of your own training loop, so it cannot be a reference.")
    identity, progress = read_header(folder / CHECKPOINT_NAME)
    if identity != results.record["identity"] or progress["stage"] != "done":
        raise InputError(f"{folder} is being replaced by another fit. Finish that one, or choose another --reference.")
    return results


def widen_screens(screens: Screens, reference: Results) -> Screens:
    """Put `screens` on a library that also has the reference's hairpins, which inform their genes and seeds.

    A cell line that the reference has too gets its earlier screens as further batches.
    """
    own, earlier, folder = screens.library, reference.library, reference.path.parent
    if own.sequence_kind != earlier.sequence_kind:
        raise InputError(
            f"{folder} was fitted with --sequences {earlier.sequence_kind}, and these screens are read as "
            f"{own.sequence_kind}. They must be of one kind."
        )
    if (gene_places(own.genes, earlier.genes) < 0).all():
        raise InputError(
            f"These screens share no gene with {folder}: they have {some(own.genes)}, and it has "
            f"{some(earlier.genes)}. Use targets with the same gene ids."
        )
    library = join_libraries(earlier, own)
    record = Record.joined(screens.record)
    record.read(folder.name, "reference", reference.record["identity"]["fold changes or targets"])
    new = own.hairpins[~pd.Index(own.hairpins).isin(earlier.hairpins)]
    record.note("These hairpins are not in the reference, and borrow its seed effects and priors.", new)
    record.note("These genes are not in the reference.", library.genes[gene_places(library.genes, earlier.genes) < 0])
    place = np.searchsorted(library.hairpins, own.hairpins)
    batches = tuple(replace(batch, hairpins=place[batch.hairpins]) for batch in screens.batches)
    screens = replace(screens, library=library, batches=batches)
    places = gene_places(library.genes, earlier.genes)
    known = np.append(reference.array("genes/mean_effect"), np.nan)[places]
    for batch in batches:
        profile = Profile(batch.name, len(batch.lines), hairpin_depletion(screens, [batch]))
        check_agrees_with(profile, library, known, str(folder))
    return _with_earlier_screens(screens, reference, record)


def _with_earlier_screens(screens: Screens, reference: Results, record: Record) -> Screens:
    lines, inherited = reference.array("lines/id").tolist(), reference.record.get("reference", {}).get("lines", [])
    again = sorted(set(screens.lines).intersection(lines if reference.has("measured") else ()))
    record.note("These cell lines are in the reference too, and their effects come from all their screens.", again)
    record.note(
        f"These cell lines have earlier screens that are NOT used for them, since {reference.path.parent} lacks their "
        "values: it is from version 0.1.0, or they are in its own reference. Add the earlier matrices to the inputs.",
        sorted(set(screens.lines).intersection(lines + inherited).difference(again)),
    )
    about = {"reference": {"lines": sorted({*lines, *inherited}), "screened_again": again}}
    batches = (*screens.batches, *(_earlier_screens(screens, reference) if again else ()))
    return replace(screens, batches=batches, record=screens.record | record.as_json() | about)


def _earlier_screens(screens: Screens, reference: Results) -> Iterator[Batch]:
    """The reference's screens of these cell lines, but for those that are among the inputs already."""
    names = {batch.name for batch in screens.batches}
    line_places = pd.Index(screens.lines).get_indexer(reference.labels("lines"))
    hairpin_places = np.searchsorted(screens.library.hairpins, reference.array("hairpins/id"))
    for index, name in enumerate(reference.array("batches/id")):
        lines = line_places[reference.array(f"measured/{index}/lines")]
        hairpins = hairpin_places[reference.array(f"measured/{index}/hairpins")]
        values, lines = reference.array(f"measured/{index}/values", np.flatnonzero(lines >= 0)), lines[lines >= 0]
        new = [not _is_among(screens, line, hairpins, row) for line, row in zip(lines, values, strict=True)]
        if any(new):
            measured, name = ~np.isnan(values[new]).all(axis=0), unused_name(name, names)
            names.add(name)
            yield Batch(name, lines[new], hairpins[measured], values[np.ix_(new, measured)])


def _is_among(screens: Screens, line: int, hairpins: np.ndarray, values: np.ndarray) -> bool:
    """Whether a screen of this line has the same values, in the hairpins that both measure."""
    for batch in screens.batches:
        if line in batch.lines:
            _, own, other = np.intersect1d(batch.hairpins, hairpins, assume_unique=True, return_indices=True)
            gaps = batch.values[batch.lines.searchsorted([line])][0, own] - values[other]
            if np.fmax.reduce(np.abs(gaps), initial=np.nan) < _ROUNDING:
                return True
    return False
