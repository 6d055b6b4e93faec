"""How all three reports show a gene's reagents: what each measured, beside what the fit expects of it."""

import pandas as pd

from torchdemeter.reporting.charts import BLUE, GREY, INK, ORANGE, Chart, chart, from_columns, guide
from torchdemeter.reporting.page import Field

HOW_TO = "Click a heading to sort, and a row to see its evidence. A download has all the rows that pass."
CAPTION = (
    "Judge by the grey bars, which are what was measured. Believe a hit when several bars go its way, further than "
    "their seeds explain. The on-target mark is what the fit expects: it always agrees with the gene's effect, and is "
    "no evidence for it."
)
MEASURED = Field("measured", "Measured", 2, "The reagent's log2 fold change.")
ON_TARGET = Field("on_target", "On-target", 2, "What the fit expects from knocking the gene down, in the same units.")
SEED = Field("seed", "Seed", 2, "What the fit expects from the reagent's seed, in the same units.")


def reagent_bars(table: pd.DataFrame, unit: str = "log2 fold change", *, usual: bool = False) -> Chart:
    """An empty chart for rows of `table`, which has `reagent`, `measured`, `on_target`, `seed` and perhaps `usual`."""
    dot = {"type": "scatter", "mode": "markers"}
    outline = {"width": 1, "color": "white"}
    styles = {
        "measured": {"name": "Measured", "type": "bar", "orientation": "h", "marker": {"color": GREY}},
        "on_target": dot
        | {"name": "On-target, fitted", "marker": {"color": BLUE, "size": 11, "symbol": "diamond", "line": outline}},
        "seed": dot | {"name": "Seed, fitted", "marker": {"color": ORANGE, "size": 9, "line": outline}},
        "usual": dot | {"name": "Mean of all lines", "marker": {"color": INK, "size": 12, "symbol": "line-ns-open"}},
    }
    traces = (
        from_columns(style | {"hovertemplate": f"{style['name']}: %{{x:.2f}}<extra></extra>"}, x=key, y="reagent")
        for key, style in styles.items()
        if (usual or key != "usual") and table[key].notna().any()
    )
    rows = {"type": "category", "autorange": "reversed", "ticksuffix": " ", "tickfont": {"size": 11}, "dtick": 1}
    layout = {"height": 135, "shapes": [guide("x", 0)], "showlegend": True, "meta": {"row_height": 24}}
    return chart(unit, "", traces, yaxis=rows, **layout)
