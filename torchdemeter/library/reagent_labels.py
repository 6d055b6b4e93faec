"""Seeds and negative controls for a table that gives each reagent's gene and sequence in its own row."""

import numpy as np
import pandas as pd

from torchdemeter.errors import InputError
from torchdemeter.io.records import Record, some
from torchdemeter.library.control_lists import NEGATIVE_CONTROLS, GeneList, read_gene_list
from torchdemeter.library.genes import gene_ids, spellings
from torchdemeter.library.seeds import seed_windows

_DIGITS = str.maketrans("ACGT", "0123")


def eightmer_codes(sequences: np.ndarray, kind: str) -> np.ndarray:
    """The sense-strand 8-mer that holds each reagent's two seeds, in base 4; -1 for a blank sequence."""
    codes, given = np.full(len(sequences), -1), sequences != ""
    windows = seed_windows(sequences[given], kind)
    codes[given] = [int(word.translate(_DIGITS), 4) for word in windows[:, 0] + [seed[-1] for seed in windows[:, 1]]]
    return codes


def negative_reagents(negative: GeneList, reagents: np.ndarray, genes: np.ndarray, record: Record) -> np.ndarray:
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
