"""The least rough values on a mesh whose means over the districts are the published figures."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.special import expit

from geoknn.locations import Floats

_MOST_NEWTON_STEPS = 30
_MOST_ITERATIONS = 400


@dataclass(frozen=True)
class Link:
    """Maps any number to one between `low` and `high`: the identity, bent within `bend` of each."""

    low: float
    high: float
    bend: float

    def value(self, free: Floats) -> Floats:
        above = np.logaddexp(0, (free - self.high) / self.bend)
        if np.isinf(self.low):
            return free - self.bend * above
        return self.low + self.bend * (np.logaddexp(0, (free - self.low) / self.bend) - above)

    def slope(self, free: Floats) -> Floats:
        return expit((free - self.low) / self.bend) - expit((free - self.high) / self.bend)

    def free(self, value: Floats) -> Floats:
        def bent(room: Floats) -> Floats:
            return np.log(-np.expm1(-room / self.bend))

        return value + self.bend * (bent(value - self.low) - bent(self.high - value))


def smoothest(
    roughness: sparse.csr_array,
    means: sparse.csr_array,
    figures: Floats,
    trust: Floats,
    link: Link,
    level: float,
    start: Floats,
) -> Floats:
    """The u with the least (u - level)' roughness (u - level) + trust (means link(u) - figures)².

    Gauss-Newton steps from `start`; where the link is straight, the first is the last.
    """

    def cost(u: Floats) -> float:
        gap = figures - means @ link.value(u)
        return _dot(u - level, roughness @ (u - level)) + _dot(gap, trust * gap)

    free, best = start, cost(start)
    for _ in range(_MOST_NEWTON_STEPS):
        jacobian = sparse.csr_array(means * link.slope(free))
        jacobian.data *= np.repeat(np.sqrt(trust), np.diff(jacobian.indptr))
        gap = np.sqrt(trust) * (figures - means @ link.value(free))
        downhill = jacobian.T @ gap - roughness @ (free - level)
        step, gain = _solve(roughness, jacobian, downhill, best)
        hoped, before = best - gain, best
        for length in 0.5 ** np.arange(12):
            if (tried := cost(free + length * step)) < best:
                free, best = free + length * step, tried
                break
        if min(best - hoped, before - best) <= 3e-3 * best:
            break
    return free


def _dot(a: Floats, b: Floats) -> float:
    """Not by BLAS, whose rounding depends on its threads."""
    return float(np.einsum("i,i->", a, b))


def _solve(
    roughness: sparse.csr_array, jacobian: sparse.csr_array, right: Floats, cost: float
) -> tuple[Floats, float]:
    """Conjugate gradients on (roughness + J'J) x = right, and how much x lowers the `cost`.

    The preconditioner solves the districts' part exactly. What is left is shorter than a
    district, so the number of iterations does not grow with the number of districts.
    """
    diagonal = roughness.diagonal()
    scaled = sparse.csr_array(jacobian / diagonal)
    coupling = scaled @ jacobian.T + sparse.eye_array(jacobian.shape[0])
    factors = splu(
        sparse.csc_array(coupling),
        permc_spec="MMD_AT_PLUS_A",
        diag_pivot_thresh=0,
        options={"SymmetricMode": True},
    )
    x, residual = np.zeros_like(right), right.copy()
    direction, before, gains = np.zeros_like(right), 1.0, [0.0]
    for _ in range(_MOST_ITERATIONS):
        eased = residual / diagonal - scaled.T @ factors.solve(scaled @ residual)
        size = _dot(residual, eased)
        if size <= 1e-24 * cost:
            break
        direction = eased + size / before * direction
        pushed = roughness @ direction + jacobian.T @ (jacobian @ direction)
        length = size / _dot(direction, pushed)
        x += length * direction
        residual -= length * pushed
        before = size
        gains.append(gains[-1] + length * size)
        if len(gains) > 10 and gains[-1] - gains[-11] < 3e-4 * (cost - gains[-1]):
            break
    return x, gains[-1]
