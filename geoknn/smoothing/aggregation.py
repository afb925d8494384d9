"""The surface summed or averaged over other polygons."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import shapely

from geoknn.errors import InputError
from geoknn.locations import Floats, has_geometry, locate
from geoknn.search.pool import map_slices
from geoknn.smoothing import plane
from geoknn.smoothing.cutting import Ints, areas_km2
from geoknn.smoothing.districts import PolygonDistricts
from geoknn.smoothing.kept_means import KeptMeans
from geoknn.smoothing.layout import EMPTY_LAND, base_mesh
from geoknn.smoothing.mesh import Mesh
from geoknn.smoothing.model import Layer, Model
from geoknn.smoothing.nodes import Samples, area_samples
from geoknn.smoothing.outlines import Outlines
from geoknn.smoothing.variables import Variable, result_frame

_PIECES_PER_SLICE = 256
_LEAST_OVERLAP = 1e-6  # of the smaller polygon; less is rounding along a shared edge


class _Pieces(NamedTuple):
    """What targets and districts have in common, piece by piece."""

    target: Ints
    district: Ints
    shape: plane.Shapes


class _Parts(NamedTuple):
    """One variable on each piece."""

    people: Floats  # its part of the district's people
    amount: Floats  # its mean or, for a count, its total
    share: Floats  # its part of the district's count


def aggregate(model: Model, polygons: Any, guides: Floats, n_jobs: int | None) -> pd.DataFrame:
    """The frame that `Smoother.aggregate` describes."""
    refusals = locate(polygons, table="the target polygons").refusals
    shapes = np.full(len(polygons), None)
    if has_geometry(polygons):
        shapes = plane.wrapped(
            plane.polygons_in_degrees(polygons.geometry)[0], model.districts.west
        )
    no_shape = shapely.is_missing(shapes)
    if no_shape.all() and len(shapes):
        raise InputError("The targets have no polygons. For values at points, use estimate.")
    refusals.add(np.flatnonzero(no_shape), "no_polygon", "the geometry has no area")
    targets = plane.polygons_in_plane(shapes)

    if isinstance(model.districts, PolygonDistricts):
        pieces = _overlaps(targets, model.districts.flat, n_jobs)
        plain = None if _mesh_of(model.layers[0]) else base_mesh(model.districts, n_jobs)
        parts = [
            _on_pieces(
                model, model.districts, layer, _mesh_of(layer) or plain, pieces, guides, n_jobs
            )
            for layer in model.layers
        ]
        covered = np.bincount(pieces.target, areas_km2(pieces.shape), len(targets))
        coverage = np.minimum(covered / np.where(no_shape, np.nan, areas_km2(targets)), 1)
    else:
        pieces = _points_inside(
            targets, model.districts.lat, model.districts.lon, model.districts.west
        )
        whole = np.ones(len(pieces.target))
        parts = [_Parts(whole, layer.field.means[pieces.district], whole) for layer in model.layers]
        coverage = np.full(len(targets), np.nan)
    alone = np.bincount(pieces.target, minlength=len(targets)) == 0
    refusals.add(np.flatnonzero(alone), "outside", "the polygon touches no district")

    columns, outside = {}, {}
    for (variable, _, _), part in zip(model.layers, parts, strict=True):
        totals = np.where(refusals.ok, _totals(variable, pieces, part, len(targets)), np.nan)
        names = ("value", "population", "filled_share")
        columns[variable.name] = dict(zip(names, totals, strict=True))
        if variable.kind == "count":
            taken = np.bincount(pieces.district, part.share, len(model.districts))
            left = np.where(taken > 1 - _LEAST_OVERLAP, 0, 1 - taken)
            outside[variable.name] = float(np.nansum(left * variable.published))
    result = result_frame(columns, refusals.to_frame(polygons.index), coverage=coverage)
    result.attrs["outside"] = outside
    return result


def _mesh_of(layer: Layer) -> Mesh | None:
    return layer.field.nodes.mesh if isinstance(layer.field, KeptMeans) else None


def _totals(
    variable: Variable, pieces: _Pieces, part: _Parts, n: int
) -> tuple[Floats, Floats, Floats]:
    """Each target's value, people, and the share of its value that was filled."""

    def total(weights: Floats) -> Floats:
        return np.bincount(pieces.target, weights, n).astype(np.float64)

    people = part.people * variable.population[pieces.district]
    if variable.kind == "count":
        weight, value = part.amount, total(part.amount)
    else:  # where nobody lives, the pieces count by their parts of the districts
        weight = np.where(total(people)[pieces.target] > 0, people, part.people)
        with np.errstate(invalid="ignore"):
            value = (total(weight * part.amount) / total(weight)).clip(*variable.bounds)
    filled = total(weight * variable.filled[pieces.district]) / np.maximum(total(weight), 1e-300)
    return value, variable.people(total(people)), filled


