import copy

import numpy as np
import pandas as pd
import pytest

import geoknn as gk
from geoknn.search.sphere import distance_m


def test_comparables_add_up(fitted, homes, town):
    sales, price = town()
    result, comps = fitted.appraise(homes), fitted.comparables(homes)
    factors = comps[["time_adjustment", "attribute_adjustment", "local_adjustment"]]
    np.testing.assert_allclose(comps["price"] * factors.prod(axis=1), comps["adjusted_price"])
    each = comps[["adjustment_area", "adjustment_type", "adjustment_paint"]]
    np.testing.assert_allclose(each.prod(axis=1), comps["attribute_adjustment"])
    assert (comps["weight"] > 0).all()
    by_home = comps.assign(part=comps["weight"] * np.log(comps["adjusted_price"])).groupby(
        "subject"
    )
    np.testing.assert_allclose(by_home["weight"].sum(), 1)
    np.testing.assert_allclose(np.exp(by_home["part"].sum())[homes.index], result["value"], 1e-10)
    np.testing.assert_allclose(by_home["distance_m"].min()[homes.index], result["nearest_comp_m"])
    assert by_home["weight"].is_monotonic_decreasing.all()
    assert (comps["rank"] == by_home.cumcount() + 1).all()

    home, sale = homes.loc[comps["subject"]], sales.loc[comps["sale"]]
    np.testing.assert_array_equal(comps["price"], price[comps["sale"]])
    ends = (frame[axis].to_numpy() for frame in (home, sale) for axis in ("lat", "lon"))
    np.testing.assert_allclose(comps["distance_m"], distance_m(*ends))
    assert (comps["adjustment_type"][home["type"].array == sale["type"].array] == 1).all()


def test_positions_trace_repeated_labels(fitted, homes):
    _, comps = fitted.explain(homes.set_axis([7] * len(homes)))
    assert comps["subject_row"].nunique() == len(homes)
    np.testing.assert_array_equal(fitted.sales_["price"].iloc[comps["sale_row"]], comps["price"])


def test_what_was_learned_is_the_truth(fitted):
    rates = fitted.adjustment_rates_.set_index("attribute")
    area = rates.loc["area"]
    slope = np.polyfit(np.log(area["value"].astype(float)), np.log(area["factor"]), 1)[0]
    assert slope == pytest.approx(0.7, abs=0.03)
    kind = rates.loc["type"].set_index("value")["factor"]
    assert kind["house"] / kind["flat"] == pytest.approx(1.15, abs=0.015)
    np.testing.assert_allclose(rates.loc["paint", "factor"], 1, atol=0.025)
    assert fitted.market_index_.iloc[-1] == 1
    assert fitted.market_index_.iloc[0] == pytest.approx(np.exp(-0.2), abs=0.02)
    assert fitted.market_index_.index[-1] == fitted.last_sale_
    assert list(fitted.scales_.index) == ["distance_m", "age_days", "area", "type", "paint"]
    assert 300 < fitted.scales_["distance_m"] < 30_000
    assert fitted.typical_local_adjustment_ < 0.01


def test_dates(fitted, homes):
    own = fitted.appraise(homes)
    assert (own["as_of"] == homes["date"]).all()
    undated = fitted.appraise(homes.drop(columns="date"))
    assert (undated["as_of"] == fitted.last_sale_).all()
    early = fitted.appraise(homes, as_of="2020-01-01")
    assert (undated["value"] / early["value"]).median() == pytest.approx(np.exp(0.2), abs=0.03)
    years_on = copy.copy(fitted).set_params(trend=False).appraise(homes, as_of="2026-01-01")
    np.testing.assert_allclose(years_on["value"], undated["value"])
    assert (years_on["fsd"] > 1.5 * undated["fsd"]).all()
    long_ago = fitted.appraise(homes, as_of="2015-01-01")
    assert set(long_ago["status"]) == {"too_early"}
    assert long_ago["reason"].iloc[0].endswith("first sale, of 2020-01-01")


def test_as_of_sees_no_later_sale(town, homes):
    X, price = town(600)
    later = X["date"] > "2021-03-01"
    valuer = gk.Valuer(date="date", as_of="2021-03-01")
    with_later = valuer.fit(X, price * np.where(later, 3, 1)).appraise(homes)
    assert list(valuer.rejected_.index) == list(X.index[later])
    assert (with_later["as_of"] == "2021-03-01").all()
    pd.testing.assert_frame_equal(valuer.fit(X[~later], price[~later]).appraise(homes), with_later)


@pytest.mark.parametrize(
    "limits",
    [
        {"max_distance_m": 300},
        {"max_age_days": 20},
        {"same": ["type"]},
        {"max_distance_m": 400, "max_age_days": 60, "same": "type"},
    ],
)
def test_limits_against_brute_force(fitted, homes, town, limits):
    sales = town()[0]
    pairs = homes.reset_index().merge(sales.reset_index(), how="cross", suffixes=("", "_sale"))
    apart = distance_m(*(pairs[name].to_numpy() for name in ("lat", "lon", "lat_sale", "lon_sale")))
    allowed = pairs[
        (apart <= limits.get("max_distance_m", np.inf))
        & ((pairs["date"] - pairs["date_sale"]).dt.days.abs() <= limits.get("max_age_days", np.inf))
        & ((pairs["type"] == pairs["type_sale"]) | ("same" not in limits))
    ]
    result, comps = copy.copy(fitted).set_params(**limits).explain(homes)
    assert set(result.index[result["status"] == "ok"]) == set(allowed["index"])
    assert (result["reason"][result["status"] != "ok"] != "").all()
    used = set(zip(comps["subject"], comps["sale"], strict=True))
    assert used <= set(zip(allowed["index"], allowed["index_sale"], strict=True))
    assert (result["value"] / fitted.predict(homes) - 1).abs().median() < 0.06


@pytest.mark.parametrize("level", [0.5, 0.8, 0.95])
def test_the_range_holds_its_share(fitted, town, level):
    homes, price = town(4000, seed=5)
    result = fitted.appraise(homes, level=level)
    assert price.between(result["low"], result["high"]).mean() == pytest.approx(level, abs=0.035)
    assert ((result["low"] < result["value"]) & (result["value"] < result["high"])).all()
    assert result["fsd"].median() == pytest.approx(0.063, abs=0.007)


def test_the_range_follows_uneven_noise(town):
    def noisy_when_small(n, seed):
        X, price = town(n, seed, noise=0)
        sigma = 0.08 * (80 / X["area"]) ** 1.5
        return X, price * np.exp(np.random.default_rng(seed + 9).normal(0, sigma))

    homes, price = noisy_when_small(5000, 1)
    result = gk.Valuer(date="date").fit(*noisy_when_small(2500, 0)).appraise(homes)
    inside = price.between(result["low"], result["high"])
    np.testing.assert_allclose(inside.groupby(pd.qcut(homes["area"], 5)).mean(), 0.8, atol=0.06)
