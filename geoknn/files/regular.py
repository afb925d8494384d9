"""The quick way through a large CSV file, which holds for as long as every row is regular."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.csv

from geoknn.columns.cells import matches
from geoknn.files.plain import in_threads

_BLOCK_BYTES = 1 << 21
_BLOCKS_AT_ONCE = 8
_LINE_BYTES = 1 << 18
_MOST_LINES_OF_A_CELL = 1000


class IrregularError(Exception):
    """A row needs a closer look."""


def regular_batches(
    path: Path, encoding: str, separator: str, names: list[str], skip: int, rows: int
) -> Iterator[Any]:
    """Tables of text of up to `rows` rows, from what follows the first `skip` lines."""
    with path.open(encoding="latin-1", newline="") as text:  # A character for each byte.
        start = sum(map(len, islice(text, skip)))
    held = pa.schema(dict.fromkeys(names, pa.large_string())).empty_table()
    parsed = partial(_parsed, encoding=encoding, separator=separator, schema=held.schema)
    with path.open("rb") as file:
        file.seek(start)
        blocks = iter(partial(_next_block, file), b"")
        while tables := in_threads(parsed, islice(blocks, _BLOCKS_AT_ONCE)):
            held = pa.concat_tables([held, *tables] if len(held) else tables)
            while len(held) > rows:
                yield held[:rows]
                held = held[rows:]
    yield held


def _next_block(file: BinaryIO) -> bytes:
    """Whole lines, and more of them while a quote is open."""
    lines = [file.read(_BLOCK_BYTES), file.readline(_LINE_BYTES)]
    n_quotes = sum(text.count(b'"') for text in lines if b'"' in text)
    while n_quotes % 2 and len(lines) < _MOST_LINES_OF_A_CELL:
        lines.append(file.readline(_LINE_BYTES))
        n_quotes += lines[-1].count(b'"')
    if len(lines[-1]) == _LINE_BYTES:
        raise IrregularError
    return b"".join(lines)


def _parsed(block: bytes, encoding: str, separator: str, schema: Any) -> Any:
    try:
        if not block.isascii():
            block = block.decode(encoding.removesuffix("-sig")).encode()
        copy = pa.array([block])  # Arrow's own, so that letting go of it never waits for Python.
        has_quotes = b'"' in block
        if has_quotes and not _has_sound_quotes(copy, separator):
            raise IrregularError
        return pyarrow.csv.read_csv(
            pa.BufferReader(copy.buffers()[2][: len(block)]),
            pyarrow.csv.ReadOptions(
                column_names=schema.names, use_threads=False, block_size=len(block) + 1
            ),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=has_quotes),
            pyarrow.csv.ConvertOptions(column_types=schema, check_utf8=False),
        )
    except (UnicodeError, pa.ArrowInvalid):
        raise IrregularError from None


def _has_sound_quotes(block: Any, separator: str) -> bool:
    """Whether each cell that opens with a quote ends with one. Arrow would swallow rows."""
    ends = rf"\x{ord(separator):02x}\r\n"
    cell = rf'(?:"(?:[^"]|"")*"|[^"{ends}][^{ends}]*|)'
    return bool(matches(block, rf"\A{cell}(?:[{ends}]{cell})*\z")[0])
