"""Model files of format 1, which open by a new fit on the sales that they hold."""

import warnings
from collections.abc import Hashable
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from geoknn.columns.column import Column
from geoknn.columns.schema import columns_named
from geoknn.valuation.fitted import Fitted
from geoknn.valuation.intake.preparation import keep_sales
from geoknn.valuation.intake.sales import to_dates


@dataclass(frozen=True)
class Format1:
    """The file's JSON and its three tables."""

    document: dict[str, Any]
    numbers: pd.DataFrame
    columns: pd.DataFrame
    rejected: pd.DataFrame

    def refit(self, valuer: Any, path: Any) -> Fitted:
        """What `valuer`, which has the file's options, learns from the file's sales."""
        warnings.warn(
            f"{path} is from geoknn 0.1, and is fitted again from the sales that it holds, so its "
            "values differ a little from that release's. Save it anew to open it faster.",
            stacklevel=3,
        )
        price_name, date, _ = map(label, self.document["names"])
        learner = copy(valuer)
        kinds = {label(a["name"]): a["kind"] for a in self.document["encoding"]["attributes"]}
        learner.features = list(kinds)
        learner.categorical = [name for name, kind in kinds.items() if kind == "Category"]
        table = self.columns.assign(**{name: self.numbers[name].array for name in ("lat", "lon")})
        if date is not None:
            table[date] = to_dates(self.numbers["day"].to_numpy())
        sales = learner.read_sales(table, self.numbers["price"].rename(price_name))
        # A level that no sale has was unknown, and no reason to refuse a home.
        open_ended = [replace(column, is_open=True) for column in sales.schema.columns]
        sales = replace(sales, schema=replace(sales.schema, columns=open_ended))
        rows = np.arange(len(table))  # All have passed screening, and are in the model's order.
        same = columns_named(table, valuer.same)
        intake = keep_sales(sales, rows, np.ones(len(rows)), metric=valuer.metric, same=same)

        # Positions, verdicts and unused columns are those of the table that was first fitted.
        left_out = {label(name): why for name, why in self.document["left_out"]}
        unused = [Column(name, "unused", why) for name, why in left_out.items()]
        columns = [c for c in intake.schema.columns if c.role != "unused" or c.name not in left_out]
        columns += [column for column in unused if column.name not in {c.name for c in columns}]
        intake = replace(
            intake,
            sales=replace(intake.sales, row=self.numbers["row"].to_numpy(copy=True)),
            schema=replace(intake.schema, columns=columns),
            rejected=self.rejected,
            set_aside=intake.set_aside.reindex(range(len(self.rejected))).set_axis(
                self.rejected.index
            ),
        )
        return learner.fit_intake(intake).fitted_


def label(name: Any) -> Hashable:
    """A column's name as it was before JSON made a list of a tuple."""
    return tuple(name) if isinstance(name, list) else name
