"""scikit-learn's search for the metrics that it knows, with one answer from every algorithm."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from sklearn.neighbors import VALID_METRICS, NearestNeighbors
from threadpoolctl import ThreadpoolController

from geoknn.arrays import Floats, Ints
from geoknn.neighbors.kernels import TIE
from geoknn.neighbors.norm import WeightedNorm
from geoknn.neighbors.searches import Search
from geoknn.neighbors.tree import Scan, pair_distances

Found = tuple[Floats, Ints]

_MOST_TREE_COLUMNS = 15  # scikit-learn's own limit for a k-d tree.
_SPARE = 2  # Neighbours found beyond k, in case rounding has misplaced some.


@cache
def native_threads() -> Any:
    """Control of the BLAS and OpenMP threads that scikit-learn would start."""
    return ThreadpoolController()


class NamedSearch:
    """Any metric of `sklearn.neighbors`. An algorithm that cannot serve it gives way to brute."""

    tolerance = 1e-14

    def __init__(
        self,
        points: Floats,
        *,
        metric: str | Callable[..., float],
        algorithm: str,
        **options: Any,
    ) -> None:
        if algorithm == "auto":
            is_narrow = points.shape[1] <= _MOST_TREE_COLUMNS
            algorithm = "kd_tree" if is_narrow else "brute"
        if metric not in VALID_METRICS[algorithm] or (options.get("p") or 1) < 1:
            algorithm = "brute"
        self._index = NearestNeighbors(metric=metric, algorithm=algorithm, n_jobs=1, **options).fit(
            points
        )

    def query(self, queries: Floats, k: int) -> Found:
        # The pool has the cores already, and OpenMP's own threads can hang after a fork.
        with native_threads().limit(limits=1, user_api="openmp"):
            distance, index = self._index.kneighbors(queries, k)
        return np.where(np.isnan(distance), np.inf, distance), index.astype(np.int64, copy=False)


class DotProductSearch:
    """Euclidean brute force by matrix products, whose rounding is then undone."""

    tolerance = 0.0

    def __init__(self, points: Floats) -> None:
        self._exact = Scan(points)
        self._origin = np.median(points, axis=0)
        self._search = NamedSearch(points - self._origin, metric="euclidean", algorithm="brute")

    def query(self, queries: Floats, k: int) -> Found:
        points, centred = self._exact.points, queries - self._origin
        rough, index = self._search.query(centred, min(k + _SPARE, len(points)))
        distance = pair_distances(queries, points, index, WeightedNorm.plain(points.shape[1]))
        order = np.argsort(distance, axis=1)[:, :k]
        distance = np.take_along_axis(distance, order, axis=1)
        index = np.take_along_axis(index, order, axis=1)
        rounding = 4e-15 * (np.linalg.norm(centred, axis=1) + rough[:, -1]) ** 2
        least_unseen = np.maximum(rough[:, -1] ** 2 - rounding, 0)
        unsure = distance[:, -1] ** 2 * (1 - TIE) > least_unseen
        if unsure.any():
            distance[unsure], index[unsure] = self._exact.query(queries[unsure], k)
        return distance, index


class CosineSearch:
    """One minus the cosine, between rows of `directions`: half their squared distance."""

    tolerance = 1e-15

    def __init__(self, euclidean: Search) -> None:
        self._euclidean = euclidean

    def query(self, queries: Floats, k: int) -> Found:
        chord, index = self._euclidean.query(queries, k)
        return chord**2 / 2, index


def directions(vectors: Floats) -> Floats:
    """Unit vectors, with one more axis, along which vectors of zeros point."""
    length = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.hstack([vectors / np.where(length > 0, length, 1), length == 0])
