"""What a column of text holds. Evidence adds up over chunks, so any chunking gives one answer."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from geoknn.columns import numbers
from geoknn.columns.cells import count, figures, matches, tidied
from geoknn.columns.dates import LOOKS_LIKE_DATE, choose_styles, format_of, read_day, split_stamps
from geoknn.columns.names import is_identifier_name
from geoknn.columns.number_cells import read_cells
from geoknn.columns.spellings import Spelling
from geoknn.errors import InputError
from geoknn.files.options import ReadOptions
from geoknn.locations import coordinate_columns

_TRUE, _FALSE = ("true", "vrai", "wahr"), ("false", "faux", "falsch")
_CODE = r"^(0\d+|\d{16,})$"  # A leading zero, or more digits than a float keeps.
_ODD_SHARE = 0.1
_GLANCE = 64
_OPENING_ROWS = 1000
_LEAST_PIECE_ROWS = 5000


@dataclass(frozen=True)
class ColumnType:
    """How to convert a column. `is_exact` says that doing so loses nothing that the text has.

    Numbers that are `is_plain` need only a cast: at once if `is_tidy`, or else after `tidied`.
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
        """The typed Arrow column for one of text. Piece by piece, it needs fewer copies."""
        is_finely_cut = len(column) <= _LEAST_PIECE_ROWS * column.num_chunks
        if is_finely_cut or not (self.is_plain or self.kind == "text"):
            return self._converted(column.combine_chunks())
        return pa.chunked_array([self._converted(piece) for piece in column.chunks])

    def _converted(self, column: Any) -> Any:
        if self.is_plain:
            text = _blanks_as_null(column) if self.is_tidy else tidied(column)
            return text.cast(pa.int64() if self.kind == "integer" else pa.float64())
        text = tidied(column)
        if self.kind == "text":
            return text
        if self.kind in ("integer", "number"):
            values = pa.array(
                numbers.read_numbers(read_cells(text), self.spelling), from_pandas=True
            )
            return values.cast(pa.int64()) if self.kind == "integer" else values
        text = figures(text)
        if self.kind == "boolean":
            return pc.if_else(text.is_valid(), pc.is_in(text, pa.array(_TRUE)), None)
        times = split_stamps(text, self.date_format).times(self.styles)
        return pa.array(times, from_pandas=True)

    def for_output(self, column: Any, values: Any) -> Any:
        """The column for a format that has types: its `values`, unless they lose something."""
        if self.kind == "text" or not self.is_exact:
            return _blanks_as_null(column)
        return values.cast(pa.date32()) if self.kind == "date" and not self.has_time else values


