from pathlib import Path

import geopandas
import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from shapely import Point, box

import geoknn as gk

BOSTON = Path(__file__).parents[2] / "data" / "boston_tracts.geojson"


def awkward_shapes(town, name):
    city = town.grid(3, 300, 14_000, 14_000)
    rings = [Point(0, 0).buffer(r + 200) - Point(0, 0).buffer(r) for r in range(0, 1600, 200)]
    islets = [[Point(900 * i, 700 * j + 90 * i).buffer(60) for i in range(5)] for j in range(4)]
    return {
        "squares": town.grid(5),
        "strips": [box(50 * i, 0, 50 * i + 50, 5000) for i in range(8)],
        "sliver": [box(0, 0, 2000, 4000), box(2000, 0, 2005, 4000), box(2005, 0, 4000, 4000)],
        "rings": rings,
        "islands": [shapely.MultiPolygon(group) for group in islets],
        "city in a desert": [*city, box(0, 0, 30_000, 30_000) - shapely.union_all(city)],
        "1000 times as wide": town.grid(3, 20) + town.grid(2, 20_000, west=60),
    }[name]


@pytest.mark.parametrize(
    "name",
    ["squares", "strips", "sliver", "rings", "islands", "city in a desert", "1000 times as wide"],
)
def test_means_are_kept_for_any_shape(town, read_over, gap, name):
    districts = town.frame(awkward_shapes(town, name))
    rng = np.random.default_rng(1)
    share, people = rng.uniform(0.1, 0.6, len(districts)), rng.uniform(200, 3000, len(districts))
    smoother = gk.Smoother().fit(districts, share, people)
    assert gap(read_over(smoother, districts).mean(axis=1), share, people) < 0.05


@pytest.mark.parametrize(
    ("crs", "origin", "given_in"),
    [
        (32660, (800_000, 100_000), 32660),
        (32660, (800_000, 100_000), 4326),
        (3031, (-35_000, -45_000), 3031),
        (2263, (980_000, 190_000), 2263),
    ],
    ids=["date line", "date line in degrees", "south pole", "feet"],
)
def test_means_are_kept_anywhere_on_earth(town_at, read_over, gap, crs, origin, given_in):
    districts = town_at(crs, origin).districts(4, width=20_000)
    share, people = districts["share"], districts["people"]
    smoother = gk.Smoother().fit(districts.to_crs(given_in), share, people)
    assert gap(read_over(smoother, districts).mean(axis=1), share, people) < 0.05
    assert smoother.n_repaired_ == 0


def test_a_whole_world_of_districts():
    west, south = np.meshgrid(np.arange(-180, 180, 60), [-90, -30, 30])
    world = geopandas.GeoSeries(shapely.box(west, south, west + 60, south + 60).ravel(), crs=4326)
    smoother = gk.Smoother().fit(world, np.arange(18.0))
    places = geopandas.GeoSeries.from_xy([179.99999, -180, 0, 0], [0, 0, 90, -90], crs=4326)
    east, across, *poles = smoother.predict(places)
    assert east == pytest.approx(across, abs=1e-3)
    assert np.isfinite(poles).all()


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(2, 25), st.floats(1, 4))
def test_laws_hold_on_random_tilings(town, read_over, gap, seed, n, crowding):
    rng = np.random.default_rng(seed)
    seeds = shapely.multipoints(50_000 * rng.random((n, 2)) ** crowding)
    land = box(-500, -500, 51_000, 51_000)
    cells = shapely.get_parts(shapely.voronoi_polygons(seeds, extend_to=land))
    districts = town.frame(shapely.intersection(cells, land))
    share, people = rng.beta(0.7, 0.7, n), rng.lognormal(7, 1, n)
    values = read_over(gk.Smoother().fit(districts, share, people), districts, 3000)
    assert gap(values.mean(axis=1), share, people) < 0.05
    assert values.min() >= 0
    assert values.max() <= 1


