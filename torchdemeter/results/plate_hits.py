"""The results of an arrayed screen, and their files."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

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
        Column("n_values", "integer", "The samples in which it has a value."),
        Column("equivalent_replicates", "float", "Its number of values over its effective number of parameters."),
        _GENE,
        _PLATE,
        _WELL,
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
TABLES = {"hits": HITS, "controls": CONTROLS, "plate_quality": QUALITY, "wells": WELLS}
STORE = Hdf5Format(
    "torchdemeter-plates",
    1,
    "hits.h5: the tables of an arrayed screen's results, a dataset for each column.",
    (
        Dataset(
            "record", "text", (), "JSON: what the effect means, the settings, fitted priors, offsets, inputs, notes."
        ),
        *column_datasets(TABLES),
    ),
)
HDF5_NAME = "hits.h5"


@dataclass(frozen=True, eq=False, repr=False)
class PlateHits(StoredTables):
    """What `torchdemeter.plates` returns. The tables are those of the files with the same names."""

    COMMAND, RECORD_FILE, TABLES, STORE = "plates", HDF5_NAME, TABLES, STORE
    OTHER_FILES = ("summary.txt", REPORT_NAME)

    hits: pd.DataFrame
    controls: pd.DataFrame
    plate_quality: pd.DataFrame
    wells: pd.DataFrame
    record: dict[str, Any]

    def __repr__(self) -> str:
        return "\n".join(self.summary())

    def summary(self) -> list[str]:
        """The number of hits, what an effect means, and the priors, as lines of text."""
        record, priors = self.record, self.record["priors"]
        effect, noise = priors["effect"], priors["noise"]
        fdr, called = record["settings"]["fdr"], int((self.hits["call"] != "").sum())
        return [
            f"{called:,} of {self.hits['lfdr'].count():,} reagents are hits at a Bayesian FDR of {fdr:g}.",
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


def load_plates(path: str | PathLike[str]) -> PlateHits:
    """Read what `plates` saved, from its folder or its HDF5 file."""
    return PlateHits.load(path)
