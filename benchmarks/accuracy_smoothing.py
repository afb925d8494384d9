"""How close smoothing comes to the truth, beside tobler, PyKrige and esda.

    python -m benchmarks.accuracy_smoothing [--data DIR] [--no-peers]

Each method sees only coarse districts, and is scored on the finer ones within them. The figure is
the population-weighted root mean squared error over that of the flat choropleth: lower is better.
Boston comes with the repository; the rest needs DIR, which holds `districts/` and `published/`.
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import geopandas
import numpy as np
import pandas as pd

import geoknn as gk
from benchmarks.nested_districts import Trial, boston, further_trials, main_trials, paris
from benchmarks.synthetic import Floats

PYCNO_CELLS = 40_000
THINNINGS, DRAWS = (1, 0.2, 0.05), 10


def relative_error(trial: Trial, estimate: Any) -> float:
    """The estimate's error over the flat map's."""
    fine = trial.fine
    ours, flat = (
        np.average((np.asarray(values) - fine["value"]) ** 2, weights=fine["people"])
        for values in (estimate, fine["flat"])
    )
    return float(np.sqrt(ours / flat))


def pycno(coarse: geopandas.GeoDataFrame, counts: pd.Series) -> tuple[Floats, Any]:
    """The grid of about `PYCNO_CELLS` cells that tobler makes, and its transform."""
    from tobler.pycno.pycno import pycno as interpolate

    west, south, east, north = coarse.total_bounds
    cell = np.sqrt((east - west) * (north - south) / PYCNO_CELLS)
    frame = geopandas.GeoDataFrame({"count": counts}, geometry=coarse.geometry)
    frame = frame.reset_index(drop=True)  # it takes the labels for numbers
    grid, transform, _ = interpolate(frame, "count", cell, verbose=False)
    return grid, transform


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, metavar="DIR", help="holds districts/, published/")
    parser.add_argument("--no-peers", action="store_true", help="skip tobler and PyKrige")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    peers = {} if given.no_peers else {"PyKrige": _pykrige}
    _nested(main_trials(given.data) if given.data else iter([boston()]), peers)
    if not given.no_peers:  # on Chicago's winding wards, tobler takes minutes or never settles
        few = [paris(given.data), boston()] if given.data else [boston()]
        _nested(
            iter(few),
            {"tobler, per person": _tobler_per_person, "tobler, per area": _tobler_per_area},
        )
    if given.data:
        _nested(further_trials(given.data), {})
        _sharpened(given.data)
        _events(given.data)


def _nested(trials: Iterator[Trial], peers: dict[str, Callable[[Trial], Floats]]) -> None:
    _head("Case", "geoknn", "geoknn, at one point each", *peers, "80% range holds")
    errors, holds = [], []
    for trial in trials:
        smoother, fine = _fit(trial), trial.fine
        found = smoother.aggregate(fine)
        estimates = [
            found["value"],
            smoother.predict(fine),
            *(run(trial) for run in peers.values()),
        ]
        errors.append([relative_error(trial, estimate) for estimate in estimates])
        inside = fine["value"].between(found["low"] - 1e-9, found["high"] + 1e-9)
        holds.append(np.average(inside, weights=fine["people"]))
        _row(trial.name, *errors[-1], f"{holds[-1]:.0%}")
    _row("All (geometric mean)", *np.exp(np.log(errors).mean(axis=0)), f"{np.mean(holds):.0%}")


def _sharpened(data: Path) -> None:
    trial = paris(data)
    addresses = data / "published" / "ban_paris_adresses-75.csv.gz"
    support = pd.read_csv(addresses, sep=";", usecols=["lat", "lon"])
    blocks = trial.fine[["people", "income", "geometry"]]
    on_support = _fit(trial, support=blocks, support_weight="people", guides="income")
    _head("Paris, cadres", "Polygons", "At one point each")
    for name, smoother, fine in (
        ("Addresses as the support", _fit(trial, support=support), trial.fine),
        ("Income as a guide", _fit(trial, guides="income"), trial.fine),
        ("Income as a guide on the support", on_support, trial.fine[["geometry"]]),
        ("Textbook form", _fit(trial, preserve_means=False), trial.fine),
    ):
        estimates = smoother.aggregate(fine)["value"], smoother.predict(fine)
        _row(name, *(relative_error(trial, estimate) for estimate in estimates))


def _events(data: Path) -> None:
    """Glasgow's admission ratios of 2007, thinned at random, against those of 2008 to 2011."""
    from esda.smoothing import Spatial_Empirical_Bayes
    from libpysal.weights import Queen

    zones = geopandas.read_parquet(data / "districts" / "glasgow_zones.parquet")
    observed, expected = (
        zones[[f"{column}{year}" for year in range(2008, 2012)]].sum(axis=1).to_numpy()
        for column in ("observed", "expected")
    )
    neighbours = Queen.from_dataframe(zones, use_index=False)
    neighbours.id_order = list(range(len(zones)))
    _head("Cases kept", "Raw ratios", "esda, spatial empirical Bayes", "geoknn")
    for kept in THINNINGS:
        errors, at_risk = [], kept * zones["expected2007"].to_numpy()
        for seed in range(1 if kept == 1 else DRAWS):
            cases = np.random.default_rng(seed).binomial(zones["observed2007"].astype(int), kept)
            ours = gk.Smoother(kind="events").fit(zones, cases / at_risk, at_risk)
            bayes = Spatial_Empirical_Bayes(cases.astype(float), at_risk, neighbours).r.ravel()
            estimates = np.array([cases / at_risk, bayes, ours.variables_[0].level])
            errors.append(np.sqrt(np.mean((estimates - observed / expected) ** 2, axis=1)))
        _row(f"{kept:.0%}", *np.mean(errors, axis=0))


