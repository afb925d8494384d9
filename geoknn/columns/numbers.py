"""Numbers as people write them: with thousands marks, decimal commas, currencies and units."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from geoknn.arrays import Floats
from geoknn.columns.categories import TRUTHS, is_blank
from geoknn.columns.cells import as_text, figures, matches
from geoknn.columns.marks import decimal_mark
from geoknn.errors import InputError

_CURRENCY = r"(?:us|r|c|a|ca|au|nz|hk)?\$|[€£¥₽₹₩₪元円]|usd|eur|gbp|chf|cad|aud|brl|rub|cny|jpy"
UNIT = (
    rf"(?:{_CURRENCY}|euros?|dollars?|kr\.?|zł|kč|руб\.?)(?: ?/ ?(?:m2|sq ?ft))?|%|°"
    r"|k?m2?|м2|ft2?|sq\.? ?(?:ft|m)\.?|sf|acres?|ha|mi|kg|years?|yrs?|ans"
)
_SPELLING = (
    rf"^(?P<open>\(?)(?P<sign>[-+−–]?) ?(?P<currency>(?:{_CURRENCY})?) ?(?P<inner>[-−(]?)"
    rf"(?P<digits>[.,]?\d(?:[\d.,'’ ]*\d)?(?:e[-+]?\d+)?)(?:[.,]?-|\.)?"
    rf" ?(?P<unit>(?:{UNIT})?)(?P<close>\)?)$"
)
_WITH_POINT = (
    r"^(\d*|[1-9]\d{0,2}(,\d{3})+|[1-9]\d{0,2}([ '’]\d{3})+|[1-9]\d?(,\d\d)+,\d{3})"
    r"(\.\d+)?(e[-+]?\d+)?$"
)
_WITH_COMMA = r"^(\d*|[1-9]\d{0,2}(\.\d{3})+|[1-9]\d{0,2}([ '’]\d{3})+)(,\d+)?(e[-+]?\d+)?$"


@dataclass(frozen=True)
class Readings:
    """Each cell's value if the decimal mark is a point, and if a comma. NaN where it cannot be."""

    point: NDArray[np.float64]
    comma: NDArray[np.float64]
    units: frozenset[str]

    @property
    def is_number(self) -> NDArray[np.bool_]:
        return ~(np.isnan(self.point) & np.isnan(self.comma))

    @property
    def is_ambiguous(self) -> NDArray[np.bool_]:
        return np.abs(self.point - self.comma) > 0

    @property
    def marks(self) -> set[str]:
        """The decimal marks that some cell proves."""
        no_point, no_comma = np.isnan(self.point), np.isnan(self.comma)
        proofs = {".": no_comma & ~no_point, ",": no_point & ~no_comma}
        return {mark for mark, proves in proofs.items() if proves.any()}

    def values(self, mark: str | None) -> NDArray[np.float64]:
        """The numbers, with `mark` settling those that could be read both ways."""
        first, second = (self.comma, self.point) if mark == "," else (self.point, self.comma)
        return np.where(np.isnan(first), second, first)


def parse_numbers(series: pd.Series, *, decimal: str | None = None) -> pd.Series:
    """A column as float64, NaN where a cell is no number.

    `$1,234` is 1234, `350 000 €` is 350000 and `12%` is 0.12. If no cell shows whether `1,234`
    has a decimal comma, `decimal` ("point" or "comma") must say.
    """
    if pd.api.types.is_numeric_dtype(series):
        values = series.to_numpy(np.float64, na_value=np.nan)
        return pd.Series(values, index=series.index, name=series.name)
    text = figures(as_text(series))
    readings = read_numbers(text)
    doubtful = text.filter(readings.is_ambiguous)[:1].to_pylist()
    mark = sole(readings.marks) or decimal_mark(decimal)
    if doubtful and not (mark := mark or likely_mark(doubtful[0])):
        raise InputError(ambiguous_number(f"Column '{series.name}'", doubtful[0]))
    return pd.Series(readings.values(mark), index=series.index, name=series.name)


