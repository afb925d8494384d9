"""Which sales may serve as a home's comparables, and finding the likeliest of them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geoknn.arrays import Floats, Ints
from geoknn.search.index import GeoIndex
from geoknn.search.sphere import distance_m
from geoknn.valuation import tuning
from geoknn.valuation.intake.encoded import Homes, Rows

_WIDEST_SEARCH = 1024

Mask = NDArray[np.bool_]
Search = Callable[[Ints, int], tuple[Floats, Ints]]


@dataclass(frozen=True)
class Limits:
    """What an appraiser allows of a comparable."""

    distance_m: float = np.inf
    age_days: float = np.inf


@dataclass(frozen=True)
class Nearest(Rows):
    """Sales for each home, nearest first, then -1 at infinity if they run out."""

    sale: Ints
    distance: Floats


class Ground:
    """Searches the `members` of the sales on the ground. Answers are positions among all sales."""

    def __init__(self, sales: Homes, members: Ints) -> None:
        self.sales, self.members = sales, members
        self.index = GeoIndex(lat=sales.lat[members], lon=sales.lon[members])

    def around(self, homes: Homes, age_days: float = np.inf) -> Nearest:
        def search(rows: Ints, k: int) -> tuple[Floats, Ints]:
            near = self.index.query(lat=homes.lat[rows], lon=homes.lon[rows], k=k, n_jobs=1)
            return near.distance_m, near.index

        return self.allowed(search, homes, tuning.N_AROUND, age_days)

    def allowed(self, search: Search, homes: Homes, wanted: int, age_days: float) -> Nearest:
        """The first `wanted` answers of `search` that are recent enough and not the home's own."""
        found = Nearest(np.full((len(homes), wanted), -1), np.full((len(homes), wanted), np.inf))
        rows, k = np.arange(len(homes)), wanted + 1
        while len(rows):
            distance, member = search(rows, min(k, len(self.members)))
            sale = self.members[member]
            keep = (self.sales.parcel[sale] != homes.parcel[rows, None]) & np.isfinite(distance)
            if age_days < np.inf:
                keep &= np.abs(self.sales.day[sale] - homes.day[rows, None]) <= age_days
            found.sale[rows], found.distance[rows] = first_kept(keep, wanted, sale, distance)
            if k >= min(len(self.members), _WIDEST_SEARCH):
                break
            rows, k = rows[found.sale[rows, -1] < 0], 4 * k
        return found


class Candidates:
    """Chooses comparables: the nearest on the ground, filled up with the most alike.

    `tree` holds the members of `ground` as `coordinates` places them. With `ground_first` off, as
    under the user's own distance, likeness alone decides.
    """

    def __init__(self, ground: Ground, tree: Any, *, ground_first: bool) -> None:
        self.ground, self._tree = ground, tree
        self._n_nearest = tuning.N_NEAREST if ground_first else 0
        # The learned distance only proposes sales for the kriging to weigh, so it may be rough.
        self._eps = 1.0 if ground_first else 0.0

    def choose(self, homes: Homes, coordinates: Floats, around: Nearest, limits: Limits) -> Ints:
        """Positions among the sales, then -1 if too few are allowed."""

        def search(rows: Ints, k: int) -> tuple[Floats, Ints]:
            return self._tree.query(coordinates[rows], k, eps=self._eps)

        alike = self.ground.allowed(search, homes, tuning.N_COMPARABLES, limits.age_days).sale
        near = np.where(around.distance <= limits.distance_m, around.sale, -1)
        chosen = _merged(near[:, : self._n_nearest], alike)
        if limits.distance_m < np.inf:
            apart = ground_distance_m(homes, self.ground.sales, chosen)
            chosen = _merged(np.where(apart <= limits.distance_m, chosen, -1), near)
        return chosen


def ground_distance_m(homes: Homes, sales: Homes, chosen: Ints) -> Floats:
    return distance_m(homes.lat[:, None], homes.lon[:, None], sales.lat[chosen], sales.lon[chosen])


def _merged(first: Ints, second: Ints) -> Ints:
    is_new = second >= 0
    for column in first.T:
        is_new &= second != column[:, None]
    keep = np.hstack([first >= 0, is_new])
    return first_kept(keep, tuning.N_COMPARABLES, np.hstack([first, second]))[0]


def first_kept(keep: Mask, wanted: int, *tables: NDArray[Any]) -> list[NDArray[Any]]:
    """Of each row of each table, the first `wanted` kept entries, padded with -1 or infinity."""
    rank = np.cumsum(keep, axis=1, dtype=np.int16)
    keep = keep & (rank <= wanted)
    filled = np.arange(wanted) < rank[:, -1:]
    results = [np.full(filled.shape, -1 if t.dtype.kind == "i" else np.inf) for t in tables]
    for result, table in zip(results, tables, strict=True):
        result[filled] = table[keep]
    return results
