"""The smoothed values on a grid: as an array, a GeoTIFF and contour bands."""

from dataclasses import dataclass
from itertools import pairwise
from numbers import Real
from typing import Any

import geopandas
import numpy as np
import pyproj
import shapely
from numpy.typing import ArrayLike, NDArray

from geoknn.errors import InputError, LimitError, listed
from geoknn.files.atomic import replacing
from geoknn.files.formats import AnyPath, output_suffix
from geoknn.locations import Floats
from geoknn.search.index import check_k
from geoknn.search.pool import map_slices
from geoknn.search.sphere import EARTH_RADIUS_M
from geoknn.smoothing.model import Model
from geoknn.smoothing.plane import polygon_parts

MAX_CELLS = 100_000_000
MAX_CONTOURS = 255
RASTER_SUFFIXES = (".tif", ".tiff")

_DEFAULT_SIZE = 1000
_CELLS_PER_SLICE = 1 << 16
_STRIDE = 8
_STRAIGHT_DEGREES = 1e-7  # a second difference that leaves about a millimetre of error
_WEB_MERCATOR_LATITUDE = 85.0511


@dataclass(frozen=True)
class Surface:
    """A north-up grid of square cells, `cell` units of `crs` wide, from `west` and `north`.

    `bands` is (variables, rows, columns), read at the cells' centres and NaN outside the
    districts. `district` is each cell's position in `Smoother.districts_`, or -1.
    """

    bands: NDArray[np.float32]
    district: NDArray[np.int32]
    names: list[str]
    crs: pyproj.CRS
    west: float
    north: float
    cell: float

    @property
    def values(self) -> NDArray[np.float32]:
        """`bands`, without the first axis if there is one variable."""
        return self.bands[0] if len(self.bands) == 1 else self.bands

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.values, dtype=dtype, copy=copy)

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """West, south, east and north."""
        n_rows, n_columns = self.district.shape
        east, south = self.west + n_columns * self.cell, self.north - n_rows * self.cell
        return self.west, south, east, self.north

    @property
    def transform(self) -> Any:
        """The affine transform from column and row to `crs`."""
        from rasterio.transform import Affine

        return Affine(self.cell, 0, self.west, 0, -self.cell, self.north)

    def to_file(self, path: AnyPath) -> None:
        """Write a GeoTIFF with a named band for each variable, and NaN as nodata."""
        from rasterio.io import MemoryFile

        output_suffix(path, RASTER_SUFFIXES)
        count, height, width = self.bands.shape
        layout = {"tiled": True, "compress": "deflate", "predictor": 3, "zlevel": 1}
        # GDAL only logs a failed write, so the file is made in memory and written by Python.
        with replacing(path) as draft, MemoryFile() as memory:
            with memory.open(
                driver="GTiff",
                count=count,
                height=height,
                width=width,
                dtype="float32",
                nodata=np.nan,
                crs=self.crs.to_wkt(),
                transform=self.transform,
                **layout,
            ) as raster:
                raster.write(self.bands)
                raster.descriptions = self.names
            draft.write_bytes(memory.getbuffer())

    def contours(self, levels: int | ArrayLike = 8) -> geopandas.GeoDataFrame:
        """Bands of equal value as polygons, with the columns `variable`, `low` and `high`.

        `levels` is about how many bands to make, at round values, or the breaks between them.
        The bands cover every cell that has a value.
        """
        from contourpy import contour_generator
        from rasterio.features import shapes
        from scipy.ndimage import distance_transform_edt

        inside = self.district >= 0
        patches = shapes(inside.view(np.uint8), mask=inside, transform=self.transform)
        outline = shapely.multipolygons([shapely.geometry.shape(patch) for patch, _ in patches])
        # Contours join the cells' centres, so the values are first carried out past the edge.
        nearest = tuple(
            distance_transform_edt(~inside, return_distances=False, return_indices=True)
        )
        x = self.west + (np.arange(inside.shape[1] + 2) - 0.5) * self.cell
        y = self.north - (np.arange(inside.shape[0] + 2) - 0.5) * self.cell
        rows = []
        for name, band in zip(self.names, self.bands, strict=True):
            grid = np.pad(band[nearest], 1, mode="edge")
            tracer = contour_generator(x, y, grid, fill_type="OuterOffset")
            breaks = _breaks(levels, float(grid.min()), float(grid.max()))
            for step, (low, high) in enumerate(pairwise(breaks)):
                traced = _polygons(*tracer.filled(low if step else -np.inf, high))
                band_shape = shapely.MultiPolygon(_parts(shapely.intersection(traced, outline)))
                if not band_shape.is_empty:
                    rows.append((name, low, high, band_shape))
        columns = ["variable", "low", "high", "geometry"]
        return geopandas.GeoDataFrame(rows, columns=columns, crs=self.crs)


