"""A mesh laid over the districts: whose each node is, and how each district's mean is taken."""

import numpy as np
from scipy import sparse

from geoknn.locations import Floats
from geoknn.search.pool import map_slices
from geoknn.smoothing.cutting import DEEPEST_LEVEL, Ints
from geoknn.smoothing.districts import PolygonDistricts
from geoknn.smoothing.mesh import Mesh, district_sizes, levels_for
from geoknn.smoothing.nodes import Nodes, Samples, area_samples

# The weight of a km² beside one support point: area decides only where there is no support.
EMPTY_LAND = 1e-12

_DISTRICTS_PER_SLICE = 256


def nodes_across(n_districts: int) -> float:
    """How many nodes span a district: many when there is room for them."""
    return float(np.clip(np.sqrt(36_000 / n_districts), 4 if n_districts <= 40_000 else 3, 10))


def base_mesh(districts: PolygonDistricts, n_jobs: int | None, finer: Ints | int = 0) -> Mesh:
    """The mesh for these districts, with each one's border `finer` levels below its inside."""
    inner = levels_for(district_sizes(districts.flat) / nodes_across(len(districts)))
    return Mesh(districts.flat, inner, np.minimum(inner + finer, DEEPEST_LEVEL - 1), n_jobs)


class Layout:
    """What every variable's surface is solved on.

    `area_means` and `people_means` take node values to the districts' means: over their area, and
    over their `support` points if they have any. `crowding` is how thick that support lies.
    """

    def __init__(
        self,
        districts: PolygonDistricts,
        support: Samples | None,
        k: int,
        kernel: str,
        n_jobs: int | None,
        finer: Ints | int = 0,
    ) -> None:
        self._finer = finer
        self._recipe = (districts, support, k, kernel, n_jobs)
        mesh = base_mesh(districts, n_jobs, finer)
        self.nodes = nodes = Nodes(mesh, k, kernel)

        def place(rows: slice) -> tuple[Ints, Floats]:
            return districts.nearest(nodes.lat[rows], nodes.lon[rows])

        def integrate(rows: slice) -> sparse.csr_array:
            polygons = districts.flat[rows]
            return nodes.totals(area_samples(polygons, mesh), len(polygons))

        owners, distances = zip(
            *map_slices(place, len(nodes), size=16_384, n_jobs=n_jobs), strict=True
        )
        self.owner, self.away_m = np.concatenate(owners), np.concatenate(distances)
        blocks = map_slices(
            integrate,
            len(districts),
            size=_DISTRICTS_PER_SLICE,
            n_jobs=n_jobs,
            label="Laying out districts",
        )
        areas = sparse.csr_array(sparse.vstack(blocks))
        del blocks
        self.km2: Floats = np.asarray(areas.sum(axis=1), np.float64)
        self.people_means = self.area_means = row_means(areas)
        self.crowding = np.ones(len(nodes))
        if support is not None:
            people = nodes.totals(support, len(districts))
            self.people_means = row_means(people + EMPTY_LAND * areas)
            self.crowding = self._crowding(people, areas)

        self.links = mesh.links()
        self.width, self.size = nodes.width, district_sizes(districts.flat)

    def refined(self, districts: Ints) -> "Layout":
        """The same, with cells half as wide along the borders of these districts."""
        finer = np.zeros(len(self.km2), np.int64) + self._finer
        finer[districts] += 1
        return Layout(*self._recipe, finer)

    def _crowding(self, people: sparse.csr_array, areas: sparse.csr_array) -> Floats:
        """Relative to the node's district, so that one without support stays even."""
        usual = (people.sum(axis=1) / self.km2)[self.owner]
        with np.errstate(divide="ignore", invalid="ignore"):
            ratio = people.sum(axis=0) / areas.sum(axis=0) / usual
        return np.where(np.isfinite(ratio), ratio, 1).clip(1e-3, 1e3)


def scale_rows(matrix: sparse.csr_array, factors: Floats) -> sparse.csr_array:
    cells = matrix.data * np.repeat(factors, np.diff(matrix.indptr))
    return sparse.csr_array((cells, matrix.indices, matrix.indptr), matrix.shape)


def row_means(totals: sparse.csr_array) -> sparse.csr_array:
    """The matrix with each row scaled to a sum of 1."""
    return scale_rows(totals, 1 / totals.sum(axis=1))
