"""What each well holds, from plate maps and cellHTS2's configuration, and which wells are flagged."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from torchdemeter.assays.arrayed.formats import CONFIGURATION, FLAGS, MAP
from torchdemeter.assays.arrayed.wells import NAMES, describe, each, plate_name, role_of, well_numbers, wells_in
from torchdemeter.errors import InputError
from torchdemeter.io.grids import header_of, read_grids
from torchdemeter.io.records import Record, some
from torchdemeter.io.streams import file_sha256
from torchdemeter.io.tables import Source, checked_text, read_table

CONTENTS = "reagent", "gene", "role", "sequence"
_NO_ID = "", "NA", "N/A", "#N/A", "NaN", "nan", "-"
_NOT_FLAGGED = *map(str.casefold, _NO_ID), "no", "n", "none", "false", "f", "0", "ok", "good", "pass", "valid"


def apply_map(readings: pd.DataFrame, source: Source, record: Record) -> pd.DataFrame:
    """Add the map's columns to the readings, in place of any of their own."""
    name, wells = _read_map(source, set(readings["plate"]), record)
    key = [column for column in ("plate", "well") if column in wells]
    if (twice := wells.duplicated(key)).any():
        second = wells[twice].iloc[0]
        plate = f"plate {second['plate']}, " if "plate" in key else ""
        raise InputError(
            f"{name}, row {second['row']}: {plate}well {NAMES[second['well']]} is given twice. Remove one."
        )
    if "plate" in key and (unknown := ~readings["plate"].isin(wells["plate"])).any():
        first = readings[unknown].iloc[0]
        raise InputError(
            f"{describe(first)}: this plate is not in {name}, "
            f"which has {some(wells['plate'].unique())}. Add it to the map, or make the names agree."
        )
    given = [column for column in CONTENTS if column in wells]
    readings = readings.drop(columns=given, errors="ignore").merge(wells[key + given], how="left", on=key)
    if {"reagent", "gene"} & set(given):
        unmapped = readings[readings[given[0]].isna() & readings["value"].notna()]
        record.note(f"Wells that are not in {name} are taken for empty.", _labels(unmapped))
    return readings.fillna(dict.fromkeys(given, ""))


def apply_configuration(readings: pd.DataFrame, path: Path, record: Record) -> pd.DataFrame:
    """Set the roles by cellHTS2's rules."""
    table = read_table(path, CONFIGURATION)
    record.read(table.source, "plate configuration", table.sha256)
    codes, plates = pd.factorize(readings["plate"])
    roles = np.full((len(plates), len(NAMES)), None, object)
    for index, (plate, well, role) in enumerate(
        zip(*(table.columns[name] for name in ("plate", "well", "role")), strict=True)
    ):
        place = table.place(index)
        chosen = plates == plate_name(plate) if plate.isdecimal() else _matching(plate, plates, place)
        if re.fullmatch(r"[A-Za-z]{1,2}[0-9]{1,2}", well):  # as a pattern, A1 would be A10 to A19
            wells = np.arange(len(NAMES)) == well_numbers(np.array([well]), lambda _, place=place: place)[0]  # type: ignore[misc]
        elif not (wells := _matching(well, NAMES, place)).any():
            raise InputError(f"{place}: {well!r} matches no well. Correct it; wells are named like A01.")
        roles[np.ix_(chosen, wells)] = role
    found = roles[codes, readings["well"]]
    if (unknown := pd.isna(found)).any():
        raise InputError(f"{table.source} does not cover {_labels(readings[unknown])[0]}. Add a row for it.")
    return readings.assign(role=found)


def name_wells(rows: pd.DataFrame, positive: Sequence[str], negative: Sequence[str], record: Record) -> pd.DataFrame:
    """Settle each row's `reagent`, `gene`, `role` and `sequence`. `positive` and `negative` name the controls."""
    has_ids = "reagent" in rows or "gene" in rows
    reagent, gene, written, sequence = (np.array(rows.get(name, [""] * len(rows)), object) for name in CONTENTS)
    for ids in reagent, gene, sequence:
        ids[pd.Series(ids).isin(_NO_ID)] = ""
    label = np.where(reagent == "", gene, reagent)
    # Without a column of roles, a well may be labelled `pos`. Short words are left alone, since genes have such names.
    role = (
        each(role_of, written) if "role" in rows else each(lambda name: role_of(name) if len(name) > 2 else "", label)
    )
    if "role" not in rows:
        role[(role == "other") | (role == "")] = "sample"
    if both := set(positive) & set(negative):
        raise InputError(f"{some(both)} is given to both --positive and --negative. Choose one.")
    for kind, names in ("positive", positive), ("negative", negative):
        if names:
            role[role == kind] = "other"
    for kind, names in ("positive", positive), ("negative", negative):
        for name in names:
            if not (
                found := (reagent == name) | (gene == name) | (each(str.casefold, written) == name.casefold())
            ).any():
                raise InputError(f"--{kind} names {name!r}, which is no well's reagent, gene or role. Correct it.")
            role[found] = kind
    record.note(
        "Wells with these roles are scored as controls, and set no baseline.", pd.unique(written[role == "other"])
    )
    role[(role == "sample") & (label == "") & has_ids] = "empty"
    if "well" in rows:
        place = rows["plate"].to_numpy(object) + ":" + NAMES[rows["well"]]
        # Wells that share only a gene may hold different reagents.
        shared = pd.Series(place).groupby(label).transform("nunique").to_numpy() > 1
        label = np.where(label == "", np.where(role == "sample", place, written), label)
        label = np.where(shared & (reagent == "") & (gene != "") & (role == "sample"), label + " " + place, label)
    return rows.assign(reagent=np.where(label == "", written, label), gene=gene, role=role, sequence=sequence)


