"""From files or frames of sales to a fitted valuer."""

import copy
import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from geoknn.addresses import address_columns
from geoknn.columns.dates import parse_dates
from geoknn.columns.names import match_column
from geoknn.columns.numbers import parse_numbers
from geoknn.errors import InputError, listed
from geoknn.files.formats import PARQUET, TEXT, AnyPath
from geoknn.files.table import Table
from geoknn.files.writing import write
from geoknn.jobs.geocoding import Annotate, Geocoder
from geoknn.jobs.job import Data, Job, Result, as_estimator, files_among, naming, several
from geoknn.jobs.pairing import Pair, Pairing, listed_pairs
from geoknn.jobs.tally import Tally
from geoknn.refusals import OK
from geoknn.valuation.base import BaseValuer

# A rank correlation with price from which an attribute that the homes lack is worth a warning.
TELLING_CORRELATION = 0.4
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def fit(
    sales: Data | Sequence[Data],
    *,
    output: AnyPath | None = None,
    rejected: AnyPath | None = None,
    **options: Any,
) -> Result:
    """Learn a valuation model from sales, as ``geoknn fit`` does.

    Parameters
    ----------
    sales : path, pandas.DataFrame or a sequence of them
        The sales. Several are stacked.
    output : path, optional
        Where to save the model. The file holds the sales.
    rejected : path, optional
        A table of the sales that were set aside, with the reasons.
    **options
        `price` and the others of `load_sales`.

    Returns
    -------
    Result
        Its `model` is the fitted `Valuer`, and its `counts` are of the sales.

    Examples
    --------
    >>> import geoknn as gk
    >>> sales = gk.read("data/king_county_sales.csv").head(300)
    >>> gk.jobs.fit(sales, price="price", features=["sqft_living", "grade"]).model.features_
    ['sqft_living', 'grade']
    """
    if output and str(output).lower().endswith((*TEXT, *PARQUET, ".xlsx")):
        raise InputError(
            f"'{output}' is a table's name, but fit writes a model: name it like county.geoknn. "
            "For a table of values, use 'geoknn value'."
        )
    job = Job(options)
    with job.writing([(output, None), rejected], [*several(sales), *files_among(options)]):
        valuer, tally = read_sales(job, sales, options).fit(rejected)
        if output:
            valuer.save(output)
        if valuer.last_sale_ is not None:
            job.say(f"The newest sale is from {valuer.last_sale_:%Y-%m-%d}.")
    return Result(valuer, None, dict(tally.counts), job.summary)


def load_sales(sales: Data | Sequence[Data], **options: Any) -> "Sales":
    """Read, filter and locate sales, ready for `Valuer.fit` or `backtest`.

    Parameters
    ----------
    sales : path, pandas.DataFrame or a sequence of them
        The sales. Several are stacked.
    **options
        `price`, the column of prices; `where`, conditions as for `pick_rows`; `addresses`, a book
        in which to look up rows without coordinates, with `address_columns` and `book_columns`;
        and any option of `geoknn.read` or of `Valuer`.

    Returns
    -------
    Sales
        With `X`, `y` and an unfitted `valuer`.

    Examples
    --------
    >>> import geoknn as gk
    >>> sales = gk.jobs.load_sales("data/king_county_sales.csv", price="price", where="grade>=12")
    >>> int(sales.X["grade"].min()), sales.y.name
    (12, 'price')
    """
    return read_sales(Job(options), sales, options)


@dataclass(frozen=True, repr=False)
class Sales:
    """The sales that were picked: their `table`, as `X` and `y`, and an unfitted `valuer`."""

    job: Job
    table: Table
    X: pd.DataFrame
    y: pd.Series
    base: BaseValuer
    annotate: Annotate

    @property
    def valuer(self) -> Any:
        """An unfitted `Valuer` with the job's options."""
        return as_estimator(self.base)

    def fit(self, rejected: AnyPath | None = None) -> tuple[BaseValuer, Tally]:
        """Fit the valuer, say what it set aside, and list that in `rejected`."""
        with naming(self.table.name):
            valuer = copy.copy(self.base).fit(self.X, self.y)
        rows = np.sort(valuer.rejected_["row"].to_numpy())
        verdicts = valuer.rejected_.set_index("row")[["status", "reason"]]
        verdicts = verdicts.reindex(range(len(self.X))).fillna({"status": OK, "reason": ""})
        verdicts = self.annotate(verdicts.set_axis(self.X.index))
        tally = Tally()
        tally.add(verdicts)
        tally.say(self.job, "Learned from", "sale")
        if rejected:
            table = self.table.take(rows)
            about = [self.places(table.frame.index), verdicts.iloc[rows].reset_index(drop=True)]
            write(table.with_results(pd.concat(about, axis=1)), rejected)
        elif len(rows):
            self.job.say("  List the sales that were set aside with `rejected=FILE`.")
        return valuer, tally

    def places(self, labels: pd.Index) -> pd.DataFrame:
        """The label of each of these sales and, with several files, its file and row there."""
        places = pd.DataFrame({"sale": labels.to_flat_index()})
        if len(self.table.sources) > 1:
            names, lengths = zip(*self.table.sources, strict=True)
            starts = np.cumsum([0, *lengths])
            file = np.searchsorted(starts, labels, side="right") - 1
            places["sale_file"] = pd.Series(names).take(file).array
            places["sale_file_row"] = labels - starts[file]
        return places


