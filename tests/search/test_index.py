import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from geoknn.errors import InputError, LimitError, LocationError
from geoknn.search.index import GeoIndex, spatial_order
from geoknn.search.sphere import distance_m

RADIUS_M = 6_371_008.8


def haversine(queries, points):
    """Metres from each query to each point, by another formula than the index's."""
    (lat1, lon1), (lat2, lon2) = np.radians(queries)[:, :, None], np.radians(points)
    across = np.cos(lat1) * np.cos(lat2) * np.sin((lon2 - lon1) / 2) ** 2
    half_chord = np.sqrt(np.sin((lat2 - lat1) / 2) ** 2 + across)
    return 2 * RADIUS_M * np.arcsin(np.minimum(half_chord, 1))


def assert_metres_equal(actual, expected):
    """To a micrometre, but to a metre near the antipode, where both formulas lose digits."""
    assert (np.abs(actual - expected) <= np.where(expected < 19e6, 1e-6, 1)).all()


def index_of(points, **options):
    return GeoIndex(lat=points[0], lon=points[1], **options)


def at(queries):
    return {"lat": queries[0], "lon": queries[1]}


def globe(rng, n):
    return np.degrees(np.arcsin(rng.uniform(-1, 1, n))), rng.uniform(-180, 180, n)


def poles(rng, n):
    lat = 90 - rng.exponential(0.01, n) * (rng.random(n) < 0.9)
    return lat * rng.choice([-1, 1], n), rng.uniform(-180, 180, n)


def date_line(rng, n):
    lon = 180 - rng.exponential(0.01, n) * (rng.random(n) < 0.9)
    return rng.normal(-17, 0.01, n), lon * rng.choice([-1, 1], n)


def towns(rng, n):
    town = rng.integers(5, size=n)
    return rng.normal(45 + town / 10, 10.0**-town), rng.normal(town / 10, 10.0**-town)


def stacks(rng, n):
    spot = np.minimum(rng.zipf(1.4, n), 200)
    return 48 + np.sin(spot) / 100, 2 + np.cos(spot**2) / 100


def lattice(rng, n):
    return rng.integers(-9, 10, n) * 10.0, rng.integers(-18, 19, n) * 10.0


def millimetres(rng, n):
    return rng.normal(47.6, 1e-7, n), rng.normal(-122.3, 1e-7, n)


def far_side(rng, n):
    return rng.normal(-47.6, 1e-3, n), rng.normal(57.7, 1e-3, n)


def street(rng, n):
    return np.zeros(n), 45 + rng.normal(0, 0.01, n)


LAYOUTS = [globe, poles, date_line, towns, stacks, lattice, millimetres, street]
PAIRINGS = [
    *((layout, layout) for layout in LAYOUTS),
    (towns, globe),
    (globe, stacks),
    (stacks, towns),
    (poles, lattice),
    (millimetres, far_side),
]


@pytest.fixture(scope="module", params=PAIRINGS, ids=lambda p: f"{p[0].__name__}-{p[1].__name__}")
def scene(request):
    """An index, its queries, and every point in order for each query."""
    rng = np.random.default_rng(0)
    points, queries = request.param[0](rng, 2_000), request.param[1](rng, 400)
    index = index_of(points)
    return index, queries, index.query(**at(queries), k=2_000), haversine(queries, points)


def test_all_points_come_in_order_of_distance_then_position(scene):
    _, _, every, truth = scene
    assert (np.sort(every.index) == np.arange(truth.shape[1])).all()
    assert_metres_equal(every.distance_m, np.take_along_axis(truth, every.index, axis=1))
    farther, later = np.diff(every.distance_m), np.diff(every.index)
    assert ((farther > 0) | ((farther == 0) & (later > 0))).all()


@pytest.mark.parametrize("k", [1, 2, 10, 33, 64, 65, 300, 1_999])
def test_k_nearest_are_the_first_k_of_all(scene, k):
    index, queries, every, _ = scene
    near = index.query(**at(queries), k=k)
    assert_array_equal(near.index, every.index[:, :k])
    assert_array_equal(near.distance_m, every.distance_m[:, :k])


@pytest.mark.parametrize("k", [1, 7, 150, 2_000])
@pytest.mark.parametrize("inclusive", [True, False])
def test_radius_holds_exactly_the_points_reported_within_it(scene, k, inclusive):
    index, queries, every, _ = scene
    radii = every.distance_m[:, k - 1]
    radii = radii if inclusive else np.nextafter(radii, 0)
    expected = every.distance_m <= radii[:, None]
    within = index.query_radius(**at(queries), radius_m=radii)
    assert_array_equal(within.row, np.nonzero(expected)[0])
    assert_array_equal(within.index, every.index[expected])
    assert_array_equal(within.distance_m, every.distance_m[expected])
    assert_array_equal(index.count_within(**at(queries), radius_m=radii), expected.sum(axis=1))


