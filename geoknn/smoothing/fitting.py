"""From a frame of districts and a smoother's options to a fitted model."""

import warnings
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import shapely

from geoknn import progress
from geoknn.errors import InputError, LimitError, LocationError, listed
from geoknn.locations import Floats, Locations, locate
from geoknn.search.pool import map_slices
from geoknn.smoothing import plane
from geoknn.smoothing.cutting import areas_km2
from geoknn.smoothing.districts import Districts, PointDistricts, PolygonDistricts
from geoknn.smoothing.fields import Field, Textbook
from geoknn.smoothing.guides import Guides
from geoknn.smoothing.kept_means import KeptMeans
from geoknn.smoothing.layout import Layout, base_mesh
from geoknn.smoothing.model import Layer, Model
from geoknn.smoothing.nodes import Samples, area_samples
from geoknn.smoothing.variables import Variable, numbers

LEAST_NODES_AVERAGED = 20  # fewer leave ripples, as many nodes of a mesh are equally far
MAX_NODES_AVERAGED = 64
_LAWFUL_GAP = 0.05


def read_districts(
    X: Any, where: Locations, contents: Floats, max_distance_m: float | None
) -> tuple[Districts, int]:
    """The districts, as polygons unless most rows are points, and how many were repaired."""
    if not where.refusals.ok.any():
        raise LocationError("No district has a usable location.")
    districts: Districts
    if plane.is_mostly_polygons(X):
        shapes, n_repaired = plane.polygons_in_degrees(X.geometry)
        if shapely.is_missing(shapes).all():
            raise LocationError("No district's polygon has any area.")
        districts = PolygonDistricts(shapes, where.lat, where.lon, contents, max_distance_m)
    else:
        districts, n_repaired = PointDistricts(where.lat, where.lon, contents, max_distance_m), 0
    if len(districts) < len(X):
        warnings.warn(
            f"{len(X) - len(districts):,} of {len(X):,} districts are left out, as they have no "
            f"usable location or area: rows {listed(X.index.delete(districts.rows), 5)}.",
            stacklevel=3,
        )
    return districts, n_repaired


def read_support(support: Any, weight: Hashable | None, districts: Districts) -> Samples:
    """The support points that lie in a district, in an order of their own."""
    if not isinstance(districts, PolygonDistricts):
        raise InputError("Support points need districts that are polygons; these are points.")
    where = locate(support, table="the support")
    mass = np.ones(len(where.lat))
    if weight is not None:
        if weight not in getattr(support, "columns", ()):
            raise InputError(f"The support has no column '{weight}' to weigh its points by.")
        mass = numbers(support[weight], f"The support's '{weight}'", negative=False)
    owner = districts.containing(where.lat, where.lon)
    rows = np.flatnonzero((owner >= 0) & (mass > 0))
    if len(rows) == 0:
        raise InputError(
            "No support point lies in a district. Check that both cover the same area, and that "
            "latitude and longitude are not swapped."
        )
    rows = rows[np.lexsort([mass[rows], where.lon[rows], where.lat[rows], owner[rows]])]
    return Samples(owner[rows], where.lat[rows], where.lon[rows], mass[rows] / mass[rows].mean())


def fit_model(
    X: Any,
    districts: Districts,
    variables: Sequence[Variable],
    guides: pd.DataFrame,
    support: Samples | None,
    *,
    keeps_means: bool,
    k: Any,
    kernel: str,
    metric: Any,
    n_jobs: int | None,
) -> Model:
    """Smooth each variable. `X`, `variables` and `guides` are in the caller's order."""
    attributes = None
    points = np.column_stack([districts.lat, districts.lon])
    if metric is not None:
        metric = metric.fitted(X)
        points = metric.encode(X)[districts.rows]
        attributes = pd.DataFrame(X)[metric.columns_].iloc[districts.rows]
    model = Model(districts, [], support, metric, attributes)
    layout = None
    if keeps_means and isinstance(districts, PolygonDistricts):
        n_nodes = max(0 if k == "auto" else k, LEAST_NODES_AVERAGED)
        if n_nodes > MAX_NODES_AVERAGED:
            raise LimitError(
                f"Where means are kept, k is at most {MAX_NODES_AVERAGED}. To average {k:,} "
                "districts, add --no-preserve-means (in Python, preserve_means=False)."
            )
        layout = Layout(districts, support, n_nodes, kernel, n_jobs)
    km2: Floats = layout.km2 if layout else _areas(districts, variables)

    def smooth(variable: Variable, k: Any) -> Field:
        if layout:
            return KeptMeans(layout, variable)
        weight = km2 if variable.kind == "count" else variable.population
        search = metric and metric.search
        field = Textbook(
            points, variable.level, weight, k=k, kernel=kernel, search=search, n_jobs=n_jobs
        )
        if variable.kind == "count" and isinstance(districts, PolygonDistricts):
            _keep_total(field, variable, districts, model, n_jobs)
        return field

    with progress.task("Fitting surfaces", len(variables)) as advance:
        for given in variables:
            variable = given.take(districts.rows)
            if variable.filled.all():
                raise InputError(f"No district has both a location and a '{variable.name}'.")
            if variable.kind == "count":
                variable = replace(variable, level=variable.level / km2)
            field = smooth(variable, k)
            _warn_of_gap(field, variable)
            guiding = None
            if len(guides.columns):
                alike = partial(smooth, k=field.k if isinstance(field, Textbook) else k)
                values = guides.to_numpy()[districts.rows]
                guiding = Guides(list(guides.columns), values, variable, districts, alike)
            level = np.where(variable.filled, field.means, variable.level)
            model.layers.append(Layer(replace(variable, level=level), field, guiding))
            advance(1)
    return model


def _keep_total(
    field: Textbook, count: Variable, districts: PolygonDistricts, model: Model, n_jobs: int | None
) -> None:
    """Scale a textbook density so that it adds up to the districts' grand total."""
    mesh, known = base_mesh(districts, n_jobs), np.flatnonzero(~count.filled)

    def integrate(run: slice) -> float:
        owner, lat, lon, km2 = area_samples(districts.flat[known[run]], mesh)
        return (km2 * field.at(model.points_within(known[run][owner], lat, lon)).value).sum()

    if total := sum(map_slices(integrate, len(known), size=256, n_jobs=n_jobs)):
        field.rescale(count.published[known].sum() / total)


def _areas(districts: Districts, variables: Sequence[Variable]) -> Floats:
    """The districts' km², if a count needs them."""
    counts = [variable.name for variable in variables if variable.kind == "count"]
    if not counts:
        return np.ones(len(districts))
    if not isinstance(districts, PolygonDistricts):
        raise InputError(
            f"The count '{counts[0]}' is spread over each district's area, but these districts "
            "are points. Give polygons, or smooth it as a rate of the population."
        )
    return areas_km2(districts.flat)


def _warn_of_gap(field: Field, variable: Variable) -> None:
    if isinstance(field, KeptMeans) and field.gap > _LAWFUL_GAP:
        warnings.warn(
            f"The surface misses the districts' '{variable.name}' by {field.gap:.0%} of the spread "
            "between them. The usual cause is districts that overlap: keep one row for each place "
            "(--where).",
            stacklevel=5,
        )
