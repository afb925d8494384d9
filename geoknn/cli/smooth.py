"""`geoknn smooth`: district figures to points, other polygons, a raster, contours or a map."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Group, Parameter

from geoknn.cli.options import (
    MAPS,
    OUTPUTS,
    Column,
    Columns,
    Geocoding,
    Look,
    MainOutput,
    OutputFile,
    Positive,
    Reading,
    Running,
    Scheduler,
    Where,
)
from geoknn.errors import InputError

FIGURES = Group("What to smooth", sort_key=0)
METHOD = Group("Method", sort_key=2)

Several = Annotated[tuple[str, ...], Parameter(metavar="COL", show_default=False)]
File = Annotated[Path | None, Parameter(metavar="FILE")]


@Parameter(name="*", group=FIGURES)
@dataclass(frozen=True, kw_only=True)
class Figures:
    value: Several = ()
    "A column of averages, medians or shares. Repeat any of these three for more variables."
    rate: Annotated[Several, Parameter(metavar="NUM/DEN")] = ()
    "One column divided by another, which is also the population unless one is named."
    count: Several = ()
    "A column of totals. It becomes a density per km², and a total again on polygons."
    population: Column = None
    "The column of people in each district."
    join: File = None
    "A table that holds the columns, with one row for each district."
    on: Annotated[str | None, Parameter(metavar="LEFT=RIGHT")] = None
    "The key in the districts and the key in the --join table."
    where: Where = ()


@Parameter(name="*", group=METHOD)
@dataclass(frozen=True, kw_only=True)
class Method:
    support: File = None
    "Addresses or buildings on which people live, in place of an even spread."
    support_weight: Column = None
    "The column of people or dwellings in --support."
    guide: Annotated[Columns, Parameter(metavar="COL[=AT_COL]...", show_default=False)] = ()
    "Numeric columns of both the districts and --at, such as income, that sharpen the values."
    preserve_means: Annotated[bool | None, Parameter(negative="--no-preserve-means")] = None
    "Keep each polygon's figure, as by default, or even out noisy ones by the textbook average."
    k: Annotated[int | None, Parameter(name=["--k", "-k"], metavar="N")] = None
    "Number of districts in the textbook average. By default, the best by leave-one-out."
    kernel: Literal["bisquare", "gaussian", "inverse-distance", "uniform"] = "bisquare"
    "How a neighbour's weight falls with distance."
    max_distance: Annotated[Positive, Parameter(metavar="METRES")] = None
    "Refuse points farther than this from every district. By default, 1 km or more."


@Parameter(name="*", group=OUTPUTS)
@dataclass(frozen=True, kw_only=True)
class Grid:
    raster: OutputFile = None
    "The surface as a GeoTIFF, with a band for each variable."
    contours: OutputFile = None
    "Bands of equal value, as polygons."
    levels: Annotated[str | None, Parameter(metavar="N|A,B,C", allow_leading_hyphen=True)] = None
    "About how many contour bands to make, or the breaks between them."
    cell: Annotated[Positive, Parameter(alias="--cell-m", metavar="METRES")] = None
    "Width of a cell of the raster and the contours. By default, 1,000 span the longer side."
    raster_crs: Annotated[str | None, Parameter(metavar="CODE")] = None
    "CRS of the raster and the contours. By default the districts' own, or a local one in metres."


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
    look: Look = Look(),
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

            maps.check(map, **look.keywords())
        cluster = stack.enter_context(connect(scheduler))
        inputs = Inputs(reading)
        loaded = load_districts(districts, figures, method, label, inputs)
        targets = None
        if at:
            chunks = stack.enter_context(inputs.chunks(at))
            targets = Targets(chunks, method.guide, loaded.guides, Geocoder(geocoding, inputs))
        inputs.check_location_options()

        smoother = loaded.fit(running.jobs)
        write_grid(smoother, grid, levels)
        if targets and output:
            targets.write(smoother, output, cluster)
        elif output:
            write_districts(smoother, loaded, output)
        if map:
            maps.smoothing(smoother, label=loaded.label, **look.keywords()).save(map)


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
