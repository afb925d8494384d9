"""Parquet and GeoParquet, as one file or as a folder of parts."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from geoknn.errors import InputError
from geoknn.files.source import Source

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_UNNAMED_INDEX = re.compile(r"__(index_level_\d+|null_dask_index)__")


def parquet_parts(folder: Path) -> list[Path]:
    """The Parquet files under `folder`, with part 2 before part 10."""

    def natural(path: Path) -> list[Any]:
        return [int(run) if run.isdigit() else run for run in re.split("([0-9]+)", str(path))]

    def is_part(path: Path) -> bool:
        is_hidden = any(step[0] in "._" for step in path.relative_to(folder).parts)
        return path.is_file() and not is_hidden and path.suffix.lower() in (".parquet", ".pq", "")

    return sorted(filter(is_part, folder.rglob("*")), key=natural)


def open_parquet(path: Path, name: str) -> Source:
    """A file, or a folder whose `key=value` subfolders become columns."""
    parts = parquet_parts(path) if path.is_dir() else [path]
    keys = _partition_columns(path, parts)
    with _explaining(name):
        schemas = [pq.read_schema(part) for part in parts]
        merged = pa.unify_schemas(map(_plain_schema, schemas), promote_options="permissive")
        geo = json.loads((schemas[0].metadata or {}).get(b"geo", "{}"))
    keys = {key: values for key, values in keys.items() if key not in merged.names}
    schema = pa.schema([*merged, *((key, values.type) for key, values in keys.items())])

    def pieces(rows: int) -> Iterator[Any]:
        for number, part in enumerate(parts):
            with _explaining(name), pq.ParquetFile(part, pre_buffer=False) as file:
                for batch in file.iter_batches(rows):
                    found = dict(zip(batch.schema.names, batch.columns, strict=True))
                    found |= {key: pa.repeat(keys[key][number], len(batch)) for key in keys}
                    columns = [found.get(column, pa.nulls(len(batch))) for column in schema.names]
                    yield pa.table(columns, schema.names).cast(schema)

    def batches(rows: int) -> Iterator[Any]:
        held = schema.empty_table()
        for piece in pieces(rows):
            if len(held) and len(held) + len(piece) > rows:
                yield held
                held = held[:0]
            held = pa.concat_tables([held, piece]) if len(held) else piece
        yield held

    shapes = sorted(geo.get("columns", {}).items(), key=lambda c: c[0] != geo["primary_column"])
    if any(about.get("encoding") != "WKB" for _, about in shapes):
        raise InputError(
            f"The geometry of {name} is not WKB. Save it with geometry_encoding='WKB'."
        )
    notes = {"format": "GeoParquet" if shapes else "Parquet"}
    return Source(
        batches,
        "strict",
        notes | ({"parts": f"{len(parts):,}"} if path.is_dir() else {}),
        geometry={column: about.get("crs", "OGC:CRS84") for column, about in shapes},
    )


def geo_metadata(geometry: dict[str, Any]) -> dict[str, str]:
    """GeoParquet's description of columns of WKB, given each one's CRS."""
    columns = {
        name: {"encoding": "WKB", "geometry_types": [], "crs": crs and crs.to_json_dict()}
        for name, crs in geometry.items()
    }
    about = {"version": "1.0.0", "primary_column": next(iter(geometry)), "columns": columns}
    return {"geo": json.dumps(about)}


def _plain_schema(schema: Any) -> Any:
    def plain(kind: Any) -> Any:
        if pa.types.is_dictionary(kind):
            return pa.dictionary(pa.int32(), kind.value_type, kind.ordered)
        return pa.large_string() if pa.types.is_string_view(kind) else kind

    return pa.schema((f.name, plain(f.type)) for f in schema if not _UNNAMED_INDEX.match(f.name))


def _partition_columns(folder: Path, parts: list[Path]) -> dict[str, Any]:
    """Each key's value for each part: integers if all are, unless one has a leading zero."""
    steps = [part.relative_to(folder).parts[:-1] for part in parts]
    pairs = [dict(unquote(step).split("=", 1) for step in path if "=" in step) for path in steps]
    columns = {}
    for key in dict.fromkeys(key for found in pairs for key in found):
        texts = [None if (v := found.get(key)) == _HIVE_NULL else v for found in pairs]
        is_whole = all(re.fullmatch(r"0|-?[1-9][0-9]{0,14}", text or "0") for text in texts)
        columns[key] = pa.array(texts, pa.string()).cast(pa.int64() if is_whole else pa.string())
    return columns


@contextmanager
def _explaining(name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, json.JSONDecodeError) as error:
        raise InputError(
            f"Cannot read {name} as Parquet: {str(error).rstrip('. ')}. Check that it is whole."
        ) from None
