"""The groups of options of `geoknn smooth`. This module imports nothing heavy."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Group, Parameter

from geoknn.cli.options import (
    OUTPUTS,
    Column,
    Columns,
    Missing,
    OutputFile,
    PositiveMetres,
    Where,
)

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
    "A table that holds the columns."
    on: Annotated[str | None, Parameter(metavar="LEFT=RIGHT")] = None
    "The key in the districts and the key in the --join table."
    sum: Annotated[Columns, Parameter(show_default=False)] = ()
    "Columns of the --join table to add up over the rows of each key, such as its months."
    where: Where = ()
    missing: Missing = ()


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
    max_distance: PositiveMetres = None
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
    cell: Annotated[PositiveMetres, Parameter(alias="--cell-m")] = None
    "Width of a cell of the raster and the contours. By default, 1,000 span the longer side."
    raster_crs: Annotated[str | None, Parameter(metavar="CODE")] = None
    "CRS of the raster and the contours. By default the districts' own, or a local one in metres."
