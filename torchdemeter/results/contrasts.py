"""The results of `contrast`: tables of genes, reagents and samples, as DataFrames, CSV and HDF5."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from torchdemeter.io.csv_output import write_csv
from torchdemeter.io.options import checked
from torchdemeter.io.schemas import Column, Dataset, Hdf5Format, TableFormat
from torchdemeter.library.gene_labels import FAMILY_JOINER
from torchdemeter.results.locations import REPORT_NAME
from torchdemeter.results.tables import StoredTables, column_datasets

Columns = Literal["torchdemeter", "screenbeam"]

# Why a reagent or a gene has no estimate.
LOW_COUNT, MISSING, CONTROL = "too few reads", "missing values", "negative control"

_CONTRAST = Column("contrast", "text", "The comparison, as CASE_vs_CONTROL, or a formula's coefficient.")
GENES = TableFormat(
    "contrast-genes",
    "One row for each gene in each contrast, most depleted first.",
    (
        Column("gene", "text", "The gene. Genes with the same reagents are one, as a&b."),
        Column("n_reagents", "integer", "Its reagents that are used."),
        Column("effect", "float", "Case minus control in log2, for its average reagent: the posterior mean."),
        Column("sd", "float", "The posterior SD of the effect."),
        Column("z", "float", "Standard normal for a gene without an effect; negative for depletion."),
        Column("p_value", "float", "Two-sided."),
        Column("fdr", "float", "The expected share of false calls in the shortest list that has the gene."),
        Column("unshrunk_effect", "float", "The effect by weighted least squares, with no prior."),
        Column("unshrunk_se", "float", "Its standard error, from noise, off-target effects and uneven efficacy."),
        Column("control", "flag", "Whether it is a negative control."),
        Column("fold_change", "float", "The plain mean of its reagents' fold changes less their seed effects."),
        Column("n_reagents_total", "integer", "Its reagents in the table."),
        Column("reason", "text", "Why the gene has no estimate; otherwise blank."),
        _CONTRAST,
    ),
)
REAGENTS = TableFormat(
    "contrast-reagents",
    "One row for each reagent in each contrast, in the table's order.",
    (
        Column("reagent", "text", "The reagent's id."),
        Column("gene", "text", "Its genes, joined by &; blank for none."),
        Column("effect", "float", "The fitted part of its fold change that acts through the gene."),
        Column("fold_change", "float", "Case minus control in log2, after normalising."),
        Column("fold_change_sd", "float", "The noise in that."),
        Column("seed_effect", "float", "What its sequence predicts, from other genes' reagents; blank without."),
        Column("reason", "text", "Why the reagent is left out; otherwise blank."),
        _CONTRAST,
    ),
)
SAMPLES = TableFormat(
    "contrast-samples",
    "One row for each sample in each contrast.",
    (
        Column("sample", "text", "The sample's column in the table."),
        Column("role", "text", "case, control, case_start, control_start, or other in a formula."),
        Column("offset", "float", "The log2 amount that normalising took from it."),
        Column("weight", "float", "Its precision against the other replicates, whose mean is 1."),
        _CONTRAST,
    ),
)
SCREENBEAM_GENES = TableFormat(
    "contrast-screenbeam-genes",
    "The gene table under ScreenBEAM's names, in order of the first effect.",
    (Column("gene", "text", "The gene."), Column("n.sh_sgRNAs.raw", "integer", "Its reagents in the table.")),
    cells="n.sh_sgRNAs.passFilter, B, z, pval, FDR and B.sd, each followed by .3VS3.CASE_VS_CONTROL for a contrast",
)
TABLES = {"genes": GENES, "reagents": REAGENTS, "samples": SAMPLES}
_ADDED_IN_2 = {"unshrunk_effect": np.nan, "unshrunk_se": np.nan, "control": False}
CONTRASTS = Hdf5Format(
    "torchdemeter-contrast",
    2,
    "The tables of `contrast`, a group each and a dataset for each column.",
    (
        *column_datasets(TABLES, added=[f"genes/{name}" for name in _ADDED_IN_2]),
        Dataset("record", "text", (), "JSON: the version, settings, inputs, notes, and each contrast's checks."),
    ),
)
HDF5_NAME = "contrast.h5"
_SCREENBEAM_NAMES = {
    "n_reagents": "n.sh_sgRNAs.passFilter", "effect": "B", "z": "z", "p_value": "pval", "fdr": "FDR", "sd": "B.sd",
}  # fmt: skip


@dataclass(frozen=True, eq=False, repr=False)
class Contrasts(StoredTables):
    """The tables of `contrast`, which are those of the files with the same names."""

    COMMAND, RECORD_FILE, TABLES, STORE = "contrast", HDF5_NAME, TABLES, CONTRASTS
    OTHER_FILES = (REPORT_NAME,)

    genes: pd.DataFrame
    reagents: pd.DataFrame
    samples: pd.DataFrame
    record: dict[str, Any]

    @classmethod
    def _from_stored(cls, tables: dict[str, pd.DataFrame], record: dict[str, Any], version: int) -> Self:
        if version == 1:
            tables["genes"] = tables["genes"].assign(**_ADDED_IN_2)
        return super()._from_stored(tables, record, version)

    def __repr__(self) -> str:
        return f"<Contrasts with .genes, .reagents and .samples: {'; '.join(self.summary())}>"

    def summary(self, fdr: float = 0.1) -> list[str]:
        """A line for each contrast."""
        return [
            f"{name}: {genes.z.count():,} genes tested, {(genes.effect[genes.fdr <= fdr] < 0).sum():,} depleted and "
            f"{(genes.effect[genes.fdr <= fdr] > 0).sum():,} enriched at FDR {fdr:g}"
            for name, genes in self.genes.groupby("contrast", sort=False)
        ]

    def screenbeam_genes(self) -> pd.DataFrame:
        """The gene table as ScreenBEAM lays it out, with a set of columns for each contrast."""
        parts = []
        for name, design in self.record["contrasts"].items():
            genes = self.genes[self.genes.contrast == name].set_index("gene")
            suffix = (
                f"{len(design['case'])}VS{len(design['control'])}.{design['case_label']}_VS_{design['control_label']}"
            )
            parts.append(genes[list(_SCREENBEAM_NAMES)].rename(columns=_SCREENBEAM_NAMES).add_suffix(f".{suffix}"))
        table = pd.concat([genes.n_reagents_total.rename("n.sh_sgRNAs.raw"), *parts], axis=1)
        return table.sort_values(table.columns[2], kind="stable").reset_index()

    def save(
        self, out: str | PathLike[str], *, columns: Columns = "torchdemeter", overwrite: bool = False
    ) -> list[Path]:
        """Write the three tables as CSV, and together as HDF5, into the folder `out`. `columns` is for `genes.csv`."""
        checked("columns", columns, Columns)
        return self.save_to(self.output(out, overwrite=overwrite), columns=columns)

    def write(self, folder: Path, columns: Columns = "torchdemeter") -> None:
        super().write(folder)
        if columns == "screenbeam":
            write_csv(folder / "genes.csv", self.screenbeam_genes(), index=False)


def target_rows(genes: pd.DataFrame, reagents: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """For one contrast's tables, the positions of each pair of a reagent and a gene that it targets."""
    whole = {label: row for row, label in enumerate(genes["gene"])}
    row_of = {name: row for label, row in whole.items() for name in label.split(FAMILY_JOINER)}
    code, labels = pd.factorize(reagents["gene"])
    members = [{row_of.get(name.strip(), -1) for name in label.split(FAMILY_JOINER)} for label in labels]
    rows = [[whole[label]] if label in whole else sorted(own) for label, own in zip(labels, members, strict=True)]
    pairs = [(reagent, row) for reagent, own in enumerate(code) for row in rows[own] if row >= 0]
    return np.array([reagent for reagent, _ in pairs], int), np.array([row for _, row in pairs], int)
