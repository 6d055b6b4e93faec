"""What the report of an arrayed screen says."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import get_args

import numpy as np
import pandas as pd

from torchdemeter.analysis.verdicts.plates import PLATE_FAULTS, judge_plates, plate_table
from torchdemeter.io.names import counted, some_of
from torchdemeter.reporting import citations
from torchdemeter.reporting.charts import opens
from torchdemeter.reporting.page import Explorer, ExplorerPart, Field, Gallery, Page, Panel, View, listing_of, panels
from torchdemeter.reporting.plates import charts, heat_maps
from torchdemeter.reporting.plates.hits import WELLS, hits_section
from torchdemeter.results.plate_hits import PlateHits

MOST_WELLS = 300_000
_WELLS_AT_ONCE = 25_000
_COLOURS = "Blue is a lower signal, as for a positive effect, and white a well left out."
_PLATES = (
    Field("plate", "Plate", searched=True),
    Field("sample", "Sample", searched=True),
    Field("problem", "Problem"),
    Field("gap", "Control gap", 2, "How much further the signal falls in the positive controls than in the negative."),
    Field("z_prime", "Z'", 2, "Above 0, the two kinds of control hardly overlap."),
    Field("edge", "Edge", 2, "How much further the signal falls at the edge than inside it, after normalising."),
    Field("n_wells", "Wells used", 0),
    Field("n_missing", "Wells lost", 0, "Flagged or blank."),
    Field("median", "Median reading", 2),
)
_NORMALISATIONS = {
    "robust": "by each plate's median, and shrunken row and column effects",
    "median": "by each plate's median",
    "regression": "by each plate's mean",
    "controls": "by each plate's negative controls",
    "bscore": "to B-scores",
}
_PRIORS = {"spike": "a spike with a tail on each side", "log-concave": "log-concave", "gaussian": "Gaussian"}


def page(result: PlateHits, only: Sequence[str]) -> Page:
    """The wells are those of the samples `only`, or else of as many as fit."""
    sizes = result.wells.groupby("sample", sort=False).size()
    samples = charts.checked_names(result.wells["sample"], only) or sizes.index[sizes.cumsum() - sizes < MOST_WELLS]
    wells, verdict = heat_maps.placed(result.wells[result.wells["sample"].isin(samples)]), judge_plates(result)
    hits, tables = hits_section(result, verdict, wells)
    if len(samples) < len(sizes):
        advice = "To see the wells of other samples, run torchdemeter report --only."
        absent = some_of(sizes.index.difference(samples, sort=False), 20)
        hits = replace(
            hits, left_out=f"This page leaves out the single wells of these samples: {absent}.", advice=advice
        )
    sections: list[Explorer | Gallery] = [hits]
    counts = [counted(len(result.hits), "reagent"), counted(len(sizes), "sample")]
    if charts.has_plates(result):
        tables["plates"] = _plates(result)
        sections += (
            _plates_section(tables["plates"], wells),
            Gallery("quality", "Did it work?", _quality(result, wells)),
        )
        counts.append(counted(len(result.plate_quality), "plate"))
    return Page(
        title="Hits from plates",
        subtitle=", ".join(counts),
        verdict=verdict,
        sections=[*sections, Gallery("fit", "The fit", _diagnostics(result))],
        tables=tables | {"wells": wells[[*(field.key for field in WELLS), "row", "column"]]},
        methods=_methods(result),
        references=[citations.SHRINKHT],
        record=result.record,
    )


def _plates(result: PlateHits) -> pd.DataFrame:
    table = plate_table(result)
    faults = (table[list(PLATE_FAULTS)] > 1).to_numpy()
    words = np.array([short for short, _ in PLATE_FAULTS.values()])
    table = table.assign(
        name=heat_maps.plate_names(table),
        problem=[", ".join(words[row]) for row in faults],
        gap=-table["control_gap"],
        edge=-table["edge_effect_left"],
    )
    return table[["name", *(field.key for field in _PLATES)]]


def _plates_section(plates: pd.DataFrame, wells: pd.DataFrame) -> Explorer:
    part = ExplorerPart(
        "{name}",
        f"{_COLOURS} Point at a well for its reagent.",
        listing_of("wells", wells, [WELLS[3], WELLS[2], *WELLS[4:]]),
        ["sample", "plate"],
        heat_maps.one_plate(wells),
    )
    listing = listing_of("plates", plates, _PLATES, identity=["name"])
    return Explorer(
        "plates", "Plates", "The worst come first. Click one to see it.", [listing], [View("Plates")], [part]
    )


def _quality(result: PlateHits, wells: pd.DataFrame) -> list[Panel]:
    table = result.plate_quality
    about_controls = (
        "Z' is above 0 where the controls hardly overlap. It is drawn no lower than -2."
        if table["z_prime"].notna().any()
        else "How much further the signal falls in the positive controls than in the negative. Near 0 is a failure."
    )
    others = panels(
        (
            "Controls on each plate",
            about_controls,
            bool(table["control_gap"].notna().any()) and charts.plate_controls(result),
        ),
        (
            "Edge effects",
            "The outermost reagent wells against the others. Normalising should bring this near 0.",
            charts.edge_effects(result),
        ),
    )
    return [_overview(wells), *others]


def _overview(wells: pd.DataFrame) -> Panel:
    drawn = {}
    for sample, own in wells.groupby("sample", sort=False):
        plate = own.groupby("plate", sort=False).ngroup()
        pages = own.groupby(plate // min(max(_WELLS_AT_ONCE // plate.value_counts().max(), 1), 64))
        for (_, part), values in product(pages, get_args(heat_maps.Values)[::-1]):
            span = f", plates {part['plate'].iloc[0]} to {part['plate'].iloc[-1]}" * (len(pages) > 1)
            chart = drawn[f"Sample {sample}{span}: {values}"] = heat_maps.many_plates(part, values, named=False)
            chart["layout"]["meta"] |= opens("plates", "name")
    caption = (
        f"Look for rows, columns, edges or plates that stand out, and click one to see it larger. {_COLOURS} "
        "Raw readings are counted from their plate's median."
    )
    return Panel("All plates", caption, drawn, wide=True)


def _diagnostics(result: PlateHits) -> list[Panel]:
    return panels(
        (
            "Fitted prior",
            "The spread of true effects, as the model sees it. The unshrunk effects are wider, by their noise.",
            charts.prior(result),
        ),
        (
            "Shrinkage",
            "A noisy reagent is pulled from the dotted line towards the prior. Overlapping points are thinned.",
            charts.shrinkage(result),
        ),
    )


def _methods(result: PlateHits) -> str:
    about, settings = result.record, result.record["settings"]
    meaning, *_, lfdr = about["meaning"].splitlines()
    source = "fixed" if settings["effect_prior"] else "learned from all reagents"
    normalised = _NORMALISATIONS.get(settings["normalise"])
    sentences = [
        f"The screen was analysed with torchdemeter {about['version']}, using the empirical Bayes model of ShrinkHT "
        "(van de Wiel et al. 2013).",
        *[f"Readings were normalised {normalised}."] * bool(normalised),
        meaning,
        f"Its prior was {_PRIORS[settings['prior']]}, and {source}.",
        f"Each reagent's noise precision had a {'fixed' if settings['noise_prior'] else 'learned'} gamma prior.",
        f"Hits were called at a Bayesian false discovery rate of {settings['fdr']:g}, where {lfdr}",
        *["Genes were scored from all their reagents, by a model that allows for off-target effects."]
        * bool(len(result.genes)),
    ]
    return " ".join(sentences)
