"""Which columns describe a home, and what their names say about them."""

import re
import unicodedata
from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd

from geoknn.arrays import Floats, content_ranks
from geoknn.columns.categories import is_blank
from geoknn.columns.names import is_identifier_name
from geoknn.columns.numbers import to_floats
from geoknn.locations import location_columns

IDENTIFIER = "an identifier"

_ZONE = re.compile(
    r"\b(zip|zipcode|postcode|postal|plz|cep|fips|geoid|iris|insee|tract|arrondissement)\b|\bcode\b"
)
_NO_LABEL = re.compile(rf"{_ZONE.pattern}|\b(floor|storey|story|level|etage)\b")
_ROW_LABEL = re.compile(r"^(unnamed \d+|index|row|rowid|level 0|objectid|o?fid|uuid|mls)$")
_ADDRESS = re.compile(r"\b(address|addr|adresse|street|voie|rue|strasse|direccion|endereco)\b")
_PRICE = r"(price|prix|precio|preco|prezzo|preis|ppsf|psf)"
_PRICE_RATE = re.compile(
    rf"{_PRICE}.*\b(per|par|m2|sqm|sqft|sf|band|class|range|bin|log)\b|\b(log|unit) {_PRICE}|\bppsf"
)
_SIZE = "area|sqft|sq|ft|ft2|sf|sqm|m2|qm|size|surface|tla|gla|wohnflache|superficie|square|footage"
_LIVING = (
    "floor|living|liv|gr|gross|net|total|habitable|reelle|bati|building|built|house|home|interior"
    "|finished|above|carrez|feet|meters|metres|in|usable|util|heated"
)
_FLOOR_AREA = re.compile(rf"(?=.*\b({_SIZE})\b)(({_SIZE}|{_LIVING})( |$))+")
_MAYBE_NUMBER = re.compile(r"(?i)^\W*(\d|(true|false|yes|no)\s*$)")
_SAMPLE_ROWS = 2_000


def choose_features(
    sales: pd.DataFrame,
    price: pd.Series,
    *,
    date: pd.Series | None = None,
    exclude: Iterable[Hashable] = (),
) -> tuple[list[Hashable], dict[Hashable, str]]:
    """The columns of `sales` that can serve as attributes, and why each other one cannot.

    Location columns and those in `exclude` are in neither.
    """
    passed_over = {*exclude, *location_columns(sales)}
    columns = {name: column for name, column in sales.items() if name not in passed_over}
    left_out = {name: why for name, column in columns.items() if (why := _unfit(column))}
    usable = {name: column for name, column in columns.items() if name not in left_out}
    numbers = {name: to_floats(column) for name, column in usable.items() if holds_numbers(column)}
    priced = _derived_from_price(numbers, to_floats(price))
    for name, column in usable.items():
        if name in priced or _PRICE_RATE.search(words(name)):
            left_out[name] = "derived from the price"
        elif date is not None and _follows_date(column, date):
            left_out[name] = "derived from the date"
    return [name for name in columns if name not in left_out], left_out


