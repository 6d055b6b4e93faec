"""What the report of an arrayed screen says."""

from collections.abc import Sequence

from torchdemeter.analysis.verdicts.plates import judge_plates
from torchdemeter.io.words import counted
from torchdemeter.reporting import citations
from torchdemeter.reporting.page import Columns, Explorer, Field, Page, Panel
from torchdemeter.reporting.plates import charts
from torchdemeter.results.plate_hits import PlateHits

MOST_WELLS = 300_000  # in all the heat maps
_WELLS_AT_ONCE = 25_000
_FIELDS = (
    Field("reagent", "Reagent"),
    Field("gene", "Gene"),
    Field("effect", "Effect", 2),
    Field("sd", "SD", 2),
    Field("raw_effect", "Unshrunk", 2),
    Field("lfdr", "lfdr", "p"),
    Field("bfdr", "BFDR", "p"),
    Field("hit", "Hit"),
    Field("plate", "Plate"),
    Field("well", "Well"),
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
    """The heat maps have the samples `only`, or else as many as fit."""
    charts.checked_names(result.wells["sample"], only)
    hits = result.hits.assign(hit=(result.hits["call"] != "").map({True: "hit", False: ""}))
    columns: Columns = {field.key: hits[field.key] for field in _FIELDS if (hits[field.key] != "").any()}
    sizes = [counted(len(hits), "reagent"), counted(len(result.record["offsets"]), "sample")]
    caption = f"{result.record['meaning']} The surest hits come first. Click a heading to sort."
    return Page(
        title="Hits from plates",
        subtitle=", ".join(sizes + [counted(len(result.plate_quality), "plate")] * charts.has_plates(result)),
        verdict=judge_plates(result),
        panels=_panels(result, only),
        explorer=Explorer("Reagents", caption, _FIELDS, "", columns, {"All reagents": {}}),
        methods=_methods(result),
        references=[citations.SHRINKHT],
        record=result.record,
    )


def _panels(result: PlateHits, only: Sequence[str]) -> list[Panel]:
    plates = charts.has_plates(result)
    panels = [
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
        (
            "Controls on each plate",
            "Z' is above 0 where the controls do not overlap, and is drawn no lower than -2. With single control "
            "wells, their gap is shown.",
            result.plate_quality["control_gap"].notna().any() and charts.plate_controls(result),
        ),
        (
            "Edge effects",
            "The outermost reagent wells against the others. Normalising should bring this near 0.",
            plates and charts.edge_effects(result),
        ),
    ]
    made = [Panel(title, caption, {title: chart}) for title, caption, chart in panels if chart]
    return [_heat_maps(result, only), *made] if plates else made


def _heat_maps(result: PlateHits, only: Sequence[str]) -> Panel:
    caption = (
        "Look for rows, columns, edges or plates that stand out. Blue is a low signal, and white a well left out. "
        "Raw readings are less their plate's median. Point at a well for its reagent, and drag to zoom."
    )
    samples, maps, drawn = result.wells.groupby("sample", sort=False), {}, 0
    for sample in only or result.wells["sample"].unique():
        if drawn >= MOST_WELLS and not only:
            caption += " Not every sample fits here; choose others with torchdemeter report --only."
            break
        wells = samples.get_group(sample)
        plate = wells.groupby("plate", sort=False).ngroup()
        pages = wells.groupby(plate // min(max(_WELLS_AT_ONCE // plate.value_counts().max(), 1), 64))
        for _, part in pages:
            span = f", plates {part['plate'].iloc[0]} to {part['plate'].iloc[-1]}" * (len(pages) > 1)
            maps[f"Sample {sample}{span}: normalised"] = charts.heat_maps(part, "normalised")
            maps[f"Sample {sample}{span}: raw"] = charts.heat_maps(part, "raw")
        drawn += len(wells)
    return Panel("Plates", caption, maps, wide=True)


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
    ]
    return " ".join(sentences)
