"""The tables in the report of a fit, and the choice of what to leave out of a large one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from torchdemeter.reporting.fits.hairpins import ALL_LINES, hairpin_evidence
from torchdemeter.reporting.packing import labels_at, rounded_up
from torchdemeter.reporting.page import MOST_BYTES
from torchdemeter.results.datasets import CHUNK, HIT_FDR
from torchdemeter.results.lookup import find_gene
from torchdemeter.results.reader import Results

MOST_EXACT_HITS = 50_000
# What a row takes in the page, at most, as measured.
_EFFECT_BYTES, _EXACT_BYTES, _HAIRPIN_BYTES = 5, 35, 11
_EFFECTS_SHARE = 0.65  # of the page; the rest is kept for hairpins
_BLOCK_VALUES = 1_000_000
_MATRICES = {
    "effect": "gene_effect", "sd": "gene_effect_sd", "probability": "dependency_probability", "fdr": "dependency_fdr",
}  # fmt: skip


@dataclass(frozen=True)
class FitTables:
    genes: pd.DataFrame
    effects: pd.DataFrame  # a row for a gene in a line
    hairpins: pd.DataFrame  # a row for a hairpin in a line; a blank line is the mean of all
    exact: bool  # whether hits keep every digit
    hit_fdr: float  # every hit up to this FDR is in `effects`
    whole_genes: int  # how many have every line there
    whole_hairpins: bool  # whether every row of `effects` has its hairpins


def fit_tables(run: Results, lines: Sequence[str], genes: Sequence[str]) -> FitTables:
    """As much as fits in a page, and beyond that, everything about the named `lines` and `genes`."""
    named_lines, named_genes = np.zeros(len(run.lines), bool), np.zeros(len(run.genes), bool)
    named_lines[run.line_indices(lines)] = True
    ids, symbols = run.genes.index.to_numpy(), run.genes["symbol"].to_numpy()
    named_genes[[find_gene(name, ids, symbols, run.path) for name in genes]] = True
    summary = _gene_summary(run)
    n_hits = int(summary["n_hits"].sum())
    exact = n_hits <= MOST_EXACT_HITS
    room = MOST_BYTES - exact * n_hits * _EXACT_BYTES
    most_rows = int(_EFFECTS_SHARE * room / _EFFECT_BYTES)
    hit_fdr = HIT_FDR if n_hits <= most_rows else _strictest_needed(run, most_rows)
    whole = _whole_genes(summary, most_rows - n_hits) | named_genes
    effects = pd.concat(_effects(run, whole, named_lines, hit_fdr, exact), ignore_index=True)
    line, gene = effects.pop("line").to_numpy(), effects.pop("gene").to_numpy()

    sizes = summary["n_hairpins"].to_numpy()
    most_rows = (room - len(effects) * _EFFECT_BYTES) // _HAIRPIN_BYTES
    shown = np.ones(len(effects), bool)
    if sizes[gene].sum() > most_rows and len(run.lines) > 1:
        shown = _surest_hits(effects, gene, sizes, most_rows - sizes.sum()) | named_lines[line] | named_genes[gene]
    averaged = np.arange(0 if shown.all() and len(effects) == summary["n_lines"].sum() else len(summary))
    evidence = hairpin_evidence(
        run, np.append(line[shown], np.full(len(averaged), ALL_LINES)), np.append(gene[shown], averaged)
    )
    for key in "gene", "symbol", "flag":
        effects[key] = labels_at(summary[key], gene)
    for key in "filtered", "n_lines", "n_hairpins":
        effects[key] = summary[key].to_numpy()[gene]
    effects["cell_line"] = labels_at(run.labels("lines"), line)
    for index, (_, column) in enumerate(line_notes(run).items()):
        effects[f"note_{index}"] = labels_at(column, line)
    return FitTables(summary, effects, _hairpins(run, evidence), exact, hit_fdr, int(whole.sum()), bool(shown.all()))


def line_notes(run: Results) -> pd.DataFrame:
    """The first two columns of the cell-line table that sort lines into groups, with a lineage before the others."""
    table = run.cell_lines
    groups = [name for name in table if 1 < table[name].nunique() < len(table)]
    return table[sorted(groups, key=lambda name: "lineage" not in name.lower())[:2]]


def _blocks(run: Results, keys: Sequence[str]) -> Iterator[tuple[slice, dict[str, np.ndarray]]]:
    """A few genes at a time, and their [genes, lines] values."""
    width = CHUNK[1] * max(1, _BLOCK_VALUES // (CHUNK[1] * len(run.lines)))
    for start in range(0, len(run.genes), width):
        part = np.s_[start : start + width]
        yield part, {key: run.array(_MATRICES[key], np.s_[:, part]).T for key in keys}


def _gene_summary(run: Results) -> pd.DataFrame:
    genes = run.genes
    blocks = [
        (np.fmin.reduce(own["effect"], 1), np.fmin.reduce(own["fdr"], 1), (own["fdr"] <= HIT_FDR).sum(1))
        for _, own in _blocks(run, ("effect", "fdr"))
    ]
    lowest, fdr, n_hits = map(np.concatenate, zip(*blocks, strict=True))
    table = genes[["symbol", "n_lines", "n_hairpins", "filtered"]].assign(
        effect=genes["average_effect"],
        lowest=lowest,
        fdr=fdr,
        n_hits=n_hits,
        flag=genes["filter_reason"],
        control=np.select([genes["positive_control"], genes["negative_control"]], ["positive", "negative"], ""),
    )
    return table.reset_index().astype({"n_lines": np.int32, "n_hairpins": np.int32})


def _strictest_needed(run: Results, most_rows: int) -> float:
    """The highest FDR, of a few round ones, whose hits fit; negative if none does."""
    cuts = np.array([0.05, 0.01, 0.001, 0.0001])
    counts = sum((own["fdr"][..., None] <= cuts).sum((0, 1)) for _, own in _blocks(run, ["fdr"]))
    return float(np.append(cuts[counts <= most_rows], -1)[0])


def _whole_genes(genes: pd.DataFrame, more_rows: int) -> np.ndarray:
    """[genes]: those with room for every line: hits first, and of those, the ones that some line needs unusually."""
    order = np.lexsort((genes["lowest"] - genes["effect"], genes["n_hits"] == 0))
    others = (genes["n_lines"] - genes["n_hits"]).to_numpy()
    whole = (others == 0) & (more_rows >= 0)
    whole[order] |= others[order].cumsum() <= more_rows
    return whole


def _effects(run: Results, genes: np.ndarray, lines: np.ndarray, fdr: float, exact: bool) -> Iterator[pd.DataFrame]:
    """Every hit at `fdr`, and all of the marked `genes` and `lines`. By gene, which packs best."""
    for part, block in _blocks(run, list(_MATRICES)):
        kept = (genes[part, None] | lines | (block["fdr"] <= fdr)) & ~np.isnan(block["effect"])
        gene, line = np.nonzero(kept)
        values = {key: matrix[kept] for key, matrix in block.items()}
        hit = values["fdr"] <= HIT_FDR
        for key, own in values.items():
            values[key] = np.where(exact & hit, own, rounded_up(own) if key == "fdr" else own.round(2))
        yield pd.DataFrame(
            {"line": line.astype(np.int32), "gene": (part.start + gene).astype(np.int32), "hit": hit} | values
        )


def _surest_hits(effects: pd.DataFrame, gene: np.ndarray, sizes: np.ndarray, most_rows: int) -> np.ndarray:
    """[effects]: the hits with room for their hairpins: each gene's surest, then each gene's second, and so on."""
    hits = effects.loc[effects["hit"], ["fdr", "effect"]].sort_values(["fdr", "effect"], kind="stable").index.to_numpy()
    hits = hits[np.argsort(pd.Series(hits).groupby(gene[hits]).cumcount().to_numpy(), kind="stable")]
    shown = np.zeros(len(effects), bool)
    shown[hits] = sizes[gene[hits]].cumsum() <= most_rows
    return shown


def _hairpins(run: Results, evidence: pd.DataFrame) -> pd.DataFrame:
    line, gene, hairpin = (evidence.pop(key).to_numpy() for key in ("line", "gene", "hairpin"))
    return (
        evidence.round(2)
        .astype(np.float32)
        .assign(
            cell_line=labels_at([*run.labels("lines"), ""], line),
            gene=labels_at(run.genes.index, gene),
            reagent=labels_at(run.labels("hairpins"), hairpin),
            n_genes=run.array("hairpins/n_genes")[hairpin],
        )
    )