def test_one_radius_serves_all_queries(scene):
    index, queries, every, _ = scene
    radius = np.median(every.distance_m[:, 20])
    within = index.query_radius(**at(queries), radius_m=radius)
    assert_array_equal(within.index, every.index[every.distance_m <= radius])


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("n_points", "n_queries"), [(70_000, 70_000), (300, 20_000)])
def test_large_batches_agree_with_brute_force_and_with_lone_queries(layout, n_points, n_queries):
    rng = np.random.default_rng(1)
    points, queries = layout(rng, n_points), np.array(layout(rng, n_queries))
    index = index_of(points)
    near = index.query(**at(queries), k=5)
    truth = np.sort(np.partition(haversine(queries[:, :20], points), 5)[:, :5])
    assert_metres_equal(near.distance_m[:20], truth)
    for row in range(0, n_queries, 401):
        alone = index.query(**at(queries[:, row]), k=5)
        assert_array_equal(alone.index[0], near.index[row])
        assert_array_equal(alone.distance_m[0], near.distance_m[row])


places = st.tuples(
    st.floats(-90, 90) | st.sampled_from([-90, 0, 45, 90]),
    st.floats(-180, 360) | st.sampled_from([-180, 0, 45, 180]),
)


@given(st.lists(places, min_size=1, max_size=40), st.integers(1, 40), places, st.data())
def test_any_points_agree_with_brute_force(spots, repeats, query, data):
    points, queries = np.transpose(spots * repeats), np.transpose([query, *spots])
    k = data.draw(st.integers(1, points.shape[1]))
    near, truth = index_of(points).query(**at(queries), k=k), haversine(queries, points)
    assert_metres_equal(near.distance_m, np.sort(truth)[:, :k])
    assert_metres_equal(near.distance_m, np.take_along_axis(truth, near.index, axis=1))


def test_long_lists_are_ordered_by_distance_then_position():
    lat, lon = np.random.default_rng(0).uniform(0, 1, (2, 3_000)).round(2)
    index, at = GeoIndex(lat=lat, lon=lon), {"lat": [0.5, 0.123], "lon": [0.5, 0.9]}
    short, long = index.query(**at, k=1_000), index.query(**at, k=2_500)
    within = index.query_radius(**at, radius_m=1e6)
    for row in range(2):
        assert_array_equal(np.lexsort(within[row][::-1]), np.arange(3_000))
        assert_array_equal(long.index[row], within[row].index[:2_500])
        assert_array_equal(short.index[row], within[row].index[:1_000])


def test_paris_to_london():
    near = GeoIndex(lat=[51.5074], lon=[-0.1278]).query(lat=48.8566, lon=2.3522)
    assert near.distance_m[0, 0] == pytest.approx(343_557, abs=0.5)
    assert distance_m(48.8566, 2.3522, 51.5074, -0.1278) == pytest.approx(343_557, abs=0.5)


def test_nearest_may_be_across_the_date_line():
    near = GeoIndex(lat=[0, 0], lon=[100, -179.5]).query(lat=[0], lon=[179.5])
    assert near.index.tolist() == [[1]]
    assert near.distance_m[0, 0] == pytest.approx(111_195, abs=1)


@pytest.mark.parametrize("metres", [0.001, 1, 1_000, 199_000, 203_000, 10_000_000])
def test_distance_along_a_meridian_is_right_to_a_tenth_of_a_micrometre(metres):
    north = np.degrees(metres / RADIUS_M)
    near = GeoIndex(lat=[-37.3], lon=[144.9]).query(lat=-37.3 + north, lon=144.9)
    assert near.distance_m[0, 0] == pytest.approx(metres, abs=1e-7)


@pytest.mark.parametrize(
    ("lat", "lon"), [([90, 90, 90], [170, -20, 3]), ([5, 5], [180, -180]), ([5, 5], [350, -10])]
)
def test_other_spellings_of_one_spot_tie_at_zero(lat, lon):
    near = GeoIndex(lat=lat, lon=lon).query(lat=lat[-1], lon=lon[-1], k=len(lat))
    assert near.index[0].tolist() == list(range(len(lat)))
    assert not near.distance_m.any()


def test_a_huge_stack_is_searched_without_comparing_every_pair():
    """All pairs would be 10**11 comparisons, and this test would never end."""
    rng = np.random.default_rng(2)
    lat, lon = np.full(400_000, 48.85), np.full(400_000, 2.35)
    lat[0] += 1e-9
    queries = rng.normal([[48.84], [2.35]], 1e-4, (2, 250_000))
    index = GeoIndex(lat=lat, lon=lon)
    assert (index.query(**at(queries), k=3).index == [1, 2, 3]).all()
    assert (index.count_within(**at(queries), radius_m=5_000) == 400_000).all()
    assert len(index.query_radius(**at(queries), radius_m=1).index) == 0


