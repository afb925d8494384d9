"""What `geoknn smooth` writes: values at points or polygons, a raster and contours."""

from collections.abc import Hashable
from pathlib import Path

import pandas as pd

from geoknn.cli import console
from geoknn.cli.districts import LoadedDistricts
from geoknn.cli.smooth_options import Grid
from geoknn.cli.streaming import Geocoder, Tally, stream
from geoknn.cli.tables import Chunks, naming
from geoknn.columns.numbers import parse_numbers
from geoknn.errors import InputError
from geoknn.files.table import Table
from geoknn.files.writing import chunk_writer, write
from geoknn.locations import location_columns
from geoknn.partitions import Call, Cluster
from geoknn.smoothing.plane import is_mostly_polygons
from geoknn.smoothing.smoother import Smoother


class Targets:
    """`--at`, checked before the long work. `guides` gives each guide's name in it."""

    def __init__(self, chunks: Chunks, guides: dict[Hashable, str], geocoder: Geocoder) -> None:
        self._chunks, self._geocoder = chunks, geocoder
        geocoder.check(chunks.first)
        self._guides = {guide: chunks.first.column(name) for guide, name in guides.items()}

    def write(self, smoother: Smoother, output: Path, cluster: Cluster | None) -> None:
        chunks = self._chunks
        with naming(chunks.first.name):
            if is_mostly_polygons(chunks.first.frame):
                tables = list(chunks)
                _write_polygons(smoother, tables, pd.concat(map(self._frame, tables)), output)
                return
            tally = stream(
                chunks,
                Call(smoother, "estimate"),
                output,
                label="Smoothing",
                geocoder=self._geocoder,
                cluster=cluster,
                prepare=self._frame,
            )
        tally.say("Estimated", "point")

    def _frame(self, table: Table) -> pd.DataFrame:
        frame = table.frame[location_columns(table.frame)].copy()
        for guide, column in self._guides.items():
            frame[guide] = parse_numbers(table.frame[column])
        return frame


def write_districts(smoother: Smoother, loaded: LoadedDistricts, output: Path) -> None:
    """The districts' own rows, with their values on the surface."""
    if smoother.has_polygons_:
        _write_polygons(smoother, [loaded.table], loaded.X, output)
    else:
        write(loaded.table.with_results(smoother.estimate(loaded.X)), output)


def contour_levels(text: str | None) -> int | list[float]:
    if text is None:
        return 8
    try:
        return int(text) if text.isdigit() else [float(word) for word in text.split(",") if word]
    except ValueError:
        raise InputError(
            f"--levels takes a number of bands, or breaks such as 0.1,0.2,0.5, not '{text}'."
        ) from None


def write_grid(smoother: Smoother, grid: Grid, levels: int | list[float]) -> None:
    if not (grid.raster or grid.contours):
        return
    surface = smoother.surface(cell_m=grid.cell, crs=grid.raster_crs)
    n_rows, n_columns = surface.district.shape
    unit = surface.crs.axis_info[0].unit_name
    console.say(
        f"The grid has {n_rows:,} by {n_columns:,} cells, on a {surface.cell:.4g}-{unit} spacing, "
        f"in {surface.crs.name}."
    )
    if grid.raster:
        surface.to_file(grid.raster)
    if grid.contours:
        write(surface.contours(levels), grid.contours)


def _write_polygons(
    smoother: Smoother, tables: list[Table], frame: pd.DataFrame, output: Path
) -> None:
    results = smoother.aggregate(frame)
    with chunk_writer(output) as append:
        start = 0
        for table in tables:
            append(table.with_results(results.iloc[start : start + len(table.frame)]))
            start += len(table.frame)
    tally = Tally()
    tally.add(results)
    tally.say("Aggregated to", "polygon")
    for name, count in results.attrs["outside"].items():
        if count:
            amount = f"{count:,.2f}".rstrip("0").rstrip(".")
            console.say(f"Of '{name}', {amount} lies outside the targets.")
