import geopandas
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from geoknn import knn_join
from geoknn.errors import InputError, LimitError, LocationError
from geoknn.search.sphere import distance_m

OURS = ["rank", "distance_m", "status", "reason"]


def scattered(n, seed):
    lat, lon = np.random.default_rng(seed).uniform((48.8, 2.3), (48.9, 2.4), (n, 2)).T
    return pd.DataFrame({"lat": lat, "lon": lon})


def as_points(table, crs):
    points = geopandas.points_from_xy(table["lon"], table["lat"], crs=4326)
    return geopandas.GeoDataFrame(table.drop(columns=["lat", "lon"]), geometry=points).to_crs(crs)


@pytest.fixture
def homes():
    return pd.DataFrame({"home": ["a", "b"], "lat": [0, 0], "lon": [0.0, 1.0]}, index=[7, 7])


@pytest.fixture
def schools():
    columns = {"code": [2**60 + 1, 2, 3], "open": [True, False, True], "lon": [0.002, 0.001, 0.9]}
    return pd.DataFrame(columns, index=["x", "y", "z"]).assign(lat=0)


@pytest.mark.parametrize(("k", "radius_m"), [(1, None), (4, None), (None, 700), (2, 700)])
def test_agrees_with_brute_force(k, radius_m):
    left, right = scattered(150, 1), scattered(90, 2)
    pairs = left.reset_index().merge(right.reset_index(), how="cross")
    pairs["metres"] = distance_m(pairs.lat_x, pairs.lon_x, pairs.lat_y, pairs.lon_y)
    pairs = pairs[pairs.metres <= (radius_m or np.inf)].sort_values(["index_x", "metres"])
    expected = pairs.groupby("index_x").head(k or 90)

    joined = knn_join(left, right, k=k, radius_m=radius_m)
    found = joined[joined["status"] == "ok"]
    assert_array_equal(joined.index.unique(), left.index)
    assert_array_equal(found.index, expected["index_x"])
    assert_array_equal(found["index_right"], expected["index_y"])
    assert_array_equal(found["lat_right"], expected["lat_y"])
    assert_array_equal(found["rank"], expected.groupby("index_x").cumcount() + 1)
    assert_allclose(found["distance_m"], expected["metres"], rtol=0, atol=1e-6)


def test_layout_of_the_result(homes, schools):
    before = homes.copy(), schools.copy()
    joined = knn_join(homes, schools, k=2)
    theirs = ["index_right", "code", "open", "lon_right", "lat_right"]
    assert list(joined) == [*homes, *theirs, *OURS]
    assert joined.index.tolist() == [7] * 4
    assert joined["home"].tolist() == list("aabb")
    assert joined["index_right"].tolist() == list("yxzx")
    assert joined["rank"].tolist() == [1, 2, 1, 2]
    assert joined["code"].dtype == np.int64
    assert homes.equals(before[0])
    assert schools.equals(before[1])


def test_k_is_one_by_default_and_at_most_all_rows(homes, schools):
    assert knn_join(homes, schools)["index_right"].tolist() == ["y", "z"]
    assert knn_join(homes, schools, k=5)["rank"].tolist() == [1, 2, 3, 1, 2, 3]


def test_frames_in_different_crs_keep_the_left_geometry():
    left, right = scattered(40, 3), scattered(30, 4)
    points = as_points(left, 2154).rename_geometry("spot")
    joined = knn_join(points, as_points(right, 3857).geometry, k=2)
    assert joined.crs == points.crs
    assert list(joined) == ["spot", "index_right", *OURS]
    assert_array_equal(joined.geometry.x, np.repeat(points.geometry.x, 2))
    assert_allclose(joined["distance_m"], knn_join(left, right, k=2)["distance_m"], atol=1e-3)
    assert type(knn_join(left, points)) is pd.DataFrame


def test_a_row_without_a_match_stays_and_long_ids_keep_their_digits(homes, schools):
    joined = knn_join(homes, schools, radius_m=500)
    assert joined["status"].tolist() == ["ok", "ok", "no_match"]
    assert joined["reason"].tolist() == ["", "", "nothing within 500 m"]
    assert joined["code"].tolist() == [2, 2**60 + 1, pd.NA]
    assert joined["open"].tolist() == [False, True, pd.NA]
    assert joined.iloc[2][["index_right", "rank", "distance_m"]].isna().all()


