"""Answering an input of any length a chunk at a time: read, geocode, compute, write."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import pandas as pd

from geoknn import progress
from geoknn.files.formats import AnyPath
from geoknn.files.table import Table
from geoknn.files.writing import chunk_writer
from geoknn.jobs.geocoding import Annotate, Geocoder
from geoknn.jobs.job import Chunks, naming
from geoknn.jobs.tally import Tally
from geoknn.partitions import Call, Cluster


class Answer(NamedTuple):
    """A chunk, the frame that the model saw, a row of results for each row, and any detail."""

    table: Table
    frame: pd.DataFrame
    results: pd.DataFrame
    detail: Any = None


@dataclass(frozen=True)
class Steps:
    """What is done to each chunk. It may be sent to workers, so it holds no open file.

    `call` takes the frame that `prepare` makes of a located chunk. It gives a frame with a
    `status` for each row, or that and a detail such as the comparables. `finish` gives the
    results as they are written.
    """

    label: str
    geocoder: Geocoder
    prepare: Callable[[Table], pd.DataFrame]
    call: Call
    finish: Callable[[Answer], pd.DataFrame] = lambda answer: answer.results


def stream(
    chunks: Chunks,
    steps: Steps,
    output: AnyPath | None,
    *,
    cluster: Cluster | None = None,
    details: Mapping[AnyPath, Callable[[Answer], pd.DataFrame]] | None = None,
    watchers: Sequence[Callable[[Answer], None]] = (),
) -> tuple[pd.DataFrame | None, Tally]:
    """Write every row with its results to `output` or, without one, return them as a frame.

    `details` are further tables to write, each with the function that gives a chunk's rows of it.
    """
    waiting: deque[tuple[Table, Table, pd.DataFrame, Annotate]] = deque()

    def frames() -> Iterator[pd.DataFrame]:
        for position, chunk in enumerate(chunks):
            table, annotate = steps.geocoder.locate(chunk, strict=position == 0)
            waiting.append((chunk, table, frame := steps.prepare(table), annotate))
            yield frame

    tally, kept = Tally(), []
    with ExitStack() as stack:
        append = stack.enter_context(chunk_writer(output)) if output else None
        others = [(stack.enter_context(chunk_writer(p)), f) for p, f in (details or {}).items()]
        total = None if chunks.is_filtered else chunks.n_rows
        advance = stack.enter_context(progress.task(steps.label, total))
        stack.enter_context(naming(chunks.first.name))
        for found in steps.call.on_batch(frames(), cluster):
            chunk, table, frame, annotate = waiting.popleft()
            results, *detail = found if isinstance(found, tuple) else (found,)
            answer = Answer(table, frame, annotate(results), *detail)
            tally.add(answer.results)
            if append:
                append(table.with_results(steps.finish(answer)))
            else:
                kept.append(beside(chunk, steps.finish(answer)))
            for append_other, rows_of in others:
                append_other(rows_of(answer))
            for watch in watchers:
                watch(answer)
            advance(len(results))
    return pd.concat(kept) if kept else None, tally


def beside(table: Table, results: pd.DataFrame) -> pd.DataFrame:
    """The table as `geoknn.read` gives it, followed by `results`."""
    return replace(table, original=table.frame, typed=table.frame).with_results(results).typed
