"""Where `backtest` and `ratios` print their figures."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from geoknn.cli import console
from geoknn.errors import InputError
from geoknn.files.formats import is_stream


def printer(tables: Sequence[Path | None], *, as_json: bool) -> Callable[[Any], None]:
    """Choose stdout, as text or JSON; or stderr, if one of the `tables` is going to stdout."""
    if any(path is not None and is_stream(path) for path in tables):
        if as_json:
            raise InputError("--json and a table would share stdout. Give the table a file's name.")
        return lambda result: console.say(repr(result))
    if as_json:
        return lambda result: console.result(json.dumps(result.to_dict(), indent=2))
    return lambda result: console.result(repr(result))
