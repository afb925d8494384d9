"""A mesh with the weighted k-NN average over its nodes, and each district's mean of that."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from geoknn.locations import Floats
from geoknn.neighbors.kernels import kernel_code, weigh
from geoknn.search.index import GeoIndex
from geoknn.smoothing import plane
from geoknn.smoothing.cutting import Ints, cell_centres, cut_to_quarters
from geoknn.smoothing.mesh import Mesh

_POINTS_PER_SLICE = 3000  # so that their neighbours stay in the processor's cache
_SAMPLES_PER_SLICE = 25_000


class Samples(NamedTuple):
    """Weighted points that stand for the area, or the people, of some polygons."""

    owner: Ints
    lat: Floats
    lon: Floats
    weight: Floats


def area_samples(polygons: plane.Shapes, mesh: Mesh, *, snapped: bool = False) -> Samples:
    """Points spread over polygons in the plane as finely as the mesh, each with its km²."""
    cuts = cut_to_quarters(polygons, mesh.split, snapped=snapped)
    km2 = cuts.area * plane.km2_per_unit(cuts.y)
    return Samples(cuts.owner, *plane.to_degrees(cuts.x, cuts.y), km2)


class Nodes:
    """Averages values on the nodes of `mesh`, over the `k` nearest.

    A node counts by its cell's width. Otherwise the surface ripples where fine cells meet coarse.
    """

    def __init__(self, mesh: Mesh, k: int, kernel: str) -> None:
        self.mesh, self.width = mesh, mesh.width
        self.lat, self.lon = plane.to_degrees(*cell_centres(mesh.leaves))
        self._index = GeoIndex(lat=self.lat, lon=self.lon, n_jobs=1)
        self._k, self._kernel = min(k, len(mesh) - 1), kernel_code(kernel)

    def __len__(self) -> int:
        return len(self.mesh)

    def average(self, values: Floats, lat: Floats, lon: Floats) -> tuple[Floats, Ints, Floats]:
        """At each point the average of the nodes' `values`, the nearest node and its metres."""
        mean, nearest, away_m = np.empty(len(lat)), np.empty(len(lat), np.int64), np.empty(len(lat))
        for start in range(0, len(lat), _POINTS_PER_SLICE):
            rows = slice(start, start + _POINTS_PER_SLICE)
            node, weight, away_m[rows] = self._weights(lat[rows], lon[rows])
            mean[rows] = np.einsum("ij,ij->i", weight, values[node]) / np.einsum("ij->i", weight)
            nearest[rows] = node[:, 0]
        return mean, nearest, away_m

    def totals(self, samples: Samples, n_owners: int) -> sparse.csr_array:
        """The matrix that takes node values to each owner's weighted sum over its samples."""
        total = sparse.csr_array((n_owners, len(self)))
        for start in range(0, len(samples.owner), _SAMPLES_PER_SLICE):
            rows = slice(start, start + _SAMPLES_PER_SLICE)
            owner, mass = samples.owner[rows], samples.weight[rows]
            node, weight, _ = self._weights(samples.lat[rows], samples.lon[rows])
            row = np.arange(len(owner) + 1, dtype=np.int32)
            averages = sparse.csr_array(
                (weight.ravel(), node.ravel().astype(np.int32), row * node.shape[1]),
                shape=(len(owner), len(self)),
            )
            share = mass / np.einsum("ij->i", weight)
            owners = sparse.csc_array(
                (share, owner.astype(np.int32), row), shape=(n_owners, len(owner))
            )
            total = total + owners.tocsr() @ averages
        return total

    def _weights(self, lat: Floats, lon: Floats) -> tuple[Ints, Floats, Floats]:
        near = self._index.query(lat=lat, lon=lon, k=self._k + 1)
        one_each = np.ones(near.index.shape, np.int64)
        weight, _ = weigh(near.distance_m, one_each, self._k, self._kernel, 0.0)
        return near.index, weight * self.width[near.index], near.distance_m[:, 0]
