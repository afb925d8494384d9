"""The kept sales as the caller knows them, and reading homes the same way."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from geoknn.arrays import Floats, Ints
from geoknn.columns.categories import fit_levels, level_codes, level_key
from geoknn.columns.names import free_name, match_column
from geoknn.neighbors.distance import MixedDistance
from geoknn.refusals import Refusals
from geoknn.valuation.intake.attributes import Encoding
from geoknn.valuation.intake.encoded import NOBODY, Homes
from geoknn.valuation.intake.sales import to_dates


@dataclass(frozen=True)
class KeptSales:
    """Sales in the model's order. `columns` has their labels, attributes, id and address."""

    columns: pd.DataFrame
    lat: Floats
    lon: Floats
    day: Floats
    price: Floats
    weight: Floats  # The sample weights, with a mean of 1.
    row: Ints  # Position in the table that was fitted.
    price_name: str
    date: Hashable | None
    id: Hashable | None

    @cached_property
    def shown_row(self) -> Ints:
        """Each sale's position in `to_frame`."""
        return np.argsort(np.argsort(self.row))

    def to_frame(self) -> pd.DataFrame:
        """In the caller's order."""
        ours: dict[Hashable, object] = {"lat": self.lat, "lon": self.lon, "price": self.price}
        if self.date is not None:
            ours[self.date] = to_dates(self.day)
        clashes = {name: free_name(name, ours) for name in self.columns if name in ours}
        frames = [pd.DataFrame(ours), self.columns.rename(columns=clashes).reset_index(drop=True)]
        return pd.concat(frames, axis=1).set_axis(self.columns.index).iloc[np.argsort(self.row)]

    @property
    def parcel(self) -> Ints:
        """Equal for sales of one home. A sale without an id is a parcel of its own."""
        parcel = np.full(len(self.row), NOBODY) if self.id is None else self._parcels[0]
        return np.where(parcel == NOBODY, len(parcel) + np.arange(len(parcel)), parcel)

    def homes(self, encoding: Encoding, metric: MixedDistance | None) -> Homes:
        """The sales themselves, encoded."""
        place = self.lat, self.lon, self.day, self.parcel
        return encode_homes(encoding, metric, self.columns, place, Refusals(len(self.row)))

    def parcels(self, table: pd.DataFrame) -> Ints:
        column = None if self.id is None else match_column(table.columns, self.id)
        if column is None:
            return np.full(len(table), NOBODY)
        return self._parcels[1].get_indexer(_keys(table[column]))

    def kinds(self, table: pd.DataFrame, same: list[Hashable]) -> tuple[Ints, Ints]:
        """Numbers for the homes and for the sales, equal where all of `same` are."""
        own, theirs = np.zeros(len(table), np.int64), np.zeros(len(self.row), np.int64)
        for name in same:
            levels = fit_levels(self.columns[name])
            codes = [level_codes(frame[name], levels) for frame in (table, self.columns)]
            both = np.r_[own, theirs] * (len(levels) + 2) + np.concatenate(codes)
            own, theirs = np.split(pd.factorize(both)[0], [len(table)])
        return own, theirs

    @cached_property
    def _parcels(self) -> tuple[Ints, pd.Index]:
        """Each sale's parcel, and each parcel's id."""
        keys = _keys(self.columns[self.id])
        parcel, ids = keys.where(keys != "").factorize()
        return parcel, pd.Index(ids)


def encode_homes(
    encoding: Encoding,
    metric: MixedDistance | None,
    table: pd.DataFrame,
    place: tuple[Floats, Floats, Floats, Ints],
    refusals: Refusals,
) -> Homes:
    """`place` is latitude, longitude, day and parcel."""
    lat, lon, *_ = place
    points = np.empty((len(table), 0))
    if metric is not None:
        points = metric.encode(table.assign(lat=lat, lon=lon), refusals)
    return Homes.of(encoding.encode(table), *place, points)


def _keys(ids: pd.Series) -> pd.Index:
    return pd.Index(list(map(level_key, ids.tolist())), dtype=object)
