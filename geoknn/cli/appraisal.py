"""What `geoknn value` gathers from each chunk besides the values: dates, comparables and maps."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from geoknn.addresses import address_columns
from geoknn.cli import console
from geoknn.cli.map_options import MapStyle
from geoknn.cli.pairing import Pairing
from geoknn.cli.sales import Sales
from geoknn.cli.tables import Chunks
from geoknn.columns.names import free_name
from geoknn.errors import InputError
from geoknn.files.table import Table
from geoknn.files.writing import chunk_writer
from geoknn.locations import location_columns
from geoknn.refusals import OK
from geoknn.valuation.valuer import Valuer

STALE_DAYS = 365


class ValuationDates:
    """The dates at which homes were valued, to set beside the date of the newest sale."""

    def __init__(self, valuer: Valuer) -> None:
        self._newest_sale = valuer.last_sale_
        self._extremes: list[pd.Timestamp] = []

    def add(self, _table: Table, _frame: pd.DataFrame, results: pd.DataFrame, *_: Any) -> None:
        days = results.loc[results["status"] == OK, "as_of"].dropna()
        if len(days):
            self._extremes += [days.min().normalize(), days.max().normalize()]

    def say(self) -> None:
        if self._newest_sale is None or not self._extremes:
            return
        first, last, newest = min(self._extremes), max(self._extremes), self._newest_sale
        stale_days = (last - newest.normalize()).days
        when = f"as of {last:%Y-%m-%d}"
        if first != last:
            when = f"at each home's own date, from {first:%Y-%m-%d} to {last:%Y-%m-%d}"
        age = f", {console.counted(stale_days, 'day')} earlier" if stale_days > 0 else ""
        console.say(f"Values are {when}. The newest sale is from {newest:%Y-%m-%d}{age}.")
        if stale_days > STALE_DAYS:
            console.warn(
                f"The market is taken as flat for the {stale_days:,} days since the newest sale "
                f"({newest:%Y-%m-%d}). Add newer sales if there are any."
            )


class Drawings:
    """`--map` and `--report`, drawn from the chunks' own results, so no home is valued twice."""

    def __init__(self, map: Path | None, report: Path | None, style: MapStyle) -> None:
        self._map, self._report, self._style = map, report, style.keywords()
        self._valued: Any = None
        if map or report:
            from geoknn import maps

            for path, is_report in ((map, False), (report, True)):
                if path:
                    maps.check(path, report=is_report, **self._style)

    def check(self, homes: Chunks) -> None:
        if self._map and not homes.n_rows:
            raise InputError(f"{homes.first.name} has no rows, so there is nothing for --map.")
        if self._report and homes.n_rows != 1:
            raise InputError(
                f"--report is for one home, and {homes.first.name} has {homes.n_rows:,}. Put that "
                "home in a file of its own, or use --map, where a click shows a home's comparables."
            )

    def start(self, valuer: Valuer, level: float, labels: Sequence[Hashable]) -> None:
        if self._map or self._report:
            from geoknn import maps

            self._valuer = valuer
            self._valued = maps.ValuedHomes(valuer, level=level, label=list(labels) or None)

    def need_comparables(self, n_homes: int) -> bool:
        return self._valued is not None and self._valued.wants_comparables(n_homes)

    def add(self, _table: Table, frame: pd.DataFrame, results: pd.DataFrame, *rest: Any) -> None:
        if self._valued is not None:
            self._valued.add(frame, results, rest[0] if rest else None)

    def save(self) -> None:
        if self._valued is not None:
            from geoknn import maps

            for path, draw in ((self._map, maps.values), (self._report, maps.home_report)):
                if path:
                    draw(self._valuer, self._valued, **self._style).save(path)


@contextmanager
def writing_comparables(
    path: Path, valuer: Valuer, pairing: Pairing, labels: Sequence[Hashable], sales: Sales | None
) -> Iterator[Callable[..., None]]:
    """A watcher that writes `--comps`: the comparables, with what names their home and sale."""
    labels = labels or _naming_columns(pairing.homes, pairing.identifier, pairing.spare_columns())
    about_sale = _about_sales(valuer, sales)

    def add(table: Table, _frame: Any, _results: Any, comparables: pd.DataFrame) -> None:
        homes = table.original[list(labels)].add_prefix("subject_")
        figures = comparables.drop(columns=["subject_row", "sale_row"]).reset_index(drop=True)
        for extra, rows in ((homes, "subject_row"), (about_sale, "sale_row")):
            picked = extra.take(comparables[rows].to_numpy()).reset_index(drop=True)
            picked.columns = [free_name(name, figures.columns) for name in picked.columns]
            figures = pd.concat([figures, picked], axis=1)
        append(figures)

    with chunk_writer(path) as append:
        yield add


def _about_sales(valuer: Valuer, sales: Sales | None) -> pd.DataFrame:
    """For each of the valuer's sales: where it is in the files, its place and its attributes."""
    told = ["price", valuer.date, valuer.id]
    about = pd.DataFrame(valuer.sales_).drop(columns=told, errors="ignore")
    if sales is None:
        return about.add_prefix("sale_")
    spare = sales.X.columns.difference([*told, *about, *location_columns(sales.X)], sort=False)
    names = [name for name in _naming_columns(sales.table, None, list(spare)) if name in spare]
    places = sales.places(about.index).drop(columns="sale").set_axis(about.index)
    rows = sales.table.frame.index.get_indexer(about.index)
    named = sales.table.original[names].take(rows).set_axis(about.index)
    return pd.concat([places, named.add_prefix("sale_"), about.add_prefix("sale_")], axis=1)


def _naming_columns(table: Table, identifier: Hashable, spare: list[Hashable]) -> list[Hashable]:
    """The id and the address. Without an id, the first column if it serves nothing else."""
    first = [column for column in table.original.columns[:1] if column in spare]
    names = [*(first if identifier is None else [identifier]), *address_columns(table.frame)]
    return [name for name in dict.fromkeys(names) if name in table.original]
