"""Cut polygons along the cells of a quadtree over the plane, with exact areas.

A cell of level L is 2**-L wide. Its key packs level, column and row into one integer, and
columns wrap round the Earth.
"""

from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from geoknn.locations import Floats
from geoknn.search.jit import kernel
from geoknn.smoothing.plane import Shapes, km2_per_unit, polygon_parts

Ints = NDArray[np.int64]

DEEPEST_LEVEL = 28  # 15 cm at the equator
_LEVEL_OF_EVEN_SCALE = 7  # within such a cell the plane's scale is as good as constant


class Cuts(NamedTuple):
    """Pieces of polygons, each within one cell: its centre and its area in the plane."""

    owner: Ints
    cell: Ints
    x: Floats
    y: Floats
    area: Floats


def cell_key(level: Any, column: Any, row: Any) -> Any:
    return (level << 58) | ((column & ((1 << level) - 1)) << 30) | row


def cell_of_key(key: Ints) -> tuple[Ints, Ints, Ints]:
    """Level, column and row."""
    return key >> 58, (key >> 30) & (2**28 - 1), key & (2**30 - 1)


def cell_centres(key: Ints) -> tuple[Floats, Floats]:
    level, column, row = cell_of_key(key)
    return np.ldexp(column + 0.5, -level), np.ldexp(row + 0.5, -level)


_cell_key = kernel(cell_key)


def cut_to_levels(polygons: Shapes, inner: Ints, border: Ints) -> Cuts:
    """Cut each polygon into cells of its `inner` level, and of its `border` level on its edge."""
    return _cut_polygons(polygons, border, inner, border, np.zeros(1, np.int64))


def cut_to_quarters(polygons: Shapes, split: Ints, *, snapped: bool) -> Cuts:
    """Cut into the quarters of the leaves of a tree. `split` is its other cells' sorted keys.

    If `snapped`, a piece stands at its cell's centre and not at its own. Sums over pieces are then
    less exact, but those over the parts of a polygon add up to that over the whole.
    """
    unused = np.zeros(len(polygons), np.int64)
    cuts = _cut_polygons(
        polygons, unused + (0 if snapped else DEEPEST_LEVEL), unused, unused, split
    )
    x, y = cell_centres(cuts.cell) if snapped else (cuts.x, cuts.y)
    return cuts._replace(x=x, y=y)


def areas_km2(polygons: Shapes) -> Floats:
    """The area on the ground of polygons in the plane."""
    levels = np.full(len(polygons), _LEVEL_OF_EVEN_SCALE)
    cuts = cut_to_levels(polygons, levels, levels)
    return np.bincount(cuts.owner, cuts.area * km2_per_unit(cuts.y), len(polygons)).astype(float)


def _cut_polygons(polygons: Shapes, first: Ints, inner: Ints, border: Ints, split: Ints) -> Cuts:
    """Cutting starts from cells about as wide as the polygon, but no finer than level `first`."""
    parts, owner = polygon_parts(polygons)
    rings, part_of_ring = shapely.get_rings(shapely.orient_polygons(parts), return_index=True)
    points, ring = shapely.get_coordinates(rings, return_index=True)
    # Going back to the first vertex after each ring joins a shell and its holes into one path.
    ends = np.searchsorted(ring, np.arange(len(rings)), side="right")
    starts = np.searchsorted(part_of_ring[ring], np.arange(len(parts) + 1))
    paths = np.insert(points, ends, points[starts[part_of_ring]], axis=0)
    starts += np.searchsorted(part_of_ring, np.arange(len(parts) + 1))

    west, south, east, north = shapely.bounds(parts).T
    extent = np.maximum(np.maximum(east - west, north - south), 2.0**-DEEPEST_LEVEL)
    level = np.clip(-np.log2(extent), 0, first[owner]).astype(np.int64)
    column, row = (np.ldexp(side, level).astype(np.int64) for side in (west, south))
    plan = np.column_stack([level, column, row, inner[owner], border[owner]])
    pieces, keys = _cut(paths, starts.astype(np.int64), plan, split)
    x, y, area, part = pieces.T.copy()
    return Cuts(owner[part.astype(np.int64)].astype(np.int64), keys, x, y, area)


