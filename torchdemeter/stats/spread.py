"""A spread that outliers do not move."""

import numpy as np

MAD_TO_SD = 1.4826  # for a normal distribution


def robust_sd(values: np.ndarray) -> float:
    return MAD_TO_SD * float(np.median(np.abs(values - np.median(values))))
