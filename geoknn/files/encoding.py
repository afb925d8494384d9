"""Which encoding a file's text is in."""

import re
from pathlib import Path

CODE_PAGES = {"cp1252": "Western", "cp1251": "Cyrillic", "gb18030": "Chinese"}
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_BLOCK = 1 << 16
# Letters, and characters of one to four bytes beyond ASCII.
_WORD = re.compile(rb"(?:[A-Za-z]|(?:[\x81-\xfe]\d){2}|[\x80-\xff][@-~]?)+")


def detect_encoding(path: Path, start: int = 0) -> str | None:
    """The encoding of the file from byte `start` on, or None if it is no text."""
    if not (sample := _sample(path, start)):
        return "utf-8"
    import chardet

    encodings = [*_UNICODE, *CODE_PAGES]
    return chardet.detect(sample, include_encodings=encodings, compat_names=False)["encoding"]


def encoding_warnings(encoding: str, name: str) -> list[str]:
    """A code page is a guess from the letters, which the user should know of."""
    if encoding not in CODE_PAGES:
        return []
    return [
        f"{name} was read as {CODE_PAGES[encoding]} text ({encoding}). If its letters come out "
        "wrong, name the right encoding with `encoding=`."
    ]


def _sample(path: Path, start: int) -> bytes:
    """The distinct words of the first block beyond ASCII. Figures and repeats tell nothing."""
    with path.open("rb") as file:
        file.seek(start)
        first = block = file.read(_BLOCK)
        if b"\0" in first[:64]:  # Wide characters, which the words' pattern would tear apart.
            return first
        while block and block.isascii():
            start, block = file.tell(), file.read(_BLOCK)
        file.seek(start)  # An ASCII byte comes before it, so no character is torn here.
        block = file.read(_BLOCK) + file.readline(_BLOCK)
    return b" ".join(dict.fromkeys(_WORD.findall(block)))