@pytest.mark.parametrize("options", [{"k": 1}, {"radius_m": 1e5}])
def test_bad_rows_stay_in_place_with_a_reason(options):
    left = pd.DataFrame(
        {"lat": [None, 47.6, -122.3, 47.7, 47.5], "lon": [1, -122.3, 47.6, -122.3, -122.3]}
    )
    joined = knn_join(left, pd.DataFrame({"lat": [47.6], "lon": [-122.3]}), **options)
    assert joined["status"].tolist() == ["no_location", "ok", "swapped", "ok", "ok"]
    assert_array_equal(joined["distance_m"].round(), [np.nan, 0, np.nan, 11_120, 11_120])
    assert "missing" in joined["reason"][0]


def test_a_row_gets_the_same_answer_beside_an_extreme_one(homes, schools):
    extreme = pd.DataFrame({"home": ["pole"], "lat": [-90], "lon": [180.0]})
    beside = knn_join(pd.concat([extreme, homes]), schools, k=2).iloc[2:]
    pd.testing.assert_frame_equal(beside, knn_join(homes, schools, k=2), check_exact=True)


def test_right_rows_without_a_location_are_left_out_with_a_warning(homes, schools):
    schools.loc["y", "lon"] = np.nan
    with pytest.warns(UserWarning, match="Left out 1 of the 3 rows .* missing"):
        assert knn_join(homes, schools, k=3)["index_right"].tolist() == list("xzzx")


def test_swapped_degrees_that_are_in_range_get_a_warning():
    swapped = scattered(100, 6).set_axis(["lon", "lat"], axis=1)
    with pytest.warns(UserWarning, match="swapped"):
        knn_join(swapped, scattered(10, 7))


@pytest.mark.filterwarnings("error")
def test_a_distant_table_gets_no_warning():
    assert knn_join(scattered(100, 6) - 10, scattered(10, 7))["distance_m"].min() > 1e6


def test_no_column_is_lost_to_a_clash_of_names():
    left = pd.DataFrame({"lat": [1], "lon": [1], "name": "a", "name_right": "b", "Status": "c"})
    right = pd.DataFrame({"lat": [1], "lon": [1], "NAME": "d", "rank": "e", "index_right": "f"})
    row = knn_join(left, right).iloc[0]
    names = ["name", "name_right", "Status", "NAME_right_right", "rank_right", "index_right_right"]
    assert row[names].tolist() == list("abcdef")
    assert row[["status_geoknn", "rank", "index_right"]].tolist() == ["ok", 1, 0]


def test_other_kinds_of_columns_and_labels_come_through(homes, schools):
    right = schools.assign(
        kind=pd.Categorical(list("ppq")),
        since=pd.date_range("2020", periods=3, tz="UTC"),
        tags=[[1], [2], [3]],
    ).set_index(["code", "open"])
    joined = knn_join(homes.set_index("home", append=True), right, k=1, radius_m=500)
    assert joined.index.tolist() == [(7, "a"), (7, "b")]
    assert joined["index_right"].iloc[0] == (2, False)
    assert joined.dtypes[["kind", "since", "tags"]].equals(right.dtypes[["kind", "since", "tags"]])
    assert joined.iloc[1][["kind", "since", "tags"]].isna().all()


@pytest.mark.parametrize("options", [{"k": 2}, {"radius_m": 5}])
def test_no_left_rows_give_no_rows(homes, schools, options):
    joined = knn_join(homes.iloc[:0], schools, **options)
    assert joined.empty
    assert list(joined) == list(knn_join(homes, schools))


@pytest.mark.parametrize("options", [{"k": 0}, {"k": 2.5}, {"radius_m": -1}, {"radius_m": "far"}])
def test_bad_options(homes, schools, options):
    with pytest.raises(InputError, match="must be"):
        knn_join(homes, schools, **options)


def test_errors_name_the_table(homes, schools):
    with pytest.raises(LocationError, match="No row of the right table"):
        knn_join(homes, schools.iloc[:0])
    with pytest.raises(LocationError, match="No location in the left table"):
        knn_join(homes[["home"]], schools)
    with pytest.raises(LocationError, match=r"swapped.* the right table"):
        knn_join(homes, pd.DataFrame({"lat": [-122.3], "lon": [47.6]}))


@pytest.mark.parametrize("options", [{"k": 8_000}, {"radius_m": 1e6}])
def test_too_large_a_join_is_refused(options):
    table = scattered(8_000, 5)
    with pytest.raises(LimitError, match="50,000,000"):
        knn_join(table, table, **options)
