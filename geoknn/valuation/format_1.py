"""Model files of format 1, which open by a new fit on the sales that they hold."""

import warnings
from collections.abc import Hashable
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from geoknn.valuation.fitted import Fitted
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
        learner.features = [label(a["name"]) for a in self.document["encoding"]["attributes"]]
        table = self.columns.assign(**{name: self.numbers[name].array for name in ("lat", "lon")})
        if date is not None:
            table[date] = to_dates(self.numbers["day"].to_numpy())
        fitted = learner.fit(table, self.numbers["price"].rename(price_name)).fitted_

        # Positions and verdicts are those of the table that was first fitted.
        intake, row = fitted.intake, self.numbers["row"].to_numpy()
        rejected = intake.rejected.assign(row=row[intake.rejected["row"]])
        rejected = pd.concat([rejected, self.rejected]).sort_values("row")
        left_out = {label(name): why for name, why in self.document["left_out"]}
        sales = replace(intake.sales, row=row[intake.sales.row])
        return replace(
            fitted, intake=replace(intake, sales=sales, rejected=rejected, left_out=left_out)
        )


def label(name: Any) -> Hashable:
    """A column's name as it was before JSON made a list of a tuple."""
    return tuple(name) if isinstance(name, list) else name
