"""A command's files: loading its inputs, and writing all of its outputs or none."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from geoknn.cli import console
from geoknn.cli.options import Reading
from geoknn.errors import InputError, listed
from geoknn.files.atomic import Output, check_outputs, together
from geoknn.files.formats import PIPE, is_stream
from geoknn.files.reading import CHUNK_ROWS, read_chunks, read_table
from geoknn.files.sheets import check_fits
from geoknn.files.table import Table

STDOUT = Path(PIPE)


class Inputs:
    """Reads each file of a command with the same options, and shows the reader's warnings."""

    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self._options = reading.read_options()
        self._warned: set[str] = set()
        self._names: list[str] = []
        self._is_location_used = False

    def table(self, source: Path | Sequence[Path], *, dates: Iterable[str] = ()) -> Table:
        """One file whole, or several stacked. `dates` are columns to read as dates."""
        paths = source if isinstance(source, Path) else list(source)
        return self.noted(read_table(paths, self._options, dates=tuple(dates)))

    @contextmanager
    def chunks(
        self, source: Path, *, dates: Iterable[str] = (), rows: int = CHUNK_ROWS
    ) -> Iterator["Chunks"]:
        """One file, `rows` rows at a time."""
        with read_chunks(source, self._options, dates=tuple(dates), rows=rows) as reader:
            yield Chunks(reader, self)

    def noted(self, table: Table) -> Table:
        """`table`, once any new warnings about it are shown."""
        for warning in table.warnings:
            if warning not in self._warned:
                self._warned.add(warning)
                console.warn(warning)
        if table.name not in self._names:
            self._names.append(table.name)
        self._is_location_used |= table.located_by_options
        return table

    def check_location_options(self) -> None:
        """Refuse --lat/--lon or --x/--y if no file has those columns. Call it after reading."""
        reading = self.reading
        named = [name for name in (reading.lat, reading.lon, reading.x, reading.y) if name]
        if named and not self._is_location_used:
            raise InputError(
                f"No file has the location columns {listed(named)}: looked in "
                f"{listed(self._names)}. 'geoknn inspect FILE' lists a file's columns."
            )


class Chunks:
    """A file's rows as a series of tables, to go through once. `first` can be seen beforehand."""

    def __init__(self, reader: Any, inputs: Inputs) -> None:
        self.n_rows: int = reader.n_rows
        self._rest = map(inputs.noted, reader)
        self.first = next(self._rest)

    def __iter__(self) -> Iterator[Table]:
        yield self.first
        yield from self._rest

    def check_output(self, path: Path | None) -> None:
        """Refuse now a workbook that could not hold these rows."""
        if path and path.suffix.lower() == ".xlsx":
            check_fits(self.n_rows, self.first.original.shape[1])


@contextmanager
def naming(file: str) -> Iterator[None]:
    """Put the file's name before the errors about its data that do not give it."""
    try:
        yield
    except InputError as error:
        if file in str(error):
            raise
        raise type(error)(f"{file}: {error}") from error


@contextmanager
def writing(outputs: Sequence[Output], inputs: Sequence[Path | None]) -> Iterator[None]:
    """Check the output paths now, and let all that the block writes appear at its end, or nothing.

    An output is the path of a table, or a path and its allowed suffixes. None is skipped.
    """
    if inputs.count(STDOUT) > 1:
        raise InputError("Only one input can come from the pipe '-'. Give the others as files.")
    check_outputs(outputs, inputs)
    with together():
        yield
    paths = [output[0] if isinstance(output, tuple) else output for output in outputs]
    if files := [os.fspath(path) for path in paths if path is not None and not is_stream(path)]:
        console.say(f"Wrote {', '.join(files)}.")
