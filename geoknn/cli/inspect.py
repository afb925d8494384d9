"""`geoknn inspect`: show how a file was understood."""

import json
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from geoknn.cli import console
from geoknn.cli.options import Flag, Reading


def inspect(
    file: Path,
    /,
    *,
    as_json: Annotated[Flag, Parameter(name="--json")] = False,
    reading: Reading = Reading(),
) -> None:
    """Show how a file is understood: its rows, types, location, CRS and problems.

    It takes the same reading options as the other commands, so try them here first.

    Parameters
    ----------
    file
        Any table that geoknn reads, or '-' for standard input.
    as_json
        Print the findings as JSON.
    """
    from dataclasses import asdict

    from geoknn.files.description import describe
    from geoknn.files.reading import read_chunks

    options = reading.read_options()
    with read_chunks(file, options) as chunks:
        found = asdict(describe(chunks, options))
    console.result(json.dumps(found, indent=2) if as_json else "\n".join(_lines(found)))


def _lines(found: dict[str, Any]) -> list[str]:
    facts = {
        "file": found["file"],
        **found["notes"],
        "rows": f"{found['rows']:,}",
        "location": found["location"] or "none",
        "CRS": found["crs"] or "none",
    }
    if found["bounds"]:
        extent = "longitude {0:g} to {2:g}, latitude {1:g} to {3:g}".format(*found["bounds"])
        facts["extent"] = extent
    columns = [
        [column["name"], column["type"], f"{column['missing']:,}", _values(column)]
        for column in found["columns"]
    ]
    return [
        *_aligned([[f"{label[0].upper()}{label[1:]}:", text] for label, text in facts.items()]),
        "",
        *_aligned([["Column", "Type", "Missing", "Values"], *columns]),
        "",
        "Problems:" if found["problems"] else "No problems found.",
        *(f"- {problem}" for problem in found["problems"]),
    ]


def _values(column: dict[str, Any]) -> str:
    if column["least"] is not None:
        ends = (column["least"], column["greatest"])
        return " to ".join(end if isinstance(end, str) else f"{end:.10g}" for end in ends)
    return ", ".join(repr(text[:30]) for text in column["examples"])


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