def read_sales(
    job: Job,
    sales: Data | Sequence[Data],
    options: dict[str, Any],
    *,
    geocoder: Geocoder | None = None,
    pairing: Pairing | None = None,
) -> Sales:
    """`load_sales` within a job. With a `pairing`, only attributes that the homes have too."""
    geocoder = geocoder or Geocoder(job, options)
    price, where = options.pop("price", None), options.pop("where", ())
    valuer = BaseValuer(**options, date_format=job.reading.date_format)
    valuer.as_of = parse_day(job, valuer.as_of)
    dates = [] if valuer.date is None else [Pair.parse(str(valuer.date)).sales]
    table = job.table(sales, "the sales", dates=dates)
    if not table.frame.index.is_unique:
        table = replace(table, frame=table.frame.reset_index(drop=True))
    if price is None:
        numeric = table.frame.select_dtypes("number").columns
        raise InputError(
            f"Name the prices with `price=COL`. {table.name} has numbers in {listed(numeric)}."
        )
    price = table.column(price)
    table = job.pick(table, where)
    job.check_location_options()
    geocoder.check(table)
    table, annotate = geocoder.locate(table)

    with naming(table.name):
        y = parse_numbers(table.frame[price], decimal=job.reading.decimal, money=True)
    if len(y) and (y.isna().all() or table.frame[price].dtype.kind == "M"):
        raise InputError(f"Column '{price}' of {table.name} holds no prices. Check `price=`.")
    valuer.date = _key_column(table, valuer.date, pairing)
    valuer.id = _identifier(job, table, valuer.id, pairing)
    valuer.same = [table.column(name) for name in several(valuer.same)] or None
    for option in ("as_of", "max_age_days"):
        if getattr(valuer, option) is not None and valuer.date is None:
            raise InputError(
                f"`{option}=` needs the dates of the sales. Name them with `date=COL`."
            )
    if price in (valuer.date, valuer.id, *several(valuer.same)):
        raise InputError(f"'{price}' is the price, so it cannot also be `date=`, `id=` or `same=`.")

    X = table.frame.drop(columns=price)
    valuer.features = _features(job, table, y, valuer, pairing)
    if pairing:
        pairing.require(several(valuer.same), table.name)
    job.use(table, [price, valuer.date, valuer.id, *valuer.features, *several(valuer.same)])
    if valuer.date is None and (dated := _date_columns(X)):
        job.say(f"No market trend is learned. If '{dated[0]}' dates the sales, give it as `date=`.")
    return Sales(job, table, X, y, valuer, annotate)


def parse_day(job: Job, as_of: Any) -> pd.Timestamp | None:
    """A date that is written as 2024-06-30, or as the files write dates."""
    if as_of is None:
        return None
    written = None if _ISO_DATE.match(str(as_of)) else job.reading.date_format
    try:
        day = parse_dates(pd.Series([as_of]), date_format=written).iloc[0]
    except InputError:
        day = pd.NaT
    if pd.isna(day):
        raise InputError(f"`as_of=` '{as_of}' is no clear date. Write it as 2024-06-30.")
    return pd.Timestamp(day)


def say_attributes(job: Job, features: Sequence[Hashable]) -> None:
    names = ", ".join(map(str, features)) or "none, so homes are compared by location alone"
    job.say(f"Attributes: {names}.")


def warn_of_unknown_own_sales(job: Job, file: str, column: Hashable) -> None:
    job.warn(
        f"{file} has no column '{column}', so a home's own sales can be among its comparables. "
        "If the two files name it differently, use `id='SALES_COL=HOMES_COL'`."
    )


