"""Guides: attributes, such as income, that are known in more detail than the figures.

A value rises with the amount by which a guide stands above the guide's own smoothed surface. The
rate is learnt from how districts differ from their neighbours, which is the finest evidence there
is and leaves out trends that the guide and the value merely share.
"""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from geoknn.arrays import Floats
from geoknn.columns.numbers import to_floats
from geoknn.errors import InputError, listed, missing_column
from geoknn.smoothing.districts import Districts
from geoknn.smoothing.fields import Field
from geoknn.smoothing.mesh import Stencil
from geoknn.smoothing.variables import Variable

_NEIGHBOURS = 6
_GAIN_FOR_LOG = 0.9  # the logarithm must leave less than this part of the unexplained variance


def guide_columns(
    frame: Any, names: Sequence[Hashable], table: str, *, optional: Sequence[Hashable] = ()
) -> Floats:
    """The guides as (rows, guides), NaN where a cell holds no number or a column is `optional`."""
    columns, values = getattr(frame, "columns", []), np.full((len(frame), len(names)), np.nan)
    for place, name in enumerate(names):
        if name in columns:
            values[:, place] = to_floats(frame[name])
        elif name not in optional:
            raise missing_column(name, columns, f"{table}, where it is needed as a guide")
    return values


class Guides:
    """How the guides `names` move one variable.

    `values` are the guides at the districts, and `logs` their logarithms there, or the means of
    those over the support. Whoever smooths the variable adds each guide's own surface to `fields`.
    """

    def __init__(
        self,
        names: Sequence[Hashable],
        values: Floats,
        logs: Floats,
        variable: Variable,
        districts: Districts,
    ) -> None:
        from geoknn.neighbors.neighbourhoods import Neighbourhoods

        usable = ~variable.filled & ~np.isnan(values).any(axis=1) & (variable.population > 0)
        if usable.sum() < len(names) + 3:
            raise InputError(
                f"Only {usable.sum()} districts have '{variable.name}', people and numbers in "
                f"{listed(names)}. Learning from guides takes {len(names) + 3} or more."
            )
        points = np.column_stack([districts.lat, districts.lon])[usable]
        weight = variable.population[usable]

        def regress() -> tuple[Floats, float, float]:
            table = np.column_stack([np.where(self.is_log, logs, values), variable.level])[usable]
            around = Neighbourhoods(points, table, sample_weight=weight)
            return _regression(table - around.leave_one_out(k=_NEIGHBOURS, n_jobs=1), weight)

        self._floor = values[usable].min(axis=0) / 10
        self.is_log = np.zeros(len(names), bool)
        best = regress()
        for guide in np.flatnonzero(np.isfinite(logs[usable]).all(axis=0)):
            self.is_log[guide] = True
            tried = regress()
            self.is_log[guide] = tried[1] < _GAIN_FOR_LOG * best[1]
            best = tried if self.is_log[guide] else best
        self.rates = best[0]
        self.at_districts = np.where(usable[:, None], np.where(self.is_log, logs, values), np.nan)
        self.fields: list[Field] = []
        self.summary = pd.DataFrame(
            {"rate": best[0], "per": np.where(self.is_log, "log", "unit"), "explained": best[2]},
            index=pd.Index(list(names), name="guide"),
        )

    def shift(self, places: Stencil | Floats, values: Floats) -> Floats:
        """What to add to the surface at places with these guides. A missing one adds nothing."""
        total = np.zeros(len(values))
        for guide, (rate, field) in enumerate(zip(self.rates, self.fields, strict=True)):
            own = values[:, guide]
            if self.is_log[guide]:
                own = np.log(np.maximum(own, self._floor[guide]))
            total += rate * np.nan_to_num(own - field.read(places).value)
        return total


def logarithms(values: Floats) -> Floats:
    """NaN throughout each column that holds 0 or less."""
    return np.log(np.where((values <= 0).any(axis=0), np.nan, values))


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
