"""From the sales options to a valuer and its training rows, for `value`, `fit` and `backtest`."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from geoknn.addresses import address_columns
from geoknn.cli import console
from geoknn.cli.options import SalesOptions
from geoknn.cli.pairing import Pair, Pairing, listed_features
from geoknn.cli.streaming import Annotate, Geocoder, Tally
from geoknn.cli.tables import Inputs, naming
from geoknn.cli.where import pick_rows
from geoknn.columns.dates import parse_dates
from geoknn.columns.names import match_column
from geoknn.columns.numbers import parse_numbers
from geoknn.errors import InputError, listed
from geoknn.files.table import Table
from geoknn.files.writing import write
from geoknn.refusals import OK
from geoknn.valuation.intake.features import choose_features
from geoknn.valuation.valuer import Valuer

# A rank correlation with price from which an attribute that the homes lack is worth a warning.
TELLING_CORRELATION = 0.4
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


@dataclass(frozen=True)
class Sales:
    """The sales that `--where` picks, and the arguments of the valuer that the options ask for."""

    table: Table
    X: pd.DataFrame
    y: pd.Series
    arguments: dict[str, Any]
    annotate: Annotate

    def valuer(self, n_jobs: int | None) -> Valuer:
        """An unfitted valuer."""
        return Valuer(**self.arguments, n_jobs=n_jobs)

    def fit(self, n_jobs: int | None, rejected: Path | None) -> Valuer:
        """Fit a valuer, say what it set aside, and list that in `rejected`."""
        with naming(self.table.name):
            valuer = self.valuer(n_jobs).fit(self.X, self.y)
        rows = valuer.rejected_["row"].to_numpy()
        verdicts = valuer.rejected_.set_index("row")[["status", "reason"]]
        verdicts = verdicts.reindex(range(len(self.X))).fillna({"status": OK, "reason": ""})
        verdicts = self.annotate(verdicts.set_axis(self.X.index))
        tally = Tally()
        tally.add(verdicts)
        hint = " List the rest with --rejected OUT." if len(rows) and not rejected else ""
        console.say(f"Learned from {len(self.X) - len(rows):,} of {len(self.X):,} sales.{hint}")
        tally.say_refusals()
        if rejected:
            rows = np.sort(rows)
            table = self.table.take(rows)
            places = self.places(table.frame.index)
            notes = verdicts.iloc[rows].reset_index(drop=True)
            write(table.with_results(pd.concat([places, notes], axis=1)), rejected)
        return valuer

    def places(self, labels: Any) -> pd.DataFrame:
        """The label of each of these sales and, with several files, its file and row there."""
        labels = np.asarray(labels, dtype=np.int64)
        places = pd.DataFrame({"sale": labels})
        if len(self.table.sources) > 1:
            names, lengths = zip(*self.table.sources, strict=True)
            starts = np.cumsum([0, *lengths])
            file = np.searchsorted(starts, labels, side="right") - 1
            places["sale_file"] = pd.Series(names).take(file).array
            places["sale_file_row"] = labels - starts[file]
        return places


def load_sales(
    paths: Sequence[Path],
    options: SalesOptions,
    inputs: Inputs,
    *,
    geocoder: Geocoder,
    pairing: Pairing | None = None,
) -> Sales:
    """Read the sales and settle their columns. With a `pairing`, only those the homes have too."""
    dates = [Pair.parse(options.date).sales] if options.date else []
    table = inputs.table(paths, dates=dates)
    if options.price is None:
        numeric = table.frame.select_dtypes("number").columns
        raise InputError(
            f"Name the prices with --price COL. {table.name} has numbers in {listed(numeric)}."
        )
    price = table.column(options.price)
    table = pick_rows(table, options.where)
    inputs.check_location_options()
    geocoder.check(table)
    table, annotate = geocoder.locate(table)

    with naming(table.name):
        y = parse_numbers(table.frame[price], decimal=inputs.reading.decimal)
    if len(y) and y.isna().all():
        raise InputError(f"Column '{price}' of {table.name} holds no prices. Check --price.")
    date = _key_column(table, options.date, pairing)
    identifier = _identifier(table, options.id, pairing)
    same = [table.column(name) for name in options.same]
    for option, given in (("--as-of", options.as_of), ("--max-age", options.max_age)):
        if given is not None and date is None:
            raise InputError(f"{option} needs the dates of the sales. Name them with --date COL.")
    if price in (date, identifier, *same):
        raise InputError(f"'{price}' is the price, so it cannot also be --date, --id or --same.")

    X = table.frame.drop(columns=price)
    features = _features(table, y, options, date, identifier, pairing)
    if pairing:
        pairing.require(same, table.name)
    if date is None and (dated := _date_columns(X)):
        console.say(f"No market trend is learned. If '{dated[0]}' dates the sales, add --date.")
    arguments = {
        "date": date,
        "id": identifier,
        "features": features,
        "as_of": parse_as_of(options, inputs),
        "date_format": inputs.reading.date_format,
        **comparable_limits(options, same),
    }
    return Sales(table, X, y, arguments, annotate)


def comparable_limits(options: SalesOptions, same: list[Hashable]) -> dict[str, Any]:
    """The valuer's arguments for the limits on comparables that were given."""
    limits = {
        "max_distance_m": options.max_distance,
        "max_age_days": options.max_age,
        "same": same,
        "own_sales": options.own_sales,
    }
    return {name: limit for name, limit in limits.items() if limit}


