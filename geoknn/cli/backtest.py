"""`geoknn backtest`: how well values would have matched sales that the model had not seen."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Group, Parameter

from geoknn.cli import console
from geoknn.cli.map_options import Style
from geoknn.cli.options import (
    OUTPUTS,
    Columns,
    Flag,
    Geocoding,
    Level,
    MainOutput,
    OutputFile,
    PositiveMetres,
    Reading,
    Running,
    SalesOptions,
    keywords,
)
from geoknn.errors import InputError

if TYPE_CHECKING:
    from geoknn.files.table import Table
    from geoknn.valuation.backtest import Backtest

TEST = Group("The test", sort_key=1.5)


def backtest(
    sales: list[Path],
    /,
    *,
    output: MainOutput = None,
    report: OutputFile = None,
    as_json: Annotated[Flag, Parameter(name="--json", group=OUTPUTS)] = False,
    split: Annotated[Literal["auto", "time", "random", "blocks"], Parameter(group=TEST)] = "auto",
    test_share: Annotated[Level, Parameter(group=TEST)] = 0.2,
    block_m: Annotated[PositiveMetres, Parameter(name="--block", group=TEST)] = None,
    seed: Annotated[int, Parameter(metavar="N", group=TEST)] = 0,
    level: Annotated[Level, Parameter(group=TEST)] = 0.8,
    by: Annotated[Columns, Parameter(group=TEST, show_default=False)] = (),
    options: SalesOptions = SalesOptions(),
    geocoding: Geocoding = Geocoding(),
    style: Style = Style(),
    reading: Reading = Reading(),
    running: Running = Running(),
) -> None:
    """Fit on part of the sales, value the rest, and compare the values with their prices.

    Parameters
    ----------
    sales
        One or more files of sales.
    output
        A table of the test sales, each with its value and error.
    report
        A printable HTML page with the figures, charts and a map of the errors.
    as_json
        Print the figures as JSON.
    split
        Test on the latest sales, on a random draw, or on whole squares of the map. 'auto' is
        'time' with --date, and else 'random'.
    test_share
        The share of the sales to test on.
    block_m
        The side of the squares. By default, about a twelfth of the market's width.
    seed
        Picks another draw of sales or squares.
    level
        The share of prices that the range is to hold.
    by
        Columns to break the figures down by.
    """
    from geoknn.files.formats import is_stream
    from geoknn.files.writing import write
    from geoknn.jobs.job import Job, files_among, naming
    from geoknn.jobs.sales import read_sales
    from geoknn.valuation import backtest as backtesting

    is_piped = output is not None and is_stream(output)
    if is_piped and as_json:
        raise InputError("--json and '-o -' would share stdout. Give -o the name of a file.")
    if report:
        from geoknn import maps

        maps.check(report, report=True, **style.keywords())
    given = keywords(options, geocoding, reading) | {"n_jobs": running.jobs}
    job = Job(given)
    with job.writing([output, (report, (".html", ".htm"))], [*sales, *files_among(given)]):
        loaded = read_sales(job, sales, given)
        columns = [loaded.table.column(name) for name in by]
        with naming(loaded.table.name):
            result = backtesting.backtest(
                loaded.base,
                loaded.X,
                loaded.y,
                split=split,
                test_share=test_share,
                by=[column for column in columns if column != loaded.y.name],
                level=level,
                block_m=block_m,
                seed=seed,
            )
        if output:
            write(_test_sales(loaded.table, result), output)
        if report:
            maps.backtest_report(result, **style.keywords()).save(report)
    if is_piped:
        console.say(repr(result))
    elif as_json:
        console.result(json.dumps(result.to_dict(), indent=2))
    else:
        console.result(repr(result))


def _test_sales(sales: "Table", result: "Backtest") -> "Table":
    """The user's own columns of each test sale, then what the backtest made of it."""
    rows = result.predictions
    results = rows.drop(columns=["lat", "lon", "date", "price", "id"], errors="ignore")
    tested = sales.take(sales.frame.index.get_indexer(rows.index))
    return tested.with_results(results.astype({"price_band": str}))
