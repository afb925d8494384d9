"""The command's own CPU time on a cluster, as the input grows tenfold.

Run it as `python -m benchmarks.cluster [ROWS]`. A scheduler and two workers run on this machine's
loopback address. With a folder as the output, the time should stay nearly flat.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import GEOKNN
from benchmarks.synthetic import sales

PART_ROWS = 25_000


def main(n_rows: int) -> None:
    from distributed import LocalCluster

    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with tempfile.TemporaryDirectory() as scratch, LocalCluster(n_workers=2, **local) as cluster:
        folder = Path(scratch)
        sales(5_000, seed=1).to_parquet(folder / "sales.parquet")
        _run(folder, "fit", "sales.parquet", "--price", "price", "--date", "date", "-o", "m.geoknn")
        print("| Homes | Output | The command's CPU time | Wall time |\n|---|---|---|---|")
        for n_homes in (n_rows, 10 * n_rows):
            (homes := folder / f"homes-{n_homes}").mkdir()
            for part in range(-(-n_homes // PART_ROWS)):
                rows = sales(PART_ROWS, seed=2 + part).drop(columns=["price", "date"])
                rows.to_parquet(homes / f"{part}.parquet")
            command = ["value", homes.name, "--model", "m.geoknn"]
            for kind, output in (("a folder", "values"), ("one file", "values.parquet")):
                options = ["-o", output, "--scheduler", cluster.scheduler_address]
                cpu_s, wall_s = _run(folder, *command, *options)
                print(f"| {n_homes:,} | {kind} | {cpu_s:.2f} s | {wall_s:.1f} s |", flush=True)


def _run(folder: Path, *arguments: str) -> tuple[float, float]:
    before, start = os.times(), time.perf_counter()
    subprocess.run([*GEOKNN, *arguments, "--quiet"], cwd=folder, check=True)
    after = os.times()
    return sum(after[2:4]) - sum(before[2:4]), time.perf_counter() - start


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200_000)
