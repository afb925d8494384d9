"""No file is destroyed, no row is lost, and no cell changes on its way through."""

import json
import sqlite3
import zipfile
from contextlib import closing
from decimal import Decimal

import geopandas as gpd
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import rasterio

import geoknn as gk
from geoknn.errors import OutputError
from geoknn.files.atomic import Folder, check_outputs, replacing
from geoknn.files.reading import read_table


@pytest.fixture
def points():
    n = np.arange(40)
    shapes = gpd.points_from_xy(2 + n / 100, 48 + n / 100, crs=4326)
    return gpd.GeoDataFrame({"n": n, "name": [f"home {i}" for i in n]}, geometry=shapes)


@pytest.mark.parametrize("suffix", ["geojson", "gpkg", "shp", "zip", "fgb", "parquet", "xlsx"])
@pytest.mark.parametrize("prefix", ["new!", "a;b ", "x.zip!y/", "file:", "*?#"])
def test_paths_are_literal(prefix, suffix, points, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "x.zip!y").mkdir()
    gk.write(points[:3], f"t.{suffix}")
    gk.write(points[:5], f"{prefix}t.{suffix}")
    assert (tmp_path / f"{prefix}t.{suffix}").is_file()
    assert [len(gk.read(f"{start}t.{suffix}")) for start in ("", prefix)] == [3, 5]


def add_raster(path, table):
    shape = {"width": 4, "height": 4, "count": 1, "dtype": "uint8", "crs": 3857}
    grid = rasterio.Affine(10, 0, 0, 0, -10, 40)
    with rasterio.open(path, "w", "GPKG", transform=grid, RASTER_TABLE=table, **shape) as raster:
        raster.write(np.full((1, 4, 4), 7, np.uint8))


def test_a_geopackage_keeps_its_raster(points, tmp_path):
    add_raster(path := tmp_path / "city.gpkg", "heights")
    for rows in (5, 3):
        gk.write(points[:rows], path)
        assert len(gk.read(path)) == rows
    with rasterio.open(path) as raster:
        assert (raster.read(1) == 7).all()


@pytest.mark.parametrize("holds", ["a raster of that name", "a plain database"])
def test_what_cannot_be_kept_refuses_the_write(holds, points, tmp_path):
    path = tmp_path / "city.gpkg"
    if holds == "a plain database":
        with closing(sqlite3.connect(path)) as database:
            database.execute("CREATE TABLE notes (text)")
    else:
        add_raster(path, "City")
    before = path.read_bytes()
    with pytest.raises(OutputError, match=r"city\.gpkg"):
        gk.write(points, path)
    assert path.read_bytes() == before


def test_a_geopackage_in_use_is_refused(points, tmp_path):
    gk.write(points, path := tmp_path / "city.gpkg")
    with closing(sqlite3.connect(path)) as database:
        database.executescript("PRAGMA journal_mode=WAL; CREATE TABLE notes (text);")
        with pytest.raises(OutputError, match="has it open"):
            gk.write(points[:3], path)
    gk.write(gk.read(path)[:3], path)
    assert len(gk.read(path)) == 3


def test_a_shapefile_may_not_replace_its_own_table(tmp_path):
    with pytest.raises(gk.InputError, match="would overwrite"):
        check_outputs([tmp_path / "t.shp"], [tmp_path / "t.dbf"])


@pytest.mark.parametrize(("output", "source"), [("t.SHP", "t.shp"), ("t.shp", "t.SHP")])
def test_shapefiles_that_differ_in_case_share_their_parts(output, source, tmp_path):
    with pytest.raises(gk.InputError, match="would overwrite"):
        check_outputs([tmp_path / output], [tmp_path / source])


