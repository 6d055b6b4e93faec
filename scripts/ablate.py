"""Fit with parts of the default model switched off, to measure what they are worth.

python scripts/ablate.py efficacies lfc.csv --targets targets.csv --out run
"""

import argparse
from typing import get_args

import torchdemeter as td
from torchdemeter.models.demeter.presets import Switch

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("part", choices=["nothing", *get_args(Switch)])
parser.add_argument("screens", nargs="+")
for option in ("--targets", "--sequences", "--positive", "--negative"):
    parser.add_argument(option)
parser.add_argument("--out", required=True)
given = parser.parse_args()

screens = td.read_screens(given.screens, targets=given.targets, sequences=given.sequences)
model = td.Demeter2.from_screens(screens, without={given.part} - {"nothing"})
print(td.fit(screens, model=model, positive=given.positive, negative=given.negative, out=given.out))
