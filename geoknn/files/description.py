"""How a file was understood, gathered chunk by chunk."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from geoknn.errors import LocationError
from geoknn.files.options import ReadOptions
from geoknn.files.placing import check_located
from geoknn.files.table import Table
from geoknn.locations import coordinate_columns, has_geometry, locate

_EXAMPLES = 3
_TYPE_OF_KIND = {"i": "integer", "u": "integer", "f": "number", "b": "true/false", "M": "date"}


@dataclass
class ColumnDescription:
    """Numbers and dates have a `least` and a `greatest`; other types have `examples`."""

    name: str
    type: str
    missing: int = 0
    least: Any = None
    greatest: Any = None
    examples: list[str] = field(default_factory=list)

    def add(self, values: pd.Series) -> None:
        self.missing += int(values.isna().sum())
        known: Any = values.dropna()
        if not len(known):
            return
        if self.type in ("integer", "number", "date"):
            ends = [known.min(), known.max()]
            ends = [str(end.date()) if self.type == "date" else end.item() for end in ends]
            ends += [] if self.least is None else [self.least, self.greatest]
            self.least, self.greatest = min(ends), max(ends)
        elif len(self.examples) < _EXAMPLES:
            cells = (known.geom_type if self.type == "geometry" else known).head(1000)
            self.examples = list(dict.fromkeys([*self.examples, *map(str, cells)]))[:_EXAMPLES]


@dataclass
class Description:
    """`bounds` are west, south, east and north, in degrees."""

    file: str
    notes: dict[str, str]
    columns: list[ColumnDescription]
    problems: list[str]
    rows: int = 0
    location: str | None = None
    crs: str | None = None
    bounds: list[float] | None = None


def describe(chunks: Iterable[Table], options: ReadOptions) -> Description:
    """Go through a file's chunks, of which there is at least one."""
    troubles: Counter[str] = Counter()
    for number, table in enumerate(chunks):
        if number == 0:
            check_located(table, options)
            found = _opening(table, options)
        found.rows += len(table)
        for column, (_, values) in zip(found.columns, table.frame.items(), strict=True):
            column.add(values)
        if found.location is not None:
            troubles += _add_places(found, table, strict=number == 0)
    found.problems += [f"{n:,} of the rows: {trouble}." for trouble, n in troubles.items()]
    if not found.rows:
        found.problems.append("The table has no rows.")
    return found


def _opening(table: Table, options: ReadOptions) -> Description:
    frame: Any = table.frame
    columns = [
        ColumnDescription(str(name), "ambiguous" if name in table.ambiguous else _type(dtype))
        for name, dtype in frame.dtypes.items()
    ]
    problems = [*table.ambiguous.values(), *table.warnings, *table.column_warnings.values()]
    found = Description(table.name, table.notes, columns, problems)
    pair = coordinate_columns(frame)
    if has_geometry(frame):
        found.location = "geometry"
        code = frame.crs and frame.crs.to_authority()
        found.crs = f"{':'.join(code)} ({frame.crs.name})" if code else frame.crs and frame.crs.name
    elif pair is None:
        try:
            locate(frame, table=table.name)
        except LocationError as error:
            found.problems.append(str(error))
    elif table.located_by_options and options.x is not None:
        found.location, found.crs = f"x '{options.x}', y '{options.y}'", str(options.crs)
    else:
        lat, lon = (options.lat, options.lon) if table.located_by_options else pair
        found.location, found.crs = f"latitude '{lat}', longitude '{lon}'", "EPSG:4326 (WGS 84)"
    return found


def _type(dtype: Any) -> str:
    return "geometry" if dtype.name == "geometry" else _TYPE_OF_KIND.get(dtype.kind, "text")


def _add_places(found: Description, table: Table, *, strict: bool) -> Counter[str]:
    """Widen the bounds, and count what is wrong with the rows' locations."""
    frame: Any = table.frame
    try:
        places = locate(frame, table=table.name, strict=strict)
    except LocationError as error:
        found.problems.append(str(error))
        found.location = found.crs = None
        return Counter()
    ok = places.refusals.ok
    troubles = Counter(places.refusals.to_frame(frame.index)["reason"][~ok])
    troubles["latitude and longitude are both 0"] = int(
        ((places.lat == 0) & (places.lon == 0)).sum()
    )
    if has_geometry(frame):
        troubles["the shape is invalid"] = int((~frame.is_valid & frame.geometry.notna()).sum())
    if ok.any():
        corners = np.reshape(found.bounds or [], (-1, 2))
        points = np.vstack([corners, np.column_stack([places.lon, places.lat])[ok]])
        found.bounds = [*points.min(axis=0).tolist(), *points.max(axis=0).tolist()]
    return troubles
