"""The results of an arrayed screen, and their files."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pandas as pd

from torchdemeter.io.schemas import Column, Dataset, Hdf5Format, TableFormat
from torchdemeter.results.locations import REPORT_NAME
from torchdemeter.results.tables import StoredTables, column_datasets

_SAMPLE, _PLATE = Column("sample", "text", "The sample."), Column("plate", "text", "The plate; blank for a matrix.")
_REAGENT, _GENE = Column("reagent", "text", "The reagent."), Column("gene", "text", "Its target, if given.")
_WELL = Column("well", "text", "The well; for a reagent in several wells, the first.")
_ROLE = Column("role", "text", "sample, positive, negative, other or empty.")
_RAW_EFFECT = Column("raw_effect", "float", "The effect by plain means, without shrinkage.")
_POSTERIOR = (
    Column(
        "effect",
        "float",
        "The posterior mean of untreated minus treated, less the baseline's: positive means sensitising. With one "
        "condition, the baseline minus the reagent: positive means a lower signal. Blank if a condition has no value.",
    ),
    Column("sd", "float", "The effect's posterior SD."),
    Column("lower", "float", "The lower end of its 95% interval."),
    Column("upper", "float", "The upper end of its 95% interval."),
    Column("lfdr", "float", "The probability that this is no hit: by default, P(effect <= 0)."),
)
HITS = TableFormat(
    "plates-out-hits",
    "hits.csv: one row for each reagent, the surest hit first.",
    (
        _REAGENT,
        *_POSTERIOR,
        Column("bfdr", "float", "The mean of the lfdrs at or below this one."),
        Column("call", "text", "For a hit, what it does, in words; otherwise blank."),
        _RAW_EFFECT,
        Column("n_values", "integer", "The samples in which it has a value, not counting a failed well."),
        Column("equivalent_replicates", "float", "Its number of values over its effective number of parameters."),
        _GENE,
        _PLATE,
        _WELL,
        Column("sequence", "text", "Its sequence, if known. A pool's are joined by +."),
        Column("on_target", "float", "The part of its effect that comes from its genes. Blank without genes."),
        Column("seed_effect", "float", "The part that its seeds and the rest of its sequence predict."),
    ),
)
GENES = TableFormat(
    "plates-out-genes",
    "genes.csv: one row for each gene, the surest hit first. It has no rows if the reagents have no genes.",
    (
        Column("gene", "text", "The gene. Genes with the same reagents are joined by &."),
        Column("n_reagents", "integer", "Its reagents that have a result. A pool is one."),
        Column(
            "effect",
            "float",
            "The posterior mean of its average reagent's on-target effect, counted from an inert reagent, and signed "
            "as in hits.csv.",
        ),
        Column("sd", "float", "The effect's posterior SD."),
        Column("lfdr", "float", "The probability that the gene does not act in the direction asked for."),
        Column("fdr", "float", "The mean of the lfdrs at or below this one; or its own, if that is a half or more."),
        Column("call", "text", "For a hit, what its knockdown does, in words; otherwise blank."),
        Column("unshrunk_effect", "float", "The effect with seeds corrected, but without the genes' prior."),
        Column("unshrunk_se", "float", "Its standard error."),
        Column("n_sequences", "integer", "The known sequences in its reagents."),
        Column("best_reagent", "text", "Its strongest reagent, once seeds are corrected."),
    ),
)
CONTROLS = TableFormat(
    "plates-out-controls",
    "controls.csv: each control well, scored as if it held a reagent. These count towards no prior and no BFDR.",
    (
        _REAGENT,
        _ROLE,
        _PLATE,
        _WELL,
        *_POSTERIOR,
        Column("call", "text", "What the well does, in words, if its lfdr is within the FDR; otherwise blank."),
        _RAW_EFFECT,
        Column("percentile", "float", "The percentage of reagents with a smaller effect."),
    ),
)
QUALITY = TableFormat(
    "plates-out-quality",
    "plate_quality.csv: one row for each physical plate.",
    (
        _SAMPLE,
        _PLATE,
        Column("n_wells", "integer", "Wells that were used."),
        Column("n_missing", "integer", "Wells that are flagged or blank, though not empty."),
        Column("median", "float", "Of the reagents' readings."),
        Column("control_gap", "float", "The positive controls' mean less the negative controls', after the logarithm."),
        Column("z_prime", "float", "Z' of the readings. Blank without two wells of each control."),
        Column("ssmd", "float", "SSMD of the readings, positive less negative. Blank as for Z'."),
        Column(
            "edge_effect", "float", "The median of the outermost reagent wells less the others', after the logarithm."
        ),
        Column("edge_effect_left", "float", "The same after normalisation."),
        Column("zero", "text", "What set the plate's level: library, controls, or undecided between them."),
    ),
)
WELLS = TableFormat(
    "plates-out-wells",
    "wells.csv: every reading.",
    (
        _SAMPLE,
        _PLATE,
        _WELL,
        _REAGENT,
        _ROLE,
        Column("reading", "float", "As given."),
        Column("flagged", "flag", "Whether it was flagged."),
        Column("normalised", "float", "After the logarithm and normalisation, before the offsets. Blank if left out."),
    ),
)
TABLES = {"hits": HITS, "genes": GENES, "controls": CONTROLS, "plate_quality": QUALITY, "wells": WELLS}
# The columns that format 1 lacks, with what they hold for it.
_ADDED: dict[str, dict[str, Any]] = {
    "hits": {"sequence": "", "on_target": math.nan, "seed_effect": math.nan},
    "controls": {"call": ""},
    "plate_quality": {"zero": ""},
}
STORE = Hdf5Format(
    "torchdemeter-plates",
    2,
    "hits.h5: the tables of an arrayed screen's results, a dataset for each column.",
    (
        Dataset(
            "record", "text", (), "JSON: what the effect means, the settings, fitted priors, offsets, inputs, notes."
        ),
        *column_datasets(TABLES, ["genes", *(f"{t}/{c}" for t, added in _ADDED.items() for c in added)]),
    ),
)
HDF5_NAME = "hits.h5"


@dataclass(frozen=True, eq=False, repr=False)
class PlateHits(StoredTables):
    """What `torchdemeter.plates` returns. The tables are those of the files with the same names."""

    COMMAND, RECORD_FILE, TABLES, STORE = "plates", HDF5_NAME, TABLES, STORE
    OTHER_FILES = ("summary.txt", REPORT_NAME)

    hits: pd.DataFrame
    genes: pd.DataFrame
    controls: pd.DataFrame
    plate_quality: pd.DataFrame
    wells: pd.DataFrame
    record: dict[str, Any]

    @classmethod
    def _from_stored(cls, tables: dict[str, pd.DataFrame], record: dict[str, Any], version: int) -> Self:
        if version == 1:
            tables = {name: table.assign(**_ADDED.get(name, {})) for name, table in tables.items()}
            record = {"zero": None, "genes": None, "noise_power": 0.0} | record
        return super()._from_stored(tables, record, version)

    def __repr__(self) -> str:
        return "\n".join(self.summary())

    def summary(self) -> list[str]:
        """The number of hits, what an effect means, and the priors, as lines of text."""
        record, priors = self.record, self.record["priors"]
        effect, noise = priors["effect"], priors["noise"]
        fdr, called = record["settings"]["fdr"], int((self.hits["call"] != "").sum())
        return [
            f"{called:,} of {self.hits['lfdr'].count():,} reagents are hits at a Bayesian FDR of {fdr:g}.",
            *[f"{(self.genes['call'] != '').sum():,} of {len(self.genes):,} genes are hits."] * bool(len(self.genes)),
            *record["meaning"].splitlines(),
            f"Effect prior: {effect['family']}, mean {effect['mean']:.4g}, SD {effect['sd']:.4g}, "
            f"mode {effect['mode']:.4g}.",
            f"Noise precision: Gamma(shape {noise['shape']:.4g}, rate {noise['rate']:.4g}).",
            *(f"SD of {name} effects: {sd:.4g}." for name, sd in priors["nuisance_sd"].items()),
            f"Marginal log-likelihood: {record['log_likelihood']:.2f}.",
        ]

    def write(self, folder: Path) -> None:
        super().write(folder)
        notes = [
            f"Note: {note['what']} ({note['count']:,}: {'; '.join(note['items'][:10])})"
            for note in self.record["notes"]
        ]
        (folder / "summary.txt").write_text("\n".join([*self.summary(), *notes, ""]), encoding="utf-8")
