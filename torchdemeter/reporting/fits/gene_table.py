"""The table of a fit's genes, on average and in single cell lines."""

from collections.abc import Sequence

import numpy as np

from torchdemeter.io.words import counted
from torchdemeter.reporting.fits.splitting import HairpinSplit
from torchdemeter.reporting.page import MOST_VALUES, Columns, Explorer, Field
from torchdemeter.results.reader import Results

MOST_LINES = 1000
_LOWEST = 5  # lines named for each gene
_FIELDS = (
    Field("symbol", "Gene"),
    Field("id", "ID"),
    Field("effect", "Effect", 2),
    Field("sd", "SD", 2),
    Field("probability", "P(dependent)", 2),
    Field("fdr", "FDR", 3),
    Field("lowest", "Lowest", 2),
    Field("n_dependent", "Dependent lines", 0),
    Field("n_lines", "Lines", 0),
    Field("n_hairpins", "Hairpins", 0),
    Field("control", "Control"),
    Field("filter_reason", "Filter"),
)
_HAIRPIN_FIELDS = (
    Field("reagent", "Hairpin"),
    Field("on_target", "On-target", 2),
    Field("seed", "Seed", 2),
    Field("other", "Other", 2),
    Field("gene_efficacy", "Gene efficacy", 2),
    Field("seed_efficacy", "Seed efficacy", 2),
    Field("n_genes", "Genes targeted", 0),
)
_MATRICES = {
    "effect": "gene_effect", "sd": "gene_effect_sd", "probability": "dependency_probability", "fdr": "dependency_fdr",
}  # fmt: skip


def explorer(run: Results, only: Sequence[str]) -> Explorer:
    """It has the lines `only`, or else every line if all of them fit."""
    split, genes, lines = HairpinSplit(run), run.genes, run.labels("lines")
    caption = (
        f"Effects are {'on the' if run.scale.from_controls else 'in'} {run.units}. "
        f"A line depends on a gene if the effect is probably below {run.record['settings']['threshold']:g}. "
        "Filtered genes start at the end. Click a heading to sort, and a gene to see its hairpins."
    )
    each = 3 * len(split.gene) + len(_MATRICES) * len(genes)
    if not only and len(lines) > np.clip(MOST_VALUES // each, 1, MOST_LINES):
        caption += " The run is too large to hold every line here; add some with torchdemeter report --only."
    elif not only:
        only = list(lines)

    views: dict[str, Columns] = {}
    shared: Columns = {
        "symbol": genes["symbol"],
        "n_hairpins": genes["n_hairpins"],
        "filter_reason": genes["filter_reason"],
    }
    if len(lines) > 1:
        lowest, shared["lowest_lines"] = _lowest_lines(run)
        average = {"effect": genes["average_effect"], "lowest": lowest, **genes[["n_dependent", "n_lines"]]}
        views[f"Average of {counted(len(lines), 'cell line')}"] = average | split.on_average()
    if only:
        rows, order = np.unique(run.line_indices(only), return_inverse=True)
        matrices = {key: run.array(matrix, rows) for key, matrix in _MATRICES.items()}
        for name, row, parts in zip(only, order, split.in_lines(only), strict=True):
            views[name] = {key: matrix[row] for key, matrix in matrices.items()} | parts
    if (genes["symbol"] != genes.index).any():
        shared["id"] = genes.index.to_numpy()
    kinds = [genes["positive_control"], genes["negative_control"]]
    if np.any(kinds):
        shared["control"] = np.select(kinds, ["positive", "negative"], "")
    shared |= {
        "row": split.gene,
        "reagent": run.array("hairpins/id")[split.hairpin],
        "gene_efficacy": split.gene_efficacy,
        "n_genes": run.array("hairpins/n_genes")[split.hairpin],
    }
    if split.windows.size:
        shared["seed_efficacy"] = split.seed_efficacy
    about_hairpins = (
        "Each hairpin's fitted fold change, before a screen's scale and offsets. A dependency is convincing when "
        "several hairpins show it on target. Other is the hairpin's other genes and unexplained off-target effect."
    )
    notes = [Field("lowest_lines", "Lowest effects")]
    return Explorer(
        "Genes", caption, _FIELDS, "effect", shared, views, about_hairpins, _HAIRPIN_FIELDS, notes, "filter_reason"
    )


def _lowest_lines(run: Results) -> tuple[np.ndarray, np.ndarray]:
    """[genes]: the lowest effect in any line, and the few lowest in words."""
    names, lowest, words = run.labels("lines").tolist(), [], []
    for block in run.column_blocks("gene_effect"):
        values = np.nan_to_num(np.ascontiguousarray(block), copy=False, nan=np.inf)
        genes, ranks = np.arange(len(values)), []
        for _ in range(min(_LOWEST, len(names))):
            line = values.argmin(1)
            ranks.append((line, values[genes, line]))
            values[genes, line] = np.inf
        lines, effects = (np.column_stack(side).tolist() for side in zip(*ranks, strict=True))
        lowest.append(ranks[0][1])
        words += [
            ", ".join(f"{names[line]} ({effect:.2f})" for line, effect in zip(*gene, strict=True) if effect < np.inf)
            for gene in zip(lines, effects, strict=True)
        ]
    return np.concatenate(lowest), np.array(words, object)
