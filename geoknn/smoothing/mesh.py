"""Nodes that carry a surface: the centres of quadtree cells, as fine as the districts need."""

from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy import sparse

from geoknn.locations import Floats
from geoknn.search.pool import map_slices
from geoknn.smoothing import plane
from geoknn.smoothing.cutting import (
    DEEPEST_LEVEL,
    Ints,
    cell_centres,
    cell_key,
    cell_of_key,
    cut_to_levels,
)

_FIRST_LEVEL = 2
_MOST_ELONGATION = 16  # a sliver is meshed as if it were no thinner than this


def district_sizes(polygons: plane.Shapes) -> Floats:
    """The side, in the plane, of a square like each district."""
    parts, owner = plane.polygon_parts(polygons)
    west, south, east, north = shapely.bounds(parts).T
    size = np.sqrt(shapely.area(polygons))
    np.maximum.at(size, owner, np.hypot(east - west, north - south) / _MOST_ELONGATION)
    return size


def levels_for(spacing: Floats) -> Ints:
    """The levels whose cells come closest to these widths."""
    return np.clip(np.rint(-np.log2(spacing)), _FIRST_LEVEL + 3, DEEPEST_LEVEL - 1).astype(np.int64)


class Links(NamedTuple):
    """Pairs of neighbouring nodes, the finer one first."""

    first: NDArray[np.int32]
    second: NDArray[np.int32]
    length_m: Floats  # across the finer cell, within which the surface can make the whole step

    def steps(self, values: Floats) -> Floats:
        return values[self.first] - values[self.second]

    def step_rows(self, chosen: NDArray[np.intp], n_nodes: int) -> sparse.csr_array:
        """The matrix that gives `steps` along the chosen links."""
        ends = np.column_stack([self.first[chosen], self.second[chosen]]).ravel()
        starts = np.arange(0, len(ends) + 1, 2, dtype=np.int32)
        cells = np.tile([1.0, -1.0], len(chosen))
        return sparse.csr_array((cells, ends, starts), shape=(len(chosen), n_nodes))

    def laplacian(self, weight: Floats, pull: Floats) -> sparse.csr_array:
        """The matrix L for which z'Lz is Σ weight steps(z)² + Σ pull z²."""
        one_way = sparse.csr_array((weight, (self.first, self.second)), shape=(len(pull),) * 2)
        both = one_way + one_way.T
        return sparse.csr_array(sparse.diags_array(both.sum(axis=1) + pull) - both)


class Mesh:
    """A quadtree over the whole Earth, in which touching cells differ by one level at most.

    It reaches level `inner` within each polygon, and level `border` along its edge.
    """

    def __init__(
        self, polygons: plane.Shapes, inner: Ints, border: Ints, n_jobs: int | None
    ) -> None:
        def parents(rows: slice) -> Ints:
            return cut_to_levels(polygons[rows], inner[rows] - 1, border[rows] - 1).cell

        wanted = map_slices(parents, len(polygons), size=2000, n_jobs=n_jobs)
        self.split = _balanced(np.concatenate(wanted))
        level, column, row = cell_of_key(self.split)
        children = [
            cell_key(level + 1, 2 * column + dx, 2 * row + dy) for dx in (0, 1) for dy in (0, 1)
        ]
        cells = np.sort(np.concatenate(children))
        self.leaves = cells[_positions(self.split, cells) < 0]

    def __len__(self) -> int:
        return len(self.leaves)

    @property
    def width(self) -> Floats:
        return np.ldexp(1.0, -cell_of_key(self.leaves)[0])

    def links(self, *, corners: bool = False) -> Links:
        """Between cells that share a side, and with `corners` also those that share a corner."""
        level, column, row = cell_of_key(self.leaves)
        width_m = self.width * plane.metres_per_unit(cell_centres(self.leaves)[1])
        firsts, seconds, lengths = [], [], []
        ways = [(1, 0), (0, 1), (1, 1), (1, -1)][: 4 if corners else 2]
        for dx, dy in ways + [(-dx, -dy) for dx, dy in ways]:
            x, y = column + dx, row + dy
            beside = _positions(self.leaves, cell_key(level - 1, x >> 1, y >> 1))
            if (dx, dy) in ways:
                beside = np.maximum(beside, _positions(self.leaves, cell_key(level, x, y)))
            firsts.append(np.flatnonzero(beside >= 0).astype(np.int32))
            seconds.append(beside[beside >= 0].astype(np.int32))
            lengths.append(np.hypot(dx, dy) * width_m[firsts[-1]])
        return Links(np.concatenate(firsts), np.concatenate(seconds), np.concatenate(lengths))


def _positions(sorted_keys: Ints, keys: Ints) -> Ints:
    found = np.minimum(np.searchsorted(sorted_keys, keys), len(sorted_keys) - 1)
    return np.where(sorted_keys[found] == keys, found, -1)


def _balanced(wanted: Ints) -> Ints:
    """The cells to split: those wanted, and the parents of all that touch a split cell."""
    split = []
    above = wanted[:0]
    for level in range(int(wanted.max() >> 58), -1, -1):
        if level <= _FIRST_LEVEL:
            column, row = np.divmod(np.arange(4 << 2 * level), 4 << level)
            above = cell_key(level, column, row)
        cells = np.sort(np.concatenate([above, wanted[wanted >> 58 == level]]))
        split.append(cells[np.diff(cells, prepend=-1) > 0])
        _, column, row = cell_of_key(split[-1])
        rows = [np.clip(row + dy, 0, (4 << level) - 1) >> 1 for dy in (-1, 1)]
        parent = max(level - 1, 0)
        above = np.concatenate(
            [cell_key(parent, (column + dx) >> 1, y) for dx in (-1, 1) for y in rows]
        )
    return np.concatenate(split[::-1])