def parse_as_of(options: SalesOptions, inputs: Inputs) -> pd.Timestamp | None:
    """`--as-of`, which is written as 2024-06-30 or as the files write dates."""
    if options.as_of is None:
        return None
    written = None if _ISO_DATE.fullmatch(options.as_of) else inputs.reading.date_format
    try:
        day = parse_dates(pd.Series([options.as_of]), date_format=written).iloc[0]
    except InputError:
        day = pd.NaT
    if pd.isna(day):
        raise InputError(f"--as-of '{options.as_of}' is no clear date. Write it as 2024-06-30.")
    return pd.Timestamp(day)


def say_attributes(features: Sequence[Hashable]) -> None:
    names = ", ".join(map(str, features)) or "none, so homes are compared by location alone"
    console.say(f"Attributes: {names}.")


def warn_of_unknown_own_sales(file: str, column: Hashable) -> None:
    console.warn(
        f"{file} has no column '{column}', so a home's own sales can be among its comparables. "
        "If the two files name it differently, use --id SALES_COL=HOMES_COL."
    )


def _date_columns(frame: pd.DataFrame) -> list[Hashable]:
    return list(frame.select_dtypes(["datetime", "datetimetz"]).columns)


def _key_column(sales: Table, option: str | None, pairing: Pairing | None) -> Any:
    """The sales' column for `--date` or `--id`, which the homes may lack."""
    if option is None:
        return None
    pair = Pair.parse(option, sales.frame.columns)
    column = sales.column(pair.sales)
    if pairing:
        pairing.add(column, pair.homes)
    return column


def _identifier(sales: Table, option: str | None, pairing: Pairing | None) -> Any:
    if option is None or pairing is None:
        return _key_column(sales, option, pairing)
    if "=" not in option and match_column(sales.frame.columns, option) is None:
        pairing.identifier = match_column(pairing.homes.frame.columns, option)
        if pairing.identifier is not None:
            warn_of_unknown_own_sales(sales.name, option)
            return None
    column = _key_column(sales, option, pairing)
    pairing.identifier = pairing.homes_column.get(column)
    if pairing.identifier is None:
        warn_of_unknown_own_sales(pairing.homes.name, column)
    return column


def _features(
    sales: Table,
    y: pd.Series,
    options: SalesOptions,
    date: Any,
    identifier: Any,
    pairing: Pairing | None,
) -> list[Hashable]:
    X = sales.frame.drop(columns=y.name)
    if (pairs := listed_features(options.features, sales.frame.columns)) is not None:
        homes_name = {sales.column(pair.sales): pair.homes for pair in pairs}
        if y.name in homes_name:
            raise InputError(f"'{y.name}' is the price, so it cannot be among --features.")
        if pairing:
            for column, name in homes_name.items():
                pairing.add(column, name)
            pairing.require(homes_name, sales.name)
        say_attributes(list(homes_name))
        return list(homes_name)

    offered = pairing.homes.frame.columns if pairing else X.columns
    sales.require([column for column in X if match_column(offered, column) is not None])
    features, left_out = choose_features(X, y, date=X.get(date), exclude=[date, identifier])
    lacking = [column for column in features if pairing and not pairing.add(column)]
    shared = [column for column in features if column not in lacking]
    if pairing and lacking:
        _check_enough_shared(X, shared, lacking, sales.name, pairing)
        left_out = {**left_out, **dict.fromkeys(lacking, f"not in {pairing.homes.name}")}
    say_attributes(shared)
    for why in dict.fromkeys(left_out.values()):
        names = [str(column) for column in left_out if left_out[column] == why]
        console.say(f"Left out: {', '.join(names)} ({why}).")
    if pairing and lacking:
        _warn_of_telling_attribute(X[features], y, lacking, pairing)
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
            "--features SALES_COL=HOMES_COL ..., or accept the much larger errors of location "
            "alone with --features none."
        )


def _warn_of_telling_attribute(
    attributes: pd.DataFrame, y: pd.Series, lacking: list[Hashable], pairing: Pairing
) -> None:
    """The attribute that follows prices best may be among the homes' columns by another name."""
    every = slice(None, None, len(y) // 20_000 + 1)
    numbers = attributes.iloc[every].select_dtypes("number").astype(float)
    ranks = numbers.loc[:, numbers.nunique() > 1].rank()
    with np.errstate(all="ignore"):
        strength = ranks.corrwith(y.iloc[every].rank()).abs().dropna()
    if len(strength) and strength.max() >= TELLING_CORRELATION and strength.idxmax() in lacking:
        best = strength.idxmax()
        console.warn(
            f"'{best}' says the most about prices, but {pairing.homes.name} lacks it. If it is one "
            f"of {listed(pairing.spare_columns())}, list '{best}=HOMES_COL' in --features."
        )
