"""Taking plate and position effects out of the readings, and each plate's measures of quality."""

import warnings
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from torchdemeter.assays.arrayed.wells import COLUMNS
from torchdemeter.errors import InputError
from torchdemeter.io.records import Record
from torchdemeter.stats.separation import ssmd, z_prime
from torchdemeter.stats.spread import MAD_TO_SD

Method: TypeAlias = Literal["robust", "median", "regression", "controls", "bscore", "none"]
FEWEST_WELLS = 8  # of reagents, to set a plate's level
_SWEEPS = 10  # as in R's medpolish


def normalise(wells: pd.DataFrame, method: Method, record: Record) -> np.ndarray:
    """Return the normalised `value`s. `wells` also has `sample`, `plate`, `well` and `role`."""
    value = wells["value"].astype(float)
    if method == "none":
        return value.to_numpy()
    plate = wells.groupby(["sample", "plate"], sort=False).ngroup()
    labels = ("plate " + wells["plate"] + " of sample " + wells["sample"]).groupby(plate).first()
    reagents, measured = value.where(wells["role"] == "sample"), value.groupby(plate).count() > 0
    if method == "controls":
        level = value.where(wells["role"] == "negative").groupby(plate).median()
        if (lacking := level.isna() & measured).any():
            raise InputError(
                f"There is no negative control well with a value on {labels[lacking].iloc[0]}. "
                "Name the control with --negative, or choose another --normalise."
            )
        return (value - plate.map(level)).to_numpy()

    level = reagents.groupby(plate).agg("mean" if method == "regression" else "median")
    level = level.where(reagents.groupby(plate).count() >= FEWEST_WELLS)
    if level.isna().all():
        raise InputError(
            f"No plate has {FEWEST_WELLS} wells of reagents to set its level. Use --normalise controls or none."
        )
    # A plate with few reagents is levelled by where its controls lie on the sample's other plates.
    controls = value.where(wells["role"].isin(["negative", "positive"]))
    usual = (controls - plate.map(level)).groupby([wells["sample"], wells["role"]]).transform("median")
    level = level.fillna((controls - usual).groupby(plate).median())
    record.note(
        "Plates with too few reagents and no controls to set their level are left out.", labels[level.isna() & measured]
    )
    value, reagents = value - plate.map(level), reagents - plate.map(level)
    lines = wells["well"] // COLUMNS, wells["well"] % COLUMNS
    if method == "robust":
        for line in lines:
            shift = _shrunken_means(reagents, plate, line, wells["sample"])
            value, reagents = value - shift, reagents - shift
    elif method == "bscore":
        groups = [plate * COLUMNS + line for line in lines]
        # The median of one or two wells would take a hit for its row's or column's effect.
        polished = [(group, reagents.groupby(group).transform("count") > 2) for group in groups]
        for group, enough in polished * _SWEEPS:
            shift = reagents.groupby(group).transform("median").where(enough, 0)
            value, reagents = value - shift, reagents - shift
        spread = MAD_TO_SD * reagents.abs().groupby(plate).median()
        spread = spread.where(spread > 1e-12)
        if spread.isna().all():
            raise InputError("The plates have too few distinct readings for B-scores. Choose another --normalise.")
        value = value / plate.map(spread.fillna(spread.median()))
    return value.to_numpy()


def plate_quality(wells: pd.DataFrame) -> pd.DataFrame:
    """One row for each physical plate. `wells` has the `reading`, its logged `value`, and that `normalised`."""
    role, well = wells["role"].to_numpy(object), wells["well"].to_numpy()
    reading, value, normalised = (wells[name].to_numpy(float) for name in ("reading", "value", "normalised"))
    rows = []
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # the median of no wells
        for (sample, plate), index in wells.groupby(["sample", "plate"], sort=False).indices.items():
            used = index[~np.isnan(value[index])]
            reagents, positive, negative = (used[role[used] == name] for name in ("sample", "positive", "negative"))
            edge = np.zeros(len(reagents), bool)
            for line in divmod(well[reagents], COLUMNS):
                edge |= (line == line.min(initial=COLUMNS)) | (line == line.max(initial=0))
            rows.append(
                {
                    "sample": sample,
                    "plate": plate,
                    "n_wells": len(used),
                    "n_missing": int((role[index] != "empty").sum() - len(used)),
                    "median": np.median(reading[reagents]),
                    "control_gap": np.mean(value[positive]) - np.mean(value[negative]),
                    "z_prime": float(z_prime(reading[positive], reading[negative])),
                    "ssmd": float(ssmd(reading[positive], reading[negative])),
                    "edge_effect": np.median(value[reagents[edge]]) - np.median(value[reagents[~edge]]),
                    "edge_effect_left": np.median(normalised[reagents[edge]]) - np.median(normalised[reagents[~edge]]),
                }
            )
    return pd.DataFrame(rows)


def _shrunken_means(reagents: pd.Series, plate: pd.Series, line: pd.Series, sample: pd.Series) -> pd.Series:
    """Each well's row or column effect, kept as far as the sample's rows or columns differ by more than chance.

    It has a part that the sample's plates share, and a part of the plate's own. Values are clipped, so that hits count
    for little.
    """
    shift = pd.Series(0.0, reagents.index)
    by_sample = pd.factorize(sample)[0]
    for group in by_sample * COLUMNS + line, plate * COLUMNS + line:
        left = reagents - shift
        middle = left.groupby(group).transform("median")
        middle = middle.where(left.groupby(group).transform("count") >= FEWEST_WELLS, 0)
        limit = 2 * MAD_TO_SD * (left - middle).abs().groupby(by_sample).transform("median")
        clipped = left.clip(middle - limit, middle + limit)
        clipped -= clipped.groupby(plate).transform("mean")
        mean, count = clipped.groupby(group).transform("mean"), clipped.groupby(group).transform("count")
        noise = ((clipped - mean) ** 2 * count / (count - 1).where(count > 1)).groupby(by_sample).transform("mean")
        spread = (mean**2 - noise / count).where(clipped.notna()).groupby(by_sample).transform("mean").clip(lower=0)
        shift += (mean * spread / (spread + noise / count)).fillna(0)
    return shift
