"""Which sales a backtest holds out. The choice follows from their contents, never their order."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from geoknn.errors import InputError
from geoknn.search.sphere import EARTH_RADIUS_M, unit_vectors

Split = Literal["auto", "time", "random", "blocks"]
Mask = NDArray[np.bool_]

_BLOCKS_ACROSS = 12
_SPOT_AND_PRICE = ["lat", "lon", "price"]


@dataclass(frozen=True)
class Holdout:
    """The rows to fit on and the rows to test on. A row in neither repeats a test row."""

    split: str
    description: str
    train: Mask
    test: Mask
    cutoff: pd.Timestamp | None = None


def hold_out(
    sales: pd.DataFrame, *, split: Split, test_share: float, block_m: float | None, seed: int
) -> Holdout:
    """Split sales that have `lat`, `lon` and `price`, and perhaps a `date` and an `id`."""
    if split in ("auto", "time") and "date" in sales:
        later = _forward_in_time(sales, test_share)
        if later is not None:
            return later
    if split == "time":
        raise InputError(
            "A split in time needs sales on two days or more. Name their date column with "
            "--date COL (in Python, Valuer(date=...)), or use the random split."
        )
    if split == "blocks":
        return _by_blocks(sales, test_share, block_m, seed)
    test = _draw(sales[_SPOT_AND_PRICE], sales, test_share, seed)
    if not test.any():
        raise InputError("The sales are all of one home or one deed, so none can be held out.")
    return Holdout("random", f"{_counts(test, ~test)}, drawn at random.", ~test, test)


def _forward_in_time(sales: pd.DataFrame, test_share: float) -> Holdout | None:
    day = sales["date"]
    test = _lowest(-pd.factorize(day, sort=True)[0], test_share)
    if not test.any():
        return None
    # A sale that was recorded twice, on either side of the cutoff, would give its price away.
    record = sales.groupby(_SPOT_AND_PRICE).ngroup().to_numpy()
    train = ~np.isin(record, record[test])
    cutoff = day[test].min()
    text = f"{_counts(test, train)}, forward in time: the test sales date from {cutoff:%Y-%m-%d}."
    return Holdout("time", text, train, test, cutoff)


def _by_blocks(sales: pd.DataFrame, test_share: float, block_m: float | None, seed: int) -> Holdout:
    points = EARTH_RADIUS_M * unit_vectors(sales["lat"], sales["lon"])
    centre = np.median(points, axis=0)
    if block_m is None:
        width_m = 2 * np.quantile(np.linalg.norm(points - centre, axis=1), 0.9)
        block_m = max(float(f"{width_m / _BLOCKS_ACROSS:.2g}"), 1.0)
    # Squares in the plane that touches the Earth at the centre, so that no meridian is special.
    lon, lat = np.arctan2(centre[1], centre[0]), np.arctan2(centre[2], np.hypot(*centre[:2]))
    east = [-np.sin(lon), np.cos(lon), 0.0]
    north = [-np.sin(lat) * np.cos(lon), -np.sin(lat) * np.sin(lon), np.cos(lat)]
    squares = np.rint(points @ np.transpose([east, north]) / block_m).astype(np.int64)
    test = _draw(pd.DataFrame(squares), sales, test_share, seed)
    if not test.any():
        raise InputError(
            f"All the sales lie in one block of {block_m:,.0f} m. Give a smaller --block "
            "(in Python, block_m=), or use the random split."
        )
    text = f"{_counts(test, ~test)}, by whole squares of {block_m:,.0f} m drawn at random."
    return Holdout("blocks", text, ~test, test)


def _draw(lots: pd.DataFrame, sales: pd.DataFrame, share: float, seed: int) -> Mask:
    """A random `share` of rows. Equal rows of `lots` go together, and so do related sales."""
    lot = pd.util.hash_pandas_object(lots, index=False).to_numpy()
    ticket = pd.util.hash_array(lot ^ np.random.default_rng(seed).integers(2**63, dtype=np.uint64))
    return _lowest(pd.Series(ticket).groupby(_families(sales)).transform("min").to_numpy(), share)


def _families(sales: pd.DataFrame) -> NDArray[np.integer]:
    """One label for sales that may be of one deed or of one home."""
    rows = pd.Series(np.arange(len(sales)), index=sales.index)
    firsts = [
        rows.groupby([sales[name] for name in key]).transform("min").fillna(rows).astype(np.int64)
        for key in (_SPOT_AND_PRICE, ["date", "price"], ["id"])
        if {*key} <= {*sales.columns}
    ]
    edges = (np.tile(rows, len(firsts)), np.concatenate(firsts))
    graph = coo_array((np.ones(len(edges[0])), edges), shape=(len(rows), len(rows)))
    return connected_components(graph, directed=False)[1]


def _lowest(keys: NDArray[np.integer], share: float) -> Mask:
    """The rows with the lowest keys, as near to `share` as whole keys allow, but never all."""
    distinct, counts = np.unique(keys, return_counts=True)
    if len(distinct) < 2:
        return np.zeros(len(keys), dtype=bool)
    return keys <= distinct[np.abs(counts.cumsum()[:-1] - share * len(keys)).argmin()]


def _counts(test: Mask, train: Mask) -> str:
    return f"Fitted on {train.sum():,} sales and tested on {test.sum():,}"
