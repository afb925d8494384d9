"""Fitting, valuing, saving and loading: what `Valuer` and the command line share."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Real
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from geoknn.arrays import Floats, Mask
from geoknn.columns.schema import Schema, columns_named
from geoknn.errors import InputError
from geoknn.neighbors.distance import MixedDistance
from geoknn.partitions import is_dask_frame, map_partitions
from geoknn.valuation import explanation
from geoknn.valuation.appraisal import Appraisal
from geoknn.valuation.comparables import Limits
from geoknn.valuation.evaluation.area_index import Period, group_sales, index_table
from geoknn.valuation.fitted import Fitted, given_index
from geoknn.valuation.intake.preparation import Intake, prepare_sales
from geoknn.valuation.intake.sales import Sales, read_days, read_sales, to_dates
from geoknn.valuation.intake.subjects import Subjects, read_subjects
from geoknn.valuation.market_index import MarketIndex, read_index, yearly_rate
from geoknn.valuation.model_file import storage

Labels = Iterable[Hashable] | None


@dataclass(kw_only=True, eq=False, repr=False)
class BaseValuer:
    """The options and methods of `Valuer`, which documents them, without scikit-learn."""

    date: Hashable | None = None
    features: Sequence[Hashable] | None = None
    id: Hashable | None = None
    ignore: Sequence[Hashable] | None = None
    categorical: Sequence[Hashable] | None = None
    ordinal: Mapping[Hashable, Sequence[Any]] | None = None
    deed: Hashable | None = None
    address: Hashable | Sequence[Hashable] | None = None
    missing: Sequence[Any] | Mapping[Hashable, Sequence[Any]] | None = None
    as_of: Any = None
    trend: float | bool | str = "auto"
    market_index: pd.Series | Mapping[Any, float] | None = None
    monotonic: Mapping[Hashable, int] | None = None
    metric: MixedDistance | None = None
    max_comparables: int | None = None
    max_adjustment: float | None = None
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
        return self.fit_sales(self.read_sales(X, y), sample_weight)

    def read_sales(self, X: Any, y: Any) -> Sales:
        """The first half of `fit`: the sales in plain columns, with their attributes chosen."""
        self._limits()
        last_day = self._day(self.as_of, is_dated=self.date is not None)
        options = {name: getattr(self, name) for name in _COLUMN_OPTIONS}
        return read_sales(X, y, **options, last_day=np.inf if last_day is None else last_day)

    def fit_sales(self, sales: Sales, sample_weight: Any = None) -> Self:
        """The second half of `fit`: screen what `read_sales` gave, and learn from it."""
        last_day = self._day(self.as_of, is_dated=self.date is not None)
        # BLAS sums in another order on more threads, which would change the fit.
        with threadpool_limits(1, "blas"):
            intake = prepare_sales(
                sales,
                sample_weight,
                last_day=np.inf if last_day is None else last_day,
                metric=self.metric,
                same=columns_named(sales.table, self.same),
            )
        return self.fit_intake(intake)

    def fit_intake(self, intake: Intake) -> Self:
        """The last step of `fit`: learn from sales that have been screened."""
        index = given_index(intake, self.market_index, self.date_format)
        with threadpool_limits(1, "blas"):
            self.fitted_ = Fitted.learn(intake, self.monotonic, index, self.n_jobs)
        return self

    def predict(self, X: Any) -> Floats:
        """The value of each home, NaN where `appraise` gives a reason."""
        return self.appraisal(X).value

    def appraise(
        self,
        X: Any,
        *,
        level: float = 0.8,
        as_of: Any = None,
        exclude: Labels = None,
        strict: bool = True,
    ) -> pd.DataFrame:
        """For each home: value, low, high, fsd, status, reason, as_of, nearest_comp_m and notes.

        The price falls between `low` and `high` with probability `level`, and within about `fsd`
        (a fraction) of the value two times in three. A home is valued at `as_of`, else at its own
        date, else at the last sale's. A Dask frame gives a lazy Dask frame. If most locations are
        swapped or not in degrees, that is an error, unless `strict` is False.
        """
        check_level(level)
        if is_dask_frame(X):
            return map_partitions(self, "appraise", X, level=level, as_of=as_of, exclude=exclude)
        return self.appraisal(X, as_of=as_of, exclude=exclude, strict=strict).table(level)

    def comparables(self, X: Any, *, as_of: Any = None, exclude: Labels = None) -> pd.DataFrame:
        """One line for each comparable of each valued home, the heaviest first.

        `adjusted_price` is `price` times the time, attribute and local adjustments, and the
        `adjustment_NAME` columns multiply to the attribute adjustment. `subject` and `sale` are
        index labels of `X` and of the sales.
        """
        table = self.appraisal(X, as_of=as_of, exclude=exclude, explain=True).comparables()
        return table.drop(columns=["subject_row", "sale_row"])

    def explain(
        self,
        X: Any,
        *,
        level: float = 0.8,
        as_of: Any = None,
        exclude: Labels = None,
        strict: bool = True,
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """`appraise` and `comparables` from one pass. The comparables also have `subject_row` and
        `sale_row`, positions in `X` and in `sales_`, for tables whose labels repeat."""
        check_level(level)
        appraisal = self.appraisal(X, as_of=as_of, exclude=exclude, explain=True, strict=strict)
        return appraisal.table(level), appraisal.comparables()

    def appraisal(
        self,
        X: Any,
        *,
        as_of: Any = None,
        exclude: Labels = None,
        explain: bool = False,
        strict: bool = True,
    ) -> Appraisal:
        """One pass over the homes, from which the other methods make their tables."""
        limits, index = self._limits(self._fitted.struck(exclude)), self._index()
        same = columns_named(self._fitted.intake.sales.columns, self.same)
        subjects = self._subjects(X, as_of, same, strict=strict)
        return Appraisal(
            self._fitted, subjects, limits, index, same=same, explain=explain, n_jobs=self.n_jobs
        )

    def own_sales_of(self, X: Any) -> pd.DataFrame:
        """One line for each kept sale of each home, the oldest first, used as evidence or not."""
        subjects = self._subjects(X, None, [], strict=False)
        return explanation.own_sales_table(self._fitted, subjects.homes.parcel, subjects.labels)

    def market_index_at(self, dates: Any) -> pd.Series:
        """The overall market index on these dates, projected where they follow the sales."""
        if self.date is None:
            raise _needs_dates("A market index")
        days = read_days(pd.Series(dates, name="dates"), self.date_format)
        return explanation.market_index(self._fitted, self._index(), days)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model, whole or not at all. The file holds the sales."""
        options = {name: getattr(self, name) for name in _SAVED_OPTIONS}
        if (day := self._day(self.as_of, is_dated=True)) is not None:
            options["as_of"] = str(np.datetime64(int(day), "D"))
        if self.market_index is not None:
            days, curve = read_index(self.market_index, self.date_format)
            options["market_index"] = dict(
                zip(np.datetime_as_string(to_dates(days), "D"), np.exp(curve), strict=True)
            )
        storage.save(path, options, self._fitted)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """The valuer that `save` wrote, in this or an earlier release."""
        options, stored = storage.load(path)
        valuer = cls(**options)
        valuer.fitted_ = stored if isinstance(stored, Fitted) else stored.refit(valuer, path)
        return valuer

    @property
    def features_(self) -> list[Hashable]:
        """The attributes in use."""
        return [term.name for term in self._fitted.intake.encoding.attributes]

    @property
    def left_out_(self) -> dict[Hashable, str]:
        """Why each other column is no attribute."""
        return self.schema_.left_out

    @property
    def schema_(self) -> Schema:
        """What each column of the sales means, and how it is written."""
        return self._fitted.intake.schema

    @property
    def columns_(self) -> pd.DataFrame:
        """Each column of the sales, with its `role`, its `unit` and the `reason` for the role."""
        return self.schema_.to_frame()

    @property
    def sales_(self) -> pd.DataFrame:
        """The sales that were kept: lat, lon, price, date, id, address and attributes."""
        return self._fitted.intake.sales.to_frame()

    @property
    def rejected_(self) -> pd.DataFrame:
        """The sales that were set aside: `row` (a position in `X`), `status` and `reason`."""
        return self._fitted.intake.rejected

    @property
    def set_aside_(self) -> pd.DataFrame:
        """The rows of `rejected_`, with each sale's place, price, date, id and address."""
        rejected, about = self.rejected_, self._fitted.intake.set_aside
        return about.assign(**{name: rejected[name].array for name in rejected})

    @property
    def price_name_(self) -> str:
        """The name of the prices that were fitted."""
        return self._fitted.intake.sales.price_name

    @property
    def last_sale_(self) -> pd.Timestamp | None:
        """The date of the newest sale, if there are dates."""
        sales = self._fitted.intake.sales
        return None if sales.date is None else pd.Timestamp(to_dates(sales.day).max())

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
        return explanation.market_index(self._fitted, self._index())

    @property
    def sale_residuals_(self) -> pd.DataFrame:
        """For each of `sales_`: its log price as `log_quality`, `log_index` and `level`, and the
        `residual` of that level from those of its comparables."""
        return explanation.sale_residuals(self._fitted)

    @property
    def typical_local_adjustment_(self) -> float:
        """The median size of the local adjustment among the sales; 0.02 is 2%."""
        return self._fitted.model.typical_local

    def index_by(
        self, areas: Any = None, *, period: Period = "auto", confidence: float = 0.95
    ) -> pd.DataFrame:
        """Give the market index of each area, with its interval and its count of sales.

        An area's index departs from the whole market's only as far as its own sales show.

        Parameters
        ----------
        areas : geopandas.GeoDataFrame, str or array-like, optional
            Polygons, named by their index; a column of `sales_`; or an area for each of the
            sales that were fitted. By default, the whole market.
        period : {"auto", "month", "quarter", "year"}, default "auto"
            The step of the index. "auto" is a month, or a quarter beyond ten years.
        confidence : float, default 0.95
            The level of the intervals.

        Returns
        -------
        pandas.DataFrame
            For each `area` and each period's last `date`: the `index`, which is 1 at the last
            sale, its interval from `low` to `high`, and the number `n` of sales in that period.

        Examples
        --------
        >>> import geoknn as gk
        >>> sales = gk.read("data/king_county_sales.csv").head(500)
        >>> valuer = gk.Valuer(date="date").fit(sales.drop(columns="price"), sales["price"])
        >>> index = valuer.index_by("zipcode", period="quarter")
        >>> index.pivot(index="date", columns="area", values="index").shape[0]
        5
        """
        return index_table(self, group_sales(self, areas), period, confidence)

    def typical_home(self) -> pd.DataFrame:
        """One row with each attribute's median or commonest value, and no location."""
        return explanation.typical_home(self._fitted)

    @property
    def _fitted(self) -> Fitted:
        if "fitted_" not in vars(self):
            from sklearn.exceptions import NotFittedError

            raise NotFittedError("This Valuer is not fitted yet. Call fit first.")
        return self.fitted_

    def _subjects(self, X: Any, as_of: Any, same: list[Hashable], *, strict: bool) -> Subjects:
        intake = self._fitted.intake
        as_of = self.as_of if as_of is None else as_of
        return read_subjects(
            intake,
            X,
            day=self._day(as_of, is_dated=intake.sales.date is not None),
            same=same,
            max_distance_m=self.max_distance_m,
            date_format=self.date_format,
            strict=strict,
            n_jobs=self.n_jobs,
        )

    def _index(self) -> MarketIndex:
        given = given_index(self._fitted.intake, self.market_index, self.date_format)
        return (given or self._fitted.model.index).following(self.trend)

    def _limits(self, struck: Mask | None = None) -> Limits:
        """Checks all options that take effect when valuing."""
        for what, is_given in (
            ("A limit on the age of comparables", self.max_age_days is not None),
            ("A trend", bool(yearly_rate(self.trend))),
            ("A market index", self.market_index is not None),
        ):
            if is_given and self.date is None:
                raise _needs_dates(what)
        return Limits.checked(self, struck)

    def _day(self, as_of: Any, *, is_dated: bool) -> float | None:
        if as_of is None:
            return None
        if not is_dated:
            raise _needs_dates("A valuation date")
        day = read_days(pd.Series([as_of], name="as_of"), self.date_format)[0]
        if np.isnan(day):
            raise InputError(f"as_of is {as_of!r}, which is no date. Write it like 2024-12-31.")
        return float(day)


_COLUMN_OPTIONS = (
    *("date", "id", "date_format", "features"),
    *("ignore", "categorical", "ordinal", "deed", "address", "missing"),
)
_SAVED_OPTIONS = [
    field.name for field in fields(BaseValuer) if field.name not in ("metric", "n_jobs")
]


def check_level(level: float) -> None:
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise InputError(f"level must lie between 0 and 1, as 0.8 does for 80%; got {level!r}.")


def _needs_dates(what: str) -> InputError:
    return InputError(f"{what} needs the sales' dates. Name their column with `date=`.")
