import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import impute

from geoknn import KNNImputer, MixedDistance

nan = np.nan


@pytest.fixture
def gappy():
    rng = np.random.default_rng(0)
    whole = rng.normal(size=(200, 1)) + rng.normal(0, 0.3, (200, 6))
    return whole, np.where(rng.random(whole.shape) < 0.15, nan, whole)


@pytest.mark.parametrize("algorithm", ["auto", "brute"])
@pytest.mark.parametrize("kernel", ["uniform", "distance"])
def test_agrees_with_scikit_learn(gappy, kernel, algorithm):
    X = gappy[1]
    X[-1] = nan
    ours = KNNImputer(k=3, kernel=kernel, algorithm=algorithm).fit(X[:150])
    theirs = impute.KNNImputer(n_neighbors=3, weights=kernel).fit(X[:150])
    assert_allclose(ours.transform(X), theirs.transform(X))
    assert np.isnan(X).any()


@pytest.mark.parametrize(
    "options",
    [
        {"metric": "manhattan"},
        {"metric": "cosine"},
        {"metric": "canberra"},
        {"metric": MixedDistance(vectors={"v": [0, 1, 2]}, numeric=[3, 4, 5])},
        {"k": "auto", "statistic": "median"},
        {"learn_scales": True, "columns": [0]},
    ],
    ids=str,
)
def test_other_options_beat_the_column_mean(gappy, options):
    whole, X = gappy
    gaps = np.isnan(X[:, 0])
    filled = KNNImputer(**options).fit_transform(X)[:, 0]
    assert np.std((filled - whole[:, 0])[gaps]) < 0.75 * np.std(whole[gaps, 0])


@pytest.fixture
def homes():
    return pd.DataFrame(
        {
            "lat": [0, 0, 0, 0, 0, 0, nan],
            "lon": [179.9, 179.8, -179.9, 10, 10.1, 10.2, 0],
            "rooms": pd.array([2, 3, None, 8, 9, None, None], dtype="Int64"),
            "heating": ["Gas", "gas", None, "Oil", "Oil", " ", None],
            "kind": pd.Categorical(["flat", "flat", None, "house", "house", None, None]),
            "lift": [True, True, None, False, False, None, None],
        },
        index=list("aabcdef"),
    )


def test_gaps_are_filled_from_neighbours_on_the_ground(homes):
    imputer = KNNImputer(k=2, metric="haversine").fit(homes[:6])
    filled = imputer.transform(homes)
    assert filled.loc[["b", "e"]].iloc[:, 2:].to_numpy().tolist() == [
        [2.5, "Gas", "flat", True],
        [8.5, "Oil", "house", False],
    ]
    assert filled.index.equals(homes.index)
    assert filled["kind"].dtype == homes["kind"].dtype
    assert filled.loc["f"].isna().sum() == 5
    assert imputer.refusals(homes).loc["f", "status"] == "no_location"
    assert homes["rooms"].isna().sum() == 3


def test_a_geodataframe_stays_one_and_weights_count(homes):
    shapes = gpd.points_from_xy(homes.lon[:6], homes.lat[:6], crs=4326)
    frame = gpd.GeoDataFrame(homes[["rooms", "heating"]][:6], geometry=shapes)
    imputer = KNNImputer(k=2, metric="haversine", columns=["rooms"])
    filled = imputer.fit_transform(frame, sample_weight=[1, 9, 1, 0, 1, 1])
    assert filled.crs == frame.crs
    assert_allclose(filled.loc[["b", "e"], "rooms"], [2.9, 3.6])
    assert filled["heating"].equals(frame["heating"])


def test_a_mixed_distance_fills_levels_with_levels(mixed_table, every_kind):
    frame = mixed_table(120, gaps=0.1)
    imputer = KNNImputer(metric=MixedDistance(**every_kind))
    filled = imputer.fit_transform(frame)
    assert filled.drop(columns=["lat", "lon"]).notna().all(axis=None)
    assert set(filled["grade"]) == {"low", "mid", "high"}
    assert filled.where(frame.notna()).equals(frame)
    assert imputer.fit_transform(frame[::-1])[::-1].equals(filled)


def test_codes_and_words_are_voted_on_and_dates_left_alone(homes):
    frame = homes[["lat", "lon"]][:3].assign(
        zip=["06037", "06037", None],
        pool=["no", "no", None],
        sold=pd.to_datetime(["2020-01-01", "2020-01-03", None]),
    )
    for metric in ("haversine", MixedDistance()):
        filled = KNNImputer(metric=metric).fit_transform(frame)
        assert filled.loc["b", ["zip", "pool"]].tolist() == ["06037", "no"]
        assert filled["sold"].equals(frame["sold"])


def test_a_lone_column_and_an_empty_one():
    assert_array_equal(KNNImputer().fit_transform([[1], [nan], [5]]), [[1], [3], [5]])
    with pytest.warns(UserWarning, match="No row has a value for '1'"):
        filled = KNNImputer().fit_transform([[1, nan], [nan, nan]])
    assert_array_equal(filled, [[1, nan], [1, nan]])
