"""Run the installed command on the samples in ./data, and check what it wrote."""

import subprocess
from pathlib import Path

import geoknn as gk

assert "site-packages" in gk.__file__, f"{gk.__file__} is not an installed copy"
for command in (
    "value data/king_county_homes.csv --sales data/king_county_sales.csv --price price "
    "--date date -o values.csv --map values.html",
    "smooth data/boston_tracts.geojson --value home_value --population population "
    "--at data/boston_tracts.geojson -o tracts.csv --raster tracts.tif --map tracts.html",
):
    subprocess.run(["geoknn", *command.split()], check=True)

homes, tracts = gk.read("values.csv"), gk.read("tracts.csv")
assert len(homes) == 2000
assert (homes["value"] / homes["sold_for"] - 1).abs().fillna(1).median() < 0.09
assert (tracts["value"] / tracts["home_value"] - 1).abs().fillna(1).median() < 0.03
for page in ("values.html", "tracts.html"):
    assert "L.map(" in Path(page).read_text(encoding="utf-8")
