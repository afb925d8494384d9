import re

import numpy as np
import pytest
import shapely

import geoknn as gk
from geoknn.maps.reports import adjustment_grid


def number(text):
    return float(re.sub(r"[$,%]", "", text).replace("−", "-").replace("–", "0"))


def pages(viewer):
    return len(re.findall(rb"/Type\s*/Page\b", viewer.page.pdf(format="A4")))


def test_the_summed_comparables_still_give_the_value(valuer, homes):
    appraisal, comparables = valuer.explain(homes[:1])
    table = adjustment_grid.with_lesser_summed(comparables, 4)
    assert len(table) == 5 < len(comparables)
    value = np.exp(table["weight"] @ np.log(table["adjusted_price"]))
    assert value == pytest.approx(appraisal["value"].iloc[0], rel=1e-6)


def test_the_printed_grid_adds_up_on_one_page(show, valuer, homes):
    appraisal, comparables = valuer.explain(homes[:1], level=0.9)
    viewer = show(gk.maps.home_report(valuer, homes.iloc[0], level=0.9, unit="$"))
    value, low, high = appraisal.iloc[0][["value", "low", "high"]]
    assert viewer.text("h1") == "1 Main St"
    assert f"90% range ${low:,.0f} to ${high:,.0f}" in viewer.text(".gk-verdict")
    assert viewer.page.locator(".gk-line").count() == len(comparables)

    def amounts(bank):
        rows = bank.locator("tbody tr").all()[2:]
        return [[*map(number, row.locator(".gk-amount").all_inner_texts())] for row in rows]

    grid = np.hstack([amounts(bank) for bank in viewer.page.locator(".gk-grid").all()])
    *steps, adjusted, _, weight = grid
    assert np.sum(steps, axis=0).tolist() == adjusted.tolist()
    assert grid[0, :12].tolist() == comparables["price"][:12].tolist()
    assert np.exp(np.average(np.log(adjusted), weights=weight)) == pytest.approx(value, rel=1e-3)
    assert pages(viewer) == 1


@pytest.mark.parametrize(("n_attributes", "n_columns"), [(4, 13), (16, 8)])
def test_the_longest_grids_fit_one_page(show, make_sales, fit, n_attributes, n_columns):
    sales = make_sales(200)
    names = [f"attribute_{i}" for i in range(n_attributes)]
    sales[names] = np.random.default_rng(0).integers(1000, 9999, (len(sales), n_attributes))
    viewer = show(gk.maps.home_report(fit(sales[1:], names), sales[:1]))
    assert viewer.page.locator(".gk-grid thead th:nth-child(n + 3)").count() == n_columns
    assert pages(viewer) == 1


@pytest.mark.parametrize(("row", "reason"), [(28, "from the nearest"), (29, "missing")])
def test_a_refused_home_gets_its_reason(show, valuer, homes, row, reason):
    viewer = show(gk.maps.home_report(valuer, homes.iloc[[row]]))
    assert viewer.text(".gk-value") == "Not valued"
    assert reason in viewer.text(".gk-reason")


def test_sales_with_no_dates_and_no_attributes(show, make_sales, homes):
    sales = make_sales(60)
    valuer = gk.Valuer(features=[]).fit(sales[["lat", "lon"]], sales["price"])
    viewer = show(gk.maps.home_report(valuer, homes[:1]))
    names = viewer.page.locator(".gk-grid tbody th").all_inner_texts()
    assert names[:4] == ["Distance", "Sale price", "Local adjustment", "Adjusted price"]
    assert "as of" not in show(gk.maps.values(valuer, homes[:1])).text(".gk-card")


def test_the_backtest_report(show, backtest):
    viewer = show(gk.maps.backtest_report(backtest))
    ours = backtest.overall.iloc[0]
    headlines = viewer.page.locator(".gk-headlines .gk-value").all_inner_texts()
    assert headlines == [
        f"{ours[name]:.1%}" for name in ("median_error", "within_10", "coverage", "hit_rate")
    ]
    assert f"{ours['cod']:.1f}" in viewer.text(".gk-ratios")
    assert "house" in viewer.page.locator(".gk-breakdown").last.inner_text()
    widths = viewer.page.locator(".gk-charts img").evaluate_all(
        "all => all.map(i => i.naturalWidth)"
    )
    assert len(widths) == 4 and min(widths) > 0

    viewer.page.locator(".gk-map").scroll_into_view_if_needed()
    worst = backtest.predictions.sort_values("error").iloc[0]
    viewer.run("map.setView(it, 18, { animate: false })", [worst.lat, worst.lon])
    viewer.settle()
    shown = viewer.hover(worst.lat, worst.lon).split("\n")[1]
    assert number(shown) == pytest.approx(100 * worst.error, abs=0.06)
    assert pages(viewer) == 2


def test_a_home_as_a_dict(show, valuer, homes):
    viewer = show(gk.maps.home_report(valuer, homes.iloc[0].to_dict()))
    assert number(viewer.text(".gk-value")) == round(valuer.predict(homes[:1])[0])


def test_bad_arguments(valuer, homes, tmp_path):
    with pytest.raises(gk.InputError, match="lost its CRS"):
        gk.maps.home_report(valuer, {"area": 90, "geometry": shapely.Point(5e5, 4e6)})
    with pytest.raises(gk.InputError, match="one home, but 30"):
        gk.maps.home_report(valuer, homes)
    with pytest.raises(gk.InputError, match="the result of"):
        gk.maps.backtest_report(valuer)
    with pytest.raises(gk.InputError, match="Cannot save a report"):
        gk.maps.home_report(valuer, homes[:1]).save(tmp_path / "report.png")
