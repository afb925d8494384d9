import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

import geoknn as gk


def joined(left, right, values=None, **options):
    """The figure that each district gets; by default, the position of its row."""
    table = pd.DataFrame({"code": right, "v": range(len(right)) if values is None else values})
    found = gk.jobs.join(pd.DataFrame({"id": left}), table, on="id=code", **options)
    return found["v"].tolist()


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ([12, 7], ["7", " 12"]),
        (["2a", "b"], ["B", "2A"]),
        ([36007000100.0, 36007000200.0], ["36007000200", "36007000100"]),
        (["06037", "36007"], [36007, 6037]),
        (["36007000100", "36007000200"], ["1400000US36007000200", "1400000US36007000100"]),
        (["0500000US06037", "0500000US06038"], ["06038", "06037"]),
        ([6037, 36007], ["0500000US36007", "0500000US06037"]),
        (["001", "003"], ["36003", "36001"]),
        (["DE1", "DE11"], ["PC,DE11", "PC,DE1"]),
        (["75101", "75102"], ["75102_2021", "75101_2021"]),
        ([1, 12], ["Ward 12", "Ward 1"]),
    ],
)
def test_keys_match_however_they_are_spelt(left, right):
    assert joined(left, right) == [1, 0]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.lists(st.integers(0, 99_999), min_size=2, max_size=30, unique=True),
    st.text("ABZ,_019", min_size=1, max_size=8),
)
def test_any_constant_prefix_is_overlooked(numbers, prefix):
    codes = [f"{number:05}" for number in numbers]
    assert joined(codes, [prefix + code for code in codes]) == list(range(len(codes)))


def test_a_total_row_does_not_hide_the_prefix():
    assert joined(["36001", "36003"], ["Geography", "04US36", "05US36003", "05US36001"]) == [3, 2]


@pytest.mark.parametrize(
    ("left", "right", "words"),
    [
        (range(1, 101), range(101, 201), "No key matches"),
        (["001", "003"], ["36001", "36003", "37001", "37003"], "more than one prefix: '36', '37'"),
        (["DE1", "DE2", "DE3"], ["DE11", "DE12", "DE21", "DE31"], "more than one suffix"),
        (["Saint-Étienne"], ["Saint Etienne"], "accents"),
    ],
)
def test_keys_that_could_match_by_chance_do_not(left, right, words):
    with pytest.raises(gk.InputError, match=words):
        joined(list(left), list(right))


def test_districts_without_a_row_are_named():
    with pytest.warns(UserWarning, match="2 of the districts: 'Aix-en', ''.*'Aix en'") as caught:
        found = joined(["a", "Aix-en", None], [None, "A", "Aix en"])
    assert caught[0].filename == __file__
    np.testing.assert_array_equal(found, [1, np.nan, np.nan])


def test_repeated_keys_must_agree_or_be_added_up():
    assert joined(["a"], ["a", "a", "b", "b"], [1, 1, 2, 3]) == [1]
    with pytest.raises(gk.InputError, match=r"different figures for the same 'code': 'b'.*sum="):
        joined(["b"], ["a", "a", "b", "b"], [1, 1, 2, 3])
    assert joined(["b"], ["a", "b", "b"], ["1", "2,000.5", "3"], sum="v") == [2003.5]


def test_a_monthly_table_adds_up_only_the_named_columns():
    months = pd.DataFrame(
        {"id": list("aabb"), "month": [1, 2] * 2, "n": [1, 2, 3, None], "pop": 50}
    )
    wards = pd.DataFrame({"id": ["b", "a"]})
    with pytest.warns(UserWarning, match="lacks some figures in 1 district"):
        found = gk.jobs.join(wards, months, on="id", sum="n", columns="pop")
    assert found.to_dict("list") == {"id": ["b", "a"], "n": [3, 3], "pop": [50, 50]}


def test_the_parts_of_a_packed_key_are_columns():
    packed = {"unit,sex,geo\\time": ["PC,F,X1", "PC,M,X1", "PC,F,X2", "PC,M,X2"], "2021": range(4)}
    regions = pd.DataFrame({"id": ["X2", "X1"]})
    found = gk.jobs.join(regions, pd.DataFrame(packed), on="id=geo", where="sex=M")
    assert found["2021"].tolist() == [3, 1]


def test_a_district_whose_rows_are_all_left_out_is_left_out():
    assert joined(["a", "b"], ["US-a", "US-b"], where="v>0") == [1]


@pytest.mark.parametrize(("people", "total"), [([10, 30, 5, 10], 40), ([40, 40, 5, 40], 40)])
def test_polygons_with_one_key_are_one_district(people, total):
    left = np.array([0, 1, 2, 0]) * 1000 + 500_000
    boxes = shapely.box(left, 5_800_000, left + 1000, 5_801_000)
    parts = geopandas.GeoDataFrame(
        {"id": list("AABA"), "people": people}, geometry=boxes, crs=32633
    )
    table = pd.DataFrame({"id": ["A", "B"], "jobs": [1000, 700]})
    result = gk.jobs.smooth(
        parts, join=table, on="id", count=["jobs", "people"], at=parts.dissolve()[["geometry"]]
    )
    assert result.table["jobs_value"].tolist() == pytest.approx([1700])
    assert result.table["people_value"].tolist() == pytest.approx([total + 5])
    assert "Took 3 polygons that share keys as 1 district." in result.summary


@pytest.mark.parametrize(
    "keys",
    [["101.1", "101.10", "102"], ["12K", "12000", "12-"], ["5M", "5m2", "6"], ["NA", "ZA", "US"]],
)
def test_keys_in_files_are_labels_whatever_they_look_like(keys, tmp_path):
    pd.DataFrame({"k": keys, "n": 1}).to_csv(tmp_path / "a.csv", index=False)
    pd.DataFrame({"k": keys[::-1], "v": [3, 2, 1]}).to_csv(tmp_path / "b.csv", index=False)
    assert gk.jobs.join(tmp_path / "a.csv", tmp_path / "b.csv", on="k")["v"].tolist() == [1, 2, 3]
