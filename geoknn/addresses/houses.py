"""A book's houses, sorted by street, place and number, so that one is found by bisection."""

from array import array
from bisect import bisect_left, bisect_right

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geoknn.addresses.places import Places
from geoknn.addresses.rows import BookRows, Codes
from geoknn.locations import Floats

Stretch = tuple[int, int]  # where one street's houses in one place start and stop


class Houses:
    """The index of a book. A house is known by its position here; `row` is that in the book."""

    def __init__(self, rows: BookRows, lat: Floats, lon: Floats) -> None:
        self.vocabulary, self.parser, self.streets = rows.vocabulary, rows.parser, rows.streets
        self.places = Places(rows.places, rows.place_reader, rows.vocabulary)
        self._suffix, self._unit, self._label = rows.suffix, rows.unit, rows.label

        is_located = np.isfinite(lat) & ((lat != 0) | (lon != 0))
        usable = np.flatnonzero((rows.street >= 0) & (rows.number >= 0) & is_located)
        n_places = len(rows.places)
        street_and_place = (rows.street * n_places + rows.place)[usable]
        stretch, pairs = pd.factorize(street_and_place, sort=True)
        self.row = usable[np.argsort(stretch << 32 | rows.number[usable], kind="stable")]
        self.lat, self.lon = lat[self.row], lon[self.row]
        self.numbers = array("i", rows.number[self.row].astype(np.intc).tobytes())
        self.stretches: dict[int, dict[int, Stretch]] = {}
        start = 0
        for pair, stop in zip(pairs.tolist(), np.bincount(stretch).cumsum().tolist(), strict=True):
            self.stretches.setdefault(pair // n_places, {})[pair % n_places] = (start, stop)
            start = stop

    def stretches_in(self, streets: list[int], places: frozenset[int] | None) -> list[Stretch]:
        """The stretches of these streets in these places, or anywhere if `places` is None."""
        found: list[Stretch] = []
        for street in streets:
            own = self.stretches.get(street, {})
            if places is None:
                found += own.values()
                continue
            for place in own if len(own) <= len(places) else sorted(places):
                if place in own and place in places:
                    found.append(own[place])
        return found

    def at(self, stretch: Stretch, number: int) -> range:
        """The houses of a stretch that have this number."""
        start, stop = stretch
        start = bisect_left(self.numbers, number, start, stop)
        return range(start, bisect_right(self.numbers, number, start, stop))

    def around(self, stretch: Stretch, number: int) -> list[int]:
        """The houses of a stretch with this number, and with the next below and above it."""
        same = self.at(stretch, number)
        beside = [house for house in (same.start - 1, same.stop) if house in range(*stretch)]
        return [*same, *(h for house in beside for h in self.at(stretch, self.numbers[house]))]

    def spot(self, house: int) -> tuple[float, float]:
        return self.lat.item(house), self.lon.item(house)

    def suffix(self, house: int) -> str:
        return self._suffix.of(self.row.item(house))

    def unit(self, house: int) -> str:
        return self._unit.of(self.row.item(house))

    def label(self, house: int) -> str:
        """The address as the book writes it."""
        row = self.row.item(house)
        return "".join([texts[codes.item(row)] for codes, texts in self._label])

    def labels(self, houses: Codes) -> NDArray[np.object_]:
        """`label` for many houses at once."""
        rows = self.row[houses]
        pieces = [np.array(texts, dtype=object)[codes[rows]] for codes, texts in self._label]
        return np.asarray(np.add.reduce(pieces))
