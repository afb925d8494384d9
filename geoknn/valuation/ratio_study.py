"""The assessors' ratio study: how level, uniform and fair values are against sale prices."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from geoknn.errors import InputError

# From the IAAO Standard on Ratio Studies; the COD is that for single-family homes at large.
IAAO_RANGES = {
    "median_ratio": (0.90, 1.10),
    "cod": (5.0, 15.0),
    "prd": (0.98, 1.03),
    "prb": (-0.05, 0.05),
}


def ratio_statistics(value: ArrayLike, price: ArrayLike) -> dict[str, float]:
    """The median ratio, COD (in points), PRD and PRB of the pairs that have a value.

    No outlier is trimmed. A statistic that the pairs cannot give is NaN.
    """
    values, prices = np.asarray(value, dtype=np.float64), np.asarray(price, dtype=np.float64)
    if values.ndim != 1 or values.shape != prices.shape:
        raise InputError(
            f"A ratio study needs one value for each price; got {values.size} and {prices.size}."
        )
    if not (np.isfinite(prices) & (prices > 0)).all():
        raise InputError("A ratio study needs prices above zero. Leave the other sales out.")
    # Summing in sorted order makes even the last digit independent of the order of rows.
    order = np.lexsort((values, prices))
    order = order[~np.isnan(values[order])]
    values, prices = values[order], prices[order]
    if not len(order):
        return dict.fromkeys(IAAO_RANGES, np.nan)

    ratio = values / prices
    median = np.median(ratio)
    departure = ratio / median - 1
    doublings = np.log2((values / median + prices) / 2)
    centred = doublings - doublings.mean()
    has_slope = np.ptp(doublings) > 1e-12
    return {
        "median_ratio": float(median),
        "cod": float(100 * np.abs(departure).mean()),
        "prd": float(ratio.mean() * prices.sum() / values.sum()),
        "prb": float((centred * departure).sum() / (centred**2).sum()) if has_slope else np.nan,
    }


def ratio_study(value: ArrayLike, price: ArrayLike) -> pd.DataFrame:
    """One row for each statistic: its `value`, `iaao_low`, `iaao_high` and whether it `meets`."""
    study = pd.DataFrame.from_dict(IAAO_RANGES, orient="index", columns=["iaao_low", "iaao_high"])
    study.insert(0, "value", pd.Series(ratio_statistics(value, price)))
    return study.assign(meets=study["value"].between(study["iaao_low"], study["iaao_high"]))