def _overlaps(targets: plane.Shapes, districts: plane.Shapes, n_jobs: int | None) -> _Pieces:
    target, district = shapely.STRtree(districts).query(targets, predicate="intersects")
    order = np.lexsort([target, district])
    target, district = target[order], district[order]

    def cut(run: slice) -> plane.Shapes:
        return shapely.intersection(targets[target[run]], districts[district[run]])

    runs = map_slices(cut, len(target), size=_PIECES_PER_SLICE, n_jobs=n_jobs, label="Overlaying")
    shape = np.concatenate([targets[:0], *runs])
    smaller = np.minimum(shapely.area(targets)[target], shapely.area(districts)[district])
    real = shapely.area(shape) > _LEAST_OVERLAP * smaller
    return _Pieces(target[real], district[real], shape[real])


def _points_inside(targets: plane.Shapes, lat: Floats, lon: Floats, west: float) -> _Pieces:
    points = np.asarray(shapely.points(*plane.to_plane(lat, (lon - west) % 360 + west)))
    target, district = shapely.STRtree(points).query(targets, predicate="intersects")
    order = np.lexsort([target, district])
    return _Pieces(target[order], district[order], points[district[order]])


def _on_pieces(
    model: Model,
    districts: PolygonDistricts,
    layer: Layer,
    mesh: Any,
    pieces: _Pieces,
    guides: Floats,
    n_jobs: int | None,
) -> _Parts:
    """Compare the surface on each piece with that on its whole district, whose figure is known."""
    touched, of_piece = np.unique(pieces.district, return_inverse=True)
    shapes = np.concatenate([pieces.shape, districts.flat[touched]])
    district = np.concatenate([pieces.district, touched])
    is_part = shapely.area(pieces.shape) < 0.999 * shapely.area(districts.flat)[pieces.district]
    own_guides = np.full((len(shapes), guides.shape[1]), np.nan)
    own_guides[np.flatnonzero(is_part)] = guides[pieces.target[is_part]]
    variable = layer.variable

    def integrate(run: slice) -> Floats:
        samples = area_samples(shapes[run], mesh, snapped=variable.kind == "count")
        km2 = np.bincount(samples.owner, samples.weight, run.stop - run.start)
        if model.support is not None:
            samples = _with_support(samples, shapes[run], district[run], districts, model.support)
        owner, lat, lon, weight = samples
        points = model.points_within(district[run][owner], lat, lon)
        value = layer.field.at(points).value
        if variable.kind != "count":
            value = layer.shifted(value, points, own_guides[run][owner])
        sums = [np.bincount(owner, cells, len(km2)) for cells in (weight, weight * value)]
        return np.column_stack([km2, *sums])

    runs = map_slices(
        integrate, len(shapes), size=_PIECES_PER_SLICE, n_jobs=n_jobs, label="Aggregating"
    )
    sums = np.concatenate([np.empty((0, 3)), *runs])
    _, weight, mass = sums[: len(of_piece)].T
    whole_km2, whole_weight, whole_mass = sums[len(of_piece) :][of_piece].T
    level, people = variable.level[pieces.district], np.minimum(weight / whole_weight, 1)
    if variable.kind == "count":
        by_people = (whole_mass <= 0) | (model.support is not None)
        share = np.where(by_people, people, np.minimum(mass / np.maximum(whole_mass, 1e-300), 1))
        published = variable.published[pieces.district]
        return _Parts(
            people, share * np.where(np.isnan(published), level * whole_km2, published), share
        )
    miss = level - whole_mass / whole_weight if isinstance(layer.field, KeptMeans) else 0
    return _Parts(people, mass / weight + miss, people)


def _with_support(
    land: Samples,
    shapes: plane.Shapes,
    district: Ints,
    districts: PolygonDistricts,
    support: Samples,
) -> Samples:
    """The support points in each shape, and its land, which counts only where there are none."""
    starts, ends = np.searchsorted(support.owner, [district, district + 1])
    groups = [land._replace(weight=land.weight * EMPTY_LAND)]
    for owner, (start, end) in enumerate(zip(starts, ends, strict=True)):
        lat, lon, weight = (column[start:end] for column in support[1:])
        inside = Outlines(shapes[[owner]]).containing(*districts.to_plane(lat, lon)) >= 0
        groups.append(
            Samples(np.full(inside.sum(), owner), lat[inside], lon[inside], weight[inside])
        )
    return Samples(*(np.concatenate(column) for column in zip(*groups, strict=True)))
