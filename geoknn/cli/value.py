"""`geoknn value`: a value, a range or a reason for each home."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from geoknn.cli.map_options import MapStyle
from geoknn.cli.options import (
    MAPS,
    OUTPUTS,
    SALES,
    Columns,
    Geocoding,
    Level,
    MainOutput,
    OutputFile,
    Reading,
    Running,
    SalesOptions,
    Scheduler,
)
from geoknn.errors import InputError

SalesFiles = Annotated[
    tuple[Path, ...],
    Parameter(metavar="FILE...", group=SALES, consume_multiple=1, show_default=False),
]

# A home has a few dozen rows of comparables, and a cluster has many workers to keep busy.
SMALL_CHUNK_ROWS = 25_000


def value(
    homes: Path,
    /,
    *,
    sales: SalesFiles = (),
    model: Annotated[Path | None, Parameter(metavar="MODEL", group=SALES)] = None,
    output: MainOutput = None,
    level: Annotated[Level, Parameter(group=OUTPUTS)] = 0.8,
    comps: OutputFile = None,
    rejected: OutputFile = None,
    map: OutputFile = None,
    report: OutputFile = None,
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
    level
        How often the range from low to high should hold the price.
    comps
        A table of each home's comparables, with their adjustments and weights.
    rejected
        A table of the sales that were set aside, with the reasons.
    map
        A map of the values, as .html or .png.
    report
        A printable .html report, when HOMES has one home.
    label
        Columns that name a home in the map, the report and --comps. By default, its address or id.
    """
    _check_source(sales, model, options, rejected)

    from geoknn.cli.appraisal import Drawings, ValuationDates, writing_comparables
    from geoknn.cli.model import load_model, pair_with_model
    from geoknn.cli.pairing import Pairing, homes_dates
    from geoknn.cli.sales import load_sales, parse_as_of
    from geoknn.cli.streaming import Geocoder, stream
    from geoknn.cli.tables import CHUNK_ROWS, STDOUT, Inputs, naming, writing
    from geoknn.partitions import Call, connect

    output = output or (None if comps == STDOUT else STDOUT)
    outputs = [output, comps, rejected, (map, None), (report, None)]
    with writing(outputs, [homes, *sales, model, geocoding.addresses]), ExitStack() as stack:
        drawings = Drawings(map, report, style)
        inputs = Inputs(reading)
        as_of = parse_as_of(options, inputs)
        cluster = stack.enter_context(connect(scheduler))
        valuer = load_model(model, options, as_of, running.jobs) if model else None
        dates = homes_dates(options, valuer.date if valuer else None)
        rows = SMALL_CHUNK_ROWS if comps or cluster else CHUNK_ROWS
        chunks = stack.enter_context(inputs.chunks(homes, dates=dates, rows=rows))
        chunks.check_output(output)
        drawings.check(chunks)
        labels = [chunks.first.column(name) for name in label]
        pairing = Pairing(chunks.first)
        geocoder = Geocoder(geocoding, inputs)

        loaded = None
        if valuer:
            pair_with_model(pairing, valuer, options, str(model))
            inputs.check_location_options()
            geocoder.check(chunks.first)
        else:
            loaded = load_sales(sales, options, inputs, geocoder=geocoder, pairing=pairing)
            geocoder.check(chunks.first)
            valuer = loaded.fit(running.jobs, rejected)

        drawings.start(valuer, level, labels)
        valuation_dates = ValuationDates(valuer)
        watchers = [valuation_dates.add, drawings.add]
        if comps:
            writer = writing_comparables(comps, valuer, pairing, labels, loaded)
            watchers.append(stack.enter_context(writer))
        method = "explain" if comps or drawings.need_comparables(chunks.n_rows) else "appraise"
        with naming(chunks.first.name):
            tally = stream(
                chunks,
                Call(valuer, method, {"level": level, "as_of": as_of}),
                output,
                label="Valuing homes",
                geocoder=geocoder,
                cluster=cluster,
                prepare=pairing.renamed,
                watchers=watchers,
            )
        tally.say("Valued", "home")
        valuation_dates.say()
        drawings.save()


def _check_source(
    sales: Sequence[Path], model: Path | None, options: SalesOptions, rejected: Path | None
) -> None:
    if bool(sales) == bool(model):
        raise InputError(
            "Give either --sales FILE... with --price COL, or --model MODEL from 'geoknn fit'."
        )
    of_fitting = {"--price": options.price, "--where": options.where, "--rejected": rejected}
    if model and (given := [name for name, setting in of_fitting.items() if setting]):
        raise InputError(
            f"{given[0]} belongs to learning from sales, which a saved model has done. "
            "Leave it out here, and give it to 'geoknn fit'."
        )
