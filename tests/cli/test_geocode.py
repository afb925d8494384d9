import pandas as pd
import pytest

BAN = """\
id;numero;rep;nom_voie;code_postal;nom_commune;x;y;lon;lat
01053_0010_00001;1;;Rue de l'Église;01000;Bourg-en-Bresse;871000.5;6569000.5;5.22;46.2
01053_0010_00001_bis;1;bis;Rue de l'Église;01000;Bourg-en-Bresse;871010.5;6569000.5;5.2201;46.2
01053_0020_00007;7;;Boulevard de Brou;01000;Bourg-en-Bresse;871500.5;6568500.5;5.23;46.19
"""
OPEN_ADDRESSES = """\
LON,LAT,NUMBER,STREET,UNIT,CITY,DISTRICT,REGION,POSTCODE,ID,HASH
-72.59,42.1,123,S MAIN ST,,SPRINGFIELD,,MA,01103,,5e3f
-72.58,42.2,1123,N MAIN ST,,SPRINGFIELD,,MA,01103,,77aa
-72.57,42.3,,N MAIN ST,,SPRINGFIELD,,MA,01103,,0b12
"""


@pytest.fixture(autouse=True)
def books(tmp_path):
    (tmp_path / "ban.csv").write_text(BAN, encoding="utf-8")
    (tmp_path / "oa.csv").write_text(OPEN_ADDRESSES)


def test_every_row_is_kept_in_order_with_a_location_or_a_reason(geoknn):
    typed = b"ref,adresse\n007,7 rue de Brou\n008,1bis r. de l'eglise 01000 Bourg en Bresse\n009,\n"
    run = geoknn("geocode", "-", "--addresses", "ban.csv", "--keep", "id", stdin=typed)
    out = run.table(dtype=str, keep_default_na=False)
    assert out["ref"].tolist() == ["007", "008", "009"]
    assert out["status"].tolist() == ["unknown_street", "ok", "no_address"]
    assert out["book_id"].tolist() == ["", "01053_0010_00001_bis", ""]
    assert out["lon"].tolist() == ["", "5.2201", ""]
    assert out["candidates"][0] == "7 Boulevard de Brou, 01000 Bourg-en-Bresse"
    assert "Matched 1 of 3 addresses" in run.stderr


def test_split_columns_to_a_gis_file(geoknn, tmp_path):
    import geopandas

    pd.DataFrame(
        {"Number": [123, 123], "Street": ["South Main Street", "N Main St"], "Zip": 1103}
    ).to_csv(tmp_path / "in.csv", index=False)
    run = geoknn("geocode", "in.csv", "--addresses", "oa.csv", "-o", "out.geojson")
    out = geopandas.read_file(tmp_path / "out.geojson")
    assert out["status"].tolist() == ["ok", "unknown_number"]
    assert (out.geometry[0].x, out.geometry[0].y) == (-72.59, 42.1)
    assert "leaving out 1 with no number" in run.stderr


def test_columns_that_must_be_named(geoknn, refused, tmp_path):
    (tmp_path / "in.csv").write_text("a,b\n1,7 bd de Brou\n")
    (tmp_path / "odd.csv").write_text("p,q,lat,lon\n7,Boulevard de Brou,46.19,5.23\n")
    command = ["geocode", "in.csv", "--addresses", "odd.csv"]
    assert "--book-column" in refused(*command, "--address-column", "b")
    command += ["--book-column", "number=p", "street=q"]
    assert "--address-column" in refused(*command, "-o", "out.csv")
    assert geoknn(*command, "--address-column", "b").table()["lat"].tolist() == [46.19]


def test_refusals(refused):
    assert "--addresses BOOK" in refused("geocode", "ban.csv")
    assert "oa.csv" in refused("geocode", "ban.csv", "--addresses", "oa.csv", "-o", "oa.csv")
    assert "'HASH'" in refused("geocode", "ban.csv", "--addresses", "oa.csv", "--keep", "hsh")
