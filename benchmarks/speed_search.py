"""GeoIndex, knn_join and `geoknn near`. Every side goes from degrees to metres, build included."""

import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import geoknn as gk
from benchmarks.harness import GEOKNN, OURS, Bench, Case
from benchmarks.synthetic import Floats, clustered, scattered, stacked
from geoknn.search.sphere import EARTH_RADIUS_M, chord_to_metres, metres_to_chord, unit_vectors

Points = tuple[Floats, Floats]
Draw = Callable[[int, int], Points]
Search = Callable[[Points, Points, int], object]
Job = Callable[[], object]

M = 1_000_000
LAMBERT_93 = 2154

_SJOIN_SCRIPT = f"""
import sys, geopandas, pandas
left, right = (
    geopandas.GeoDataFrame(t, geometry=geopandas.points_from_xy(t.lon, t.lat), crs=4326)
    .to_crs({LAMBERT_93})
    for t in map(pandas.read_csv, sys.argv[1:3])
)
joined = left.sjoin_nearest(right, distance_col="distance_m")
joined.drop(columns="geometry").to_csv(sys.argv[3], index=False)
"""


def cases(bench: Bench) -> Iterator[Case]:
    def search(
        name: str,
        n_points: int,
        n_queries: int,
        k_or_radius_m: int,
        sides: Mapping[str, Search],
        *,
        points: Draw = clustered,
        queries: Draw = clustered,
        target: float = 2,
    ) -> Case:
        def prepare(run: Search) -> Job:
            drawn = points(bench.size(n_points), 1), queries(bench.size(n_queries), 2)
            return partial(run, *drawn, k_or_radius_m)

        peers = {side: partial(prepare, run) for side, run in sides.items()}
        return Case(name, peers.pop(OURS), peers, target)

    trees: dict[str, Search] = {OURS: _geoindex, "pykdtree": _pykdtree, "cKDTree": _ckdtree}
    with_ball_tree = {**trees, "BallTree": _balltree}
    radius = {OURS: _geoindex_radius, "cKDTree": _ckdtree_radius}
    towers = partial(stacked, per_spot=1_000)
    yield search("Index, 1M points, 1M queries, k=10", M, M, 10, trees, target=3)
    yield search("Index, 100k points, 100k queries, k=10", M // 10, M // 10, 10, with_ball_tree)
    # BallTree alone takes minutes at this size.
    slow = search("Index beside BallTree, 1M by 1M, k=10", M, M, 10, with_ball_tree, target=3)
    yield replace(slow, on_request=True)
    yield search("Index, 20k points, 1M queries, k=10", 20_000, M, 10, trees)
    yield search("Index, 200k points, 200k queries, k=50", 200_000, 200_000, 50, trees)
    yield search("Index, 1M points, 10k queries, k=10", M, 10_000, 10, trees)
    yield search("Index, 500k points, 500k queries, k=1", M // 2, M // 2, 1, trees)
    yield search("Index, 1M, 500k queries between towns", M, M // 2, 10, trees, queries=scattered)
    yield search("Index, 1M in stacks of 1,000, 100k queries", M, M // 10, 10, trees, points=towers)
    yield search("Index, 2k points, 2k queries, k=10", 2_000, 2_000, 10, trees)
    yield search("Radius 400 m, 500k points, 500k queries", M // 2, M // 2, 400, radius)
    yield search("Radius 3 km, 200k points, 50k queries", 200_000, 50_000, 3_000, radius)
    yield Case("Index, 10k calls of one query", _one_by_one, {"cKDTree": _one_by_one_ckdtree}, 1)

    for name, n_left, n_right in (("500k by 100k", M // 2, 100_000), ("10k by 1k", 10_000, 1_000)):
        sizes = bench.size(n_left), bench.size(n_right)
        tables = partial(_projected, sizes[0], 1), partial(_projected, sizes[1], 2)
        yield Case(
            f"`knn_join`, {name}, k=1",
            partial(_knn_join, *tables),
            {"sjoin_nearest": partial(_sjoin_nearest, *tables)},
            target=5,
        )
        yield Case(
            f"`geoknn near`, {name}, CSV to CSV",
            partial(_near_command, bench, *sizes),
            {"geopandas script": partial(_sjoin_command, bench, *sizes)},
            target=2 if n_left > 10_000 else 1,
        )
    for left, n_left, right, n_right in (
        ("points", 200_000, "lines", 20_000),
        ("points", 200_000, "polygons", 20_000),
        ("points", 10_000, "polygons", 1_000),
        ("polygons", 50_000, "lines", 20_000),
    ):
        tables = (
            partial(_shapes, left, bench.size(n_left), 1),
            partial(_shapes, right, bench.size(n_right), 2),
        )
        yield Case(
            f"`knn_join` to edges, {n_left // 1000}k {left} by {n_right // 1000}k {right}",
            partial(_knn_join, *tables),
            {"sjoin_nearest": partial(_sjoin_nearest, *tables)},
            target=2,
        )


def _geoindex(points: Points, queries: Points, k: int) -> object:
    return gk.GeoIndex(lat=points[0], lon=points[1]).query(lat=queries[0], lon=queries[1], k=k)


def _pykdtree(points: Points, queries: Points, k: int) -> object:
    from pykdtree.kdtree import KDTree

    chord, index = KDTree(unit_vectors(*points)).query(unit_vectors(*queries), k=k)
    return chord_to_metres(chord), index


def _scipy_tree(points: Points) -> Any:
    from scipy.spatial import cKDTree

    # Sliding midpoints build about twice as fast as the default medians.
    return cKDTree(unit_vectors(*points), balanced_tree=False)


def _ckdtree(points: Points, queries: Points, k: int) -> object:
    chord, index = _scipy_tree(points).query(unit_vectors(*queries), k=k, workers=-1)
    return chord_to_metres(chord), index


def _balltree(points: Points, queries: Points, k: int) -> object:
    from sklearn.neighbors import NearestNeighbors

    search = NearestNeighbors(n_neighbors=k, algorithm="ball_tree", metric="haversine", n_jobs=-1)
    angle, index = search.fit(np.radians(points).T).kneighbors(np.radians(queries).T)
    return angle * EARTH_RADIUS_M, index


def _geoindex_radius(points: Points, queries: Points, radius_m: float) -> object:
    index = gk.GeoIndex(lat=points[0], lon=points[1])
    return index.query_radius(lat=queries[0], lon=queries[1], radius_m=radius_m)


def _ckdtree_radius(points: Points, queries: Points, radius_m: float) -> object:
    """Positions alone, unsorted: less than we return. pykdtree has no radius query."""
    return _scipy_tree(points).query_ball_point(
        unit_vectors(*queries), metres_to_chord(radius_m), workers=-1, return_sorted=False
    )


def _one_by_one() -> Job:
    lat, lon = clustered(100_000, 1)
    index = gk.GeoIndex(lat=lat, lon=lon)
    queries = np.transpose(clustered(10_000, 2)).tolist()
    return lambda: [index.query(lat=lat, lon=lon, k=10) for lat, lon in queries]


def _one_by_one_ckdtree() -> Job:
    tree = _scipy_tree(clustered(100_000, 1))
    queries = np.transpose(clustered(10_000, 2)).tolist()
    return lambda: [chord_to_metres(tree.query(unit_vectors(*at), k=10)[0]) for at in queries]


def _table(n: int, seed: int) -> Any:
    import pandas as pd

    lat, lon = clustered(n, seed)
    return pd.DataFrame({"id": np.arange(n), "lat": lat.round(6), "lon": lon.round(6)})


def _projected(n: int, seed: int) -> Any:
    """Points in metres, which sjoin_nearest needs and knn_join must turn back into degrees."""
    import geopandas

    table = _table(n, seed)
    points = geopandas.points_from_xy(table.pop("lon"), table.pop("lat"), crs=4326)
    return geopandas.GeoDataFrame(table, geometry=points).to_crs(LAMBERT_93)


def _shapes(kind: str, n: int, seed: int) -> Any:
    """Points, winding roads of 12 vertices, or ponds of 16, some hundreds of metres long."""
    import shapely

    table, rng = _projected(n, seed), np.random.default_rng(seed)
    start = table.get_coordinates().to_numpy()[:, None]
    if kind == "lines":
        steps = rng.normal(0, 30, (n, 12, 2)) + rng.normal(0, 40, (n, 1, 2))
        return table.set_geometry(shapely.linestrings(start + steps.cumsum(axis=1)), crs=table.crs)
    if kind == "polygons":
        angle = np.linspace(0, 2 * np.pi, 16, endpoint=False)
        radius = rng.uniform(0.6, 1, (n, 16, 1)) * rng.uniform(20, 200, (n, 1, 1))
        outline = radius * np.column_stack([np.cos(angle), np.sin(angle)])
        return table.set_geometry(shapely.polygons(start + outline), crs=table.crs)
    return table


def _knn_join(left: Callable[[], Any], right: Callable[[], Any]) -> Job:
    return partial(gk.knn_join, left(), right(), k=1)


def _sjoin_nearest(make_left: Callable[[], Any], make_right: Callable[[], Any]) -> Job:
    left, right = make_left(), make_right()
    # A copy, since a frame keeps its spatial index from one run to the next.
    return lambda: left.sjoin_nearest(right.copy(), distance_col="distance_m")


def _files(bench: Bench, n_left: int, n_right: int) -> list[Path]:
    def write(n: int, seed: int, path: Path) -> None:
        _table(n, seed).to_csv(path, index=False)

    sides = (n_left, 1), (n_right, 2)
    return [bench.file(f"near_{n}_{seed}.csv", partial(write, n, seed)) for n, seed in sides]


def _near_command(bench: Bench, n_left: int, n_right: int) -> list[object]:
    files = _files(bench, n_left, n_right)
    return [*GEOKNN, "near", *files, "-k", 1, "-o", bench.scratch / "near.csv"]


def _sjoin_command(bench: Bench, n_left: int, n_right: int) -> list[object]:
    files = _files(bench, n_left, n_right)
    return [sys.executable, "-c", _SJOIN_SCRIPT, *files, bench.scratch / "sjoin.csv"]
