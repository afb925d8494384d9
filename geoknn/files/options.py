"""What a user can say about a file when its contents do not say it."""

import codecs
from dataclasses import dataclass
from typing import Any

from geoknn.columns.marks import decimal_mark
from geoknn.errors import InputError

SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "pipe": "|"}
_SEPARATOR_WORDS = {**SEPARATORS, "\\t": "\t", "space": " "}


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The options of `geoknn.read`, which describes them. None leaves the choice to the reader."""

    encoding: str | None = None
    layer: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    separator: str | None = None
    header: int | None = None
    lat: str | None = None
    lon: str | None = None
    x: str | None = None
    y: str | None = None
    crs: Any = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "decimal", decimal_mark(self.decimal))
        if self.separator is not None:
            separator = _SEPARATOR_WORDS.get(self.separator.lower(), self.separator)
            if len(separator) != 1 or separator in '"\r\n':
                raise InputError(f"`separator=` takes one character or 'tab', not '{separator}'.")
            object.__setattr__(self, "separator", separator)
        if self.header is not None and self.header < 0:
            raise InputError("`header=` takes the header's line number, or 0 if there is none.")
        if self.encoding is not None:
            try:
                "a".encode(self.encoding)
            except LookupError:
                raise InputError(
                    f"'{self.encoding}' is not a known encoding. Try utf-8, cp1252 or gb18030."
                ) from None
            object.__setattr__(self, "encoding", codecs.lookup(self.encoding).name)
