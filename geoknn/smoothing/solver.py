"""The least rough node values that meet some demands, each a weighted square to keep small."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from geoknn.locations import Floats

_MOST_ITERATIONS = 400
_SETTLED = 0.01


class Demands(NamedTuple):
    """Near some values z, a step s costs |rows @ s - misses|² + Σ hold (s + overshoot)²."""

    rows: sparse.csr_array
    misses: Floats
    hold: Floats
    overshoot: Floats


def smoothest(
    roughness: sparse.csr_array,
    demands: Callable[[Floats], Demands],
    start: Floats,
    most_steps: int,
) -> Floats:
    """The z with the least z' roughness z plus the cost of its `demands`, by Newton's method.

    Unless the step brings other demands into play, the first is the last.
    """

    def priced(z: Floats) -> tuple[float, Demands]:
        now = demands(z)
        unmet = _dot(now.misses, now.misses) + _dot(now.overshoot, now.hold * now.overshoot)
        return _dot(z, roughness @ z) + unmet, now

    values = best = start
    cost, now = priced(values)
    least = np.inf
    for _ in range(most_steps):
        downhill = now.rows.T @ now.misses - roughness @ values - now.hold * now.overshoot
        step, gain = _solve(roughness, now, downhill, cost)
        values, hoped = values + step, cost - gain
        cost, now = priced(values)
        if cost < least:
            best, least = values, cost
        if abs(cost - hoped) <= _SETTLED * cost:
            break
    return best


def _dot(a: Floats, b: Floats) -> float:
    """Not by BLAS, whose rounding depends on its threads."""
    return float(np.einsum("i,i->", a, b))


def _solve(
    roughness: sparse.csr_array, demands: Demands, right: Floats, cost: float
) -> tuple[Floats, float]:
    """Conjugate gradients on (roughness + hold + rows' rows) x = right, and x's gain in `cost`.

    The preconditioner solves the rows' part exactly. What is left is shorter than a district, so
    the number of iterations does not grow with the number of districts.
    """
    rows, columns, hold = demands.rows, demands.rows.T, demands.hold
    inverse = 1 / (roughness.diagonal() + hold)
    scaled = sparse.csr_array(
        (rows.data * inverse[rows.indices], rows.indices, rows.indptr), rows.shape
    )
    factors = splu(
        sparse.csc_array(scaled @ columns + sparse.eye_array(rows.shape[0])),
        permc_spec="MMD_AT_PLUS_A",
        diag_pivot_thresh=0,
        options={"SymmetricMode": True},
    )
    x, residual = np.zeros_like(right), right.copy()
    direction, before, gains = np.zeros_like(right), 1.0, [0.0]
    for _ in range(_MOST_ITERATIONS):
        eased = inverse * (residual - columns @ factors.solve(scaled @ residual))
        size = _dot(residual, eased)
        if size <= 1e-24 * cost:
            break
        direction = eased + size / before * direction
        pushed = roughness @ direction + hold * direction + columns @ (rows @ direction)
        length = size / _dot(direction, pushed)
        x += length * direction
        residual -= length * pushed
        before = size
        gains.append(gains[-1] + length * size)
        if len(gains) > 5 and gains[-1] - gains[-6] < 1e-4 * (cost - gains[-1]):
            break
    return x, gains[-1]
