"""The range about a value: held-out errors, scaled to each home and to the time since the sales."""

from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Self

import numpy as np

from geoknn.arrays import Floats
from geoknn.valuation.market import Comparison

ONE_SIGMA = 0.6827
_MAX_SCORES = 1001
_FEW_SALES = 500
_RIDGE = 30.0
# The similarity and the spread were learned on these same errors, which flatters a small market.
_OPTIMISM = 0.7
# Variance a day of a market that moves 4% a year; a quiet past does not promise less.
_LEAST_DRIFT = 0.04**2 / 365
_CHECKED_LEVEL = 0.8


@dataclass(frozen=True)
class Spread:
    """A log-linear model of the size of a home's error."""

    centre: Floats
    scale: Floats
    slopes: Floats

    @classmethod
    def fit(cls, comparison: Comparison, error: Floats) -> Self:
        signs = _signs(comparison)
        blank = cls(signs.mean(axis=0), signs.std(axis=0) + 1e-6, np.zeros(0))
        design = blank._design(comparison)
        size = np.abs(error) / np.sqrt(comparison.variance) + 1e-9
        slopes = np.zeros(design.shape[1])
        slopes[0] = np.log(size.mean())
        penalty = np.r_[0, np.full(len(slopes) - 1, _RIDGE)]
        curvature = design.T @ design + np.diag(penalty)
        for _ in range(15):  # Gamma regression; a wild error counts as a large one.
            ratio = np.minimum(size / np.exp(design @ slopes), 2.5)
            slopes += np.linalg.solve(curvature, design.T @ (ratio - 1) - penalty * slopes)
        return replace(blank, slopes=slopes)

    def of(self, comparison: Comparison) -> Floats:
        shift = (self._design(comparison) * self.slopes).sum(axis=1)
        return np.sqrt(comparison.variance) * np.exp(shift)

    def _design(self, comparison: Comparison) -> Floats:
        z = np.clip((_signs(comparison) - self.centre) / self.scale, -3, 3)
        bends = np.maximum(z[:, :1] - [-0.8, 0, 0.8], 0)
        return np.ascontiguousarray(np.column_stack([np.ones(len(z)), z, bends]))


@dataclass(frozen=True)
class Intervals:
    """Conformal quantiles of error over spread, widened for a date beyond the sales."""

    spread: Spread
    log_odds: Floats
    scores: Floats
    lag_days: Floats
    drift: Floats  # The market index's mean squared change over each lag.
    ageing: float  # Variance a day that comes from comparables growing old.

    @classmethod
    def fit(cls, comparison: Comparison, error: Floats, days: Floats, index: Floats) -> Self:
        """From held-out errors in log price, and the log market index on evenly spaced days."""
        spread = Spread.fit(comparison, error)
        scores = error / spread.of(comparison)
        scores = np.r_[scores, -scores] if len(scores) < _FEW_SALES else scores - np.median(scores)
        scores *= 1 + _OPTIMISM / np.sqrt(len(error))
        edge = np.log(len(error))
        log_odds = np.linspace(-edge, edge, min(len(error) | 1, _MAX_SCORES))
        quantiles = np.quantile(scores, 1 / (1 + np.exp(-log_odds)), method="weibull")
        lags = np.arange(len(index) // 2 + 1)
        drift = np.array([np.mean((index[lag:] - index[: len(index) - lag]) ** 2) for lag in lags])
        return cls(spread, log_odds, quantiles, days[lags] - days[0], drift, 0.0)

    def aged(self, now: Floats, forward: Floats, spread: Floats, days: Floats) -> Self:
        """With the ageing under which errors made `days` ahead are covered as often as those of
        the same sales valued among their contemporaries, whose scores are `now`."""
        low, high = self._quantiles(_CHECKED_LEVEL)
        wanted = np.mean((now >= low) & (now <= high))
        side = np.where(forward < 0, low, high) * spread
        needed = (forward**2 - side**2) / (_normal(_CHECKED_LEVEL) ** 2 * days)
        return replace(self, ageing=max(float(np.quantile(needed, wanted)), 0.0))

    def bounds(self, spread: Floats, days_beyond: Floats, level: float) -> tuple[Floats, Floats]:
        """What to add to a log value for the two ends of its central range."""
        longest = max(self.lag_days[-1], 1.0)
        drift = np.interp(days_beyond, self.lag_days, np.maximum.accumulate(self.drift))
        drift *= np.maximum(days_beyond / longest, 1) ** 1.5
        later = np.maximum(drift, _LEAST_DRIFT * days_beyond) + self.ageing * days_beyond
        low, high = (
            np.sqrt((spread * score) ** 2 + _normal(level) ** 2 * later)
            for score in self._quantiles(level)
        )
        return -low, high

    def _quantiles(self, level: float) -> tuple[float, float]:
        """Past the most extreme error seen, they grow as a logistic tail does."""
        log_odds = np.log((1 + level) / (1 - level))
        ends = np.interp([-log_odds, log_odds], self.log_odds, self.scores)
        low, high = ends * max(log_odds / self.log_odds[-1], 1)
        return min(low, 0.0), max(high, 0.0)


def _signs(comparison: Comparison) -> Floats:
    return np.column_stack(
        [
            comparison.log_value - comparison.market,
            comparison.quality,
            comparison.market,
            np.log(comparison.variance),
            np.log(comparison.prior_variance),
            np.log((comparison.weights**2).sum(axis=1) + 1e-9),
        ]
    )


def _normal(level: float) -> float:
    return NormalDist().inv_cdf((1 + level) / 2)
