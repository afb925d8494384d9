"""GeoJSON, GeoPackage, Shapefile and FlatGeobuf, in and out."""

import re
import shutil
import warnings
import zipfile
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from geoknn.columns.cells import is_text
from geoknn.columns.names import free_name
from geoknn.errors import InputError, LimitError
from geoknn.files.formats import GIS_DRIVERS
from geoknn.files.options import ReadOptions
from geoknn.files.sheets import choose_layer
from geoknn.files.source import Source

_FEATURE_KEYS = (b"geometry", b"properties", b"type")
_SHAPEFILE_NAME_BYTES = 10
_SHAPEFILE_TEXT_BYTES = 254

# GDAL's own Arrow reader for FlatGeobuf gives a corrupt array if a row has no geometry.
pyogrio.set_gdal_config_options({"OGR_FLATGEOBUF_STREAM_BASE_IMPL": True})


def open_gis(path: Path, name: str, options: ReadOptions) -> Source:
    """The layer that `options.layer` names, or else the only one with a geometry."""
    try:
        listing = pyogrio.list_layers(path)
        names = [layer for layer, shape in listing if shape or options.layer] or listing[:, 0]
        layer = choose_layer(list(names), name, options, "layer")
        encoding = options.encoding if path.suffix.lower() in (".shp", ".dbf") else None
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)  # GDAL's remarks on what it mended.
            about, table = pyogrio.read_arrow(path, layer=layer, encoding=encoding)
        table.validate(full=True)
    except (UnicodeError, pa.ArrowInvalid):
        raise InputError(
            f"The text of {name} is not in the encoding that it declares. Save it as UTF-8 or, "
            "for a shapefile, name the encoding with --encoding."
        ) from None
    except (DataSourceError, DataLayerError, OSError) as error:
        cause = str(error).split("; It might help")[0].replace(str(path), path.name).rstrip(". ")
        raise InputError(f"Cannot read {name}: {cause}. Check that it is whole.") from None
    if GIS_DRIVERS.get(path.suffix.lower()) == "GeoJSON":
        _check_features(path, name, len(table))
    columns = dict(zip(table.column_names, map(_storage, table.columns), strict=True))
    geometry, remarks = {}, []
    shapes = columns.pop(about["geometry_name"] or "wkb_geometry", None)
    if shapes is not None and len(shapes) == shapes.null_count > 0:
        remarks.append(f"No feature of {name} has a valid geometry.")
    elif shapes is not None:
        label = "geometry" if "geometry" not in columns else free_name("geometry", columns)
        columns[label], geometry[label] = shapes, about["crs"]
    driver = GIS_DRIVERS.get(path.suffix.lower(), "GIS")
    notes = {"format": driver, "layer": layer}
    return Source(
        lambda _rows: iter([pa.table(columns)]), "loose", notes, remarks, geometry=geometry
    )


