"""One set of results from a reference and the runs that were scored against it. Nothing is fitted again."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from torchdemeter.assays.screens.batches import Batch, Screens, unused_name
from torchdemeter.library.controls import Controls
from torchdemeter.library.joining import gene_places, join_libraries
from torchdemeter.results.datasets import CHUNK, MATRICES, TERMS
from torchdemeter.results.reader import Results
from torchdemeter.results.store import write_results

_LINES_AT_ONCE = 4 * CHUNK[0]


@dataclass(frozen=True, eq=False)
class _Part:
    """A run, and where each entry of the merged axes lies in it; -1 for those that it does not supply."""

    run: Results
    places: dict[str, np.ndarray]

    def spread(self, path: str, axes: Sequence[str]) -> np.ndarray:
        """One of its terms on the merged axes."""
        values = self.run.array(path).astype(np.float32)
        for dimension, axis in enumerate(axes):
            values = _taken(values, self.places[axis], dimension)
        return values


@dataclass(frozen=True, eq=False)
class _MeasuredRows:
    run: Results
    path: str
    rows: np.ndarray

    def __getitem__(self, rows: Any, /) -> np.ndarray:
        return self.run.array(self.path, self.rows[rows])


class Merger:
    """`runs` are in order of descent. A line comes whole from the last run that has it, which used its earlier
    screens too. What lines share, such as a hairpin's efficacy, comes from the first run that has it."""

    def __init__(self, runs: Sequence[Results]) -> None:
        self.runs = runs
        self.library = reduce(join_libraries, (run.library for run in runs))
        owners = {line: number for number, run in enumerate(runs) for line in run.array("lines/id")}
        self.lines = np.array(sorted(owners), object)
        owner = np.array([owners[line] for line in self.lines])
        self.parts, self.batches, origins = [], list[Batch](), []
        for number, run in enumerate(runs):
            places = {axis: run.labels(axis).get_indexer(getattr(self.library, axis)) for axis in ("hairpins", "seeds")}
            places["genes"] = gene_places(self.library.genes, run.array("genes/id"))
            places["lines"] = np.where(owner == number, run.labels("lines").get_indexer(self.lines), -1)
            self.parts.append(_Part(run, places))
            origins += [(number, index) for index in self._add_batches(self.parts[-1])]
        for number, part in enumerate(self.parts):
            part.places["batches"] = np.array([index if origin == number else -1 for origin, index in origins])

    def cell_lines(self) -> pd.DataFrame:
        """The runs' tables of cell lines, joined. Where two say different things of a line, the later wins."""
        tables = [run.cell_lines.mask(run.cell_lines == "") for run in self.runs]
        return pd.concat(tables).groupby(level=0).last().reindex(self.lines).astype(object).fillna("")

    def write(self, path: Path, cell_lines: pd.DataFrame, record: dict[str, Any]) -> None:
        screens = Screens(self.library, self.lines, tuple(self.batches), "", {}, cell_lines)
        flags = (self._first(f"genes/{kind}_control", ["genes"]) for kind in ("positive", "negative"))
        write_results(
            path,
            screens=screens,
            controls=Controls(*map(np.flatnonzero, flags)),
            terms=self._terms(),
            scale=self.runs[0].scale,
            blocks=self._blocks(),
            record=record,
            measured=all(run.has("measured") for run in self.runs),
        )

    def _add_batches(self, part: _Part) -> Iterator[int]:
        """Add those of a run's batches in which it supplies a line, and yield their places in it."""
        run, names = part.run, {batch.name for batch in self.batches}
        screened, held = (~np.isnan(run.array(path)) for path in ("screens/scale", "hairpin_offsets/mean"))
        for index, name in enumerate(run.array("batches/id")):
            lines, hairpins = (
                np.flatnonzero(np.append(flags[index], False)[part.places[axis]])
                for flags, axis in ((screened, "lines"), (held, "hairpins"))
            )
            if len(lines):
                rows = np.flatnonzero(screened[index]).searchsorted(part.places["lines"][lines])
                name = unused_name(name, names)
                names.add(name)
                self.batches.append(Batch(name, lines, hairpins, _MeasuredRows(run, f"measured/{index}/values", rows)))
                yield index

    def _first(self, path: str, axes: Sequence[str]) -> np.ndarray:
        found = (part.spread(path, axes) for part in self.parts if part.run.has(path))
        return reduce(lambda kept, later: np.where(np.isnan(kept), later, kept), found)

    def _terms(self) -> dict[str, np.ndarray]:
        shared = [term for term in TERMS if any(run.has(term.path) for run in self.runs)]
        terms = {term.path: self._first(term.path, term.axes) for term in shared}
        # A later run moves a hairpin's off-target effect a little. Its batches' offsets keep that, for predictions.
        for part in self.parts:
            moved = part.spread("hairpins/off_target", ["hairpins"]) - terms["hairpins/off_target"]
            for batch in np.flatnonzero(part.places["batches"] >= 0):
                terms["hairpin_offsets/mean"][batch] += np.nanmean(terms["screens/scale"][batch]) * moved
        return terms

    def _blocks(self) -> Iterator[dict[str, np.ndarray]]:
        matrices = [matrix for matrix in MATRICES if all(run.has(matrix.path) for run in self.runs)]
        for start in range(0, len(self.lines), _LINES_AT_ONCE):
            lines = slice(start, start + _LINES_AT_ONCE)
            yield {matrix.path: self._rows(matrix.path, matrix.axes[1], lines) for matrix in matrices}

    def _rows(self, matrix: str, axis: str, lines: slice) -> np.ndarray:
        """In fold-change units."""
        block = np.full((len(self.lines[lines]), len(getattr(self.library, axis))), np.nan, np.float32)
        for part in self.parts:
            rows = part.places["lines"][lines]
            if len(own := rows[rows >= 0]):
                stored = part.run.array(matrix, np.s_[own[0] : own[-1] + 1])[own - own[0]]
                block[rows >= 0] = _taken(part.run.scale.for_matrix(matrix).invert(stored), part.places[axis], 1)
        return block


def _taken(values: np.ndarray, places: np.ndarray, dimension: int) -> np.ndarray:
    """`values` at `places` along a dimension, and NaN where a place is -1."""
    return np.insert(values, values.shape[dimension], np.nan, dimension).take(places, dimension)
