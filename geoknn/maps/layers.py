"""What maps are made of: shapes, surfaces and legends, ready for a page or a picture."""

from dataclasses import dataclass, field
from typing import Any, Self

import contourpy
import numpy as np
import shapely
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import cKDTree

from geoknn.arrays import Floats
from geoknn.maps import packing
from geoknn.maps.colours import Scale
from geoknn.maps.mercator import Box, Grid

_POSITION_STEP_M = 0.25
_MOST_VERTICES = 400_000
_SURFACE_BITS = 11
_FOOTPRINT_CELLS = 640


@dataclass(frozen=True)
class Legend:
    """A colour scale with its heading, and `marks`: the text for each kind of mark beside it."""

    heading: str
    scale: Scale
    marks: dict[str, str] = field(default_factory=dict)

    @property
    def caption(self) -> str:
        return ", ".join(filter(None, [self.heading, self.scale.unit.caption]))


@dataclass(frozen=True)
class Shapes:
    """Polygons in the plane as flat arrays. Holes wind against their shells."""

    x: Floats
    y: Floats
    ring_ends: NDArray[np.intp]  # into x and y
    shape_ends: NDArray[np.intp]  # into ring_ends

    @classmethod
    def of(cls, polygons: NDArray[np.object_]) -> Self:
        """From shapely geometries, thinned as far as needed to keep the page small."""
        if not len(polygons):
            return cls(np.empty(0), np.empty(0), np.empty(0, np.intp), np.empty(0, np.intp))
        tolerance = Box(*shapely.total_bounds(polygons)).size / 50_000
        budget = max(_MOST_VERTICES, 8 * len(polygons))
        for _ in range(6):
            if shapely.get_num_coordinates(polygons).sum() <= budget:
                break
            polygons = shapely.simplify(polygons, tolerance)
            tolerance *= 2
        parts, shape_of_part = shapely.get_parts(polygons, return_index=True)
        rings, part_of_ring = shapely.get_rings(shapely.orient_polygons(parts), return_index=True)
        x, y = shapely.get_coordinates(rings).T
        rings_per_shape = np.bincount(shape_of_part[part_of_ring], minlength=len(polygons))
        return cls(x, y, np.cumsum(shapely.get_num_coordinates(rings)), np.cumsum(rings_per_shape))

    def to_data(self) -> dict[str, Any]:
        return {
            **positions(self.x, self.y),
            "ringEnds": packing.fixed(self.ring_ends),
            "shapeEnds": packing.fixed(self.shape_ends),
        }


@dataclass(frozen=True)
class Surface:
    """A value for each cell of a grid, NaN where there is none."""

    grid: Grid
    values: Floats

    def under(self, x: Floats, y: Floats) -> Floats:
        """The values of the cells that these points fall in; points off the grid give none."""
        within = self.grid.box.holds(x, y)
        return self.values.flat[self.grid.cells_of(x[within], y[within])]

    def marked(self, x: Floats, y: Floats, values: Floats) -> "Surface":
        """With `values` at the points whose cells are empty, as those of tiny districts are."""
        within = self.grid.box.holds(x, y)
        cells, marked = self.grid.cells_of(x[within], y[within]), self.values.astype(np.float64)
        empty = np.isnan(marked.flat[cells])
        marked.flat[cells[empty]] = values[within][empty]
        return Surface(self.grid, marked)

    def softened(self) -> "Surface":
        """Blurred by less than a cell, so that class borders do not show the grid."""
        known = np.isfinite(self.values)
        total = ndimage.gaussian_filter(np.where(known, self.values, 0), 0.8)
        weight = ndimage.gaussian_filter(known.astype(np.float64), 0.8)
        return Surface(self.grid, total / np.where(known, weight, np.nan))

    def spread(self) -> "Surface":
        """Run on for two cells past its edge, so that a mask can cut it cleanly."""
        grid, values = self.grid, np.pad(self.values, 2, constant_values=np.nan)
        for _ in range(2):
            known = np.isfinite(values)
            rows, columns = np.nonzero(ndimage.maximum_filter(known, 3) & ~known)
            padded = np.pad(values, 1, constant_values=np.nan)
            around = [padded[rows + down, columns + right] for down, right in np.ndindex(3, 3)]
            values[rows, columns] = np.nanmean(around, axis=0)
        west, north = grid.west - 2 * grid.cell, grid.north + 2 * grid.cell
        return Surface(Grid(west, north, grid.cell, grid.columns + 4, grid.rows + 4), values)

    def to_data(self) -> dict[str, Any]:
        known = self.values[np.isfinite(self.values)]
        # Measured from the lowest value, a narrow range far from zero keeps its detail.
        origin = max(float(known.min()), 0.0) if len(known) else 0.0
        return {**vars(self.grid), "values": packing.floating(self.values, _SURFACE_BITS, origin)}


def positions(x: Floats, y: Floats) -> dict[str, Any]:
    return {"x": packing.fixed(x, _POSITION_STEP_M), "y": packing.fixed(y, _POSITION_STEP_M)}


def footprint(x: Floats, y: Floats, box: Box, *, joined: float = 0.91) -> NDArray[np.object_]:
    """Polygons round the ground where the points within `box` lie: lakes and parks stay out.

    About the share `joined` of the points run together with their neighbours.
    """
    within = box.holds(x, y)
    if not within.any():
        return np.empty(0, dtype=object)
    x, y = x[within], y[within]
    extent = Box.around(x, y).at_least(500)
    margin = extent.size * np.clip(4 / np.sqrt(len(x)), 0.1, 0.5)
    grid = Grid.over(extent.grown(margin), _FOOTPRINT_CELLS)
    empty = np.ones(grid.shape, dtype=bool)
    empty.flat[grid.cells_of(x, y)] = False
    taken = np.argwhere(~empty)
    spacing = cKDTree(taken).query(taken[:: len(taken) // 5000 + 1], k=[4])[0]
    reach = np.clip(1.3 * np.quantile(spacing, joined, method="lower"), 3.5, margin / grid.cell)
    # Growing, then shrinking part of the way, closes the gaps between neighbours.
    depth = ndimage.distance_transform_edt(ndimage.distance_transform_edt(empty) <= reach)
    lines = contourpy.contour_generator(
        *grid.centres(np.arange(grid.rows), np.arange(grid.columns)),
        ndimage.gaussian_filter(depth, reach / 4),
        fill_type="OuterOffset",
    )
    found: Any = lines.filled(0.4 * reach, np.inf)
    polygons = []
    for points, offsets in zip(*found, strict=True):
        shell, *holes = np.split(points, offsets[1:-1])
        wide = [hole for hole in holes if Box.around(*hole.T).size > 2.5 * reach * grid.cell]
        polygons.append(shapely.Polygon(shell, wide))
    return shapely.simplify(np.array(polygons, dtype=object), grid.cell / 25)
