"""Guides: attributes, known at districts and targets alike, that move a value off the surface.

A target's value rises with the amount by which its guide stands above the guide's own smoothed
surface. The rate is learnt from how districts differ from their neighbours, which is the finest
evidence there is and leaves out trends that the guide and the value merely share.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from geoknn.columns.numbers import to_floats
from geoknn.errors import InputError, listed, missing_column
from geoknn.locations import Floats
from geoknn.neighbors.neighbourhoods import Neighbourhoods
from geoknn.smoothing.districts import Districts
from geoknn.smoothing.fields import Field
from geoknn.smoothing.variables import Variable

_NEIGHBOURS = 6
_GAIN_FOR_LOG = 0.9  # the logarithm must leave less than this part of the unexplained variance


def guide_columns(frame: pd.DataFrame, names: Sequence[Hashable], table: str) -> Floats:
    """The guides as (rows, guides), NaN where a cell holds no number."""
    columns = getattr(frame, "columns", [])
    for name in names:
        if name not in columns:
            raise missing_column(name, columns, f"{table}, where it is needed as a guide")
    return np.array([to_floats(frame[name]) for name in names]).reshape(len(names), len(frame)).T


class Guides:
    """How the guides `names`, with `values` at the districts, move one variable.

    `smooth` makes a surface in the way that the variable's own is made.
    """

    def __init__(
        self,
        names: Sequence[Hashable],
        values: Floats,
        variable: Variable,
        districts: Districts,
        smooth: Callable[[Variable], Field],
    ) -> None:
        usable = ~variable.filled & ~np.isnan(values).any(axis=1) & (variable.population > 0)
        if usable.sum() < len(names) + 3:
            raise InputError(
                f"Only {usable.sum()} districts have '{variable.name}', people and numbers in "
                f"{listed(names)}. Learning from guides takes {len(names) + 3} or more."
            )
        points = np.column_stack([districts.lat, districts.lon])[usable]
        weight = variable.population[usable]

        def regress() -> tuple[Floats, float, float]:
            table = np.column_stack([self._scaled(values[usable]), variable.level[usable]])
            around = Neighbourhoods(points, table, sample_weight=weight)
            return _regression(table - around.leave_one_out(k=_NEIGHBOURS, n_jobs=1), weight)

        self._floor = values[usable].min(axis=0) / 10
        self._logged = np.zeros(len(names), bool)
        best = regress()
        for guide in np.flatnonzero(self._floor > 0):
            self._logged[guide] = True
            tried = regress()
            self._logged[guide] = tried[1] < _GAIN_FOR_LOG * best[1]
            best = tried if self._logged[guide] else best
        self._rates = best[0]
        self.summary = pd.DataFrame(
            {"rate": best[0], "per": np.where(self._logged, "log", "unit"), "explained": best[2]},
            index=pd.Index(list(names), name="guide"),
        )

        self._surfaces = []
        for column in self._scaled(values).T:
            level = np.where(variable.filled, np.nan, column)
            as_guide = replace(variable, kind="value", level=level, bounds=(-np.inf, np.inf))
            unknown = np.isnan(level) | (variable.population == 0)
            self._surfaces.append(smooth(replace(as_guide, filled=unknown)))

    def shift(self, points: Floats, values: Floats) -> Floats:
        """What to add to the surface at `points`. A missing guide adds nothing."""
        total = np.zeros(len(points))
        for rate, surface, own in zip(
            self._rates, self._surfaces, self._scaled(values).T, strict=True
        ):
            total += rate * np.nan_to_num(own - surface.at(points).value)
        return total

    def _scaled(self, values: Floats) -> Floats:
        scaled, logged = values.copy(), self._logged
        scaled[:, logged] = np.log(np.maximum(values[:, logged], self._floor[logged]))
        return scaled


def _regression(contrasts: Floats, weight: Floats) -> tuple[Floats, float, float]:
    """Rates of the last column on the others, the variance left, and the share explained.

    The rates shrink to nothing as what they explain comes down to what chance would.
    """
    table = contrasts * np.sqrt(weight / weight.sum())[:, None]
    guides, target = table[:, :-1], table[:, -1]
    norms = np.linalg.norm(guides, axis=0)
    norms[norms == 0] = 1
    rates = np.linalg.lstsq(guides / norms, target, rcond=1e-6)[0] / norms
    left, total = float(((target - guides @ rates) ** 2).sum()), float((target**2).sum())
    if left >= total:
        return 0 * rates, left, 0.0
    n_effective = weight.sum() ** 2 / (weight**2).sum()
    by_chance = len(rates) * left / max(n_effective - len(rates) - 1, 1)
    return rates * max(0, 1 - 2 * by_chance / (total - left)), left, 1 - left / total
