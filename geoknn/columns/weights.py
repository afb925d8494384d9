"""Sample weights."""

from typing import Any

import numpy as np
import pandas as pd

from geoknn.arrays import Floats
from geoknn.columns.numbers import to_floats
from geoknn.errors import InputError


def check_weights(
    weights: Any, n_rows: int, *, name: str = "sample_weight", allow_unknown: bool = False
) -> Floats:
    """One weight of 0 or more for each row, from numbers or their text; 1 if none is given.

    With `allow_unknown`, a gap is NaN and no error.
    """
    if isinstance(weights, str):
        raise InputError(f"{name} takes the numbers themselves, such as table['{weights}'].")
    if not isinstance(weights, pd.Series):
        given = np.asarray(1 if weights is None else weights)
        if given.ndim > 1:
            raise InputError(f"{name} has the shape {given.shape}. Give one number for each row.")
        weights = pd.Series(np.full(n_rows, given) if given.ndim == 0 else given, name=name)
    if len(weights) != n_rows:
        raise InputError(f"{name} has {len(weights):,} numbers, but there are {n_rows:,} rows.")
    values = to_floats(weights)
    if len(bad := np.flatnonzero(values < 0 if allow_unknown else ~(values >= 0))):
        raise InputError(
            f"{name} is {weights.iloc[bad[0]]} at position {bad[0]}. Give a number of 0 or more."
        )
    if n_rows and not (values > 0).any():
        raise InputError(f"Every weight in {name} is zero. At least one row needs a positive one.")
    return values
