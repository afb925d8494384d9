"""Exact nearest neighbours among points on the sphere."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial import cKDTree

from geoknn.errors import InputError
from geoknn.search.sphere import chord_to_metres, metres_to_chord, unit_vectors

Floats = NDArray[np.float64]
Positions = NDArray[np.int64]


class Neighbors(NamedTuple):
    distance_m: Floats
    index: Positions  # type: ignore[assignment]


@dataclass(frozen=True)
class Within:
    distance_m: Floats
    index: Positions
    offsets: Positions

    @property
    def counts(self) -> Positions:
        return np.diff(self.offsets)

    @property
    def row(self) -> Positions:
        return np.repeat(np.arange(len(self)), self.counts)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> Neighbors:
        pairs = slice(self.offsets[row], self.offsets[row + 1])
        return Neighbors(self.distance_m[pairs], self.index[pairs])


class GeoIndex:
    """Points, in degrees, to search by great-circle distance."""

    def __init__(self, *, lat: ArrayLike, lon: ArrayLike, n_jobs: int | None = None) -> None:
        self.n_jobs = n_jobs
        self._xyz = unit_vectors(lat, lon).reshape(-1, 3)
        self._rows = np.flatnonzero(np.isfinite(self._xyz[:, 0]))
        self._tree = cKDTree(self._xyz[self._rows])

    def __len__(self) -> int:
        return len(self._rows)

    def query(
        self, *, lat: ArrayLike, lon: ArrayLike, k: int = 1, n_jobs: int | None = None
    ) -> Neighbors:
        if not 1 <= k <= len(self):
            raise InputError(f"k={k} is too large: the index holds {len(self):,} points.")
        xyz = unit_vectors(lat, lon).reshape(-1, 3)
        near = Neighbors(np.full((len(xyz), k), np.nan), np.full((len(xyz), k), -1))
        todo, wide = np.flatnonzero(np.isfinite(xyz[:, 0])), k + 1
        while len(todo):
            wide = min(wide, len(self))
            chord, found = (a.reshape(len(todo), wide) for a in self._tree.query(xyz[todo], wide))
            order = np.lexsort((found, chord))[:, :k]
            near.distance_m[todo] = chord_to_metres(chord[:, :k])
            near.index[todo] = self._rows[np.take_along_axis(found, order, 1)]
            todo = todo[(chord[:, k - 1] == chord[:, -1]) & (wide < len(self))]
            wide *= 4
        return near

    def query_radius(
        self, *, lat: ArrayLike, lon: ArrayLike, radius_m: ArrayLike, n_jobs: int | None = None
    ) -> Within:
        xyz = unit_vectors(lat, lon).reshape(-1, 3)
        radius = np.broadcast_to(radius_m, len(xyz))
        rows = np.flatnonzero(np.isfinite(xyz[:, 0]))
        found = self._tree.query_ball_point(xyz[rows], metres_to_chord(radius[rows]) + 1e-12)
        row = np.repeat(rows, [len(each) for each in found])
        index = self._rows[np.concatenate([[], *found]).astype(np.int64)]
        distance = chord_to_metres(np.sqrt(((xyz[row] - self._xyz[index]) ** 2).sum(axis=1)))
        order = np.lexsort((index, distance, row))
        order = order[distance[order] <= radius[row[order]]]
        return Within(
            distance[order], index[order], np.searchsorted(row[order], np.arange(len(xyz) + 1))
        )

    def count_within(
        self, *, lat: ArrayLike, lon: ArrayLike, radius_m: ArrayLike, n_jobs: int | None = None
    ) -> Positions:
        return self.query_radius(lat=lat, lon=lon, radius_m=radius_m, n_jobs=n_jobs).counts


def spatial_order(lat: ArrayLike, lon: ArrayLike) -> Positions:
    """Positions that put nearby rows together."""
    return np.lexsort((np.asarray(lon), np.round(np.asarray(lat), 2)))
