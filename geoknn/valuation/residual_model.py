"""The local adjustment: what the comparables, once adjusted, still tend to miss."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from geoknn.arrays import Floats, Ints, robust_sigma
from geoknn.valuation.comparables import Nearest
from geoknn.valuation.intake.encoded import Homes
from geoknn.valuation.kriging import N_GROUND_COLUMNS
from geoknn.valuation.market import Comparison, Market
from geoknn.valuation.trees import Forest

_N_CONTRASTED = 6
_RINGS = (1, 2, 5, 15, 60)
# Negative kriging weights follow a trend past the comparables, but also amplify their noise.
_SHARE_OF_CLIPPED = 0.5


@dataclass(frozen=True)
class ResidualModel:
    """Trees predict a residual in units that partly even out its variance."""

    forest: Forest
    unit: float

    @classmethod
    def fit(
        cls, features: Floats, comparison: Comparison, residual: Floats, n_jobs: int | None
    ) -> Self:
        target = (residual - _SHARE_OF_CLIPPED * comparison.clipped) / comparison.variance**0.25
        unit = robust_sigma(target)
        return cls(Forest.grow(features, target / unit, n_jobs), unit)

    def by_fold(self, features: Floats, comparison: Comparison) -> Floats:
        """The adjustment to log value, by each fold's model."""
        unit = self.unit * comparison.variance[:, None] ** 0.25
        return (
            self.forest.by_fold(features) * unit + _SHARE_OF_CLIPPED * comparison.clipped[:, None]
        )


def gather_features(
    market: Market, homes: Homes, around: Nearest, comparison: Comparison
) -> Floats:
    """What the trees may look at, one row a home. Saved trees rely on the order of the columns."""
    weights, level = comparison.weights, comparison.level
    sale = np.where(comparison.sale < 0, comparison.sale[:, :1], comparison.sale)
    features = np.column_stack(
        [
            homes.z[:, market.similarity.attributes],
            homes.z[:, -1],
            homes.lat,
            homes.lon,
            comparison.log_value,
            level,
            comparison.quality,
            comparison.clipped,
            np.log(comparison.variance),
            np.log(comparison.prior_variance),
            *_agreement(market.level[sale] - level[:, None], comparison),
            *_rings(market.level[around.sale] - level[:, None]),
            *_rings(market.log_price[around.sale] - comparison.log_value[:, None])[2:-2],
            around.distance[:, [0, 4, 14, -1]],
            _contrast(market, homes, comparison, weights, sale),
            _contrast(market, homes, comparison, np.full((1, 15), 1 / 15), around.sale[:, :15]),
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
        np.sort(above, axis=1)[:, [3, 8, 16, 23, 28]],
        np.take_along_axis(weights, heaviest, axis=1),
        np.take_along_axis(above, heaviest, axis=1),
    ]


def _rings(above: Floats) -> list[Floats]:
    """Means over ever more of the nearest sales; then the median and spread of fifteen."""
    near = np.sort(above[:, :15], axis=1)
    return [*(above[:, :n].mean(axis=1) for n in _RINGS), near[:, 7], near[:, 12] - near[:, 2]]


def _contrast(
    market: Market, homes: Homes, comparison: Comparison, weights: Floats, sale: Ints
) -> Floats:
    """How the home differs from these sales in date, main attributes and overall quality."""
    main = market.similarity.attributes[:_N_CONTRASTED]
    own = [homes.z[:, -1], *np.clip(homes.z[:, main], -5, 5).T, comparison.quality]
    theirs = [*market.points[:, N_GROUND_COLUMNS:][:, : 1 + len(main)].T, market.quality]
    pairs = zip(own, theirs, strict=True)
    return np.column_stack([x - (weights * column[sale]).sum(axis=1) for x, column in pairs])
