import numpy as np
import pandas as pd
import pytest
import shapely

import geoknn as gk
from geoknn.search.sphere import distance_m

pytestmark = pytest.mark.filterwarnings("ignore:The pattern")
KERNELS = {
    "uniform": lambda d, h: np.ones_like(d),
    "inverse_distance": lambda d, h: 1 / d,
    "gaussian": lambda d, h: np.exp(-2 * (d / h) ** 2),
    "bisquare": lambda d, h: (1 - (d / h) ** 2) ** 2,
}


def at(*places):
    return pd.DataFrame(places, columns=["lat", "lon"])


@pytest.fixture(scope="module")
def centres():
    rng = np.random.default_rng(0)
    frame = at(*rng.uniform([45, 5], [45.2, 5.2], (80, 2)))
    value = np.sin(30 * frame["lat"]) + rng.normal(0, 0.4, 80)
    return frame.assign(value=value, people=rng.integers(1, 900, 80), kind=rng.integers(2, size=80))


def by_hand(centres, lat, lon, k, kernel):
    d = distance_m(lat, lon, centres["lat"].to_numpy(), centres["lon"].to_numpy())
    order = np.argsort(d)
    near = centres.iloc[order[:k]]
    weight = near["people"] * KERNELS[kernel](d[order[:k]], d[order[k]])
    return np.average(near["value"], weights=weight), near["people"].sum(), d.min()


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_weighted_average_of_the_k_nearest(centres, kernel):
    places = at(*np.random.default_rng(1).uniform([45, 5], [45.2, 5.2], (15, 2)))
    smoother = gk.Smoother(k=6, kernel=kernel).fit(centres, centres["value"], centres["people"])
    expected = [by_hand(centres, *place, 6, kernel) for place in places.to_numpy()]
    found = smoother.estimate(places)[["value", "population", "nearest_m"]]
    assert found.to_numpy() == pytest.approx(np.array(expected))


def test_k_is_chosen_by_leave_one_out(centres):
    smoother = gk.Smoother().fit(centres, centres["value"], centres["people"])
    errors = smoother.errors_["value"]
    left_out = [
        by_hand(centres.drop(row.Index), row.lat, row.lon, 7, "bisquare")[0] - row.value
        for row in centres.itertuples()
    ]
    assert errors[7] ** 2 == pytest.approx(np.average(np.square(left_out), weights=centres.people))
    assert smoother.k_["value"] == errors.idxmin()
    assert not smoother.preserves_means_


@pytest.mark.parametrize("values", [[100, 300], [300, 100]])
def test_two_values_on_one_spot(values):
    assert gk.Smoother(k=1).fit(at((45, 5), (45, 5)), values).predict(at((45, 5.01))) == [200]


@pytest.mark.parametrize("jitter", [0, 1e-6])
def test_stacked_points_make_no_step(jitter):
    rng = np.random.default_rng(0)
    spots = np.repeat(rng.uniform([45, 5], [45.05, 5.05], (30, 2)).round(3), 25, axis=0)
    values = np.repeat(rng.uniform(100, 900, 30), 25) + rng.normal(0, 30, 750)
    smoother = gk.Smoother(k=6).fit(at(*spots + rng.normal(0, jitter, spots.shape)), values)
    line = pd.DataFrame({"lat": 45.025, "lon": np.arange(5, 5.05, 1e-5)})
    assert np.abs(np.diff(smoother.predict(line))).max() < 0.005 * np.ptp(values)


def test_one_wild_listing_makes_no_hot_spot(centres):
    prices = 300_000 * np.exp(0.3 * np.sin(30 * centres["lat"]) + 0.1 * centres["value"])
    wild = prices.mask(prices.index == 7, 90_000_000)
    smoother = gk.Smoother(kind="price").fit(centres, wild)
    assert smoother.predict(centres) == pytest.approx(prices.to_numpy(), rel=0.15)
    assert np.flatnonzero(smoother.variables_[0].missed).tolist() == [7]


def test_prices_are_averaged_on_a_log_scale():
    smoother = gk.Smoother(kind="price", k=2).fit(at((0, -0.01), (0, 0.01)), [100, 400])
    assert smoother.predict(at((0, 0))) == pytest.approx([200])


def test_a_pattern_that_is_mostly_noise_is_called_so(centres):
    with pytest.warns(UserWarning, match="'people' is mostly noise"):
        smoother = gk.Smoother().fit(centres, centres[["people", "value"]])
    assert smoother.explained_["people"] < 0.1 < 0.5 < smoother.explained_["value"]


