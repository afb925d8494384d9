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
from geoknn.smoothing.cutting import Ints
from geoknn.smoothing.easing import flattened
from geoknn.smoothing.fields import Readings
from geoknn.smoothing.layout import Layout, nodes_across, row_means, scale_rows
from geoknn.smoothing.solver import smoothest
from geoknn.smoothing.variables import Variable, spread

_RANGE_IN_WIDTHS = 8  # beyond which the surface forgets a district and returns to the mean
_BREAK_IN_WIDTHS = 1 / 6  # the distance that a border counts as, for a contrast of 1
_DENSITY_CONTRAST = 1.5  # a factor of e in density, beside one standard deviation in value
_ROOM_KEPT = 0.25  # of that between a bound and the figure nearest to it, here or next door
_TRUST = 1000.0  # of a district with the median population
_EMPTY_WEIGHT = 0.1  # of a district with a count of 0, beside one with the mean count

_GOOD_GAP = 0.035  # in spreads between districts
_MOST_GAP = 0.046  # that flattening may bring
_MOST_REFINEMENTS = 6
_MOST_NODES_TO_REFINE = 400_000
_NEARLY_GENTLE = 1.04, 1.8  # the steepness that a finer mesh may cure


class KeptMeans:
    """A fitted surface, with its `means` over the districts.

    `gap` is how far those are from the figures: a population-weighted root mean square, in
    spreads between the districts.
    """

    def __init__(self, layout: Layout, variable: Variable) -> None:
        layout, fit = _gentle_fit(*_close_fit(layout, variable), variable)
        self.nodes, self._away_m, self._bounds = layout.nodes, layout.away_m, variable.bounds
        self._values, self.means, self.gap = fit.values, fit.means, fit.gap

    def at(self, points: Floats) -> Readings:
        value, node, node_m = self.nodes.average(self._values, points[:, 0], points[:, 1])
        return Readings(value.clip(*self._bounds), node_m + self._away_m[node], None)


class _Fit(NamedTuple):
    values: Floats
    means: Floats
    misses: Floats  # each district's part of the squared gap

    @property
    def gap(self) -> float:
        return float(np.sqrt(self.misses.sum()))

    def missed(self, gap: float) -> Ints:
        """The districts that have more than their part of such a gap."""
        return np.flatnonzero(self.misses > gap**2 / len(self.misses))


