"""How well a valuer would have done on sales that it had not seen."""

import json
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from geoknn.columns.categories import is_blank
from geoknn.columns.names import find_column
from geoknn.errors import InputError, LimitError, listed
from geoknn.neighbors.estimators import KNNRegressor
from geoknn.valuation.figures import bands, coverage, figures, figures_by, formatted
from geoknn.valuation.holdout import Split, hold_out
from geoknn.valuation.intake.sales import SALES, Sales, read_days, read_sales, to_dates
from geoknn.valuation.intake.screening import screen_records
from geoknn.valuation.ratio_study import ratio_study
from geoknn.valuation.valuer import Valuer, check_level

MAX_GROUPS = 5_000
_MOST_NUMBERS_UNBANDED = 100
_BASELINE_K = 10
_LEVELS = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


@dataclass(frozen=True, repr=False, eq=False)
class Backtest:
    """The outcome of `backtest`. Print it for a summary. Shares are fractions: 0.08 is 8%.

    Attributes:
        split: "time", "random" or "blocks"; `description` says it in a sentence.
        cutoff: The first day of the test sales, in a split in time.
        level: The level of the range from `low` to `high`.
        n_train: The number of sales that the valuer was given.
        set_aside: The sales in neither part, with their `row`, `status` and `reason`.
        valuer: The valuer, fitted on the training part.
        predictions: Each test sale: `lat`, `lon`, any `date`, `price`, the appraisal's columns,
            `error` (value / price - 1), `baseline` and `price_band`.
        overall: The figures of geoknn and of the baseline, a row each.
        by_price: The figures of each fifth of the prices.
        by: For each column asked for, the figures of each of its values.
        coverage: For each of several levels, the share of prices inside that range.
        ratio_study: Median ratio, COD, PRD and PRB beside the IAAO ranges.
    """

    split: str
    description: str
    cutoff: pd.Timestamp | None
    level: float
    n_train: int
    set_aside: pd.DataFrame
    valuer: Valuer
    predictions: pd.DataFrame
    overall: pd.DataFrame
    by_price: pd.DataFrame
    by: dict[Hashable, pd.DataFrame]
    coverage: pd.Series
    ratio_study: pd.DataFrame

    @property
    def n_test(self) -> int:
        return len(self.predictions)

    def to_dict(self) -> dict[str, Any]:
        """The figures as plain values that `json.dumps` takes; None where one is undefined."""
        ours, baseline = _records(self.overall).values()
        return {
            "split": self.split,
            "description": self.description,
            "cutoff": None if self.cutoff is None else f"{self.cutoff:%Y-%m-%d}",
            "level": self.level,
            "n_train": self.n_train,
            "n_test": self.n_test,
            "set_aside": self._set_aside_counts(),
            "features": [str(name) for name in self.valuer.features_],
            "overall": ours,
            "baseline": baseline,
            "ratio_study": _records(self.ratio_study),
            "coverage": _records(self.coverage),
            "by_price": _records(self.by_price),
            "by": {str(name): _records(table) for name, table in self.by.items()},
        }

    def __repr__(self) -> str:
        heading = [self.description, f"The range is the {100 * self.level:g}% range."]
        if counts := self._set_aside_counts():
            reasons = ", ".join(f"{count:,} {status}" for status, count in counts.items())
            heading.append(f"Set aside before the split: {reasons}.")
        study = self.ratio_study
        overall = formatted(self.overall).T
        ends = formatted(study[["iaao_low", "iaao_high"]].T)
        verdicts = study["meets"].map({True: "met", False: "not met"}).where(study["value"].notna())
        overall["IAAO range"] = pd.Series(
            {
                header: f"{' to '.join(ends[header])}: {verdict}"
                for header, verdict in zip(ends, verdicts.fillna("unknown"), strict=True)
            }
        )
        parts = ["\n".join(heading), overall.fillna("").to_string()]
        for name, table in [("price", self.by_price), *self.by.items()]:
            parts.append(f"By {name}\n{formatted(table).to_string(index_names=False)}")
        return "\n\n".join(parts)

    def _set_aside_counts(self) -> dict[str, int]:
        return {str(status): len(rows) for status, rows in self.set_aside.groupby("status")}


