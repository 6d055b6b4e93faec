"""Labels one contrast's estimates, with a row for every gene, reagent and sample."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from torchdemeter.assays.counts.designs import ContrastDesign
from torchdemeter.library.reagent_labels import ReagentLabels
from torchdemeter.results.contrasts import CONTROL, GENES, LOW_COUNT, MISSING


def gene_table(labels: ReagentLabels, reasons: np.ndarray, estimates: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """`reasons` [reagents] say why each is left out, and `estimates` are [genes]."""
    reagent, gene = labels.targets.T
    kept, low, missing = (
        np.bincount(gene, (reasons == reason)[reagent], len(labels.genes)).astype(int)
        for reason in ("", LOW_COUNT, MISSING)
    )
    causes = {CONTROL: ~labels.tested, "": kept > 0, LOW_COUNT: missing == 0, MISSING: low == 0}
    reason = np.select(list(causes.values()), list(causes), f"{LOW_COUNT} or {MISSING}")
    about = {"gene": labels.genes, "n_reagents": kept, "n_reagents_total": kept + low + missing}
    table = pd.DataFrame({**about, **estimates, "control": labels.control, "reason": reason})
    order = [column.name for column in GENES.columns if column.name in table]
    return table[order].sort_values("z", kind="stable", ignore_index=True)


def reagent_table(
    reagents: np.ndarray, labels: ReagentLabels, reasons: np.ndarray, estimates: Mapping[str, np.ndarray]
) -> pd.DataFrame:
    return pd.DataFrame({"reagent": reagents, "gene": labels.written, **estimates, "reason": reasons})


def sample_table(design: ContrastDesign, offsets: np.ndarray, weights: np.ndarray) -> pd.DataFrame:
    """A reference that serves several pools has its mean over them."""
    table = pd.DataFrame({"sample": design.samples, "role": design.roles, "offset": offsets, "weight": weights})
    return table.groupby(["sample", "role"], as_index=False, sort=False).mean()
