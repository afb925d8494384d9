import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from geoknn.smoothing.cutting import cell_of_key, cut_to_levels, cut_to_quarters
from geoknn.smoothing.mesh import Mesh
from geoknn.smoothing.outlines import Outlines

seeds = given(st.integers(0, 10**6))
quickly = settings(max_examples=20, deadline=None, derandomize=True)


def blots(rng, n=6):
    """Overlapping shapes in the plane, with holes and several parts."""

    def discs(radius):
        centres = shapely.points(rng.uniform([0.5, 2.2], [0.501, 2.201], (5, 2)))
        return shapely.union_all(shapely.buffer(centres, radius, quad_segs=3))

    return np.array([discs(rng.uniform(5e-5, 3e-4)) - discs(3e-5) for _ in range(n)])


@quickly
@seeds
def test_containing_and_nearest_agree_with_shapely(seed):
    rng = np.random.default_rng(seed)
    shapes = blots(rng)
    x, y = rng.uniform([0.4995, 2.1995], [0.5015, 2.2015], (300, 2)).T.copy()
    holds = shapely.contains_xy(shapes[:, None], x, y)
    found = Outlines(shapes).containing(x, y)
    assert ((found >= 0) == holds.any(axis=0)).all()
    assert holds[found, np.arange(300)][found >= 0].all()

    _, near_x, near_y = Outlines(shapes).nearest(x, y)
    least = shapely.distance(shapely.boundary(shapes)[:, None], shapely.points(x, y)).min(axis=0)
    assert np.hypot(near_x - x, near_y - y) == pytest.approx(least, abs=1e-13)


def test_the_smaller_of_two_nested_polygons_holds_a_point():
    shapes = shapely.box([0, 4, 0], [0, 4, 0], [9, 5, 7], [9, 5, 7])
    assert Outlines(shapes).containing(np.array([4.5]), np.array([4.5])) == [1]


@quickly
@seeds
def test_cuts_keep_each_polygon_s_area_and_centre(seed):
    rng = np.random.default_rng(seed)
    shapes, levels = blots(rng), rng.integers(10, 16, 6)
    mesh = Mesh(shapes, levels, levels + 1, 1)
    for cuts in (
        cut_to_levels(shapes, levels, levels + 2),
        cut_to_quarters(shapes, mesh.split, snapped=False),
    ):
        area = np.bincount(cuts.owner, cuts.area)
        assert area == pytest.approx(shapely.area(shapes), rel=1e-5, abs=0)
        x = np.bincount(cuts.owner, cuts.area * cuts.x) / area
        assert x == pytest.approx(shapely.get_x(shapely.centroid(shapes)), abs=1e-8)


@quickly
@seeds
def test_the_mesh_covers_the_earth_once_and_changes_size_gradually(seed):
    rng = np.random.default_rng(seed)
    levels = rng.integers(8, 17, 6)
    mesh = Mesh(blots(rng), levels, levels, 1)
    assert (mesh.width**2).sum() == pytest.approx(4)
    first, second, _ = mesh.links()
    level, _, row = cell_of_key(mesh.leaves)
    sides = np.bincount(first, mesh.width[first], len(mesh))
    sides += np.bincount(second, mesh.width[first], len(mesh))
    at_a_pole = (row == 0) | (row == (4 << level) - 1)
    assert sides == pytest.approx((4 - at_a_pole) * mesh.width)
