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
from geoknn.smoothing.layout import Layout, nodes_across, row_means, scale_rows
from geoknn.smoothing.mesh import Links
from geoknn.smoothing.solver import Demands, smoothest
from geoknn.smoothing.variables import Variable, spread

_RANGE_IN_WIDTHS = 8  # beyond which the surface forgets a district and returns to the mean
_BREAK_IN_WIDTHS = 1 / 6  # the distance that a border counts as, for a contrast of 1
_DENSITY_CONTRAST = 1.5  # a factor of e in density, beside one standard deviation in value
_ROOM_KEPT = 0.25  # of that between a bound and the figure nearest to it, here or next door
_TRUST = 1000.0  # of a district with the median population

_GOOD_GAP = 0.035  # in spreads between districts
_CLOSE_GAP = 0.025
_MOST_GAP = 0.042
_MOST_REFINEMENTS = 6
_MOST_NODES_TO_REFINE = 400_000
_MOST_NEWTON_STEPS = 8
_STEEPEST = 0.003  # of the range a metre, between nodes; their average ripples and is steeper
_FIRMNESSES = np.geomspace(1, 2000, 14)


class KeptMeans:
    """A fitted surface, with its `means` over the districts.

    `gap` is how far those are from the figures: a population-weighted root mean square, in
    spreads between the districts.
    """

    def __init__(self, layout: Layout, variable: Variable) -> None:
        problem, fit = _close_fit(layout, variable)
        layout, fit = problem.layout, _eased(problem, fit)
        self.nodes, self._away_m, self._bounds = layout.nodes, layout.away_m, variable.bounds
        self._values, self.means, self.gap = fit.values, fit.means, fit.gap

    def at(self, points: Floats) -> Readings:
        value, node, node_m = self.nodes.average(self._values, points[:, 0], points[:, 1])
        return Readings(value.clip(*self._bounds), node_m + self._away_m[node], None)


class _Fit(NamedTuple):
    standard: Floats  # the nodes as they are solved for: in spreads from the overall mean
    values: Floats
    means: Floats
    misses: Floats  # each district's part of the squared gap

    @property
    def gap(self) -> float:
        return float(np.sqrt(self.misses.sum()))


class _SlopeLimit(NamedTuple):
    links: Links
    most: float  # a metre
    firmness: float  # the cost of the squared excess


class _Problem:
    """One variable on one layout."""

    def __init__(self, layout: Layout, variable: Variable, trust: float, room: float) -> None:
        self.layout, self._bounds = layout, variable.bounds
        self.known = known = np.flatnonzero(~variable.filled)
        figures, km2 = variable.level[known], layout.km2[known]
        is_count = variable.kind == "count"
        self._means = layout.area_means if is_count else layout.people_means
        rows = self._means if len(known) == len(layout.km2) else self._means[known]
        self.crowding = layout.crowding if is_count else None
        if self.crowding is not None:  # solve for the count per support point
            figures = figures / (rows @ self.crowding)
            rows = row_means(sparse.csr_array(rows * self.crowding))

        weights = np.ones(len(known)) if is_count else variable.population[known]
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
        self._hold = 30 * (self._roughness.diagonal() + self._rows.T @ root)
        low, high = ((bound - self._centre) / self._scale for bound in variable.bounds)
        self._low, self._high = (
            self._floor(standard, low, room),
            -self._floor(-standard, -high, room),
        )
        self.start = self._by_district(standard, 0)[layout.owner]

    def solve(self, start: Floats, limit: _SlopeLimit | None = None) -> _Fit:
        low, high = self._low, self._high

        def demands(z: Floats) -> Demands:
            rows, misses = self._rows, self._targets - self._rows @ z
            if limit:
                links, most_slope, firmness = limit
                steps, most = links.steps(z), most_slope / self._scale * links.length_m
                steep = np.flatnonzero(np.abs(steps) > most)
                excess = steps[steep] - np.copysign(most[steep], steps[steep])
                root = np.sqrt(firmness)
                rows = sparse.csr_array(
                    sparse.vstack([rows, root * links.step_rows(steep, len(z))])
                )
                misses = np.concatenate([misses, -root * excess])
            return Demands(
                rows, misses, self._hold * ((z <= low) | (z >= high)), z - z.clip(low, high)
            )

        standard = smoothest(self._roughness, demands, start, 1 if limit else _MOST_NEWTON_STEPS)
        values = (self._centre + self._scale * standard.clip(low, high)).clip(*self._bounds)
        squares = (self._targets - self._rows @ standard.clip(low, high)) ** 2
        if self.crowding is not None:
            values *= self.crowding
        misses = self._by_district(squares / self._trust.sum(), 0)
        return _Fit(standard, values, self._means @ values, misses)

    def _by_district(self, known: Floats, otherwise: float) -> Floats:
        everywhere = np.full(len(self.layout.km2), otherwise, dtype=np.float64)
        everywhere[self.known] = known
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
    fit = problem.solve(problem.start)
    for done in range(1, _MOST_REFINEMENTS + 1):
        if fit.gap <= _GOOD_GAP:
            break
        can_grow = len(layout.nodes) <= _MOST_NODES_TO_REFINE
        if can_grow:
            layout = layout.refined(np.flatnonzero(fit.misses > _GOOD_GAP**2 / len(fit.misses)))
            finer = _Problem(layout, variable, _TRUST * 2**done, _ROOM_KEPT)
        else:  # the last resort: the figures come before all else
            finer = _Problem(layout, variable, _TRUST * 2**_MOST_REFINEMENTS, 0)
        closer = finer.solve(finer.start)
        if closer.gap > 0.95 * fit.gap:
            break
        problem, fit = finer, closer
        if not can_grow:
            break
    return problem, fit


def _eased(problem: _Problem, fit: _Fit) -> _Fit:
    """Flatten the steepest places ever more firmly, while the districts keep their figures."""
    most_slope = _STEEPEST * float(np.ptp(fit.means[problem.known]))
    if problem.crowding is not None or np.ptp(fit.standard) < 1e-3:
        return fit
    links = problem.layout.nodes.mesh.links(corners=True)

    def steepest(fit: _Fit) -> float:
        return float((np.abs(links.steps(fit.values)) / links.length_m).max())

    best = close = fit
    for firmness in _FIRMNESSES:
        if steepest(best) <= 1.1 * most_slope or fit.gap > 1.25 * _MOST_GAP:
            break
        fit = problem.solve(fit.standard, _SlopeLimit(links, most_slope, firmness))
        if fit.gap <= _MOST_GAP:
            best = min(best, fit, key=steepest)
            close = best if best.gap <= _CLOSE_GAP else close
    # Where the slope is out of reach in any case, little of the figures is given up for it.
    return best if steepest(best) <= 1.6 * most_slope else close
