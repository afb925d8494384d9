"""`geoknn backtest`: how well values would have matched sales that the model had not seen."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Group, Parameter

from geoknn.cli.figures import printer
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

TEST = Group("The test", sort_key=1.5)


def backtest(
    sales: list[Path],
    /,
    *,
    output: MainOutput = None,
    report: OutputFile = None,
    as_json: Annotated[Flag, Parameter(name="--json", group=OUTPUTS)] = False,
    split: Annotated[
        Literal["auto", "time", "rolling", "random", "blocks"], Parameter(group=TEST)
    ] = "auto",
    test_share: Annotated[Level, Parameter(group=TEST)] = 0.2,
    block_m: Annotated[PositiveMetres, Parameter(name="--block", group=TEST)] = None,
    folds: Annotated[int, Parameter(metavar="N", group=TEST)] = 4,
    months_ahead: Annotated[int, Parameter(metavar="N", group=TEST)] = 12,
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
        Test on the latest sales, on the months after each of several cut-offs, on a random draw,
        or on whole squares of the map. 'auto' is 'time' with --date, and else 'random'.
    test_share
        The share of the sales to test on.
    block_m
        The side of the squares. By default, about a twelfth of the market's width.
    folds
        The number of cut-offs of a rolling split. Each costs one fit.
    months_ahead
        How far a rolling split tests after each cut-off.
    seed
        Picks another draw of sales or squares.
    level
        The share of prices that the range is to hold.
    by
        Columns to break the figures down by.
    """
    from geoknn import jobs

    show = printer([output], as_json=as_json)
    result = jobs.backtest(
        sales,
        output=output,
        report=report,
        style=style.keywords(),
        split=split,
        test_share=test_share,
        by=by,
        level=level,
        block_m=block_m,
        folds=folds,
        months_ahead=months_ahead,
        seed=seed,
        **keywords(options, geocoding, reading),
        n_jobs=running.jobs,
    )
    show(result)
