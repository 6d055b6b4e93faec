"""The charts of a fit."""

import numpy as np
import pandas as pd

from torchdemeter.analysis.verdicts import fits as verdict
from torchdemeter.errors import InputError
from torchdemeter.reporting import charts
from torchdemeter.reporting.charts import BLUE, GREY, ORANGE, RED, Chart, chart, curve, dots, guide, histogram
from torchdemeter.reporting.fits.hairpins import ALL_LINES, hairpin_evidence
from torchdemeter.reporting.reagent_evidence import reagent_bars
from torchdemeter.results.lookup import find_gene
from torchdemeter.results.reader import Results

_NAMED = 5  # the worst of many lines


def effects(run: Results) -> Chart:
    """The distribution of the genes' average effects, with each kind of control apart."""
    average = run.genes["average_effect"].to_numpy()
    positive, negative = verdict.controls(run, "positive"), verdict.controls(run, "negative")
    groups = (
        ("Other genes", ~positive & ~negative, GREY),
        ("Negative controls", negative, BLUE),
        ("Positive controls", positive, RED),
    )
    edges = np.histogram_bin_edges(average[np.isfinite(average)], 40)
    bars = (histogram(name, average[chosen], edges, colour) for name, chosen, colour in groups if chosen.any())
    unit = "control scale" if run.scale.from_controls else "log2 fold change"
    return chart(f"Average gene effect ({unit})", "% of the group", bars, barmode="overlay")


def control_separation(run: Results) -> Chart:
    """Each cell line's SSMD of the positive against the negative controls' unshrunk effects."""
    by_line = verdict.separation(run)
    if by_line.isna().all():
        raise InputError(f"{run.path} has too few control genes to separate. Fit with --positive and --negative.")
    return separation_by_line(by_line)


def separation_by_line(by_line: pd.Series) -> Chart:
    return _by_line(
        by_line.sort_values(ascending=False),
        "SSMD",
        [verdict.CLEAR_SSMD, verdict.FAILED_SSMD],
        by_line > verdict.FAILED_SSMD,
    )


def screen_signal(run: Results) -> Chart:
    """Each cell line's screen signal, which multiplies its gene effects."""
    return _by_line(run.lines["screen_signal"].sort_values(), "Screen signal", [1], run.lines["signal_floored"])


def efficacies(run: Results) -> Chart:
    """The distributions of the hairpins' gene and seed efficacies."""
    edges, targeting = np.linspace(0, 1, 21), run.array("hairpins/n_genes") > 0
    bars = [histogram("Gene efficacy", run.array("hairpins/gene_efficacy")[targeting].clip(0, 1), edges, BLUE)]
    if len(run.labels("seeds")):
        bars.append(histogram("Seed efficacy", run.array("hairpins/seed_efficacy").clip(0, 1), edges, ORANGE))
    return chart("Efficacy", "% of hairpins", bars, barmode="overlay", showlegend=True)


def convergence(run: Results) -> Chart:
    """The loss in each epoch of variational inference."""
    losses = run.record["training"]["losses"]
    line = curve("Loss", np.arange(len(losses)) + 1, losses, BLUE) | {"mode": "lines+markers", "marker": {"size": 4}}
    return chart("Epoch", "Loss", [line])


def batches(run: Results) -> Chart:
    """Each screen's noise against the strength of its gene effects, coloured by batch."""
    colours, points = charts.COLOURS, []
    for index, (batch, screens) in enumerate(verdict.screen_table(run).groupby("batch", sort=False)):
        place = screens["strength"], screens["noise_sd"], screens["cell_line"]
        trace = dots(charts.literal([batch])[0], *place, colours[index % len(colours)])
        points.append(trace | {"hovertemplate": "%{text}: %{x:.2f}, %{y:.2f}<extra></extra>"})
    layout = {"xaxis": {"rangemode": "tozero"}, "yaxis": {"rangemode": "tozero"}, "showlegend": 1 < len(points) <= 12}
    return chart("Screen scale \N{MULTIPLICATION SIGN} screen signal", "Noise SD (log2)", points, **layout)


def hairpins(run: Results, gene: str | int, line: str | None = None) -> Chart:
    """What a gene's hairpins measured, beside their fitted on-target and seed parts: in one line, or on average."""
    column = find_gene(str(gene), run.array("genes/id"), run.array("genes/symbol"), run.path)
    rows = hairpin_evidence(
        run, np.array([ALL_LINES]) if line is None else run.line_indices([line]), np.array([column])
    )
    bars = reagent_bars(rows, usual=line is not None and len(run.lines) > 1)
    return charts.filled(bars, rows.assign(reagent=run.labels("hairpins")[rows["hairpin"]]))


def lines_of_gene(run: Results) -> Chart:
    """An empty chart for a gene's effect in each cell line."""
    style = {"type": "scatter", "mode": "markers", "hovertemplate": "%{x}: %{y:.2f}<extra></extra>"}
    columns = {"x": "cell_line", "y": "effect", "error_y": "sd", "customdata": "cell_line"}
    size = 8 if len(run.lines) <= charts.MOST_TICKS else 5
    points = (
        charts.from_columns(
            style
            | {
                "name": name,
                "marker": {"color": colour, "size": size},
                "error_y": {"color": "#d3d8de", "thickness": 1, "width": 0},
            },
            {"hit": hit},
            **columns,
        )
        for name, hit, colour in (("Hit", True, BLUE), ("Not a hit", False, "#7b8794"))
    )
    axis = {"type": "category", "categoryorder": "array", "showgrid": False, "dtick": 1, "tickfont": {"size": 11}}
    layout = {
        "shapes": [guide("y", run.record["settings"]["threshold"])],
        "meta": {"order": ["effect"], "across": "cell_line"},
    }
    return chart("Cell lines", "Effect", points, xaxis=axis, height=280, showlegend=True, **layout)


def _by_line(values: pd.Series, title: str, guides: list[float], flagged: pd.Series) -> Chart:
    """A row for each of `values`, which are worst first. Of too many to name, the worst are named in a list."""
    values = values.dropna()
    place, marked, few = np.arange(len(values)), flagged[values.index].to_numpy(), len(values) <= charts.MOST_TICKS
    points = (
        dots(title, values[chosen], place[chosen], values.index[chosen], colour, 8 if few else 5)
        | {"hovertemplate": "%{text}: %{x:.3g}<extra></extra>"}
        for chosen, colour in ((~marked, BLUE), (marked, RED))
    )
    rows = charts.named_ticks(values.index) | {"range": [len(values) * 1.02, -1 - len(values) / 50], "ticksuffix": " "}
    style = {"arrowhead": 0, "arrowwidth": 1, "arrowcolor": GREY, "font": {"size": 11}, "bgcolor": "white"}
    middle = float(np.min(values.to_numpy(), initial=0) + np.max(values.to_numpy(), initial=0)) / 2
    worst = [
        {"x": value, "y": rank, "text": name, "ax": middle, "axref": "x", "ay": 14 + 17 * rank, **style}
        for rank, (name, value) in enumerate(
            zip(charts.literal(values.index), values[: 0 if few else _NAMED], strict=False)
        )
    ]
    layout = {"shapes": [guide("x", value) for value in guides], "annotations": worst, "showlegend": False}
    height = max(110 + 18 * len(values), 260) if few else 350
    return chart(
        title,
        "" if few else "Cell lines, worst first",
        points,
        xaxis={"rangemode": "tozero"},
        yaxis=rows,
        height=height,
        **layout,
    )
