"""A fitted smoother's parts, in the districts' own order, and reading them at points."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geoknn.locations import Floats, Locations
from geoknn.search.index import spatial_order
from geoknn.search.pool import map_slices
from geoknn.smoothing.cutting import Ints
from geoknn.smoothing.districts import Districts
from geoknn.smoothing.fields import Field
from geoknn.smoothing.guides import Guides
from geoknn.smoothing.nodes import Samples
from geoknn.smoothing.variables import Variable

POINTS_PER_SLICE = 16_384


class Layer(NamedTuple):
    """One variable with its surface."""

    variable: Variable
    field: Field
    guides: Guides | None

    def shifted(self, value: Floats, points: Floats, guides: Floats) -> Floats:
        """The surface's `value` at `points`, moved by their guides."""
        if self.guides is None:
            return value
        return np.clip(value + self.guides.shift(points, guides), *self.variable.bounds)


class Answers(NamedTuple):
    """For each point; `value` and `population` have a column for each variable."""

    value: Floats
    population: Floats
    district: Ints
    nearest_m: Floats


@dataclass(frozen=True)
class Model:
    """With a `metric`, `attributes` holds the districts' values of the columns that it reads."""

    districts: Districts
    layers: list[Layer]
    support: Samples | None
    metric: Any
    attributes: pd.DataFrame | None

    def points_within(self, district: Ints, lat: Floats, lon: Floats) -> Floats:
        """Bare places as the fields take them. For a metric they have their district's columns."""
        if self.attributes is None:
            return np.column_stack([lat, lon])
        return self.metric.encode(self.attributes.iloc[district].assign(lat=lat, lon=lon))

    def answer(
        self,
        where: Locations,
        encoded: Floats | None,
        guides: Floats,
        *,
        in_full: bool,
        n_jobs: int | None,
    ) -> Answers:
        """The values at these rows, refusing the far ones. All but `value` need `in_full`."""
        n, districts = len(where.lat), self.districts
        value = np.full((n, len(self.layers)), np.nan)
        population, nearest_m = value.copy(), np.full(n, np.nan)
        district = np.zeros(n, np.int64)
        surely_near_m = -1.0 if in_full else districts.reach_m.min()
        order = spatial_order(where.lat, where.lon)
        order = order[where.refusals.ok[order]]

        def work(run: slice) -> Ints:
            rows = order[run]
            lat, lon = where.lat[rows], where.lon[rows]
            points = np.column_stack([lat, lon]) if encoded is None else encoded[rows]
            readings = [layer.field.at(points) for layer in self.layers]
            unsure = np.flatnonzero(~(readings[0].within_m <= surely_near_m))
            found, away_m = districts.nearest(lat[unsure], lon[unsure])
            district[rows[unsure]], nearest_m[rows[unsure]] = found, away_m
            for column, (layer, read) in enumerate(zip(self.layers, readings, strict=True)):
                value[rows, column] = layer.shifted(read.value, points, guides[rows])
                if in_full:
                    own = layer.variable.population[found]
                    population[rows, column] = own if read.population is None else read.population
            return rows[unsure[away_m > districts.reach_m[found]]]

        label = "Smoothing" if n > 500_000 else None
        far = map_slices(work, len(order), size=POINTS_PER_SLICE, n_jobs=n_jobs, label=label)
        rows = np.sort(np.concatenate([order[:0], *far]))
        if len(rows):
            where.refuse_far(rows, nearest_m[rows], "district", self._is_near)
        if encoded is not None:
            alone = np.flatnonzero(np.isnan(value).all(axis=1))
            where.refusals.add(alone, "no_neighbours", "no column of the metric has a value")
        value[~where.refusals.ok] = population[~where.refusals.ok] = np.nan
        return Answers(value, population, district, nearest_m)

    def _is_near(self, lat: Floats, lon: Floats) -> NDArray[np.bool_]:
        district, away_m = self.districts.nearest(lat, lon)
        return away_m <= self.districts.reach_m[district]
