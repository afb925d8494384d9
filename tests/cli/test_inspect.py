import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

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


def write_sales():
    rng = np.random.default_rng(0)
    area = rng.integers(50, 250, 200)
    price = (area * 3000 * rng.lognormal(0, 0.1, 200)).round()
    columns = {
        "lat": rng.uniform(48, 48.1, 200),
        "lon": rng.uniform(2, 2.1, 200),
        "price": price,
        "area": [f"{n} m²" for n in area],
        "kind": rng.integers(1, 5, 200),
        "state": rng.choice(["worn", "sound", "new"], 200),
        "outlay": price * 0.05,
    }
    pd.DataFrame(columns).to_csv("sales.csv", index=False)


def roles(geoknn, *arguments):
    found = json.loads(geoknn("inspect", *arguments, "--json").stdout)
    return {c["name"]: (c["role"], c["unit"], c["reason"]) for c in found["columns"]}


@pytest.mark.parametrize("priced", [[], ["--price", "price"]])
def test_roles_are_shown_and_can_be_overruled(priced, geoknn, refused):
    write_sales()
    found = roles(geoknn, "sales.csv", *priced)
    assert found["area"][:2] == ("quantity", "m2")
    assert found["outlay"][0] == ("unused" if priced else "quantity")
    assert all(reason for _, _, reason in found.values())
    flags = ["--ignore", "area", "--categorical", "kind", "--ordinal", "state=worn,sound,new"]
    found = roles(geoknn, "sales.csv", *priced, *flags)
    assert [found[name][0] for name in ("area", "kind", "state")] == [
        "unused",
        "category",
        "ordinal",
    ]
    assert "Did you mean 'area'" in refused("inspect", "sales.csv", *priced, "--ignore", "arae")


def test_a_model_shows_the_roles_that_its_sales_did(geoknn, refused):
    write_sales()
    geoknn("fit", "sales.csv", "--price", "price", "-o", "model")
    assert roles(geoknn, "model") == roles(geoknn, "sales.csv", "--price", "price")
    assert "valuation model" in geoknn("inspect", "model").stdout
    assert "--ignore" in refused("inspect", "model", "--ignore", "area")
