"""A table of sales and their prices, read into plain columns."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from geoknn.arrays import Floats, Ints, content_ranks
from geoknn.columns.categories import fit_levels, is_blank, level_codes
from geoknn.columns.dates import parse_dates
from geoknn.columns.names import find_column
from geoknn.columns.numbers import parse_numbers, to_floats
from geoknn.errors import InputError, LimitError, listed
from geoknn.locations import Locations, locate
from geoknn.valuation.intake.features import choose_features, holds_numbers

MAX_ATTRIBUTES = 200
SALES = "the sales"


@dataclass(frozen=True)
class Sales:
    """Every row, good or bad. Screening adds its refusals to those of `where`."""

    table: pd.DataFrame
    where: Locations
    price: Floats
    price_name: str
    day: Floats  # Days since 1970, NaN if unknown; all 0 without a date column.
    date: Hashable | None
    id: Hashable | None
    features: list[Hashable]
    left_out: dict[Hashable, str]

    @cached_property
    def attribute_codes(self) -> list[Floats]:
        return [sortable(self.table[name]) for name in self.features]

    def in_content_order(self, rows: Ints) -> Ints:
        """Sorted by what they hold, so that their order in the file changes nothing. Near sales
        stay near in memory, and of those on one spot the newest comes first."""
        lat, lon = self.where.lat.round(7), self.where.lon.round(7)
        keys = [lat.round(2), lon, lat, -self.day, *self.attribute_codes, self.price]
        keys += [] if self.id is None else [sortable(self.table[self.id])]
        return rows[np.argsort(content_ranks(*(key[rows] for key in keys)), kind="stable")]


def read_sales(
    X: Any,
    y: Any,
    *,
    date: Hashable | None,
    id: Hashable | None,
    features: Iterable[Hashable] | None,
    date_format: str | None,
) -> Sales:
    where = locate(X, table=SALES)
    table = as_table(X, SALES)
    price = _prices(y, table)
    date, id = (None if name is None else find_column(table, name, SALES) for name in (date, id))
    day = np.zeros(len(table)) if date is None else read_days(table[date], date_format)
    left_out: dict[Hashable, str] = {}
    if features is None:
        dates = None if date is None else pd.Series(day)
        chosen, left_out = choose_features(table, price, date=dates, exclude=[date, id])
    else:
        chosen = [name for name in columns_named(table, features) if name != date]
    for column in (table[name] for name in chosen if table[name].dtype == object):
        if not all(map(pd.api.types.is_hashable, column)):
            raise InputError(
                f"'{column.name}' holds lists. Make it numbers or text, or leave it out."
            )
    if len(chosen) > MAX_ATTRIBUTES:
        raise LimitError(
            f"The sales have {len(chosen)} attributes; the limit is {MAX_ATTRIBUTES}. Choose "
            "some with --features (in Python, features=)."
        )
    name = "price" if price.name is None else str(price.name)
    return Sales(table, where, to_floats(price), name, day, date, id, chosen, left_out)


def refuse_null_island(where: Locations) -> None:
    """(0, 0) is what geocoders write for a failure; no home stands there."""
    rows = np.flatnonzero((where.lat == 0) & (where.lon == 0))
    where.refusals.add(rows, "no_location", "latitude and longitude are both 0")
    where.lat[rows] = where.lon[rows] = np.nan


def as_table(X: Any, name: str) -> pd.DataFrame:
    table = pd.DataFrame(X)
    if table.columns.has_duplicates:
        repeated = table.columns[table.columns.duplicated()].unique()
        raise InputError(f"Several columns of {name} are named {listed(repeated)}. Rename them.")
    return table


def columns_named(table: pd.DataFrame, names: Iterable[Hashable] | None) -> list[Hashable]:
    wanted = [names] if isinstance(names, str) else [] if names is None else names
    return list(dict.fromkeys(find_column(table, name, SALES) for name in wanted))


def read_days(column: pd.Series, date_format: str | None) -> Floats:
    if is_blank(column).all():
        return np.full(len(column), np.nan)
    return np.floor(to_floats(parse_dates(column, date_format=date_format)))


def to_dates(days: Floats) -> np.ndarray:
    return days.astype("datetime64[D]").astype("datetime64[s]")


def sortable(column: pd.Series) -> Floats:
    """Numbers that are equal where the cells mean the same, whatever their type."""
    if holds_numbers(column):
        return to_floats(column)
    return level_codes(column, fit_levels(column)).astype(np.float64)


def _prices(y: Any, table: pd.DataFrame) -> pd.Series:
    if np.ndim(y) == 2 and np.shape(y)[1] == 1:
        y = pd.DataFrame(y).iloc[:, 0]
    if np.ndim(y) != 1 or len(y) != len(table):
        raise InputError(
            f"Expected one price for each of the {len(table):,} sales, such as sales['price']; "
            f"got {type(y).__name__} of shape {np.shape(y)}."
        )
    return parse_numbers(pd.Series(y))
