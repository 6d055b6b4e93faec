"""Taking plate and position effects out of the readings, and each plate's measures of quality."""

import warnings
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from torchdemeter.assays.arrayed.wells import COLUMNS
from torchdemeter.errors import InputError
from torchdemeter.io.records import Record
from torchdemeter.library.controls import ZeroChoice
from torchdemeter.stats.plate_zeros import PlateLevels, is_cluster, plate_zeros
from torchdemeter.stats.separation import ssmd, z_prime
from torchdemeter.stats.spread import MAD_TO_SD, robust_sd

Method: TypeAlias = Literal["robust", "median", "regression", "controls", "bscore", "none"]
FEWEST_WELLS = 8  # of reagents, to set a plate's level
_SWEEPS = 10  # as in R's medpolish
_DECILES_TO_SD = 2.563  # the range of a normal distribution's middle 80%
_PLATE_KEYS = "sample", "treated", "plate"


def normalise(wells: pd.DataFrame, method: Method, zero: ZeroChoice | None, record: Record) -> pd.DataFrame:
    """Return each `value` `normalised`, the `zero` that set its plate's level, and its value under the `other` zero.

    `wells` also has `sample`, `treated`, `plate`, `well` and `role`. The other zero differs only if undecided.
    """
    value = wells["value"].astype(float)
    if method == "none":
        return pd.DataFrame({"normalised": value, "other": value, "zero": ""})
    plate = wells.groupby(["sample", "plate"], sort=False).ngroup()
    levels = _levels(wells, plate, method, zero, record)
    value = value - plate.map(levels["level"])
    source = plate.map(levels["zero"])
    # The rows and columns of a plate of hits differ by their hits.
    reagents = value.where((wells["role"] == "sample") & (source != "controls"))
    lines = wells["well"] // COLUMNS, wells["well"] % COLUMNS
    unit: pd.Series | float = 1.0
    if method == "robust" and reagents.notna().any():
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
        unit = plate.map(spread.fillna(spread.median()))
        value = value / unit
    other = value + plate.map(levels["level"] - levels["other"]) / unit
    return pd.DataFrame({"normalised": value, "other": other, "zero": source})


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
                    "zero": wells["zero"].iloc[index[0]],
                    "edge_effect": np.median(value[reagents[edge]]) - np.median(value[reagents[~edge]]),
                    "edge_effect_left": np.median(normalised[reagents[edge]]) - np.median(normalised[reagents[~edge]]),
                }
            )
    return pd.DataFrame(rows)


def _levels(
    wells: pd.DataFrame, plate: pd.Series, method: Method, zero: ZeroChoice | None, record: Record
) -> pd.DataFrame:
    """Each physical plate's `level`, the `zero` that it comes from, and the `other` level that it may have."""
    value, plates = wells["value"].astype(float), wells[["sample", "plate", "treated"]].groupby(plate).first()
    labels = "plate " + plates["plate"] + " of sample " + plates["sample"]
    reagents, negative = (value.where(wells["role"] == role) for role in ("sample", "negative"))
    by_controls, measured = negative.groupby(plate).median(), value.groupby(plate).count() > 0
    weighed = zero is None and method in ("robust", "median")
    lacking = by_controls.isna() & measured
    chosen = method == "controls" or (zero == "controls" and method != "bscore")  # median polish would undo it
    if chosen or (weighed and not lacking.any() and _are_hits(wells, plate)):
        if lacking.any():
            raise InputError(
                f"There is no negative control well with a value on {labels[lacking].iloc[0]}. "
                "Name the control with --negative, or choose another --normalise or --zero."
            )
        return pd.DataFrame({"level": by_controls, "other": by_controls, "zero": "controls"})

    level = reagents.groupby(plate).agg("mean" if method == "regression" else "median")
    level = level.where(reagents.groupby(plate).count() >= FEWEST_WELLS)
    if level.isna().all():
        raise InputError(
            f"No plate has {FEWEST_WELLS} wells of reagents to set its level. Use --normalise controls or none."
        )
    levels = pd.DataFrame({"level": level, "other": level, "zero": np.where(level.isna(), "controls", "library")})
    if weighed and (both := level.notna() & by_controls.notna()).any():
        spread = (reagents.groupby(plate).quantile(0.9) - reagents.groupby(plate).quantile(0.1)) / _DECILES_TO_SD
        columns = level, spread, by_controls, negative.groupby(plate).count(), *(plates[name] for name in _PLATE_KEYS)
        sources, implied, error = plate_zeros(PlateLevels(*(column[both].to_numpy() for column in columns)))
        # Reagents that match a plate's controls are more of them.
        implied, error = (plate.map(pd.Series(part, level.index[both])) for part in (implied, error))
        inert = reagents.where((reagents - implied).abs() < 2 * error).fillna(
            negative - plate.map(by_controls) + implied
        )
        levels.loc[both, "zero"] = sources
        levels["other"] = level.where(levels["zero"] == "library", inert.groupby(plate).median())
        levels["level"] = level.where(levels["zero"] != "controls", levels["other"].where(both))

    # A plate with few reagents is levelled by where its controls lie on the sample's other plates.
    controls = value.where(wells["role"].isin(["negative", "positive"]))
    usual = (controls - plate.map(levels["level"])).groupby([wells["sample"], wells["role"]]).transform("median")
    for name in "level", "other":
        levels[name] = levels[name].where(level.notna(), (controls - usual).groupby(plate).median())
    left_out = labels[levels["level"].isna() & measured]
    record.note("Plates with too few reagents and no controls to set their level are left out.", left_out)
    return levels


def _are_hits(wells: pd.DataFrame, plate: pd.Series) -> bool:
    """Whether, in some condition, the library as a whole is mostly hits, with its inert reagents at the controls."""
    negative = wells["value"].where(wells["role"] == "negative")
    value = wells["value"] - negative.groupby(plate).transform("median")
    count = negative.groupby(plate).transform("count")
    residuals = ((negative - negative.groupby(plate).transform("mean")) * np.sqrt(count / (count - 1))).dropna()
    if len(residuals) < FEWEST_WELLS or not (sd := robust_sd(residuals.to_numpy())):
        return False
    samples = value[wells["role"] == "sample"].dropna().groupby([wells["treated"], wells["sample"]])
    return bool((samples.agg(lambda values: is_cluster(values.to_numpy(), 0, sd)).groupby(level=0).mean() >= 0.5).any())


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
