"""The evidence for a gene's effect: what each of its hairpins measured, beside what the fit expects of it."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from torchdemeter.models.demeter.equation import fold_change, hairpin_effect
from torchdemeter.results.datasets import CHUNK
from torchdemeter.results.reader import Results

ALL_LINES = -1  # in place of a line: the mean of those that measured the hairpin
_LINES_AT_ONCE = 2 * CHUNK[0]


def hairpin_evidence(run: Results, lines: np.ndarray, genes: np.ndarray) -> pd.DataFrame:
    """A row for each hairpin of `genes[i]` that was measured in `lines[i]`, by gene, line and hairpin.

    `line`, `gene` and `hairpin` are indices. `measured`, its mean in all lines (`usual`) and the fitted `on_target`
    and `seed` parts are log2 fold changes. `implied` is the gene's effect by this hairpin alone, on the reported scale.
    Results of format 1 have no measured values, so they give every hairpin of the line's batches.
    """
    library = run.library
    order = np.lexsort((lines, genes))
    members = library.gene_incidence.T.tocsr()[genes[order]].tocoo()
    line, gene, hairpin = lines[order][members.row], genes[order][members.row], members.col
    means, usual = _measurements(run, line, hairpin)
    screened = ~np.isnan(means[2])
    line, gene, hairpin, usual, measured, offset, scale, gain = (
        array[screened] for array in (line, gene, hairpin, usual, *means)
    )

    # As in `predict`, a blank effect counts as its gene's or seed's mean.
    effect = run.scale.invert(_at(run, "gene_effect", line, gene, run.array("genes/average_effect")))
    effect = np.where(np.isnan(effect), run.array("genes/mean_effect")[gene], effect)
    carried, seed_means = library.seed_incidence[hairpin].tocoo(), run.array("seeds/mean_effect")
    seeds = _at(run, "seed_effect", line[carried.row], carried.col, seed_means)
    seeds = np.bincount(
        carried.row, carried.data * np.where(np.isnan(seeds), seed_means[carried.col], seeds), len(line)
    )
    efficacy, seed_efficacy = (run.array(f"hairpins/{kind}_efficacy")[hairpin] for kind in ("gene", "seed"))
    seed = fold_change(hairpin_effect(seeds=seeds, seed_efficacy=seed_efficacy), screen_scale=scale)
    # Over several lines, the mean of scale times signal is not the product of their means.
    on_target = fold_change(hairpin_effect(genes=effect, gene_efficacy=efficacy), screen_scale=gain)
    columns = {"line": line, "gene": gene, "hairpin": hairpin, "measured": measured, "usual": usual}
    columns |= {"on_target": on_target, "seed": seed if len(seed_means) else np.full(len(line), np.nan)}
    implied = run.scale.apply((measured - offset - seed) / np.where(gain > 0, gain, np.nan))
    return pd.DataFrame(columns | {"implied": implied, "efficacy": efficacy}, copy=False)


def _at(run: Results, matrix: str, lines: np.ndarray, columns: np.ndarray, average: np.ndarray) -> np.ndarray:
    """The matrix at each of `lines` and `columns`, or for `ALL_LINES`, the column's `average`."""
    values, block = average[columns], lines // _LINES_AT_ONCE
    for index in np.flatnonzero(np.bincount(block[block >= 0])):
        start, own = index * _LINES_AT_ONCE, np.flatnonzero(block == index)
        values[own] = run.array(matrix, np.s_[start : start + _LINES_AT_ONCE])[lines[own] - start, columns[own]]
    return values


def _measurements(run: Results, line: np.ndarray, hairpin: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[4, rows]: means over the screens that measured each row, and [rows]: its hairpin's mean in all lines.

    The means are of the fold change, the screen's offset, its scale, and its scale times the line's signal.
    """
    offsets, scales, signals = map(run.array, ("screens/offset", "screens/scale", "lines/screen_signal"))
    own, overall = np.zeros((5, len(line))), np.zeros((5, len(run.file["hairpins/id"])))
    for batch, lines, hairpins, values, present in _blocks(run):
        terms = np.stack([offsets[batch], scales[batch], scales[batch] * signals, np.ones_like(signals)])[:, lines]
        overall[:, hairpins] += np.vstack([np.where(present, values, 0).sum(0), terms @ present.astype(np.float32)])
        row_of, column_of = np.full(len(signals) + 1, -1), np.full(overall.shape[1], -1)  # the last is ALL_LINES
        row_of[lines], column_of[hairpins] = np.arange(len(lines)), np.arange(len(hairpins))
        here = np.flatnonzero(row_of[line] >= 0)
        row, column = row_of[line[here]], column_of[hairpin[here]]
        kept = (column >= 0) & present[row, column]
        here, row, column = here[kept], row[kept], column[kept]
        for sums, added in zip(own, (values[row, column], *(term[row] for term in terms)), strict=True):
            sums[here] += added
    own[:, line == ALL_LINES] = overall[:, hairpin[line == ALL_LINES]]
    own, overall = (sums[:4] / np.where(sums[4] > 0, sums[4], np.nan) for sums in (own, overall))
    return own, overall[0, hairpin]


def _blocks(run: Results) -> Iterator[tuple[int, np.ndarray, np.ndarray, np.ndarray, np.ndarray]]:
    """A batch, some of its lines, its hairpins, their [lines, hairpins] fold changes, and which were measured."""
    stored = run.has("measured")
    for batch, terms in enumerate(zip(run.array("screens/scale"), run.array("hairpin_offsets/mean"), strict=True)):
        lines, hairpins = (
            run.array(f"measured/{batch}/{axis}") if stored else np.flatnonzero(~np.isnan(term))
            for axis, term in zip(("lines", "hairpins"), terms, strict=True)
        )
        for start in range(0, len(lines), _LINES_AT_ONCE):
            part = np.s_[start : start + _LINES_AT_ONCE]
            shape = len(lines[part]), len(hairpins)
            values = run.array(f"measured/{batch}/values", part) if stored else np.full(shape, np.nan)
            yield batch, lines[part], hairpins, values, ~np.isnan(values) if stored else np.ones(shape, bool)
