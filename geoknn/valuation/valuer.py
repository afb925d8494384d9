"""The valuer as a scikit-learn regressor."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import r2_score

from geoknn.columns.weights import check_weights
from geoknn.valuation.base import BaseValuer
from geoknn.valuation.intake.sales import read_prices


class Valuer(BaseValuer, RegressorMixin, BaseEstimator):
    """Values a home as the weighted geometric mean of its comparables' adjusted prices.

    It works wherever a scikit-learn regressor does. Tables are GeoDataFrames in any CRS, or have
    columns named like `lat` and `lon`. The limits on comparables, `own_sales`, `as_of` and
    `n_jobs` take effect when valuing, so `set_params` changes them without a new fit.

    Parameters
    ----------
    date : the column of sale dates. Without one there is no market index.
    features : the attribute columns; `[]` for location alone. By default all other columns,
        less identifiers, free text and what derives from the price or the date.
    id : the column that identifies a home. Its own sales are then no comparables.
    as_of : the date to value at. `fit` uses no later sale.
    metric : a `MixedDistance` that chooses the comparables, in place of the learned distance.
    max_distance_m : the farthest that a comparable may be, in metres.
    max_age_days : the most days between a comparable's sale and the valuation date.
    same : columns in which a comparable must equal the home, such as its type.
    own_sales : let a home's own sales be comparables.
    date_format : as for `strptime`, where the dates do not tell day from month.
    n_jobs : threads; all cores by default. No result depends on it.
    """

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of price. A refused home counts as valued at the sales' median."""
        usual = float(np.median(self._fitted.intake.sales.price))
        value = np.nan_to_num(self.predict(X), nan=usual)
        price = read_prices(y, len(value)).to_numpy()
        weight, known = check_weights(sample_weight, len(value)), price > 0
        return float(r2_score(price[known], value[known], sample_weight=weight[known]))

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The names of the columns that `fit` was given."""
        return self.columns_.index.to_numpy(dtype=object)

    @property
    def n_features_in_(self) -> int:
        """The number of columns that `fit` was given."""
        return len(self.schema_.columns)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = tags.input_tags.allow_nan = True
        return tags
