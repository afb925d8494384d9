"""Answering a file of any length a chunk at a time: read, geocode, compute, write."""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from geoknn import progress
from geoknn.addresses import address_columns
from geoknn.cli import console
from geoknn.cli.options import Geocoding
from geoknn.cli.tables import Chunks, Inputs
from geoknn.columns.names import match_column
from geoknn.errors import InputError, LocationError, listed
from geoknn.files.table import Table
from geoknn.files.writing import chunk_writer
from geoknn.locations import coordinate_columns, has_geometry, locate
from geoknn.partitions import Call, Cluster
from geoknn.refusals import OK

Annotate = Callable[[pd.DataFrame], pd.DataFrame]


class Geocoder:
    """`--addresses`: gives coordinates to the rows that have only an address."""

    def __init__(self, geocoding: Geocoding, inputs: Inputs) -> None:
        self._columns = geocoding.address_column
        self._book = None
        if geocoding.addresses is not None:
            from geoknn.cli.geocode import read_book

            self._book = read_book(geocoding.addresses, inputs, geocoding.book_column)
        elif geocoding.address_column or geocoding.book_column:
            raise InputError("Address columns are named, but no book. Add --addresses BOOK.")

    def locate(self, table: Table, *, strict: bool = True) -> tuple[Table, Annotate]:
        """The table with its locations, and a function that adds the matches to its results."""
        names = [name.rpartition("=")[2] for name in self._columns]
        is_named = any(match_column(table.frame.columns, name) is not None for name in names)
        is_recognised = bool(address_columns(table.frame))
        if self._book is None or (_has_location(table) and not (is_named or is_recognised)):
            return table, lambda results: results
        columns = self._columns if is_named or not is_recognised else None
        found = self._book.locate(table.frame, columns=columns, table=table.name, strict=strict)
        return replace(table, frame=found.frame), found.annotate

    def check(self, table: Table) -> None:
        """Refuse now, before long work, a table whose rows will have no location."""
        if _has_location(table):
            locate(table.frame, table=table.name)
        elif self._book is None and (columns := address_columns(table.frame)):
            raise LocationError(
                f"{table.name} has addresses ({listed(columns)}) but no coordinates that geoknn "
                "knows. Look the addresses up in an address file with --addresses BOOK, or name "
                "the coordinates with --lat COL --lon COL or --x COL --y COL --crs EPSG:CODE."
            )
        else:
            no_rows, _ = self.locate(table.take(np.arange(0)))
            locate(no_rows.frame, table=table.name)


def _has_location(table: Table) -> bool:
    return has_geometry(table.frame) or coordinate_columns(table.frame) is not None


@dataclass
class Tally:
    """How many rows have each status, with the first reason given for each."""

    counts: Counter[str] = field(default_factory=Counter)
    reasons: dict[str, str] = field(default_factory=dict)

    def add(self, results: pd.DataFrame) -> None:
        counts = results["status"].value_counts()
        self.counts.update({str(status): number for status, number in counts.items()})
        if "reason" in results:
            firsts = results.loc[results["status"] != OK].drop_duplicates("status")
            self.reasons = dict(zip(firsts["status"], firsts["reason"], strict=True)) | self.reasons

    def say(self, verb: str, noun: str, plural: str | None = None) -> None:
        """Show 'Valued 1,990 of 2,000 homes.' and a line for each other status."""
        everything = console.counted(self.counts.total(), noun, plural)
        console.say(f"{verb} {self.counts[OK]:,} of {everything}.")
        self.say_refusals()

    def say_refusals(self) -> None:
        for status, number in self.counts.most_common():
            if status != OK and number:
                reason = self.reasons.get(status)
                lead = ":" if number == 1 else ", such as:"
                console.say(f"  {number:,} {status}" + (f"{lead} {reason}" if reason else ""))


def stream(
    chunks: Chunks,
    call: Call,
    output: Path | None,
    *,
    label: str,
    geocoder: Geocoder,
    cluster: Cluster | None = None,
    prepare: Callable[[Table], pd.DataFrame] = lambda table: table.frame,
    watchers: Sequence[Callable[..., None]] = (),
) -> Tally:
    """Write every row of `chunks` to `output`, followed by what `call` answers for it.

    `call` takes the frame that `prepare` makes of a chunk, and gives a frame with a `status` for
    each row, or a tuple that starts with one. Each watcher is then called with the chunk's
    table, that frame, the results and the rest of the tuple.
    """
    waiting: deque[tuple[Table, pd.DataFrame, Annotate]] = deque()

    def frames() -> Iterator[pd.DataFrame]:
        for position, chunk in enumerate(chunks):
            table, annotate = geocoder.locate(chunk, strict=position == 0)
            waiting.append((table, frame := prepare(table), annotate))
            yield frame

    chunks.check_output(output)
    tally = Tally()
    with ExitStack() as stack:
        append = stack.enter_context(chunk_writer(output)) if output else None
        advance = stack.enter_context(progress.task(label, chunks.n_rows))
        for answer in call.on_batch(frames(), cluster):
            table, frame, annotate = waiting.popleft()
            results, *rest = answer if isinstance(answer, tuple) else (answer,)
            results = annotate(results)
            tally.add(results)
            if append:
                append(table.with_results(results))
            for watch in watchers:
                watch(table, frame, results, *rest)
            advance(len(results))
    return tally