def words(name: Hashable) -> str:
    """A column's name as lower-case words: `GrLivArea` and `gr_liv_area` agree."""
    letters = unicodedata.normalize("NFKD", str(name)).encode("ascii", "ignore").decode()
    return " ".join(re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", letters).lower()))


def is_address(name: Hashable) -> bool:
    return _ADDRESS.search(words(name)) is not None


def is_floor_area(name: Hashable) -> bool:
    """Whether this is the size of the dwelling itself, which unlike a basement cannot be 0."""
    return _FLOOR_AREA.fullmatch(words(name)) is not None


def holds_numbers(column: pd.Series) -> bool:
    """Whether the column is a quantity. Postcodes and the like are categories, digits or not."""
    if _ZONE.search(words(column.name)) or isinstance(column.dtype, pd.CategoricalDtype):
        return False
    if column.dtype.kind in "biufmM":
        return bool(np.isfinite(to_floats(column)).any())
    if not any(_MAYBE_NUMBER.search(str(cell)) for cell in column.unique().tolist()):
        return False
    given = (~is_blank(column)).sum()
    return bool(given and np.isfinite(to_floats(column)).sum() >= 0.8 * given)


def _unfit(column: pd.Series) -> str:
    try:
        counts = column[~is_blank(column)].value_counts()
    except TypeError:
        return "lists or other objects"
    counts = counts[counts > 0]
    given, distinct = int(counts.sum()), len(counts)
    if distinct == 0:
        return "empty"
    if distinct == 1 and given == len(column):
        return "the same for every sale"
    name = words(column.name)
    is_varied = distinct > min(30, given / 2)
    is_code = is_identifier_name(str(column.name)) and not _NO_LABEL.search(name)
    if _ROW_LABEL.match(name) or (is_code and is_varied):
        return IDENTIFIER
    if is_address(column.name) and (is_code or (distinct > 4 and not holds_numbers(column))):
        return "an address"
    if holds_numbers(column):
        return IDENTIFIER if distinct > 0.9 * given and _is_serial(to_floats(column)) else ""
    is_wordy = counts.index.astype(str).str.len().to_numpy().mean() > 60
    is_unique = (counts == 1).sum() > 0.6 * given and not _ZONE.search(name)
    return "free text or an identifier" if is_wordy or is_unique else ""


def _is_serial(values: Floats) -> bool:
    """Whether these whole numbers count the rows, or are too long to be measurements."""
    known = values[np.isfinite(values)]
    if (known != np.round(known)).any():
        return False
    return bool(np.ptp(known) < 1.5 * len(known) or np.median(known) >= 1e8)


def _follows_date(column: pd.Series, date: pd.Series) -> bool:
    """Whether the date fixes the column, as it does a year of sale. The market index has that."""
    days, values = pd.factorize(date)[0], pd.factorize(column)[0]
    dated = days >= 0
    n_days = days.max(initial=-1) + 1
    if dated.sum() < n_days + 30 or np.bincount(values + 1).max() > 0.98 * len(values):
        return False
    return len(pd.unique(days[dated] * (len(values) + 1) + values[dated])) == n_days


def _derived_from_price(numbers: dict[Hashable, Floats], price: Floats) -> set[Hashable]:
    """Columns that rise exactly with the price, or give it when multiplied by another."""
    rows = np.flatnonzero(price > 0)
    rows = rows[np.argsort(content_ranks(price[rows], *(v[rows] for v in numbers.values())))]
    rows = rows[:: len(rows) // _SAMPLE_ROWS + 1]
    sample = {name: np.where(v[rows] > 0, v[rows], np.nan) for name, v in numbers.items()}
    logs = {name: np.log(v) for name, v in sample.items() if len(np.unique(v[v > 0])) >= 10}
    log_price = np.log(price[rows])
    derived = {name for name, values in logs.items() if _same_order(values, log_price)}
    # Of price per area and area, the derived one has the more distinct values.
    names = sorted(
        (name for name in logs if name not in derived),
        key=lambda name: (not re.search(_PRICE, words(name)), -len(np.unique(logs[name]))),
    )
    for position, name in enumerate(names):
        rest = log_price - logs[name]
        if any(_is_constant(rest - logs[other], log_price) for other in names[position + 1 :]):
            derived.add(name)
    return derived


def _same_order(values: Floats, log_price: Floats) -> bool:
    both = pd.DataFrame({"values": values, "price": log_price}).dropna()
    if both["price"].nunique() < 10:
        return False
    return bool(np.corrcoef(both.rank().to_numpy().T)[0, 1] > 0.9995)


def _is_constant(remainder: Floats, log_price: Floats) -> bool:
    known = remainder[np.isfinite(remainder)]
    if len(known) < 10:
        return False
    spread = np.median(np.abs(known - np.median(known)))
    return bool(spread < min(0.004, 0.02 * log_price.std()))
