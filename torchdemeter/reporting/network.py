"""The figure of a co-dependency network: as SVG, and for those who have matplotlib, in any of its formats."""

from typing import TYPE_CHECKING

import networkx as nx
import numpy as np
import pandas as pd

from torchdemeter.errors import InputError
from torchdemeter.reporting.charts import BLUE, ORANGE, RED
from torchdemeter.reporting.rendering import template

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PARTNER = "#c9d6e3"
_SIDE = 504  # points
_KEY = "Blue: positive correlation. Orange: negative correlation. Larger: more essential."


class Network:
    """The tables of `codependency`, laid out in points. A gene's area grows with its average dependency."""

    def __init__(self, nodes: pd.DataFrame, edges: pd.DataFrame) -> None:
        places = _SIDE * (0.5 + 0.4 * _layout(nodes, edges))
        depth = (-nodes["average_effect"].fillna(0).to_numpy()).clip(0)
        self.nodes = places.assign(
            symbol=nodes["symbol"].to_numpy(),
            diameter=np.sqrt(120 + 900 * depth / max(depth.max(), 1)),
            colour=[ORANGE] + [_PARTNER] * (len(nodes) - 1),
        )
        self.edges = edges.assign(
            width=0.3 + 3 * edges["correlation"] ** 2, colour=np.where(edges["correlation"] > 0, BLUE, RED)
        )
        self.edges = self.edges.join(places, on="gene").join(places, on="partner", rsuffix="2")
        centre = nodes["symbol"].iloc[0]
        self.title = f"Co-dependencies of {centre}" if len(edges) else f"No gene correlates strongly with {centre}"

    def svg(self) -> str:
        return template("network.svg").render(vars(self), side=_SIDE, key=_KEY)

    def figure(self) -> "Figure":
        try:
            from matplotlib.figure import Figure
        except ImportError as error:
            raise InputError('A figure needs matplotlib: pip install "torchdemeter[matplotlib]".') from error
        figure, nodes = Figure(figsize=(_SIDE / 72, _SIDE / 72), layout="constrained"), self.nodes
        axes = figure.add_subplot(xlim=(0, _SIDE), ylim=(_SIDE, 0))
        for edge in self.edges.itertuples():
            axes.plot([edge.x, edge.x2], [edge.y, edge.y2], color=edge.colour, lw=edge.width, alpha=0.45, zorder=1)
        axes.scatter(nodes["x"], nodes["y"], nodes["diameter"] ** 2, nodes["colour"], edgecolors="white", zorder=2)
        for node in nodes.itertuples():
            axes.annotate(node.symbol, (node.x, node.y), ha="center", va="center", size=9, parse_math=False)
        axes.set_title(self.title, parse_math=False)
        axes.set_axis_off()
        figure.supxlabel(_KEY, size=10)
        return figure


def _layout(nodes: pd.DataFrame, edges: pd.DataFrame) -> pd.DataFrame:
    """Kamada and Kawai's, between -1 and 1, with parts that no path joins held a little apart."""
    graph: nx.Graph = nx.Graph()
    graph.add_nodes_from(nodes["gene"])
    graph.add_edges_from(zip(edges["gene"], edges["partner"], strict=True))
    steps = dict(nx.shortest_path_length(graph))
    apart = 1 + max(max(lengths.values()) for lengths in steps.values())
    places = nx.kamada_kawai_layout(graph, {gene: dict.fromkeys(graph, apart) | steps[gene] for gene in graph})
    return pd.DataFrame.from_dict(places, orient="index", columns=["x", "y"])
