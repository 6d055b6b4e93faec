"""The files of the original DEMETER2: in fold-change units, unfiltered, with blanks."""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from torchdemeter.io.csv_output import write_csv
from torchdemeter.io.schemas import Column, TableFormat
from torchdemeter.results.original_flags import PRECISION_FLAGS
from torchdemeter.results.reader import Results

MATRIX = TableFormat(
    "export-demeter2-matrix",
    "gene_data, gene_means, gene_SDs, seed_data, seed_means and seed_SDs, each a .csv.",
    (Column("", "text", "Gene ID or seed."),),
    cells="One column per cell line, in fold-change units: first-stage estimate, posterior mean or SD. Empty is blank.",
)
PER_GENE_DATA = TableFormat(
    "export-demeter2-per-gene-data",
    "per_gene_data.csv: a row per gene.",
    (
        Column("", "text", "Gene ID."),
        Column("avg", "float", "The part of the gene's effect that all lines share."),
        Column("SD", "float", "Its posterior SD."),
    ),
)
CL_DATA = TableFormat(
    "export-demeter2-cl-data",
    "CL_data.csv: a row per cell line.",
    (Column("CCLE_ID", "text", "Cell line."), Column("gene_slope", "float", "Screen signal.")),
)
CL_BATCH_DATA = TableFormat(
    "export-demeter2-cl-batch-data",
    "CL_batch_data.csv: a row for each cell line in each batch.",
    (
        Column("CCLE_ID", "text", "Cell line."),
        Column("CL_batch", "integer", "The batch's place among the inputs, from 0."),
        Column("CL_offset", "float", "First-stage screen offset; offset_mean without a first stage."),
        Column("CL_slope", "float", "Screen scale."),
        Column("noise_vars", "float", "Noise variance of the final fit."),
        Column("offset_mean", "float", "Posterior mean of the screen offset."),
        Column("offset_sd", "float", "Its posterior SD."),
    ),
)
HP_DATA = TableFormat(
    "export-demeter2-hp-data",
    "hp_data.csv: a row per hairpin.",
    (
        Column("Geff", "float", "Gene efficacy."),
        Column("Seff", "float", "Seed efficacy."),
        Column("hp", "text", "Hairpin."),
        Column("unpred_offset", "float", "First-stage off-target effect; unpred_offset_mean without a first stage."),
        Column("unpred_offset_mean", "float", "Posterior mean of the off-target effect that seeds do not explain."),
        Column("unpred_offset_sd", "float", "Its posterior SD."),
    ),
)
HP_BATCH_DATA = TableFormat(
    "export-demeter2-hp-batch-data",
    "hp_batch_data.csv: a row for each hairpin in each batch.",
    (
        Column("hairpin_offset", "float", "First-stage hairpin offset; hairpin_offset_mean without a first stage."),
        Column("hp", "text", "Hairpin."),
        Column("hp_batch", "integer", "The batch's place among the inputs, from 0."),
        Column("hairpin_offset_mean", "float", "Posterior mean of the hairpin offset."),
        Column("hairpin_offset_sd", "float", "Its posterior SD."),
    ),
)

_TABLES = {
    "per_gene_data": PER_GENE_DATA,
    "CL_data": CL_DATA,
    "CL_batch_data": CL_BATCH_DATA,
    "hp_data": HP_DATA,
    "hp_batch_data": HP_BATCH_DATA,
}
FILES = (
    *(f"{kind}_{part}.csv" for kind in ("gene", "seed") for part in ("data", "means", "SDs")),
    *(f"{name}.csv" for name in _TABLES),
    "other_info.json",
)


def write(results: Results, folder: Path) -> None:
    for kind in ("gene", "seed"):
        _write_matrix(results, f"{kind}_effect", folder / f"{kind}_means.csv")
        _write_matrix(results, f"{kind}_effect_sd", folder / f"{kind}_SDs.csv")
        if results.has(f"first_stage_{kind}_effect"):
            _write_matrix(results, f"first_stage_{kind}_effect", folder / f"{kind}_data.csv")
        else:
            shutil.copyfile(folder / f"{kind}_means.csv", folder / f"{kind}_data.csv")
    for name, columns in _table_columns(results).items():
        header = [column.name for column in _TABLES[name].columns]
        write_csv(folder / f"{name}.csv", pd.DataFrame(dict(zip(header, columns, strict=True))), index=False)
    (folder / "other_info.json").write_text(json.dumps(other_info(results.record)))


def other_info(record: dict[str, Any]) -> dict[str, Any]:
    """The original's `other_info.json`, with the run's whole record under one more key."""
    precisions = record["settings"].get("precisions") or {}
    validation = record.get("validation") or {}

    def history(measure: str) -> dict[str, list[float]]:
        values = {part: (validation.get(measure) or {}).get(part) for part in ("train", "test")}
        return {part: [] if value is None else np.ravel(value).tolist() for part, value in values.items()}

    return {
        "reg_params": {flag: precisions[term] for term, flag in PRECISION_FLAGS.items() if term in precisions},
        "R2_vals": {**history("r2"), "train_ms": [], "test_ms": []},
        "optim_params": {},
        "loss_evals": record["training"].get("first_stage_losses") or record["training"]["losses"],
        "SSMD": history("ssmd"),
        "torchdemeter": record,
    }


def _write_matrix(results: Results, matrix: str, path: Path) -> None:
    scale = results.scale.for_matrix(matrix)
    write_csv(path, (scale.invert(block).rename_axis(None) for block in results.column_blocks(matrix)))


def _table_columns(results: Results) -> dict[str, list[np.ndarray]]:
    """The values of each table's columns, in the order of its format."""
    read = results.array

    def first_stage(term: str, otherwise: str) -> np.ndarray:
        return read(f"first_stage/{term}" if results.has(f"first_stage/{term}") else otherwise)

    screens = np.nonzero(~np.isnan(read("screens/scale")))
    offsets = np.nonzero(~np.isnan(read("hairpin_offsets/mean")))
    return {
        "per_gene_data": [read(f"genes/{name}") for name in ("id", "mean_effect", "mean_effect_sd")],
        "CL_data": [read("lines/id"), read("lines/screen_signal")],
        "CL_batch_data": [
            read("lines/id")[screens[1]],
            screens[0],
            first_stage("screen_offset", "screens/offset")[screens],
            *(read(f"screens/{name}")[screens] for name in ("scale", "noise_variance", "offset", "offset_sd")),
        ],
        "hp_data": [
            *(read(f"hairpins/{name}") for name in ("gene_efficacy", "seed_efficacy", "id")),
            first_stage("off_target", "hairpins/off_target"),
            *(read(f"hairpins/{name}") for name in ("off_target", "off_target_sd")),
        ],
        "hp_batch_data": [
            first_stage("hairpin_offset", "hairpin_offsets/mean")[offsets],
            read("hairpins/id")[offsets[1]],
            offsets[0],
            *(read(f"hairpin_offsets/{name}")[offsets] for name in ("mean", "sd")),
        ],
    }
