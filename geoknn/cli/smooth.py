"""`geoknn smooth`: district figures to points, other polygons, a raster, contours or a map."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from geoknn.cli.map_options import SmoothingMapStyle
from geoknn.cli.options import (
    MAPS,
    OUTPUTS,
    STDOUT,
    Column,
    Geocoding,
    MainOutput,
    OutputFile,
    Reading,
    Running,
    Scheduler,
    keywords,
)
from geoknn.cli.smooth_options import Figures, File, Grid, Method
from geoknn.errors import InputError


def smooth(
    districts: Path,
    /,
    *,
    figures: Figures = Figures(),
    at: Annotated[File, Parameter(group=OUTPUTS)] = None,
    output: MainOutput = None,
    map: OutputFile = None,
    grid: Grid = Grid(),
    label: Annotated[Column, Parameter(group=MAPS)] = None,
    method: Method = Method(),
    geocoding: Geocoding = Geocoding(),
    style: SmoothingMapStyle = SmoothingMapStyle(),
    reading: Reading = Reading(),
    running: Running = Running(),
    scheduler: Scheduler = None,
) -> None:
    """Smooth district figures to addresses, other polygons, a raster or a map.

    The surface has no jumps, and its mean over each polygon is that district's figure.

    Parameters
    ----------
    districts
        The districts: polygons in a GIS file, or points in any table.
    at
        Points or polygons to give values to. By default, the districts themselves.
    output
        Every row of --at with its value. By default, CSV on standard output.
    map
        The choropleth beside the surface, as .html or .png.
    label
        The column that names the districts on the map.
    """
    from geoknn import jobs

    given = keywords(figures, method, grid, geocoding, reading)
    if grid.levels is not None:
        given["levels"] = _contour_levels(grid.levels)
    if at or not (map or grid.raster or grid.contours):
        output = output or STDOUT
    jobs.smooth(
        districts,
        at=at,
        output=output,
        map=map,
        label=label,
        style=style.keywords(),
        scheduler=scheduler,
        n_jobs=running.jobs,
        **given,
    )


def _contour_levels(text: str) -> int | list[float]:
    try:
        return int(text) if text.isdigit() else [float(word) for word in text.split(",") if word]
    except ValueError:
        raise InputError(
            f"--levels takes a number of bands, or breaks such as 0.1,0.2,0.5, not '{text}'."
        ) from None
