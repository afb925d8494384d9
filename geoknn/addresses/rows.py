"""Reading the rows of a book. Each different text is read once, however many rows have it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from geoknn.addresses.columns import (
    NUMBER_PARTS,
    PLACE_PARTS,
    STREET_PARTS,
    distinct,
    street_line,
    typed_texts,
    unit_text,
)
from geoknn.addresses.parsing import NO_NUMBER, Parser, Reading, split_number
from geoknn.addresses.places import Place, PlaceReader
from geoknn.addresses.streets import Streets
from geoknn.addresses.vocabulary import COMMA, Vocabulary, languages_of, split_words

Codes = NDArray[np.intp]

_NO_STREET = -1
_LEADING_NUMBER = r"(?s)^\s*(?P<digits>[0-9]{1,9})(?P<rest>[^0-9].*)$"
_ONE, _NOTHING = (pa.scalar(text, pa.large_string()) for text in ("1", ""))


class Coded(NamedTuple):
    """A text for each row, with each different text stored once."""

    codes: Codes
    texts: Sequence[str]

    def of(self, row: int) -> str:
        return self.texts[self.codes.item(row)]


class BookRows:
    """For each row: `number`, `suffix`, `unit`, the numbers of its `street` and its `place`.

    `number` and `street` are negative where a row has none. The pieces of `label`, end to end,
    are the address as the book writes it.
    """

    def __init__(self, parts: dict[str, pd.Series], languages: Sequence[str] | None) -> None:
        self._parts = parts
        self._n_rows = len(next(iter(parts.values())))
        if "address" in parts:
            line_places = self._read_lines(languages)
        else:
            self._read_columns(languages)
            line_places = np.zeros(self._n_rows, dtype=np.intp), [Place()]
        self._read_places(*line_places)

    def _learn_words(self, streets: Sequence[str], languages: Sequence[str] | None) -> None:
        self.vocabulary = Vocabulary(languages_of(streets) if languages is None else languages)
        self.parser = Parser(self.vocabulary)
        self.streets = Streets(self.vocabulary)
        self.place_reader = PlaceReader(self.vocabulary)

    def _distinct(self, names: Sequence[str]) -> tuple[Codes, list[dict[str, str]]]:
        present = [name for name in names if name in self._parts]
        if not present:
            return np.zeros(self._n_rows, dtype=np.intp), [{}]
        codes, rows = distinct([self._parts[name] for name in present])
        return codes, [dict(zip(present, row, strict=True)) for row in rows]

    def _read_columns(self, languages: Sequence[str] | None) -> None:
        """A book with the number and the street in columns of their own."""
        number_codes, cells = self._distinct(NUMBER_PARTS)
        number_texts = [" ".join(filter(None, row.values())) for row in cells]
        numbers = [split_number(text) for text in number_texts]
        self.number = np.array([number for number, _ in numbers], dtype=np.intp)[number_codes]
        self.suffix = Coded(number_codes, [suffix for _, suffix in numbers])

        codes, cells = self._distinct(STREET_PARTS)
        lines = [street_line(row) for row in cells]
        self._learn_words(lines, languages)
        number_of_line = _only_code(number_codes, codes, len(lines))
        streets, units = [], []
        for at, number_code in enumerate(number_of_line.tolist()):
            words = split_words(lines[at])
            # Some books repeat the house number in the street's name: 11 P3, 11P3 Rue Haute.
            if words[2:] and number_code >= 0 and words[0] == "{}{}".format(*numbers[number_code]):
                words, lines[at] = words[1:], lines[at].split(maxsplit=1)[-1]
            words, unit = self.parser.without_units(words)
            name = [word for word in words if word != COMMA]
            streets.append(self.streets.add(name) if name else _NO_STREET)
            units.append(unit)
        self.street = np.array(streets, dtype=np.intp)[codes]

        unit_codes, cells = self._distinct(["unit"])
        marked = [unit_text(row.get("unit", "")) for row in cells]
        labels = [self.parser.without_units(split_words(text))[1] for text in marked]
        self.unit = Coded(unit_codes, labels) if any(labels) else Coded(codes, units)
        self.label = [
            Coded(number_codes, [f"{text} " for text in number_texts]),
            Coded(codes, lines),
            Coded(unit_codes, [text and f" {text}" for text in marked]),
        ]

    def _read_lines(self, languages: Sequence[str] | None) -> tuple[Codes, list[Place]]:
        """A book of whole addresses. Those that differ only in their first digits are read once."""
        line_parts = {part: c for part, c in self._parts.items() if part not in PLACE_PARTS}
        whole = pa.array(typed_texts(line_parts), pa.large_string(), from_pandas=True).fill_null("")
        split = pc.extract_regex(whole, _LEADING_NUMBER)
        digit_codes, digits = pd.factorize(pc.struct_field(split, "digits").to_pandas())
        # A line that starts with digits is read with a 1 in their place.
        marked = pc.binary_join_element_wise(_ONE, pc.struct_field(split, "rest"), _NOTHING)
        codes, texts = pd.factorize(pc.coalesce(marked, whole).to_pandas())
        lines = texts.tolist()
        self._learn_words(lines, languages)

        readings = [next(self.parser.readings(line)) for line in lines]
        places: dict[tuple[str, ...], int] = {}
        streets, place_codes = [], []
        for reading in readings:
            end = self._street_end(reading)
            streets.append(self.streets.add(reading.line[:end]) if end else _NO_STREET)
            place_codes.append(places.setdefault(reading.after(end), len(places)))
        self.street = np.array(streets, dtype=np.intp)[codes]
        read_numbers = np.array([reading.number for reading in readings], dtype=np.intp)
        leading = np.array([*map(int, digits), NO_NUMBER], dtype=np.intp)[digit_codes]
        self.number = np.where(digit_codes < 0, read_numbers[codes], leading)
        self.suffix = Coded(codes, [reading.suffix for reading in readings])
        self.unit = Coded(codes, [reading.unit for reading in readings])

        has_digits = np.bincount(codes[digit_codes >= 0], minlength=len(lines)) > 0
        rests = [line[int(cut) :].rstrip() for line, cut in zip(lines, has_digits, strict=True)]
        self.label = [Coded(digit_codes, [*digits, ""]), Coded(codes, rests)]
        place_of_row = np.array(place_codes, dtype=np.intp)[codes]
        return place_of_row, [self.place_reader.read(words) for words in places]

    def _street_end(self, reading: Reading) -> int:
        """Where the street ends, with no list of streets or towns to go by."""
        vocabulary, line = self.vocabulary, reading.line
        end = self.parser.before_postcode(line)
        if reading.rest or "city" in self._parts or not vocabulary.trailing_types:
            return end
        if end == len(line) and (end < 4 or line[-1] not in vocabulary.region_of):
            return end
        # 12 Main St Elk Grove CA 95624: the street ends with its first run of types.
        standard = [vocabulary.standard_of.get(word, word) for word in line[:end]]
        first = 2 if end > 2 and standard[0] in vocabulary.directions else 1
        at = next((i for i in range(first, end) if standard[i] in vocabulary.trailing_types), end)
        at += 1
        while at < end and standard[at] in vocabulary.types_and_directions:
            is_town = line[at] == "st" or (standard[at] in vocabulary.directions and line[at][2:])
            if is_town and at + 2 < end:
                break
            at += 1
        return min(at, end)

    def _read_places(self, line_codes: Codes, line_places: list[Place]) -> None:
        """Each part of a place comes from its own column, or else from the address line."""
        codes, cells = self._distinct(PLACE_PARTS)
        own = [self.place_reader.of_columns(**row) for row in cells]
        pair_codes, pairs = pd.factorize(codes * len(line_places) + line_codes)
        numbers: dict[Place, int] = {}
        place_codes, labels = [], []
        for pair in pairs.tolist():
            at, in_line = pair // len(line_places), line_places[pair % len(line_places)]
            place = Place(*(a or b for a, b in zip(own[at], in_line, strict=True)))
            place_codes.append(numbers.setdefault(place, len(numbers)))
            labels.append("" if any(in_line) else self._place_label(**cells[at]))
        self.place = np.array(place_codes, dtype=np.intp)[pair_codes]
        self.places = list(numbers)
        self.label.append(Coded(pair_codes, labels))

    def _place_label(self, postcode: str = "", city: str = "", region: str = "") -> str:
        pieces = (city, region, postcode) if self.vocabulary.region_of else (postcode, city)
        text = " ".join(filter(None, pieces))
        return text and f", {text}"


def _only_code(values: Codes, groups: Codes, n_groups: int) -> Codes:
    """For each group, the value that all its rows have; -1 if they differ."""
    only = np.zeros(n_groups, dtype=np.intp)
    only[groups] = values
    only[groups[only[groups] != values]] = -1
    return only
