"""The one place where threads start."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from geoknn import progress

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count(n_jobs: int | None) -> int:
    """Threads for `n_jobs`: None or -1 is every core, -2 all but one."""
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    return max(1, (os.cpu_count() or 1) + 1 + (n_jobs or -1))


def map_threads(
    work: Callable[[Item], Result],
    items: Iterable[Item],
    *,
    n_jobs: int | None = None,
    label: str | None = None,
) -> list[Result]:
    """`work` on each item, in order. With a `label`, progress is reported."""
    todo = list(items)
    threads = min(thread_count(n_jobs), len(todo))
    results = []
    task = progress.task(label, len(todo)) if label else progress.silent("", None)
    with task as advance, ThreadPoolExecutor(max(threads, 1)) as pool:
        for result in pool.map(work, todo) if threads > 1 else map(work, todo):
            results.append(result)
            advance(1)
    return results


def map_slices(
    work: Callable[[slice], Result],
    n_rows: int,
    *,
    size: int,
    n_jobs: int | None = None,
    label: str | None = None,
) -> list[Result]:
    """`work` on each run of `size` rows. The runs do not depend on the number of threads."""
    runs = [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]
    return map_threads(work, runs, n_jobs=n_jobs, label=label)
