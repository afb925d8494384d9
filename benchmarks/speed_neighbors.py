"""The k-NN estimators beside scikit-learn, which is handed its columns already encoded."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import geoknn as gk
from benchmarks.harness import ROOT, Bench, Case
from benchmarks.synthetic import sales

Job = Callable[[], object]

K = 10
NUMERIC = ["area", "rooms", "built"]
GRADES = list(range(1, 8))


def cases(bench: Bench) -> Iterator[Case]:
    large, wide = bench.size(100_000), partial(_euclidean, width=32)
    for name, n, options in (
        ("100k by 100k", large, {}),
        ("100k by 100k, Manhattan", large, {"p": 1}),
        ("100k by 100k, 30 categories", large, {"n_kinds": 30}),
        ("2k by 2k", 2_000, {}),
    ):
        ours, peer = (partial(side, n, **options) for side in (_mixed, _encoded))
        target = 2 if n == large else None
        yield Case(f"KNNRegressor, mixed distance, {name}", ours, {"scikit-learn": peer}, target)
    for name, side, n in (
        ("KNNRegressor, haversine, 100k by 100k", _haversine, large),
        ("KNNRegressor, Euclidean, 5 columns, 100k by 100k", _euclidean, large),
        ("KNNRegressor, Euclidean, 2 columns, 100k by 100k", partial(_euclidean, width=2), large),
        ("KNNRegressor, Euclidean, 32 columns, 30k by 30k", wide, bench.size(30_000)),
        ("KNNImputer, 20k rows of 8 columns, 5% gaps", _imputer, bench.size(20_000)),
    ):
        yield Case(name, partial(side, n, True), {"scikit-learn": partial(side, n, False)}, 2)
    for columns in ("standardised", "raw"):
        grid = {"GridSearchCV, k 3 to 20": partial(_grid_search, columns)}
        fit = partial(_california_fit, columns, k="auto")
        yield Case(f'k="auto", California, {columns}', fit, grid, 20)
        yield Case(f"learn_scales, California, {columns}", partial(fit, learn_scales=True), grid, 1)


def _tables(n: int, n_kinds: int = 3) -> tuple[Any, Any]:
    rng = np.random.default_rng(0)
    kinds = (rng.integers(n_kinds, size=n).astype(str) for _ in range(2))
    return sales(n, 1).assign(kind=next(kinds)), sales(n, 2).assign(kind=next(kinds))


def _distance(p: float) -> Any:
    return gk.MixedDistance(
        geo=("lat", "lon"), numeric=NUMERIC, ordinal={"grade": GRADES}, categorical=["kind"], p=p
    )


def _fit_predict(model: Any, X: Any, y: Any, queries: Any) -> Job:
    return lambda: model.fit(X, y).predict(queries)


def _mixed(n: int, p: float = 2, n_kinds: int = 3) -> Job:
    sold, homes = _tables(n, n_kinds)
    return _fit_predict(gk.KNNRegressor(k=K, metric=_distance(p)), sold, sold["price"], homes)


def _encoded(n: int, p: float = 2, n_kinds: int = 3) -> Job:
    """The same distance as columns: a scaled unit vector, standardised numbers and one-hot."""
    from sklearn.neighbors import KNeighborsRegressor

    from geoknn.search.sphere import EARTH_RADIUS_M, unit_vectors

    sold, homes = _tables(n, n_kinds)
    scales, numbers = _distance(p).fit(sold).scales_, [*NUMERIC, "grade"]

    def encode(rows: Any) -> Any:
        place = unit_vectors(rows["lat"].to_numpy(), rows["lon"].to_numpy()) * EARTH_RADIUS_M
        one_hot = np.eye(n_kinds)[rows["kind"].astype(int)] / 2 ** (1 / p)
        return np.hstack([place / scales["geo"], rows[numbers] / scales[numbers], one_hot])

    model = KNeighborsRegressor(K, p=p, n_jobs=-1)
    return _fit_predict(model, encode(sold), sold["price"], encode(homes))


def _haversine(n: int, is_ours: bool) -> Job:
    from sklearn.neighbors import KNeighborsRegressor

    sold, homes = _tables(n)
    if is_ours:
        return _fit_predict(gk.KNNRegressor(k=K, metric="haversine"), sold, sold["price"], homes)
    X, queries = (np.radians(rows[["lat", "lon"]]) for rows in (sold, homes))
    model = KNeighborsRegressor(K, metric="haversine", n_jobs=-1)
    return _fit_predict(model, X, sold["price"], queries)


def _euclidean(n: int, is_ours: bool, width: int = 5) -> Job:
    from sklearn.neighbors import KNeighborsRegressor

    X, queries = np.random.default_rng(0).normal(size=(2, n, width))
    model = gk.KNNRegressor(k=K) if is_ours else KNeighborsRegressor(K, n_jobs=-1)
    return _fit_predict(model, X, X.sum(axis=1), queries)


def _imputer(n: int, is_ours: bool) -> Job:
    from sklearn.impute import KNNImputer

    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 1)) + rng.normal(size=(n, 8))
    X[rng.random(X.shape) < 0.05] = np.nan
    return partial((gk.KNNImputer() if is_ours else KNNImputer()).fit_transform, X)


def _california(columns: str) -> tuple[Any, Any]:
    """The usual eight columns, and the value in units of $100,000."""
    import pandas as pd

    X = pd.read_csv(ROOT / "data" / "california.csv").drop(columns="ocean_proximity")
    y, households = X.pop("median_house_value") / 1e5, X.pop("households")
    X["occupancy"] = X["population"] / households
    X[["total_rooms", "total_bedrooms"]] /= households.to_numpy()[:, None]
    X = X.fillna(X.median())
    return (X if columns == "raw" else (X - X.mean()) / X.std()).to_numpy(), y.to_numpy()


def _california_fit(columns: str, **options: Any) -> Job:
    return partial(gk.KNNRegressor(**options).fit, *_california(columns))


def _grid_search(columns: str) -> Job:
    from sklearn.model_selection import GridSearchCV
    from sklearn.neighbors import KNeighborsRegressor

    search = GridSearchCV(KNeighborsRegressor(), {"n_neighbors": range(3, 21)}, cv=5, n_jobs=-1)
    return partial(search.fit, *_california(columns))