def _date_columns(frame: pd.DataFrame) -> list[Hashable]:
    return list(frame.select_dtypes(["datetime", "datetimetz"]).columns)


def _key_column(sales: Table, option: Hashable, pairing: Pairing | None) -> Any:
    """The sales' column of dates or of ids, which the homes may lack."""
    if option is None:
        return None
    pair = Pair.parse(str(option), sales.frame.columns)
    column = sales.column(pair.sales)
    if pairing:
        pairing.add(column, pair.homes)
    return column


def _identifier(job: Job, sales: Table, option: Hashable, pairing: Pairing | None) -> Any:
    if option is None or pairing is None:
        return _key_column(sales, option, pairing)
    if "=" not in str(option) and match_column(sales.frame.columns, option) is None:
        pairing.identifier = match_column(pairing.homes.frame.columns, option)
        if pairing.identifier is not None:
            warn_of_unknown_own_sales(job, sales.name, option)
            return None
    column = _key_column(sales, option, pairing)
    pairing.identifier = pairing.homes_column.get(column)
    if pairing.identifier is None:
        warn_of_unknown_own_sales(job, pairing.homes.name, column)
    return column


def _features(
    job: Job, sales: Table, y: pd.Series, valuer: BaseValuer, pairing: Pairing | None
) -> list[Hashable]:
    X = sales.frame.drop(columns=y.name)
    if valuer.features is not None:
        pairs = listed_pairs(several(valuer.features), sales.frame.columns)
        homes_name = {sales.column(pair.sales): pair.homes for pair in pairs}
        if y.name in homes_name:
            raise InputError(f"'{y.name}' is the price, so it cannot be among `features=`.")
        if pairing:
            for column, name in homes_name.items():
                pairing.add(column, name)
            pairing.require(homes_name, sales.name)
        say_attributes(job, list(homes_name))
        return list(homes_name)

    offered = pairing.homes.frame.columns if pairing else X.columns
    sales.require([column for column in X if match_column(offered, column) is not None])
    schema = valuer.read_sales(X, y).schema
    features, left_out = schema.attributes, schema.left_out
    lacking = [column for column in features if pairing and not pairing.add(column)]
    shared = [column for column in features if column not in lacking]
    if pairing and lacking:
        _check_enough_shared(X, shared, lacking, sales.name, pairing)
        left_out = {**left_out, **dict.fromkeys(lacking, f"not in {pairing.homes.name}")}
    say_attributes(job, shared)
    for why in dict.fromkeys(left_out.values()):
        names = [str(column) for column in left_out if left_out[column] == why]
        job.say(f"Left out: {', '.join(names)} ({why}).")
    if pairing and lacking:
        _warn_of_telling_attribute(job, X[features], y, lacking, pairing)
    return shared


def _check_enough_shared(
    X: pd.DataFrame, shared: list[Hashable], lacking: list[Hashable], name: str, pairing: Pairing
) -> None:
    """Sharing only a postcode, a town or a date is still valuing by location alone."""
    vague = {*address_columns(X.iloc[:0].assign(address="")), *_date_columns(X)}
    if vague.issuperset(shared) and not vague.issuperset(lacking):
        but = f" beyond {listed(shared)}" if shared else ""
        raise InputError(
            f"The sales and the homes share no attribute{but}. {name} has {listed(lacking)}; "
            f"{pairing.homes.name} has {listed(pairing.spare_columns())}. Pair them with "
            "`features=['SALES_COL=HOMES_COL', ...]`, or accept the much larger errors of location "
            "alone with `features=[]`."
        )


def _warn_of_telling_attribute(
    job: Job, attributes: pd.DataFrame, y: pd.Series, lacking: list[Hashable], pairing: Pairing
) -> None:
    """The attribute that follows prices best may be among the homes' columns by another name."""
    every = slice(None, None, len(y) // 20_000 + 1)
    numbers = attributes.iloc[every].select_dtypes("number").astype(float)
    ranks = numbers.loc[:, numbers.nunique() > 1].rank()
    with np.errstate(all="ignore"):
        strength = ranks.corrwith(y.iloc[every].rank()).abs().dropna()
    if len(strength) and strength.max() >= TELLING_CORRELATION and strength.idxmax() in lacking:
        best = strength.idxmax()
        job.warn(
            f"'{best}' says the most about prices, but {pairing.homes.name} lacks it. If it is one "
            f"of {listed(pairing.spare_columns())}, list '{best}=HOMES_COL' in `features=`."
        )
