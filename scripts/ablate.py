"""Fit with one part of the default model turned off, to measure what that part is worth.

python scripts/ablate.py PART lfc.csv --targets targets.csv --out run
"""

import sys
from contextlib import ExitStack
from dataclasses import replace
from unittest.mock import patch

import torch

from torchdemeter.cli.main import main
from torchdemeter.models.demeter import presets
from torchdemeter.models.demeter.default import gene_prior, learned_priors
from torchdemeter.stats import seed_regression

MODEL = "torchdemeter.models.demeter."
PARTS = {
    "nothing": {},
    "gene-spreads": {
        f"{MODEL}default.learned_priors.spread_log_likelihood": lambda sums, grid: sums.new_zeros(
            sums.shape[1], len(grid)
        ),
        f"{MODEL}default.gene_prior.SPREAD_RULES": [(learned_priors.GENE_SPREAD, 0.0)],
    },
    "seed-spreads": {f"{MODEL}default.learned_priors.SEED_STEP": 0.0},
    "skewed-levels": {f"{MODEL}default.gene_prior.ONE_SIDED": torch.inf},
    "efficacies": {
        f"{MODEL}default.efficacy.CLASS_MEANS": (0.5,) * 3,
        f"{MODEL}default.efficacy.CLASS_SDS": (0.01,) * 3,
    },
    "hairpin-noise": {f"{MODEL}default.learned_priors.shrink_noise": lambda squares, *_: torch.ones_like(squares)},
    "outlying-values": {f"{MODEL}presets.DEFAULT": replace(presets.DEFAULT, outlier_limit=None)},
    "outlying-hairpins": {f"{MODEL}default.gene_levels.{name}_DEGREES": 1000.0 for name in ("LEAST", "SINGLE_LINE")},
    "seed-words": {"torchdemeter.stats.seed_regression.FAMILIES": seed_regression.FAMILIES[:1]},
    "rare-dependencies": {f"{MODEL}default.gene_prior.OUTLIERS": gene_prior.OUTLIERS[:1]},
    "signal-slopes": {f"{MODEL}default.learned_priors.SLOPE_WEIGHT": 0.0},
    "strays": {f"{MODEL}posterior.strays.CLEAR_EVIDENCE": torch.inf},
    "small-library-signal": {f"{MODEL}default.learned_screens.SIGNAL_GENES": 0.0},
    "efficacy-doubt": {f"{MODEL}posterior.gene_posterior.LOOSE_SCALE_VARIANCE": 1e-9},
}


def without(part: str) -> ExitStack:
    stack = ExitStack()
    for name, value in PARTS[part].items():
        stack.enter_context(patch(name, value))
    return stack


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in PARTS:
        sys.exit(f"{__doc__}\nPART is one of {', '.join(PARTS)}.")
    with without(sys.argv[1]):
        sys.exit(main(["fit", *sys.argv[2:]]))
