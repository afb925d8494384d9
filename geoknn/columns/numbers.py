"""Numbers as people write them: with thousands marks, currencies, units, bounds and flags."""

import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from geoknn.arrays import Floats, Mask
from geoknn.columns.categories import TRUTHS, fit_levels, is_blank
from geoknn.columns.cells import as_text, figures, matches
from geoknn.columns.marks import decimal_mark
from geoknn.columns.number_cells import Readings, read_cells
from geoknn.columns.spellings import Spelling, recorded
from geoknn.columns.units import CURRENCY, conversion, is_money
from geoknn.errors import InputError

# Bare numbers are not in the unit that other cells state if their geometric means differ by this
# ratio and by this many standard errors.
_OTHER_UNIT_RATIO = 3.0
_OTHER_UNIT_ERRORS = 2.5
_LEAST_AMOUNT = 10_000  # Among bare numbers this large, `1.2m` is money and no length.
_HUNDREDS = 100
_BARE = ""


def parse_numbers(
    series: pd.Series, *, decimal: str | None = None, money: bool = False
) -> pd.Series:
    """A column as float64, NaN where a cell is no number.

    `$1.2M` is 1200000, `12%` is 0.12 and `250,000+` is 250000. Areas and lengths come in the
    column's commonest unit. If no cell shows whether `1,234` has a decimal comma, `decimal`
    ("point" or "comma") must say. With `money`, there is no third decimal, and
    `1.2m` is no length.
    """
    spelling = spelling_of(series, decimal=decimal, money=money)
    return pd.Series(to_floats(series, spelling), index=series.index, name=series.name)


def spelling_of(series: pd.Series, *, decimal: str | None = None, money: bool = False) -> Spelling:
    """How a column writes its numbers. An `InputError` if it can be read in two ways."""
    if not _is_text(series):
        spelling = recorded(series)
    else:
        tally = NumberTally()
        tally.add(read_cells(as_text(series)))
        mark = sole(tally.marks) or decimal_mark(decimal)
        mark = mark or likely_mark((tally.doubtful or "") + "$" * money)
        spelling = tally.spelling(f"Column '{series.name}'", mark, money=money)
        spelling = replace(spelling, is_yes_no=_is_yes_no(series))
    is_millions = money and spelling.unit == "m"
    return replace(spelling, unit=None, m_is_million=True) if is_millions else spelling


def to_floats(column: pd.Series, spelling: Spelling | None = None) -> Floats:
    """The column as numbers under `spelling`, or else its own; NaN where a cell is none.

    Truth values are 0 and 1, dates are days since 1970, and durations are days.
    """
    if _is_text(column):
        readings, spelling = read_cells(as_text(column)), spelling or spelling_of(column)
        values = read_numbers(readings, spelling)
        truths = _truths(readings, spelling.is_yes_no)
        return np.where(np.isnan(values), truths[readings.cell_of_row], values)
    if column.dtype.kind not in "biufmM":
        column = pd.Series(np.asarray(column, dtype=object))
        is_date = pd.api.types.infer_dtype(column).startswith("date")
        column = pd.to_datetime(column, utc=True) if is_date else pd.to_numeric(column)
    if column.dtype.kind == "M":
        column = column - pd.Timestamp(0, unit="s", tz=column.dt.tz)
    if column.dtype.kind == "m":
        column = column.dt.total_seconds() / 86_400
    values = column.to_numpy(dtype=np.float64, na_value=np.nan)
    factor = 1.0 if spelling is None else _factor(recorded(column).unit or _BARE, spelling)
    return np.where(np.isfinite(values), values * factor, np.nan)


def read_numbers(readings: Readings, spelling: Spelling) -> Floats:
    """Each row's number. A cell in a unit that cannot be converted is NaN."""
    codes, units = pd.factorize(readings.unit)
    values = (
        readings.under(spelling.decimal) * np.array([_factor(u, spelling) for u in units])[codes]
    )
    if spelling.dash_is_minus:
        values[readings.has_dash] *= -1
    return np.asarray(values[readings.cell_of_row])


def number_share(column: pd.Series) -> float:
    """The share of the cells that are numbers or truth values, leaving out `n/a` and the like."""
    if not _is_text(column):
        return float(column.notna().any())
    cells = (str(cell).strip().lower() for cell in column.unique())
    if not any(cell in TRUTHS or any(map(str.isdigit, cell)) for cell in cells):
        return 0.0
    readings = read_cells(as_text(column))
    is_number = readings.is_number | ~np.isnan(_truths(readings, _is_yes_no(column)))
    n_filled = int(readings.counts[np.asarray(readings.text.is_valid())].sum())
    return float(readings.counts[is_number].sum() / max(n_filled, 1))


