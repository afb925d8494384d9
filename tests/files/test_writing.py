import datetime as dt

import geopandas as gpd
import numpy as np
import openpyxl
import pandas as pd
import pyarrow.parquet as pq
import pytest

import geoknn as gk
from geoknn.errors import LimitError
from geoknn.files.reading import read_table
from geoknn.files.writing import chunk_writer

GIS = ["geojson", "gpkg", "shp", "zip", "fgb", "geoparquet"]
HOMES = """ref,baths,asked,rooms,sold,value,lat,lon
007,1.50,350 000 €,3,25/03/2016,"a, b",48.850,2.35
012,2.00,N/A,,02/04/2016,,,
"""


@pytest.fixture
def valued(saved):
    return read_table(saved(HOMES)).with_results(pd.DataFrame({"value": [1234.5, np.nan]}))


def test_csv_has_the_cells_as_they_went_in(valued, tmp_path):
    gk.write(valued, tmp_path / "out.csv")
    ends = [",value_geoknn", ",1234.5", ","]
    expected = [line + end for line, end in zip(HOMES.splitlines(), ends, strict=True)]
    assert (tmp_path / "out.csv").read_text("utf-8").splitlines() == expected


def test_parquet_and_excel_have_types(valued, tmp_path):
    gk.write(valued, tmp_path / "out.parquet")
    gk.write(valued, tmp_path / "out.xlsx")
    expected = ["007", 1.5, "350 000 €", 3, dt.date(2016, 3, 25), "a, b", 48.85, 2.35, 1234.5]
    table = pq.read_table(tmp_path / "out.parquet")
    assert list(table.to_pylist()[0].values()) == expected
    assert table["rooms"].type == "int64"
    expected[4] = dt.datetime(2016, 3, 25)
    assert [
        cell.value for cell in openpyxl.load_workbook(tmp_path / "out.xlsx").active[2]
    ] == expected


@pytest.mark.filterwarnings("ignore:A shapefile")
@pytest.mark.parametrize("suffix", GIS)
def test_latitude_and_longitude_become_points(suffix, valued, tmp_path):
    gk.write(valued, tmp_path / f"out.{suffix}")
    back = gk.read(tmp_path / f"out.{suffix}")
    assert back["ref"].tolist() == ["007", "012"]
    assert back["sold"][0] == pd.Timestamp("2016-03-25")
    assert back.geometry[0].coords[0] == (2.35, 48.85)
    assert back.geometry[1] is None
    assert back.crs.equals("EPSG:4326", ignore_axis_order=True)


@pytest.mark.parametrize("suffix", [*GIS, "parquet", "csv", "tsv.gz", "xlsx"])
def test_polygons_survive_every_format(suffix, districts, tmp_path):
    gk.write(districts, tmp_path / f"out.{suffix}")
    back = gk.read(tmp_path / f"out.{suffix}").to_crs(2154)
    pd.testing.assert_frame_equal(back.iloc[:, :3], districts.iloc[:, :3], check_dtype=False)
    assert back.hausdorff_distance(districts).max() < 0.01


@pytest.mark.parametrize("suffix", [*GIS, "csv", "xlsx"])
def test_a_table_of_no_rows(suffix, districts, tmp_path):
    gk.write(districts[:0], tmp_path / f"out.{suffix}")
    assert len(gk.read(tmp_path / f"out.{suffix}")) == 0


def test_geopandas_reads_our_geoparquet(districts, tmp_path):
    gk.write(districts, tmp_path / "out.parquet")
    back = gpd.read_parquet(tmp_path / "out.parquet")
    assert back.crs == districts.crs
    assert back.geom_equals(districts).all()


def test_points_become_degrees_once(tmp_path):
    points = gpd.GeoDataFrame({"n": [1]}, geometry=gpd.points_from_xy([7e5], [6.6e6]), crs=2154)
    for frame in (points, points.assign(lat=46.5, lon=3.0)):
        gk.write(frame, tmp_path / "out.csv")
        row = pd.read_csv(tmp_path / "out.csv").iloc[0].to_dict()
        assert row == pytest.approx({"n": 1, "lat": 46.5, "lon": 3})


