"""The results of `contrast`: tables of genes, reagents and samples, as DataFrames, CSV and HDF5."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from torchdemeter.errors import InputError
from torchdemeter.io.csv_output import write_csv
from torchdemeter.io.schemas import Column, Dataset, Hdf5Format, TableFormat
from torchdemeter.results.locations import REPORT_NAME
from torchdemeter.results.tables import StoredTables, column_datasets

Columns = Literal["torchdemeter", "screenbeam"]

_CONTRAST = Column("contrast", "text", "The comparison, as CASE_vs_CONTROL.")
GENES = TableFormat(
    "contrast-genes",
    "One row for each gene in each contrast, most depleted first.",
    (
        Column("gene", "text", "The gene, as the table gives it."),
        Column("n_reagents", "integer", "Its reagents that are used."),
        Column("effect", "float", "Case minus control in log2, for its average reagent: the posterior mean."),
        Column("sd", "float", "The posterior SD of the effect."),
        Column("z", "float", "Standard normal for a gene without an effect; negative for depletion."),
        Column("p_value", "float", "Two-sided."),
        Column("fdr", "float", "Benjamini-Hochberg, within the contrast."),
        Column("fold_change", "float", "The mean of its reagents' fold changes less their seed effects, unshrunk."),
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
        Column("gene", "text", "Its gene; blank for none."),
        Column("effect", "float", "The fitted part of its fold change that acts through the gene."),
        Column("fold_change", "float", "Case minus control in log2, after normalising."),
        Column("fold_change_sd", "float", "The noise in that."),
        Column("seed_effect", "float", "What its seeds do, from other genes' reagents; blank without seeds."),
        Column("reason", "text", "Why the reagent is left out; otherwise blank."),
        _CONTRAST,
    ),
)
SAMPLES = TableFormat(
    "contrast-samples",
    "One row for each sample in each contrast.",
    (
        Column("sample", "text", "The sample's column in the table."),
        Column("role", "text", "case, control, case_start or control_start."),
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
CONTRASTS = Hdf5Format(
    "torchdemeter-contrast",
    1,
    "The tables of `contrast`, a group each and a dataset for each column.",
    (
        *column_datasets(TABLES),
        Dataset("record", "text", (), "JSON: the version, settings, inputs, notes, and each contrast's checks."),
    ),
)
HDF5_NAME = "contrast.h5"
_SCREENBEAM_NAMES = {
    "n_reagents": "n.sh_sgRNAs.passFilter", "effect": "B", "z": "z", "p_value": "pval", "fdr": "FDR", "sd": "B.sd",
}  # fmt: skip


@dataclass(frozen=True, eq=False, repr=False)
class Contrasts(StoredTables):
    """The columns of each table are those of its format above."""

    COMMAND, RECORD_FILE, TABLES, STORE = "contrast", HDF5_NAME, TABLES, CONTRASTS
    OTHER_FILES = (REPORT_NAME,)

    genes: pd.DataFrame
    reagents: pd.DataFrame
    samples: pd.DataFrame
    record: dict[str, Any]

    def __repr__(self) -> str:
        return f"<Contrasts with .genes, .reagents and .samples: {'; '.join(self.summary())}>"

    def summary(self, fdr: float = 0.1) -> list[str]:
        """A line for each contrast."""
        return [
            f"{name}: {genes.z.count():,} genes tested, {((genes.fdr <= fdr) & (genes.z < 0)).sum():,} depleted and "
            f"{((genes.fdr <= fdr) & (genes.z > 0)).sum():,} enriched at FDR {fdr:g}"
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
        check_columns(columns)
        return self.save_to(self.output(out, overwrite=overwrite), columns=columns)

    def write(self, folder: Path, columns: Columns = "torchdemeter") -> None:
        super().write(folder)
        if columns == "screenbeam":
            write_csv(folder / "genes.csv", self.screenbeam_genes(), index=False)


def check_columns(columns: str) -> None:
    if columns not in ("torchdemeter", "screenbeam"):
        raise InputError(f"--columns {columns} is not known. Choose torchdemeter or screenbeam.")


def load_contrast(path: str | PathLike[str]) -> Contrasts:
    """Read what `contrast` saved, from its folder or its HDF5 file."""
    return Contrasts.load(path)