def test_a_clip_paints_no_sea_and_leaves_no_holes(town):
    coast = town.frame([shapely.Polygon([(0, 0), (30_000, 0), (0, 30_000)])])
    shops = town.points([100, 300, 500, 14_900], [100, 300, 100, 14_900])
    smoother = gk.Smoother(clip=coast, k=3).fit(shops, [1, 2, 3, 4])
    values = smoother.surface(cell_m=300).values
    assert np.isfinite(values).mean() == pytest.approx(0.5, abs=0.02)
    found = smoother.estimate(town.points([29_000, 15_200], [100, 15_200]))
    assert found["status"].tolist() == ["ok", "outside"]


def test_inverse_distance_on_a_data_point():
    two = at((45, 5), (45, 5.01))
    assert gk.Smoother(k=2, kernel="inverse_distance").fit(two, [1, 3]).predict(two).tolist() == [
        1,
        3,
    ]


def test_k_beyond_the_rows_uses_them_all():
    smoother = gk.Smoother(k=5, kernel="uniform").fit(at((45, 5), (45, 5.01)), [10, 20])
    assert smoother.predict(at((45, 5))) == [15]


def test_equally_distant_rows_count_by_weight_and_weight_zero_takes_no_place():
    places = at((0, -0.01), (0, 0.01), (0, 0))
    smoother = gk.Smoother(k=2).fit(places, [10, 20, 90], [1, 9, 0])
    assert smoother.predict(at((0, 0))) == pytest.approx([19])


def test_nearest_across_the_date_line():
    found = gk.Smoother(k=1).fit(at((0, 100), (0, -179.5)), [1, 2]).estimate(at((0, 179.5)))
    assert found.loc[0, ["value", "nearest_m"]].tolist() == pytest.approx([2, 111_195], rel=1e-4)


def test_paris_to_london():
    found = gk.Smoother().fit(at((48.8566, 2.3522)), [1]).estimate(at((51.5074, -0.1278)))
    assert found.loc[0, "nearest_m"] == pytest.approx(343_557, abs=1)
    assert found.loc[0, "reason"] == "343.6 km from the nearest district"


def test_polygons_can_have_the_textbook_form(town, districts):
    options = {"k": 5, "kernel": "uniform", "preserve_means": False}
    smoother = gk.Smoother(**options).fit(districts, districts["share"], districts["people"])
    cross = districts.loc[[14, 8, 20, 13, 15]]
    found = smoother.estimate(town.points(2500, 2500)).iloc[0]
    assert found["value"] == pytest.approx(np.average(cross["share"], weights=cross["people"]))
    assert (found["district_value"], found["nearest_m"]) == (districts.loc[14, "share"], 0)


def test_textbook_counts_keep_their_grand_total(town):
    districts = town.boxes((0, 0, 300, 3000), (300, 0, 600, 3000), (600, 0, 6000, 3000))
    smoother = gk.Smoother(kind="count", preserve_means=False).fit(districts, [900, 500, 100])
    total = np.nansum(smoother.surface(cell_m=30).values, dtype=float) * 0.03**2
    assert total == pytest.approx(1500, rel=0.01)


def test_a_metric_decides_what_is_near(centres):
    metric = gk.MixedDistance(geo=("lat", "lon"), categorical=["kind"], weights={"kind": 100})
    smoother = gk.Smoother(k=4, metric=metric).fit(centres, 10 * centres["kind"])
    places = at((45.1, 5.1), (45.1, 5.1), (50, 5)).assign(kind=[0, 1, 1])
    assert smoother.predict(places) == pytest.approx([0, 10, np.nan], nan_ok=True)
    assert not hasattr(metric, "terms_")
    with pytest.raises(gk.InputError, match="kind"):
        smoother.predict(at((45.1, 5.1)))


def test_with_a_metric_a_grid_cell_has_its_district_s_attributes(districts):
    districts = districts.assign(kind=np.arange(36) % 2)
    metric = gk.MixedDistance(geo=True, categorical=["kind"], weights={"kind": 100})
    smoother = gk.Smoother(k=3, metric=metric).fit(districts, 10 * districts["kind"])
    surface = smoother.surface(size=30)
    assert surface.values == pytest.approx(10 * (surface.district % 2))
    assert smoother.aggregate(districts)["value"].tolist() == pytest.approx(10 * districts["kind"])
