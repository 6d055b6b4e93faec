"""What the report of a contrast says."""

from collections.abc import Sequence

import pandas as pd

from torchdemeter.analysis.verdicts.contrasts import judge_contrasts
from torchdemeter.io.words import counted, some_of
from torchdemeter.reporting import citations
from torchdemeter.reporting.contrasts import charts
from torchdemeter.reporting.page import MOST_VALUES, Columns, Explorer, Field, Page, Panel
from torchdemeter.results.contrasts import Contrasts

_FIELDS = (
    Field("gene", "Gene"),
    Field("effect", "Effect", 2),
    Field("sd", "SD", 2),
    Field("z", "z", 2),
    Field("p_value", "p", "p"),
    Field("fdr", "FDR", "p"),
    Field("n_reagents", "Reagents", 0),
    Field("reason", "Not tested"),
)
_REAGENT_FIELDS = (
    Field("reagent", "Reagent"),
    Field("fold_change", "Fold change", 2),
    Field("fold_change_sd", "Its SD", 2),
    Field("on_target", "On-target", 2),
    Field("seed", "Seed", 2),
    Field("other", "Other", 2),
    Field("left_out", "Left out"),
)
_PANELS = (
    (
        charts.volcano,
        "Volcano plot",
        f"Coloured genes pass an FDR of {charts.FDR:g}. Point at one for its name. Overlapping points are thinned.",
    ),
    (charts.p_values, "p-values", "These should be flat, apart from a peak of hits at the left."),
    (charts.replicates, "Replicates", "A sample that disagrees with its replicates has a low weight."),
)
_NORMALISATIONS = {
    "median": "Samples were normalised by their median ratio",
    "controls": "Samples were normalised by the negative controls",
    "total": "Samples were scaled to the same total",
    "quantile": "Samples were quantile-normalised",
    "none": "Samples were not normalised",
}


def page(result: Contrasts, only: Sequence[str]) -> Page:
    """The verdict covers every contrast. The figures and the table have `only`, or else as many as fit."""
    designs = result.record["contrasts"]
    charts.check_names(result, list(only))
    genes, reagents = (dict(list(table.groupby("contrast", sort=False))) for table in (result.genes, result.reagents))
    sizes = [len(table) // len(designs) for table in (result.genes, result.reagents)]
    each = sizes[0] * len(_FIELDS) + sizes[1] * len(_REAGENT_FIELDS)
    names = list(only) or list(designs)[: max(MOST_VALUES // each, 1)]
    caption = "Effects are case minus control, in log2. Click a heading to sort, and a gene to see its reagents."
    if len(names) < len(designs):
        caption += f" {len(names)} of {len(designs)} contrasts are here; choose others with torchdemeter report --only."
    views = {name: _view(genes[name], reagents[name]) for name in names}
    about_reagents = (
        "Each reagent's measured fold change, in parts. A hit is convincing when several reagents show it on target. "
        "Other is noise and unexplained off-target effect."
    )
    return Page(
        title="Hits between conditions",
        subtitle=f"{some_of(designs, 3)}: {counted(sizes[0], 'gene')}, {counted(sizes[1], 'reagent')}",
        verdict=judge_contrasts(result),
        panels=[
            Panel(title, text, {name: draw(result, name) for name in names}, wide=draw is charts.volcano)
            for draw, title, text in _PANELS
        ],
        explorer=Explorer("Genes", caption, _FIELDS, "z", {}, views, about_reagents, _REAGENT_FIELDS),
        methods=_methods(result),
        references=[citations.SCREENBEAM],
        record=result.record,
    )


def _view(genes: pd.DataFrame, reagents: pd.DataFrame) -> Columns:
    row = pd.Index(genes["gene"]).get_indexer(reagents["gene"])
    of_reagents = {**reagents[["reagent", "fold_change", "fold_change_sd"]], "left_out": reagents["reason"], "row": row}
    return {field.key: genes[field.key] for field in _FIELDS} | of_reagents | charts.parts(reagents)


def _methods(result: Contrasts) -> str:
    record, settings = result.record, result.record["settings"]
    counts, seeds = settings["values"] == "counts", result.reagents["seed_effect"].notna().any()
    sides = [
        f"{some_of(design['case'], 12)} against {some_of(design['control'], 12)}"
        for design in record["contrasts"].values()
    ]
    model = (
        "the ScreenBEAM model (Yu et al. 2016), integrated by quadrature"
        if settings["preset"] == "paper"
        else "a hierarchical model after ScreenBEAM (Yu et al. 2016), with priors and a null learned from all genes"
    )
    sentences = [
        f"{'Read counts' if counts else 'Log2 intensities'} were compared ({'; '.join(sides)}) with torchdemeter "
        f"{record['version']}, using {model}.",
        _NORMALISATIONS[settings["normalise"]]
        + (f", and reagents with fewer than {settings['min_count']:g} reads were left out." if counts else "."),
        "Seed effects were estimated from other genes' reagents and subtracted."
        if seeds
        else "Seed effects were not modelled.",
        "P-values are two-sided, and were adjusted within each contrast by the method of Benjamini and Hochberg.",
    ]
    return " ".join(sentences)
