"""The local adjustment: what the comparables, once adjusted, still tend to miss."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from geoknn.arrays import Floats, Ints, robust_sigma
from geoknn.valuation import tuning
from geoknn.valuation.comparables import Nearest
from geoknn.valuation.intake.encoded import Homes
from geoknn.valuation.kriging import N_GROUND_COLUMNS
from geoknn.valuation.market import Comparison, Market
from geoknn.valuation.trees import Forest

_N_CONTRASTED = 6  # The weightiest attributes, in which a home is set against other sales.
_N_NEAR = 15
_RINGS = (1, 2, 5, _N_NEAR, tuning.N_AROUND)
_QUANTILES = np.array([0.1, 0.25, 0.5, 0.75, 0.9])


@dataclass(frozen=True)
class ResidualModel:
    """Trees predict a residual in units that partly even out its variance."""

    forest: Forest
    unit: float

    @classmethod
    def fit(
        cls,
        features: Floats,
        n_rising: int,
        comparison: Comparison,
        residual: Floats,
        n_jobs: int | None,
    ) -> Self:
        """The adjustment never falls as one of the first `n_rising` features rises."""
        target = (
            residual - tuning.SHARE_OF_FORGONE * comparison.forgone
        ) / comparison.variance**0.25
        unit = robust_sigma(target)
        return cls(Forest.grow(features, target / unit, n_rising, n_jobs), unit)

    def by_fold(self, features: Floats, comparison: Comparison) -> Floats:
        """The adjustment to log value, by each fold's model."""
        unit = self.unit * comparison.variance[:, None] ** 0.25
        restored = tuning.SHARE_OF_FORGONE * comparison.forgone[:, None]
        return self.forest.by_fold(features) * unit + restored


def count_rising(market: Market) -> int:
    """How many of the features, from the first, rise with the attributes that have a direction."""
    n_directed = np.count_nonzero(market.hedonic.directions)
    return int(n_directed + 2 * (n_directed > 0))


def gather_features(
    market: Market, homes: Homes, points: Floats, around: Nearest, comparison: Comparison
) -> Floats:
    """What the trees may look at, one row a home. Saved trees rely on the order of the columns."""
    weights, level = comparison.weights, comparison.level
    sale = np.where(comparison.sale < 0, comparison.sale[:, :1], comparison.sale)
    near, log_value = around.sale[:, :_N_NEAR], level + comparison.quality
    directions = market.hedonic.directions
    rising = [
        homes.z[:, directions != 0] * directions[directions != 0],
        comparison.directed,
        comparison.directed - (weights * market.directed[sale]).sum(axis=1),
    ]
    features = np.column_stack(
        [
            *(rising if directions.any() else []),
            points[:, N_GROUND_COLUMNS:],
            homes.lat,
            homes.lon,
            log_value,
            level,
            comparison.forgone,
            np.log(comparison.variance),
            np.log(comparison.prior_variance),
            *_agreement(market.level[sale] - level[:, None], comparison),
            *_rings(market.level[around.sale] - level[:, None]),
            *_rings(market.level[around.sale] + market.quality[around.sale] - log_value[:, None])[
                2:-2
            ],
            around.distance[:, [0, 4, _N_NEAR - 1, -1]],
            _contrast(market, points, weights, sale),
            _contrast(market, points, np.full((1, _N_NEAR), 1 / _N_NEAR), near),
        ]
    )
    return features.round(7)  # Or the trees would split on rounding errors.


def _agreement(above: Floats, comparison: Comparison) -> list[Floats]:
    """How the comparables' adjusted prices lie about their weighted mean."""
    weights = comparison.weights
    central = weights / (1 + above**2 / comparison.prior_variance[:, None]) + 1e-300
    heaviest = weights.argmax(axis=1)[:, None]
    return [
        np.sqrt((weights * above**2).sum(axis=1)),
        (central * above).sum(axis=1) / central.sum(axis=1),
        above.mean(axis=1),
        np.sort(above, axis=1)[:, (_QUANTILES * above.shape[1]).astype(int)],
        np.take_along_axis(weights, heaviest, axis=1),
        np.take_along_axis(above, heaviest, axis=1),
    ]


def _rings(above: Floats) -> list[Floats]:
    """Means over ever more of the nearest sales; then the median and spread of the near ones."""
    near = np.sort(above[:, :_N_NEAR], axis=1)
    means = [above[:, :n].mean(axis=1) for n in _RINGS]
    return [*means, near[:, _N_NEAR // 2], near[:, -3] - near[:, 2]]


def _contrast(market: Market, points: Floats, weights: Floats, sale: Ints) -> Floats:
    """How the home differs from these sales in date, main attributes and overall quality."""
    columns = [*range(N_GROUND_COLUMNS, points.shape[1] - 1)[: 1 + _N_CONTRASTED], -1]
    means = [(weights * market.points[:, column][sale]).sum(axis=1) for column in columns]
    return points[:, columns] - np.column_stack(means)
