"""How close smoothing comes to the truth, beside tobler and PyKrige.

    python -m benchmarks.accuracy_smoothing [--data DIR]

Each method sees only coarse districts, and is scored at a point inside each finer one. The figure
is the population-weighted root mean squared error over that of the flat choropleth: lower is
better. Boston comes with the repository; Paris needs DIR, which holds `published/`.
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import geopandas
import numpy as np
import pandas as pd

import geoknn as gk
from benchmarks.harness import ROOT
from benchmarks.synthetic import Floats

PYCNO_CELLS = 40_000
LAMBERT_93, MASSACHUSETTS = 2154, 26986


class Trial(NamedTuple):
    """Both levels have `value` and `people`; `fine` are points, with the `flat` map's value."""

    coarse: geopandas.GeoDataFrame
    fine: geopandas.GeoDataFrame
    support: pd.DataFrame | None = None


def paris(data: Path, group: int = 3) -> Trial:
    """The share of one occupational group, 3 for cadres, from 80 quartiers to their IRIS."""
    folder = data / "published"
    coarse, fine = (
        geopandas.read_file(folder / f"paris_{level}_cadres_2011.geojson")
        .to_crs(LAMBERT_93)
        .assign(people=lambda frame: frame["C11_POP15P"])
        .assign(value=lambda frame: frame[f"C11_POP15P_CS{group}"] / frame["people"])
        for level in ("quartiers", "iris")
    )
    incomes = pd.read_csv(folder / "france_iris_income_2018.csv", dtype={"IRIS": str})
    fine["income"] = fine["DCOMIRIS"].map(incomes.set_index("IRIS")["DEC_MED18"])
    coarse["income"] = coarse["c_qu"].map(_means(fine.dropna(subset="income"), "income", "c_qu"))
    addresses = pd.read_csv(
        folder / "ban_paris_adresses-75.csv.gz", sep=";", usecols=["lat", "lon"]
    )
    return Trial(coarse, _as_points(fine, coarse, "c_qu"), addresses)


def boston() -> Trial:
    """Home values, from 92 towns to their 506 tracts."""
    fine = geopandas.read_file(ROOT / "data" / "boston_tracts.geojson").to_crs(MASSACHUSETTS)
    fine = fine.rename(columns={"home_value": "value", "population": "people"})
    coarse = fine[["town", "people", "geometry"]].dissolve("town", aggfunc="sum").reset_index()
    coarse["value"] = coarse["town"].map(_means(fine, "value", "town"))
    return Trial(coarse, _as_points(fine, coarse, "town"))


def pycno(coarse: geopandas.GeoDataFrame, counts: pd.Series) -> tuple[Floats, Any]:
    """tobler's grid of about `PYCNO_CELLS` cells, and its transform."""
    from tobler.pycno.pycno import pycno as interpolate

    west, south, east, north = coarse.total_bounds
    cell = np.sqrt((east - west) * (north - south) / PYCNO_CELLS)
    frame = geopandas.GeoDataFrame({"count": counts}, geometry=coarse.geometry)
    with warnings.catch_warnings(action="ignore"):
        grid, transform, _ = interpolate(frame, "count", cell, verbose=False)
    return grid, transform


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, metavar="DIR", help="holds published/")
    data = parser.parse_args().data
    trials = {"Boston, home values": boston()}
    if data:
        trials = {"Paris, cadres": paris(data), "Paris, workers": paris(data, 6), **trials}
    print(f"| Method | {' | '.join(trials)} |\n|---|{'---|' * len(trials)}")
    for name, method in _methods():
        scores = [_score(trial, method(trial)) for trial in trials.values()]
        print(f"| {name} | {' | '.join(scores)} |", flush=True)


def _methods() -> Iterator[tuple[str, Callable[[Trial], Floats | None]]]:
    yield "geoknn", _geoknn
    yield (
        "geoknn, addresses as support",
        lambda t: None if t.support is None else _geoknn(t, support=t.support),
    )
    yield (
        "geoknn, income as a guide",
        lambda t: _geoknn(t, guides=["income"]) if "income" in t.fine else None,
    )
    yield "geoknn, textbook form", partial(_geoknn, preserve_means=False)
    yield "Uniform k-NN, k=5", partial(_geoknn, preserve_means=False, k=5, kernel="uniform")
    yield "PyKrige, ordinary kriging of centres", _pykrige
    yield "tobler pycno, per person", lambda t: _tobler(t, t.coarse["people"].astype(float))
    yield "tobler pycno, per area", lambda t: _tobler(t, t.coarse.area / t.coarse.area.mean())


def _geoknn(trial: Trial, **options: Any) -> Floats:
    coarse = trial.coarse
    return gk.Smoother(**options).fit(coarse, coarse["value"], coarse["people"]).predict(trial.fine)


def _pykrige(trial: Trial) -> Floats:
    from pykrige.ok import OrdinaryKriging

    centres, at = trial.coarse.centroid, trial.fine.geometry
    kriging = OrdinaryKriging(centres.x, centres.y, trial.coarse["value"], "exponential")
    with warnings.catch_warnings(action="ignore"):  # of its ill-conditioned matrix
        return np.asarray(kriging.execute("points", at.x.to_numpy(), at.y.to_numpy())[0])


def _tobler(trial: Trial, weight: pd.Series) -> Floats:
    """It spreads only counts: this is the surface of value times `weight` over that of `weight`."""
    from scipy.ndimage import distance_transform_edt

    coarse, at = trial.coarse, trial.fine.geometry
    base, transform = pycno(coarse, weight)
    total, _ = pycno(coarse, weight * coarse["value"])
    empty = ~(base > 0) | np.isnan(total)
    nearest = tuple(distance_transform_edt(empty, return_distances=False, return_indices=True))
    column, row = ~transform * (at.x.to_numpy(), at.y.to_numpy())
    cell = tuple(
        a.astype(int).clip(0, n - 1) for a, n in zip((row, column), empty.shape, strict=True)
    )
    return total[nearest][cell] / base[nearest][cell]


def _score(trial: Trial, estimate: Floats | None) -> str:
    if estimate is None:
        return ""
    fine = trial.fine
    ours, flat = (
        np.average((values - fine["value"]) ** 2, weights=fine["people"])
        for values in (estimate, fine["flat"])
    )
    return f"{np.sqrt(ours / flat):.3f}"


def _means(fine: pd.DataFrame, column: str, key: str) -> pd.Series:
    totals = (fine[column] * fine["people"]).groupby(fine[key]).sum()
    return totals / fine["people"].groupby(fine[key]).sum()


def _as_points(
    fine: geopandas.GeoDataFrame, coarse: geopandas.GeoDataFrame, key: str
) -> geopandas.GeoDataFrame:
    fine = fine[fine["people"] > 0]
    flat = fine[key].map(coarse.set_index(key)["value"])
    return fine.assign(flat=flat).set_geometry(fine.representative_point())


if __name__ == "__main__":
    main()
