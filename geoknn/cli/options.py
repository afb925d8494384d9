"""The groups of options that several commands share. This module imports nothing heavy."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Group, Parameter, Token, validators

from geoknn.cli.flags import keyword_of
from geoknn.errors import InputError
from geoknn.files.formats import PIPE
from geoknn.files.options import ReadOptions

STDOUT = Path(PIPE)

OUTPUTS = Group("Outputs", sort_key=1)
SALES = Group("Sales", sort_key=2)
ROLES = Group("The sales' columns, where a guess is wrong", sort_key=2.3)
MARKET = Group("The market after the last sale", sort_key=2.6)
COMPARABLES = Group("Limits on comparables", sort_key=3)
ADDRESSES = Group("Typed addresses", sort_key=4)
MAPS = Group("Maps and reports", sort_key=5)
LOCATION = Group("Location, in each file that has these columns", sort_key=6)
READING = Group("Reading files, where their contents leave a doubt", sort_key=7)
RUNNING = Group("Running", sort_key=8)


def keywords(*groups: Any) -> dict[str, Any]:
    """The options that were given in these groups, under the names that jobs have for them."""
    given: dict[str, Any] = {}
    for group in groups:
        own = {f.name: getattr(group, f.name) for f in fields(group)}
        own = {f.name: own[f.name] for f in fields(group) if own[f.name] != f.default}
        own = _valuer_keywords(own) if isinstance(group, SalesOptions) else own
        given |= {keyword_of(name): option for name, option in own.items()}
    return given


def _valuer_keywords(given: dict[str, Any]) -> dict[str, Any]:
    """The sales' flags that are not written as `Valuer` takes them."""
    if [word.casefold() for word in given.get("features", ())] == ["none"]:
        given["features"] = []
    if "ordinal" in given:
        orders = [text.partition("=") for text in given["ordinal"]]
        if unordered := [name for name, _, levels in orders if "," not in levels]:
            raise InputError(
                f"--ordinal takes a column with its levels from low to high, such as "
                f"'{unordered[0]}=poor,fair,good'."
            )
        given["ordinal"] = {name: [*map(str.strip, text.split(","))] for name, _, text in orders}
    rising, falling = given.pop("rises_with", ()), given.pop("falls_with", ())
    if both := set(rising) & set(falling):
        raise InputError(f"'{min(both)}' is in both --rises-with and --falls-with. Choose one.")
    if rising or falling:
        given["monotonic"] = dict.fromkeys(rising, 1) | dict.fromkeys(falling, -1)
    if given.pop("no_trend", False):
        if "trend" in given:
            raise InputError("Give either --trend or --no-trend.")
        given["trend"] = False
    return given


def _share(_type: type, tokens: Sequence[Token]) -> float:
    text = tokens[0].value.strip()
    try:
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise ValueError("Give a number such as 0.04, or 4%.") from None


def _trend(_type: type, tokens: Sequence[Token]) -> float | str:
    words: dict[str, Any] = {
        "auto": "auto",
        **dict.fromkeys(("flat", "none", "off", "false"), False),
    }
    word = tokens[0].value.casefold()
    if word not in words and not -1 < _share(_type, tokens) < 1:
        raise ValueError("Give a yearly rate such as 0.04, or 4%.")
    return words[word] if word in words else _share(_type, tokens)


def _metres(_type: type, tokens: Sequence[Token]) -> float:
    found = re.fullmatch(r"(\d+\.?\d*|\.\d+)(e\d+)? ?(m|km)?", tokens[0].value.strip().lower())
    if found is None:
        raise ValueError("Give a distance of 0 or more in metres, such as 500, 500m or 1.5km.")
    return float(found[1] + (found[2] or "")) * (1000 if found[3] == "km" else 1)


def _a_share(_type: type, share: float | None) -> None:
    if share is not None and not 0 < share < 1:
        raise ValueError("Give a share between 0 and 1, such as 0.8 for 80%.")


Column = Annotated[str | None, Parameter(metavar="COL")]
Columns = Annotated[tuple[str, ...], Parameter(metavar="COL...", consume_multiple=1)]
Roles = Annotated[Columns, Parameter(group=ROLES, show_default=False)]
Flag = Annotated[bool, Parameter(show_default=False)]
Positive = Annotated[float | None, Parameter(validator=validators.Number(gt=0))]
Level = Annotated[float, Parameter(metavar="SHARE", validator=_a_share)]
Metres = Annotated[float | None, Parameter(metavar="METRES", converter=_metres)]
PositiveMetres = Annotated[Metres, Parameter(validator=validators.Number(gt=0))]
OutputFile = Annotated[Path | None, Parameter(metavar="OUT", group=OUTPUTS)]
MainOutput = Annotated[OutputFile, Parameter(alias="-o")]
Where = Annotated[
    tuple[str, ...],
    Parameter(
        metavar="COL=VALUE",
        show_default=False,
        help="Use only these rows; also != < <= > >=. Repeat it for more conditions; "
        "several COL=VALUE on one column accept any of the values.",
    ),
]
Missing = Annotated[
    tuple[str, ...],
    Parameter(
        metavar="[COL=]CODE...",
        consume_multiple=1,
        show_default=False,
        help="Cells that mean 'unknown', such as -1, or yr_built=0 for one column.",
    ),
]
Scheduler = Annotated[
    str | None,
    Parameter(
        metavar="ADDRESS",
        group=RUNNING,
        help="Compute on the workers of this Dask scheduler, such as tcp://HOST:8786.",
    ),
]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Reading:
    lat: Annotated[Column, Parameter(group=LOCATION)] = None
    "Column of latitudes, in degrees."
    lon: Annotated[Column, Parameter(group=LOCATION)] = None
    "Column of longitudes, in degrees."
    x: Annotated[Column, Parameter(name="--x", group=LOCATION)] = None
    "Column of eastings, in the units of --crs."
    y: Annotated[Column, Parameter(name="--y", group=LOCATION)] = None
    "Column of northings, in the units of --crs."
    crs: Annotated[str | None, Parameter(metavar="CODE", group=LOCATION)] = None
    "CRS of --x and --y, or of a geometry that has none, such as EPSG:2154."
    encoding: Annotated[str | None, Parameter(metavar="NAME", group=READING)] = None
    "Text encoding, such as utf-8, cp1252 or gb18030."
    separator: Annotated[str | None, Parameter(metavar="CHAR", group=READING)] = None
    "What parts the cells of a text file: one character, or 'tab'."
    decimal: Annotated[str | None, Parameter(metavar="MARK", group=READING)] = None
    "The decimal mark: 'point' or 'comma'."
    date_format: Annotated[str | None, Parameter(metavar="FORMAT", group=READING)] = None
    "How dates are written, such as %d/%m/%Y."
    header: Annotated[int | None, Parameter(metavar="LINE", group=READING)] = None
    "Line number of the header, or 0 if there is none."
    layer: Annotated[str | None, Parameter(metavar="NAME", group=READING)] = None
    "Layer of a GIS file, or sheet of a workbook."

    def read_options(self) -> ReadOptions:
        return ReadOptions(**keywords(self))