@dataclass
class Survey:
    """What has been seen of one column."""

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
    has_time: bool = False
    has_zone: bool = False
    lengths: set[int] = field(default_factory=set)
    tally: numbers.NumberTally = field(default_factory=numbers.NumberTally)
    days: Counter[str] = field(default_factory=Counter)
    odd: tuple[int, str] | None = None

    def add(self, column: Any) -> None:
        """Take in the next rows. A column that opens with many words needs no closer look."""
        if self.n_rows < _OPENING_ROWS <= self.n_rows + len(column):
            cut = _OPENING_ROWS - self.n_rows
            self._add(column[:cut].combine_chunks())
            n_typed = self.n_numbers + self.n_booleans + self.days.total()
            self.is_prose = self.n_figures > max(_OPENING_ROWS / 10, 10 * n_typed)
            column = column[cut:]
        if not self.is_prose:
            self._add(column.combine_chunks())

    def _add(self, column: Any) -> None:
        if self.is_named_date or not self._add_plain(_blanks_as_null(column)):
            self.is_tidy = False
            cells = tidied(column)
            if self.is_named_date or not self._add_plain(cells):
                self.is_plain = False
                self._add_spelt(cells)
        self.n_rows += len(column)

    def _add_plain(self, text: Any) -> bool:
        """The quick way, for numbers as programs write them."""
        text = text.drop_null() if text.null_count else text
        if not len(text):
            return True
        try:
            text[:_GLANCE].cast(pa.float64())  # A cast is slow to fail on a whole column.
            values = text.cast(pa.float64()).to_numpy()
        except pa.ArrowInvalid:
            return False
        lengths = pc.binary_length(text).to_numpy()
        is_whole = count(pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))) == len(text)
        if not (np.abs(values) < 1e15).all() or count(pc.starts_with(text, "+")):
            return False
        suspects = text.filter(pc.and_(pc.starts_with(text, "0"), pa.array(lengths > 1)))
        self.has_code |= bool(matches(suspects, _CODE).any())
        self._add_lengths(lengths)
        self.tally.add_plain(values)
        self.n_filled += len(text)
        self.n_figures += len(text)
        self.n_numbers += len(text)
        if not is_whole:
            self.is_whole = False
            self.has_fraction = self.has_fraction or bool(
                (values % 1).any() or matches(text, "[eE]").any()
            )
            for part in (text[:_GLANCE], text):
                if "." not in self.tally.marks:
                    self._add_points(part.filter(pc.match_substring(part, ".")))
        return True

    def _add_spelt(self, cells: Any) -> None:
        text = figures(cells)
        is_figure = np.asarray(text.is_valid())
        self.n_filled += len(cells) - cells.null_count
        self.n_figures += int(is_figure.sum())
        self.n_booleans += count(pc.is_in(text, pa.array(_TRUE + _FALSE)))
        is_date = is_figure if self.is_named_date else matches(text, LOOKS_LIKE_DATE)
        if is_date.any():
            stamps = split_stamps(text.filter(is_date), self.date_format)
            self.days.update(stamps.day_counts())
            self.has_time |= bool(stamps.seconds.any())
            self.has_zone |= stamps.has_zone
        if self.is_named_date:
            return
        readings = read_cells(cells)
        is_number = readings.is_number[readings.cell_of_row]
        self._add_lengths(pc.binary_length(text.drop_null()).to_numpy())
        if self.odd is None and (is_odd := is_figure & ~is_number & ~is_date).any():
            self.odd = (self.n_rows + int(is_odd.argmax()) + 1, cells[is_odd.argmax()].as_py())
        if is_number.any():
            self.n_numbers += int(is_number.sum())
            self.tally.add(readings)
            self.has_code |= bool(matches(text, _CODE).any())
            self.is_whole &= bool(matches(text.filter(is_number), r"^[-+]?\d+$").all())
            values = readings.under(".")[readings.is_number]
            self.has_fraction |= bool((values % 1).any() or matches(text, r"\de|[ ,+(]").any())

    def _add_lengths(self, lengths: NDArray[np.integer]) -> None:
        if len(lengths):
            self.lengths |= {int(lengths.min()), int(lengths.max())}

    def _add_points(self, text: Any) -> None:
        is_ambiguous = matches(text, r"^-?[1-9]\d{0,2}\.\d{3}$")
        if not is_ambiguous.all():
            self.tally.marks.add(".")
        if self.tally.doubtful is None and is_ambiguous.any():
            self.tally.doubtful = text[is_ambiguous.argmax()].as_py()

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
                is_exact=self.n_numbers == self.n_figures and not self.tally.is_decorated,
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
            if survey.name in degrees and options.crs is None:  # Degrees have no thousands.
                decimal = "," if "," in cell else "."
            elif options.decimal or survey.tally.marks:
                decimal = options.decimal
            else:
                doubts_point = expects_commas or "," in marks
                custom = numbers.likely_mark(cell, expects_commas=doubts_point)
                decimal = numbers.sole({*marks, custom} if custom else marks)
        types[survey.name] = survey.column_type(f"Column '{survey.name}' of {table}", decimal)
    return types


def _blanks_as_null(column: Any) -> Any:
    is_blank = pc.equal(pc.binary_length(column), 0)
    return pc.if_else(is_blank, pa.scalar(None, column.type), column) if count(is_blank) else column
