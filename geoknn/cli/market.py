"""`geoknn market`: the price index, overall and by area, and the adjustment rates."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Group, Parameter

from geoknn.cli.map_options import Style
from geoknn.cli.options import (
    SALES,
    STDOUT,
    Column,
    Geocoding,
    MainOutput,
    OutputFile,
    Reading,
    Running,
    SalesOptions,
    keywords,
)

INDEX = Group("The index", sort_key=1.5)


def market(
    sales: Annotated[tuple[Path, ...], Parameter(show_default=False)] = (),
    /,
    *,
    model: Annotated[Path | None, Parameter(metavar="MODEL", group=SALES)] = None,
    output: MainOutput = None,
    rates: OutputFile = None,
    report: OutputFile = None,
    by: Annotated[Column, Parameter(group=INDEX)] = None,
    areas: Annotated[Path | None, Parameter(metavar="FILE", group=INDEX)] = None,
    area_name: Annotated[Column, Parameter(group=INDEX)] = None,
    period: Annotated[Literal["auto", "month", "quarter", "year"], Parameter(group=INDEX)] = "auto",
    options: SalesOptions = SalesOptions(),
    geocoding: Geocoding = Geocoding(),
    style: Style = Style(),
    reading: Reading = Reading(),
    running: Running = Running(),
) -> None:
    """Give the price index, overall and by area, and what each attribute adds to a price.

    Parameters
    ----------
    sales
        One or more files of sales.
    model
        A model saved by 'geoknn fit', in place of the sales.
    output
        The table of the index, with intervals and sale counts. With no output at all, it goes to
        standard output.
    rates
        A table of the adjustment rates.
    report
        A printable HTML page of charts.
    by
        A column of the sales. Each of its values gets an index.
    areas
        Polygons. Each gets an index.
    area_name
        The column that names those polygons.
    period
        The step of the index. 'auto' is a month, or a quarter beyond ten years.
    """
    from geoknn import jobs

    jobs.market(
        sales,
        model=model,
        by=by,
        areas=areas,
        area_name=area_name,
        period=period,
        output=output or (None if rates or report else STDOUT),
        rates=rates,
        report=report,
        style=style.keywords(),
        **keywords(options, geocoding, reading),
        n_jobs=running.jobs,
    )
