"""Simulated screens, and ways to train on them and to score the result."""

import numpy as np
import pandas as pd
import torch

import torchdemeter as td
from torchdemeter.models.demeter.inference.training import Training

CPU = torch.device("cpu")


class WithParameter(td.Demeter2):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.tilt = torch.nn.Parameter(torch.zeros(()))

    def forward(self, lines, batch=0, deviations=None):
        mean = super().forward(lines, batch, deviations)
        return mean + self.tilt * torch.linspace(-1, 1, mean.shape[1], device=mean.device)


def screens_of(truth):
    return td.read_screens(truth.fold_changes, targets=truth.targets)


def fit_of(truth, **options):
    controls = {"positive": truth.positive, "negative": truth.negative} if truth.positive else {}
    return td.fit(screens_of(truth), **(controls | options))


def trained(screens, device=CPU, steps=10**6, **settings):
    training = Training(screens, None, td.Settings(**settings), device)
    for _ in range(steps):
        if training.progress.stage != "done":
            training.advance()
    return training


def paired(*frames):
    """The values that all frames have, as flat arrays."""
    arrays = np.stack([frame.reindex_like(frames[0]).to_numpy(float).ravel() for frame in frames])
    return arrays[:, np.isfinite(arrays).all(0)]


def correlation(first, second):
    return np.corrcoef(paired(first, second))[0, 1]


def error(estimate, truth):
    """The share of the truth's variance that the best straight line through the estimates leaves."""
    return 1 - correlation(estimate, truth.gene_effect) ** 2


def plain_average(truth):
    pairs = truth.targets.set_index("Barcode Sequence")["Gene ID"]
    scores = pd.concat([(frame - frame.mean()) / frame.std() for frame in truth.fold_changes.values()])
    return scores.join(pairs, how="inner").groupby("Gene ID").mean().T