@Parameter(name="*", group=SALES)
@dataclass(frozen=True, kw_only=True)
class SalesOptions:
    price: Column = None
    "Column of prices."
    date: Column = None
    "Column of sale dates. With it, prices are adjusted for the market's trend."
    features: Annotated[Columns, Parameter(metavar="COL[=HOMES_COL]...", show_default=False)] = ()
    "Attributes to compare homes by, or 'none' for location alone. By default, all useful ones."
    id: Annotated[Column, Parameter(metavar="COL[=HOMES_COL]")] = None
    "Column that identifies a property. It tells which sales are a home's own."
    as_of: Annotated[str | None, Parameter(metavar="DATE")] = None
    "Value at this date, such as 2024-06-30, and learn from no later sale."
    where: Where = ()
    ignore: Roles = ()
    "Columns that are to be no attributes."
    categorical: Roles = ()
    "Columns whose numbers are labels, such as a code for the type of building."
    ordinal: Annotated[Roles, Parameter(metavar="COL=LOW,...,HIGH...")] = ()
    "Columns of grades, each with its levels in order, such as condition=poor,fair,good."
    deed: Annotated[Column, Parameter(group=ROLES)] = None
    "Column that sales under one deed share."
    address: Roles = ()
    "Columns of the property's own address, in reading order."
    missing: Annotated[Missing, Parameter(group=ROLES)] = ()
    rises_with: Roles = ()
    "Attributes of which more is never worth less."
    falls_with: Roles = ()
    "Attributes of which more is never worth more."
    trend: Annotated[
        str | None,
        Parameter(metavar="RATE", group=MARKET, converter=_trend, allow_leading_hyphen=True),
    ] = None
    "Yearly change in prices, such as 0.04 or 4%; 'flat'; or 'auto', the default, to learn it."
    no_trend: Annotated[Flag, Parameter(group=MARKET)] = False
    "The same as --trend flat."
    market_index: Annotated[Path | None, Parameter(metavar="FILE", group=MARKET)] = None
    "A table of dates and index numbers, in place of the index that is learned."
    max_comparables: Annotated[
        int | None, Parameter(metavar="N", group=COMPARABLES, validator=validators.Number(gte=1))
    ] = None
    "Make each value from at most this many comparables, such as 6."
    max_adjustment: Annotated[
        Positive, Parameter(metavar="SHARE", group=COMPARABLES, converter=_share)
    ] = None
    "Use no comparable whose attributes need a larger net adjustment, such as 0.25 or 25%."
    max_distance: Annotated[PositiveMetres, Parameter(group=COMPARABLES)] = None
    "Use no comparable further away than this."
    max_age: Annotated[Positive, Parameter(metavar="DAYS", group=COMPARABLES)] = None
    "Use no comparable sold longer than this before the valuation date."
    same: Annotated[Columns, Parameter(group=COMPARABLES, show_default=False)] = ()
    "Use only comparables that equal the home in these columns, such as its type."
    own_sales: Annotated[Flag, Parameter(group=COMPARABLES)] = False
    "Use a home's own earlier sales as evidence."


@Parameter(name="*", group=ADDRESSES)
@dataclass(frozen=True, kw_only=True)
class Geocoding:
    addresses: Annotated[Path | None, Parameter(metavar="BOOK")] = None
    "A file of addresses with coordinates, in which rows that have only an address are looked up."
    address_column: Annotated[Columns, Parameter(show_default=False)] = ()
    "The columns that hold the typed address, in reading order, if their names do not say so."
    book_column: Annotated[Columns, Parameter(show_default=False)] = ()
    "The same for the book. Either may also be given as PART=COL, such as number=NO street=WAY."


def _not_zero(_type: type, jobs: int | None) -> None:
    if jobs == 0:
        raise ValueError("Give 1 or more, or -2 for all cores but one.")


@Parameter(name="*", group=RUNNING)
@dataclass(frozen=True, kw_only=True)
class Running:
    jobs: Annotated[int | None, Parameter(alias="-j", metavar="N", validator=_not_zero)] = None
    "Number of threads. By default, one for each core."
    quiet: Annotated[Flag, Parameter(alias="-q")] = False
    "Show only warnings and errors."