def _fit(trial: Trial, **options: Any) -> Any:
    return gk.Smoother(**options).fit(trial.coarse, trial.coarse["value"], trial.coarse["people"])


def _pykrige(trial: Trial) -> Floats:
    """Ordinary kriging of the districts' centres."""
    from pykrige.ok import OrdinaryKriging

    centres, at = trial.coarse.centroid, trial.fine.representative_point()
    kriging = OrdinaryKriging(centres.x, centres.y, trial.coarse["value"], "exponential")
    return np.asarray(kriging.execute("points", at.x.to_numpy(), at.y.to_numpy())[0])


def _tobler_per_person(trial: Trial) -> Floats:
    return _tobler(trial, trial.coarse["people"])


def _tobler_per_area(trial: Trial) -> Floats:
    return _tobler(trial, trial.coarse.area / trial.coarse.area.mean())


def _tobler(trial: Trial, weight: pd.Series) -> Floats:
    """It spreads only counts: this is the surface of value times `weight` over that of `weight`."""
    from scipy.ndimage import distance_transform_edt

    coarse, at = trial.coarse, trial.fine.representative_point()
    base, transform = pycno(coarse, weight)
    total, _ = pycno(coarse, weight * coarse["value"])
    empty = ~(base > 0) | np.isnan(total)
    nearest = tuple(distance_transform_edt(empty, return_distances=False, return_indices=True))
    column, row = ~transform * (at.x.to_numpy(), at.y.to_numpy())
    cell = tuple(
        a.astype(int).clip(0, n - 1) for a, n in zip((row, column), empty.shape, strict=True)
    )
    ratio = total[nearest][cell] / base[nearest][cell]
    return ratio.clip(0, 1 if coarse["value"].max() <= 1 else None)


def _head(*names: str) -> None:
    print(f"\n| {' | '.join(names)} |\n|{'---|' * len(names)}")


def _row(*cells: str | float) -> None:
    print(f"| {' | '.join(c if isinstance(c, str) else f'{c:.3f}' for c in cells)} |", flush=True)


if __name__ == "__main__":
    main()
