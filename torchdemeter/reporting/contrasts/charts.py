"""The charts of a contrast."""

import numpy as np
import pandas as pd

from torchdemeter.analysis.verdicts.contrasts import FDR
from torchdemeter.errors import InputError
from torchdemeter.io.records import some
from torchdemeter.reporting import charts
from torchdemeter.reporting.charts import BLUE, GREY, RED, Chart, chart, cloud, dots, guide, histogram
from torchdemeter.results.contrasts import Contrasts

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


def parts(reagents: pd.DataFrame) -> dict[str, np.ndarray]:
    """Each reagent's measured fold change, in three parts that add up to it."""
    on_target, seed = reagents["effect"].to_numpy(), reagents["seed_effect"].to_numpy()
    other = reagents["fold_change"].to_numpy() - on_target - np.nan_to_num(seed)
    return {"on_target": on_target, "seed": seed, "other": other}


def volcano(result: Contrasts, contrast: str | None = None, *, fdr: float = FDR) -> Chart:
    """Each gene's effect against its p-value, with the hits at `fdr` in colour and the strongest named."""
    genes = rows(result, result.genes, contrast).dropna(subset="p_value").sort_values("p_value", kind="stable")
    genes = genes.assign(height=-np.log10(genes["p_value"]))
    hit, down = genes["fdr"] <= fdr, genes["z"] < 0
    groups = (
        ("Not significant", genes[~hit], GREY),
        ("Depleted", genes[hit & down], BLUE),
        ("Enriched", genes[hit & ~down], RED),
    )
    points = [
        cloud(f"{name} ({len(group):,})", group["effect"], group["height"], group["gene"], colour)
        for name, group, colour in groups
    ]
    layout = {
        "shapes": [guide("x", 0), *[guide("y", float(genes["height"][hit].min()))] * bool(hit.any())],
        "annotations": _names(genes[hit].groupby(down[hit]).head(_NAMED), genes),
    }
    return chart("Effect (log2, case minus control)", "-log10 p", points, height=460, showlegend=True, **layout)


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
    """A gene's reagents, with each one's fold change split into on-target, seed and other effects."""
    table = rows(result, result.reagents, contrast)
    if (own := table[table["gene"] == str(gene)]).empty:
        raise InputError(f"There is no gene {gene!r}. The genes are named like {some(result.genes['gene'][:3])}.")
    return charts.split(own["reagent"], dict(parts(own)))


def _names(hits: pd.DataFrame, genes: pd.DataFrame) -> list[dict[str, object]]:
    """Labels for those of `hits` that have room for one."""
    room = np.array([np.ptp(genes["effect"]) / 12, genes["height"].max() / 22]) if len(hits) else None
    places: list[np.ndarray] = []
    labels = []
    for name, place in zip(charts.literal(hits["gene"].str[:20]), hits[["effect", "height"]].to_numpy(), strict=True):
        if all((np.abs(place - other) > room).any() for other in places):
            places.append(place)
            labels.append(
                {"x": place[0], "y": place[1], "text": name, "showarrow": False, "yshift": 11, "font": {"size": 11}}
            )
    return labels
