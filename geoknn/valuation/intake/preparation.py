"""From a table of sales to those that a model learns from."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from geoknn.arrays import Floats, Ints
from geoknn.columns.categories import is_blank
from geoknn.columns.numbers import to_floats
from geoknn.errors import InputError, LimitError
from geoknn.neighbors.distance import MixedDistance
from geoknn.valuation.intake.attributes import Encoding, storable
from geoknn.valuation.intake.encoded import Homes
from geoknn.valuation.intake.features import is_address
from geoknn.valuation.intake.kept import KeptSales
from geoknn.valuation.intake.reach import Reach
from geoknn.valuation.intake.sales import Sales
from geoknn.valuation.intake.screening import MIN_SALES, screen_prices, screen_records

MAX_SALES = 10_000_000


@dataclass(frozen=True)
class Intake:
    """The kept sales, and how to read a home as they were read."""

    sales: KeptSales
    encoding: Encoding
    metric: MixedDistance | None
    reach: Reach
    rejected: pd.DataFrame
    left_out: dict[Hashable, str]

    def encoded(self) -> Homes:
        return self.sales.homes(self.encoding, self.metric)


def prepare_sales(
    sales: Sales,
    sample_weight: Any,
    *,
    last_day: float,
    metric: MixedDistance | None,
    same: list[Hashable],
) -> Intake:
    if len(sales.table) > MAX_SALES:
        raise LimitError(
            f"There are {len(sales.table):,} sales; the limit is {MAX_SALES:,}. Fit each region "
            "on its own, or leave out the oldest years."
        )
    weight = _weights(sample_weight, len(sales.table))
    sales.where.refusals.add(np.flatnonzero(weight == 0), "no_weight", "its sample weight is 0")
    rows = _enough(sales, screen_records(sales, last_day))
    encoding, n_before = _encoding(sales, rows), len(rows)
    rows = _enough(sales, screen_prices(sales, rows, encoding))
    if len(rows) < n_before:
        encoding = _encoding(sales, rows)
    if metric is not None:
        metric = _fit_metric(metric, sales, rows)
    kept = _kept(sales, rows, weight, encoding, [*same, *(metric.columns_ if metric else [])])
    if np.bincount(kept.parcel).max() > min(len(rows) / 2, 1000):
        raise InputError(
            f"Very many sales share one '{sales.id}', so it does not tell homes apart. Give "
            "a parcel or dwelling number as the id, or none."
        )
    used = [term.name for term in encoding.attributes]
    left_out = sales.left_out | {name: "empty" for name in sales.features if name not in used}
    return Intake(kept, encoding, metric, Reach.of(kept.lat, kept.lon), _rejected(sales), left_out)


def _weights(sample_weight: Any, n_sales: int) -> Floats:
    if sample_weight is None:
        return np.ones(n_sales)
    weight = to_floats(pd.Series(sample_weight))
    if len(weight) != n_sales or not (weight >= 0).all():
        raise InputError(f"sample_weight must be {n_sales:,} numbers, each 0 or more.")
    return weight


def _rejected(sales: Sales) -> pd.DataFrame:
    verdicts = sales.where.refusals.to_frame(sales.table.index)
    verdicts.insert(0, "row", np.arange(len(verdicts)))
    return verdicts[~sales.where.refusals.ok]


def _enough(sales: Sales, rows: Ints) -> Ints:
    if len(rows) >= MIN_SALES:
        return rows
    causes = Counter(_rejected(sales)["reason"]).most_common(3)
    set_aside = "".join(f" Set aside, {count:,}: {reason}." for reason, count in causes)
    raise InputError(
        f"Too few sales: {len(rows)} of {len(sales.table):,} are usable, and a model needs at "
        f"least {MIN_SALES}.{set_aside} Add sales from a wider area or a longer time."
    )


def _encoding(sales: Sales, rows: Ints) -> Encoding:
    table = sales.table[sales.features].iloc[rows]
    filled = [name for name, column in table.items() if not is_blank(column).all()]
    return Encoding.fit(table[filled], np.log(sales.price[rows]))


def _fit_metric(metric: Any, sales: Sales, rows: Ints) -> MixedDistance:
    if not isinstance(metric, MixedDistance):
        raise InputError(f"metric must be a MixedDistance, or None to learn one; got {metric!r}.")
    table = sales.table.assign(lat=sales.where.lat, lon=sales.where.lon).iloc[rows]
    located = replace(metric, geo=("lat", "lon")) if metric.geo else metric
    return located.fitted(table)


def _kept(
    sales: Sales, rows: Ints, weight: Floats, encoding: Encoding, also: list[Hashable]
) -> KeptSales:
    table = sales.table.iloc[rows]
    labels = [name for name in table.columns if name == sales.id or is_address(name)]
    columns = {name: storable(table[name]) for name in [*labels, *also]}
    columns |= {term.name: term.tidy(table[term.name]) for term in encoding.attributes}
    kept = pd.DataFrame({name: column.array for name, column in columns.items()}, table.index)
    lat, lon, day, price = (
        x[rows] for x in (sales.where.lat, sales.where.lon, sales.day, sales.price)
    )
    weight = weight[rows] / weight[rows].mean()
    return KeptSales(
        kept, lat, lon, day, price, weight, rows, sales.price_name, sales.date, sales.id
    )
