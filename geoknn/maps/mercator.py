"""Web Mercator metres, the plane in which every map is drawn."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from geoknn.arrays import Floats

_RADIUS_M = 6_378_137.0
_MAX_LAT = 85.0511


class Box(NamedTuple):
    west: float
    south: float
    east: float
    north: float

    @classmethod
    def around(cls, x: Floats, y: Floats) -> Self:
        return cls(*(float(edge(v)) for edge in (np.nanmin, np.nanmax) for v in (x, y)))

    @classmethod
    def around_most(cls, x: Floats, y: Floats) -> Self:
        """The box of the points, less a few strays that would shrink the rest to a speck."""
        (west, east), (south, north) = (
            np.nanquantile(v, [0.02, 0.98], method="nearest") for v in (x, y)
        )
        core = cls(west, south, east, north)
        near = core.grown(0.4 * core.size).holds(x, y)
        return cls.around(x[near], y[near])

    @property
    def size(self) -> float:
        return max(self.east - self.west, self.north - self.south)

    @property
    def centre(self) -> tuple[float, float]:
        return (self.west + self.east) / 2, (self.south + self.north) / 2

    def grown(self, margin: float) -> "Box":
        return Box(self.west - margin, self.south - margin, self.east + margin, self.north + margin)

    def at_least(self, size: float) -> "Box":
        return self.grown(max(size - self.size, 0) / 2)

    def holds(self, x: Floats, y: Floats) -> np.ndarray:
        return (x >= self.west) & (x <= self.east) & (y >= self.south) & (y <= self.north)


@dataclass(frozen=True)
class Plane:
    """The projection, cut open at the meridian opposite `middle_lon`."""

    middle_lon: float = 0.0

    @classmethod
    def fitting(cls, lon: Floats) -> Self:
        """A plane that keeps these longitudes in one piece, also across the date line."""
        known = lon[np.isfinite(lon)]
        if not len(known):
            return cls()
        eastward = known % 360
        if np.ptp(known) > 180 and np.ptp(eastward) < min(200, np.ptp(known)):
            known = eastward - (360 if np.median(eastward) > 180 else 0)
        return cls(float(known.min() + known.max()) / 2)

    def project(self, lat: ArrayLike, lon: ArrayLike) -> tuple[Floats, Floats]:
        degrees = np.asarray(lon, dtype=np.float64)
        away = degrees - self.middle_lon
        degrees = degrees - 360 * np.sign(away) * (np.abs(away) > 180)
        phi = np.radians(np.clip(np.asarray(lat, dtype=np.float64), -_MAX_LAT, _MAX_LAT))
        return _RADIUS_M * np.radians(degrees), _RADIUS_M * np.arcsinh(np.tan(phi))


def to_degrees(x: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
    """Latitude and longitude; the longitude runs on past 180 where the plane does."""
    lat = np.degrees(np.arctan(np.sinh(np.divide(y, _RADIUS_M))))
    return lat, np.degrees(np.divide(x, _RADIUS_M))


def ground_scale(y: float) -> float:
    """Metres on the ground for each metre of the plane."""
    return 1 / math.cosh(y / _RADIUS_M)


@dataclass(frozen=True)
class Grid:
    """Square cells in rows from north to south."""

    west: float
    north: float
    cell: float
    columns: int
    rows: int

    @classmethod
    def over(cls, box: Box, cells: int) -> Self:
        """`cells` along the longer side of `box`, and a rim of two more all round."""
        cell = box.size / cells
        columns = math.ceil((box.east - box.west) / cell) + 4
        rows = math.ceil((box.north - box.south) / cell) + 4
        return cls(box.west - 2 * cell, box.north + 2 * cell, cell, columns, rows)

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.columns

    @property
    def box(self) -> Box:
        south, east = self.north - self.rows * self.cell, self.west + self.columns * self.cell
        return Box(self.west, south, east, self.north)

    def centres(self, row: ArrayLike, column: ArrayLike) -> tuple[Floats, Floats]:
        return (
            self.west + np.add(column, 0.5) * self.cell,
            self.north - np.add(row, 0.5) * self.cell,
        )

    def cells_of(self, x: Floats, y: Floats) -> np.ndarray:
        """The flat index of the cell of each point, which must lie within `box`."""
        row = np.minimum((self.north - y) / self.cell, self.rows - 1).astype(np.int64)
        column = np.minimum((x - self.west) / self.cell, self.columns - 1).astype(np.int64)
        return row * self.columns + column
