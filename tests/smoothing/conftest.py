import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely

import geoknn as gk


class Town:
    """Made-up places, in metres east and north of a spot in a projected CRS."""

    def __init__(self, crs=32631, origin=(500_000, 5_000_000)):
        self.crs, self.origin = crs, origin

    @staticmethod
    def grid(n, width=1000, west=0, south=0):
        x, y = np.divmod(np.arange(n * n), n)
        x, y = west + x * width, south + y * width
        return list(shapely.box(x, y, x + width, y + width))

    def frame(self, shapes, **columns):
        moved = geopandas.GeoSeries(list(shapes), crs=self.crs).translate(*self.origin)
        return geopandas.GeoDataFrame(columns, geometry=moved)

    def boxes(self, *bounds, **columns):
        return self.frame([shapely.box(*each) for each in bounds], **columns)

    def points(self, x, y, **columns):
        x, y = np.broadcast_arrays(np.atleast_1d(x), y)
        table = pd.DataFrame({"x": x + self.origin[0], "y": y + self.origin[1]})
        return gk.with_location(table, crs=self.crs).assign(**columns)

    def districts(self, n=6, width=1000, seed=0):
        """A grid with a `share` that has a trend and noise, and `people`."""
        rng = np.random.default_rng(seed)
        trend = np.repeat(np.linspace(0.2, 0.5, n), n)
        share, people = trend + rng.normal(0, 0.04, n * n), rng.integers(500, 3000, n * n)
        return self.frame(self.grid(n, width), share=share, people=people)


def spread_over(districts, n_each):
    """The x and y, (districts, n_each), of points spread evenly over each projected polygon."""
    triangles, owner = shapely.get_parts(
        shapely.constrained_delaunay_triangles(districts.geometry.array), return_index=True
    )
    reached = np.cumsum(shapely.area(triangles) / districts.area.to_numpy()[owner])
    turn = np.arange(n_each * len(districts))
    corners = shapely.get_coordinates(triangles).reshape(-1, 4, 2)
    a, b, c, _ = corners[np.searchsorted(reached, (turn + 0.5) / n_each)].transpose(1, 0, 2)
    u = np.outer(turn, [0.7548776662, 0.5698402910]) % 1
    u = np.where(u.sum(axis=1, keepdims=True) > 1, 1 - u, u)
    return (a + u[:, :1] * (b - a) + u[:, 1:] * (c - a)).T.reshape(2, -1, n_each)


@pytest.fixture(scope="session")
def town():
    return Town()


@pytest.fixture(scope="session")
def town_at():
    return Town


@pytest.fixture(scope="session")
def districts(town):
    return town.districts()


@pytest.fixture(scope="session")
def smoother(districts):
    return gk.Smoother().fit(districts, districts["share"], districts["people"])


@pytest.fixture(scope="session")
def read_over():
    """The surface at points spread evenly over each district, as (districts, points)."""

    def read(smoother, districts, n_each=1500, shift=(0, 0)):
        x, y = spread_over(districts, n_each)
        table = pd.DataFrame({"x": x.ravel() + shift[0], "y": y.ravel() + shift[1]})
        values = smoother.predict(gk.with_location(table, crs=districts.crs))
        return values.reshape(*x.shape, *values.shape[1:])

    return read


@pytest.fixture(scope="session")
def miss():
    """The greatest distance of a mean from its figure, as a part of the figures' range."""

    def measure(means, figures):
        return np.abs(means - np.asarray(figures)).max() / np.ptp(figures)

    return measure


@pytest.fixture(scope="session")
def count_miss():
    """The same for totals, as a part of each count, or of the median one if that is more."""

    def measure(totals, counts):
        counts = np.asarray(counts, float)
        return (np.abs(totals - counts) / np.maximum(abs(counts), np.median(abs(counts)))).max()

    return measure