@pytest.mark.parametrize("top", [1, 100])
def test_shares_on_their_bounds_stay_within_them_and_keep_their_means(town, read_over, gap, top):
    districts = town.frame(town.grid(3, 2000))
    share = top * (np.arange(9) % 2.0)
    values = read_over(gk.Smoother().fit(districts, share), districts, 4000)
    assert (values.min(), values.max()) == (0, top)
    assert gap(values.mean(axis=1), share, np.ones(9)) < 0.05


def test_bounds_can_be_lifted_or_set(town, read_over):
    districts, share = town.frame(town.grid(3)), np.linspace(0.01, 0.99, 9)
    assert read_over(gk.Smoother(bounds=(None, None)).fit(districts, share), districts).min() < 0
    assert read_over(gk.Smoother(bounds=(0, 0.99)).fit(districts, share), districts).max() <= 0.99
    with pytest.raises(gk.InputError, match="outside its bounds"):
        gk.Smoother(bounds=(0, 0.5)).fit(districts, share)


def test_boston_tracts_have_no_steps_and_keep_their_means(read_over, gap):
    tracts = geopandas.read_file(BOSTON).to_crs(26986)
    value, people = tracts["home_value"], tracts["population"]
    smoother = gk.Smoother().fit(tracts, value, people)
    here, east, north = (read_over(smoother, tracts, 200, s) for s in ((0, 0), (1, 0), (0, 1)))
    assert np.hypot(east - here, north - here).max() < 0.005 * np.ptp(value)
    assert gap(here.mean(axis=1), value, people) < 0.05


