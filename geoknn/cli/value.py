"""`geoknn value`: a value, a range or a reason for each home."""

import os
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from geoknn.cli.map_options import MapStyle
from geoknn.cli.options import (
    COMPARABLES,
    MAPS,
    OUTPUTS,
    SALES,
    STDOUT,
    Column,
    Columns,
    Flag,
    Geocoding,
    Level,
    MainOutput,
    OutputFile,
    Reading,
    Running,
    SalesOptions,
    Scheduler,
    Where,
    keywords,
)

SalesFiles = Annotated[
    tuple[Path, ...],
    Parameter(metavar="FILE...", group=SALES, consume_multiple=1, show_default=False),
]


def value(
    homes: Path,
    /,
    *,
    sales: SalesFiles = (),
    model: Annotated[Path | None, Parameter(metavar="MODEL", group=SALES)] = None,
    output: MainOutput = None,
    where_homes: Annotated[
        Where, Parameter(group=OUTPUTS, help="Value only these homes. It works as --where does.")
    ] = (),
    exclude: Annotated[
        Columns, Parameter(metavar="SALE...", group=COMPARABLES, show_default=False)
    ] = (),
    level: Annotated[Level, Parameter(group=OUTPUTS)] = 0.8,
    per_area: Annotated[Column, Parameter(group=OUTPUTS)] = None,
    exact: Annotated[Flag, Parameter(group=OUTPUTS)] = False,
    comps: OutputFile = None,
    rejected: OutputFile = None,
    map: OutputFile = None,
    report: OutputFile = None,
    reports: Annotated[OutputFile, Parameter(metavar="FOLDER")] = None,
    label: Annotated[Columns, Parameter(group=MAPS, show_default=False)] = (),
    options: SalesOptions = SalesOptions(),
    geocoding: Geocoding = Geocoding(),
    style: MapStyle = MapStyle(),
    reading: Reading = Reading(),
    running: Running = Running(),
    scheduler: Scheduler = None,
) -> None:
    """Value homes from comparable sales.

    Every row of HOMES comes out in order with a value and a range, or the reason for having none.

    Parameters
    ----------
    homes
        The homes to value: a table, a GIS file, a folder of Parquet files, or - for a pipe.
    sales
        One or more files of sales to learn from.
    model
        A model saved by 'geoknn fit', in place of --sales.
    output
        The table of values. By default, CSV on standard output.
    exclude
        Sales to strike, each by its id, its address, or its number in the 'sale' column of --comps.
    level
        How often the range from low to high should hold the price.
    per_area
        Add the value per unit of this column of HOMES, such as the floor area.
    exact
        Keep every digit. By default values are rounded to whole amounts.
    comps
        A table of each home's comparables, with their adjustments and weights.
    rejected
        A table of the sales that were set aside, with the reasons.
    map
        A map of the values, as .html, .png, .svg or .pdf.
    report
        A printable .html report, when HOMES has one home.
    reports
        A folder for such a report on each home, with an index page.
    label
        Columns that name a home in the map, the report and --comps. By default, its address or id.
    """
    from geoknn import jobs

    jobs.value(
        homes,
        sales=sales,
        model=model,
        output=output or (os.devnull if comps == STDOUT else STDOUT),
        where_homes=where_homes,
        exclude=exclude,
        level=level,
        per_area=per_area,
        exact=exact,
        comps=comps,
        rejected=rejected,
        map=map,
        report=report,
        reports=reports,
        label=label,
        style=style.keywords(),
        scheduler=scheduler,
        **keywords(options, geocoding, reading),
        n_jobs=running.jobs,
    )