@kernel
def _clip(path: Floats, axis: int, edge: float, side: float) -> Floats:
    """The closed path that is left where `side * (coordinate - edge) >= 0`."""
    kept = np.empty((len(path) * 3 // 2 + 1, 2))
    n = 0
    for i in range(len(path)):
        before, here = side * (path[i - 1, axis] - edge), side * (path[i, axis] - edge)
        if (before >= 0) != (here >= 0):
            start = path[i - 1, 1 - axis]
            kept[n, 1 - axis] = start + (path[i, 1 - axis] - start) * before / (before - here)
            kept[n, axis] = edge
            n += 1
        if here >= 0:
            kept[n, 0], kept[n, 1] = path[i, 0], path[i, 1]
            n += 1
    return kept[:n]


@kernel
def _centre_and_area(path: Floats) -> tuple[float, float, float]:
    sum_x, sum_y, twice = 0.0, 0.0, 0.0
    for i in range(2, len(path)):
        x0, y0 = path[i - 1, 0] - path[0, 0], path[i - 1, 1] - path[0, 1]
        x1, y1 = path[i, 0] - path[0, 0], path[i, 1] - path[0, 1]
        cross = x0 * y1 - x1 * y0
        twice += cross
        sum_x += (x0 + x1) * cross
        sum_y += (y0 + y1) * cross
    if twice <= 0:
        return 0.0, 0.0, 0.0
    return path[0, 0] + sum_x / (3 * twice), path[0, 1] + sum_y / (3 * twice), twice / 2


@kernel
def _holds(keys: Ints, key: int) -> bool:
    low, high = 0, len(keys) - 1
    while low < high:
        middle = (low + high) >> 1
        if keys[middle] < key:
            low = middle + 1
        else:
            high = middle
    return bool(keys[low] == key)


@kernel
def _cut(paths: Floats, starts: Ints, plan: Ints, split: Ints) -> tuple[Floats, Ints]:
    """Quarter each path again and again, from a block of cells that covers it."""
    pieces = [0.0][:0]
    keys = [0][:0]
    by_tree = len(split) > 1
    for part in range(len(plan)):
        whole = paths[starts[part] : starts[part + 1]]
        whole_area = _centre_and_area(whole)[2]
        level, column, row = plan[part, 0], plan[part, 1], plan[part, 2]
        todo = [(whole, level, column, row, False)][:0]
        for dx in range(2):
            size = 1.0 / (1 << level)
            for dy in range(2 if level else 4):
                path = _clip(whole, 0, (column + 1) * size, 2.0 * dx - 1)
                path = _clip(path, 1, (row + dy) * size, 1.0)
                path = _clip(path, 1, (row + dy + 1) * size, -1.0)
                parent = _cell_key(max(level - 1, 0), (column + dx) >> 1, (row + dy) >> 1)
                todo.append((path, level, column + dx, row + dy, _holds(split, parent)))
        while todo:
            path, level, column, row, in_tree = todo.pop()
            size = 1.0 / (1 << level)
            x, y, area = _centre_and_area(path)
            if area <= 1e-6 * min(size * size, whole_area):
                continue
            key = _cell_key(level, column, row)
            on_edge = area < 0.999 * size * size
            goes_on = in_tree if by_tree else level < plan[part, 4 if on_edge else 3]
            if not goes_on or level == DEEPEST_LEVEL:
                for number in (x, y, area, float(part)):
                    pieces.append(number)
                keys.append(key)
                continue
            is_split = by_tree and _holds(split, key)
            for dx in range(2):
                half = _clip(path, 0, (column + 0.5) * size, 2.0 * dx - 1)
                for dy in range(2):
                    quarter = _clip(half, 1, (row + 0.5) * size, 2.0 * dy - 1)
                    todo.append((quarter, level + 1, 2 * column + dx, 2 * row + dy, is_split))
    return np.array(pieces).reshape((len(keys), 4)), np.array(keys)
