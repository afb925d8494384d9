"""Valuing one table of homes: which rows can be valued, and the tables of results."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import pandas as pd

from geoknn.arrays import Floats
from geoknn.errors import listed
from geoknn.valuation.comparables import Limits
from geoknn.valuation.explanation import comparables_table
from geoknn.valuation.fitted import Fitted
from geoknn.valuation.intake.encoded import NOBODY
from geoknn.valuation.intake.sales import to_dates
from geoknn.valuation.intake.subjects import Subjects
from geoknn.valuation.intervals import ONE_SIGMA


class Appraisal:
    """The outcome of one pass. `table` may be called for any number of levels."""

    def __init__(
        self,
        fitted: Fitted,
        subjects: Subjects,
        limits: Limits,
        *,
        same: list[Hashable],
        own_sales: bool,
        explain: bool,
        n_jobs: int | None,
    ) -> None:
        self._fitted, self._subjects = fitted, subjects
        self._labels, self._refusals = subjects.labels, subjects.refusals
        self._rows = np.flatnonzero(self._refusals.ok)
        homes = fitted.model.calendar.dated(subjects.homes.take(self._rows))
        self._homes = replace(homes, parcel=np.full(len(homes), NOBODY)) if own_sales else homes
        kinds = subjects.kinds and (subjects.kinds[0][self._rows], subjects.kinds[1])
        self._values = fitted.model.value(
            self._homes, limits, kinds, explain=explain, n_jobs=n_jobs
        )
        unmatched = self._rows[np.isnan(self._values.log_value)]
        self._refusals.add(unmatched, "no_comparables", _why_unmatched(limits, same))

    @property
    def value(self) -> Floats:
        return self._by_row(np.exp(self._values.log_value))

    def table(self, level: float) -> pd.DataFrame:
        model, day = self._fitted.model, self._homes.day
        beyond = np.abs(day - np.clip(day, *model.calendar.seen))
        low, high = model.intervals.bounds(self._values.spread, beyond, level)
        below, above = model.intervals.bounds(self._values.spread, beyond, ONE_SIGMA)
        value, ok = self.value, self._refusals.ok
        verdicts = self._refusals.to_frame(self._labels)
        is_dated = self._fitted.intake.sales.date is not None
        columns = {
            "value": value,
            "low": value * self._by_row(np.exp(low)),
            "high": value * self._by_row(np.exp(high)),
            "fsd": self._by_row((above - below) / 2),
            "status": verdicts["status"].array,
            "reason": verdicts["reason"].array,
            "as_of": to_dates(np.where(is_dated, self._subjects.homes.day, np.nan)),
            "nearest_comp_m": np.where(
                ok, self._by_row(self._values.nearest_m), self._subjects.nearest_sale_m
            ),
            "notes": self._subjects.notes.to_series(self._labels).array,
        }
        return pd.DataFrame(columns, index=self._labels)

    def comparables(self) -> pd.DataFrame:
        return comparables_table(self._fitted, self._homes, self._values, self._rows, self._labels)

    def _by_row(self, values: Floats) -> Floats:
        spread_out = np.full(len(self._labels), np.nan)
        spread_out[self._rows] = values
        return np.where(self._refusals.ok, spread_out, np.nan)


def _why_unmatched(limits: Limits, same: list[Hashable]) -> str:
    wanted = [f"with the same {listed(same)}"] if same else []
    if limits.distance_m < np.inf:
        wanted.append(f"within {limits.distance_m:,g} m")
    if limits.age_days < np.inf:
        wanted.append(f"within {limits.age_days:,g} days")
    return "no sale " + (" and ".join(wanted) or "can be compared with it")
