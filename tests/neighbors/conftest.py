from pathlib import Path

import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def sample():
    """Reads a table of data/ by name."""
    return lambda name: pd.read_csv(Path(__file__).parents[2] / "data" / f"{name}.csv")


@pytest.fixture(scope="session")
def mixed_table():
    """Makes rows with every kind of column, all over the globe, with a share of gaps."""

    def make(n, seed=0, gaps=0.0):
        rng = np.random.default_rng(seed)
        frame = pd.DataFrame(
            {
                "lat": rng.uniform(-90, 90, n),
                "lon": rng.uniform(-180, 180, n),
                "size": rng.lognormal(5, 1, n),
                "rooms": rng.integers(1, 6, n).astype(float),
                "grade": rng.choice(["low", "mid", "high"], n),
                "type": rng.choice(list("abcdefg"), n),
                **dict(zip("uvw", rng.normal(size=(3, n)), strict=True)),
            }
        )
        return frame.mask(rng.random(frame.shape) < gaps)

    return make


@pytest.fixture
def every_kind():
    """Arguments of a MixedDistance for `mixed_table`."""
    return {
        "geo": ("lat", "lon"),
        "numeric": ["size", "rooms"],
        "ordinal": {"grade": {"low": 0, "mid": 1, "high": 4}},
        "categorical": ["type"],
        "vectors": {"taste": ["u", "v", "w"]},
        "weights": {"geo": 3, "rooms": 0.5, "type": 0.7, "taste": 2},
    }
