"""Joins between points, lines and polygons."""

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from geoknn import knn_join
from geoknn.errors import LimitError
from geoknn.search.sphere import EARTH_RADIUS_M, distance_m, unit_vectors

DEGREE_M = EARTH_RADIUS_M * np.pi / 180
KINDS = ["points", "lines", "polygons", "mixed"]


def shapes(*wkt, crs=4326):
    return geopandas.GeoSeries.from_wkt(wkt, crs=crs)


def metres(left, right, **options):
    return knn_join(left, right, **options)["distance_m"].to_numpy()


def drawn(kind, n, seed):
    """Shapes with edges of some hundreds of metres, within 4 km of each other."""
    rng = np.random.default_rng(seed)
    at = rng.uniform((10, 60), (10.06, 60.03), (n, 2))
    points = shapely.points(at)
    lines = shapely.linestrings(at[:, None] + rng.normal(0, 0.002, (n, 4, 2)).cumsum(axis=1))
    size = rng.uniform(0.001, 0.008, n)
    holed = shapely.buffer(points, size, quad_segs=2)
    holed[::2] = shapely.difference(holed, shapely.buffer(points, size / 2, quad_segs=1))[::2]
    parts = np.stack([points, np.roll(lines, 1), np.roll(holed, 2)], axis=1)
    mixed = [shapely.GeometryCollection(list(row[: 1 + i % 3])) for i, row in enumerate(parts)]
    chosen = {"points": points, "lines": lines, "polygons": holed, "mixed": mixed}[kind]
    return geopandas.GeoSeries(chosen, crs=4326)


def arcs(shape):
    parts = [p.boundary if p.geom_type == "Polygon" else p for p in shapely.get_parts(shape)]
    paths = [unit_vectors(*shapely.get_coordinates(p).T[::-1]) for p in shapely.get_parts(parts)]
    ends = [(path[:-1], path[1:]) if len(path) > 1 else (path, path) for path in paths]
    return [np.concatenate(side) for side in zip(*ends, strict=True)]


def to_arcs(vertices, a, b):
    """By ternary search along every arc, which shares no formula with the code under test."""

    def chord(t):
        on_arc = a + t[..., None] * (b - a)
        on_arc /= np.linalg.norm(on_arc, axis=-1, keepdims=True)
        return np.linalg.norm(on_arc - vertices[:, None], axis=-1)

    low = np.zeros((len(vertices), len(a)))
    for width in (2 / 3) ** np.arange(36):
        low += (chord(low + width / 3) > chord(low + 2 * width / 3)) * width / 3
    return chord(low) * EARTH_RADIUS_M


def brute_force(left, right):
    def one_way(ours, theirs):
        vertices = [np.unique(np.concatenate(arcs(shape)), axis=0) for shape in ours]
        edges = [arcs(shape) for shape in theirs]
        every = to_arcs(np.concatenate(vertices), *map(np.concatenate, zip(*edges, strict=True)))
        every = np.minimum.reduceat(every, np.cumsum([0, *map(len, vertices[:-1])]))
        return np.minimum.reduceat(every, np.cumsum([0, *(len(a) for a, _ in edges[:-1])]), axis=1)

    apart = np.minimum(one_way(left, right), one_way(right, left).T)
    return np.where(shapely.intersects(left.to_numpy()[:, None], right.to_numpy()), 0, apart)


@pytest.mark.parametrize("right_kind", KINDS)
@pytest.mark.parametrize("left_kind", KINDS)
def test_agrees_with_brute_force(left_kind, right_kind):
    left, right = drawn(left_kind, 10, 1), drawn(right_kind, 24, 2)
    expected = brute_force(left, right)
    everything = knn_join(left, right, radius_m=1e5)
    found = everything.pivot(columns="index_right", values="distance_m").to_numpy()
    assert_allclose(found, expected, rtol=0, atol=2e-3)
    for k, radius_m in [(1, None), (5, None), (None, 600), (3, 600), (None, 0)]:
        joined = knn_join(left, right, k=k, radius_m=radius_m).dropna(subset="rank")
        within = everything[everything["distance_m"] <= (1e5 if radius_m is None else radius_m)]
        first = within[within["rank"] <= (k or 99)]
        assert_array_equal(joined.index, first.index)
        assert_array_equal(joined["index_right"], first["index_right"])


def test_a_large_lake_is_nearer_than_a_pond_whose_middle_is():
    water = shapes(shapely.box(0.001, -1, 2, 1).wkt, shapely.box(-0.01, 0, -0.009, 0.001).wkt)
    joined = knn_join(pd.DataFrame({"lat": [0, 0], "lon": [0, 1]}), water)
    assert joined["index_right"].tolist() == [0, 0]
    assert_allclose(joined["distance_m"], [0.001 * DEGREE_M, 0], atol=1e-6)


