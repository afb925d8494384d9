"""Giving a table its location: from the columns and CRS that the options name, or from WKT."""

import re
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from geoknn.columns.names import match_column
from geoknn.errors import InputError
from geoknn.files.options import ReadOptions
from geoknn.files.table import Table
from geoknn.locations import coordinate_columns, has_geometry, location_columns, with_location

_WKT = re.compile(r"(multi)?(point|linestring|polygon) ?z? ?\(", re.I)
_GLANCE = 1000


@dataclass(frozen=True)
class Placement:
    """What to do to each chunk: parse the `wkt` column, or call `with_location` with `named`."""

    named: dict[str, Any] | None = None
    wkt: str | None = None
    wkt_crs: Any = None

    def apply(self, table: Table, *, strict: bool) -> Table:
        if self.wkt is not None:
            import geopandas

            cells: Any = table.frame[self.wkt]
            texts = cells.to_numpy(dtype=object, na_value=None)
            shapes = geopandas.array.from_wkt(texts, crs=self.wkt_crs, on_invalid="ignore")
            frame, typed = (
                geopandas.GeoDataFrame(part.assign(**{self.wkt: shapes}), geometry=self.wkt)
                for part in (table.frame, table.typed)
            )
            table = replace(table, frame=frame, typed=typed)
        if self.named is None:
            return table
        table.require(label for key, label in self.named.items() if key != "crs")
        table = replace(
            table,
            frame=with_location(table.frame, strict=strict, **self.named),
            located_by_options=len(self.named) > 1,
        )
        if has_geometry(table.frame):  # The outputs' geometry needs the CRS too.
            original, retyped = (
                with_location(part, **self.named) if has_geometry(part) else part
                for part in (table.original, table.typed)
            )
            return replace(table, original=original, typed=retyped)
        return table


def find_placement(frame: Any, options: ReadOptions) -> Placement:
    """Decide from the first rows. One set of options serves all of a command's files."""
    for pair in ({"lat": options.lat, "lon": options.lon}, {"x": options.x, "y": options.y}):
        given = {key: name for key, name in pair.items() if name is not None}
        if len(given) == 1:
            raise InputError(f"Give both --{' and --'.join(pair)}, or neither.")
        labels = {key: match_column(frame.columns, name) for key, name in given.items()}
        if labels and None not in labels.values():
            return Placement({**labels, "crs": options.crs})
    by_crs = None if options.crs is None else {"crs": options.crs}
    if has_geometry(frame):
        return Placement(by_crs)
    head = frame.head(_GLANCE)
    degrees = coordinate_columns(frame)
    if (wkt := _wkt_column(head, is_located=degrees is not None)) is not None:
        first = re.findall(r"\d+\.?\d*(?:e-\d+)?", head[wkt].dropna().iloc[0])[:2]
        is_degrees = all(float(number) <= 180 for number in first)
        return Placement(None if is_degrees else by_crs, wkt, 4326 if is_degrees else None)
    if degrees is not None:
        size = head[list(degrees)].apply(pd.to_numeric, errors="coerce").abs().max(axis=1)
        return Placement(by_crs if (size > 360).sum() > (size <= 360).sum() else None)
    return Placement(by_crs if len(location_columns(frame)) >= 2 else None)


def placing_columns(names: list[str], options: ReadOptions) -> list[Any]:
    """The columns among `names` that could give the location."""
    named = filter(None, (options.lat, options.lon, options.x, options.y, "wkt", "geometry"))
    usual = location_columns(pd.DataFrame(columns=names))
    return [*usual, *(match_column(names, name) for name in named)]


def check_located(table: Table, options: ReadOptions) -> None:
    """For a file that is read alone: it must have the location columns that were named."""
    if not table.located_by_options:
        for name in filter(None, (options.lat, options.lon, options.x, options.y)):
            table.column(name)


def _wkt_column(head: pd.DataFrame, *, is_located: bool) -> str | None:
    """The first column of WKT. Points add nothing to a table that has latitude and longitude."""
    for name, dtype in head.dtypes.items():
        if dtype.kind == "O" and len(cells := head[name].dropna()):
            found = _WKT.match(str(cells.iloc[0]))
            if found and not (is_located and found[2].lower() == "point"):
                return str(name)
    return None
