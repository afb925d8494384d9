"""The least rough node values that come close to some targets, within bounds."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from geoknn.locations import Floats

_MOST_ITERATIONS = 400
_MOST_NEWTON_STEPS = 8
_SETTLED = 0.01


def smoothest(
    roughness: sparse.csr_array,
    rows: sparse.csr_array,
    targets: Floats,
    bounds: tuple[Floats, Floats],
    start: Floats,
) -> Floats:
    """The z within `bounds` with the least z' roughness z + |rows @ z - targets|².

    It is Newton's method. Unless a step brings other bounds into play, the first is the last.
    """
    firm = 30 * (roughness.diagonal() + rows.T @ rows.sum(axis=1))  # how hard a bound pushes back

    def priced(z: Floats) -> tuple[float, Floats]:
        """The cost, and half its gradient downhill."""
        misses, overshoot, rough = targets - rows @ z, z - z.clip(*bounds), roughness @ z
        cost = _dot(z, rough) + _dot(misses, misses) + _dot(overshoot, firm * overshoot)
        return cost, rows.T @ misses - rough - firm * overshoot

    values = best = start
    cost, downhill = priced(values)
    least = np.inf
    for _ in range(_MOST_NEWTON_STEPS):
        hold = firm * ((values <= bounds[0]) | (values >= bounds[1]))
        step, gain = _solve(roughness, hold, rows, downhill, cost)
        values, hoped = values + step, cost - gain
        cost, downhill = priced(values)
        if cost < least:
            best, least = values, cost
        if abs(cost - hoped) <= _SETTLED * cost:
            break
    return best.clip(*bounds)


def _dot(a: Floats, b: Floats) -> float:
    """Not by BLAS, whose rounding depends on its threads."""
    return float(np.einsum("i,i->", a, b))


def _solve(
    roughness: sparse.csr_array, hold: Floats, rows: sparse.csr_array, right: Floats, cost: float
) -> tuple[Floats, float]:
    """Conjugate gradients on (roughness + hold + rows' rows) x = right, and x's gain in `cost`.

    The preconditioner solves the rows' part exactly. What is left is shorter than a district, so
    the number of iterations does not grow with the number of districts.
    """
    columns = rows.T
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
