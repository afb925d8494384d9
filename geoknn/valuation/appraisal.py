"""Valuing one table of homes: which rows can be valued, and the tables of results."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from geoknn.arrays import Floats
from geoknn.columns.categories import is_blank
from geoknn.columns.names import match_column
from geoknn.errors import listed
from geoknn.locations import locate
from geoknn.valuation.candidates import Limits
from geoknn.valuation.explanation import comparables_table
from geoknn.valuation.fitted import Fitted
from geoknn.valuation.homes import NOBODY
from geoknn.valuation.ranges import ONE_SIGMA
from geoknn.valuation.sales import as_table, read_days, refuse_null_island, to_dates
from geoknn.valuation.stock import columns_for, encode_homes

HOMES = "the homes"


@dataclass(frozen=True)
class Request:
    """The valuer's options, checked."""

    day: float | None
    limits: Limits
    same: list[Hashable]
    own_sales: bool
    date_format: str | None
    n_jobs: int | None


class Appraisal:
    def __init__(
        self, fitted: Fitted, X: Any, request: Request, *, explain: bool, strict: bool
    ) -> None:
        self._fitted, self._request = fitted, request
        stock, model, metric = fitted.stock, fitted.model, fitted.model.market.metric
        where = locate(X, table=HOMES, strict=strict)
        refuse_null_island(where)
        given = as_table(X, HOMES)
        self._labels, self._refusals = given.index, where.refusals
        needed = [term.name for term in model.encoding.attributes] + request.same
        table = columns_for(
            given, list(dict.fromkeys(needed + (metric.columns_ if metric else [])))
        )

        limit_m = request.limits.distance_m if request.limits.distance_m < np.inf else None
        self._nearest_m = fitted.reach.refuse_far(where, limit_m, request.n_jobs)
        model.encoding.refuse_unusable(table, self._refusals)
        self._day = self._days(given)
        self._refuse_early_dates()
        parcel = np.full(len(given), NOBODY) if request.own_sales else stock.parcels(given)
        place = where.lat, where.lon, self._day, parcel
        homes = encode_homes(model.encoding, metric, table, place, self._refusals)

        self._rows = np.flatnonzero(self._refusals.ok)
        self._homes = homes if len(self._rows) == len(homes) else homes.take(self._rows)
        kinds = stock.kinds(table.iloc[self._rows], request.same) if request.same else None
        self._values = model.value(
            self._homes, request.limits, kinds, explain=explain, n_jobs=request.n_jobs
        )
        unmatched = self._rows[np.isnan(self._values.log_value)]
        self._refusals.add(unmatched, "no_comparables", self._why_unmatched())

    @property
    def value(self) -> Floats:
        return self._by_row(np.exp(self._values.log_value))

    def table(self, level: float) -> pd.DataFrame:
        model, day = self._fitted.model, self._homes.day
        beyond = np.abs(day - np.clip(day, *model.encoding.calendar.seen))
        low, high = model.ranges.bounds(self._values.spread, beyond, level)
        below, above = model.ranges.bounds(self._values.spread, beyond, ONE_SIGMA)
        value, ok = self.value, self._refusals.ok
        verdicts = self._refusals.to_frame(self._labels)
        is_dated = self._fitted.stock.date is not None
        columns = {
            "value": value,
            "low": value * self._by_row(np.exp(low)),
            "high": value * self._by_row(np.exp(high)),
            "fsd": self._by_row((above - below) / 2),
            "status": verdicts["status"].array,
            "reason": verdicts["reason"].array,
            "as_of": to_dates(np.where(is_dated, self._day, np.nan)),
            "nearest_comp_m": np.where(ok, self._by_row(self._values.nearest_m), self._nearest_m),
        }
        return pd.DataFrame(columns, index=self._labels)

    def comparables(self) -> pd.DataFrame:
        return comparables_table(self._fitted, self._homes, self._values, self._rows, self._labels)

    def _by_row(self, values: Floats) -> Floats:
        spread_out = np.full(len(self._labels), np.nan)
        spread_out[self._rows] = values
        return np.where(self._refusals.ok, spread_out, np.nan)

    def _days(self, homes: pd.DataFrame) -> Floats:
        stock, request = self._fitted.stock, self._request
        last_day = self._fitted.model.encoding.calendar.seen[1]
        column = None if stock.date is None else match_column(homes.columns, stock.date)
        if request.day is not None or column is None:
            return np.full(len(homes), last_day if request.day is None else request.day)
        days = read_days(homes[column], request.date_format)
        blank = is_blank(homes[column])
        unread = np.isnan(days) & ~blank
        reasons = (f"{column} is '{text}', not a date" for text in homes[column][unread])
        self._refusals.add(np.flatnonzero(unread), "bad_date", reasons)
        return np.where(blank, last_day, days)

    def _refuse_early_dates(self) -> None:
        first_day = self._fitted.model.encoding.calendar.seen[:1]
        reason = f"its date is over a year before the first sale, of {to_dates(first_day)[0]!s:.10}"
        self._refusals.add(np.flatnonzero(self._day < first_day - 365), "too_early", reason)

    def _why_unmatched(self) -> str:
        limits, same = self._request.limits, self._request.same
        wanted = [f"with the same {listed(same)}"] if same else []
        if limits.distance_m < np.inf:
            wanted.append(f"within {limits.distance_m:,g} m")
        if limits.age_days < np.inf:
            wanted.append(f"within {limits.age_days:,g} days")
        return "no sale " + (" and ".join(wanted) or "can be compared with it")
