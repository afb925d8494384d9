"""Attribute columns to numbers: floats, category codes, and a centre and scale."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geoknn.errors import InputError, listed

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

MISSING = -1
UNSEEN = -2
SCALINGS = ("standard", "minmax", "robust")

_TRUTHS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_WHOLE_NUMBER = re.compile(r"(-?)0*(\d+)(?:\.0*)?")


def to_floats(column: pd.Series) -> Floats:
    """The column as numbers; NaN where it is blank, infinite or no number.

    Truth values are 0 and 1, dates are days since 1970, and durations are days.
    """
    if column.dtype.kind in "biuf":
        values = column.to_numpy(dtype=np.float64, na_value=np.nan)
        return np.where(np.isfinite(values), values, np.nan)
    if column.dtype.kind == "M":
        return to_floats(column - pd.Timestamp(0, unit="s", tz=column.dt.tz))
    if column.dtype.kind == "m":
        return to_floats(column.dt.total_seconds() / 86_400)
    codes, distinct = pd.factorize(column)
    return np.append(_objects_to_floats(pd.Series(np.asarray(distinct))), np.nan)[codes]


def _objects_to_floats(values: pd.Series) -> Floats:
    kind = pd.api.types.infer_dtype(values)
    if kind in ("date", "datetime", "datetime64"):
        return to_floats(pd.to_datetime(values, utc=True))
    if kind in ("floating", "integer", "mixed-integer-float", "decimal", "boolean"):
        return to_floats(values.astype(np.float64))
    text = values.astype("string").str.strip().str.lower()
    numbers = to_floats(pd.to_numeric(text, errors="coerce"))
    return np.where(np.isnan(numbers), text.map(_TRUTHS).astype(np.float64), numbers)


def is_blank(column: pd.Series) -> NDArray[np.bool_]:
    """Where the column holds nothing: a missing value, or only spaces."""
    if column.dtype.kind in "biufmM":
        return column.isna().to_numpy()
    return level_codes(column, []) == MISSING


def holds_numbers(column: pd.Series) -> bool:
    """Whether every cell is a number or blank, and none is a word or a code such as 06037."""
    if column.dtype.kind in "biufmM":
        return True
    cells = pd.Series(column.dropna().unique(), dtype=object)
    is_label = cells.astype(str).str.strip().str.contains(r"^(?:0\d|[A-Za-z])").any()
    return not is_label and bool((np.isnan(to_floats(cells)) == is_blank(cells)).all())


def level_key(value: Any) -> str:
    """One spelling for a category: 98178, 98178.0 and " 98178" agree, as do Flat and FLAT."""
    if type(value) is int:
        return str(value)
    if not isinstance(value, str) and pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if isinstance(value, bool | np.bool_):
        value = int(value)
    text = " ".join(unicodedata.normalize("NFKC", str(value)).casefold().split())
    if text in ("true", "false"):
        return str(int(_TRUTHS[text]))
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] + whole[2] if whole else text


def fit_levels(column: pd.Series) -> list[str]:
    """The keys of the categories in the column, sorted."""
    return sorted({level_key(value) for value in column.unique().tolist()} - {""})


def level_codes(column: pd.Series, levels: Sequence[str]) -> Ints:
    """Each row's position in `levels`, or `MISSING`, or `UNSEEN`."""
    position = {level: code for code, level in enumerate(levels)} | {"": MISSING}
    codes, distinct = pd.factorize(column)
    found = [position.get(level_key(value), UNSEEN) for value in distinct.tolist()]
    return np.array([*found, MISSING], dtype=np.int64)[codes]


def centre_and_scale(values: Floats, scaling: str = "standard") -> tuple[float, float]:
    """Mean and standard deviation, minimum and range, or median and interquartile range.

    Gaps are ignored. The scale is always positive, and is in the unit of the values.
    """
    if scaling not in SCALINGS:
        raise InputError(f"Unknown scaling {scaling!r}. Choose from {listed(SCALINGS)}.")
    ordered = np.sort(values[np.isfinite(values)])
    if len(ordered) == 0:
        return 0.0, 1.0
    low, high = float(ordered[0]), float(ordered[-1])
    if low == high:
        return low, abs(low) or 1.0
    if scaling == "minmax":
        return low, high - low
    if scaling == "robust":
        lower, median, upper = np.quantile(ordered, [0.25, 0.5, 0.75])
        return float(median), float(upper - lower or ordered.std())
    return float(ordered.mean()), float(ordered.std())


def robust_sigma(residual: Floats) -> float:
    """The standard deviation that the median size of `residual` implies; always positive."""
    return float(np.median(np.abs(residual))) / 0.6745 + 1e-9


def content_ranks(*tables: NDArray[Any]) -> Ints:
    """Dense ranks of rows, by each column of each table in turn. Equal rows share a rank."""
    n_rows = len(tables[0])
    ranks = np.zeros(n_rows, dtype=np.int64)
    for column in (column for table in tables for column in np.atleast_2d(table.T)):
        if ranks.max(initial=0) >= n_rows - 1:
            break
        codes = np.unique(column, return_inverse=True)[1]
        ranks = np.unique(ranks * n_rows + codes, return_inverse=True)[1]
    return ranks
