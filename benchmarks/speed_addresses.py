"""AddressBook and `geoknn geocode`, against the time that pandas takes only to read the book."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import geoknn as gk
from benchmarks.harness import GEOKNN, Bench, Case

SLIP_SHARE = 0.15


def cases(bench: Bench) -> Iterator[Case]:
    large = bench.size(1_000_000), bench.size(100_000)
    for layout in LAYOUTS:
        files = partial(_files, bench, *large, layout)
        yield Case(
            f"Read, index and match 100k addresses, {layout} book of 1M",
            partial(_match, files),
            {"pandas.read_csv": partial(_read, files)},
        )
    for name, sizes in (("100k addresses, BAN book of 1M", large), ("100 in 10k", (10_000, 100))):
        files = partial(_files, bench, *sizes, "BAN")
        yield Case(
            f"`geoknn geocode`, {name}",
            partial(_command, files, bench.scratch / "geocoded.csv"),
            {"pandas script": partial(_read_command, files)},
        )


def _files(bench: Bench, n_book: int, n_typed: int, layout: str) -> tuple[Path, Path]:
    """The book and the typed addresses."""
    from benchmarks.typed_addresses import made_up_book, retyped

    def write(path: Path) -> None:
        language, arrange = LAYOUTS[layout]
        book = made_up_book(n_book, language, seed=1)
        houses = book.sample(n_typed, random_state=2)
        typed = houses.assign(address=retyped(houses, language, 2, slip_share=SLIP_SHARE))
        typed[["ID", "address"]].to_csv(path.with_suffix(".typed.csv"), index=False)
        arrange(book).to_csv(path, index=False)

    path = bench.file(f"book_{n_book}_{layout}.csv", write)
    return path, path.with_suffix(".typed.csv")


def _as_ban(book: Any) -> Any:
    """The 23 columns of the Base Adresse Nationale, as full as they are in its files."""
    identifier = book["POSTCODE"] + "_" + book["ID"].map("{:010d}".format)
    filled = {
        "id": identifier,
        "numero": book["NUMBER"],
        "nom_voie": book["STREET"],
        "code_postal": book["POSTCODE"],
        "code_insee": book["POSTCODE"],
        "nom_commune": book["CITY"],
        "x": (book["LON"] * 73_000 + 480_000).round(2),
        "y": (book["LAT"] * 111_000 + 1_440_000).round(2),
        "lon": book["LON"].round(6),
        "lat": book["LAT"].round(6),
        "type_position": "parcelle",
        "libelle_acheminement": book["CITY"].str.upper(),
        "nom_afnor": book["STREET"].str.upper(),
        "source_position": "commune",
        "source_nom_voie": "commune",
        "certification_commune": 1,
    }
    blank = "id_fantoir rep code_insee_ancienne_commune nom_ancienne_commune alias nom_ld"
    return book[[]].assign(**filled, **dict.fromkeys([*blank.split(), "cad_parcelles"], ""))


def _as_open_addresses(book: Any) -> Any:
    hashes = book["ID"].map(lambda n: f"{n * 0x9E3779B97F4A7C15 % 2**64:016x}")
    return book.assign(DISTRICT="", HASH=hashes)


def _as_one_column(book: Any) -> Any:
    line = book["NUMBER"].astype(str) + " " + book["STREET"] + ", " + book["CITY"]
    return book[["ID", "LAT", "LON"]].assign(address=line + ", OR " + book["POSTCODE"])


LAYOUTS = {
    "BAN": ("fr", _as_ban),
    "OpenAddresses": ("en", _as_open_addresses),
    "one-column": ("en", _as_one_column),
}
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
