import re

import numpy as np
import pandas as pd
import pytest

import torchdemeter as td
from tests.assays.arrayed.made_up import DESIGN, library, long_table

WELLS = library()
LONG, MAP = long_table(WELLS), WELLS[["plate", "well", "reagent", "role"]]
RAW = LONG[LONG.role == "sample"].pivot(index="reagent", columns="sample", values="value")
MATRIX = np.log2(RAW)


def changed(column, value):
    return LONG.assign(**{column: LONG[column].mask(LONG.index == 110, value)})  # plate P2, well B03, sample u1


CASES = {
    "(plate P2, well B03, sample u1): -9999 has no logarithm": {"table": changed("value", -9999)},
    "(plate P2, well B03, sample u1): inf is too large": {"table": changed("value", np.inf)},
    "(plate P2, well B04, sample u1): this well is given twice": {"table": changed("well", "B4")},
    "row 111: 'B49' is not a well": {"table": changed("well", "B49")},
    "the plate is missing": {"table": changed("plate", "")},
    "row 97 (plate P2, well A01, sample u1): this plate is not in the map": {"map": MAP[MAP.plate == "P1"]},
    "plate P1, well A01 is given twice": {"map": pd.concat([MAP, MAP[:1]])},
    "Name a column 'reagent'": {"map": MAP[["plate", "well"]].assign(thing="x")},
    "cannot be estimated, since no assay has both": {"design": DESIGN.assign(assay=[1, 2, 1, 2])},
    "3 conditions": {"design": DESIGN.assign(treatment=["untreated", "low", "untreated", "high"])},
    "Say which is the reference": {"design": DESIGN.assign(treatment=["A549", "H460"] * 2)},
    "no column 'treatment', but has 'drug'": {"design": DESIGN.rename(columns={"treatment": "drug"})},
    "row 2: the assay is missing": {"design": DESIGN.assign(assay=[1, None, 2, 2])},
    "sample 'u1' is given twice": {"design": DESIGN.assign(sample=["u1", "t1", "u1", "t2"])},
    "no readings for 't3'": {"design": DESIGN.replace("t2", "t3")},
    "no column for 't3'": {"table": MATRIX, "design": DESIGN.replace("t2", "t3")},
    "needs a design": {"table": MATRIX, "design": None},
    "do not look like logarithms": {"table": RAW},
    "'si1' is given twice": {"table": pd.concat([MATRIX, MATRIX[:1]])},
    "samples 'u1' and 'u2' have the same values": {"table": MATRIX.assign(u2=MATRIX.u1)},
    "same value in sample 'u2'": {"table": MATRIX.assign(u2=1.0)},
    "row 1, column t1: -9999 is far from all": {"table": MATRIX.assign(t1=[-9999, *MATRIX.t1[1:]])},
    "(plate P2, well B03, sample u1): 1e+12 is far from all": {"table": changed("value", 1e12), "log": False},
    "since their ids are blank": {"table": LONG.assign(reagent="")},
    "since their roles are those of controls": {"table": LONG.replace({"role": {"sample": "kinase"}})},
    "has 5 reagents": {"table": MATRIX[:5]},
    "noise cannot be estimated": {"table": MATRIX, "design": DESIGN[:2]},
    "cannot apply": {"table": MATRIX, "map": MAP},
    "--value cannot apply": {"table": MATRIX, "value": "raw"},
    "no negative control wells": {"table": MATRIX, "zero": "controls"},
    "no positive control wells": {"table": LONG[LONG.role != "pos"], "baseline": "positive"},
    "no negative control well with a value on plate P1": {"table": LONG[LONG.role != "neg"], "normalise": "controls"},
    "--positive names 'PLK1'": {"positive": "PLK1"},
    "which --nuisance names": {"nuisance": "operator"},
    "--nuisance-sd names 'day'": {"nuisance_sd": {"day": 0.1}},
    "matches no reading": {"flags": pd.DataFrame({"plate": ["P9"], "well": ["A1"]})},
    "--baseline best is not known": {"baseline": "best"},
    "--prior flat is not known": {"prior": "flat"},
    "--fdr is 10": {"fdr": 10},
    "an SD above 0": {"effect_prior": (0, 0)},
    "Give a shape": {"noise_prior": (-1, 1)},
    "must be a path or a DataFrame": {"table": [1, 2]},
    "no such file": {"table": "absent.csv"},
}


@pytest.mark.parametrize("message", CASES)
def test_bad_input_is_named_and_nothing_is_written(tmp_path, message):
    with pytest.raises(td.InputError, match=re.escape(message)):
        td.plates(**{"table": LONG, "design": DESIGN} | CASES[message], out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_an_input_is_never_overwritten(tmp_path):
    LONG.to_csv(tmp_path / "wells.csv", index=False)
    with pytest.raises(td.InputError, match="one of the inputs"):
        td.plates(tmp_path / "wells.csv", DESIGN, out=tmp_path, overwrite=True)
    assert len(pd.read_csv(tmp_path / "wells.csv")) == len(LONG)
