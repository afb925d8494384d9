"""`--where`: picking rows by conditions such as `type=flat` or `price>=50000`."""

import operator
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geoknn.cli import console
from geoknn.columns.dates import parse_dates
from geoknn.columns.numbers import parse_numbers
from geoknn.errors import InputError, listed
from geoknn.files.table import Table

_CONDITION = re.compile(r"(.+?)(!=|<=|>=|==|=|<|>)(.*)", re.DOTALL)
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def pick_rows(table: Table, conditions: Sequence[str]) -> Table:
    """The rows that meet every condition; equalities on one column are alternatives."""
    if not conditions:
        return table
    masks: dict[Any, NDArray[np.bool_]] = {}
    for condition in conditions:
        name, sign, text = split_condition(condition)
        column = table.column(name)
        met = _meets(table.frame[column], sign, text)
        if not met.any():
            common = table.frame[column].value_counts().index
            raise InputError(
                f"No row of {table.name} has {condition}. '{column}' holds {listed(common, 10)}."
            )
        key = (column,) if sign in ("=", "==") else condition
        masks[key] = masks.get(key, False) | met
    picked = np.logical_and.reduce(list(masks.values()))
    if not picked.any():
        raise InputError(f"No row of {table.name} meets all of {listed(conditions)}. Drop one.")
    console.say(f"--where keeps {picked.sum():,} of {len(picked):,} rows of {table.name}.")
    return table.take(picked)


def split_condition(condition: str) -> tuple[str, str, str]:
    """The column's name, the sign and the value."""
    parts = _CONDITION.fullmatch(condition)
    if parts is None:
        raise InputError(f"--where takes COL=VALUE, such as type=flat, not '{condition}'.")
    return parts[1].strip(), parts[2], parts[3].strip()


def _meets(cells: pd.Series, sign: str, text: str) -> NDArray[np.bool_]:
    if sign in _ORDERINGS:
        if not pd.api.types.is_datetime64_any_dtype(cells):
            cells = parse_numbers(cells)
        met = _ORDERINGS[sign](cells, _typed_like(cells, text))
    else:
        met = _equals(cells, text).fillna(False).astype(bool) ^ (sign == "!=")
    return np.asarray(met.to_numpy(dtype=bool, na_value=False))


def _equals(cells: pd.Series, text: str) -> pd.Series:
    if not text:
        return cells.isna()
    if pd.api.types.is_bool_dtype(cells):
        return cells == _TRUTHS.get(text.casefold(), text)
    if pd.api.types.is_datetime64_any_dtype(cells):
        return cells.dt.normalize() == _typed_like(cells, text)
    if pd.api.types.is_numeric_dtype(cells):
        return cells == _typed_like(cells, text)
    return cells.astype("string").str.casefold() == text.casefold()


def _typed_like(cells: pd.Series, text: str) -> Any:
    is_date = pd.api.types.is_datetime64_any_dtype(cells)
    typed = (parse_dates if is_date else parse_numbers)(pd.Series([text], name="--where")).iloc[0]
    if pd.isna(typed):
        kind = "date" if is_date else "number"
        raise InputError(f"--where compares '{cells.name}' with '{text}', which is not a {kind}.")
    return typed
