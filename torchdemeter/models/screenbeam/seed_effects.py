"""Predicts what each reagent's seeds do, from the reagents of other genes."""

import numpy as np
import torch
from scipy.optimize import nnls

from torchdemeter.stats.seed_regression import SeedRegression

HUBER_LIMIT = 2.5
LEAST_Z = 3.0  # predictions that explain less than this are not used


class SeedEffects:
    def __init__(self, eightmers: np.ndarray, gene: np.ndarray) -> None:
        """`eightmers` [reagents] are in base 4, and -1 where a reagent has no sequence."""
        self.rows = eightmers >= 0
        codes, folds = torch.as_tensor(eightmers[self.rows]), torch.as_tensor(gene[self.rows])
        self.regression = SeedRegression(codes, torch.zeros_like(codes), folds)
        self.effect = np.zeros(len(gene))

    def update(self, value: np.ndarray, variance: np.ndarray) -> None:
        """Refit to fold changes less their genes' part, whose variance about the prediction is `variance`."""
        value, variance = value[self.rows], variance[self.rows]
        surprise = np.abs(value - self.effect[self.rows]) / np.sqrt(variance)
        weight = 1 / variance / np.maximum(surprise / HUBER_LIMIT, 1)
        precision, potency = torch.as_tensor(weight).float(), torch.ones(len(value))
        self.regression.update(torch.as_tensor(value).float(), precision, potency)
        predicted = self.regression.left_out(precision, potency)[1].double().numpy()
        self.effect[self.rows] = _calibrated(predicted, value, weight)


def _calibrated(predicted: np.ndarray, value: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Rescale the predictions on each side of their mean, since toxic seeds are stronger than a ridge allows.

    They are out of sample, so this also finds when they are worth nothing.
    """
    predicted = predicted - np.average(predicted, weights=weight)
    terms = np.stack([predicted.clip(max=0), predicted.clip(min=0)], axis=1)
    terms -= np.average(terms, axis=0, weights=weight)
    root = np.sqrt(weight)
    target = (value - np.average(value, weights=weight)) * root
    slopes, left = nnls(terms * root[:, None], target)
    explained = (target @ target - left**2) * len(value)
    return terms @ slopes * (explained > (LEAST_Z * left) ** 2)