def draw_surface(
    model: Model, cell_m: Any, size: Any, crs: Any, own_crs: Any, n_jobs: int | None
) -> Surface:
    """Read the model at the centre of each cell that lies in a district."""
    districts = model.districts
    lat, lon = districts.outline()
    crs = _default_crs(own_crs, lat, lon) if crs is None else _given_crs(crs)
    is_web = crs.equals("EPSG:3857")
    if is_web:
        lat = lat.clip(-_WEB_MERCATOR_LATITUDE, _WEB_MERCATOR_LATITUDE)
    # In these two, x simply runs on past the date line.
    runs_on = is_web or crs.is_geographic
    forward = pyproj.Transformer.from_crs(4326, crs, always_xy=True, force_over=runs_on)
    corners = np.array(forward.transform(lon, lat))
    if not np.isfinite(corners).all():
        raise InputError(f"The districts lie outside '{crs.name}'. Choose another CRS.")
    (west, south), (east, north) = corners.min(axis=1), corners.max(axis=1)
    cell, shape = _cells(east - west, north - south, cell_m, size, crs, len(model.layers))

    bands = np.full((len(model.layers), shape[0] * shape[1]), np.nan, np.float32)
    position = np.full(bands.shape[1], -1, np.int32)
    back = pyproj.Transformer.from_crs(crs, 4326, always_xy=True)

    def fill(run: slice) -> None:
        cells = np.arange(run.start * shape[1], run.stop * shape[1])
        y = north - (np.arange(run.start, run.stop) + 0.5) * cell
        lon, lat = _degrees(back, west + cell / 2, cell, shape[1], y)
        on_earth = np.abs(lat) <= 90
        cells, lat, lon = cells[on_earth], lat[on_earth], (lon[on_earth] + 180) % 360 - 180
        district = districts.containing(lat, lon)
        inside = district >= 0
        cells, district = cells[inside], district[inside]
        position[cells] = districts.rows[district]
        points = model.points_within(district, lat[inside], lon[inside])
        for band, layer in zip(bands, model.layers, strict=True):
            band[cells] = layer.field.at(points).value

    n_rows = 1 + _CELLS_PER_SLICE // shape[1]
    map_slices(fill, shape[0], size=n_rows, n_jobs=n_jobs, label="Drawing the grid")
    if position.max() < 0:
        raise InputError("No cell's centre lies in a district. Choose smaller cells.")
    names = [layer.variable.name for layer in model.layers]
    return Surface(
        bands.reshape(-1, *shape), position.reshape(shape), names, crs, west, north, cell
    )


