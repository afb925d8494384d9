"""The homes to be valued, read as the sales were, with a refusal for each unusable one."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from geoknn.arrays import Floats, Ints
from geoknn.columns.categories import is_blank
from geoknn.columns.names import match_column
from geoknn.errors import InputError, listed
from geoknn.locations import locate
from geoknn.refusals import Notes, Refusals
from geoknn.valuation.intake.encoded import Homes
from geoknn.valuation.intake.kept import KeptSales, encode_homes
from geoknn.valuation.intake.preparation import Intake
from geoknn.valuation.intake.sales import as_table, read_days, refuse_null_island, to_dates

HOMES = "the homes"


@dataclass(frozen=True)
class Subjects:
    """Every row, usable or not."""

    labels: pd.Index
    homes: Homes
    refusals: Refusals
    notes: Notes
    nearest_sale_m: Floats
    kinds: tuple[Ints, Ints] | None  # Of the homes and of the sales, by the columns in `same`.


def read_subjects(
    intake: Intake,
    X: Any,
    *,
    day: float | None,
    same: list[Hashable],
    max_distance_m: float | None,
    date_format: str | None,
    strict: bool,
    n_jobs: int | None,
) -> Subjects:
    """`day`, if given, replaces the homes' own dates. A Series is one home."""
    sales, encoding, metric = intake.sales, intake.encoding, intake.metric
    if isinstance(X, pd.Series) and not hasattr(X, "crs"):
        X = X.to_frame().T.infer_objects()
    where = locate(X, table=HOMES, strict=strict)
    refuse_null_island(where)
    given, refusals = as_table(X, HOMES), where.refusals
    needed = [term.name for term in encoding.attributes] + same
    table = _columns_for(given, list(dict.fromkeys(needed + (metric.columns_ if metric else []))))

    nearest_m = intake.reach.refuse_far(where, max_distance_m, n_jobs)
    encoding.refuse_unusable(table, refusals)
    days = _days(sales, given, date_format, refusals) if day is None else np.full(len(given), day)
    _refuse_early_dates(sales, days, refusals)
    place = where.lat, where.lon, days, sales.parcels(given)
    homes = encode_homes(encoding, metric, table, place, refusals)
    kinds = sales.kinds(table, same) if same else None
    return Subjects(given.index, homes, refusals, Notes(len(given)), nearest_m, kinds)


def _columns_for(homes: pd.DataFrame, needed: list[Hashable]) -> pd.DataFrame:
    """The homes' columns under the sales' names, whatever their case and spacing."""
    found = {name: match_column(homes.columns, name) for name in needed}
    if missing := [name for name, column in found.items() if column is None]:
        raise InputError(
            f"The homes lack {listed(missing)}. The sales were fitted on {listed(needed, 200)}; "
            f"the homes have {listed(homes.columns, 200)}. Rename the homes' columns, add empty "
            "ones for what is unknown, or fit on the attributes that both have (features=)."
        )
    return homes[list(found.values())].set_axis(list(found), axis=1)


def _days(
    sales: KeptSales, homes: pd.DataFrame, date_format: str | None, refusals: Refusals
) -> Floats:
    """Each home's own date, else the last sale's."""
    column = None if sales.date is None else match_column(homes.columns, sales.date)
    if column is None:
        return np.full(len(homes), sales.day.max())
    days = read_days(homes[column], date_format)
    blank = is_blank(homes[column])
    unread = np.isnan(days) & ~blank
    reasons = (f"{column} is '{text}', not a date" for text in homes[column][unread])
    refusals.add(np.flatnonzero(unread), "bad_date", reasons)
    return np.where(blank, sales.day.max(), days)


def _refuse_early_dates(sales: KeptSales, days: Floats, refusals: Refusals) -> None:
    first_day = sales.day.min(keepdims=True)
    reason = f"its date is over a year before the first sale, of {to_dates(first_day)[0]!s:.10}"
    refusals.add(np.flatnonzero(days < first_day - 365), "too_early", reason)
