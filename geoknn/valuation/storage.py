"""The model file: a zip of JSON and Parquet, with a format version. Nothing in it is code.

The JSON mirrors the model's dataclasses. Changing one of them, or how a saved parameter is used,
makes a new format: raise `FORMAT`, and migrate the older ones in `_read`.
"""

import io
import json
import types
import zipfile
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np
import pandas as pd

from geoknn import __version__
from geoknn.arrays import Ints
from geoknn.columns.schema import Schema
from geoknn.errors import InputError, LimitError
from geoknn.files.atomic import replacing
from geoknn.neighbors.distance import MixedDistance
from geoknn.valuation.fitted import Fitted
from geoknn.valuation.format_1 import Format1, label
from geoknn.valuation.intake.attributes import Encoding
from geoknn.valuation.intake.kept import KeptSales
from geoknn.valuation.intake.preparation import Intake
from geoknn.valuation.intake.reach import Reach
from geoknn.valuation.model import PER_SALE, Model

FORMAT = 2
MAX_UNPACKED_BYTES = 4 << 30
MAX_JSON_BYTES = 64 << 20
_NUMBERS = ("lat", "lon", "day", "price", "weight", "row", "parcel")


def save(path: Any, options: dict[str, Any], fitted: Fitted) -> None:
    """`options` are the valuer's, as JSON can hold them."""
    intake, model = fitted.intake, fitted.model
    stock = intake.sales
    document = {
        "format": FORMAT,
        "written_by": f"geoknn {__version__}",
        "options": options,
        "columns": list(stock.columns.columns),
        "index_names": list(stock.columns.index.names),
        "names": [stock.price_name, stock.date, stock.id],
        "schema": intake.schema.to_dict(),
        "set_aside": list(intake.set_aside.columns),
        "reach_m": intake.reach.usual_m,
        "metric": intake.metric and intake.metric.to_dict(),
        "encoding": intake.encoding,
        "model": replace(model, **dict.fromkeys(PER_SALE)),
    }
    numbers = {name: getattr(stock, name) for name in _NUMBERS}
    numbers |= {name: getattr(model, name) for name in PER_SALE}
    members = {
        "model.json": json.dumps(document, default=_plain).encode(),
        "sales.parquet": _parquet(pd.DataFrame(numbers)),
        "attributes.parquet": _parquet(
            stock.columns.set_axis(range(stock.columns.shape[1]), axis=1)
        ),
        "rejected.parquet": _parquet(intake.rejected),
        "set_aside.parquet": _parquet(intake.set_aside),
    }
    with replacing(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        for name, content in members.items():
            method = zipfile.ZIP_DEFLATED if name.endswith(".json") else zipfile.ZIP_STORED
            archive.writestr(zipfile.ZipInfo(name), content, method)


def load(path: Any) -> tuple[dict[str, Any], Fitted | Format1]:
    """The valuer's options, and what it had fitted."""
    try:
        file = Path(path).open("rb")  # noqa: SIM115
    except OSError as error:
        raise InputError(
            f"Cannot open the model {path}: {error.strerror}. Check the path."
        ) from None
    try:
        with file, zipfile.ZipFile(file) as archive:
            return _read(archive, path)
    except InputError:
        raise
    except Exception as error:  # Damage can fail in zip, zlib, JSON, Arrow or numpy.
        raise InputError(
            f"{path} is damaged, or is not a geoknn model ({error}). Copy it again, or make a "
            "new one with 'geoknn fit' or Valuer.save."
        ) from None


def _read(archive: zipfile.ZipFile, path: Any) -> tuple[dict[str, Any], Fitted | Format1]:
    _check_size(archive.getinfo("model.json").file_size, MAX_JSON_BYTES, path)
    _check_size(sum(member.file_size for member in archive.infolist()), MAX_UNPACKED_BYTES, path)
    document = json.loads(archive.read("model.json"))
    if document["format"] > FORMAT:
        raise InputError(
            f"{path} has format {document['format']}, from a newer geoknn; this one reads up to "
            f"format {FORMAT}. Upgrade geoknn, or fit the model again."
        )
    numbers, columns, rejected = (
        _table(archive.read(f"{name}.parquet"), path)
        for name in ("sales", "attributes", "rejected")
    )
    columns = columns.set_axis([label(name) for name in document["columns"]], axis=1)
    for table in (columns, rejected):
        table.index.names = document["index_names"]
    metric = document["metric"] and MixedDistance.from_dict(document["metric"])
    options = document["options"] | {"metric": metric}
    if document["format"] == 1:
        # Such a model held the market flat after its last sale, and it goes on doing so.
        return options | {"trend": False}, Format1(document, numbers, columns, rejected)
    fields_of_stock = [
        *(numbers[name].to_numpy(copy=True) for name in _NUMBERS),
        *document["names"],
    ]
    stock = KeptSales(columns, *map(label, fields_of_stock))
    encoding = _typed(Encoding, document["encoding"])
    per_sale = {name: numbers[name].to_numpy(copy=True) for name in PER_SALE}
    model = replace(_typed(Model, document["model"]), **per_sale)
    if not model.fits(len(numbers), len(encoding.attributes)):
        raise ValueError("its parts do not fit together")
    reach = Reach.of(stock.lat, stock.lon, document["reach_m"])
    set_aside = _table(archive.read("set_aside.parquet"), path).set_axis(rejected.index)
    set_aside = set_aside.set_axis([label(name) for name in document["set_aside"]], axis=1)
    schema = Schema.from_dict(document["schema"])
    return options, Fitted(
        Intake(stock, schema, encoding, metric, reach, rejected, set_aside), model
    )


def _check_size(n_bytes: int, most: int, path: Any) -> None:
    if n_bytes > most:
        raise LimitError(
            f"{path} unpacks to {n_bytes >> 20:,} MB, past the limit of {most >> 20:,} MB. "
            "Fit each region on its own."
        )


def _parquet(table: pd.DataFrame) -> bytes:
    if table.index.dtype == object and table.index.nlevels == 1:
        is_mixed = "mixed" in table.index.inferred_type
        table = table.set_axis(table.index.astype(str)) if is_mixed else table
    unnamed = table.rename_axis([None] * table.index.nlevels).rename(columns=str)
    return unnamed.to_parquet(index=True, compression="zstd")


def _table(content: bytes, path: Any) -> pd.DataFrame:
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(io.BytesIO(content))
    groups = (file.metadata.row_group(i) for i in range(file.num_row_groups))
    in_memory = 8 * file.metadata.num_rows * file.metadata.num_columns
    _check_size(max(in_memory, sum(g.total_byte_size for g in groups)), MAX_UNPACKED_BYTES, path)
    return file.read(use_threads=False).to_pandas(use_threads=False)


def _plain(value: Any) -> Any:
    """What `json` cannot write by itself."""
    if is_dataclass(value):
        named = {field.name: getattr(value, field.name) for field in fields(value)}
        return {"kind": type(value).__name__, **named}
    if isinstance(value, np.ndarray) and value.dtype.kind in "if":
        return {"shape": value.shape, "values": value.ravel().tolist()}
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray | pd.Index | pd.Series | set):
        return list(value)
    return str(value)


def _typed(kind: Any, value: Any) -> Any:
    """The inverse of `_plain`, led by type annotations."""
    if isinstance(kind, types.UnionType) and isinstance(value, dict):
        kind = next(option for option in get_args(kind) if option.__name__ == value["kind"])
    if isinstance(kind, type) and is_dataclass(kind):
        hints = get_type_hints(kind)
        return kind(*(_typed(hints[field.name], value[field.name]) for field in fields(kind)))
    if get_origin(kind) is list:
        return [_typed(get_args(kind)[0], item) for item in value]
    if isinstance(value, dict):
        return np.array(value["values"], np.int64 if kind == Ints else float).reshape(
            value["shape"]
        )
    return label(value)
