"""What a column of text holds. Evidence adds up over chunks, so any chunking gives one answer."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from geoknn.columns import numbers
from geoknn.columns.cells import figures, matches, tidied
from geoknn.columns.dates import LOOKS_LIKE_DATE, choose_styles, format_of, read_day, split_stamps
from geoknn.columns.names import is_identifier_name
from geoknn.columns.number_cells import read_cells
from geoknn.columns.spellings import Spelling
from geoknn.crs import parse_crs
from geoknn.errors import InputError
from geoknn.files.options import ReadOptions
from geoknn.files.plain import blanks_as_null, cast_plain, has_leading_zero
from geoknn.locations import coordinate_columns

_TRUE, _FALSE = ("true", "vrai", "wahr"), ("false", "faux", "falsch")
# A leading zero, more digits than a float keeps, or a label such as 12E3.
_CODE = r"^(0\d+|\d{16,}|\d+E\d+|\d\d+e\d+)$"
# A 1.10 beside a 1.1 or 1.2 may number a section, and would not be told from them as a number.
_LABEL_ENDINGS = {r"\.\d0$", r"\.\d$"}
_LONGEST_LABEL = len("9801.10")  # As a census tract has.
_ODD_SHARE = 0.1
_OPENING_ROWS = 1000
_PIECE_ROWS = 200_000
_ARROW_TYPES = {"integer": pa.int64(), "number": pa.float64(), "date": pa.timestamp("us")}


@dataclass(frozen=True)
class ColumnType:
    """How to convert a column. `is_exact` says that doing so loses nothing that the text has.

    One that `is_plain` needs only a cast: at once if `is_tidy`, or else after `tidied`.
    """

    kind: Literal["text", "integer", "number", "boolean", "date"] = "text"
    is_exact: bool = True
    is_tidy: bool = False
    is_plain: bool = False
    has_gaps: bool = False
    has_time: bool = False
    spelling: Spelling = field(default_factory=Spelling)
    styles: tuple[str, ...] = ()
    date_format: str | None = None
    ambiguity: str | None = None
    warning: str | None = None

    def convert(self, column: Any) -> Any:
        """The typed Arrow column for one of text."""
        if self.is_plain:
            text = blanks_as_null(column) if self.is_tidy else tidied(column)
            return text.cast(_ARROW_TYPES[self.kind])
        if self.kind == "text":  # Piece by piece, tidy text is not copied.
            return pa.chunked_array(map(tidied, column.chunks), column.type)
        distinct = column.combine_chunks().dictionary_encode()
        return self._read(tidied(distinct.dictionary)).take(distinct.indices)

    def _read(self, cells: Any) -> Any:
        if self.kind == "boolean":
            text = figures(cells)
            return pc.if_else(text.is_valid(), pc.is_in(text, pa.array(_TRUE)), None)
        values: Any
        if self.kind == "date":
            values = split_stamps(figures(cells), self.date_format).times(self.styles)
        else:
            values = numbers.read_numbers(read_cells(cells), self.spelling)
        return pa.array(values, from_pandas=True).cast(_ARROW_TYPES[self.kind])

    def for_output(self, column: Any, values: Any) -> Any:
        """The column for a format that has types: its `values`, unless they lose something."""
        if self.kind == "text" or not self.is_exact:
            return blanks_as_null(column)
        return values.cast(pa.date32()) if self.kind == "date" and not self.has_time else values


@dataclass
class Survey:
    """What has been seen of one column. `values` is the cast of the latest rows, if plain."""

    name: str
    date_format: str | None = None
    is_named_date: bool = False
    n_rows: int = 0
    n_filled: int = 0
    n_figures: int = 0
    n_numbers: int = 0
    n_booleans: int = 0
    is_tidy: bool = True
    is_plain: bool = True
    is_prose: bool = False
    is_whole: bool = True
    has_fraction: bool = False
    has_code: bool = False
    has_sign: bool = False  # A plus, a bracket or an exponent that a number would not show.
    has_time: bool = False
    has_zone: bool = False
    lengths: set[int] = field(default_factory=set)
    endings: set[str] = field(default_factory=set)  # Which of _LABEL_ENDINGS occur.
    tally: numbers.NumberTally = field(default_factory=numbers.NumberTally)
    days: Counter[str] = field(default_factory=Counter)
    odd: tuple[int, str] | None = None
    values: Any = None

    def add(self, column: Any) -> None:
        """Take in the next rows. A column that opens with many words needs no closer look."""
        if self.is_prose or not len(column) or self._add_plain(blanks_as_null(column)):
            return
        self.is_tidy = False
        cut = _OPENING_ROWS - self.n_rows if self.n_rows < _OPENING_ROWS else _PIECE_ROWS
        for start, end in pairwise([0, *range(cut, len(column), _PIECE_ROWS), len(column)]):
            cells = tidied(column[start:end])
            if not self._add_plain(pa.chunked_array([cells])):
                self._add_spelt(cells)
            if self.n_rows == _OPENING_ROWS:
                n_typed = self.n_numbers + self.n_booleans + self.days.total()
                self.is_prose = self.n_figures > max(_OPENING_ROWS / 10, 10 * n_typed)
            if self.is_prose:
                break
        self._tally_values()

    def _tally_values(self) -> None:
        """Put off until more rows come, since a column that is all plain needs no tally."""
        if self.values is not None and not pa.types.is_timestamp(self.values.type):
            self.tally.add_plain(self.values.drop_null().to_numpy().astype(float))
        self.values = None

    def _add_plain(self, text: Any) -> bool:
        self._tally_values()
        n_filled = len(text) - text.null_count
        if n_filled:
            if (values := cast_plain(text)) is None:
                return False
            is_date = pa.types.is_timestamp(values.type)
            if self.date_format if is_date else self.is_named_date:
                return False
            self.values = values
            (self._add_plain_dates if is_date else self._add_plain_numbers)(text.drop_null())
            self.is_plain &= not (self.n_numbers and self.days)
            if not self.is_plain:
                self._tally_values()
        self.n_rows += len(text)
        self.n_filled += n_filled
        self.n_figures += n_filled
        return True

    def _add_plain_dates(self, text: Any) -> None:
        self.days[text[0].as_py()[:10]] += len(text)  # One stands for all, as none is in doubt.
        if self._add_lengths(text).max() > len("2016-03-25"):
            times = self.values.drop_null().to_numpy()
            self.has_time |= bool((times != times.astype("M8[D]")).any())

    def _add_plain_numbers(self, text: Any) -> None:
        self.n_numbers += len(text)
        self._add_lengths(text)
        if not self.has_code and has_leading_zero(text):
            self.has_code = bool(matches(text.unique(), _CODE).any())
        if pa.types.is_integer(self.values.type):
            return
        self.is_whole = False
        if is_identifier_name(self.name):
            self.has_fraction |= bool(matches(text, r"\.\d*[1-9]|[eE]").any())
        self._add_endings(text)
        for part in (text[:_OPENING_ROWS], text):
            if "." not in self.tally.marks:
                pointed = part.filter(pc.match_substring(part, "."))
                if not matches(pointed, r"^-?[1-9]\d{0,2}\.\d{3}$").all():
                    self.tally.marks.add(".")
                elif len(pointed):
                    self.tally.doubtful = self.tally.doubtful or pointed[0].as_py()

    def _add_spelt(self, cells: Any) -> None:
        """The slow way, on the distinct cells."""
        self.is_plain = False
        readings = read_cells(cells)
        text, counts, is_number = readings.text, readings.counts, readings.is_number
        is_figure = np.asarray(text.is_valid())
        self.n_rows += len(cells)
        self.n_filled += len(cells) - cells.null_count
        self.n_figures += int(counts[is_figure].sum())
        self.n_booleans += int(counts[np.asarray(pc.is_in(text, pa.array(_TRUE + _FALSE)))].sum())
        is_date = is_figure if self.is_named_date else matches(text, LOOKS_LIKE_DATE)
        if is_date.any():
            rows = readings.cell_of_row[is_date[readings.cell_of_row]]
            stamps = split_stamps(text.take(rows), self.date_format)
            self.days.update(stamps.day_counts())
            self.has_time |= bool(stamps.seconds.any())
            self.has_zone |= stamps.has_zone
        if self.is_named_date:
            return
        self._add_lengths(text.drop_null())
        if self.odd is None and (is_odd := is_figure & ~is_number & ~is_date).any():
            row = int(is_odd[readings.cell_of_row].argmax())
            self.odd = (self.n_rows - len(cells) + row + 1, cells[row].as_py())
        if is_number.any():
            text = text.filter(is_number)
            self.n_numbers += int(counts[is_number].sum())
            self.tally.add(readings)
            self._add_endings(text)
            self.has_code |= bool(matches(cells.unique(), _CODE).any())
            self.has_sign |= bool(matches(text, r"^[+(]|^\d+e\d").any())
            self.is_whole &= bool(matches(text, r"^[-+]?\d+$").all())
            values = readings.under(".")[is_number]
            self.has_fraction |= bool((values % 1).any() or matches(text, r"\de|[ ,+(]").any())

    def _add_lengths(self, text: Any) -> NDArray[np.integer]:
        lengths: NDArray[np.integer] = pc.binary_length(text).to_numpy()
        self.lengths |= {int(lengths.min()), int(lengths.max())} if len(lengths) else set()
        return lengths

    def _add_endings(self, text: Any) -> None:
        if max(self.lengths) <= _LONGEST_LABEL:
            distinct = text.unique()
            self.endings |= {end for end in _LABEL_ENDINGS if matches(distinct, end).any()}

    @property
    def has_labels(self) -> bool:
        return self.endings == _LABEL_ENDINGS and max(self.lengths) <= _LONGEST_LABEL

    @property
    def is_fixed_width(self) -> bool:
        return self.is_whole and len(self.lengths) == 1 and min(self.lengths) >= 5

    @property
    def is_code(self) -> bool:
        return self.is_numeric and (self.is_fixed_width or is_identifier_name(self.name))

    @property
    def is_numeric(self) -> bool:
        n_odd = self.n_figures - self.n_numbers
        if self.has_code or self.tally.is_graded or not self._is_mostly(self.n_numbers):
            return False
        if is_identifier_name(self.name):
            return self.n_numbers == self.n_filled and not (
                self.has_fraction or self.tally.is_decorated
            )
        return not (n_odd and self.is_fixed_width)

    def _is_mostly(self, n_cells: int) -> bool:
        n_odd = self.n_figures - n_cells
        return n_cells > 0 and n_odd <= max(_ODD_SHARE * self.n_figures, n_cells >= 4)

    def column_type(self, place: str, decimal: str | None) -> ColumnType:
        """The verdict. `decimal` settles numbers that can be read both ways."""
        has_gaps = self.n_figures < self.n_rows
        if not self.n_filled:
            return ColumnType(
                "number", is_exact=False, is_tidy=self.is_tidy, is_plain=True, has_gaps=True
            )
        if self.is_numeric:
            try:
                spelling = self.tally.spelling(place, decimal)
            except InputError as error:
                return ColumnType(ambiguity=str(error))
            return ColumnType(
                "integer" if self.is_whole else "number",
                is_exact=self.n_numbers == self.n_figures
                and not (self.tally.is_decorated or self.has_sign or self.has_labels),
                is_tidy=self.is_tidy,
                is_plain=self.is_plain and not (self.tally.doubtful and decimal == ","),
                has_gaps=self.n_numbers < self.n_rows,
                spelling=spelling,
                warning=self._warning(place, self.n_numbers, "number"),
            )
        if 0 < self.n_booleans == self.n_filled:
            return ColumnType("boolean", has_gaps=has_gaps)
        if self.is_named_date and 2 * self.days.total() >= self.n_figures:
            return self._date_type(place)
        if self._is_mostly(self.days.total()) and not is_identifier_name(self.name):
            return self._date_type(place)
        return ColumnType()

    def _date_type(self, place: str) -> ColumnType:
        try:
            styles = choose_styles(self.days, self.date_format, place)
        except InputError as error:
            return ColumnType(ambiguity=str(error))
        n_dates = sum(n for text, n in self.days.items() if read_day(text, styles))
        is_bare = any(text.isdigit() and len(text) < 8 for text in self.days)
        return ColumnType(
            "date",
            is_exact=n_dates == self.n_figures and not (self.has_zone or is_bare),
            is_tidy=self.is_tidy,
            is_plain=self.is_plain,
            has_time=self.has_time,
            spelling=Spelling(date_format=self.date_format or format_of(styles)),
            styles=styles,
            date_format=self.date_format,
            warning=self._warning(place, n_dates, "date"),
        )

    def _warning(self, place: str, n_read: int, kind: str) -> str | None:
        if not (n_odd := self.n_figures - n_read):
            return None
        cells = f"1 cell that is no {kind}" if n_odd == 1 else f"{n_odd:,} cells that are no {kind}"
        example = f" ('{self.odd[1][:40]}' in data row {self.odd[0]:,})" if self.odd else ""
        return f"{place} has {cells}{example}, taken as missing."


def column_types(
    surveys: Collection[Survey], table: str, options: ReadOptions, *, expects_commas: bool
) -> dict[str, ColumnType]:
    """The type of each column. One that leaves its decimal mark open follows the others."""
    names = pd.DataFrame(columns=[survey.name for survey in surveys])
    degrees = coordinate_columns(names) or (options.lat, options.lon)
    # Coordinates are pasted in with points, even where all else is typed with commas.
    marks = {
        mark
        for survey in surveys
        for mark in survey.tally.marks
        if survey.is_numeric and not (expects_commas and mark == "." and survey.name in degrees)
    }
    types = {}
    for survey in surveys:
        decimal = numbers.sole(survey.tally.marks)
        if (cell := survey.tally.doubtful) and not decimal:
            if survey.name in degrees and (
                options.crs is None or parse_crs(options.crs).is_geographic
            ):
                decimal = "," if "," in cell else "."  # Degrees have no thousands.
            elif options.decimal or survey.tally.marks:
                decimal = options.decimal
            else:
                doubts_point = expects_commas or "," in marks
                custom = numbers.likely_mark(cell, expects_commas=doubts_point)
                decimal = numbers.sole({*marks, custom} if custom else marks)
        types[survey.name] = survey.column_type(f"Column '{survey.name}' of {table}", decimal)
    return types
