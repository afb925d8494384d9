"""The market index and the adjustment for each attribute, in log price."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geoknn.arrays import Floats, Ints
from geoknn.search.jit import lean_kernel
from geoknn.valuation.intake.attributes import Attribute, Category, Encoded, Encoding
from geoknn.valuation.market_index import Calendar

Slots = NDArray[np.uint32]

_TAIL_DEGREES = 4
# Heavy tails carry less information than their weights claim.
_INFORMATION = 0.7
_FIRST_SIZE = 0.05
_PRIOR_SIZE = 0.02
_PRIOR_COUNT = 0.3


@dataclass(frozen=True)
class Hedonic:
    """For each attribute, then the date: log price at each knot or level, and for a gap."""

    curves: list[Floats]
    when_unknown: Floats
    variance_when_unknown: Floats  # Variance that a gap adds to a home's price.

    def effects(self, homes: Encoded) -> Floats:
        effects = homes.unknown * self.when_unknown
        for j, curve in enumerate(self.curves):
            effects[:, j] += np.interp(homes.place[:, j], np.arange(len(curve)), curve)
        return effects

    def gap_variance(self, homes: Encoded) -> Floats:
        return (homes.unknown * self.variance_when_unknown).sum(axis=1)


class HedonicFitter:
    """Robust generalised least squares on each sale's difference from its neighbours.

    Differences cancel location. Each attribute's slope, bends and levels are shrunk toward zero
    by as much as the evidence asks (empirical Bayes); a fit starts from the last one.
    """

    def __init__(
        self, encoding: Encoding, calendar: Calendar, sales: Encoded, log_price: Floats
    ) -> None:
        from scipy.sparse import block_diag, csr_array

        self._encoding, self._sales, self._log_price = encoding, sales, log_price
        blocks, groups = [], []
        for j, term in enumerate([*encoding.attributes, calendar]):
            block, kinds = _basis(
                term,
                has_gaps=bool(sales.unknown[:, j].any()),
                has_momentum=term is calendar,
            )
            blocks.append(block)
            groups.append(4 * j + kinds)
        self._starts = np.cumsum([0, *(len(block) for block in blocks)])
        self._basis: Any = csr_array(block_diag([csr_array(block) for block in blocks]))
        self._group = np.unique(np.concatenate(groups), return_inverse=True)[1]
        self._design = self._sparse_design()
        self._coefficients = np.zeros(len(self._group))
        self._prior = np.full(len(self._group), _FIRST_SIZE**2)
        self._covariance = np.diag(self._prior)
        self._freedom = 0.0

    @property
    def size(self) -> int:
        return int(self._starts[-1])

    def fit(self, rows: Ints, neighbours: Ints, weights: Floats, variance: Floats) -> Hedonic:
        """Refit on `rows`, each less the `weights` mean of its `neighbours`, with that variance."""
        contrast, target = self._contrast(rows, neighbours, weights)
        for _ in range(1 if self._coefficients.any() else 3):
            root = np.sqrt(self._trust(contrast, target, variance))
            weighted = contrast * root[:, None]
            gram = self._basis.T @ (self._basis.T @ (weighted.T @ weighted)).T
            moment = self._basis.T @ (weighted.T @ (root * target))
            for _ in range(2):
                self._solve(gram, moment)
        return self._rates()

    def leverage(self, rows: Ints, neighbours: Ints, weights: Floats, variance: Floats) -> Floats:
        """How much of each row's own price the rates pass on to its leave-one-out estimate."""
        if self._freedom < 0.01 * len(rows):  # Too little for its spread among rows to matter.
            return np.full(len(rows), self._freedom / len(rows))
        contrast, target = self._contrast(rows, neighbours, weights)
        trust = self._trust(contrast, target, variance) / _INFORMATION
        covariance = self._basis @ (self._basis @ self._covariance).T
        return np.minimum(np.einsum("ij,ij->i", contrast @ covariance, contrast) * trust, 0.7)

    def _trust(self, contrast: Floats, target: Floats, variance: Floats) -> Floats:
        """Student-t weights, with the scale that the errors themselves show."""
        squared = (target - contrast @ (self._basis @ self._coefficients)) ** 2
        # Errors look smaller than they are by the share of them that the rates have absorbed.
        squared /= max(1 - self._freedom / len(target), 0.1) ** 2
        scaled = variance * max(np.median(squared / variance) / 0.5, 1e-6 / np.median(variance))
        return _INFORMATION * (_TAIL_DEGREES + 1) / (_TAIL_DEGREES * scaled + squared)

    def _solve(self, gram: Floats, moment: Floats) -> None:
        self._covariance = np.linalg.inv(gram + np.diag(1 / self._prior))
        self._coefficients = self._covariance @ moment
        determined = np.bincount(self._group, 1 - self._covariance.diagonal() / self._prior)
        self._freedom = float(determined.sum())
        size = np.bincount(self._group, self._coefficients**2) + _PRIOR_COUNT * _PRIOR_SIZE**2
        self._prior = (size / (determined + _PRIOR_COUNT))[self._group]

    def _sparse_design(self) -> tuple[Slots, Floats]:
        """Each sale's shares in two knots of every term, and in the marks of its gaps."""
        place, first = self._sales.place, self._starts[:-1]
        below, gappy = place.astype(np.uint32), self._sales.unknown.any(axis=0)
        gap = np.tile(self._starts[1:][gappy] - 1, (len(place), 1))
        slots = np.hstack([first + below, first + below + 1, gap])
        shares = np.hstack([1 - (place - below), place - below, self._sales.unknown[:, gappy]])
        return np.ascontiguousarray(slots, dtype=np.uint32), np.ascontiguousarray(shares)

    def _contrast(self, rows: Ints, neighbours: Ints, weights: Floats) -> tuple[Floats, Floats]:
        contrast = np.zeros((len(rows), self.size))
        _subtract_means(*self._design, rows, neighbours, weights, contrast)
        theirs = (weights * self._log_price[neighbours]).sum(axis=1)
        return contrast, self._log_price[rows] - theirs

    def _rates(self) -> Hedonic:
        blocks = np.split(self._basis @ self._coefficients, self._starts[1:-1])
        curves, when_unknown = [b[:-1] for b in blocks], np.array([b[-1] for b in blocks])
        effects = Hedonic(curves, when_unknown * 0, when_unknown * 0).effects(self._sales)
        unexplained = np.append(1 / self._encoding.precision.diagonal(), 0)
        return Hedonic(curves, when_unknown, effects.var(axis=0) * unexplained)