def backtest(
    valuer: Valuer,
    X: pd.DataFrame,
    y: ArrayLike,
    *,
    split: Split = "auto",
    test_share: float = 0.2,
    by: str | Sequence[Hashable] = (),
    level: float = 0.8,
    block_m: float | None = None,
    seed: int = 0,
) -> Backtest:
    """Fit a copy of `valuer` on part of the sales, and judge its values of the rest.

    Args:
        valuer: Gives the settings, and is left as it is. Sales after its `as_of` take no part.
        X: The sales, as for `Valuer.fit`.
        y: Their prices.
        split: "time" tests on the latest sales, "random" on a random draw, "blocks" on whole
            squares of the map. "auto" is "time" if the sales have dates, and else "random".
        test_share: The share of sales to test on. A day or a square is never divided.
        by: Columns of `X` to break the figures down by. Dates go by month, and a column of
            more than 100 different numbers by fifths.
        level: The share of prices that the range is to hold.
        block_m: The side of the squares in metres; by default about a twelfth of the market.
        seed: Picks another draw of sales or squares.
    """
    _check_options(valuer, split, test_share, level, block_m, seed)
    read = read_sales(
        X,
        y,
        date=valuer.date,
        id=valuer.id,
        features=valuer.features,
        date_format=valuer.date_format,
    )
    usable = np.sort(screen_records(read, _last_day(valuer)))
    refusals, sales = read.where.refusals, _facts(read)
    price = sales["price"].rename(read.price_name)
    if read.date is not None:
        # Read once, since one part alone may not tell day from month.
        X = X.copy()
        X[read.date] = sales["date"]
    groups = {name: _groups(X, name) for name in ([by] if isinstance(by, str) else by)}

    if len(usable) < 2:
        found = refusals.to_frame(X.index)["reason"].replace("", np.nan).dropna().unique()
        raise InputError(
            f"Only {len(usable)} of the {len(X):,} sales can be used: too few for a backtest. "
            f"Reasons for setting sales aside: {listed(found, most=3)}."
        )
    part = hold_out(
        sales.iloc[usable], split=split, test_share=test_share, block_m=block_m, seed=seed
    )
    train, test = usable[part.train], usable[part.test]
    repeats = usable[~part.train & ~part.test]
    refusals.add(repeats, "repeats_test_sale", "a test sale has the same place and price")

    try:
        fitted = replace(valuer, as_of=None).fit(X.iloc[train], price.iloc[train])
    except InputError as error:
        raise type(error)(f"With {len(test):,} sales held back for the test: {error}") from error
    homes = X.iloc[test]
    rows = _predictions(fitted, homes, sales.iloc[test], level)
    baseline = rows.assign(value=rows["baseline"], low=np.nan, high=np.nan)
    notes = refusals.to_frame(X.index)
    notes.insert(0, "row", np.arange(len(X)))
    return Backtest(
        split=part.split,
        description=part.description,
        cutoff=part.cutoff,
        level=level,
        n_train=len(train),
        set_aside=notes[~refusals.ok],
        valuer=fitted,
        predictions=rows,
        overall=pd.DataFrame([figures(rows), figures(baseline)], ["geoknn", "nearest sales"]),
        by_price=figures_by(rows, rows["price_band"]),
        by={name: figures_by(rows, group.iloc[test]) for name, group in groups.items()},
        coverage=_coverage_by_level(fitted, homes, rows, level),
        ratio_study=ratio_study(rows["value"], rows["price"]),
    )


def _check_options(
    valuer: Valuer, split: str, test_share: float, level: float, block_m: float | None, seed: int
) -> None:
    if not isinstance(valuer, Valuer):
        raise InputError(f"A backtest takes a gk.Valuer first; got {type(valuer).__name__}.")
    if split not in get_args(Split):
        raise InputError(f"The split is one of {listed(get_args(Split))}; got '{split}'.")
    check_level(level)
    if not 0 < test_share < 1:
        raise InputError(f"The test share is a fraction between 0 and 1; got {test_share}.")
    if block_m is not None and (split != "blocks" or not 1 <= block_m < np.inf):
        raise InputError(
            "The size of a block is 1 metre or more, and goes with --split blocks "
            f"(in Python, split='blocks'); got {block_m} with '{split}'."
        )
    if seed < 0:
        raise InputError(f"The seed is a whole number from 0 up; got {seed}.")


def _last_day(valuer: Valuer) -> float:
    if valuer.as_of is None:
        return np.inf
    day = read_days(pd.Series([valuer.as_of], name="as_of"), None)[0]
    if valuer.date is None or np.isnan(day):
        raise InputError(
            f"as_of needs sales with a date column, and a date like 2024-06-30; got {valuer.as_of}."
        )
    return float(day)


def _facts(read: Sales) -> pd.DataFrame:
    """What a split goes by."""
    facts = pd.DataFrame({"lat": read.where.lat, "lon": read.where.lon}, index=read.table.index)
    if read.id is not None:
        facts["id"] = read.table[read.id].where(~is_blank(read.table[read.id]))
    if read.date is not None:
        facts["date"] = to_dates(read.day)
    return facts.assign(price=read.price)


def _groups(X: pd.DataFrame, name: Any) -> pd.Series:
    column = X[find_column(X, name, SALES)]
    if pd.api.types.is_datetime64_any_dtype(column):
        return column.dt.strftime("%Y-%m")
    distinct = column.nunique()
    if pd.api.types.is_numeric_dtype(column) and distinct > _MOST_NUMBERS_UNBANDED:
        return pd.Series(bands(column.astype(np.float64)), index=X.index, name=name)
    if distinct > MAX_GROUPS:
        raise LimitError(
            f"Column '{name}' has {distinct:,} different values, and the figures can be broken "
            f"down by at most {MAX_GROUPS:,}. Choose a coarser column."
        )
    return column


def _predictions(
    fitted: Valuer, homes: pd.DataFrame, sales: pd.DataFrame, level: float
) -> pd.DataFrame:
    known = fitted.sales_
    nearest = KNNRegressor(k=_BASELINE_K, metric="haversine", n_jobs=fitted.n_jobs)
    nearest.fit(known[["lat", "lon"]], np.log(known["price"]))
    rows = pd.concat([sales, fitted.appraise(homes, level=level)], axis=1)
    return rows.assign(
        error=(rows["value"] - rows["price"]) / rows["price"],
        baseline=np.exp(nearest.predict(sales[["lat", "lon"]])),
        price_band=bands(rows["price"]),
    )


def _coverage_by_level(
    fitted: Valuer, homes: pd.DataFrame, rows: pd.DataFrame, level: float
) -> pd.Series:
    shares = {level: coverage(rows)}
    for other in set(_LEVELS) - {level}:
        shares[other] = coverage(fitted.appraise(homes, level=other).assign(price=rows["price"]))
    return pd.Series(shares, name="coverage").sort_index().rename_axis("level")


def _records(table: pd.DataFrame | pd.Series) -> dict[str, Any]:
    named = table.set_axis([str(label) for label in table.index])
    return dict(json.loads(named.to_json(orient="index", double_precision=12)))
