"""How far from the sales a home may lie and still be valued."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from geoknn.arrays import Floats
from geoknn.locations import Locations
from geoknn.search.index import GeoIndex

_LEAST_M = 2_000.0
_MOST_LOCAL_M = 25_000.0


@dataclass(frozen=True)
class Reach:
    """Several times the gap that nearly all sold spots have to the next; in a thin part of the
    market, twice the gap there."""

    spots: GeoIndex
    lat: Floats
    lon: Floats
    usual_m: float

    @classmethod
    def of(cls, lat: Floats, lon: Floats, usual_m: float | None = None) -> Self:
        spots = np.unique(lat + 1j * lon)
        lat, lon = spots.real.copy(), spots.imag.copy()
        index = GeoIndex(lat=lat, lon=lon)
        if usual_m is None:
            gaps = index.query(lat=lat, lon=lon, k=min(2, len(spots))).distance_m[:, -1]
            most, nearly_all = np.quantile(gaps, [0.9, 0.99])
            ceiling_m = max(15 * most, _MOST_LOCAL_M)  # Among few sales, 1% may be one stray.
            usual_m = float(max(min(4 * nearly_all, ceiling_m), _LEAST_M))
        return cls(index, lat, lon, usual_m)

    def refuse_far(self, where: Locations, limit_m: float | None, n_jobs: int | None) -> Floats:
        """Refuse homes out of reach, or beyond `limit_m` if given. Returns each one's distance."""

        def measure(lat: Floats, lon: Floats) -> tuple[Floats, NDArray[np.bool_]]:
            near = self.spots.query(lat=lat, lon=lon, k=1, n_jobs=n_jobs)
            distance = near.distance_m[:, 0]
            far = distance > (self.usual_m if limit_m is None else limit_m)
            if limit_m is None and far.any():
                far[far] = distance[far] > self._local_m(near.index[far, 0])
            return distance, far

        distance, far = measure(where.lat, where.lon)
        rows = np.flatnonzero(far)
        where.refuse_far(rows, distance[rows], "sale", lambda lat, lon: ~measure(lat, lon)[1])
        return distance

    def _local_m(self, spot: NDArray[np.int64]) -> Floats:
        near = self.spots.query(lat=self.lat[spot], lon=self.lon[spot], k=min(3, len(self.lat)))
        return np.minimum(2 * near.distance_m[:, -1], _MOST_LOCAL_M)
