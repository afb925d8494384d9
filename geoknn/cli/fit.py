"""`geoknn fit`: learn from sales once, to value homes from the saved model many times."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from geoknn.cli.options import (
    OUTPUTS,
    Geocoding,
    OutputFile,
    Reading,
    Running,
    SalesOptions,
    keywords,
)


def fit(
    sales: list[Path],
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o", metavar="MODEL", group=OUTPUTS)],
    rejected: OutputFile = None,
    options: SalesOptions = SalesOptions(),
    geocoding: Geocoding = Geocoding(),
    reading: Reading = Reading(),
    running: Running = Running(),
) -> None:
    """Learn a valuation model from sales and save it.

    Then value homes with: geoknn value HOMES --model MODEL -o OUT

    Parameters
    ----------
    sales
        One or more files of sales.
    output
        The model file, such as county.geoknn. It holds the sales themselves.
    rejected
        A table of the sales that were set aside, with the reasons.
    """
    from geoknn import jobs

    given = keywords(options, geocoding, reading)
    jobs.fit(sales, output=output, rejected=rejected, n_jobs=running.jobs, **given)
