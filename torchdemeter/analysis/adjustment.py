"""What tests across cell lines are adjusted for, and the lineages that they are checked against."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from torchdemeter.analysis.scores import Scores
from torchdemeter.assays.cell_lines import LineTable
from torchdemeter.errors import InputError
from torchdemeter.io.names import listed, one_or_many, word
from torchdemeter.io.records import Record, some
from torchdemeter.stats.covariates import Covariates

MOST_CODES = 10  # a column with more whole numbers than this is a quantity, and not a code for groups
MAX_COLUMNS = 50  # beside the factor with the most levels
LINEAGE_HEADERS = ("lineage", "OncotreeLineage", "disease", "primary_disease", "tissue", "Site_Primary")
_CCLE_NAME = re.compile(r"[A-Z0-9/-]+_([A-Z][A-Z0-9_]*)( \(ACH-\d{6}\))?")
# One of these tells CCLE's names from others with an underscore, such as A549_DMSO.
_COMMON_TISSUES = {
    "AUTONOMIC_GANGLIA", "BILIARY_TRACT", "BONE", "BREAST", "CENTRAL_NERVOUS_SYSTEM", "CERVIX", "ENDOMETRIUM",
    "HAEMATOPOIETIC_AND_LYMPHOID_TISSUE", "KIDNEY", "LARGE_INTESTINE", "LIVER", "LUNG", "OESOPHAGUS", "OVARY",
    "PANCREAS", "PLEURA", "PROSTATE", "SKIN", "SOFT_TISSUE", "STOMACH", "THYROID", "UPPER_AERODIGESTIVE_TRACT",
    "URINARY_TRACT",
}  # fmt: skip


@dataclass(frozen=True, eq=False)
class Adjustment:
    lines: np.ndarray  # the places of the scores' lines that have every covariate; the covariates are of these
    covariates: Covariates | None = None
    with_lineage: Covariates | None = None  # the same and lineage, if that is known and is not among them
    names: tuple[str, ...] = ()
    lineage_source: str = ""

    def for_groups_by(self, column: str | None) -> "Adjustment":
        """Where the groups are lineages, those are the question, and no confounder."""
        return replace(self, with_lineage=None) if word(column or "") in map(word, LINEAGE_HEADERS) else self

    def take(self, lines: np.ndarray) -> "Adjustment":
        covariates, with_lineage = (part and part[lines] for part in (self.covariates, self.with_lineage))
        return replace(self, lines=self.lines[lines], covariates=covariates, with_lineage=with_lineage)


def find_adjustment(scores: Scores, table: LineTable | None, adjust: str | Sequence[str], record: Record) -> Adjustment:
    """`adjust` names lineage, batch, or columns of `table` or else of the run's own table of cell lines."""
    names = [name for given in one_or_many(adjust) for name in listed(given)]
    columns, offered = _known_columns(scores, table, record)
    chosen = {word(name): name for name in names}
    for key, name in chosen.items():
        if key not in columns:
            mend = f"The columns are {some(offered, 12)}" if offered else "Give --cell-lines a table with that column"
            raise InputError(f"--adjust {name}: this is not known for the cell lines of {scores.source}. {mend}.")
    complete = np.all([np.ones(len(scores.lines), bool), *(columns[key][1] != "" for key in chosen)], axis=0)
    record.note("Cell lines that lack a value of --adjust are left out of the tests.", scores.lines[~complete])
    lines = np.flatnonzero(complete)
    if not len(lines):
        raise InputError(f"No cell line has all of {some(names)}. Adjust for fewer.")
    factors, numbers = [], []
    for key, name in chosen.items():
        source, cells = columns[key]
        if key not in ("lineage", "batch") and (values := _quantity(cells[lines], source)) is not None:
            numbers.append(values)
            record.note("The tests are adjusted for a linear trend in these columns.", [name])
        else:
            factors.append(cells[lines])
    covariates = Covariates.of(len(lines), factors, numbers) if chosen else None
    if covariates:
        _check_size(covariates, names)
    source, lineage = columns.get("lineage", ("", None))
    with_lineage = None
    if lineage is not None and all(columns[key][1] is not lineage for key in chosen):
        with_lineage = Covariates.of(len(lines), [*factors, lineage[lines]], numbers)
    return Adjustment(lines, covariates, with_lineage, tuple(chosen.values()), source)


def _known_columns(
    scores: Scores, table: LineTable | None, record: Record
) -> tuple[dict[str, tuple[str, np.ndarray]], list[str]]:
    """Each column's source and cells, by the `word` of its name; and the tables' own headers."""
    own = pd.DataFrame(scores.annotations).reindex(scores.lines)
    tables = [(table.source, table.about(scores.lines, record))] if table else []
    columns = {
        word(name): (f"the column {name} of {source}", cells[name].str.casefold().to_numpy(object))
        for source, cells in [(scores.source, own), *tables]
        for name in cells
        if cells[name].any()
    }
    offered = [name for _, cells in [*tables, ("", own)] for name in cells if word(name) in columns]
    if scores.batches:
        columns.setdefault("batch", ("the run's batches", np.array([scores.batches[line] for line in scores.lines])))
    spelled = [word(name) for name in LINEAGE_HEADERS if word(name) in columns]
    ccle_names = [scores.lines, *(columns[name][1] for name in ["cclename"] if name in columns)]
    tissues = [("the CCLE names", found) for found in map(_tissues, ccle_names) if found is not None]
    if lineages := [*(columns[name] for name in spelled), *tissues]:
        columns["lineage"] = lineages[0]
    return columns, offered


def _tissues(names: np.ndarray) -> np.ndarray | None:
    """What follows the first underscore, as in A549_LUNG, if these are CCLE's names."""
    tissues = np.array([found[1] if (found := _CCLE_NAME.fullmatch(name.upper())) else "" for name in names], object)
    return tissues if (tissues != "").mean() > 0.5 and _COMMON_TISSUES.intersection(tissues) else None


def _quantity(cells: np.ndarray, source: str) -> np.ndarray | None:
    """A column's numbers, unless it names groups."""
    values = pd.to_numeric(pd.Series(cells).str.replace(",", "."), errors="coerce").to_numpy(float)
    finite = np.isfinite(values)
    distinct = np.unique(values[finite])
    if finite.mean() <= 0.5 or (len(distinct) <= MOST_CODES and (distinct % 1 == 0).all()):
        return None
    if not finite.all():
        raise InputError(f"--adjust: {source} has numbers, and {some(set(cells[~finite]))}. Leave such cells empty.")
    return values


def _check_size(covariates: Covariates, names: Sequence[str]) -> None:
    (lines, groups), columns = covariates.members.shape, covariates.columns.shape[1]
    if columns > MAX_COLUMNS or groups + columns + 2 > lines:
        raise InputError(
            f"--adjust {' '.join(names)} needs {groups + columns:,} coefficients for {lines:,} cell lines. Two lines "
            f"must be left over, and beside the column with the most groups the limit is {MAX_COLUMNS}. "
            "Choose fewer columns, or coarser ones."
        )
