"""What the report of a contrast says."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from torchdemeter.analysis.verdicts.contrasts import FDR, judge_contrasts
from torchdemeter.analysis.verdicts.findings import Verdict
from torchdemeter.io.names import counted, some_of
from torchdemeter.reporting import citations, reagent_evidence
from torchdemeter.reporting.contrasts import charts
from torchdemeter.reporting.page import (
    MOST_BYTES,
    Explorer,
    ExplorerPart,
    Field,
    Gallery,
    Page,
    Panel,
    View,
    listing_of,
)
from torchdemeter.reporting.samples import sample_sections
from torchdemeter.results.contrasts import Contrasts

_GENE_BYTES, _REAGENT_BYTES = 70, 12  # what a row takes in the page, at most, as measured
_GENES = (
    Field("gene", "Gene", searched=True),
    Field("effect", "Effect", 2, "The log2 fold change of the gene's average reagent. Negative is depletion."),
    Field("sd", "SD", 2, "The uncertainty of the effect."),
    Field("unshrunk_effect", "Unshrunk", 2, "The effect from the gene's own reagents alone."),
    Field("p_value", "p", "p", "How often a gene without an effect would look at least this strong."),
    Field("fdr", "FDR", "p", "The expected share of false hits among the genes that are at least this sure."),
    Field("n_reagents", "Reagents", 0),
    Field("control", "Control"),
    Field("reason", "Not tested"),
)
_REAGENTS = (
    Field("reagent", "Reagent"),
    reagent_evidence.MEASURED,
    Field("sd", "Its SD", 2, "The noise in the measured change."),
    reagent_evidence.ON_TARGET,
    reagent_evidence.SEED,
    Field("reason", "Left out"),
)
_VOLCANO = f"Coloured genes pass an FDR of {FDR:g}. Click one to see its reagents. Overlapping points are thinned."
_CHECKS = (
    (charts.replicates, "Replicates", "A sample that disagrees with its replicates has a low weight."),
    (charts.p_values, "p-values", "These should be flat, apart from a peak of hits at the left."),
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
    designs, verdict = result.record["contrasts"], judge_contrasts(result)
    charts.check_names(result, list(only))
    n_genes, n_reagents = (len(table) // len(designs) for table in (result.genes, result.reagents))
    each = n_genes * _GENE_BYTES + n_reagents * _REAGENT_BYTES
    names = list(only) or list(designs)[: max(MOST_BYTES // each, 1)]
    genes = result.genes[result.genes["contrast"].isin(names)]
    reagents = pd.concat(charts.evidence(result, name) for name in names).round(2)
    reagents = reagents.astype(dict.fromkeys(reagents.select_dtypes(float), np.float32))
    volcano = Panel("Volcano plot", _VOLCANO, {name: charts.volcano(result, name) for name in names}, wide=True)
    checks = [Panel(title, text, {name: draw(result, name) for name in names}) for draw, title, text in _CHECKS]
    of_samples, tables = sample_sections(result.record)
    return Page(
        title="Hits between conditions",
        subtitle=f"{some_of(designs, 3)}; {counted(n_genes, 'gene')}, {counted(n_reagents, 'reagent')}",
        verdict=verdict,
        sections=[
            _hits_section(result, genes, reagents, verdict, names),
            Gallery("overview", "All genes", [volcano]),
            Gallery("quality", "Did it work?", checks),
            *of_samples,
        ],
        tables=tables | {"genes": genes, "reagents": reagents},
        methods=_methods(result),
        references=[citations.SCREENBEAM],
        record=result.record,
    )


def _hits_section(
    result: Contrasts, genes: pd.DataFrame, reagents: pd.DataFrame, verdict: Verdict, names: list[str]
) -> Explorer:
    absent = [name for name in result.record["contrasts"] if name not in names]
    units = "; or ".join(dict.fromkeys(charts.unit(result, name) for name in names))
    options = {"saved": list(genes), "identity": ["gene"], "fdr": "fdr"}
    together = [_GENES[0], Field("contrast", "Contrast", searched=True), *_GENES[1:]]
    views = [View(name, 0, {"contrast": name}) for name in names] + [View("All contrasts", 1)] * (len(names) > 1)
    listing = listing_of("reagents", reagents, _REAGENTS)
    bars = reagent_evidence.reagent_bars(reagents)
    return Explorer(
        "hits",
        "Hits",
        f"Effects are in {units}. The most depleted come first. {reagent_evidence.HOW_TO}",
        [listing_of("genes", genes, fields, **options) for fields in (_GENES, together)],
        views,
        [ExplorerPart("Reagents of {gene}: {contrast}", reagent_evidence.CAPTION, listing, ["gene", "contrast"], bars)],
        lead=verdict.about("hits"),
        fdr=FDR,
        filtered=bool((genes["fdr"] <= FDR).any()),
        reagents="reagents",
        left_out=f"This page leaves out the genes of these contrasts: {some_of(absent, 20)}." * bool(absent),
        advice="To see other contrasts, run torchdemeter report --only." * bool(absent),
    )


def _methods(result: Contrasts) -> str:
    record, settings = result.record, result.record["settings"]
    counts, seeds = settings["values"] == "counts", result.reagents["seed_effect"].notna().any()
    sides = [
        f"{name}, in the linear model {design['formula']}"
        if "formula" in design
        else f"{some_of(design['case'], 12)} against {some_of(design['control'], 12)}"
        for name, design in record["contrasts"].items()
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
        "P-values are two-sided, and were adjusted within each contrast by the method of Benjamini and Hochberg."
        if settings["preset"] == "paper" or "zero" not in settings  # as all were in format 1
        else "P-values are two-sided. Hits were called within each contrast by their Bayesian false discovery rate.",
    ]
    return " ".join(sentences)
