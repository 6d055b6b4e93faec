"""The charts of a fit."""

import numpy as np
import pandas as pd

from torchdemeter.analysis.verdicts import fits as verdict
from torchdemeter.errors import InputError
from torchdemeter.reporting import charts
from torchdemeter.reporting.charts import BLUE, GREY, ORANGE, RED, Chart, chart, curve, dots, guide, histogram
from torchdemeter.reporting.fits.splitting import HairpinSplit
from torchdemeter.results.lookup import find_gene
from torchdemeter.results.reader import Results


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
    return _by_line(by_line, "SSMD", [verdict.CLEAR_SSMD, verdict.FAILED_SSMD], by_line > verdict.FAILED_SSMD)


def screen_signal(run: Results) -> Chart:
    """Each cell line's screen signal, which multiplies its gene effects."""
    return _by_line(run.lines["screen_signal"], "Screen signal", [1], run.lines["signal_floored"])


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
    colours, points = [BLUE, ORANGE, charts.GREEN, RED, "#cc79a7", "#56b4e9", charts.INK], []
    for index, (batch, screens) in enumerate(verdict.screen_table(run).groupby("batch", sort=False)):
        place = screens["strength"], screens["noise_sd"], screens["cell_line"]
        trace = dots(charts.literal([batch])[0], *place, colours[index % len(colours)])
        points.append(trace | {"hovertemplate": "%{text}: %{x:.2f}, %{y:.2f}<extra></extra>"})
    layout = {"xaxis": {"rangemode": "tozero"}, "yaxis": {"rangemode": "tozero"}, "showlegend": 1 < len(points) <= 12}
    return chart("Screen scale \N{MULTIPLICATION SIGN} screen signal", "Noise SD (log2)", points, **layout)


def hairpins(run: Results, gene: str | int, line: str | None = None) -> Chart:
    """A gene's hairpins, split into on-target, seed and other effects: in one cell line, or on average."""
    split = HairpinSplit(run)
    own = split.gene == find_gene(str(gene), run.array("genes/id"), run.array("genes/symbol"), run.path)
    parts = split.on_average() if line is None else split.in_lines([line])[0]
    return charts.split(run.labels("hairpins")[split.hairpin[own]], {key: part[own] for key, part in parts.items()})


def _by_line(values: pd.Series, title: str, guides: list[float], flagged: pd.Series) -> Chart:
    values = values.dropna().sort_values(kind="stable")
    place, marked = np.arange(len(values)), flagged[values.index].to_numpy()
    size = 8 if len(values) <= charts.MOST_TICKS else 5
    points = (
        dots(title, place[chosen], values[chosen], values.index[chosen], colour, size)
        for chosen, colour in ((~marked, BLUE), (marked, RED))
    )
    axes = {"xaxis": charts.named_ticks(values.index), "yaxis": {"rangemode": "tozero"}}
    return chart("Cell lines", title, points, shapes=[guide("y", value) for value in guides], showlegend=False, **axes)