def test_long_edges_are_straight_in_their_own_crs():
    state = shapes(shapely.box(-111, 41, -104, 45).wkt)
    at = pd.DataFrame({"lat": [41.01, 40.99, 45.01], "lon": -107.513})
    assert_allclose(metres(at, state), [0, 0.01 * DEGREE_M, 0.01 * DEGREE_M], atol=0.5)
    road = shapes("LINESTRING (300000 6500000, 900000 6900000)", crs=2154)
    assert metres(shapes("POINT (450000 6600000)", crs=2154).to_crs(4326), road) < 0.5


@pytest.mark.parametrize(("west", "east"), [(179, -179), (179, 181), (-181, -179)])
def test_across_the_date_line(west, east):
    island = shapes(f"POLYGON (({west} -1, {east} -1, {east} 1, {west} 1, {west} -1))")
    at = pd.DataFrame({"lat": 0, "lon": [180, -180, -179.5, 179.5, -178, 177]})
    assert_allclose(metres(at, island) / DEGREE_M, [0, 0, 0, 0, 1, 2], atol=1e-6)


@pytest.mark.parametrize(("crs", "sign"), [(3031, -1), (3995, 1)])
def test_around_a_pole(crs, sign):
    cap = geopandas.GeoSeries([shapely.Point(0, 0).buffer(500_000, 64)], crs=crs)
    at = pd.DataFrame({"lat": sign * np.array([90, 88, 88, 80]), "lon": [0, 180, -35, 90]})
    edge = abs(cap.to_crs(4326).get_coordinates()["y"].iloc[0])
    assert_allclose(metres(at, cap), [0, 0, 0, (edge - 80) * DEGREE_M], atol=1)


def test_a_band_round_the_world():
    at = pd.DataFrame({"lat": [-70, -50], "lon": [12, 12]})
    band = shapes(shapely.box(-180, -90, 180, -60).wkt)
    assert_allclose(metres(at, band), [0, 10 * DEGREE_M], atol=0.5)


def test_a_shared_border_ties_in_the_order_of_the_right_table():
    border = [(0.1, 0.3), (0.17, 0.41), (0.33, 0.45)]
    lines = shapely.LineString(border), shapely.LineString(border[::-1])
    at = pd.DataFrame({"lat": np.linspace(0.3, 0.45, 20), "lon": 0.2})
    for pair in (lines, lines[::-1]):
        assert knn_join(at, geopandas.GeoSeries(pair, crs=4326))["index_right"].eq(0).all()


def test_lines_on_one_meridian_do_not_cross():
    one, other = shapes("LINESTRING (7 50, 7 50.001)"), shapes("LINESTRING (7 50.002, 7 50.003)")
    assert_allclose(metres(one, other), 0.001 * DEGREE_M)


def test_unusable_and_invalid_shapes_do_not_fail_the_others():
    bowtie = "POLYGON ((0 0, 2 2, 2 0, 0 2, 0 0))"
    left = shapes("POLYGON EMPTY", None, "LINESTRING (0 80, 0 95)", "POINT Z (0.2 1 5)", bowtie)
    with pytest.warns(UserWarning, match="Left out 2 of the 3"):
        joined = knn_join(left, shapes("LINESTRING EMPTY", "LINESTRING (0 80, 0 95)", bowtie), k=3)
    assert joined["status"].tolist() == ["no_location"] * 2 + ["bad_location", "ok", "ok"]
    assert joined["distance_m"].tolist()[3:] == [0, 0]
    assert len(knn_join(left[:0], shapes(bowtie))) == 0


def test_many_pairs_and_threads_change_nothing(monkeypatch):
    left, right = drawn("points", 5_000, 1), drawn("lines", 60, 2)
    joined = knn_join(left, right, radius_m=1e4)
    assert len(joined) == 300_000
    assert_array_equal(joined["distance_m"], metres(left, right, k=60, n_jobs=1))
    monkeypatch.setattr("geoknn.search.join.MAX_JOINED_ROWS", 200_000)
    with pytest.raises(LimitError, match="radius"):
        knn_join(left, right, radius_m=1e4)


PLACES = st.tuples(st.floats(-179, 179), st.floats(-88, 88))


@pytest.mark.filterwarnings("ignore:Most rows")
@settings(max_examples=40, deadline=None, derandomize=True)
@given(PLACES, PLACES, st.floats(-1, 1), st.floats(-1, 1))
def test_distance_is_symmetric_and_no_more_than_to_a_vertex(point, start, east, north):
    end = start[0] + east, start[1] + north
    line = geopandas.GeoSeries([shapely.LineString([start, end])], crs=4326)
    at = geopandas.GeoSeries([shapely.Point(point)], crs=4326)
    assert_allclose(metres(at, line), metres(line, at), rtol=1e-7, atol=1e-6)
    to_ends = [distance_m(*point[::-1], *vertex[::-1]) for vertex in (start, end)]
    assert min(to_ends) - DEGREE_M <= metres(at, line) <= min(to_ends) + 1
