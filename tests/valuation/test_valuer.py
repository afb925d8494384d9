import copy
import multiprocessing
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from sklearn.base import clone, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

import geoknn as gk


def median_error(value, price):
    return np.median(np.abs(value / price - 1))


def test_error_is_close_to_the_noise(fitted, town):
    homes, price = town(1000, seed=2)
    assert median_error(fitted.predict(homes), price) < 1.12 * 0.6745 * 0.06


def test_king_county_is_valued_within_eight_percent(data_dir):
    sales = pd.read_csv(data_dir / "king_county_sales.csv")
    homes = pd.read_csv(data_dir / "king_county_homes.csv")
    valuer = gk.Valuer(date="date").fit(sales.drop(columns="price"), sales["price"])
    result = valuer.appraise(homes)
    assert (result["status"] == "ok").mean() > 0.995
    assert (result["value"] / homes["sold_for"] - 1).abs().median() < 0.08
    assert 0.77 < homes["sold_for"].between(result["low"], result["high"]).mean() < 0.83


def test_location_alone(town):
    X, price = town()
    homes, truth = town(300, seed=3)
    valuer = gk.Valuer().fit(X[["lat", "lon"]], price)
    assert valuer.features_ == []
    assert valuer.typical_home().shape == (1, 0)
    assert valuer.market_index_.empty
    assert median_error(valuer.predict(homes), truth) < median_error(price.median(), truth)


def test_thirty_sales_are_enough_and_ten_are_not(town):
    homes, truth = town(300, seed=33, size_km=1)
    held = []
    for seed in range(8):
        X, price = town(30, seed, size_km=1)
        result = gk.Valuer(date="date").fit(X, price).appraise(homes)
        assert (result["status"] == "ok").mean() > 0.95
        assert (result["value"] / truth - 1).abs().median() < 0.13
        held.append(truth.between(result["low"], result["high"]).mean())
    assert 0.72 < np.mean(held) < 0.88
    with pytest.raises(gk.InputError, match=r"Too few sales: 10 of 10 .* at least 20"):
        gk.Valuer(date="date").fit(X[:10], price[:10])


def test_equal_prices_on_one_spot_give_that_price(town):
    X = town(60)[0].assign(lat=47.0, lon=8.0)
    result = gk.Valuer().fit(X.drop(columns="date"), np.full(60, 250_000)).appraise(X)
    np.testing.assert_allclose(result[["value", "low", "high"]], 250_000, rtol=1e-3)


def test_a_tower_has_its_own_price_level(town):
    X, price = town(2000)
    tower = np.arange(2000) % 150
    X[["lat", "lon"]] = X[["lat", "lon"]].to_numpy()[tower]
    premium = np.exp(np.random.default_rng(0).normal(0, 0.15, 150))[tower]
    price = 3000 * X["area"] * premium * np.exp(np.random.default_rng(1).normal(0, 0.03, 2000))
    valuer = gk.Valuer(date="date").fit(X[:1500], price[:1500])
    assert median_error(valuer.predict(X[1500:]), price[1500:]) < 0.026


def test_a_market_across_the_date_line(town, fitted, homes):
    def moved(frame):
        return frame.assign(lon=(frame["lon"] + 171.96 + 180) % 360 - 180)

    X, price = town()
    assert moved(X)["lon"].min() < 0 < moved(X)["lon"].max()
    values = gk.Valuer(date="date").fit(moved(X), price).predict(moved(homes))
    assert median_error(values, fitted.predict(homes)) < 0.01


def test_order_of_sales_and_threads_change_nothing(town, fitted, homes):
    X, price = town()
    shuffled = X.sample(frac=1, random_state=0)
    again = gk.Valuer(date="date", n_jobs=1).fit(shuffled, price[shuffled.index])
    assert_frame_equal(again.appraise(homes), fitted.appraise(homes), check_exact=True)
    assert_frame_equal(again.comparables(homes), fitted.comparables(homes), check_exact=True)


@given(st.lists(st.integers(0, 199), min_size=1, max_size=5))
def test_a_home_is_valued_alike_in_any_batch(fitted, town, rows):
    homes = town(200, seed=1)[0]
    homes.loc[homes.index[::3], "area"] = np.nan
    homes.loc[homes.index[7], ["area", "lat"]] = 1e9, 0
    whole = fitted.appraise(homes)
    assert_frame_equal(fitted.appraise(homes.iloc[rows]), whole.iloc[rows], check_exact=True)


def test_currency_is_only_a_factor(town, fitted, homes):
    X, price = town()
    in_yen = gk.Valuer(date="date").fit(X, price * 150).predict(homes)
    np.testing.assert_allclose(in_yen, 150 * fitted.predict(homes), rtol=1e-3)