def test_threads_pickling_and_later_edits_change_nothing():
    rng = np.random.default_rng(3)
    points, queries = towns(rng, 5_000), towns(rng, 9_000)
    index = index_of(points, n_jobs=1)
    expected = index.query(**at(queries), k=4)
    points[0][:] = 0
    copy = pickle.loads(pickle.dumps(index))
    with ThreadPoolExecutor(3) as pool:
        for near in pool.map(lambda n: copy.query(**at(queries), k=4, n_jobs=n), [1, 2, 5]):
            assert_array_equal(near, expected)


def test_rows_without_a_location_are_refused_and_the_rest_answered():
    index = GeoIndex(lat=[np.nan, 47, 48], lon=[-122, -122, -122])
    queries = {"lat": [47, np.nan, 48, -122, 48, np.inf], "lon": [-122, 0, -122, 47, -122, 0]}
    near = index.query(**queries)
    assert len(index) == 2
    assert near.index[:, 0].tolist() == [1, -1, 2, -1, 2, -1]
    assert_array_equal(near.distance_m[:, 0], [0, np.nan, 0, np.nan, 0, np.nan])
    within = index.query_radius(**queries, radius_m=[0, np.nan, np.inf, 1, 0, 1])
    assert [row.index.tolist() for row in within] == [[1], [], [2, 1], [], [2], []]
    assert within[-2].distance_m.tolist() == [0]


@pytest.mark.parametrize("lat", [[], [np.nan, None]])
def test_no_usable_queries(lat):
    index = GeoIndex(lat=[1, 2], lon=[1, 2])
    assert index.query(lat=lat, lon=lat, k=2).index.shape == (len(lat), 2)
    assert index.query_radius(lat=lat, lon=lat, radius_m=5).counts.tolist() == [0] * len(lat)


@pytest.mark.parametrize(
    "kind",
    [
        tuple,
        np.float32,
        lambda values: np.repeat(values, 2)[::2],
        lambda values: pd.Series(values, index=[9, 8, 7], dtype="Int64"),
    ],
)
def test_any_flat_sequence_is_read_by_position(kind):
    index = GeoIndex(lat=kind([1, 2, 3]), lon=kind([4, 5, 6]))
    near = index.query(lat=kind([3, 2, 1]), lon=kind([6, 5, 4]), k=np.int32(1))
    assert near.index.tolist() == [[2], [1], [0]]


@pytest.mark.parametrize(
    ("lat", "lon", "error", "message"),
    [
        ([-122.3], [47.6], LocationError, "swapped"),
        ([47, 47, -122.3], [-122, -122, 47.6], LocationError, "Point 2 .* swapped"),
        ([221_000], [511_000], LocationError, "not in degrees"),
        ([], [], LocationError, "at least one point"),
        ([np.nan], [1], LocationError, "at least one point"),
        ([1, 2], [1], InputError, "equally long"),
        ([[1, 2]], [[1, 2]], InputError, "flat array"),
        (["north"], [1], InputError, "lat must be numbers"),
    ],
)
def test_bad_points(lat, lon, error, message):
    with pytest.raises(error, match=message):
        GeoIndex(lat=lat, lon=lon)


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("query", {"k": 5}, "k=5 is too large: the index holds 2 points"),
        ("query", {"k": 0}, "at least 1"),
        ("query", {"k": 1.5}, "whole number"),
        ("query", {"lat": -122.3, "lon": 47.6}, "swapped"),
        ("query_radius", {"radius_m": -1}, "0 metres or more"),
        ("query_radius", {"radius_m": np.nan}, "0 metres or more"),
        ("query_radius", {"radius_m": [1, 2]}, "one for each"),
    ],
)
def test_bad_queries(method, arguments, message):
    with pytest.raises(InputError, match=message):
        getattr(GeoIndex(lat=[1, 2], lon=[1, 2]), method)(**{"lat": 0, "lon": 0, **arguments})


def test_too_many_results_are_refused():
    points = towns(np.random.default_rng(4), 100_000)
    index = index_of(points)
    with pytest.raises(LimitError, match="250,000,000"):
        index.query(**at(points), k=100_000)
    with pytest.raises(LimitError, match="250,000,000"):
        index.query_radius(**at(points), radius_m=1e6)
    assert len(index.query_radius(lat=45, lon=0, radius_m=3e7, max_pairs=100_000).index) == 100_000
    with pytest.raises(LimitError, match="99,999"):
        index.query_radius(lat=45, lon=0, radius_m=3e7, max_pairs=99_999)


def test_spatial_order_puts_neighbours_together_and_unlocated_rows_last():
    lat, lon = globe(np.random.default_rng(5), 10_000)
    lat[0] = np.nan
    order = spatial_order(lat, lon)
    assert order[-1] == 0
    assert_array_equal(np.sort(order), np.arange(10_000))
    one, following = order[:-2], order[1:-1]
    assert distance_m(lat[one], lon[one], lat[following], lon[following]).mean() < 500_000
