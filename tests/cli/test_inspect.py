import json
from pathlib import Path

SALES = "Spring\nzip;price;sold;lat;lon\n02134;350 000 €;3/4/2016;48,5;2,5\n98178;?;5/6/2016;;\n"


def test_shows_the_layout_types_location_and_problems(geoknn):
    Path("sales.csv").write_text(SALES, "utf-8")
    lines = [" ".join(line.split()) for line in geoknn("inspect", "sales.csv").stdout.splitlines()]
    assert {
        "Separator: semicolon",
        "Header: line 2",
        "Rows: 2",
        "Location: latitude 'lat', longitude 'lon'",
        "zip text 0 '02134', '98178'",
        "price number 1 350000 to 350000",
        "- 1 of the rows: latitude or longitude is missing or not a number.",
    } <= set(lines)
    assert any("'sold'" in line and "--date-format" in line for line in lines)


def test_options_settle_the_problems(geoknn):
    metres = b"long,lat,sold\n700000,6600000,3/4/2016\n"
    found = json.loads(geoknn("inspect", "-", "--json", stdin=metres).stdout)
    assert len(found["problems"]) == 2
    assert "--crs" in found["problems"][1]
    options = ["--x", "long", "--y", "lat", "--crs", "EPSG:2154", "--date-format", "%d/%m/%Y"]
    found = json.loads(geoknn("inspect", "-", "--json", *options, stdin=metres).stdout)
    assert found["problems"] == []
    assert [round(edge, 6) for edge in found["bounds"]] == [3, 46.5, 3, 46.5]
    assert found["columns"][0]["least"] == "2016-04-03"


def test_a_misspelt_column_gets_the_nearest_name(refused):
    Path("sales.csv").write_text("north,east\n48.5,2.5\n")
    assert "Did you mean 'north'" in refused("inspect", "sales.csv", "--lat=nort", "--lon=east")