def flagged_wells(readings: pd.DataFrame, sources: Sequence[Source], record: Record) -> np.ndarray:
    """Which readings are flagged, by their own column or by a list."""
    flagged = np.zeros(len(readings), bool)
    if "flag" in readings:
        flagged |= each(lambda flag: plate_name(flag).casefold() not in _NOT_FLAGGED, readings["flag"]).astype(bool)
    by_well = readings.groupby("well").indices
    columns = {
        name: each(plate_name, readings[name])
        for name in ("plate", "sample", "written", "replicate", "assay", "channel")
        if name in readings
    }
    stands_for = {
        "plate": ("plate", "written"),
        "sample": ("sample", "written", "replicate", "assay"),
        "channel": ("channel",),
    }
    for source in sources:
        table = read_table(source, FLAGS, name="the flags")
        record.read(table.source, "flags", table.sha256)
        unmatched = []
        for index, well in enumerate(wells_in(table)):
            rows = by_well.get(well, np.zeros(0, int))
            for name, kinds in stands_for.items():
                wanted = table.columns[name][index] if name in table.columns else ""
                if wanted and kinds[0] in columns:
                    matches = (rows[columns[kind][rows] == plate_name(wanted)] for kind in kinds if kind in columns)
                    rows = next((found for found in matches if len(found)), rows[:0])
            flagged[rows] = True
            unmatched += [] if len(rows) else [f"{table.place(index)} (well {NAMES[well]})"]
        if len(unmatched) == len(table.rows):
            raise InputError(f"{unmatched[0]} matches no reading, nor does any other row. Check its plate and sample.")
        record.note("Flags match no reading.", unmatched)
    record.note("Flagged wells are left out.", _labels(readings[flagged]))
    return flagged


def _read_map(source: Source, plates: set[str], record: Record) -> tuple[str, pd.DataFrame]:
    found, others = header_of(source, MAP)
    if isinstance(source, pd.DataFrame) or "well" in found or not (grids := read_grids(Path(source))):
        table = read_table(source, MAP, name="the map")
        record.read(table.source, "map", table.sha256)
        wells = pd.DataFrame(table.columns | {"well": wells_in(table), "row": table.rows})
        if not found & set(CONTENTS):
            raise InputError(
                f"{table.source} has {some(others) or 'only wells'}. Name a column 'reagent', 'gene' or 'role'."
            )
        return table.source, wells.assign(plate=each(plate_name, wells["plate"])) if "plate" in wells else wells
    record.read(str(source), "map", file_sha256(Path(source)))
    parts = []
    for grid in grids:
        numbers = well_numbers(grid.wells, grid.locate)
        titles = [
            plate_name(name) for title in grid.titles for name in (title, re.sub(r"(?i)^plate[ :_-]*", "", title))
        ]
        plate = next((title for title in titles if title in plates), titles[0] if titles else "")
        reagents = checked_text(pa.array(grid.cells, pa.string()), grid.locate)
        parts.append(pd.DataFrame({"plate": plate, "well": numbers, "row": grid.rows, "reagent": reagents}))
    wells = pd.concat(parts, ignore_index=True)
    return str(source), wells.drop(columns="plate") if len(grids) == len(plates) == 1 else wells


def _matching(pattern: str, names: np.ndarray | pd.Index, place: str) -> np.ndarray:
    # Only repeats and optional parts make a search slow, and names of a few characters need few of them.
    if len(re.findall(r"[*+?{]", pattern)) > 6:
        raise InputError(f"{place}: {pattern[:40]!r} is too intricate a pattern. Split it over several rows.")
    try:
        compiled = re.compile("" if pattern == "*" else pattern)
    except (re.error, OverflowError) as error:
        raise InputError(f"{place}: {pattern[:40]!r} is not a regular expression ({error}). Correct it.") from error
    return np.array([bool(compiled.search(name)) for name in names])


def _labels(readings: pd.DataFrame) -> list[str]:
    return list(
        dict.fromkeys(
            f"plate {plate}, well {NAMES[well]}"
            for plate, well in zip(readings["plate"], readings["well"], strict=True)
        )
    )
