"""What to call a home, a sale or a district."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import pandas as pd

from geoknn.addresses import address_columns
from geoknn.columns.names import find_column, match_column, words
from geoknn.locations import location_columns

if TYPE_CHECKING:
    from geoknn.valuation.base import BaseValuer

Label = Hashable | Sequence[Hashable] | None

_NAME_LIKE = re.compile(r"name|nom(?![a-z])|nombre|nome|naam|label|^l_|^lib")
_ID_LIKE = re.compile(
    r"\b(id|ref|reference|parcel|pin|apn|uprn|geoid|fips|tract)\b|^(code|name|label)$"
)
_CODE = r"[\w./-]*\d[\w./-]*"
_MOSTLY = 0.9


@dataclass(frozen=True)
class Naming:
    """The columns that spell a row's name, and the one that tells namesakes apart, if any."""

    spelling: list[Hashable]
    code: Hashable | None

    @classmethod
    def of_homes(cls, frame: pd.DataFrame, valuer: "BaseValuer", label: Label = None) -> Self:
        """The `label` or the address; and the valuer's id, or a column that looks like one."""
        address = [match_column(frame.columns, name) for name in valuer.schema_.address]
        own = address if address and None not in address else address_columns(frame)
        spelling = _chosen(frame, label, "the homes") or own
        if valuer.id in frame.columns and valuer.id not in spelling:
            return cls(spelling, valuer.id)
        return cls(spelling, _code(frame, [*spelling, *valuer.features_, valuer.date]))

    @classmethod
    def of_districts(cls, frame: pd.DataFrame, label: Label = None) -> Self:
        """The `label`, or the words that tell most districts apart; and a code."""
        spelling = _chosen(frame, label, "the districts")
        if not spelling:
            wordy = [name for name in _free(frame, []) if _is_words(frame[name])]
            named = [name for name in wordy if _NAME_LIKE.search(str(name).lower())]
            # A few classes, such as "inland" and "near bay", name nothing.
            wordy = [name for name in wordy if frame[name].nunique() ** 2 >= len(frame)]
            spelling = sorted(named or wordy, key=lambda name: -frame[name].nunique())[:1]
        return cls(spelling, _code(frame, spelling, anywhere=True))

    def spelled(self, frame: pd.DataFrame) -> list[str]:
        """Return each row's name, which may be empty."""
        parts = [_as_text(frame[column]) for column in self.spelling]
        return [" ".join(filter(None, row)) for row in zip(*parts, strict=True)] or [""] * len(
            frame
        )

    def apply(self, frame: pd.DataFrame, noun: str) -> tuple[list[str], list[str]]:
        """Each row's name, else its code, else its index label; and its code, if not that."""
        written = self.spelled(frame)
        codes = [""] * len(frame) if self.code is None else _as_text(frame[self.code])
        names = [
            text or code or (label if isinstance(label, str) else f"{noun} {label}")
            for text, code, label in zip(written, codes, frame.index, strict=True)
        ]
        return names, [code if text else "" for text, code in zip(written, codes, strict=True)]

    def apply_distinctly(self, frame: pd.DataFrame, noun: str) -> tuple[list[str], list[str]]:
        """As `apply`, with its index label for the code of a row that would have a namesake."""
        names, codes = self.apply(frame, noun)
        alike = pd.DataFrame({"name": names, "code": codes}).duplicated(keep=False)
        labels = (label if isinstance(label, str) else f"row {label}" for label in frame.index)
        rows = zip(codes, labels, alike, strict=True)
        return names, [f"{code} {label}".strip() if same else code for code, label, same in rows]


def _chosen(frame: pd.DataFrame, label: Label, table: str) -> list[Hashable]:
    wanted = [] if label is None else label if isinstance(label, list | tuple) else [label]
    return [find_column(frame, name, table) for name in wanted]


def _free(frame: pd.DataFrame, taken: Sequence[Hashable]) -> list[Hashable]:
    used = {*taken, *location_columns(frame)}
    return [name for name in frame.columns.drop_duplicates(keep=False) if name not in used]


def _is_words(column: pd.Series) -> bool:
    if pd.api.types.is_numeric_dtype(column) or pd.api.types.is_datetime64_any_dtype(column):
        return False
    return (
        sum(any(map(str.isalpha, text)) for text in _as_text(column[:200]))
        > min(len(column), 200) / 2
    )


def _code(
    frame: pd.DataFrame, taken: Sequence[Hashable], *, anywhere: bool = False
) -> Hashable | None:
    """Find a column named like an id, or one of codes, whose values nearly all differ.

    Unless they may be `anywhere`, codes must be the first column, so that a home's phone number
    stays out of a map that may be sent on.
    """
    free = _free(frame, taken)
    candidates = [name for name in free if _ID_LIKE.search(words(name))]
    for name in free if anywhere else [name for name in free if name == frame.columns[0]]:
        cells = frame[name].dropna()
        if pd.api.types.is_string_dtype(cells) and cells.str.fullmatch(_CODE).all():
            candidates.append(name)
    return next((name for name in candidates if frame[name].nunique() > _MOSTLY * len(frame)), None)


def _as_text(column: pd.Series) -> list[str]:
    """Values as they were typed: no '.0' after a whole number, and nothing for a gap."""
    text = column.astype("string").fillna("")
    if pd.api.types.is_float_dtype(column):
        text = text.str.removesuffix(".0")
    return text.tolist()
