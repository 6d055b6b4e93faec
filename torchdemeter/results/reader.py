"""The results of a fit, labelled, and read from disk only when asked for."""

import json
from collections.abc import Iterator, Sequence
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from torchdemeter.errors import InputError
from torchdemeter.io import hdf5
from torchdemeter.io.records import some
from torchdemeter.library.pools import POOL_JOINER
from torchdemeter.results.datasets import CHUNK, GENE_MATRICES, HIT_FDR, INDEX_NAMES, MATRICES, RESULTS
from torchdemeter.results.locations import find_results
from torchdemeter.results.lookup import find_gene, find_lines
from torchdemeter.results.scaling import Scale

if TYPE_CHECKING:
    from torchdemeter.library.reagents import Library

_DATASETS = {dataset.path: dataset for dataset in RESULTS.datasets}
_FLAGS = {dataset.path for dataset in RESULTS.datasets if dataset.kind == "flag"}
_CALLED = {
    "effect": "gene_effect",
    "sd": "gene_effect_sd",
    "probability": "dependency_probability",
    "fdr": "dependency_fdr",
}
_BLOCK_VALUES = 4_000_000


class Results:
    """A finished run, from its folder or its `results.h5`.

    Matrices have cell lines as rows, and NaN for blanks. The file stays open until `close`, so a run that is
    replaced on disk never mixes with this one.
    """

    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = find_results(path)
        self.file = hdf5.open_checked(self.path, RESULTS)

    @cached_property
    def gene_effect(self) -> pd.DataFrame:
        """Cell lines by genes: the posterior mean effect of knockdown, in `units`."""
        return self._matrix("gene_effect")

    @cached_property
    def gene_effect_sd(self) -> pd.DataFrame:
        """Cell lines by genes: the posterior SD of `gene_effect`."""
        return self._matrix("gene_effect_sd")

    @cached_property
    def dependency_probability(self) -> pd.DataFrame:
        """Cell lines by genes: the probability that the effect is below the fit's threshold."""
        return self._matrix("dependency_probability")

    @cached_property
    def dependency_fdr(self) -> pd.DataFrame:
        """Cell lines by genes: the expected share of false calls among the line's genes at least this probable."""
        return self._matrix("dependency_fdr")

    @cached_property
    def unshrunk_effect(self) -> pd.DataFrame:
        """Cell lines by genes: the estimate without the gene's prior, in `units`, for downstream tests."""
        return self._matrix("unshrunk_effect")

    @cached_property
    def unshrunk_se(self) -> pd.DataFrame:
        """Cell lines by genes: the standard error of `unshrunk_effect`."""
        return self._matrix("unshrunk_se")

    @cached_property
    def seed_effect(self) -> pd.DataFrame:
        """Cell lines by seeds: the posterior mean effect, in fold-change units."""
        return self._matrix("seed_effect")

    @cached_property
    def seed_effect_sd(self) -> pd.DataFrame:
        """Cell lines by seeds: the posterior SD of `seed_effect`."""
        return self._matrix("seed_effect_sd")

    @cached_property
    def genes(self) -> pd.DataFrame:
        """A row per gene. `average_effect` is in `units`; the model's terms are in fold-change units."""
        return self._table("genes")

    @cached_property
    def library(self) -> "Library":
        """The hairpins, genes and seeds that the run was fitted to, and which acts on which."""
        # These import scipy, which reading a gene should not wait for.
        from torchdemeter.library.building import sequences_in_labels
        from torchdemeter.library.reagents import Library

        hairpins, genes, symbols, seeds = map(self.array, ("hairpins/id", "genes/id", "genes/symbol", "seeds/id"))
        targets, windows = (self.array(f"library/{name}").astype(np.int64) for name in ("targets", "windows"))
        kind, stored = self.array("library/sequence_kind"), self.has("hairpins/sequence")
        sequences = self.array("hairpins/sequence") if stored else sequences_in_labels(hairpins, kind)
        return Library(hairpins, genes, symbols, seeds, targets, windows, kind, sequences)

    @cached_property
    def seeds(self) -> pd.DataFrame:
        """A row per seed."""
        return self._table("seeds")

    @cached_property
    def hairpins(self) -> pd.DataFrame:
        """A row per hairpin, with its efficacies and its seeds. A pool's seeds are joined by "+"."""
        seeds, table = np.append(self.array("seeds/id"), "")[self.array("library/windows")], self._table("hairpins")
        for first, name in enumerate(("seed_2_8", "seed_1_7") if seeds.size else ()):
            table[name] = [POOL_JOINER.join(filter(None, own)) for own in seeds[:, first::2].tolist()]
        return table

    @cached_property
    def targets(self) -> pd.DataFrame:
        """A row for each hairpin and gene that it targets."""
        hairpins, genes = self.array("library/targets").T
        return pd.DataFrame({"hairpin": self.labels("hairpins")[hairpins], "gene": self.labels("genes")[genes]})

    @cached_property
    def lines(self) -> pd.DataFrame:
        """A row per cell line."""
        return self._table("lines")

    @cached_property
    def cell_lines(self) -> pd.DataFrame:
        """A row per cell line, with the columns of the table that `fit` was given, as text. A blank is ""."""
        if not self.has("cell_lines/values"):
            return pd.DataFrame(index=self.labels("lines"))
        return pd.DataFrame(self.array("cell_lines/values"), self.labels("lines"), self.array("cell_lines/columns"))

    @cached_property
    def hits(self) -> pd.DataFrame:
        """The calls at an FDR of 0.1, as in `hits.csv`."""
        return self.calls(HIT_FDR)

    @cached_property
    def screens(self) -> pd.DataFrame:
        """A row for each cell line in each batch."""
        return self._by_batch("screens", "lines")

    @cached_property
    def hairpin_offsets(self) -> pd.DataFrame:
        """A row for each hairpin in each batch."""
        return self._by_batch("hairpin_offsets", "hairpins")

    @cached_property
    def record(self) -> dict[str, Any]:
        """The version, settings, input hashes, what was dropped or merged, and the course of training."""
        return json.loads(self.array("record"))

    @cached_property
    def scale(self) -> Scale:
        """How the reported gene effects follow from those in fold-change units."""
        return Scale(*(self.array(f"scale/{name}").item() for name in ("shift", "unit", "from_controls")))

    @property
    def units(self) -> str:
        """Whether gene effects are on the control scale or in fold-change units, in words."""
        return self.scale.units

    def gene(self, name: str | int) -> pd.DataFrame:
        """One gene in every cell line, found by id, symbol or family member, without reading the other genes."""
        genes = self.array("genes/id")
        column = find_gene(str(name), genes, self.array("genes/symbol"), self.path)
        return self._estimates(np.s_[:, column], self.labels("lines")).rename_axis(columns=genes[column])

    def line(self, name: str) -> pd.DataFrame:
        """Every gene in one cell line, without reading the other lines."""
        [row] = self.line_indices([name])
        return self.genes[["symbol", "filtered"]].join(self._estimates(row, self.labels("genes")))

    def top(self, n: int = 10, *, line: str | None = None) -> pd.DataFrame:
        """The `n` strongest dependencies of those that pass the filters, if any do: on average, or in one `line`."""
        if line is None:
            columns = ["symbol", "filtered", "average_effect", "n_dependent", "n_lines", "n_hairpins"]
            table, effect = self.genes[columns], "average_effect"
        else:
            table, effect = self.line(line), "gene_effect"
        table = table[table[effect].notna()]
        return table[~table["filtered"] | table["filtered"].all()].drop(columns="filtered").nsmallest(n, effect)

    def calls(self, fdr: float) -> pd.DataFrame:
        """A row for each gene that a cell line depends on at this `fdr`: by line, and then the surest first."""
        lines, genes = self.labels("lines"), self.genes
        height = CHUNK[0] * max(1, _BLOCK_VALUES // (CHUNK[0] * len(genes)))
        blocks = []
        for start in range(0, len(lines), height):
            rows = slice(start, start + height)
            line, gene = called = np.nonzero(self.array("dependency_fdr", rows) <= fdr)
            values = {name: self.array(path, rows)[called] for name, path in _CALLED.items()}
            order = np.lexsort((values["effect"], values["fdr"], line))
            blocks.append([array[order] for array in (start + line, gene, *values.values())])
        line, gene, *columns = map(np.concatenate, zip(*blocks, strict=True))
        labels = {"cell_line": lines[line], "gene": genes.index[gene], "symbol": genes["symbol"].array[gene]}
        filtered = genes["filtered"].array[gene]
        return pd.DataFrame({**labels, **dict(zip(_CALLED, columns, strict=True)), "filtered": filtered})

    def fold_changes(self, batch: str, lines: Sequence[str] | None = None) -> pd.DataFrame:
        """The measured values of one batch: its cell lines, or the named ones, by its hairpins. NaN is missing."""
        group = f"measured/{self.batch_index(batch)}"
        if not self.has(group):
            raise InputError(f"{self.path} is from version 0.1.0, which kept no measured values. Fit the run again.")
        screened, hairpins = self.array(f"{group}/lines"), self.array(f"{group}/hairpins")
        wanted = screened if lines is None else self.line_indices(lines)
        rows, values = pd.Index(screened).get_indexer(wanted), np.full((len(wanted), len(hairpins)), np.nan, np.float32)
        increasing, order = np.unique(rows[rows >= 0], return_inverse=True)
        values[rows >= 0] = self.array(f"{group}/values", () if lines is None else increasing)[order]
        return pd.DataFrame(values, self.labels("lines")[wanted], self.labels("hairpins")[hairpins], copy=False)

    def effects(self, name: str, *, sd: bool = False) -> pd.DataFrame:
        """Cell lines by the labels of a further incidence: its effects in fold-change units, or their SDs."""
        names = self.array("further/name") if self.has("further/name") else np.array([], object)
        if name not in names:
            raise InputError(f"{self.path} has no incidence {name!r}. It has {some(pd.unique(names)) or 'none'}.")
        own = np.flatnonzero(names == name)
        values = self.array("further_effect_sd" if sd else "further_effect", np.s_[:, own[0] : own[-1] + 1])
        return pd.DataFrame(values, self.labels("lines"), pd.Index(self.array("further/id")[own], name=name))

    def unscaled(self, matrix: str, lines: Sequence[str] | None = None) -> pd.DataFrame:
        """A matrix in fold-change units, for the named `lines` in the order given, or for all. It is not cached."""
        if matrix not in (stored := [known.path for known in MATRICES if self.has(known.path)]):
            raise InputError(f"{self.path} has no matrix {matrix!r}. It has {', '.join(stored)}.")
        frame = self._matrix(matrix, None if lines is None else self.line_indices(lines))
        return self.scale.for_matrix(matrix).invert(frame)

    def column_blocks(self, matrix: str) -> Iterator[pd.DataFrame]:
        """A matrix as it is stored but transposed, a few genes or seeds at a time. There is at least one block."""
        lines, columns = (self.labels(axis) for axis in _DATASETS[matrix].axes)
        width = CHUNK[1] * max(1, _BLOCK_VALUES // (CHUNK[1] * len(lines)))
        for start in range(0, max(1, len(columns)), width):
            part = slice(start, start + width)
            yield pd.DataFrame(self.array(matrix, np.s_[:, part]).T, columns[part], lines, copy=False)

    def line_indices(self, names: Sequence[str]) -> np.ndarray:
        """The rows that the named cell lines have in every matrix."""
        return find_lines([names] if isinstance(names, str) else names, self.array("lines/id"), self.path)

    def batch_index(self, name: str) -> int:
        """The place of the named batch among the inputs."""
        batches = self.array("batches/id").tolist()
        if name not in batches:
            raise InputError(f"{self.path} has no batch {name!r}. It has {some(batches)}.")
        return batches.index(name)

    def labels(self, axis: str) -> pd.Index:
        """The names along an axis: genes, seeds, hairpins, lines or batches."""
        return pd.Index(self.array(f"{axis}/id"), name=INDEX_NAMES[axis])

    def has(self, path: str) -> bool:
        """Whether the file holds an optional dataset."""
        self._require_open()
        with hdf5.damage_reported(self.path):
            return path in self.file

    def array(self, path: str, selection: Any = ()) -> Any:
        """A dataset of the file as it is stored, or a part of it."""
        self._require_open()
        values = hdf5.read(self.file, path, selection)
        return values.astype(bool) if path in _FLAGS else values

    def close(self) -> None:
        self.file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        if not self.file:
            return f"<{type(self).__name__} {self.path}: closed>"
        sizes = ", ".join(f"{axis} {len(self.file[f'{axis}/id']):,}" for axis in INDEX_NAMES)
        return f"<{type(self).__name__} {self.path}: {sizes}; {self.units}>"

    def _require_open(self) -> None:
        if not self.file:
            raise InputError(f"{self.path} has been closed. Load it again.")

    def _matrix(self, path: str, rows: np.ndarray | None = None) -> pd.DataFrame:
        lines, columns = (self.labels(axis) for axis in _DATASETS[path].axes)
        if rows is None:
            return pd.DataFrame(self.array(path), lines, columns, copy=False)
        increasing, order = np.unique(rows, return_inverse=True)
        values = self.array(path, increasing)[order] if len(columns) else np.empty((len(rows), 0), np.float32)
        return pd.DataFrame(values, lines[rows], columns, copy=False)

    def _estimates(self, selection: Any, index: pd.Index) -> pd.DataFrame:
        return pd.DataFrame({matrix.path: self.array(matrix.path, selection) for matrix in GENE_MATRICES}, index)

    def _columns(self, group: str) -> dict[str, np.ndarray]:
        paths = (path for path in _DATASETS if path.startswith(f"{group}/") and path != f"{group}/id")
        return {path.removeprefix(f"{group}/"): self.array(path) for path in paths if self.has(path)}

    def _table(self, axis: str) -> pd.DataFrame:
        return pd.DataFrame(self._columns(axis), self.labels(axis))

    def _by_batch(self, group: str, axis: str) -> pd.DataFrame:
        index = pd.MultiIndex.from_product([self.labels("batches"), self.labels(axis)])
        table = pd.DataFrame({name: values.ravel() for name, values in self._columns(group).items()}, index)
        return table.dropna(how="all")