def test_formulas_stay_text(tmp_path):
    risky = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1"]
    safe = ["-122.3", "-1 234,5 €", "+5", "a=b", "{=1}", "<r>x</r>", "https://example.org"]
    frame = pd.DataFrame({"=name": risky + safe, "lon": -122.3})
    gk.write(frame, tmp_path / "out.csv")
    back = pd.read_csv(tmp_path / "out.csv")
    assert back["'=name"].tolist() == [f"'{text}" for text in risky] + safe
    assert (back["lon"] == -122.3).all()
    assert gk.read(tmp_path / "out.csv")["=name"].tolist()[:4] == risky[:4]
    gk.write(frame, tmp_path / "out.xlsx")
    texts, numbers = openpyxl.load_workbook(tmp_path / "out.xlsx").active.columns
    assert [(c.value, c.data_type) for c in texts] == [(t, "s") for t in ["=name", *risky, *safe]]
    assert numbers[1].value == -122.3


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx", "gpkg", "geojson"])
def test_unusual_columns_and_a_named_index(suffix, tmp_path):
    columns = {
        "fid": [5, 5],
        "mixed": [1, "a"],
        "band": pd.cut([1, 9], [0, 5, 10]),
        "kind": pd.Categorical(["x", None]),
        "tags": [["a"], []],
        "nothing": [None, None],
        "at": pd.to_datetime(["2020-01-31 10:30", None]).tz_localize("Europe/Paris"),
        "float": [0.1 + 0.2, np.inf],
    }
    frame = pd.DataFrame(columns, index=pd.Index(["p", "q"], name="key")).assign(lat=1.0, lon=2.0)
    gk.write(frame, tmp_path / f"out.{suffix}")
    back = gk.read(tmp_path / f"out.{suffix}")
    assert back[["key", "fid", "mixed", "band"]].iloc[1].tolist() == ["q", 5, "a", "(5, 10]"]
    assert back["float"][0] == pytest.approx(0.3)


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "parquet", "xlsx", "gpkg"])
def test_chunks_give_the_same_table(suffix, valued, tmp_path):
    gk.write(valued, tmp_path / f"whole.{suffix}")
    with chunk_writer(tmp_path / f"parts.{suffix}") as append:
        for rows in ([], [0], [1]):
            append(valued.take(rows))
        assert not (tmp_path / f"parts.{suffix}").exists()
    whole, parts = (gk.read(tmp_path / f"{name}.{suffix}") for name in ("whole", "parts"))
    pd.testing.assert_frame_equal(parts, whole)


def test_a_geopackage_keeps_its_other_layers(districts, tmp_path):
    districts.to_file(tmp_path / "city.gpkg", layer="parks")
    for rows in (2, 1):
        gk.write(districts[:rows], tmp_path / "city.gpkg")
    assert [len(gk.read(tmp_path / "city.gpkg", layer=name)) for name in ("parks", "city")] == [
        2,
        1,
    ]


def test_what_a_format_cannot_hold_is_refused(districts, tmp_path):
    with pytest.raises(LimitError, match="GeoPackage"):
        gk.write(districts.assign(note="x" * 255), tmp_path / "out.shp")
    with pytest.raises(LimitError, match="32,767"):
        gk.write(districts.assign(note="x" * 40_000), tmp_path / "out.xlsx")
    with pytest.raises(LimitError, match="1,048,575 rows"):
        gk.write(pd.DataFrame({"n": range(1_048_576)}), tmp_path / "out.xlsx")
    with pytest.raises(gk.InputError, match="needs locations"):
        gk.write(pd.DataFrame({"n": [1]}), tmp_path / "out.gpkg")
    assert not list(tmp_path.iterdir())
