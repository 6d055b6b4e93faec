"""A small raw screen with known effects, in each layout."""

import numpy as np
import pandas as pd

DESIGN = pd.DataFrame(
    {"sample": ["u1", "t1", "u2", "t2"], "treatment": ["untreated", "treated"] * 2, "assay": [1, 1, 2, 2]}
)
POSITIVE_EFFECT, HIT_EFFECT = 1.0, 2.0


def library(plates=2, rows=8, columns=12):
    """Controls fill the first and last columns, and every 20th reagent is a hit."""
    letters = [*"ABCDEFGHIJKLMNOPQRSTUVWXYZ", "AA", "AB", "AC", "AD", "AE", "AF"]
    index = pd.MultiIndex.from_product([range(1, plates + 1), range(rows), range(columns)], names=["p", "r", "c"])
    wells = index.to_frame(index=False)
    wells["plate"] = [f"P{p}" for p in wells.p]
    wells["well"] = [f"{letters[r]}{c + 1:02}" for r, c in zip(wells.r, wells.c, strict=True)]
    wells["role"] = np.select([wells.c == 0, wells.c == columns - 1], ["neg", "pos"], "sample")
    wells["reagent"] = np.where(wells.role == "sample", [f"si{i}" for i in wells.index], wells.role)
    wells["effect"] = np.select(
        [wells.role == "pos", (wells.role == "sample") & (wells.index % 20 == 5)], [POSITIVE_EFFECT, HIT_EFFECT]
    )
    return wells


def long_table(wells, seed=0, edge=0.0):
    rng = np.random.default_rng(seed)
    own, parts = rng.normal(0, 0.1, len(wells)) * (wells.role == "sample"), []
    for sample, treatment, assay in DESIGN.itertuples(index=False):
        level = rng.normal(12, 0.5, wells.p.max() + 1)[wells.p] + edge * wells.r.isin([0, wells.r.max()])
        logs = level + own - (treatment == "treated") * (0.7 + wells.effect) + rng.normal(0, 0.1, len(wells))
        parts.append(wells.assign(sample=sample, treatment=treatment, assay=assay, value=np.round(2**logs, 2)))
    return pd.concat(parts, ignore_index=True)[
        ["plate", "well", "sample", "treatment", "assay", "reagent", "role", "value"]
    ]


def grid_text(plate, column="value", corner=""):
    cells = plate.assign(r=plate.well.str[:-2], c=plate.well.str[-2:].astype(int))
    return cells.pivot(index="r", columns="c", values=column).loc[cells.r.unique()].to_csv(index_label=corner)


def true_hits(wells):
    return set(wells.reagent[wells.effect == HIT_EFFECT])


def called(result):
    return set(result.hits.reagent[result.hits.call != ""])
