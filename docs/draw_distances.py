"""Draws distances.png, beside this file. Run it as `python docs/draw_distances.py`."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import geoknn as gk

HERE = Path(__file__).parent
FEATURES = ["lat", "long", "sqft_living", "grade", "yr_built"]
KM_PER_DEGREE = 111.195
GREY, BLUE, ORANGE = "#c9cdd2", "#0b62a4", "#e8710a"


def draw(axes: Axes, xy: pd.DataFrame, near: np.ndarray, home: tuple[float, float]) -> None:
    axes.scatter(*xy.to_numpy().T, s=4, color=GREY, linewidths=0, label="Sales")
    for x, y in xy.iloc[near].to_numpy():
        axes.plot([home[0], x], [home[1], y], color=BLUE, linewidth=0.6, alpha=0.6)
    axes.scatter(*xy.iloc[near].to_numpy().T, s=26, color=BLUE, zorder=3, label="Its 10 neighbours")
    axes.scatter(*home, s=170, marker="*", color=ORANGE, edgecolor="white", zorder=4, label="Home")
    axes.spines[["top", "right"]].set_visible(False)


def main() -> None:
    sales = pd.read_csv(HERE.parent / "data" / "king_county_sales.csv")
    homes = pd.read_csv(HERE.parent / "data" / "king_county_homes.csv")
    home = homes[homes["sqft_living"].between(2300, 2700) & (homes["zipcode"] == 98115)][:1]
    lat, lon, area, _, built = home[FEATURES].iloc[0]
    east = (sales["long"] - lon) * KM_PER_DEGREE * np.cos(np.radians(lat))
    ground = pd.DataFrame({"east": east, "north": (sales["lat"] - lat) * KM_PER_DEGREE})
    models = {
        'metric="haversine"': gk.KNNRegressor(metric="haversine"),
        "MixedDistance()": gk.KNNRegressor(metric=gk.MixedDistance()),
        "learn_scales=True": gk.KNNRegressor(learn_scales=True),
    }
    figure = Figure(figsize=(10, 6.6), layout="constrained")
    grid = figure.subplots(2, 3, sharex="row", sharey="row", height_ratios=[3, 2])
    for (above, below), (title, model) in zip(grid.T, models.items(), strict=True):
        model.fit(sales[FEATURES], np.log(sales["price"]))
        near = model.kneighbors(home[FEATURES], 10)[1][0]
        draw(above, ground, near, (0, 0))
        above.set(xlim=(-6, 6), ylim=(-6, 6), aspect=1, xlabel="km east")
        above.set_title(title, family="monospace")
        draw(below, sales[["sqft_living", "yr_built"]], near, (area, built))
        below.set(xlim=(500, 4500), xlabel="Living area, sq ft")
    grid[0, 0].set_ylabel("km north")
    grid[1, 0].set_ylabel("Year built")
    figure.legend(
        *above.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False
    )
    figure.savefig(HERE / "distances.png", dpi=100)


if __name__ == "__main__":
    main()
