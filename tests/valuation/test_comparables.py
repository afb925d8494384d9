import copy

import numpy as np
import pytest

import geoknn as gk
from geoknn.valuation import tuning


@pytest.mark.parametrize("count", [1, 6])
def test_a_short_list_adds_up_and_has_its_own_range(fitted, town, count):
    homes, price = town(3000, seed=5)
    result, comps = copy.copy(fitted).set_params(max_comparables=count).explain(homes)
    by_home = (comps["weight"] * np.log(comps["adjusted_price"])).groupby(comps["subject_row"])
    assert by_home.size().max() == count
    np.testing.assert_allclose(np.exp(by_home.sum()), result["value"])
    full = fitted.appraise(homes)
    held, usual = (price.between(r["low"], r["high"]).mean() for r in (result, full))
    assert held == pytest.approx(usual, abs=0.025)
    assert result["fsd"].median() > full["fsd"].median()


def test_a_cap_on_adjustments_against_brute_force(fitted, homes):
    homes = homes.assign(area=np.geomspace(15, 500, len(homes)))
    quality = fitted.sale_residuals_["log_quality"]
    first = fitted.comparables(homes).groupby("subject").first()
    own = quality[first["sale"]].array + np.log(first["attribute_adjustment"])
    n_allowed = own.map(lambda q: (np.abs(np.expm1(q - quality)) <= 0.02).sum())
    result, comps = copy.copy(fitted).set_params(max_adjustment=0.02).explain(homes)
    assert (comps["attribute_adjustment"] - 1).abs().max() <= 0.02 + 1e-12
    assert set(comps["subject"]) == set(n_allowed.index[n_allowed > 0])
    assert comps.groupby("subject").size()[n_allowed.index[n_allowed > 40]].min() >= 6
    assert "no sale with a net adjustment of at most 2%" in set(result["reason"])


def test_struck_sales_are_replaced(fitted, homes):
    before = fitted.comparables(homes[:1])
    struck = list(before["sale"][:5])
    result, comps = fitted.explain(homes[:1], exclude=struck)
    assert not comps["sale"].isin(struck).any()
    assert set(comps["sale"]) - set(before["sale"])
    assert result["value"].item() == fitted.appraise(homes.iloc[0], exclude=struck)["value"].item()
    assert struck[0] not in set(fitted.comparables(homes[:1], exclude=struck[0])["sale"])
    nobody = fitted.appraise(homes[:2], exclude=fitted.sales_.index)
    assert set(nobody["status"]) == {"no_comparables"}
    with pytest.raises(gk.InputError, match="'s9-9', but no sale"):
        fitted.appraise(homes, exclude=["s9-9"])


@pytest.mark.parametrize(
    "options", [{"max_comparables": 0}, {"max_comparables": 2.5}, {"max_adjustment": 25}]
)
def test_bad_limits(fitted, homes, options):
    with pytest.raises(gk.InputError, match=next(iter(options))):
        copy.copy(fitted).set_params(**options).predict(homes)


def test_a_market_in_patches_is_valued_as_a_whole_one(town, fitted, homes, monkeypatch):
    monkeypatch.setattr(tuning, "MAX_WHOLE_SALES", 1000)
    monkeypatch.setattr(tuning, "MARGIN_SALES", 150)
    valuer = gk.Valuer(date="date").fit(*town())
    result, comps = valuer.explain(homes)
    assert (result["value"] / fitted.predict(homes) - 1).abs().median() < 0.005
    parts = (comps["weight"] * np.log(comps["adjusted_price"])).groupby(comps["subject_row"]).sum()
    np.testing.assert_allclose(np.exp(parts), result["value"])
    assert valuer.predict(homes[7:8]) == result["value"].iloc[7]
    struck = comps["sale"][:99]
    assert not valuer.comparables(homes, exclude=struck)["sale"].isin(struck).any()


def test_directions_are_obeyed(town):
    X, price = town()
    X["condition"] = np.random.default_rng(3).integers(1, 6, len(X))
    X["age"] = (X["area"] / 2 + 10 * X["paint"]).round().clip(0)
    price = price * np.array([0, 0.8, 1.0, 0.93, 1.1, 1.05])[X["condition"]]
    directions = {"condition": 1, "age": -1, "area": 1}
    valuer = gk.Valuer(date="date", monotonic=directions).fit(X, price)
    homes = X[:300].assign(paint=X["paint"].mask(X["paint"] > 0.5))
    rates = valuer.adjustment_rates_.groupby("attribute")["factor"]
    for name, way in directions.items():
        assert (way * np.diff(rates.get_group(name)) >= 0).all()
        better = homes.assign(**{name: (homes[name] + way).clip(0)})
        assert (valuer.predict(better) >= valuer.predict(homes) * (1 - 1e-9)).all()
    condition = rates.get_group("condition")
    assert condition.iloc[-1] / condition.iloc[0] == pytest.approx(1.075 / 0.8, abs=0.05)


@pytest.mark.parametrize(
    ("monotonic", "message"),
    [({"type": 1}, "ordinal="), ({"size": 1}, "no attribute"), ({"area": 2}, "-1 if it falls")],
)
def test_bad_directions(town, monotonic, message):
    with pytest.raises(gk.InputError, match=message):
        gk.Valuer(monotonic=monotonic).fit(*town(60))
