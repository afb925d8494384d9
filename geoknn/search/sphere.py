"""Arithmetic on the sphere. The chord between unit vectors orders points as haversine does."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

EARTH_RADIUS_M = 6_371_008.8


def unit_vectors(lat: ArrayLike, lon: ArrayLike) -> NDArray[np.float64]:
    """Degrees to (n, 3) points on the unit sphere."""
    phi, lam = np.radians(lat), np.radians(lon)
    return np.stack([np.cos(phi) * np.cos(lam), np.cos(phi) * np.sin(lam), np.sin(phi)], axis=-1)


def chord_to_metres(chord: ArrayLike) -> NDArray[np.float64]:
    return 2 * EARTH_RADIUS_M * np.arcsin(np.minimum(np.multiply(chord, 0.5), 1.0))


def metres_to_chord(distance_m: ArrayLike) -> NDArray[np.float64]:
    return 2 * np.sin(np.minimum(np.divide(distance_m, 2 * EARTH_RADIUS_M), np.pi / 2))
