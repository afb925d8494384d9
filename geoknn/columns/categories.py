"""Categories: one spelling for each level, and the levels as numbers."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geoknn.arrays import Ints

MISSING = -1
UNSEEN = -2
TRUTHS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_WHOLE_NUMBER = re.compile(r"(-?)0*(\d+)(?:\.0*)?")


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
        return str(int(TRUTHS[text]))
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


def is_blank(column: pd.Series) -> NDArray[np.bool_]:
    """Where the column holds nothing: a missing value, or only spaces."""
    if column.dtype.kind in "biufmM":
        return column.isna().to_numpy()
    return level_codes(column, []) == MISSING
