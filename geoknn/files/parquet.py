"""Parquet and GeoParquet, as one file or as a folder of parts."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from geoknn.columns.cells import matches
from geoknn.crs import parse_crs
from geoknn.errors import InputError
from geoknn.files.shapes import to_wkb
from geoknn.files.source import Source

_KEY = "([^/=]+)=[^/]*/"
_INTEGER = r"^(0|-?[1-9][0-9]{0,14})$"
_UNNAMED_INDEX = re.compile(r"__(index_level_\d+|null_dask_index)__")


def parquet_parts(folder: Path) -> list[Path]:
    """The Parquet files under `folder`, with part 2 before part 10."""

    def natural(path: Path) -> list[Any]:
        return [int(run) if run.isdigit() else run for run in re.split("([0-9]+)", str(path))]

    def is_part(path: Path) -> bool:
        is_hidden = any(step[0] in "._" for step in path.relative_to(folder).parts)
        return path.is_file() and not is_hidden and path.suffix.lower() in (".parquet", ".pq", "")

    return sorted(filter(is_part, folder.rglob("*")), key=natural)


def open_parquet(path: Path, name: str, only: Path | None = None) -> Source:
    """A file, or a folder whose `key=value` subfolders become columns, or `only` one part of it."""
    import pyarrow.parquet as pq

    parts = parquet_parts(path) if path.is_dir() else [path]
    keys = _partition_columns(path, parts)
    numbers = {part: number for number, part in enumerate(parts)}
    with _explaining(name):
        schemas = {part: pq.read_schema(part) for part in ([only] if only else parts)}
        shapes = {part: _shape_columns(schema) for part, schema in schemas.items()}
        plain = [_plain_schema(schemas[part], shapes[part]) for part in schemas]
        merged = pa.unify_schemas(plain, promote_options="permissive")
    geometry = _shared_crs(list(shapes.values()), name)
    keys = {key: values for key, values in keys.items() if key not in merged.names}
    schema = pa.schema([*merged, *((key, values.type) for key, values in keys.items())])
    reading = {"pre_buffer": False, "page_checksum_verification": True}

    def pieces(part: Path, rows: int) -> Iterator[Any]:
        with _explaining(name), pq.ParquetFile(part, **reading) as file:
            for batch in file.iter_batches(rows):
                found = dict(zip(batch.schema.names, batch.columns, strict=True))
                found |= {key: pa.repeat(keys[key][numbers[part]], len(batch)) for key in keys}
                for column, about in shapes[part].items():
                    found[column] = _as_wkb(found[column], about, geometry[column])
                columns = [found.get(column, pa.nulls(len(batch))) for column in schema.names]
                yield pa.table(columns, schema.names).cast(schema)

    def batches(rows: int) -> Iterator[Any]:
        held = schema.empty_table()
        for piece in (piece for part in schemas for piece in pieces(part, rows)):
            if len(held) and len(held) + len(piece) > rows:
                yield held
                held = held[:0]
            held = pa.concat_tables([held, piece]) if len(held) else piece
        yield held

    notes = {"format": "GeoParquet" if geometry else "Parquet"}
    notes |= {"parts": f"{len(parts):,}"} if path.is_dir() else {}
    return Source(batches, "strict", notes, geometry=geometry)


def geo_metadata(geometry: dict[str, Any]) -> dict[str, str]:
    """GeoParquet's description of columns of WKB, given each one's CRS."""
    columns = {
        name: {"encoding": "WKB", "geometry_types": [], "crs": crs and crs.to_json_dict()}
        for name, crs in geometry.items()
    }
    about = {"version": "1.0.0", "primary_column": next(iter(geometry)), "columns": columns}
    return {"geo": json.dumps(about)}


def _shape_columns(schema: Any) -> dict[str, Any]:
    """The `encoding` and `crs` of each of a file's geometry columns, the primary one first."""
    geo = json.loads((schema.metadata or {}).get(b"geo", "{}"))
    columns = sorted(geo.get("columns", {}).items(), key=lambda c: c[0] != geo["primary_column"])
    return {name: {"crs": "OGC:CRS84"} | about for name, about in columns if name in schema.names}


def _shared_crs(parts: list[dict[str, Any]], name: str) -> dict[str, Any]:
    """Each geometry column's CRS: that of all the parts or, if they differ, WGS 84."""
    shared = {}
    for column in dict.fromkeys(column for part in parts for column in part):
        first, *others = (part[column]["crs"] for part in parts if column in part)
        others = [crs for crs in others if crs != first]
        if others and None in (first, *others):
            raise InputError(f"Only some parts of {name} have a CRS. Give the others theirs.")
        is_one = all(parse_crs(crs) == parse_crs(first) for crs in others)
        shared[column] = first if is_one else "EPSG:4326"
    return shared


def _as_wkb(column: Any, about: dict[str, Any], crs: Any) -> Any:
    if about["encoding"] == "WKB" and about["crs"] == crs:
        return column
    import geopandas

    kind = {"ARROW:extension:name": f"geoarrow.{about['encoding'].lower()}"}
    table = pa.table([column], pa.schema([pa.field("shape", column.type, metadata=kind)]))
    shapes = geopandas.GeoDataFrame.from_arrow(table).geometry
    if about["crs"] != crs:
        shapes = shapes.set_crs(about["crs"]).to_crs(crs)
    return pa.array(to_wkb(shapes), pa.binary())


def _plain_schema(schema: Any, shapes: dict[str, Any]) -> Any:
    def plain(kind: Any) -> Any:
        if pa.types.is_dictionary(kind):
            return pa.dictionary(pa.int32(), kind.value_type, kind.ordered)
        return pa.large_string() if pa.types.is_string_view(kind) else kind

    kinds = {f.name: plain(f.type) for f in schema if not _UNNAMED_INDEX.match(f.name)}
    return pa.schema(kinds | dict.fromkeys(shapes, pa.large_binary()))


def _partition_columns(folder: Path, parts: list[Path]) -> dict[str, Any]:
    """Each key's value for each part. Arrow's own choice of types would make 1 of the code 01."""
    paths = [part.relative_to(folder).as_posix() for part in parts]
    names = dict.fromkeys(unquote(key) for path in paths for key in re.findall(_KEY, path))
    if not names:
        return {}
    import pyarrow.dataset as ds

    hive = ds.HivePartitioning(pa.schema(dict.fromkeys(names, pa.string())))
    found = [ds.get_partition_keys(hive.parse(path)) for path in paths]
    texts = {key: pa.array([keys.get(key) for keys in found], pa.string()) for key in names}
    return {
        key: text.cast(pa.int64()) if matches(text.drop_null(), _INTEGER).all() else text
        for key, text in texts.items()
    }


@contextmanager
def _explaining(name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, json.JSONDecodeError) as error:
        raise InputError(
            f"Cannot read {name} as Parquet: {str(error).rstrip('. ')}. Check that it is whole."
        ) from None