def _degrees(back: pyproj.Transformer, x: float, step: float, n: int, y: Floats) -> Floats:
    """Longitudes and latitudes of `n` cells eastwards from `x` in each row.

    Projecting costs more than smoothing, so where rows run straight most cells are interpolated.
    """
    knots = x + step * _STRIDE * np.arange(n // _STRIDE + 3)
    few = np.array(back.transform(*np.meshgrid(knots, y)))
    if not (np.isfinite(few).all() and np.abs(np.diff(few, 2)).max() < _STRAIGHT_DEGREES):
        return np.reshape(back.transform(*np.meshgrid(x + step * np.arange(n), y)), (2, -1))
    between = few[..., :-1, None] + np.diff(few)[..., None] * np.arange(_STRIDE) / _STRIDE
    return between.reshape(2, len(y), -1)[..., :n].reshape(2, -1)


def _cells(
    width: float, height: float, cell_m: Any, size: Any, crs: pyproj.CRS, n_bands: int
) -> tuple[float, tuple[int, int]]:
    """The width of a cell in the CRS's units, and the numbers of rows and columns."""
    unit_m = crs.axis_info[0].unit_conversion_factor * (EARTH_RADIUS_M if crs.is_geographic else 1)
    if cell_m is None:
        cell = max(width, height) / check_k(_DEFAULT_SIZE if size is None else size, "size")
    elif size is not None:
        raise InputError("Give the grid either cell_m or size, not both.")
    elif isinstance(cell_m, Real) and 0 < float(cell_m) < np.inf:
        cell = float(cell_m) / unit_m
    else:
        raise InputError(f"cell_m must be a positive number of metres; got {cell_m!r}.")
    n_rows, n_columns = np.maximum(np.ceil(np.array([height, width]) / cell - 1e-3), 1)
    if n_rows * n_columns * n_bands > MAX_CELLS:
        least_m = 1.02 * unit_m * np.sqrt(width * height * n_bands / MAX_CELLS)
        raise LimitError(
            f"A grid of {n_rows:,.0f} by {n_columns:,.0f} cells"
            + (f" for {n_bands} variables" if n_bands > 1 else "")
            + f" is past the limit of {MAX_CELLS:,} cells. Use cells of {least_m:,.3g} m or more."
        )
    return float(cell), (int(n_rows), int(n_columns))


def _given_crs(crs: Any) -> pyproj.CRS:
    try:
        return pyproj.CRS.from_user_input(crs)
    except pyproj.exceptions.CRSError:
        raise InputError(f"'{crs}' is not a known CRS. Give a code like EPSG:2154.") from None


def _default_crs(own: Any, lat: Floats, lon: Floats) -> pyproj.CRS:
    """The districts' own if it is projected; else their UTM zone, or an equal-area projection."""
    if own is not None and own.is_projected and not (own.equals("EPSG:3857") and lon.max() > 180):
        return own
    north, east = (lat.min() + lat.max()) / 2, ((lon.min() + lon.max()) / 2 + 180) % 360 - 180
    if np.ptp(lon) <= 6 and np.abs(lat).max() < 80:
        return pyproj.CRS.from_epsg((32601 if north >= 0 else 32701) + int((east + 180) // 6))
    if np.ptp(lon) <= 150:
        return _named(proj="laea", lat_0=round(north), lon_0=round(east))
    if np.abs(lat).min() > 30 and np.ptp(np.sign(lat)) == 0:
        return pyproj.CRS.from_epsg(6931 if north > 0 else 6932)
    return _named(proj="cea", lat_ts=30, lon_0=180 * int(lon.max() > 180))


def _named(**projection: Any) -> pyproj.CRS:
    described = pyproj.CRS(datum="WGS84", **projection).to_json_dict()
    return pyproj.CRS(
        {**described, "name": f"WGS 84 / {described['conversion']['method']['name']}"}
    )


def _breaks(levels: Any, least: float, most: float) -> Floats:
    """Rising breaks that take in `least` and `most`."""
    if np.size(levels) > MAX_CONTOURS or (
        np.ndim(levels) == 0 and check_k(levels, "levels") > MAX_CONTOURS
    ):
        raise LimitError(f"At most {MAX_CONTOURS} contour bands can be drawn.")
    if least == most:
        return np.array([least, most])
    if np.ndim(levels) == 0:
        from matplotlib.ticker import MaxNLocator

        levels = MaxNLocator(levels, steps=[1, 2, 2.5, 5, 10]).tick_values(least, most)
        levels = [float(f"{level:.12g}") for level in levels]
    breaks = np.unique(np.asarray(levels, dtype=np.float64))
    if len(breaks) == 0 or not np.isfinite(breaks).all():
        raise InputError(f"Contour levels must be numbers; got {listed(breaks)}.")
    return np.unique([min(least, breaks[0]), *breaks, max(most, breaks[-1])])


def _polygons(points: list[Floats], offsets: list[Any]) -> Any:
    """One valid shape from contourpy's rings, of which each polygon's first is its shell."""
    polygons = []
    for vertices, starts in zip(points, offsets, strict=True):
        shell, *holes = (ring for ring in np.split(vertices, starts[1:-1]))
        polygons.append(shapely.Polygon(shell, holes))
    whole = shapely.MultiPolygon(polygons)
    return shapely.make_valid(whole, method="structure", keep_collapsed=False)


def _parts(shape: Any) -> list[Any]:
    return list(polygon_parts(np.array([shape], dtype=object))[0])
