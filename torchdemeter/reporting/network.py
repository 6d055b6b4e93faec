"""The figure of a co-dependency network."""

import networkx as nx
import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke

_CENTRE, _PARTNER, _TOGETHER, _OPPOSED = "#e69f00", "#c9d6e3", "#0072b2", "#d55e00"


def network_figure(nodes: pd.DataFrame, edges: pd.DataFrame) -> Figure:
    """Draw the tables of `codependency`. A gene's area grows with its average dependency."""
    graph: nx.Graph = nx.Graph()
    graph.add_nodes_from(nodes.gene)
    graph.add_edges_from(zip(edges.gene, edges.partner, strict=True))
    places = _layout(graph)
    figure = Figure(figsize=(7, 7), layout="constrained")
    axes = figure.add_subplot()
    axes.add_collection(
        LineCollection(
            [(places[gene], places[partner]) for gene, partner in zip(edges.gene, edges.partner, strict=True)],
            colors=np.where(edges.correlation > 0, _TOGETHER, _OPPOSED).tolist(),
            linewidths=(0.3 + 3 * edges.correlation**2).tolist(),
            alpha=0.45,
            zorder=1,
        )
    )
    x, y = np.array([places[gene] for gene in nodes.gene]).T
    depth = np.clip(-nodes.average_effect.fillna(0).to_numpy(), 0, None)
    colours = [_CENTRE] + [_PARTNER] * (len(nodes) - 1)
    axes.scatter(x, y, 120 + 900 * depth / max(depth.max(), 1), colours, edgecolors="white", zorder=2)
    halo = [withStroke(linewidth=2, foreground="white")]
    for symbol, *place in zip(nodes.symbol, x, y, strict=True):
        axes.annotate(symbol, tuple(place), ha="center", va="center", size=9, parse_math=False, path_effects=halo)
    centre = nodes.symbol.iloc[0]
    title = f"Co-dependencies of {centre}" if len(edges) else f"No gene correlates strongly with {centre}"
    axes.set_title(title, parse_math=False)
    axes.set_axis_off()
    axes.margins(0.1)
    keys = [
        Line2D([], [], color=_TOGETHER, label="positive correlation"),
        Line2D([], [], color=_OPPOSED, label="negative correlation"),
        Line2D([], [], color=_PARTNER, marker="o", markersize=11, linestyle="", label="larger: more essential"),
    ]
    figure.legend(handles=keys, loc="outside lower center", ncols=3, frameon=False)
    return figure


def _layout(graph: nx.Graph) -> dict[str, np.ndarray]:
    """Kamada and Kawai's, with parts that no path joins held a little apart."""
    steps = dict(nx.shortest_path_length(graph))
    apart = 1 + max(max(lengths.values()) for lengths in steps.values())
    return nx.kamada_kawai_layout(graph, {gene: dict.fromkeys(graph, apart) | steps[gene] for gene in graph})
