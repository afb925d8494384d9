import copy

import numpy as np
import pandas as pd
import pytest

import geoknn as gk


@pytest.fixture(scope="module")
def resold(town):
    """Homes with a lasting premium, sold twice and valued a third time. Quick resales are flips."""
    random = np.random.default_rng(1)
    X, value = town(1200, noise=0.12, days=900, growth=0)
    X["parcel"] = [f"{i:05d}" for i in range(len(X))]
    waits = random.integers(30, 1200, (2, len(X)))
    frames = []
    for turn, days in enumerate([0 * waits[0], waits[0], waits.sum(axis=0)]):
        is_flipped = waits[turn] < 365 if turn < 2 else False
        paid = value * np.exp(random.normal(0, 0.04, len(X)) - 0.3 * is_flipped)
        frames.append(X.assign(date=X["date"] + pd.to_timedelta(days, "D"), price=paid))
    sales = pd.concat(frames[:2], ignore_index=True)
    valuer = gk.Valuer(date="date", id="parcel").fit(sales.drop(columns="price"), sales["price"])
    return valuer, sales, frames[2], waits[1] < 365


def test_by_default_no_own_sale_is_a_comparable(resold):
    valuer, _, homes, _ = resold
    comps = valuer.comparables(homes[:200])
    assert (comps["sale_id"].array != homes["parcel"][comps["subject"]].array).all()
    own = valuer.own_sales_of(homes[:3].assign(parcel=["00000", "none", "00002"]))
    assert list(own["subject_row"]) == [0, 0, 2, 2]
    assert list(own["sale"]) == [0, 1200, 2, 1202]


def test_earlier_sales_are_evidence_even_of_flips(resold):
    valuer, _, homes, is_quick = resold
    without = np.abs(valuer.predict(homes) / homes["price"] - 1)
    result, comps = copy.copy(valuer).set_params(own_sales=True).explain(homes)
    error = np.abs(result["value"] / homes["price"] - 1)
    assert error.median() < 0.8 * without.median()
    assert error[is_quick].median() < without[is_quick].median()
    assert 0.72 < homes["price"].between(result["low"], result["high"]).mean() < 0.92
    parts = (comps["weight"] * np.log(comps["adjusted_price"])).groupby(comps["subject_row"]).sum()
    np.testing.assert_allclose(np.exp(parts), result["value"])


def test_a_sale_on_or_after_the_date_is_no_evidence(resold):
    valuer, sales, *_ = resold
    with_own = copy.copy(valuer).set_params(own_sales=True)
    np.testing.assert_allclose(with_own.predict(sales[:100]), valuer.predict(sales[:100]))
    comps = with_own.comparables(sales[1200:1300])
    own = comps[comps["sale"] % 1200 == comps["subject"] % 1200]
    assert list(own["sale"]) == list(range(100))
    assert 0 not in set(with_own.comparables(sales[1200:1201], exclude=[0])["sale"])
