"""Gene labels as people write them."""

import re
from collections import Counter
from collections.abc import Iterable

import numpy as np

from torchdemeter.io.names import respelled
from torchdemeter.io.records import Record

FAMILY_JOINER = "&"

_MONTH = "(jan|feb|mar|mrz|apr|may|jun|jul|aug|sept?|oct|okt|nov|dec|dez)"
_DATE = re.compile(
    rf"\d\d?[-. ]+{_MONTH}(-\d+)?|{_MONTH}[- ]\d\d|\d{{4}}-\d\d-\d\d( 00:00:00)?|\d\d?[/.]\d\d?[/.]\d{{2,4}}",
    re.IGNORECASE,
)
_SYMBOL_AND_ID = re.compile(r"(\S+) ?\((\S+)\)")


def gene_ids(cells: Iterable[str]) -> np.ndarray:
    """Undo the `.0` that pandas writes after Entrez ids in a column with a blank."""
    return np.array([cell[:-2] if cell.endswith(".0") and cell[:-2].isdigit() else cell for cell in cells], object)


def dates_among(labels: Iterable[str]) -> list[str]:
    """The labels that a spreadsheet made into dates, as SEPT14 becomes 14-Sep."""
    return sorted(filter(_DATE.fullmatch, set(labels)))


def note_doubtful_genes(labels: Iterable[str], source: str, record: Record) -> None:
    distinct = sorted(set(labels))
    record.note(
        f"Genes in {source} look like dates made by a spreadsheet, and are used as written.", dates_among(distinct)
    )
    record.note(f"Genes in {source} that differ only in case or a full stop are kept apart.", respelled(distinct))


def is_target(genes: Iterable[str]) -> np.ndarray:
    """False for a blank, and for DEMETER2's NO_CURRENT."""
    return np.array([gene != "" and not gene.upper().startswith("NO_CURRENT") for gene in genes], bool)


def spellings(label: str) -> list[str]:
    """The names in a label, most exact first: itself, the id and symbol of `SYMBOL (id)`, and a family's members."""
    found = _SYMBOL_AND_ID.fullmatch(label) if label.endswith(")") else None
    if not found and FAMILY_JOINER not in label:
        return [label]
    names = [found[2], found[1]] if found else [label]
    return list(dict.fromkeys([label, *names, *(member for name in names for member in name.split(FAMILY_JOINER))]))


def split_labels(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Ids and symbols. `SYMBOL (id)` is taken apart, unless its id is another gene's too; other labels are both."""
    labels = gene_ids(labels)
    parts = [spellings(label)[1:3] if label.endswith(")") else [] for label in labels]
    parts = [found if len(found) == 2 else [label, label] for label, found in zip(labels, parts, strict=True)]
    uses = Counter(gene for gene, _ in parts)
    ids = [gene if uses[gene] == 1 else label for label, (gene, _) in zip(labels, parts, strict=True)]
    return np.array(ids, object), np.array([symbol for _, symbol in parts], object)
