"""The first command after installing, which compiles, beside a later run of the same."""

import subprocess
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from benchmarks.harness import GEOKNN, ROOT, Bench, Case

# Runs the command line with an empty cache of compiled code, in the folder that comes first.
_UNCOMPILED = (
    "import os, sys, tempfile;"
    "os.environ['NUMBA_CACHE_DIR'] = tempfile.mkdtemp(dir=sys.argv.pop(1));" + GEOKNN[-1]
)


def cases(bench: Bench) -> Iterator[Case]:
    data, out = ROOT / "data", ["-o", bench.scratch / "first-run.csv"]
    tracts = data / "boston_tracts.geojson"
    sales = ["--sales", data / "king_county_sales.csv", "--price", "price", "--date", "date"]
    figure = ["--value", "home_value", "--population", "population", "--at", tracts]
    for words in (
        ["value", data / "king_county_homes.csv", *sales, *out],
        ["smooth", tracts, *figure, *out],
    ):
        yield Case(
            f"The first `geoknn {words[0]}` after installing",
            partial(_first, bench, words),
            {"a later run": partial(_later, words)},
            target=1 / 2.5,
        )


def _first(bench: Bench, words: Sequence[Any]) -> list[object]:
    return [sys.executable, "-c", _UNCOMPILED, bench.scratch, *words]


def _later(words: Sequence[Any]) -> list[object]:
    subprocess.run([*GEOKNN, *words], check=True)
    return [*GEOKNN, *words]
