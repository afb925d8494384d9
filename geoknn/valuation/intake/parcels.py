"""Which sales are of one and the same home: by its id, or else by its spot and attributes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from geoknn.arrays import Floats, Ints, Mask
from geoknn.columns.keys import key_text, loose_keys
from geoknn.search.index import GeoIndex
from geoknn.search.sphere import distance_m
from geoknn.valuation.intake.attributes import Encoded
from geoknn.valuation.intake.encoded import NOBODY

SAME_SPOT_M = 1.5  # Coordinates rounded to five decimals move by less.
_SAME_PLOT_M = 250.0  # Ids that agree only without their punctuation must also be this near.
# A spot with more sales than this, or with more sizes of home, is a block of many dwellings.
_MOST_SALES = 6
_MOST_DWELLINGS = 3
_CHANGED_SHARE = 0.25  # Of the attributes: between two sales a home ages, and may be done up.


@dataclass(frozen=True)
class Dwellings:
    """Homes or sales, as far as needed to tell them apart."""

    lat: Floats
    lon: Floats
    encoded: Encoded
    ids: pd.Series | None

    @cached_property
    def keys(self) -> tuple[pd.Series, ...]:
        """The ids with their punctuation and without; neither if there are none."""
        if self.ids is None:
            return ()
        return key_text(self.ids).str.lower().str.lstrip("0"), loose_keys(self.ids)

    @cached_property
    def has_id(self) -> Mask:
        return self.keys[1].notna().to_numpy() if self.keys else np.zeros(len(self.lat), bool)


def number_parcels(sales: Dwellings, area: int | None) -> Ints:
    """A number for each sale, equal for those of one home. `area` is the floor area's column."""
    first = np.arange(len(sales.lat))
    if sales.ids is not None:
        first = np.where(sales.has_id, _same_id(sales, sales, is_loose_first=True), first)
    spots = pd.Series(sales.lat.round(4) + 1j * sales.lon.round(4))
    rows = np.flatnonzero(~sales.has_id & spots.duplicated(keep=False).to_numpy())
    twin = _same_spot(sales, rows, sales, area)
    first[rows] = np.where(twin == NOBODY, rows, first[twin])
    return first[first]


def find_parcels(
    homes: Dwellings, on_a_sale: Mask, sales: Dwellings, parcel: Ints, area: int | None
) -> Ints:
    """Each home's number among the sales' `parcel`, or `NOBODY`."""
    sale = np.full(len(homes.lat), NOBODY)
    if homes.ids is not None and sales.ids is not None:
        sale = _same_id(homes, sales, is_loose_first=False)
    rows = np.flatnonzero(on_a_sale & (sale == NOBODY))
    sale[rows] = _same_spot(homes, rows, sales, area)
    return np.where(sale == NOBODY, NOBODY, parcel[sale])


def _same_id(homes: Dwellings, sales: Dwellings, *, is_loose_first: bool) -> Ints:
    """The first sale with each home's id."""
    exact, loose = map(_first_with, homes.keys, sales.keys)
    apart_m = distance_m(homes.lat, homes.lon, sales.lat[loose], sales.lon[loose])
    loose = np.where(apart_m < _SAME_PLOT_M, loose, NOBODY)
    first, second = (loose, exact) if is_loose_first else (exact, loose)
    return np.where(homes.has_id, np.where(first == NOBODY, second, first), NOBODY)


def _first_with(keys: pd.Series, among: pd.Series) -> Ints:
    codes = pd.concat([among, keys]).factorize()[0]
    first = np.full(codes.max(initial=0) + 2, NOBODY)
    first[codes[: len(among)][::-1]] = np.arange(len(among))[::-1]
    first[-1] = NOBODY
    return first[codes[len(among) :]]


def _same_spot(homes: Dwellings, rows: Ints, sales: Dwellings, area: int | None) -> Ints:
    """The first sale on the spot of each of these homes that is like it, unless ids differ."""
    if not len(rows) or (homes.has_id[rows].all() and sales.has_id.all()):
        return np.full(len(rows), NOBODY)
    near = GeoIndex(lat=sales.lat, lon=sales.lon).query(
        lat=homes.lat[rows], lon=homes.lon[rows], k=min(_MOST_SALES + 1, len(sales.lat))
    )
    is_there = near.distance_m <= SAME_SPOT_M
    is_block = is_there.sum(axis=1) > _MOST_SALES
    if area is not None:
        sizes = np.sort(np.where(is_there, sales.encoded.z[near.index, area], np.nan), axis=1)
        is_block |= (np.diff(sizes, axis=1) > 0).sum(axis=1) >= _MOST_DWELLINGS
    home, rank = np.nonzero(is_there & ~is_block[:, None])
    row, sale = rows[home], near.index[home, rank]

    n_attributes = homes.encoded.place.shape[1]
    n_changed, n_known = np.zeros((2, len(row)))
    for j in range(n_attributes):
        known = ~(homes.encoded.unknown[row, j] | sales.encoded.unknown[sale, j])
        changed = known & (
            np.abs(homes.encoded.place[row, j] - sales.encoded.place[sale, j]) > 0.02
        )
        n_changed += changed * (n_attributes if j == area else 1)
        n_known += known
    is_same = (n_changed <= _CHANGED_SHARE * n_known) & ~(homes.has_id[row] & sales.has_id[sale])
    first = np.full(len(rows), len(sales.lat))
    np.minimum.at(first, home[is_same], sale[is_same])
    return np.where(first < len(sales.lat), first, NOBODY)
