import numpy as np
import pandas as pd
import pytest

import geoknn as gk


def _town(n=1500, seed=0, *, noise=0.06, days=730, growth=0.2, size_km=6.0):
    """Sales whose true value is known: area to the power 0.7, houses 15% dearer, steady growth."""
    random = np.random.default_rng(seed)
    north, east = random.uniform(0, 1, (2, n))
    area = np.exp(random.normal(4.4, 0.35, n)).round()
    kind = random.choice(["flat", "house"], n)
    day = random.integers(0, days, n)
    log_value = (
        12.5
        + 0.3 * np.sin(5 * north) * np.cos(4 * east)
        + 0.7 * np.log(area / 80)
        + np.log(1.15) * (kind == "house")
        + growth * day / 730
    )
    X = pd.DataFrame(
        {
            "lat": 47 + north * size_km / 111,
            "lon": 8 + east * size_km / 76,
            "date": pd.Timestamp("2020-01-01") + pd.to_timedelta(day, "D"),
            "area": area,
            "type": kind,
            "paint": random.normal(0, 1, n).round(2),
        },
        index=[f"s{seed}-{i}" for i in range(n)],
    )
    price = pd.Series(np.exp(log_value + random.normal(0, noise, n)).round(), X.index, name="price")
    return X, price


@pytest.fixture(scope="session")
def town():
    return _town


@pytest.fixture(scope="session")
def fitted():
    """Shared: copy it before changing its parameters."""
    return gk.Valuer(date="date").fit(*_town())


@pytest.fixture
def homes():
    return _town(200, seed=1)[0]