def test_a_name_may_start_with_a_tilde(points, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gk.write(points, "~old.csv")
    assert len(gk.read("~old.csv")) == len(points)


def test_a_geopackage_that_gives_fewer_rows_than_it_states_is_refused(points, tmp_path):
    gk.write(points, tmp_path / "t.gpkg")
    with closing(sqlite3.connect(tmp_path / "t.gpkg")) as database, database:
        database.execute("update gpkg_ogr_contents set feature_count = feature_count + 1")
    with pytest.raises(gk.InputError, match="it has only"):
        gk.read(tmp_path / "t.gpkg")


def test_only_a_folder_that_geoknn_filled_is_replaced(tmp_path):
    out = Folder(tmp_path / "out")
    for name in ("a", "b"):
        with replacing(out) as draft:
            (draft / name).touch()
            (draft / ".geoknn-left").mkdir()
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["_geoknn", "b"]
    with pytest.raises(gk.InputError, match="would overwrite"):
        check_outputs([out], [tmp_path / "out" / "b"])
    (tmp_path / "out" / "mine.txt").touch()
    with pytest.raises(OutputError, match=r"mine\.txt"):
        check_outputs([out])


@pytest.mark.parametrize(
    "part", ["t.shp", "t.shx", "t.dbf", "t.fgb", "t.gpkg", "t.geojson", "t.parquet", "t.xlsx"]
)
def test_a_file_cut_anywhere_is_refused(part, points, tmp_path):
    path = tmp_path / ("t.shp" if part[2:] in ("shx", "dbf") else part)
    gk.write(points, path)
    whole = (tmp_path / part).read_bytes()
    sizes = np.linspace(5, len(whole) - 8, 12).astype(int)
    # A FlatGeobuf is also cut at every byte of one feature, to meet the boundary between two.
    for size in [*sizes, *range(len(whole) - 110 * (part == "t.fgb"), len(whole))]:
        (tmp_path / part).write_bytes(whole[:size])
        with pytest.raises(gk.InputError, match=path.name):
            gk.read(path)


def test_a_workbook_with_a_changed_digit_is_refused(tmp_path):
    gk.write(pd.DataFrame({"price": [123456]}), tmp_path / "sound.xlsx")
    path = tmp_path / "t.xlsx"
    with zipfile.ZipFile(tmp_path / "sound.xlsx") as sound, zipfile.ZipFile(path, "w") as stored:
        for name in sound.namelist():
            stored.writestr(name, sound.read(name))
    path.write_bytes(path.read_bytes().replace(b"123456", b"923456"))
    with pytest.raises(gk.InputError, match="damaged"):
        gk.read(path)


def test_codes_in_a_workbook_are_read_as_it_shows_them(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["zip", "long_zip", "parcel", "price"])
    book.active.append([2134, 21340001, 1234567, 5])
    formats = [*[r"[<=99999]00000;00000\-0000"] * 2, '000"."00"."000', "0.00"]
    for cell, shown in zip(book.active[2], formats, strict=True):
        cell.number_format = shown
    book.save(tmp_path / "t.xlsx")
    assert gk.read(tmp_path / "t.xlsx").iloc[0].tolist() == ["02134", "02134-0001", "012.34.567", 5]


@pytest.mark.parametrize("suffix", ["geojson", "gpkg", "fgb", "shp", "csv", "xlsx"])
def test_a_time_zone_moves_no_day(suffix, tmp_path):
    times = pd.to_datetime(["2020-01-02 00:30", "2020-07-02 00:30"]).tz_localize("Europe/Paris")
    gk.write(pd.DataFrame({"t": times, "lat": 48, "lon": 2}), tmp_path / f"t.{suffix}")
    assert gk.read(tmp_path / f"t.{suffix}")["t"].tolist() == times.tz_localize(None).tolist()


def test_times_in_geojson_pass_through_as_they_are(saved, tmp_path):
    cells = {"at": "2020-01-02T00:30:00+01:00", "day": "2020/01/02", "hour": "10:30"}
    point = {"type": "Point", "coordinates": [2, 48]}
    path = saved(json.dumps({"type": "Feature", "properties": cells, "geometry": point}), "t.json")
    gk.write(read_table(path), tmp_path / "out.geojson")
    assert json.loads((tmp_path / "out.geojson").read_text())["features"][0]["properties"] == cells


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "gpkg", "parquet"])
def test_decimals_keep_their_digits(suffix, tmp_path):
    cells = {"long": "12345678901234567890.12", "short": "1.50", "tiny": "0.000000001"}
    columns = {name: [Decimal(text)] for name, text in cells.items()}
    pq.write_table(pa.table(columns | {"lat": [48], "lon": [2]}), tmp_path / "in.parquet")
    gk.write(read_table(tmp_path / "in.parquet"), tmp_path / f"out.{suffix}")
    back = read_table(tmp_path / f"out.{suffix}").original.iloc[0]
    assert [Decimal(str(back[name])) for name in cells] == [*map(Decimal, cells.values())]
    assert suffix != "csv" or back[list(cells)].to_dict() == cells


@pytest.mark.parametrize(
    "cells",
    [
        ["12E3", "7E2"],
        ["1.10", "1.1"],
        ["12-", "14"],
        ["+3312345", "+4412345"],
        ["5e5", "(12)"],
        ["12%", "15%"],
        ["0x1F", "0x20"],
    ],
)
@pytest.mark.parametrize("suffix", ["parquet", "xlsx", "gpkg"])
def test_labels_that_look_like_numbers_pass_through(cells, suffix, saved, tmp_path):
    path = saved("label,lat,lon\n" + "".join(f"{cell},48,2\n" for cell in cells))
    gk.write(read_table(path), tmp_path / f"out.{suffix}")
    assert read_table(tmp_path / f"out.{suffix}").original["label"].tolist() == cells


def test_long_figures_survive_in_a_frame(tmp_path):
    columns = {"id": [2**62 + 1, None], "sum": [Decimal("12345678901234567890.12"), None]}
    pq.write_table(pa.table(columns), tmp_path / "in.parquet")
    gk.write(gk.read(tmp_path / "in.parquet"), tmp_path / "out.csv")
    assert f"{2**62 + 1},12345678901234567890.12\n" in (tmp_path / "out.csv").read_text()


@pytest.mark.parametrize("suffix", ["gpkg", "geojson", "shp", "xlsx"])
def test_wide_integers_and_narrow_floats_keep_their_digits(suffix, tmp_path):
    columns = {"hash": np.uint64([2**64 - 1]), "id": [2**60 + 1], "share": np.float32([1.1])}
    gk.write(pd.DataFrame(columns | {"lat": 48, "lon": 2}), tmp_path / f"t.{suffix}")
    back = read_table(tmp_path / f"t.{suffix}").original
    assert [str(back[name][0]) for name in columns] == [str(2**64 - 1), str(2**60 + 1), "1.1"]


def test_an_empty_option_is_not_the_working_folder(data_dir, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tracts = data_dir / "boston_tracts.geojson"
    gk.jobs.smooth(tracts, value="home_value", map="map.html", style={"title": ""})
    assert (tmp_path / "map.html").exists()
