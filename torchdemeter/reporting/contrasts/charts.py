"""The charts of a contrast."""

import numpy as np
import pandas as pd

from torchdemeter.analysis.verdicts.contrasts import FDR
from torchdemeter.errors import InputError
from torchdemeter.io.names import some_of
from torchdemeter.io.records import some
from torchdemeter.reporting import charts
from torchdemeter.reporting.charts import BLUE, GREY, RED, Chart, chart, cloud, dots, guide, histogram
from torchdemeter.reporting.reagent_evidence import reagent_bars
from torchdemeter.results.contrasts import Contrasts, target_rows

_NAMED = 8  # hits on each side of a volcano


def check_names(result: Contrasts, names: list[str]) -> None:
    known = result.record["contrasts"]
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"There is no contrast {some(unknown)}. Choose from {some(known, 20)}.")


def rows(result: Contrasts, table: pd.DataFrame, contrast: str | None) -> pd.DataFrame:
    """The rows of one contrast, which needs no name if it is the only one."""
    known = list(result.record["contrasts"])
    if contrast is None and len(known) > 1:
        raise InputError(f"There are {len(known)} contrasts. Name one of {some(known, 20)}.")
    check_names(result, [contrast or known[0]])
    return table[table["contrast"] == (contrast or known[0])]


def evidence(result: Contrasts, contrast: str | None) -> pd.DataFrame:
    """A row for each reagent and gene that it targets, under the names that `reagent_bars` takes."""
    genes, reagents = (rows(result, table, contrast) for table in (result.genes, result.reagents))
    reagent, gene = target_rows(genes, reagents)
    names = {"fold_change": "measured", "fold_change_sd": "sd", "effect": "on_target", "seed_effect": "seed"}
    return reagents.iloc[reagent].assign(gene=genes["gene"].to_numpy()[gene]).rename(columns=names)


def unit(result: Contrasts, contrast: str | None) -> str:
    design = result.record["contrasts"][contrast or next(iter(result.record["contrasts"]))]
    if "formula" not in design:
        return "log2, case minus control"
    return f"log2 for each unit of {some_of(columns)}" if (columns := design.get("per_unit_of")) else "log2"


def volcano(result: Contrasts, contrast: str | None = None, *, fdr: float = FDR) -> Chart:
    """Each gene's effect against its p-value, with the hits at `fdr` in colour and the strongest named."""
    genes = rows(result, result.genes, contrast).dropna(subset="p_value").sort_values("p_value", kind="stable")
    genes = genes.assign(height=-np.log10(genes["p_value"]))
    hit, down = genes["fdr"] <= fdr, genes["effect"] < 0
    groups = (
        ("Not significant", genes[~hit], GREY),
        ("Depleted", genes[hit & down], BLUE),
        ("Enriched", genes[hit & ~down], RED),
    )
    points = [
        cloud(f"{name} ({len(group):,})", group["effect"], group["height"], group["gene"], colour)
        for name, group, colour in groups
    ]
    named, axes = genes[hit].groupby(down[hit]).head(_NAMED), ["effect", "height"]
    span = genes[axes].max() - genes[axes].min()
    layout = {
        "shapes": [guide("x", 0), *[guide("y", float(genes["height"][hit].min()))] * bool(hit.any())],
        "annotations": charts.names_at(named["gene"], named[axes].to_numpy(), span.to_numpy()),
        "meta": charts.opens("hits", "gene", contrast or ""),
    }
    return chart(f"Effect ({unit(result, contrast)})", "-log10 p", points, height=460, showlegend=True, **layout)


def p_values(result: Contrasts, contrast: str | None = None) -> Chart:
    """The distribution of the genes' p-values, which is flat where no gene has an effect."""
    bars = histogram("Genes", rows(result, result.genes, contrast)["p_value"], np.linspace(0, 1, 21), BLUE)
    return chart("p-value", "% of genes", [bars], shapes=[guide("y", 5)])


def replicates(result: Contrasts, contrast: str | None = None) -> Chart:
    """Each sample's weight, which is its precision against the other replicates'."""
    samples = rows(result, result.samples, contrast).reset_index()
    colours = {"case": RED, "control": BLUE}
    points = (
        dots(role, group.index, group["weight"], group["sample"], colours.get(role, GREY), size=10)
        for role, group in samples.groupby("role", sort=False)
    )
    axes = {"xaxis": charts.named_ticks(samples["sample"]), "yaxis": {"rangemode": "tozero"}}
    return chart("Samples", "Weight", points, shapes=[guide("y", 1)], **axes)


def reagents(result: Contrasts, gene: str, contrast: str | None = None) -> Chart:
    """What a gene's reagents measured, beside their fitted on-target and seed parts."""
    table = evidence(result, contrast)
    if (own := table[table["gene"] == str(gene)]).empty:
        raise InputError(f"There is no gene {gene!r}. The genes are named like {some(result.genes['gene'][:3])}.")
    return charts.filled(reagent_bars(own), own)
