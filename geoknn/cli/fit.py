"""`geoknn fit`: learn from sales once, to value homes from the saved model many times."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from geoknn.cli import console
from geoknn.cli.options import OUTPUTS, Geocoding, OutputFile, Reading, Running, SalesOptions
from geoknn.errors import InputError
from geoknn.files.formats import PARQUET, TEXT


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
    from geoknn.cli.sales import load_sales
    from geoknn.cli.streaming import Geocoder
    from geoknn.cli.tables import Inputs, writing

    if output.name.lower().endswith((*TEXT, *PARQUET, ".xlsx")):
        raise InputError(
            f"'{output}' is a table's name, but fit writes a model: name it like county.geoknn. "
            "For a table of values, use 'geoknn value'."
        )
    with writing([(output, None), rejected], [*sales, geocoding.addresses]):
        inputs = Inputs(reading)
        loaded = load_sales(sales, options, inputs, geocoder=Geocoder(geocoding, inputs))
        valuer = loaded.fit(running.jobs, rejected)
        valuer.save(output)
        if valuer.last_sale_ is not None:
            console.say(f"The newest sale is from {valuer.last_sale_:%Y-%m-%d}.")
