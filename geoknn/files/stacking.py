"""Several files as one table."""

from dataclasses import replace
from typing import Any

import pandas as pd
import pyarrow as pa

from geoknn.columns.names import match_column
from geoknn.errors import InputError, listed
from geoknn.files.frames import to_arrow
from geoknn.files.table import Table
from geoknn.locations import coordinate_columns, has_geometry, locate, location_columns


def stacked(tables: list[Table]) -> Table:
    """The rows of all `tables`, in order. Columns are matched as `find_column` matches them."""
    if not tables:
        raise InputError("No file was given to read.")
    if len(tables) == 1:
        return tables[0]
    known: list[Any] = []
    aligned = []
    for table in _located_alike(tables):
        own = list(dict.fromkeys([*table.original.columns, *table.frame.columns]))
        found = {column: match_column(known, column) for column in own}
        if known and not any(found.values()):
            raise InputError(
                f"{table.name} shares no column with {tables[0].name}: it has {listed(own)}."
            )
        names = {old: new for old, new in found.items() if new is not None and new not in own}
        known += [column for column in own if column not in names and column not in known]
        aligned.append(_renamed(table, names))
    frames = [table.frame for table in aligned]
    for column in _clashing(frames):  # A code that is a number in one file and text in another.
        frames = [_as_text(frame, column) for frame in frames]
    return Table(
        " + ".join(table.name for table in tables),
        _concatenated(frames),
        _concatenated([table.original for table in aligned]),
        _concatenated([table.typed for table in aligned]),
        notes=tables[0].notes,
        warnings=[warning for table in tables for warning in table.warnings],
        column_warnings={
            column: " ".join(w for table in aligned for w in table.warnings_about([column]))
            for column in dict.fromkeys(c for table in aligned for c in table.column_warnings)
        },
        ambiguous={c: why for table in aligned for c, why in table.ambiguous.items()},
        sources=[source for table in tables for source in table.sources],
        located_by_options=any(table.located_by_options for table in tables),
    )


def _located_alike(tables: list[Table]) -> list[Table]:
    """If the files give their locations in different ways, each gets `lat` and `lon`."""
    frames: list[Any] = [table.frame for table in tables]
    ways = {(f.crs,) if has_geometry(f) else coordinate_columns(f) for f in frames}
    if len(ways) == 1:
        return tables
    alike = []
    for table in tables:
        places = locate(table.frame, table=table.name)
        rest = pd.DataFrame(table.frame.drop(columns=location_columns(table.frame)))
        original, typed = (
            pd.DataFrame(part.to_wkt()) if has_geometry(part) else part  # type: ignore[operator]
            for part in (table.original, table.typed)
        )
        frame = rest.assign(lat=places.lat, lon=places.lon)
        alike.append(replace(table, frame=frame, original=original, typed=typed))
    return alike


def _renamed(table: Table, names: dict[Any, Any]) -> Table:
    return replace(
        table,
        frame=table.frame.rename(columns=names),
        original=table.original.rename(columns=names),
        typed=table.typed.rename(columns=names),
        column_warnings={names.get(c, c): text for c, text in table.column_warnings.items()},
        ambiguous={names.get(column, column): why for column, why in table.ambiguous.items()},
    )


def _clashing(frames: list[pd.DataFrame]) -> list[Any]:
    """Columns whose filled parts are of different kinds."""
    kinds: dict[Any, set[str]] = {}
    for frame in frames:
        for column, values in frame.items():
            if values.notna().any():
                kind = values.dtype.kind
                kinds.setdefault(column, set()).add("f" if kind in "iuf" else kind)
    return [column for column, found in kinds.items() if len(found) > 1]


def _as_text(frame: pd.DataFrame, column: Any) -> pd.DataFrame:
    if column not in frame or frame[column].dtype.kind == "O":
        return frame
    text = to_arrow(frame[[column]])[0].cast(pa.string()).to_pandas()
    return frame.assign(**{column: text.set_axis(frame.index)})


def _concatenated(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """A column that is empty in one file takes the type that it has in the others."""
    columns = list(dict.fromkeys(column for frame in frames for column in frame.columns))
    filled = [frame.loc[:, frame.notna().any()] for frame in frames]
    return pd.concat(filled, ignore_index=True).reindex(columns=columns)
