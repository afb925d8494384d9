"""The dates at which the market index is estimated."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from geoknn.arrays import Floats
from geoknn.neighbors.scaling import centre_and_scale
from geoknn.valuation.intake.encoded import Homes

MIN_INDEX_DAYS = 60
_MAX_INDEX_KNOTS = 180


@dataclass(frozen=True)
class Calendar:
    """Sale dates, with a knot about every month; one knot if they span too short a time."""

    centre: float
    scale: float
    knots: Floats
    seen: Floats

    @classmethod
    def fit(cls, days: Floats) -> Self:
        seen = np.array([days.min(), days.max()])
        centre, scale = centre_and_scale(days)
        span = np.ptp(seen)
        n_knots = min(int(span / 30) + 1, _MAX_INDEX_KNOTS) if span >= MIN_INDEX_DAYS else 1
        knots = (np.linspace(seen[1], seen[0], n_knots)[::-1] - centre) / scale
        return cls(centre, scale, knots, seen)

    @property
    def is_seen(self) -> np.ndarray:
        return np.ones(len(self.knots), dtype=bool)

    def standard(self, days: Floats) -> Floats:
        return np.clip((days - self.centre) / self.scale, self.knots[0], self.knots[-1])

    def natural(self, z: Floats) -> Floats:
        return z * self.scale + self.centre

    def dated(self, homes: Homes) -> Homes:
        """The homes with their date as a last attribute."""
        z = self.standard(homes.day)
        return replace(
            homes,
            z=np.column_stack([homes.z, z]),
            place=np.column_stack([homes.place, np.interp(z, self.knots, range(len(self.knots)))]),
            unknown=np.column_stack([homes.unknown, np.zeros(len(z), dtype=bool)]),
        )
