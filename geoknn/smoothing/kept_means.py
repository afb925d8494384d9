"""The surface that keeps each district's figure.

It is area-to-point kriging, written with the inverse of the covariance, which is sparse: the node
values are those with the least slope that give every district its mean. Lengths are counted in
local district widths, so one setting serves a city block and a desert alike. A border resists
the more, the more its two sides differ in value and in density, as real breaks lie there.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from geoknn.locations import Floats
from geoknn.smoothing.fields import Readings
from geoknn.smoothing.layout import Layout, nodes_across, row_means
from geoknn.smoothing.mesh import laplacian
from geoknn.smoothing.solver import Link, smoothest
from geoknn.smoothing.variables import Variable, spread

_RANGE_IN_WIDTHS = 8  # beyond which the surface forgets a district and returns to the mean
_BREAK_IN_WIDTHS = 1 / 6  # the distance that a border counts as, for a contrast of 1
_DENSITY_CONTRAST = 1.5  # a factor of e in density, beside one standard deviation in value
_TRUST = 500.0  # of a district with the median population or more

_GOOD_GAP = 0.02  # in spreads between districts
_MOST_GAP = 0.035
_MOST_REFINEMENTS = 6
_MOST_NODES_TO_REFINE = 400_000
_STEEPEST = 0.003  # of the range per metre, along a link; diagonals and ripples add to it
_MOST_STIFFNESS = 30.0
_MOST_EASINGS = 8


class KeptMeans:
    """A fitted surface. `means` is its mean over each district, and `gap` how far those are from
    the figures: a population-weighted root mean square, in spreads between the districts."""

    def __init__(self, layout: Layout, variable: Variable) -> None:
        known = variable.level[~variable.filled]
        if np.ptp(known) <= 1e-9 * np.abs(known).max() and not _is_crowded(layout, variable):
            level = float(np.median(known))
            values, means = np.full(len(layout.nodes), level), np.full(len(layout.km2), level)
            fit = _Fit(values, values, means, np.zeros(len(means)))
        else:
            problem, fit = _close_fit(layout, variable)
            layout, fit = problem.layout, _eased(problem, fit)
        self.nodes, self._away_m, self._bounds = layout.nodes, layout.away_m, variable.bounds
        self._values, self.means, self.gap = fit.values, fit.means, fit.gap

    def at(self, points: Floats) -> Readings:
        value, node, node_m = self.nodes.average(self._values, points[:, 0], points[:, 1])
        return Readings(value.clip(*self._bounds), node_m + self._away_m[node], None)


class _Fit(NamedTuple):
    free: Floats  # the nodes' values before the link
    values: Floats
    means: Floats
    misses: Floats  # each district's part of the squared gap

    @property
    def gap(self) -> float:
        return float(np.sqrt(self.misses.sum()))


def _is_crowded(layout: Layout, variable: Variable) -> bool:
    return variable.kind == "count" and layout.crowding is not None


class _Problem:
    """One variable on one layout."""

    def __init__(self, layout: Layout, variable: Variable, trust: float) -> None:
        self.layout, self._variable = layout, variable
        self.known = known = np.flatnonzero(~variable.filled)
        figures, people = variable.level[known], variable.population[known]
        is_count = variable.kind == "count"
        self._means = layout.area_means if is_count else layout.people_means
        self._crowding: Floats | float = 1.0
        rows = self._means if len(known) == len(layout.km2) else self._means[known]
        if is_count and layout.crowding is not None:  # solve for the count per support point
            self._crowding = layout.crowding
            figures = figures / (rows @ layout.crowding)
            rows = row_means(sparse.csr_array(rows * layout.crowding))
        self._rows, self._figures = rows, figures

        self._weights = np.ones(len(known)) if is_count else people
        scale = spread(figures, self._weights) or 0.01 * figures.max() or 1.0
        mean = np.average(figures, weights=layout.km2[known] if is_count else people)
        low, high = variable.bounds
        margin = 0.002 * (min(scale, mean - low) or scale)  # so that a figure can be on its bound
        self._link = Link(low - margin, high + margin, scale / 4)
        self._level = float(self._link.free(np.array([mean]))[0])
        # A count's total matters however thinly it is spread, so its gap is judged in proportion.
        self._unit = np.minimum(figures + 0.1 * mean + margin, scale) if is_count else scale
        reliance = np.minimum(self._weights / np.median(self._weights), 1)
        self._trust = trust * reliance * (scale / self._unit) ** 2

        free = np.full(len(layout.km2), self._level)
        free[known] = self._link.free(figures)
        self.start = free[layout.owner]
        self.stiffness = self._stiffness(free / scale, reliance)
        finest = 1 / (np.sqrt(2) * nodes_across(len(free)))
        widths = np.clip(layout.width / layout.size[layout.owner], finest, 1)
        self._pull = sparse.diags_array((widths / _RANGE_IN_WIDTHS) ** 2)

    def solve(self, stiffness: Floats, start: Floats) -> _Fit:
        layout = self.layout
        slope = laplacian(layout.first, layout.second, stiffness, len(start))
        roughness = sparse.csr_array(slope + self._pull)
        del slope
        free = smoothest(
            roughness, self._rows, self._figures, self._trust, self._link, self._level, start
        )
        values = self._link.value(free).clip(*self._variable.bounds)
        misses = np.zeros(len(layout.km2))
        gaps = (self._rows @ values - self._figures) / self._unit
        misses[self.known] = gaps**2 * self._weights / self._weights.sum()
        values *= self._crowding
        return _Fit(free, values, self._means @ values, misses)

    def _stiffness(self, value: Floats, reliance: Floats) -> Floats:
        """How firmly each link holds its two nodes together."""
        layout, people = self.layout, self._variable.population
        a, b = layout.owner[layout.first], layout.owner[layout.second]
        width = layout.width[layout.first]
        stiffness = np.where(width == layout.width[layout.second], 1, 2 / 3)
        border = np.flatnonzero(a != b)
        a, b = a[border], b[border]
        contrast = (value[a] - value[b]) ** 2
        if self._variable.kind != "count":
            density = np.log(np.where(people > 0, people, 1) / layout.km2)
            contrast += (_DENSITY_CONTRAST * (density[a] - density[b])) ** 2
        evidence = np.zeros(len(value))  # a handful of people is no sign of a break
        evidence[self.known] = np.minimum(10 * reliance, 1)
        contrast *= np.minimum(evidence[a], evidence[b])
        cells = np.minimum(layout.size[a], layout.size[b]) / width[border]
        stiffness[border] /= 1 + contrast * _BREAK_IN_WIDTHS * cells
        return stiffness


def _close_fit(layout: Layout, variable: Variable) -> tuple[_Problem, _Fit]:
    """Refine the mesh round the districts that miss their figures, for as long as that helps."""
    problem = _Problem(layout, variable, _TRUST)
    fit = problem.solve(problem.stiffness, problem.start)
    for done in range(1, _MOST_REFINEMENTS + 1):
        if fit.gap <= _GOOD_GAP:
            break
        if len(layout.nodes) <= _MOST_NODES_TO_REFINE:
            layout = layout.refined(np.flatnonzero(fit.misses > _GOOD_GAP**2 / len(fit.misses)))
        finer = _Problem(layout, variable, _TRUST * 2**done)
        closer = finer.solve(finer.stiffness, finer.start)
        if closer.gap > 0.97 * fit.gap:
            break
        problem, fit = finer, closer
    return problem, fit


def _eased(problem: _Problem, fit: _Fit) -> _Fit:
    """Stiffen the links that are too steep, for as long as the districts keep their figures."""
    layout, stiffness = problem.layout, problem.stiffness
    most_step = _STEEPEST * np.ptp(fit.means[problem.known]) * layout.link_m
    for _ in range(_MOST_EASINGS if most_step.any() else 0):
        excess = np.abs(fit.values[layout.first] - fit.values[layout.second]) / most_step
        if not ((excess > 1.2) & (stiffness < _MOST_STIFFNESS)).any():
            break
        stiffness = np.minimum(stiffness * np.clip(1.1 * excess, 1, 2) ** 3, _MOST_STIFFNESS)
        gentler = problem.solve(stiffness, fit.free)
        if gentler.gap > _MOST_GAP:
            break
        fit = gentler
    return fit
