"""Redraw the gallery from the samples in data/: python maps/draw.py

The pictures of the reports need Chromium on PATH, and Playwright from the `test` extra.
"""

import shutil
from pathlib import Path

from PIL import Image

import geoknn as gk

GALLERY = Path(__file__).resolve().parent
DATA = GALLERY.parent / "data"
KING_COUNTY = "King County Assessor"


def save_picture(page: gk.maps.Page, name: str) -> None:
    picture = GALLERY / f"{name}.png"
    page.save(picture)
    shrink(picture)


def shrink(picture: Path) -> None:
    # A map has few colours, so a palette makes the file a third of the size.
    Image.open(picture).convert("RGB").quantize(256).save(picture)


def draw_boston() -> None:
    tracts = gk.read(DATA / "boston_tracts.geojson")
    home_value = tracts["home_value"].rename("Median home value")
    smoother = gk.Smoother().fit(tracts, home_value, sample_weight=tracts["population"])
    page = gk.maps.smoothing(
        smoother,
        cells=700,
        title="In 1970, Boston's dearest homes lay to the west",
        unit="$",
        source="1970 US census, through Harrison and Rubinfeld; values are capped at $50,000.",
    )
    page.save(GALLERY / "smoothing.html")
    save_picture(page, "smoothing")


def draw_california() -> None:
    blocks = gk.read(DATA / "california.csv")
    value = blocks["median_house_value"].rename("Median home value")
    smoother = gk.Smoother().fit(blocks, value, sample_weight=blocks["population"])
    page = gk.maps.smoothing(
        smoother,
        title="California's home values rise towards the coast",
        unit="$",
        classification="continuous",
        palette="magma_r",
        source="1990 US census, through Pace and Barry; values are capped at $500,000.",
    )
    save_picture(page, "california")


def draw_king_county() -> None:
    sales = gk.read(DATA / "king_county_sales.csv")
    homes = gk.read(DATA / "king_county_homes.csv").drop(columns=["date", "sold_for"])
    X, prices = sales.drop(columns="price"), sales["price"]
    valuer = gk.Valuer(date="date").fit(X, prices)

    title = "Around Seattle, the dearest homes line Lake Washington"
    page = gk.maps.values(valuer, homes, title=title, unit="$", source=KING_COUNTY)
    page.save(GALLERY / "valuation.html")
    save_picture(page, "valuation")
    gk.maps.home_report(valuer, homes.iloc[[1]], unit="$", source=KING_COUNTY).save(
        GALLERY / "home_report.html"
    )
    result = gk.backtest(valuer, X, prices, by=["waterfront"])
    gk.maps.backtest_report(result, unit="$", source=KING_COUNTY).save(
        GALLERY / "backtest_report.html"
    )


def photograph_reports(chromium: str) -> None:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )
        tab = browser.new_page(viewport={"width": 780, "height": 800}, device_scale_factor=1.5)
        for name in ("home_report", "backtest_report"):
            tab.goto((GALLERY / f"{name}.html").as_uri())
            tab.wait_for_selector(".gk-ready")
            tab.screenshot(path=GALLERY / f"{name}.png", full_page=True)
            shrink(GALLERY / f"{name}.png")


if __name__ == "__main__":
    draw_boston()
    draw_california()
    draw_king_county()
    if chromium := shutil.which("chromium"):
        photograph_reports(chromium)