def test_any_crs_and_any_spelling_of_the_columns(fitted, homes):
    points = gpd.points_from_xy(homes["lon"], homes["lat"], crs=4326)
    geo = gpd.GeoDataFrame(homes.drop(columns=["lat", "lon"]), geometry=points).to_crs(2056)
    np.testing.assert_allclose(fitted.predict(geo), fitted.predict(homes), rtol=1e-3)
    shouting = homes.assign(type=homes["type"].str.upper()).rename(columns=str.upper)
    np.testing.assert_array_equal(fitted.predict(shouting), fitted.predict(homes))


def test_gaps_widen_the_range(fitted, homes):
    whole = fitted.appraise(homes)
    for change in ({"area": np.nan}, {"type": None}):
        result = fitted.appraise(homes.assign(**change))
        assert (result["status"] == "ok").all()
        assert result["fsd"].median() > 1.2 * whole["fsd"].median()


def test_no_homes_give_the_same_columns(fitted, homes):
    assert_frame_equal(fitted.appraise(homes[:0]), fitted.appraise(homes)[:0])
    assert fitted.comparables(homes[:0]).columns.equals(fitted.comparables(homes).columns)


def test_sample_weight_sets_trust(town):
    X, price = town(600)
    is_doubtful = np.arange(600) % 2 == 0
    price = price * np.where(is_doubtful, 1.3, 1)
    homes, truth = town(200, seed=3)
    valuer = gk.Valuer(date="date").fit(X, price, np.where(is_doubtful, 0, 1))
    assert set(valuer.rejected_["status"]) == {"no_weight"}
    valuer.fit(X, price, np.where(is_doubtful, 0.001, 1))
    assert abs(np.median(valuer.predict(homes) / truth) - 1) < 0.03


def test_a_metric_chooses_the_comparables(town, homes):
    X, price = town(600)
    metric = gk.MixedDistance(geo=("lat", "lon"), categorical=["type"], weights={"type": 100})
    comps = gk.Valuer(date="date", metric=metric).fit(X, price).comparables(homes)
    assert (X["type"][comps["sale"]].array == homes["type"][comps["subject"]].array).all()


def test_in_scikit_learn(town):
    X, price = town(300)
    valuer = gk.Valuer(date="date")
    assert is_regressor(valuer)
    assert repr(clone(valuer)) == "Valuer(date='date')"
    assert cross_val_score(make_pipeline(valuer), X, price, cv=2).min() > 0.8
    search = GridSearchCV(valuer, {"features": [[], ["area", "type"]]}, cv=2).fit(X, price)
    assert search.best_params_ == {"features": ["area", "type"]}
    with pytest.raises(NotFittedError):
        valuer.predict(X)


def test_threads_and_pickles(fitted, homes):
    expected = fitted.predict(homes)
    with ThreadPoolExecutor(4) as pool:
        for values in pool.map(pickle.loads(pickle.dumps(fitted)).predict, [homes] * 4):
            np.testing.assert_array_equal(values, expected)


@pytest.mark.skipif(sys.platform != "linux", reason="fork is safe on Linux only")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_fit_and_predict_after_a_fork(town, fitted, homes):
    context = multiprocessing.get_context("fork")
    answers = context.Queue()
    child = context.Process(target=lambda: answers.put(clone(fitted).fit(*town()).predict(homes)))
    child.start()
    np.testing.assert_array_equal(answers.get(timeout=120), fitted.predict(homes))
    child.join()


@pytest.mark.parametrize(
    ("params", "call", "message"),
    [
        ({}, {"level": 80}, "between 0 and 1"),
        ({}, {"as_of": "soon"}, "as_of"),
        ({"max_distance_m": -1}, {}, "above 0"),
        ({"same": ["typ"]}, {}, "Did you mean 'type'"),
    ],
)
def test_bad_options(fitted, homes, params, call, message):
    with pytest.raises(gk.InputError, match=message):
        copy.copy(fitted).set_params(**params).appraise(homes, **call)


def test_bad_fits(town):
    X, price = town(50)
    X["photos"] = [[]] * 50
    for valuer, y, message in (
        (gk.Valuer(), price[:10], "one price for each"),
        (gk.Valuer(as_of="2021-01-01"), price, "needs the sales' dates"),
        (gk.Valuer(features=["aera"]), price, "Did you mean 'area'"),
        (gk.Valuer(features=["photos"]), price, "holds lists"),
        (gk.Valuer(id="type"), price, "does not tell homes apart"),
    ):
        with pytest.raises(gk.InputError, match=message):
            valuer.fit(X, y)