@pytest.mark.parametrize(
    ("width", "zeros", "kind", "supported"),
    [
        (500, 0, "value", False),
        (1000, 0.25, "value", False),
        (1000, 0.25, "value", True),
        (1000, 0.25, "count", False),
        (1000, 0.25, "count", True),
    ],
)
def test_both_laws_hold_on_noise(town, read_over, gap, width, zeros, kind, supported):
    rng = np.random.default_rng(4)
    districts = town.frame(town.grid(5, width))
    figures = rng.uniform(0.1, 0.6, 25) * (rng.random(25) >= zeros)
    people = figures if kind == "count" else rng.uniform(200, 3000, 25)
    x, y = rng.uniform(0, 5 * width, (2, 5000))
    homes = town.points(x, y) if supported else None
    smoother = gk.Smoother(kind=kind, support=homes).fit(districts, figures, people)
    here, east, north = (read_over(smoother, districts, 4000, s) for s in ((0, 0), (1, 0), (0, 1)))
    assert np.hypot(east - here, north - here).max() < 0.005 * np.ptp(figures)
    means = here.mean(axis=1)
    if supported and kind == "value":
        owner = (x // width * 5 + y // width).astype(int)
        means = np.bincount(owner, smoother.predict(homes)) / np.bincount(owner)
    assert gap(means, figures, people) < 0.05


def test_no_step_across_open_land_between_districts(town):
    districts = town.boxes((0, 0, 1000, 1000), (2500, 0, 3500, 1000))
    line = gk.Smoother().fit(districts, [10, 20]).predict(town.points(np.arange(-900, 4400), 500))
    assert np.abs(np.diff(line)).max() < 0.005 * 10


def test_boston_towns_lose_little_against_the_flat_map():
    from benchmarks.accuracy_smoothing import boston

    towns, tracts, _ = boston()
    ours = gk.Smoother().fit(towns, towns["value"], towns["people"]).predict(tracts)
    errors = [
        np.average((guess - tracts["value"]) ** 2, weights=tracts["people"])
        for guess in (ours, tracts["flat"])
    ]
    assert np.sqrt(errors[0] / errors[1]) < 1.06


def test_a_smooth_field_is_recovered_far_better_than_by_the_flat_map(town):
    x, y = (np.mgrid[:80, :80].reshape(2, -1) + 0.5) * 100
    truth = np.sin(x / 1300) * np.cos(y / 1700) + x / 8000
    owner = (x // 1000 * 8 + y // 1000).astype(int)
    means = np.bincount(owner, truth) / 100
    ours = gk.Smoother().fit(town.frame(town.grid(8)), means).predict(town.points(x, y))
    assert np.std(ours - truth) < 0.45 * np.std(means[owner] - truth)


def test_a_handful_of_people_is_trusted_less(town, districts):
    share = districts["share"].mask(districts.index == 14, 0.9)

    def at_centre(people):
        weights = districts["people"].mask(districts.index == 14, people)
        return gk.Smoother().fit(districts, share, weights).predict(town.points(2500, 2500))[0]

    assert at_centre(2) < 0.55 < 0.85 < at_centre(2000)


def test_means_are_kept_over_the_support_points(town, districts, gap):
    rng = np.random.default_rng(2)
    corner = np.repeat(districts.bounds[["minx", "miny"]].to_numpy() - town.origin, 40, axis=0)
    homes = town.points(*(corner + rng.uniform(1, 300, corner.shape)).T)
    homes["dwellings"] = rng.integers(1, 50, len(homes))
    share, people = districts["share"], districts["people"]

    def gap_over_homes(weights, **options):
        values = gk.Smoother(**options).fit(districts, share, people).predict(homes)
        means = np.average(values.reshape(-1, 40), weights=weights.reshape(-1, 40), axis=1)
        return gap(means, share, people)

    alike, dwellings = np.ones(len(homes)), homes["dwellings"].to_numpy()
    assert gap_over_homes(alike, support=homes) < 0.05 < 0.2 < gap_over_homes(alike)
    assert gap_over_homes(dwellings, support=homes, support_weight="dwellings") < 0.05


def test_districts_without_support_keep_an_even_spread(town, districts, read_over, gap):
    share, people = districts["share"], districts["people"]
    smoother = gk.Smoother(support=town.points([100, 200], 100)).fit(districts, share, people)
    assert gap(read_over(smoother, districts).mean(axis=1)[1:], share[1:], people[1:]) < 0.05


def test_support_elsewhere_is_an_error(town, districts):
    with pytest.raises(gk.InputError, match="No support point lies in a district"):
        gk.Smoother(support=town.points(90_000, 0)).fit(districts, districts["share"])


def test_counts_become_densities_that_keep_their_totals(town, read_over, gap):
    districts = town.frame(awkward_shapes(town, "city in a desert"))
    counts = np.array([900, 2500, 0, 1200, 3000, 40, 800, 1500, 2000, 1000])
    smoother = gk.Smoother(kind="count").fit(districts, counts)
    city = read_over(smoother, districts[:9])
    assert city.min() >= 0
    assert city.mean(axis=1) * 0.09 == pytest.approx(counts[:9], abs=0.05 * counts.max())
    assert gap(city.mean(axis=1) * 0.09, counts[:9], counts[:9]) < 0.05
    total = np.nansum(smoother.surface(cell_m=40).values, dtype=float) * 0.04**2
    assert total == pytest.approx(counts.sum(), rel=0.02)


def test_a_count_gathers_on_its_support(town):
    homes = town.points(*np.random.default_rng(0).uniform(0, [400, 1000], (800, 2)).T)
    square = town.boxes((0, 0, 1000, 1000))
    smoother = gk.Smoother(kind="count", support=homes).fit(square, [100])
    built_up, empty = smoother.predict(town.points([200, 800], 500))
    assert built_up > 150 > 5 > empty
    assert np.nanmean(smoother.surface(size=100).values) == pytest.approx(100, rel=0.02)


def test_figures_that_cannot_all_be_kept_bring_a_warning(town):
    twice = town.frame(town.grid(2) * 2)
    with pytest.warns(UserWarning, match="overlap"):
        smoother = gk.Smoother().fit(twice, [100] * 4 + [300] * 4)
    assert smoother.predict(town.points(500, 500)) == pytest.approx(200, abs=1)


def test_a_cheap_district_among_dear_ones_is_nowhere_free(town, read_over):
    districts = town.frame(town.grid(3))
    prices = np.where(np.arange(9) == 4, 80_000, 900_000)
    assert read_over(gk.Smoother().fit(districts, prices), districts).min() > 19_000