@lean_kernel
def _subtract_means(
    slots: Slots, shares: Floats, rows: Ints, neighbours: Ints, weights: Floats, contrast: Floats
) -> None:
    """Each row's sparse design less the weighted mean of its neighbours'."""
    for i in range(len(rows)):
        for place in range(-1, neighbours.shape[1]):
            sale = rows[i] if place < 0 else neighbours[i, place]
            weight = 1.0 if place < 0 else -weights[i, place]
            if sale >= 0 and weight != 0:
                for entry in range(slots.shape[1]):
                    contrast[i, slots[sale, entry]] += weight * shares[sale, entry]


def _basis(
    term: Attribute | Calendar, *, has_gaps: bool, has_momentum: bool
) -> tuple[Floats, Ints]:
    """From coefficients to the term's curve and its mark of a gap; and which are shrunk alike."""
    if isinstance(term, Category):
        curve = np.vstack([np.eye(len(term.levels)), term.shares])
        kinds = [0] * len(term.levels)
    else:
        # A slope, and a random walk about it. Beyond the sales, half the slope goes on.
        inner = term.knots[term.is_seen]
        widths = np.diff(inner) if len(inner) > 2 else np.zeros(0)
        steps = np.clip(term.knots[:, None] - inner[: len(widths)], 0, widths) / np.sqrt(widths)
        slope = (term.knots + np.clip(term.knots, inner[0], inner[-1])) / 2
        curve = np.column_stack([slope, steps])
        kinds = [0] + [1] * len(widths)
        if has_momentum:  # The slope wanders too, so that the index does not lag at its end.
            turns = np.maximum(term.knots[:, None] - term.knots[-4:0:-3], 0)
            curve = np.column_stack([curve, turns * np.sqrt(3 * widths.max(initial=0))])
            kinds += [3] * turns.shape[1]
    block = np.zeros((len(curve) + 1, len(kinds) + has_gaps))
    block[:-1, : len(kinds)] = curve
    block[-1, len(kinds) :] = 1
    return block, np.array(kinds + [2] * has_gaps, dtype=np.int64)
