"""The valuer as a scikit-learn regressor."""

from typing import Any

import numpy as np
import pandas as pd

from geoknn.columns.numbers import to_floats
from geoknn.parameters import Regressor
from geoknn.valuation.base import BaseValuer


class Valuer(BaseValuer, Regressor):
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
        from sklearn.metrics import r2_score

        value = np.nan_to_num(
            self.predict(X), nan=float(np.median(self._fitted.intake.sales.price))
        )
        price = to_floats(pd.Series(y))
        known = price > 0
        weight = None if sample_weight is None else np.asarray(sample_weight)[known]
        return float(r2_score(price[known], value[known], sample_weight=weight))
