"""Where the districts are, as polygons or as points, and how far from them a value is given."""

import numpy as np
import shapely

from geoknn.locations import Floats
from geoknn.search.index import GeoIndex, spatial_order
from geoknn.search.sphere import distance_m
from geoknn.smoothing import plane
from geoknn.smoothing.cutting import Ints
from geoknn.smoothing.outlines import Outlines

_LEAST_REACH_M = 1000.0
_REACH_IN_WIDTHS = 0.1
_LEAST_POINT_REACH_M = 5000.0
_REACH_IN_SPACINGS = 3
_LONE_POINT_SPACING_M = 15_000.0


class PolygonDistricts:
    """The polygons among `shapes` (degrees), which stand at `lat` and `lon`.

    Districts are numbered by place and then by `contents`, so the order of rows changes nothing.
    `rows` holds each one's position among the shapes.
    """

    def __init__(
        self,
        shapes: plane.Shapes,
        lat: Floats,
        lon: Floats,
        contents: Floats,
        max_distance_m: float | None,
    ) -> None:
        self.west = plane.best_west(shapes)
        self.shapes = plane.wrapped(shapes, self.west)
        rows = np.flatnonzero(~shapely.is_missing(shapes))
        rows = rows[np.lexsort([*contents[rows].T, *shapely.bounds(self.shapes[rows]).T])]
        inside = shapely.get_coordinates(shapely.point_on_surface(self.shapes[rows]))
        lat, lon = lat[rows], (lon[rows] - self.west) % 360 + self.west
        astray = ~shapely.contains_xy(self.shapes[rows], lon, lat)
        lon[astray], lat[astray] = inside[astray].T
        lon[lon > 180] -= 360
        order = spatial_order(lat, lon)
        self.rows, self.lat, self.lon = rows[order], lat[order], lon[order]

        self.flat = plane.polygons_in_plane(self.shapes[self.rows])
        self._outlines = Outlines(self.flat)
        west, _, east, _ = shapely.total_bounds(self.flat)
        self._middle = (west + east) / 2
        width_m = np.sqrt(shapely.area(self.flat)) * plane.metres_per_unit(
            plane.to_plane(self.lat, self.lon)[1]
        )
        self.reach_m = np.maximum(_REACH_IN_WIDTHS * width_m, _LEAST_REACH_M)
        if max_distance_m is not None:
            self.reach_m[:] = max_distance_m

    def __len__(self) -> int:
        return len(self.rows)

    def to_plane(self, lat: Floats, lon: Floats) -> tuple[Floats, Floats]:
        x, y = plane.to_plane(lat, lon)
        return x + np.rint(self._middle - x), y

    def containing(self, lat: Floats, lon: Floats) -> Ints:
        """The district that holds each point, or -1."""
        return self._outlines.containing(*self.to_plane(lat, lon))

    def outline(self) -> tuple[Floats, Floats]:
        """Latitudes and longitudes, counted from `west`, that bound the districts in any CRS."""
        lon, lat = shapely.get_coordinates(shapely.segmentize(self.shapes, 0.5)).T
        return lat, lon

    def nearest(self, lat: Floats, lon: Floats) -> tuple[Ints, Floats]:
        """The nearest district to each point, and the metres to it: 0 from inside."""
        x, y = self.to_plane(lat, lon)
        district, away_m = self._outlines.containing(x, y), np.zeros(len(x))
        out = np.flatnonzero(district < 0)
        if len(out):
            district[out], near_x, near_y = self._outlines.nearest(x[out], y[out])
            gap_m = distance_m(lat[out], lon[out], *plane.to_degrees(near_x, near_y))
            away_m[out] = np.round(gap_m, 2)  # a point on the edge is within
        return district, away_m


class PointDistricts:
    """Districts known by one point each, with the same members as `PolygonDistricts`."""

    def __init__(
        self, lat: Floats, lon: Floats, contents: Floats, max_distance_m: float | None
    ) -> None:
        rows = np.flatnonzero(np.isfinite(lat))
        self.rows = rows[np.lexsort([*contents[rows].T, lon[rows], lat[rows]])]
        self.lat, self.lon = lat[self.rows], lon[self.rows]
        self.west = plane.compact_west(self.lon, self.lon)
        self.shapes = np.full(len(lat), None)
        self.shapes[self.rows] = shapely.points((self.lon - self.west) % 360 + self.west, self.lat)
        is_new = (np.diff(self.lat, prepend=np.nan) != 0) | (np.diff(self.lon, prepend=np.nan) != 0)
        self._first_on_spot = np.flatnonzero(is_new)
        self._spots = GeoIndex(lat=self.lat[is_new], lon=self.lon[is_new], n_jobs=1)
        spacing_m = _LONE_POINT_SPACING_M
        if len(self._spots) > 1:
            gaps = self._spots.query(lat=self.lat[is_new], lon=self.lon[is_new], k=2).distance_m
            spacing_m = float(np.quantile(gaps[:, 1], 0.99))
        reach_m = max(_REACH_IN_SPACINGS * spacing_m, _LEAST_POINT_REACH_M)
        self.reach_m = np.full(len(rows), reach_m if max_distance_m is None else max_distance_m)
        self._radius_m = min(spacing_m, self.reach_m[0])

    def __len__(self) -> int:
        return len(self.rows)

    def containing(self, lat: Floats, lon: Floats) -> Ints:
        """The nearest district, or -1 if it is farther than districts lie from each other."""
        district, away_m = self.nearest(lat, lon)
        return np.where(away_m <= self._radius_m, district, -1)

    def outline(self) -> tuple[Floats, Floats]:
        north = self._radius_m / distance_m(0, 0, 1, 0)
        east = np.minimum(north / np.cos(np.radians(self.lat)), 90)
        lon = (self.lon - self.west) % 360 + self.west
        lats = np.concatenate([self.lat - north, self.lat + north, self.lat, self.lat])
        lons = np.concatenate([lon, lon, lon - east, lon + east])
        return lats.clip(-90, 90), lons.clip(self.west, self.west + 360)

    def nearest(self, lat: Floats, lon: Floats) -> tuple[Ints, Floats]:
        near = self._spots.query(lat=lat, lon=lon)
        return self._first_on_spot[near.index[:, 0]], near.distance_m[:, 0]


Districts = PolygonDistricts | PointDistricts
