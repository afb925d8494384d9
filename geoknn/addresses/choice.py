"""Once the street is known: which of its houses an address means, or why none."""

from collections import defaultdict
from collections.abc import Iterable
from math import nan
from typing import NamedTuple

import numpy as np

from geoknn.addresses.houses import Houses, Stretch
from geoknn.addresses.parsing import NO_NUMBER, Reading
from geoknn.refusals import OK
from geoknn.search.sphere import distance_m

MOST_CANDIDATES = 3
NO_HOUSE = -1

_ONE_SITE_M = 500.0
_ONE_BUILDING_M = 100.0
_ANOTHER_STREET_M = 1_500.0
_MOST_STRETCHES = 12


class Match(NamedTuple):
    """The answer for one address: a house and its score, or a reason and candidates."""

    status: str
    house: int = NO_HOUSE
    score: float = nan
    reason: str = ""
    candidates: str = ""


def refusal(status: str, reason: str, candidates: Iterable[str] = ()) -> Match:
    listed = list(dict.fromkeys(candidates))[:MOST_CANDIDATES]
    return Match(status, reason=reason, candidates=" | ".join(listed))


class Chooser:
    """Chooses houses for one batch, and remembers the work on buildings that have many rows."""

    def __init__(self, houses: Houses) -> None:
        self._houses = houses
        self._units: dict[tuple[tuple[range, ...], str], dict[str, list[int]]] = {}
        self._chosen: dict[tuple[tuple[range, ...], str, str], int] = {}
        self._nearest: dict[tuple[Stretch, int], list[tuple[int, str]]] = {}

    def choose(self, reading: Reading, stretches: list[Stretch], score: float) -> Match:
        """The house with the reading's number on these stretches of street."""
        if reading.number == NO_NUMBER:
            return refusal("no_number", "no house number", self.nearest(stretches, NO_NUMBER))
        house = self._house(reading, stretches)
        if house is None and (other := self._houses.parser.other_numbers(reading)):
            house, score = self._house(other, stretches), score - 0.05
        if house is None:
            reason = f"the book has no number {reading.number}{reading.suffix} in this street"
            return refusal("unknown_number", reason, self.nearest(stretches, reading.number))
        if house == NO_HOUSE or (stretches[1:] and self._has_rival(house, stretches)):
            reason = "this address may be in more than one place; add its postcode and town"
            return refusal("ambiguous", reason, self.nearest(stretches, reading.number))
        return Match(OK, house, score)

    def nearest(self, stretches: list[Stretch], number: int) -> list[str]:
        """The addresses on these stretches whose numbers are nearest to `number`."""
        if len(stretches) > _MOST_STRETCHES:
            stretches = sorted(stretches, key=lambda stretch: self._order(stretch, number))
        found = [pair for one in stretches[:_MOST_STRETCHES] for pair in self._around(one, number)]
        return [label for _, label in sorted(found)[:MOST_CANDIDATES]]

    def _order(self, stretch: Stretch, number: int) -> tuple[bool, int]:
        return not self._houses.at(stretch, number), stretch[0]

    def _around(self, stretch: Stretch, number: int) -> list[tuple[int, str]]:
        if (stretch, number) not in self._nearest:
            houses = self._houses
            pairs = {
                (abs(houses.numbers[house] - number), houses.label(house))
                for house in houses.around(stretch, number)
            }
            self._nearest[stretch, number] = sorted(pairs)[:MOST_CANDIDATES]
        return self._nearest[stretch, number]

    def _house(self, reading: Reading, stretches: list[Stretch]) -> int | None:
        """None if no row has the number, and `NO_HOUSE` if rows far apart have it."""
        houses = self._houses
        runs = tuple([run for stretch in stretches if (run := houses.at(stretch, reading.number))])
        if not runs:
            return None
        if len(runs) == 1 == len(runs[0]) and houses.suffix(runs[0][0]) == reading.suffix:
            return runs[0][0]
        key = (runs, reading.suffix)
        if key not in self._units:
            self._units[key] = self._by_unit(runs, reading.suffix)
        units = self._units[key]
        if not units:
            return None
        unit = reading.unit if reading.unit in units else ""
        if (*key, unit) not in self._chosen:
            rows = units[unit] if unit else [house for own in units.values() for house in own]
            self._chosen[*key, unit] = self._one_of(rows, units.get(unit, rows), runs)
        return self._chosen[*key, unit]

    def _by_unit(self, runs: tuple[range, ...], suffix: str) -> dict[str, list[int]]:
        """The rows with this suffix. Where a stretch has no `bis`, its `B` is the same."""
        houses, letters = self._houses, self._houses.vocabulary.suffix_letters
        letter = letters.get(suffix, suffix)
        units = defaultdict(list)
        for run in runs:
            suffixes = [(house, houses.suffix(house)) for house in run]
            exact = [house for house, own in suffixes if own == suffix]
            for house in exact or [h for h, own in suffixes if letters.get(own, own) == letter]:
                units[houses.unit(house)].append(house)
        return dict(units)

    def _one_of(self, rows: list[int], preferred: list[int], runs: tuple[range, ...]) -> int:
        """The middle one of the `preferred` rows, if `rows` agree on where the address is."""
        if len(rows) == 1:
            return rows[0]
        houses = self._houses
        lat, lon = houses.lat[rows], houses.lon[rows]
        is_one_place = any(min(rows) in run and max(rows) in run for run in runs)
        if not is_one_place and np.ptp(lat) > 0.01:
            return NO_HOUSE
        spots = [(houses.lat.item(house), houses.lon.item(house)) for house in preferred]
        middle = sorted(spots)[len(spots) // 2]
        apart_m = distance_m(lat, lon, *middle)
        if is_one_place:
            agree = 2 * np.count_nonzero(apart_m <= _ONE_SITE_M) > len(rows)
        else:
            agree = apart_m.max() <= _ONE_BUILDING_M
        there = [house for house, spot in zip(preferred, spots, strict=True) if spot == middle]
        return min(there, key=houses.label) if agree else NO_HOUSE

    def _has_rival(self, house: int, stretches: list[Stretch]) -> bool:
        """Whether a namesake street elsewhere has lower and higher numbers, so may have this."""
        houses = self._houses
        numbers, number = houses.numbers, houses.numbers[house]
        for start, stop in stretches:
            if numbers[start] < number < numbers[stop - 1] and not start <= house < stop:
                rivals = houses.around((start, stop), number)
                there = houses.lat[rivals], houses.lon[rivals]
                if (
                    distance_m(*there, houses.lat[house], houses.lon[house]).min()
                    > _ANOTHER_STREET_M
                ):
                    return True
        return False
