"""The genes and negative controls of a table that gives each reagent's gene in its own row."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from torchdemeter.errors import InputError
from torchdemeter.io.names import word
from torchdemeter.io.records import Record, some
from torchdemeter.library.building import build_library
from torchdemeter.library.control_lists import NEGATIVE_CONTROLS, GeneList, read_gene_list
from torchdemeter.library.gene_labels import FAMILY_JOINER, gene_ids, is_target, spellings

POOLED = 3  # times a usual gene's reagents: a control with more is a set of controls under one name
_NO_GENE = ("N/A", "#N/A", "#NV", "NaN", "NULL", "None", "none", "-", "?", "unknown")
_MAYBE_GENE = ("NA", "nan")  # the blanks of R and pandas, and genes of the fly
_CONTROL = re.compile(  # matches a label's `word`
    r"(sh|si|sg)?(ntc|e?[gry]fp|[fr]?luc|(non?target.*|nonsilencing|scrambled?|neg(ative)?|control|lacz|luciferase"
    r"|renilla(luciferase)?|ren713|safeharbou?r|intergenic|empty(vector)?|shc002|shc016)(controls?|ctrl|s)?\d*)"
)


@dataclass(frozen=True, eq=False)
class ReagentLabels:
    written: np.ndarray  # [reagents]: each one's genes joined by "&"; "" for none
    genes: np.ndarray  # sorted; genes with the same reagents are one family, "a&b"
    targets: np.ndarray  # [pairs, 2]: reagent and gene indices
    negative: np.ndarray  # [reagents] bool: the controls that may set zero
    control: np.ndarray  # [genes] bool: all its reagents are controls
    tested: np.ndarray  # [genes] bool: false for a name of controls, such as NonTargeting, which is no gene


def label_reagents(
    reagents: np.ndarray, genes: np.ndarray, negative: GeneList | None, record: Record, *, literal: bool = False
) -> ReagentLabels:
    """Split labels such as `A&B` into genes, and find the controls. With `literal`, each label is a gene as it stands.

    The `negative` list names the controls. Without one, they are those with the usual names.
    """
    code, names = pd.factorize(genes)
    uses = np.bincount(code)
    blank = pd.Index(names).isin(_NO_GENE) | (pd.Index(names).isin(_MAYBE_GENE) & (uses > POOLED * np.median(uses)))
    names = np.where(is_target(names) & (literal | ~blank), names, "")
    written = names[code]
    record.note("Reagents without a gene have no row in the gene table.", reagents[written == ""])
    parts = [[name] if literal else [part.strip() for part in name.split(FAMILY_JOINER)] for name in names]
    pairs = pd.DataFrame({"hairpin": reagents, "gene": [parts[i] for i in code]}).explode("gene")
    library = build_library(reagents, pairs[pairs.gene != ""], {}, np.empty((len(reagents), 0), object), "none")
    reagent, gene = library.targets.T
    sizes = np.bincount(gene, minlength=len(library.genes))
    pooled = sizes > POOLED * np.median(sizes if len(sizes) else 0)
    named = np.array([_is_control(*item) for item in zip(library.genes, pooled, strict=True)], bool) & (not literal)
    record.note("These names are taken for negative controls, and are not tested as genes.", library.genes[named])
    if negative is None:
        marked = np.isin(np.arange(len(reagents)), np.setdiff1d(reagent[named[gene]], reagent[~named[gene]]))
    else:
        marked = _listed(negative, reagents, written, record)
    control = named | (np.bincount(gene, marked[reagent], len(sizes)) == sizes)
    tested = literal | ~(named | (control & pooled))
    return ReagentLabels(written, library.genes, library.targets, marked, control, tested)


def _is_control(name: str, pooled: bool) -> bool:
    if word(name) == "ctrl":  # also the symbol of chymotrypsin-like, which has as many reagents as any gene
        return pooled or name == "ctrl"
    return bool(_CONTROL.fullmatch(word(name)))


def _listed(negative: GeneList, reagents: np.ndarray, genes: np.ndarray, record: Record) -> np.ndarray:
    """Mark the reagents that a list names, by their gene or by their own id, in any case."""
    table = read_gene_list(negative, NEGATIVE_CONTROLS)
    record.read(table.source, "negative", table.sha256)
    rows = [[cell for cell in cells if cell] for cells in zip(*map(gene_ids, table.columns.values()), strict=True)]
    entries = {row[-1]: {name.casefold() for cell in row for name in spellings(cell)} for row in rows if row}
    listed = set().union(*entries.values())
    code, labels = pd.factorize(genes)
    by_gene = [listed.intersection(map(str.casefold, spellings(label))) for label in labels]
    by_id = pd.Index(map(str.casefold, reagents), dtype=object)
    marked = np.array(list(map(bool, by_gene)))[code] | by_id.isin(listed)
    if not marked.any():
        raise InputError(
            f"{table.source}: no control is in the table. It lists {some(entries, 3) or 'nothing'}, and the table has "
            f"the genes {some(labels, 3)} and the reagents {some(reagents, 3)}. Use the table's genes or reagent ids."
        )
    found = set(by_id[marked]).union(*by_gene)
    record.note(f"Entries of {table.source} match no gene or reagent.", [e for e in entries if not entries[e] & found])
    return marked