def holds_numbers(column: pd.Series) -> bool:
    """Whether every cell is a number or blank, and none is a word or a code such as 06037."""
    if not _is_text(column) or is_blank(column).all():
        return True
    return number_share(column) == 1 and not matches(as_text(column), r"^(0\d|[A-Za-z]+$)").any()


def has_no_figure(column: pd.Series) -> Mask:
    """Where a cell is blank, or says that there is no figure, as `n/a` and `(X)` do."""
    if not _is_text(column):
        return column.isna().to_numpy()
    return np.asarray(figures(as_text(column)).is_null())


@dataclass
class NumberTally:
    """What a column's cells show of its spelling. It adds up, so any chunking gives one answer."""

    marks: set[str] = field(default_factory=set)  # The decimal marks that some cell proves.
    doubtful: str | None = None  # A cell that reads differently under each.
    # For each unit: how many cells, how many not 0, and their sums of log size and of its square.
    sizes: dict[str, Floats] = field(default_factory=lambda: defaultdict(lambda: np.zeros(4)))
    dashed: set[float] = field(default_factory=set)
    least: float = np.inf  # Of the cells without a trailing dash.
    least_sure: float = np.inf  # In size, of the cells that are not doubtful.
    n_dashed: int = 0
    n_bounds: int = 0
    is_flagged: bool = False
    has_multiple: bool = False
    has_capital_m: bool = False

    def add(self, readings: Readings) -> None:
        no_point, no_comma = np.isnan(readings.point), np.isnan(readings.comma)
        proofs = {".": no_comma & ~no_point, ",": no_point & ~no_comma}
        self.marks |= {mark for mark, proves in proofs.items() if proves.any()}
        if self.doubtful is None and readings.is_ambiguous.any():
            self.doubtful = readings.text[readings.is_ambiguous.argmax()].as_py()
        values = readings.under(".")  # Sizes need only be rough.
        counts, is_number = readings.counts, readings.is_number
        for unit in set(readings.unit[is_number]):
            cells = is_number & (readings.is_bare if unit == _BARE else readings.unit == unit)
            self._add_sizes(values[cells], counts[cells], unit)
        dashed = is_number & readings.has_dash
        self.dashed |= set(np.unique(values[dashed])[:2].tolist())
        self.least = min(self.least, values[is_number & ~dashed].min(initial=np.inf))
        sure = np.abs(values[is_number & ~readings.is_ambiguous])
        self.least_sure = min(self.least_sure, sure.min(initial=np.inf))
        self.n_dashed += int(counts[dashed].sum())
        self.n_bounds += int(counts[is_number & readings.is_bound].sum())
        self.is_flagged |= bool(readings.is_flagged[is_number].any())
        self.has_multiple |= bool(readings.is_multiple[is_number].any())
        self.has_capital_m |= bool(readings.has_capital_m.any())

    def add_plain(self, values: Floats) -> None:
        """Take in numbers that were written as programs write them."""
        self.least = min(self.least, values.min(initial=np.inf))
        self.least_sure = min(self.least_sure, np.abs(values).min(initial=np.inf))
        self._add_sizes(values, np.ones(len(values)), _BARE)

    def _add_sizes(self, values: Floats, counts: Any, unit: str) -> None:
        weight, logs = counts[values != 0], np.log(np.abs(values[values != 0]))
        self.sizes[unit] += [counts.sum(), weight.sum(), weight @ logs, weight @ logs**2]

    @property
    def units(self) -> list[str]:
        """The stated units, the commonest first."""
        return sorted(set(self.sizes) - {_BARE}, key=lambda unit: (-self.sizes[unit][0], unit))

    @property
    def is_decorated(self) -> bool:
        """Whether some cell says more than its number, which a conversion would lose."""
        marked = self.is_flagged or self.has_multiple or self.n_bounds or self.n_dashed
        return bool(marked or self.units)

    @property
    def is_graded(self) -> bool:
        """Whether plus and minus are grades, as in 3+, 3 and 3-."""
        return self.n_bounds > 0 and self._dash_is_minus

    def spelling(self, place: str, mark: str | None, *, money: bool = False) -> Spelling:
        """The verdict, given the decimal `mark`. An `InputError` names `place` if there is none."""
        mark = mark or self._mark_by_size
        if self.doubtful and not mark:
            raise InputError(
                f"{place} has '{self.doubtful}', where the mark could be for thousands or for "
                "decimals. Name the decimal mark with `decimal='point'` or `decimal='comma'`."
            )
        m_is_million = "m" in self.sizes and (money or self._m_is_million)
        units = [unit for unit in self.units if not (m_is_million and unit == "m")]
        for unit in units:
            if conversion(unit, units[0]) is None:
                raise InputError(f"{place} mixes {units[0]} and {unit}. Convert it to one unit.")
        if units and _BARE in self.sizes and not self._agrees_with_bare(units[0]):
            raise InputError(
                f"{place} mixes cells in {units[0]} with bare numbers that seem to be in another "
                "unit. State the unit in every cell, or convert the column to one unit."
            )
        n_bounds = self.n_bounds + (0 if self._dash_is_minus else self.n_dashed)
        return Spelling(
            decimal=mark if self.marks or self.doubtful else None,
            unit=units[0] if units else None,
            dash_is_minus=self._dash_is_minus,
            m_is_million=m_is_million,
            n_bounds=n_bounds,
        )

    @property
    def _mark_by_size(self) -> str | None:
        """A comma is for thousands in a bound, which is round, and among hundreds and more."""
        if self.doubtful is None or "," not in self.doubtful or self.marks:
            return None
        is_bound = self.doubtful.endswith(("00+", "00-"))
        return "." if is_bound or _HUNDREDS <= self.least_sure < np.inf else None

    @property
    def _dash_is_minus(self) -> bool:
        """`2,500-` is a bottom code if it is the only such figure, and no other is lower."""
        if len(self.dashed) != 1:
            return bool(self.dashed)
        return max(self.dashed) > self.least or (self.least == np.inf and max(self.dashed) % 1 > 0)

    @property
    def _m_is_million(self) -> bool:
        if self.has_multiple or any(map(is_money, self.units)):
            return True
        _, n_bare, total, _ = self.sizes.get(_BARE, np.zeros(4))
        return bool(total / n_bare > np.log(_LEAST_AMOUNT)) if n_bare else self.has_capital_m

    def _agrees_with_bare(self, unit: str) -> bool:
        _, n, total, squares = np.column_stack([self.sizes[_BARE], self.sizes[unit]])
        if not n.all() or is_money(unit):
            return True
        gap = abs(total[0] / n[0] - total[1] / n[1])
        variance = max((squares - total**2 / n).sum() / n.sum(), 0)
        error = np.sqrt(variance * (1 / n).sum())
        return bool(gap < max(np.log(_OTHER_UNIT_RATIO), _OTHER_UNIT_ERRORS * error))


