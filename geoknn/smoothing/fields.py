"""What a fitted surface answers, and the textbook one: a weighted average of the k nearest."""

from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from geoknn.locations import Floats
from geoknn.neighbors.neighbourhoods import Neighbourhoods
from geoknn.neighbors.searches import GeoSearch, MakeSearch

_MOST_AUTO_K = 50
_LEAST_CONTINUOUS_K = 3


class Readings(NamedTuple):
    value: Floats
    within_m: Floats  # some district is no farther than this
    population: Floats | None  # behind the value, unless that is the district's own


class Field(Protocol):
    means: Floats
    """The value that stands for each district."""

    def at(self, points: Floats) -> Readings:
        """The surface at rows of latitude and longitude, or of a metric's encoding."""
        ...


class Textbook:
    """Σ weight·K(d)·value / Σ weight·K(d) over the `k` nearest of `points`.

    With k="auto", `errors` is the leave-one-out root mean squared error of each k.
    """

    def __init__(
        self,
        points: Floats,
        values: Floats,
        weight: Floats,
        *,
        k: Any,
        kernel: str,
        search: MakeSearch | None,
        n_jobs: int | None,
    ) -> None:
        self._kernel, self._is_on_ground = kernel, search is None
        self._neighbours = Neighbourhoods(
            points,
            values,
            search=search or GeoSearch,
            sample_weight=np.where(np.isnan(values), 0, weight),
        )
        self.errors: pd.Series | None = None
        if k == "auto":
            curve = self._neighbours.error_curve(max_k=_MOST_AUTO_K, kernel=kernel, n_jobs=n_jobs)
            ks = pd.RangeIndex(1, len(curve) + 1, name="k")
            self.errors = pd.Series(np.sqrt(curve[:, 0]), ks, name="rmse")
            choices = self.errors.loc[_LEAST_CONTINUOUS_K:].dropna()
            k = choices.idxmin() if len(choices) else _LEAST_CONTINUOUS_K
        self.k = min(int(k), len(self._neighbours))
        self._factor = 1.0
        self.means = self.at(points).value

    def rescale(self, factor: float) -> None:
        self._factor *= factor
        self.means = self.means * factor

    def at(self, points: Floats) -> Readings:
        found = self._neighbours.predict(points, k=self.k, kernel=self._kernel, n_jobs=1)
        within_m = found.nearest if self._is_on_ground else np.full(len(points), np.inf)
        return Readings(self._factor * found.value[:, 0], within_m, found.weight)
