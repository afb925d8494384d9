"""Valuing homes from comparable sales."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, fields
from numbers import Real
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd

from geoknn.arrays import Floats
from geoknn.columns.numbers import to_floats
from geoknn.errors import InputError
from geoknn.neighbors.distance import MixedDistance
from geoknn.parameters import Regressor
from geoknn.partitions import is_dask_frame, map_partitions
from geoknn.valuation import explanation, storage
from geoknn.valuation.appraisal import Appraisal, Request
from geoknn.valuation.candidates import Limits
from geoknn.valuation.fitted import Fitted, fit_sales
from geoknn.valuation.sales import columns_named, read_days, read_sales, to_dates


@dataclass(kw_only=True, eq=False, repr=False)
class Valuer(Regressor):
    """Values a home as the weighted geometric mean of its comparables' adjusted prices.

    It works wherever a scikit-learn regressor does. Tables are GeoDataFrames in any CRS, or have
    columns named like `lat` and `lon`. The limits on comparables, `own_sales`, `as_of` and
    `n_jobs` take effect when valuing, so `set_params` changes them without a new fit.

    Parameters
    ----------
    date : the column of sale dates. Without one there is no market index.
    features : the attribute columns; `[]` for location alone. By default all other columns,
        less identifiers, free text and what derives from the price or the date.
    id : the column that identifies a home. Its own sales are then no comparables.
    as_of : the date to value at. `fit` uses no later sale.
    metric : a `MixedDistance` that chooses the comparables, in place of the learned distance.
    max_distance_m : the farthest that a comparable may be, in metres.
    max_age_days : the most days between a comparable's sale and the valuation date.
    same : columns in which a comparable must equal the home, such as its type.
    own_sales : let a home's own sales be comparables.
    date_format : as for `strptime`, where the dates do not tell day from month.
    n_jobs : threads; all cores by default. No result depends on it.
    """

    date: Hashable | None = None
    features: Sequence[Hashable] | None = None
    id: Hashable | None = None
    as_of: Any = None
    metric: MixedDistance | None = None
    max_distance_m: float | None = None
    max_age_days: float | None = None
    same: Sequence[Hashable] | None = None
    own_sales: bool = False
    date_format: str | None = None
    n_jobs: int | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from the sales `X` and their prices `y`. Doubtful sales go to `rejected_`.

        A sale's price is trusted in proportion to its `sample_weight`.
        """
        self._limits()
        last_day = self._day(self.as_of, is_dated=self.date is not None)
        named = {"date": self.date, "id": self.id, "features": self.features}
        sales = read_sales(X, y, **named, date_format=self.date_format)  # type: ignore[arg-type]
        self.fitted_ = fit_sales(
            sales,
            sample_weight,
            last_day=np.inf if last_day is None else last_day,
            metric=self.metric,
            same=columns_named(sales.table, self.same),
            n_jobs=self.n_jobs,
        )
        return self

    def predict(self, X: Any) -> Floats:
        """The value of each home, NaN where `appraise` gives a reason."""
        return self._appraisal(X, None, explain=False).value

    def appraise(
        self, X: Any, *, level: float = 0.8, as_of: Any = None, strict: bool = True
    ) -> pd.DataFrame:
        """For each home: value, low, high, fsd, status, reason, as_of and nearest_comp_m.

        The price falls between `low` and `high` with probability `level`, and within about `fsd`
        (a fraction) of the value two times in three. A home is valued at `as_of`, else at its own
        date, else at the last sale's. A Dask frame gives a lazy Dask frame. If most locations are
        swapped or not in degrees, that is an error, unless `strict` is False.
        """
        check_level(level)
        if is_dask_frame(X):
            return map_partitions(self, "appraise", X, level=level, as_of=as_of)
        return self._appraisal(X, as_of, explain=False, strict=strict).table(level)

    def comparables(self, X: Any, *, as_of: Any = None) -> pd.DataFrame:
        """One line for each comparable of each valued home, the heaviest first.

        `adjusted_price` is `price` times the time, attribute and local adjustments, and the
        `adjustment_NAME` columns multiply to the attribute adjustment. `subject` and `sale` are
        index labels of `X` and of the sales.
        """
        table = self._appraisal(X, as_of, explain=True).comparables()
        return table.drop(columns=["subject_row", "sale_row"])

    def explain(
        self, X: Any, *, level: float = 0.8, as_of: Any = None, strict: bool = True
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """`appraise` and `comparables` from one pass. The comparables also have `subject_row` and
        `sale_row`, positions in `X` and in `sales_`, for tables whose labels repeat."""
        check_level(level)
        appraisal = self._appraisal(X, as_of, explain=True, strict=strict)
        return appraisal.table(level), appraisal.comparables()

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of price. A refused home counts as valued at the sales' median."""
        from sklearn.metrics import r2_score

        value = np.nan_to_num(self.predict(X), nan=float(np.median(self._fitted.stock.price)))
        price = to_floats(pd.Series(y))
        known = price > 0
        weight = None if sample_weight is None else np.asarray(sample_weight)[known]
        return float(r2_score(price[known], value[known], sample_weight=weight))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model, whole or not at all. The file holds the sales."""
        options = {name: getattr(self, name) for name in _SAVED_OPTIONS}
        if (day := self._day(self.as_of, is_dated=True)) is not None:
            options["as_of"] = str(np.datetime64(int(day), "D"))
        storage.save(path, options, self._fitted)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """The valuer that `save` wrote, in this or an earlier release."""
        options, fitted = storage.load(path, _SAVED_OPTIONS)
        valuer = cls(**options, metric=fitted.model.market.metric)
        valuer.fitted_ = fitted
        return valuer

    @property
    def features_(self) -> list[Hashable]:
        """The attributes in use."""
        return [term.name for term in self._fitted.model.encoding.attributes]

    @property
    def left_out_(self) -> dict[Hashable, str]:
        """Why each other column is no attribute."""
        return self._fitted.left_out

    @property
    def sales_(self) -> pd.DataFrame:
        """The sales that were kept: lat, lon, price, date, id, address and attributes."""
        return self._fitted.stock.to_frame()

    @property
    def rejected_(self) -> pd.DataFrame:
        """The sales that were set aside: `row` (a position in `X`), `status` and `reason`."""
        return self._fitted.rejected

    @property
    def price_name_(self) -> str:
        """The name of the prices that were fitted."""
        return self._fitted.stock.price_name

    @property
    def last_sale_(self) -> pd.Timestamp | None:
        """The date of the newest sale, if there are dates."""
        stock = self._fitted.stock
        return None if stock.date is None else pd.Timestamp(to_dates(stock.day).max())

    @property
    def scales_(self) -> pd.Series:
        """The difference that makes two homes half as alike, in each attribute's own unit (for a
        category, in standard deviations of its levels' prices), in metres and in days."""
        return explanation.scales(self._fitted)

    @property
    def adjustment_rates_(self) -> pd.DataFrame:
        """The `factor` on price at each `value` of each `attribute`, against the typical home."""
        return explanation.adjustment_rates(self._fitted)

    @property
    def market_index_(self) -> pd.Series:
        """Prices by date, 1 at the last sale. Empty without dates, or over less than 60 days."""
        return explanation.market_index(self._fitted.model)

    @property
    def typical_local_adjustment_(self) -> float:
        """The median size of the local adjustment among the sales; 0.02 is 2%."""
        return self._fitted.model.typical_local

    def typical_home(self) -> pd.DataFrame:
        """One row with each attribute's median or commonest value, and no location."""
        return explanation.typical_home(self._fitted)

    @property
    def _fitted(self) -> Fitted:
        self._check_fitted("fitted_")
        return self.fitted_

    def _appraisal(self, X: Any, as_of: Any, *, explain: bool, strict: bool = True) -> Appraisal:
        stock = self._fitted.stock
        day = self._day(self.as_of if as_of is None else as_of, is_dated=stock.date is not None)
        same = columns_named(stock.columns, self.same)
        request = Request(day, self._limits(), same, self.own_sales, self.date_format, self.n_jobs)
        return Appraisal(self._fitted, X, request, explain=explain, strict=strict)

    def _limits(self) -> Limits:
        given = {"max_distance_m": self.max_distance_m, "max_age_days": self.max_age_days}
        for name, limit in given.items():
            if limit is not None and not (isinstance(limit, Real) and float(limit) > 0):
                raise InputError(f"{name} must be a number above 0; got {limit!r}.")
        if self.max_age_days is not None and self.date is None:
            raise _needs_dates("A limit on the age of comparables")
        return Limits(*(np.inf if limit is None else float(limit) for limit in given.values()))

    def _day(self, as_of: Any, *, is_dated: bool) -> float | None:
        if as_of is None:
            return None
        if not is_dated:
            raise _needs_dates("A valuation date")
        day = read_days(pd.Series([as_of], name="as_of"), self.date_format)[0]
        if np.isnan(day):
            raise InputError(f"as_of is {as_of!r}, which is no date. Write it like 2024-12-31.")
        return float(day)


_SAVED_OPTIONS = [field.name for field in fields(Valuer) if field.name not in ("metric", "n_jobs")]


def check_level(level: float) -> None:
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise InputError(f"level must lie between 0 and 1, as 0.8 does for 80%; got {level!r}.")


def _needs_dates(what: str) -> InputError:
    return InputError(
        f"{what} needs the sales' dates. Name them with --date COL (in Python, date=)."
    )
