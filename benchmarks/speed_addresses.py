"""AddressBook and `geoknn geocode`, against the time that pandas takes only to read the book."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import geoknn as gk
from benchmarks.harness import GEOKNN, Bench, Case

SLIP_SHARE = 0.15
AT_MOST_TEN_TIMES = 0.1


def cases(bench: Bench) -> Iterator[Case]:
    large = bench.size(1_000_000), bench.size(100_000)
    for name, language, is_one_column in (
        ("French book of 1M", "fr", False),
        ("American book of 1M", "en", False),
        ("book of 1M whole addresses", "en", True),
    ):
        files = partial(_files, bench, *large, language, is_one_column)
        yield Case(
            f"Read, index and match 100k addresses, {name}",
            partial(_match, files),
            {"pandas.read_csv": partial(_read, files)},
            target=AT_MOST_TEN_TIMES,
        )
    for name, sizes in (("100k addresses, book of 1M", large), ("100 in 10k", (10_000, 100))):
        files = partial(_files, bench, *sizes, "fr", False)
        yield Case(
            f"`geoknn geocode`, {name}",
            partial(_command, files, bench.scratch / "geocoded.csv"),
            {"pandas script": partial(_read_command, files)},
            target=AT_MOST_TEN_TIMES,
        )


def _files(
    bench: Bench, n_book: int, n_typed: int, language: str, is_one_column: bool
) -> tuple[Path, Path]:
    """The book and the typed addresses."""
    from benchmarks.typed_addresses import made_up_book, retyped

    def write(path: Path) -> None:
        book = made_up_book(n_book, language, seed=1)
        houses = book.sample(n_typed, random_state=2)
        typed = houses.assign(address=retyped(houses, language, 2, slip_share=SLIP_SHARE))
        typed[["ID", "address"]].to_csv(path.with_suffix(".typed.csv"), index=False)
        if is_one_column:
            line = book["NUMBER"].astype(str) + " " + book["STREET"] + ", " + book["CITY"]
            line += ", " + book["REGION"] + " " + book["POSTCODE"]
            book = book[["ID", "LAT", "LON"]].assign(address=line)
        book.to_csv(path, index=False)

    path = bench.file(f"book_{n_book}_{language}_{is_one_column}.csv", write)
    return path, path.with_suffix(".typed.csv")


Files = Callable[[], tuple[Path, Path]]


def _match(files: Files) -> Callable[[], object]:
    book, typed = files()
    return lambda: gk.AddressBook(gk.read(book)).match(gk.read(typed))


def _read(files: Files) -> Callable[[], object]:
    import pandas as pd

    return partial(pd.read_csv, files()[0])


def _command(files: Files, output: Path) -> list[object]:
    book, typed = files()
    return [*GEOKNN, "geocode", typed, "--addresses", book, "-o", output]


def _read_command(files: Files) -> list[object]:
    return [sys.executable, "-c", "import sys, pandas; pandas.read_csv(sys.argv[1])", files()[0]]
