"""A finished run as the reference for new screens."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from torchdemeter.assays.screens.batches import Screens
from torchdemeter.errors import InputError
from torchdemeter.io.records import Record, some
from torchdemeter.library.joining import gene_places, join_libraries
from torchdemeter.models.demeter.presets import Settings
from torchdemeter.results.checkpoints import read_header
from torchdemeter.results.libraries import stored_library
from torchdemeter.results.locations import CHECKPOINT_NAME
from torchdemeter.results.reader import Results


def open_reference(
    reference: str | PathLike[str] | Results, settings: Settings, out: str | PathLike[str] | None
) -> Results:
    results = reference if isinstance(reference, Results) else Results(reference)
    folder = results.path.parent
    if out is not None and Path(out).resolve() == folder.resolve():
        raise InputError(f"{out} is the reference, which is never changed. Choose another --out.")
    if "paper" in (settings.preset, results.record["settings"]["preset"]):
        raise InputError(
            f"--reference needs learned priors. Fit both {folder} and the new screens without --preset paper."
        )
    identity, progress = read_header(folder / CHECKPOINT_NAME)
    if identity != results.record["identity"] or progress["stage"] != "done":
        raise InputError(f"{folder} is being replaced by another fit. Finish that one, or choose another --reference.")
    return results


def widen_screens(screens: Screens, reference: Results) -> Screens:
    """Put `screens` on a library that also has the reference's hairpins, which inform their genes and seeds."""
    own, earlier, folder = screens.library, stored_library(reference), reference.path.parent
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
    record = Record(list(screens.record["inputs"]), list(screens.record["notes"]))
    record.read(folder.name, "reference", reference.record["identity"]["fold changes or targets"])
    new = own.hairpins[~pd.Index(own.hairpins).isin(earlier.hairpins)]
    record.note("These hairpins are not in the reference, and borrow its seed effects and priors.", new)
    record.note("These genes are not in the reference.", library.genes[gene_places(library.genes, earlier.genes) < 0])
    place = np.searchsorted(library.hairpins, own.hairpins)
    batches = tuple(replace(batch, hairpins=place[batch.hairpins]) for batch in screens.batches)
    return replace(screens, library=library, batches=batches, record=record.as_json())
