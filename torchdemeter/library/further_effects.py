"""Effects that hairpins share besides those of their genes and seeds, such as a match in a 3' UTR."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from torchdemeter.errors import InputError
from torchdemeter.io.records import some

OWN_AXES = ("hairpins", "genes", "seeds", "lines", "batches")
Pairs = Mapping[str, pd.DataFrame]


@dataclass(frozen=True, eq=False)
class FurtherEffects:
    """Several named incidence matrices, side by side. Within each, labels are sorted."""

    names: np.ndarray  # [effects]: of the matrix that each is in
    labels: np.ndarray  # [effects]
    incidence: sparse.csr_array  # [hairpins, effects]


def further_effects(tables: Pairs, hairpins: np.ndarray) -> FurtherEffects:
    """Each table has a row for each `hairpin` and `effect`, and may have a `weight`. Other hairpins are left out."""
    if not isinstance(tables, Mapping):
        raise InputError('effects: give each table a name, as in effects={"utr": pairs}.')
    names, labels, matrices = [], [], [sparse.csr_array((len(hairpins), 0), dtype=np.float32)]
    for name, table in tables.items():
        if not isinstance(name, str) or name in OWN_AXES:
            raise InputError(f"effects: {name!r} cannot name an incidence. Use text other than {', '.join(OWN_AXES)}.")
        pairs = _checked(table, f"effects[{name!r}]", hairpins)
        columns, found = pd.factorize(pairs["effect"], sort=True)
        entries = (pairs["weight"].to_numpy(np.float32), (pairs["row"].to_numpy(), columns))
        matrices.append(sparse.csr_array(entries, shape=(len(hairpins), len(found))))
        names += [name] * len(found)
        labels += list(found)
    return FurtherEffects(np.array(names, object), np.array(labels, object), sparse.hstack(matrices, format="csr"))


def _checked(table: pd.DataFrame, place: str, hairpins: np.ndarray) -> pd.DataFrame:
    if not isinstance(table, pd.DataFrame) or not {"hairpin", "effect"} <= set(table):
        raise InputError(f"{place} must be a DataFrame with the columns hairpin and effect, and optionally weight.")
    weight = pd.to_numeric(table["weight"], errors="coerce").to_numpy(float) if "weight" in table else 1.0
    unusable = table[["hairpin", "effect"]].isna().any(axis=1).to_numpy() | ~np.isfinite(weight)
    if unusable.any():
        raise InputError(f"{place}, row {table.index[unusable][0]}: a label is blank, or the weight is not a number.")
    given, known = table["hairpin"].astype(str).str.strip(), pd.Index(hairpins)
    rows = known.get_indexer(given.where(given.isin(known), given.str.upper()))
    pairs = pd.DataFrame({"row": rows, "effect": table["effect"].astype(str).to_numpy(), "weight": weight})
    pairs = pairs[(pairs["row"] >= 0) & (pairs["weight"] != 0)].drop_duplicates()
    if pairs.empty:
        raise InputError(f"{place} has no hairpin of the screens: it has {some(given)}, and they {some(hairpins)}.")
    if len(repeated := pairs[pairs.duplicated(["row", "effect"])]):
        row, effect, _ = repeated.iloc[0]
        raise InputError(f"{place} gives hairpin {hairpins[row]} and effect {effect} two different weights.")
    return pairs
