"""`geoknn ratios`: a ratio study of any values against sale prices."""

from pathlib import Path
from typing import Annotated

from cyclopts import Group, Parameter

from geoknn.cli.figures import printer
from geoknn.cli.map_options import Style
from geoknn.cli.options import (
    OUTPUTS,
    Column,
    Columns,
    Flag,
    Level,
    MainOutput,
    OutputFile,
    Reading,
    Running,
    Where,
    keywords,
)

SALES = Group("Sales and values", sort_key=1.3)
STANDARD = Group("The standard", sort_key=1.6)


def ratios(
    files: list[Path],
    /,
    *,
    value: Annotated[Columns, Parameter(group=SALES)],
    price: Annotated[str, Parameter(metavar="COL", group=SALES)],
    date: Annotated[Column, Parameter(group=SALES)] = None,
    as_of: Annotated[str | None, Parameter(metavar="DATE", group=SALES)] = None,
    market_index: Annotated[Path | None, Parameter(metavar="FILE", group=SALES)] = None,
    by: Annotated[Columns, Parameter(group=SALES, show_default=False)] = (),
    areas: Annotated[Path | None, Parameter(metavar="FILE", group=SALES)] = None,
    area_name: Annotated[Column, Parameter(group=SALES)] = None,
    where: Annotated[Where, Parameter(group=SALES)] = (),
    output: MainOutput = None,
    rows: OutputFile = None,
    report: OutputFile = None,
    as_json: Annotated[Flag, Parameter(name="--json", group=OUTPUTS)] = False,
    trim: Annotated[float, Parameter(metavar="IQRS", group=STANDARD)] = 3.0,
    no_trim: Annotated[Flag, Parameter(group=STANDARD)] = False,
    confidence: Annotated[Level, Parameter(group=STANDARD)] = 0.95,
    min_sales: Annotated[int, Parameter(metavar="N", group=STANDARD)] = 20,
    target: Annotated[float, Parameter(metavar="SHARE", group=STANDARD)] = 1.0,
    max_cod: Annotated[float, Parameter(metavar="COD", group=STANDARD)] = 15.0,
    style: Style = Style(),
    reading: Reading = Reading(),
    running: Running = Running(),  # noqa: ARG001
) -> None:
    """Audit values against sale prices, as the IAAO's Standard on Ratio Studies does.

    Parameters
    ----------
    files
        One or more files with a value and a price in each row.
    value
        The column of values; or several, to study side by side.
    price
        The column of prices.
    date
        The column of sale dates. Without --as-of, the study is broken down by it.
    as_of
        The date of the values. Prices are then adjusted for the market's trend to that date.
    market_index
        A table of dates and index numbers that gives this trend. By default it is learned.
    by
        Columns to break the study down by.
    areas
        Polygons to break it down by.
    area_name
        The column that names those polygons.
    output
        A table of the study: a row for all the sales, and one for each group.
    rows
        A table of the sales, each with its ratio and whether it was trimmed.
    report
        A printable HTML page with the verdicts, the ratios by price decile and a map by area.
    as_json
        Print the figures as JSON.
    trim
        Trim nominal prices, and ratios this many interquartile ranges beyond the quartiles.
    no_trim
        Trim nothing.
    confidence
        The level of the confidence intervals.
    min_sales
        A group with fewer sales is too small to judge.
    target
        The share of market value that the values aim at, where the law assesses a fraction.
    max_cod
        The highest acceptable COD.
    """
    from geoknn import jobs

    show = printer([output, rows], as_json=as_json)
    audit = jobs.ratios(
        files,
        value=value,
        price=price,
        by=by,
        date=date,
        as_of=as_of,
        market_index=market_index,
        areas=areas,
        area_name=area_name,
        where=where,
        output=output,
        rows=rows,
        report=report,
        style=style.keywords(),
        trim=not no_trim and trim,
        confidence=confidence,
        min_sales=min_sales,
        target=target,
        max_cod=max_cod,
        **keywords(reading),
    )
    show(audit)