class _Problem:
    """One variable on one layout."""

    def __init__(self, layout: Layout, variable: Variable, trust: float, room: float) -> None:
        self.layout = layout
        self._known = known = np.flatnonzero(~variable.filled)
        figures, km2 = variable.level[known], layout.km2[known]
        self._range = float(np.ptp(figures))
        is_count = variable.kind == "count"
        self._means = layout.area_means if is_count else layout.people_means
        self._crowding = layout.crowding if is_count else np.ones(len(layout.nodes))
        rows = self._means if len(known) == len(layout.km2) else self._means[known]
        weights = variable.population[known]
        if is_count:  # it is its own population, and is solved for per support point
            weights = figures * km2 + (_EMPTY_WEIGHT * np.mean(figures * km2) or 1)
            figures = figures / (rows @ self._crowding)
            rows = row_means(sparse.csr_array(rows * self._crowding))

        self._centre = float(np.average(figures, weights=km2 if is_count else weights))
        self._scale = max(spread(figures, weights), 1e-9 * abs(self._centre)) or 1.0
        reliance = weights / np.median(weights)
        standard = (figures - self._centre) / self._scale
        if is_count:
            # Densities differ by factors, and a total matters however thinly it is spread.
            usual = (figures * km2).mean() / km2 + 1e-9 * self._scale
            unit = np.minimum((figures + usual / 2) / self._scale, 1)
            magnitude = (figures + usual / 10) / self._scale
            traits = [np.log(magnitude)]
        else:
            unit = magnitude = np.ones(len(known))
            traits = [standard, _DENSITY_CONTRAST * np.log(weights / km2)]
        self._roughness = self._roughness_for(traits, np.minimum(magnitude, 1), reliance)
        self._trust = trust * reliance
        root = np.sqrt(self._trust) / unit
        self._rows, self._targets = scale_rows(rows, root), root * standard
        low, high = ((bound - self._centre) / self._scale for bound in variable.bounds)
        self._limits = self._floor(standard, low, room), -self._floor(-standard, -high, room)
        self._start = self._by_district(standard, 0)[layout.owner]

    def solve(self) -> _Fit:
        """The smoothest surface that keeps the figures."""
        return self._judged(
            smoothest(self._roughness, self._rows, self._targets, self._limits, self._start)
        )

    def eased(self, fit: _Fit) -> tuple[_Fit, float]:
        """The same without its steep places, as far as the figures allow, and how steep it is."""
        if self._range <= 1e-6 * abs(self._centre):
            return fit, 0
        origin, crowding = self._centre / self._scale, self._crowding
        low, high = (limit + origin for limit in self._limits)
        values, steepness = flattened(
            self.layout,
            fit.values / self._scale,
            (low * np.minimum(crowding, 1), high),
            self._range / self._scale,
            sparse.csr_array(self._rows * (1 / crowding)),
            self._targets + origin * self._rows.sum(axis=1),
            max(_MOST_GAP, fit.gap) * np.sqrt(self._trust.sum()),
        )
        return self._judged(values / crowding - origin), steepness

    def _judged(self, standard: Floats) -> _Fit:
        """`standard` is the nodes as they are solved for: in spreads from the overall mean."""
        values = (self._centre + self._scale * standard) * self._crowding
        squares = (self._targets - self._rows @ standard) ** 2 / self._trust.sum()
        return _Fit(values, self._means @ values, self._by_district(squares, 0))

    def _by_district(self, known: Floats, otherwise: float) -> Floats:
        everywhere = np.full(len(self.layout.km2), otherwise, dtype=np.float64)
        everywhere[self._known] = known
        return everywhere

    def _floor(self, figures: Floats, bound: float, room: float) -> Floats:
        """Each node's least value: a hollow stops short of the bound, unless a figure is on it."""
        if np.isinf(bound):
            return np.array([bound])
        owner, links = self.layout.owner, self.layout.links
        own = self._by_district(figures, np.inf)
        lowest, a, b = own.copy(), owner[links.first], owner[links.second]
        np.minimum.at(lowest, a, own[b])
        np.minimum.at(lowest, b, own[a])
        lowest[np.isinf(lowest)] = figures.min()
        return (bound + room * (lowest - bound))[owner]

    def _roughness_for(
        self, traits: list[Floats], magnitude: Floats, reliance: Floats
    ) -> sparse.csr_array:
        """The cost of steps along the links, and of lying far from the overall mean.

        Steps count in proportion to the districts' `magnitude`, and less where `traits` break.
        """
        layout = self.layout
        a, b = layout.owner[layout.links.first], layout.owner[layout.links.second]
        width = layout.width[layout.links.first]
        magnitude = self._by_district(magnitude, float(np.median(magnitude)))
        stiffness = np.where(width == layout.width[layout.links.second], 1, 2 / 3)
        stiffness /= ((magnitude[a] + magnitude[b]) / 2) ** 2
        border = np.flatnonzero(a != b)
        a, b = a[border], b[border]
        everywhere = (self._by_district(trait, 0) for trait in traits)
        contrast = sum((trait[a] - trait[b]) ** 2 for trait in everywhere)
        evidence = self._by_district(np.minimum(10 * reliance, 1), 0)  # a few people show no break
        contrast *= np.minimum(evidence[a], evidence[b])
        cells = np.minimum(layout.size[a], layout.size[b]) / width[border]
        stiffness[border] /= 1 + contrast * _BREAK_IN_WIDTHS * cells

        finest = 1 / (np.sqrt(2) * nodes_across(len(layout.km2)))
        widths = np.clip(layout.width / layout.size[layout.owner], finest, 1)
        pull = (widths / _RANGE_IN_WIDTHS) ** 2
        return layout.links.laplacian(stiffness, pull)


def _close_fit(layout: Layout, variable: Variable) -> tuple[_Problem, _Fit]:
    """Refine the mesh round the districts that miss their figures, for as long as that helps."""
    problem = _Problem(layout, variable, _TRUST, _ROOM_KEPT)
    fit = problem.solve()
    for done in range(1, _MOST_REFINEMENTS + 1):
        if fit.gap <= _GOOD_GAP:
            break
        can_grow = len(layout.nodes) <= _MOST_NODES_TO_REFINE
        if can_grow:
            layout = layout.refined(fit.missed(_GOOD_GAP))
            finer = _Problem(layout, variable, _TRUST * 2**done, _ROOM_KEPT)
        else:  # the last resort: the figures come before all else
            finer = _Problem(layout, variable, _TRUST * 2**_MOST_REFINEMENTS, 0)
        closer = finer.solve()
        if closer.gap > 0.95 * fit.gap:
            break
        problem, fit = finer, closer
        if not can_grow:
            break
    return problem, fit


def _gentle_fit(problem: _Problem, fit: _Fit, variable: Variable) -> tuple[Layout, _Fit]:
    """Flatten the steep places, on a finer mesh if that is what the figures need."""
    layout, (fit, steepness) = problem.layout, problem.eased(fit)
    low, high = _NEARLY_GENTLE
    if low < steepness < high and len(layout.nodes) <= _MOST_NODES_TO_REFINE / 4:
        missed = fit.missed(_GOOD_GAP / 3)
        finer = _Problem(layout.refined(missed), variable, _TRUST, _ROOM_KEPT / 2)
        other, other_steepness = finer.eased(finer.solve())
        if other_steepness < steepness and other.gap <= _MOST_GAP:
            return finer.layout, other
    return layout, fit
