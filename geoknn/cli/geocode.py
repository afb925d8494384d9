"""`geoknn geocode`: coordinates for typed addresses, from a file of addresses."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from geoknn import progress
from geoknn.cli import console
from geoknn.cli.options import OUTPUTS, Columns, Geocoding, MainOutput, Reading, Running
from geoknn.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from geoknn.addresses import AddressBook
    from geoknn.cli.tables import Inputs
    from geoknn.files.table import Table


def geocode(
    file: Path,
    /,
    *,
    output: MainOutput = None,
    keep: Annotated[Columns, Parameter(group=OUTPUTS, show_default=False)] = (),
    geocoding: Geocoding = Geocoding(),
    reading: Reading = Reading(),
    running: Running = Running(),  # noqa: ARG001
) -> None:
    """Find the coordinates of typed addresses in an address file, offline.

    Parameters
    ----------
    file
        A table with a column of addresses, or with columns of numbers, streets, postcodes and
        towns.
    output
        Where to write every row with its location, or with a reason and candidates. By default,
        CSV on standard output.
    keep
        Columns of the book to copy to each matched row, such as its id.
    """
    from geoknn.cli.streaming import Tally
    from geoknn.cli.tables import STDOUT, Inputs, writing
    from geoknn.files.writing import chunk_writer

    if geocoding.addresses is None:
        raise InputError("Give the file to look the addresses up in, with --addresses BOOK.")
    output = output or STDOUT
    inputs, tally = Inputs(reading), Tally()
    with writing([output], [file, geocoding.addresses]):
        with inputs.chunks(file) as chunks, chunk_writer(output) as append:
            chunks.check_output(output)
            source = _read(geocoding.addresses, inputs, geocoding.book_column, keep)
            inputs.check_location_options()
            kept = source.original[[source.column(name) for name in keep]]
            book = _book(source, geocoding.book_column)
            with progress.task("Geocoding", chunks.n_rows) as advance:
                for table in chunks:
                    found = book.match(
                        table.frame, columns=geocoding.address_column, table=table.name
                    )
                    tally.add(found)
                    located = replace(table, frame=found[["lat", "lon"]])
                    append(located.with_results(_with_kept(found, kept)))
                    advance(len(found))
        tally.say("Matched", "address", "addresses")


def read_book(path: Path, inputs: "Inputs", columns: Sequence[str] = ()) -> "AddressBook":
    """The book that `--addresses` names, with the address `columns` of `--book-column`."""
    return _book(_read(path, inputs, columns), columns)


def _read(
    path: Path, inputs: "Inputs", columns: Sequence[str], keep: Sequence[str] = ()
) -> "Table":
    """Only the columns of a book that are used, where their names show which those are."""
    import pandas as pd

    from geoknn.addresses import address_columns
    from geoknn.columns.names import match_column
    from geoknn.files.reading import read_table
    from geoknn.locations import coordinate_columns

    def used(names: list[str]) -> list[str]:
        header = pd.DataFrame(columns=names)
        parts, kept = address_columns(header), [match_column(names, name) for name in keep]
        if columns or not parts or None in kept or not coordinate_columns(header):
            return names
        return [name for name in names if name in parts or name in kept]

    return inputs.noted(read_table(path, inputs.reading.read_options(), keep=used))


def _book(table: "Table", columns: Sequence[str]) -> "AddressBook":
    from geoknn.addresses import AddressBook

    book = AddressBook(table.frame, columns=columns, table=table.name)
    text = f"Read {console.counted(len(book), 'address', 'addresses')} from {table.name}"
    if unusable := len(table.frame) - len(book):
        text += f", leaving out {unusable:,} with no number, street or location"
    console.say(f"{text}.")
    return book


def _with_kept(found: "pd.DataFrame", kept: "pd.DataFrame") -> "pd.DataFrame":
    """The matches, with the book's `kept` columns in place of its row numbers."""
    rows = found["book_row"].fillna(-1).to_numpy(dtype=int)
    copied = kept.convert_dtypes().reindex(rows).set_axis(found.index)
    return found.drop(columns="book_row").join(copied.add_prefix("book_"))
