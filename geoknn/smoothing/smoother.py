"""`Smoother`: district figures to any point, grid or other polygons."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal, Self

import geopandas
import numpy as np
import pandas as pd

from geoknn.errors import InputError
from geoknn.locations import Floats, Locations, locate
from geoknn.neighbors.kernels import kernel_code
from geoknn.parameters import Regressor
from geoknn.partitions import is_dask_frame, map_partitions
from geoknn.search.index import check_k
from geoknn.smoothing.aggregation import aggregate
from geoknn.smoothing.districts import PolygonDistricts
from geoknn.smoothing.fields import Textbook
from geoknn.smoothing.fitting import fit_model, read_districts, read_support
from geoknn.smoothing.guides import guide_columns
from geoknn.smoothing.kept_means import KeptMeans
from geoknn.smoothing.model import Answers, Layer, Model
from geoknn.smoothing.surface import Surface, draw_surface
from geoknn.smoothing.variables import Variable, read_variables, result_frame

Bounds = tuple[float | None, float | None]


@dataclass(kw_only=True, eq=False, repr=False)
class Smoother(Regressor):
    """A continuous surface from one figure for each district.

    Polygons get a surface whose mean over each district is that district's figure. Points get the
    textbook form, the population-weighted average of the k nearest districts.

    Parameters
    ----------
    k : int or "auto"
        Neighbours in each average. In the textbook form they are districts, and "auto" is the k
        with the least leave-one-out error. Otherwise they are nodes of a fine mesh, 20 to 64.
    kernel : "bisquare", "gaussian", "inverse_distance" or "uniform"
        Only the bisquare gives a surface without steps.
    preserve_means : bool or "auto"
        False asks for the textbook form, which evens out noisy figures. "auto" is True for
        polygons, unless there is a `metric`.
    kind : "value", "rate" or "count", or {variable: kind}
        A count becomes a density per km², and keeps its total.
    support : frame of points, optional
        Addresses or buildings. A district's people live on these and are not spread evenly.
    support_weight : column of `support`, optional
        Its people, dwellings or floor area. By default all points count alike.
    guides : column names, optional
        Numeric attributes of both the districts and the targets, which sharpen the estimates.
    metric : MixedDistance, optional
        What "nearest" means in the textbook form. The targets need its columns too.
    bounds : (low, high) or {variable: (low, high)}, optional
        Limits of the surface; None is no limit. By default, figures that all lie within 0 to 1,
        0 to 100, or 0 upwards stay so.
    max_distance_m : float, optional
        Points farther than this from every district are refused. By default 1 km, or more for
        large districts.
    n_jobs : int, optional
        Threads; by default one for each core.

    Attributes
    ----------
    districts_ : GeoDataFrame
        The fitted rows with their repaired geometry, in degrees.
    variables_ : list of Variable
        Each variable's figures and filled marks, in the order of `districts_`.
    has_polygons_, preserves_means_ : bool
    n_repaired_, n_unplaced_ : int
        Invalid polygons that were mended; rows left out for want of a location or an area.
    gaps_ : Series
        Where means are kept, each variable's miss as a part of the spread between districts.
    k_, errors_ : Series, DataFrame
        In the textbook form, each variable's k, and the leave-one-out error of each k tried.
    guides_ : DataFrame
        For each variable and guide the `rate`, `per` unit or per log, and the share `explained`.
    """

    k: int | Literal["auto"] = "auto"
    kernel: str = "bisquare"
    preserve_means: bool | Literal["auto"] = "auto"
    kind: str | Mapping[Any, str] = "value"
    support: Any = None
    support_weight: Hashable | None = None
    guides: Sequence[Hashable] | str | None = None
    metric: Any = None
    bounds: Bounds | Mapping[Any, Bounds] | None = None
    max_distance_m: float | None = None
    n_jobs: int | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Smooth `y`, one column or a frame of several, over the districts `X`.

        `sample_weight` is the population: one column, or {variable: column}. Districts with
        no figure or no people are filled from those around them.
        """
        self._check_options()
        where = locate(X, table="the districts")
        variables = read_variables(y, sample_weight, self.kind, self.bounds, X.index)
        names = [self.guides] if isinstance(self.guides, str) else self.guides
        self._guides = [] if names is None else list(names)
        guides = guide_columns(X, self._guides, "the districts")
        contents = np.column_stack(
            [guides, *(a for v in variables for a in (v.published, v.population))]
        )
        districts, self.n_repaired_ = read_districts(X, where, contents, self.max_distance_m)
        self.has_polygons_ = isinstance(districts, PolygonDistricts)
        self.preserves_means_ = self._keeps_means()
        support = None
        if self.support is not None:
            support = read_support(self.support, self.support_weight, districts)
        self._model: Model = fit_model(
            X,
            districts,
            variables,
            pd.DataFrame(guides, columns=self._guides),
            support,
            keeps_means=self.preserves_means_,
            k=self.k,
            kernel=self.kernel,
            metric=self.metric,
            n_jobs=self.n_jobs,
        )
        self._is_one_column = np.ndim(y) == 1
        self._describe(X, variables)
        return self

    def predict(self, X: Any) -> Floats:
        """The surface at each row, NaN where it is refused; a column for each column of `y`."""
        value = self._answer(X, in_full=False)[0].value
        return value[:, 0] if self._is_one_column else value

    def estimate(self, X: Any, *, strict: bool = True) -> pd.DataFrame:
        """The surface at each row of `X`, with what stands behind it.

        The columns are `value`, `status`, `reason`, the `district_value` of the district that the
        row is in or nearest to (NaN if it was `filled`), `nearest_m` to that district (0 within a
        polygon), and the `population` of that district or, in the textbook form, of the k
        neighbours. With several variables, those of each start with `NAME_`. A Dask frame gives
        a lazy Dask frame. If most locations are swapped or not in degrees, that is an error, unless
        `strict` is False.
        """
        if is_dask_frame(X):
            self._check_fitted("variables_")
            return map_partitions(self, "estimate", X)
        answers, where = self._answer(X, in_full=True, strict=strict)
        ok, district, columns = where.refusals.ok, answers.district, {}
        for position, (variable, _, _) in enumerate(self._model.layers):
            filled = variable.filled[district] & ok
            columns[variable.name] = {
                "value": answers.value[:, position],
                "district_value": np.where(ok & ~filled, variable.level[district], np.nan),
                "filled": filled,
                "population": variable.people(answers.population[:, position]),
            }
        return result_frame(columns, where.refusals.to_frame(X.index), nearest_m=answers.nearest_m)

    def aggregate(self, polygons: Any) -> pd.DataFrame:
        """Each polygon's mean weighted by people or, for a count, its total.

        The columns are `value`, `status`, `reason`, `population`, the `filled_share` of the value
        that comes from filled districts, and the `coverage` of the polygon by districts. A whole
        district gives back its own figure. `attrs["outside"]` is, by variable, the part of each
        count that lies in no polygon.
        """
        self._check_fitted("variables_")
        guides = np.full((len(polygons), len(self._guides)), np.nan)
        if any(name in getattr(polygons, "columns", ()) for name in self._guides):
            guides = guide_columns(polygons, self._guides, "the target polygons")
        return aggregate(self._model, polygons, guides, self.n_jobs)

    def surface(
        self, *, cell_m: float | None = None, size: int | None = None, crs: Any = None
    ) -> Surface:
        """The surface on a grid that is masked to the districts. Guides play no part in it.

        Cells are `cell_m` metres wide, or `size` of them (1,000 by default) span the longer side.
        The `crs` is by default the districts' own if that is projected, and else a local one.
        """
        self._check_fitted("variables_")
        return draw_surface(self._model, cell_m, size, crs, self._crs, self.n_jobs)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² over the rows that have figures. A refused row counts as given their mean."""
        from sklearn.metrics import r2_score

        truth = np.asarray(y, dtype=np.float64).reshape(len(X), -1)
        weight = np.ones(len(X)) if sample_weight is None else np.asarray(sample_weight, float)
        known = np.isfinite(truth).all(axis=1) & (weight > 0)
        truth, value = truth[known], self.predict(X).reshape(len(X), -1)[known]
        value = np.where(np.isnan(value), np.average(truth, axis=0, weights=weight[known]), value)
        return float(r2_score(truth, value, sample_weight=weight[known]))

    def _check_options(self) -> None:
        if self.k != "auto":
            check_k(self.k)
        kernel_code(self.kernel)
        if self.preserve_means not in (True, False, "auto"):
            raise InputError(
                f"preserve_means must be True, False or 'auto'; got {self.preserve_means!r}."
            )
        if not (self.metric is None or hasattr(self.metric, "fitted")):
            raise InputError(f"metric must be a MixedDistance or None; got {self.metric!r}.")
        reach = self.max_distance_m
        if not (reach is None or (isinstance(reach, Real) and reach >= 0)):
            raise InputError(f"max_distance_m must be 0 or more; got {reach!r}.")

    def _keeps_means(self) -> bool:
        can = self.has_polygons_ and self.metric is None
        if self.preserve_means == "auto":
            return can
        if self.preserve_means and not can:
            obstacle = "a metric" if self.has_polygons_ else "districts that are points"
            raise InputError(f"Means cannot be kept with {obstacle}. Leave preserve_means out.")
        return bool(self.preserve_means)

    def _describe(self, X: Any, given: list[Variable]) -> None:
        districts, layers = self._model.districts, self._model.layers
        self._crs = getattr(X, "crs", None)
        self.n_unplaced_ = len(X) - len(districts)
        columns = pd.DataFrame(X if X.ndim == 2 else None, index=X.index)
        shapes = [name for name, dtype in columns.dtypes.items() if dtype.name == "geometry"]
        self.districts_ = geopandas.GeoDataFrame(
            columns.drop(columns=shapes).copy(), geometry=districts.shapes, crs=4326
        )
        self.variables_ = []
        for variable, layer in zip(given, layers, strict=True):
            level = np.full(len(X), np.nan)
            level[districts.rows] = layer.variable.level
            self.variables_.append(replace(variable, level=level))

        by_name: dict[str, Layer] = {layer.variable.name: layer for layer in layers}
        kept = {n: one.field for n, one in by_name.items() if isinstance(one.field, KeptMeans)}
        plain = {n: one.field for n, one in by_name.items() if isinstance(one.field, Textbook)}
        guided = {name: one.guides.summary for name, one in by_name.items() if one.guides}
        self.gaps_ = pd.Series({name: field.gap for name, field in kept.items()}, dtype=float)
        self.k_ = pd.Series({name: field.k for name, field in plain.items()}, dtype=int)
        self.errors_ = pd.DataFrame({n: f.errors for n, f in plain.items() if f.errors is not None})
        self.guides_ = pd.concat(guided, names=["variable"]) if guided else pd.DataFrame()

    def _answer(self, X: Any, *, in_full: bool, strict: bool = True) -> tuple[Answers, Locations]:
        self._check_fitted("variables_")
        model, where = self._model, locate(X, table="the points", strict=strict)
        guides = guide_columns(X, self._guides, "the points")
        encoded = model.metric and model.metric.encode(X, where.refusals)
        return model.answer(where, encoded, guides, in_full=in_full, n_jobs=self.n_jobs), where