def sole(marks: set[str]) -> str | None:
    return next(iter(marks)) if len(marks) == 1 else None


def likely_mark(cell: str, *, expects_commas: bool = False) -> str | None:
    """The decimal mark of a cell such as `1,234` by custom, or None if custom does not say.

    Money and square feet have no third decimal, except in millions. A bare `1.234` is how programs
    write, unless `expects_commas`.
    """
    if re.search(r"\d ?(k|m[a-z]*|bn?)\b(?!2)", cell) and re.search(CURRENCY, cell):
        return "," if "," in cell and "€" in cell else "."
    if re.search(rf"{CURRENCY}|sq\.? ?f|sf|ft2|square f", cell):
        return "." if "," in cell else ","
    return None if "," in cell or expects_commas else "."


def _factor(unit: str, spelling: Spelling) -> float:
    if unit == "m" and spelling.m_is_million:
        return 1e6
    if unit == _BARE or spelling.unit is None:
        return 1.0
    return conversion(unit, spelling.unit) or np.nan


def _truths(readings: Readings, is_yes_no: bool) -> Floats:
    """Among other numbers, a letter such as N is a flag and no answer."""
    truths = {word: value for word, value in TRUTHS.items() if is_yes_no or len(word) > 1}
    return readings.text.to_pandas().map(truths).to_numpy(np.float64, na_value=np.nan)


def _is_yes_no(column: pd.Series) -> bool:
    cells = column.dropna().unique()
    return len(cells) <= len(TRUTHS) and {"0", "1"}.issuperset(fit_levels(pd.Series(cells)))


def _is_text(column: pd.Series) -> bool:
    if column.dtype.kind in "biufmM":
        return False
    if isinstance(column.dtype, pd.StringDtype):
        return True
    kind = pd.api.types.infer_dtype(np.asarray(column, dtype=object))
    typed = ("floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty")
    return not (kind in typed or kind.startswith("date"))
