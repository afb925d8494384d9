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

Bounds = tuple[float | None, float | None]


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

    The surface has no jumps, its mean over each polygon is that district's figure, and every value
    has a range.

    Parameters
    ----------
    districts
        The districts: polygons in a GIS file, or points in any table.
    at
        Points or polygons to give values to. By default, the districts themselves.
    output
        Every row of --at with its value. By default, CSV on standard output.
    map
        The choropleth beside the surface, as .html, .png, .svg or .pdf.
    label
        The column that names the districts on the map.
    """
    from geoknn import jobs

    given = keywords(figures, method, grid, geocoding, reading)
    if grid.levels is not None:
        given["levels"] = _contour_levels(grid.levels)
    if method.bounds:
        given["bounds"] = _bounds(method.bounds)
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


def _bounds(words: tuple[str, ...]) -> Bounds | dict[str, Bounds]:
    """From LOW,HIGH, or from NAME=LOW,HIGH for each of some variables."""

    def pair(text: str) -> Bounds:
        ends = (
            ["", ""] if text.casefold() == "none" else text.casefold().replace(" ", "").split(",")
        )
        try:
            low, high = (None if end in ("", "none") else float(end) for end in ends)
        except ValueError:
            raise InputError(
                f"--bounds takes LOW,HIGH such as 0,100 or 0,none, not '{text}'. With several "
                "variables, write NAME=LOW,HIGH."
            ) from None
        return low, high

    if all("=" in word for word in words):
        return {name: pair(text) for name, _, text in (word.rpartition("=") for word in words)}
    return pair(",".join(words))
