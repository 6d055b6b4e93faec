"""The terms of one reagent's linear model, and what the control wells and the samples add to all reagents."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class LinearTerms:
    """A value is an intercept, plus `contrast` times the effect, plus a term for each factor's level, plus noise."""

    contrast: np.ndarray  # [samples]: 1 if untreated and 0 if treated; -1 throughout with one condition
    factors: dict[str, np.ndarray]  # [samples, levels] indicators

    @classmethod
    def of(cls, treated: np.ndarray, levels: dict[str, np.ndarray]) -> "LinearTerms":
        """`levels` has each sample's label for each nuisance factor. An intercept stands for the first, sorted."""
        two = len(set(treated)) > 1
        factors = {name: (labels[:, None] == np.unique(labels)[int(two) :]) * 1.0 for name, labels in levels.items()}
        return cls(1.0 - treated if two else -np.ones(len(treated)), factors)

    @property
    def has_intercept(self) -> bool:
        """With one condition, the reagent's own level is its effect."""
        return bool(np.ptp(self.contrast))

    @property
    def conditions(self) -> list[np.ndarray]:
        """For each condition, flags for its samples. The treated come first."""
        return [self.contrast == value for value in np.unique(self.contrast)]

    @property
    def matrix(self) -> np.ndarray:
        """[samples, 1 or 2]: the contrast, and the intercept if there is one."""
        return np.column_stack([self.contrast, np.ones(len(self.contrast))][: 1 + self.has_intercept])

    def estimable(self, values: np.ndarray) -> np.ndarray:
        """For [reagents, samples], whether a reagent has a value in every condition."""
        return np.all([(~np.isnan(values[:, group])).any(1) for group in self.conditions], axis=0)

    def spare_values(self, values: np.ndarray) -> np.ndarray:
        """Each reagent's number of values beyond those that its intercept and effect take up."""
        return (~np.isnan(values)).sum(1) - self.matrix.shape[1]

    def between_replicates(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's sum of squares within conditions, and its degrees of freedom."""
        squares, spare = np.zeros((2, len(values)))
        for own in (values[:, group] for group in self.conditions):
            count = (~np.isnan(own)).sum(1).clip(1)
            squares += np.nansum((own - (np.nansum(own, 1) / count)[:, None]) ** 2, axis=1)
            spare += count - 1
        return squares, spare

    def differences(self, values: np.ndarray) -> np.ndarray:
        """Each reagent's effect by plain means."""
        means = [np.nanmean(values[:, group], axis=1) for group in self.conditions]
        return means[1] - means[0] if self.has_intercept else -means[0]

    def weaker(self, values: np.ndarray, others: np.ndarray, sign: int) -> np.ndarray:
        """For each reagent, its values or its `others`, whichever make it less of a hit in the direction `sign`."""
        rows = np.flatnonzero(self.estimable(values) & self.estimable(others))
        rows = rows[sign * self.differences(others[rows] - values[rows]) < 0]
        return np.where(np.isin(np.arange(len(values)), rows)[:, None], others, values)

    def sample_shifts(self, values: np.ndarray) -> np.ndarray:
        """Each sample's typical residual. Taking these out leaves the effects of complete rows as they are."""
        residuals = np.full_like(values, np.nan)
        for group in self.conditions:
            full = ~np.isnan(values[:, group]).any(1)
            residuals[np.ix_(full, group)] = values[full][:, group] - values[full][:, group].mean(1, keepdims=True)
        if (~np.isnan(residuals)).sum(0).min() < 20:
            return np.zeros(len(self.contrast))
        shift = np.nanmedian(residuals, axis=0)
        return shift - self.matrix @ np.linalg.lstsq(self.matrix, shift, rcond=None)[0]

    def control_offsets(self, samples: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, float]:
        """Fit the model without priors to one control's wells, each with its sample's index.

        Return the fitted value for each sample, and the standard error of the effect (NaN without spare wells).
        """
        centred = [levels - levels.mean(0) for levels in self.factors.values()]
        by_sample = np.column_stack([self.matrix, *centred])
        solver = np.linalg.pinv(by_sample[samples], 1e-10)
        fitted = by_sample @ (solver @ values)
        spare = len(values) - np.linalg.matrix_rank(by_sample[samples])
        variance = ((values - fitted[samples]) ** 2).sum() / spare if spare else np.nan
        return fitted, float(np.sqrt(variance * (solver[0] ** 2).sum()))
