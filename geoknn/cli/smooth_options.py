"""The groups of options of `geoknn smooth`. This module imports nothing heavy."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Group, Parameter

from geoknn.cli.options import (
    OUTPUTS,
    Column,
    Columns,
    Level,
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
    "A column of averages, medians or shares. Repeat any of these five for more variables."
    rate: Annotated[Several, Parameter(metavar="NUM/DEN")] = ()
    "One column divided by another, which is also the population unless one is named."
    count: Several = ()
    "A column of totals. It becomes a density per km², and a total again on polygons."
    events: Annotated[Several, Parameter(metavar="NUM/DEN")] = ()
    "Rare cases over the people at risk, or the expected cases. Chance is evened out."
    price: Several = ()
    "A column of prices at points. They are averaged on a log scale, without the wild ones."
    population: Column = None
    "The column of people in each district."
    margin: Annotated[Several, Parameter(metavar="[NAME=]COL")] = ()
    "A survey's 90% margins of error. Each figure is evened out as far as its own warrants."
    per: Annotated[float | None, Parameter(metavar="N")] = None
    "Multiply the rates, such as by 100000 for a rate per 100,000."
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
    "Where people live: addresses, buildings, inhabited land or a population GeoTIFF."
    support_weight: Column = None
    "The column of people or dwellings in --support, or its band."
    guide: Annotated[Columns, Parameter(metavar="COL[=AT_COL]...", show_default=False)] = ()
    "Columns such as income that sharpen the values: of --support, or of the districts and --at."
    preserve_means: Annotated[bool | None, Parameter(negative="--no-preserve-means")] = None
    "Keep each polygon's figure, as by default, or take the textbook average of the k nearest."
    k: Annotated[int | None, Parameter(name=["--k", "-k"], metavar="N")] = None
    "Number of places in the textbook average. By default, the best by leave-one-out."
    kernel: Literal["bisquare", "gaussian", "inverse-distance", "uniform"] = "bisquare"
    "How a neighbour's weight falls with distance, in the textbook average."
    bounds: Annotated[Several, Parameter(metavar="[NAME=]LOW,HIGH", allow_leading_hyphen=True)] = ()
    "Limits of the surface, with none for no limit. By default 0-1, 0-100 or 0 up, if all fit."
    clip: File = None
    "An outline, such as the city's, beyond which there is no value. Points fill all of it."
    fill: Annotated[bool, Parameter(negative="--no-fill", show_default=False)] = True
    "Give districts without a figure a value from those around them, as by default."
    max_distance: PositiveMetres = None
    "Refuse points farther than this from every district. By default, 1 km or more."


@Parameter(name="*", group=OUTPUTS)
@dataclass(frozen=True, kw_only=True)
class Grid:
    level: Annotated[Level | None, Parameter(metavar="SHARE")] = None
    "The share of true values that low and high are to hold, 0.8 by default. Adds them to --raster."
    raster: OutputFile = None
    "The surface as a GeoTIFF, with a band for each variable."
    contours: OutputFile = None
    "Bands of equal value, as polygons."
    levels: Annotated[str | None, Parameter(metavar="N|A,B,C", allow_leading_hyphen=True)] = None
    "About how many contour bands to make, or the breaks between them, as in --classification."
    cell: Annotated[PositiveMetres, Parameter(alias="--cell-m")] = None
    "Width of a cell of the raster and the contours. By default, 1,000 span the longer side."
    raster_crs: Annotated[str | None, Parameter(metavar="CODE")] = None
    "CRS of the raster and the contours. By default the districts' own, or a local one in metres."
