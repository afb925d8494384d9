"""The sales, adjusted and ready to be compared with any home."""

from dataclasses import dataclass

import numpy as np

from geoknn.arrays import Floats, Ints
from geoknn.neighbors.distance import MixedDistance
from geoknn.neighbors.scaling import centre_and_scale
from geoknn.neighbors.tree import BoxTree
from geoknn.search.sphere import EARTH_RADIUS_M, unit_vectors
from geoknn.valuation import tuning
from geoknn.valuation.comparables import (
    Candidates,
    Ground,
    Limits,
    Nearest,
    ground_distance_m,
)
from geoknn.valuation.covariance import Covariance, Covariates, Kriged
from geoknn.valuation.hedonic import Hedonic
from geoknn.valuation.intake.encoded import Homes, Rows
from geoknn.valuation.kriging import N_GROUND_COLUMNS


@dataclass(frozen=True)
class Similarity:
    """What makes two homes alike."""

    attributes: Ints  # Those that count, the most important first.
    spacing_m: float  # The usual distance to the nearest sales.
    covariance: Covariance


@dataclass(frozen=True)
class Comparison(Rows):
    """Homes beside their comparables."""

    sale: Ints  # Positions among the sales; -1 is none.
    weights: Floats  # Non-negative, summing to 1.
    level: Floats  # The comparables' weighted level.
    quality: Floats  # What the home's attributes add to that level.
    market: Floats  # What its date adds.
    clipped: Floats  # What negative kriging weights would have added.
    prior_variance: Floats
    variance: Floats

    @property
    def log_value(self) -> Floats:
        return self.level + self.quality + self.market


class Market:
    """A sale's `level` is its log price less its `quality` in attributes and the market index."""

    def __init__(
        self,
        sales: Homes,
        log_price: Floats,
        hedonic: Hedonic,
        similarity: Similarity,
        metric: MixedDistance | None,
    ) -> None:
        self.sales, self.log_price, self.hedonic = sales, log_price, hedonic
        self.similarity, self.metric = similarity, metric
        self.quality, market = self.adjustments(sales)
        self.level = log_price - self.quality - market
        self._usual_quality = _standard_units(self.quality)
        self._usual_level = _standard_units(self.level)
        self.points = self._points(sales, self.quality)

    def adjustments(self, homes: Homes) -> tuple[Floats, Floats]:
        """What the attributes, and what the date, add to a log price."""
        effects = self.hedonic.effects(homes)
        return effects[:, :-1].sum(axis=1), effects[:, -1]

    def covariates(
        self, homes: Homes, quality: Floats, near: Ints, spacing_m: Floats
    ) -> Covariates:
        """`near` are the `N_SETTING` nearest sales, and `spacing_m` is from `mean_spacing_m`."""
        points = self._points(homes, quality)
        sparse = np.log(spacing_m / self.similarity.spacing_m + 0.1)
        dear = (self.level[near].mean(axis=1) - self._usual_level[0]) / self._usual_level[1]
        attributes = np.clip(points[:, N_GROUND_COLUMNS + 1 :], -3, 3)
        drivers = np.column_stack([sparse, attributes])
        setting = np.clip(np.column_stack([sparse, dear]), -5, 5)
        return Covariates(points, setting, drivers, self.hedonic.gap_variance(homes))

    def candidates(self, ground: Ground) -> Candidates:
        points = self._search_coordinates(self.sales.metric_points, self.points)[ground.members]
        tree = self.metric.search(points) if self.metric else BoxTree(points)
        return Candidates(ground, tree, ground_first=self.metric is None)

    def choose(
        self,
        homes: Homes,
        covariates: Covariates,
        around: Nearest,
        among: Candidates,
        limits: Limits,
    ) -> Ints:
        coordinates = self._search_coordinates(homes.metric_points, covariates.points)
        return among.choose(homes, coordinates, around, limits)

    def krige(self, covariates: Covariates, chosen: Ints, noise: Floats) -> Kriged:
        covariance = self.similarity.covariance
        return covariance.krige(covariates, self.points, chosen, self.level[chosen], noise)

    def compare(
        self, adjustments: tuple[Floats, Floats], chosen: Ints, kriged: Kriged
    ) -> Comparison:
        weights = non_negative(kriged.weights, chosen)
        level = (weights * self.level[chosen]).sum(axis=1)
        variances = kriged.prior_variance, kriged.variance
        return Comparison(chosen, weights, level, *adjustments, kriged.level - level, *variances)

    def nearest_m(self, homes: Homes, comparison: Comparison) -> Floats:
        """The distance to each home's nearest comparable that has weight."""
        own = _ground_km(homes)
        gaps = [self.points[:, axis][comparison.sale] - own[:, [axis]] for axis in range(3)]
        apart = np.where(comparison.weights > 0, sum(gap * gap for gap in gaps), np.inf)
        nearest = np.take_along_axis(comparison.sale, apart.argmin(axis=1)[:, None], axis=1)
        return ground_distance_m(homes, self.sales, nearest)[:, 0]

    def _points(self, homes: Homes, quality: Floats) -> Floats:
        ground = _ground_km(homes)
        attributes = np.clip(homes.z[:, self.similarity.attributes], -5, 5)
        overall = (quality - self._usual_quality[0]) / self._usual_quality[1]
        return np.ascontiguousarray(np.column_stack([ground, homes.z[:, -1], attributes, overall]))

    def _search_coordinates(self, metric_points: Floats, points: Floats) -> Floats:
        if self.metric:
            return metric_points
        scales = self.similarity.covariance.search_scales
        widest = np.argsort(-scales[N_GROUND_COLUMNS:], kind="stable")[: tuning.SEARCH_COLUMNS]
        columns = np.r_[:N_GROUND_COLUMNS, N_GROUND_COLUMNS + widest]
        return points[:, columns] * scales[columns]


def mean_spacing_m(around: Nearest) -> Floats:
    return around.distance[:, : tuning.N_COMPARABLES].mean(axis=1)


def padded(around: Nearest) -> Nearest:
    """With the last sale found in place of each one missing."""
    n_found = (around.sale >= 0).sum(axis=1, keepdims=True)
    if (n_found == around.sale.shape[1]).all():
        return around
    columns = np.minimum(np.arange(around.sale.shape[1]), np.maximum(n_found - 1, 0))
    distance = np.nan_to_num(np.take_along_axis(around.distance, columns, axis=1), posinf=0.0)
    return Nearest(np.take_along_axis(around.sale, columns, axis=1), distance)


def non_negative(weights: Floats, chosen: Ints) -> Floats:
    """Weights clipped at zero and summing to 1; all zero for a home without comparables."""
    kept = np.where((chosen >= 0) & (weights > 1e-6), weights, 0.0)
    return kept / np.maximum(kept.sum(axis=1, keepdims=True), 1e-300)


def _ground_km(homes: Homes) -> Floats:
    return unit_vectors(homes.lat, homes.lon) * (EARTH_RADIUS_M / 1000)


def _standard_units(values: Floats) -> tuple[float, float]:
    """With a floor, so that a spread of next to nothing is not blown up."""
    centre, scale = centre_and_scale(values)
    return centre, max(scale, 0.02)