def write_gis(table: Any, wkb: Any, crs: Any, path: Path, earlier: Path) -> None:
    """Write an Arrow table and its geometry. A GeoPackage keeps `earlier`'s other layers."""
    suffix = path.suffix.lower()
    driver = GIS_DRIVERS[suffix]
    shapes = shapely.from_wkb(wkb.to_numpy(zero_copy_only=False))
    names: list[str] = []
    for name in table.column_names:
        names.append(free_name(name, names))
    table = table.rename_columns(names)
    settings = {}
    if driver == "GeoJSON" and crs is not None:
        import geopandas

        shapes, crs = geopandas.GeoSeries(shapes, crs=crs).to_crs(4326).to_numpy(), None
    elif driver == "FlatGeobuf":
        settings = {"SPATIAL_INDEX": "NO"}  # The index would reorder the rows.
    elif driver == "GPKG":
        settings = {"FID": free_name("fid", names), "GEOMETRY_NAME": free_name("geom", names)}
        if _has_other_layers(earlier, path.stem):
            shutil.copyfile(earlier, path)
    elif driver == "ESRI Shapefile":
        table = _for_shapefile(table)
    label = free_name("wkb_geometry", names)
    target = path.with_suffix(".shp") if suffix == ".zip" else path
    try:
        with warnings.catch_warnings(record=True) as remarks:
            warnings.simplefilter("always")
            pyogrio.write_arrow(
                table.append_column(label, pa.array(shapely.to_wkb(shapes), pa.binary())),
                target,
                driver=driver,
                geometry_name=label,
                geometry_type=_geometry_type(shapes),
                crs=crs and crs.to_wkt(),
                layer_options=settings,
            )
            # GDAL can meet a full disk without raising an error.
            n_written = len(pyogrio.read_arrow(target, layer=path.stem)[1])
        if n_written != len(table) or any("not successfully" in str(r.message) for r in remarks):
            raise OSError("not every value could be written")
    except (DataSourceError, DataLayerError) as error:
        raise OSError(str(error).rstrip(". ")) from error
    if suffix == ".zip":
        parts = sorted(path.parent.iterdir())
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for part in parts:
                archive.write(part, part.name)
                part.unlink()


def _check_features(path: Path, name: str, n_read: int) -> None:
    """GDAL passes over a malformed feature without a word."""
    contents = path.read_bytes()
    n_written = min(len(re.findall(rb'"%s"\s*:' % key, contents)) for key in _FEATURE_KEYS)
    if n_written > n_read:
        raise InputError(
            f"Only {n_read:,} of the {n_written:,} features of {name} are valid GeoJSON. "
            'Check that each has "type": "Feature", spelt just so.'
        )


def _storage(column: Any) -> Any:
    column = column.combine_chunks()
    return column.storage if isinstance(column, pa.ExtensionArray) else column


def _geometry_type(shapes: Any) -> str:
    kinds = {shapely.GeometryType(kind).name for kind in set(shapely.get_type_id(shapes))}
    names = ("Point", "LineString", "Polygon", "MultiPoint", "MultiLineString", "MultiPolygon")
    found = [name for name in names if {name.upper()} == kinds - {"MISSING"}]
    return found[0] + " Z" * bool(shapely.has_z(shapes).any()) if found else "Unknown"


def _has_other_layers(path: Path, layer: str) -> bool:
    try:
        with path.open("rb") as file:
            is_database = file.read(6) == b"SQLite"
        return is_database and set(pyogrio.list_layers(path)[:, 0]) != {layer}
    except (OSError, DataSourceError):
        return False


def _for_shapefile(table: Any) -> Any:
    """Short unique names, and times as text. Text that would be cut is refused."""

    def cut(name: str, size: int) -> str:
        return name.encode()[:size].decode(errors="ignore")

    whole = table.column_names
    taken = {name.lower() for name in whole if name == cut(name, _SHAPEFILE_NAME_BYTES)}
    columns, renamed = {}, []
    for name, column in zip(whole, table.columns, strict=True):
        short, copy = cut(name, _SHAPEFILE_NAME_BYTES), 0
        while short != name and short.lower() in taken:
            copy += 1
            short = f"{cut(name, _SHAPEFILE_NAME_BYTES - 1 - len(str(copy)))}_{copy}"
        taken.add(short.lower())
        renamed += [f"{name} is {short}"] * (short != name)
        if (
            is_text(column)
            and (pc.max(pc.binary_length(column)).as_py() or 0) > _SHAPEFILE_TEXT_BYTES
        ):
            raise LimitError(
                f"Column '{name}' has text longer than the {_SHAPEFILE_TEXT_BYTES} bytes that a "
                "shapefile holds. Write a GeoPackage (.gpkg)."
            )
        columns[short] = column.cast(pa.string()) if pa.types.is_timestamp(column.type) else column
    if renamed:
        message = f"A shapefile's column names are short: {', '.join(renamed)}."
        warnings.warn(message, stacklevel=2)
    return pa.table(columns)
