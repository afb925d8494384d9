"""`geoknn smooth`: district figures to points, other polygons, a raster, contours or a map."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from geoknn.cli.map_options import SmoothingMapStyle
from geoknn.cli.options import (
    MAPS,
    OUTPUTS,
    Column,
    Geocoding,
    MainOutput,
    OutputFile,
    Reading,
    Running,
    Scheduler,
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
    _check(figures, method, grid, has_at=at is not None, has_book=bool(geocoding.addresses))

    from geoknn.cli.districts import load_districts
    from geoknn.cli.streaming import Geocoder
    from geoknn.cli.tables import STDOUT, Inputs, writing
    from geoknn.cli.targets import Targets, contour_levels, write_districts, write_grid
    from geoknn.partitions import connect
    from geoknn.smoothing.surface import RASTER_SUFFIXES

    if at or not (map or grid.raster or grid.contours):
        output = output or STDOUT
    outputs = [output, grid.contours, (grid.raster, RASTER_SUFFIXES), (map, None)]
    sources = [districts, figures.join, method.support, at, geocoding.addresses]
    with writing(outputs, sources), ExitStack() as stack:
        levels = contour_levels(grid.levels)
        if map:
            from geoknn import maps

            maps.check(map, **style.keywords())
        cluster = stack.enter_context(connect(scheduler))
        inputs = Inputs(reading)
        loaded = load_districts(districts, figures, method, label, inputs)
        targets = None
        if at:
            chunks = stack.enter_context(inputs.chunks(at))
            chunks.check_output(output)
            targets = Targets(chunks, loaded.guides, Geocoder(geocoding, inputs))
        inputs.check_location_options()

        smoother = loaded.fit(running.jobs)
        write_grid(smoother, grid, levels)
        if targets and output:
            targets.write(smoother, output, cluster)
        elif output:
            write_districts(smoother, loaded, output)
        if map:
            maps.smoothing(smoother, label=loaded.label, **style.keywords()).save(map)


def _check(figures: Figures, method: Method, grid: Grid, *, has_at: bool, has_book: bool) -> None:
    if not (figures.value or figures.rate or figures.count):
        raise InputError(
            "Say what to smooth: --value COL for an average or a share, --rate NUM/DEN for one "
            "column over another, or --count COL for a total."
        )
    has_grid = grid.raster or grid.contours
    for option, given, needs, present in (
        ("--join", figures.join, "--on LEFT=RIGHT", figures.on),
        ("--on", figures.on, "--join FILE", figures.join),
        ("--support-weight", method.support_weight, "--support FILE", method.support),
        ("--guide", method.guide, "--at FILE, whose values it sharpens", has_at),
        ("--addresses", has_book, "--at FILE, with the addresses to look up", has_at),
        ("--levels", grid.levels, "--contours OUT", grid.contours),
        ("--cell", grid.cell, "--raster OUT or --contours OUT", has_grid),
        ("--raster-crs", grid.raster_crs, "--raster OUT or --contours OUT", has_grid),
    ):
        if given and not present:
            raise InputError(f"{option} needs {needs}.")
