"""Seeded made-up data. Every seed draws from the same country, so that sets overlap."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pandas as pd

Floats = NDArray[np.float64]

_SOUTH_WEST, _NORTH_EAST = (42.5, -4.5), (51.0, 8.0)
_TOWNS = 300
_METRES_PER_DEGREE = 111_195


def scattered(n: int, seed: int) -> tuple[Floats, Floats]:
    """Latitudes and longitudes spread evenly over a country the size of France."""
    lat, lon = np.random.default_rng(seed).uniform(_SOUTH_WEST, _NORTH_EAST, (n, 2)).T
    return lat.copy(), lon.copy()


def clustered(n: int, seed: int) -> tuple[Floats, Floats]:
    """Latitudes and longitudes, in no order, around towns whose sizes follow Zipf's law."""
    town_lat, town_lon = scattered(_TOWNS, seed=2**31)
    size = 1 / np.arange(1, _TOWNS + 1)
    rng = np.random.default_rng(seed)
    town = rng.choice(_TOWNS, n, p=size / size.sum())
    spread = 15_000 / _METRES_PER_DEGREE * size[town] ** 0.4
    return rng.normal(town_lat[town], spread), rng.normal(town_lon[town], 1.5 * spread)


def stacked(n: int, seed: int, *, per_spot: int) -> tuple[Floats, Floats]:
    """As `clustered`, with about `per_spot` rows on each spot, like flats in tower blocks."""
    lat, lon = clustered(max(1, n // per_spot), seed)
    spot = np.random.default_rng(seed).integers(len(lat), size=n)
    return lat[spot], lon[spot]


def sales(n: int, seed: int) -> "pd.DataFrame":
    """Sales with `id`, `lat`, `lon`, `date`, five attributes and a `price` that follows them."""
    import pandas as pd

    lat, lon = clustered(n, seed)
    rng = np.random.default_rng([seed, 1])
    area = rng.lognormal(4.5, 0.4, n).round()
    built = rng.integers(1900, 2020, n)
    grade = rng.integers(1, 8, n)
    kind = rng.integers(3, size=n)
    day = rng.integers(3 * 365, size=n)
    place = 0.3 * np.sin(2 * lat) * np.cos(lon) + 0.15 * np.sin(90 * lat) * np.sin(70 * lon)
    home = 0.8 * np.log(area) + 0.06 * grade + 0.001 * (built - 1960) + 0.1 * kind
    log_price = 8.5 + place + home + 0.05 * day / 365 + rng.normal(0, 0.1, n)
    return pd.DataFrame(
        {
            "id": np.arange(n) + seed * 10**9,
            "lat": lat.round(6),
            "lon": lon.round(6),
            "date": np.datetime64("2021-01-01") + day,
            "area": area,
            "rooms": np.maximum(1, area / 25 + rng.normal(0, 0.7, n)).round(),
            "built": built,
            "grade": grade,
            "kind": np.array(["flat", "terrace", "detached"])[kind],
            "price": np.exp(log_price).round(-2),
        }
    )