def read_numbers(text: Any) -> Readings:
    """Both readings of each cell of `text`, which has been through `figures`."""
    point, comma = np.full((2, len(text)), np.nan)
    rows = np.flatnonzero(matches(text, _SPELLING))
    if not len(rows):
        return Readings(point, comma, frozenset())
    spelt = text.take(rows).dictionary_encode()
    parts = pc.extract_regex(spelt.dictionary, _SPELLING)
    digits, units = parts.field("digits"), parts.field("unit")
    opens = matches(parts.field("open"), ".") | matches(parts.field("inner"), r"\(")
    is_negative = matches(spelt.dictionary, r"^\D*[-−–(]|\d-")
    divisor = np.where(is_negative, -1.0, 1.0) * np.where(matches(units, "%"), 100, 1)
    divisor[opens != matches(parts.field("close"), ".")] = np.nan
    for values, pattern, grouping in ((point, _WITH_POINT, ","), (comma, _WITH_COMMA, ".")):
        fits = matches(digits, pattern)
        plain = digits.filter(fits)
        for mark in (grouping, " ", "'", "’"):
            plain = pc.replace_substring(plain, mark, "")
        distinct = np.full(len(digits), np.nan)
        distinct[fits] = pc.replace_substring(plain, ",", ".").cast(pa.float64()).to_numpy()
        distinct[np.isinf(distinct)] = np.nan
        values[rows] = (distinct / divisor)[spelt.indices.to_numpy()]
    named = {*units.unique().to_pylist(), *parts.field("currency").unique().to_pylist()}
    return Readings(point, comma, frozenset(map(_standard_unit, named - {""})))


def sole(marks: set[str]) -> str | None:
    return next(iter(marks)) if len(marks) == 1 else None


def likely_mark(cell: str, *, expects_commas: bool = False) -> str | None:
    """The decimal mark of a cell such as `1,234` by custom, or None if custom does not say.

    Money has no third decimal. A bare `1.234` is how programs write, unless `expects_commas`.
    """
    if re.search(_CURRENCY, cell):
        return "." if "," in cell else ","
    return None if "," in cell or expects_commas else "."


def ambiguous_number(place: str, cell: str) -> str:
    return (
        f"{place} has '{cell}', where the mark could be for thousands or for decimals. Name the "
        "decimal mark with --decimal point or --decimal comma (in Python, gk.read(decimal=))."
    )


def _standard_unit(unit: str) -> str:
    short = re.sub(r"[. ]|s$", "", unit)
    same = {"eur": "€", "euro": "€", "usd": "$", "us$": "$", "dollar": "$", "gbp": "£"}
    return {**same, "sf": "sqft", "ft2": "sqft", "sqm": "m2", "yr": "year"}.get(short, short)


def to_floats(column: pd.Series) -> Floats:
    """The column as numbers; NaN where it is blank, infinite or no number.

    Truth values are 0 and 1, dates are days since 1970, and durations are days.
    """
    if column.dtype.kind in "biuf":
        values = column.to_numpy(dtype=np.float64, na_value=np.nan)
        return np.where(np.isfinite(values), values, np.nan)
    if column.dtype.kind == "M":
        return to_floats(column - pd.Timestamp(0, unit="s", tz=column.dt.tz))
    if column.dtype.kind == "m":
        return to_floats(column.dt.total_seconds() / 86_400)
    codes, distinct = pd.factorize(column)
    return np.append(_objects_to_floats(pd.Series(np.asarray(distinct))), np.nan)[codes]


def _objects_to_floats(values: pd.Series) -> Floats:
    kind = pd.api.types.infer_dtype(values)
    if kind in ("date", "datetime", "datetime64"):
        return to_floats(pd.to_datetime(values, utc=True))
    if kind in ("floating", "integer", "mixed-integer-float", "decimal", "boolean"):
        return to_floats(values.astype(np.float64))
    text = values.astype("string").str.strip().str.lower()
    numbers = to_floats(pd.to_numeric(text, errors="coerce"))
    return np.where(np.isnan(numbers), text.map(TRUTHS).astype(np.float64), numbers)


def holds_numbers(column: pd.Series) -> bool:
    """Whether every cell is a number or blank, and none is a word or a code such as 06037."""
    if column.dtype.kind in "biufmM":
        return True
    cells = pd.Series(column.dropna().unique(), dtype=object)
    is_label = cells.astype(str).str.strip().str.contains(r"^(?:0\d|[A-Za-z])").any()
    return not is_label and bool((np.isnan(to_floats(cells)) == is_blank(cells)).all())
